//! `MPI_Comm_spawn`: what the root's arguments ask for.

use super::offspring::Offspring;
use super::port::{Port, Scope};
use super::stream::Stream;
use super::{Word, WordLists, Words, hint};
use crate::constants::{ERR_SPAWN, SUCCESS};
use crate::info::{Hints, Info};
use crate::{Array, Comm, Engine, Error, Handle, Result, fail};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tutti_launch_protocol::InitialErrhandler;
use tutti_launch_protocol::spawn::{Order, PARENT_VARIABLE, Program};

/// One program of a spawn.
struct Command {
    name: Vec<u8>,
    arguments: Words,
    ranks: i64,
    hints: Hints,
}

#[allow(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn spawn(
    mpi: &Engine,
    command: Word,
    arguments: Words,
    ranks: i32,
    hints: Hints,
    root: i32,
    comm: &Comm,
    codes: Array,
) -> Result<Handle<Comm>> {
    let read = || {
        Ok(vec![Command { name: command.read("command")?, arguments, ranks: ranks.into(), hints }])
    };
    start(mpi, comm, root, read, codes)
}

#[allow(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn spawn_multiple(
    mpi: &Engine,
    count: i32,
    commands: Words,
    arguments: WordLists,
    ranks: Array,
    infos: Array,
    root: i32,
    comm: &Comm,
    codes: Array,
) -> Result<Handle<Comm>> {
    let read = || {
        let count = usize::try_from(count).map_err(|_| fail!(ERR_COUNT, "count is {count}"))?;
        let command = |(index, (ranks, info)): (usize, (i64, Handle<Info>))| {
            let (name, arguments) =
                (commands.get(index, "array_of_commands")?, arguments.get(index));
            Ok(Command { name, arguments, ranks, hints: mpi.hints(info, "array_of_info")? })
        };
        ranks.iter(count)?.zip(infos.handles(count)?).enumerate().map(command).collect()
    };
    start(mpi, comm, root, read, codes)
}

fn start(
    mpi: &Engine,
    comm: &Comm,
    root: i32,
    read: impl FnOnce() -> Result<Vec<Command>>,
    codes: Array,
) -> Result<Handle<Comm>> {
    let commands = if comm.rank == root { read() } else { Ok(Vec::new()) };
    let total = commands.as_deref().map_err(Error::clone).and_then(total_ranks);
    let wanted = super::agree_on_root(comm, root, *total.as_ref().unwrap_or(&0))?;
    let mut offspring = None;
    let met = super::meet(mpi, comm, root, || {
        let (job, port) = launch(mpi, &total.and(commands)?, wanted)?;
        let stream = Stream::made(mpi, move || port.accept(None));
        let job = offspring.insert(job);
        stream.map_err(|error| job.why_ended().map_or(error, |why| fail!(ERR_SPAWN, "{why}")))
    });
    let children = met.clone().and_then(|handle| mpi.object(handle, "intercomm"));
    match (offspring, &children) {
        (Some(job), Ok(children)) => job.adopt(children.remote_peers().collect()),
        (Some(job), Err(_)) => job.disown(),
        (None, _) => {}
    }
    let (count, code) = children.map_or((wanted, ERR_SPAWN), |it| (it.peer_count(), SUCCESS));
    // `MPI_ERRCODES_IGNORE` is a null pointer.
    let _ = codes.write(std::iter::repeat_n(code, count));
    met.map_err(|error| match error.code() {
        crate::constants::ERR_PORT => Error::new(ERR_SPAWN, || error.message().to_owned()),
        _ => error,
    })
}

fn total_ranks(commands: &[Command]) -> Result<i32> {
    let total: i64 = commands.iter().map(|command| command.ranks).sum();
    if total == 0 || commands.iter().any(|command| command.ranks < 0) {
        return Err(fail!(ERR_ARG, "maxprocs cannot be negative, and must ask for some process"));
    }
    total.try_into().map_err(|_| fail!(ERR_ARG, "maxprocs add up to {total}, which is too many"))
}

fn launch(mpi: &Engine, commands: &[Command], ranks: usize) -> Result<(Offspring, Arc<Port>)> {
    let runtime = mpi.runtime()?;
    let is_here = commands.iter().all(|command| command.hosts() == (None, None));
    let cannot_open = |why| fail!(ERR_SPAWN, "cannot open a port: {why}");
    let scope = match is_here {
        true => Scope::Host,
        false => {
            let addresses = super::interfaces::allowed_addresses(runtime.catalog());
            Scope::Network { addresses: addresses.map_err(cannot_open)?, port: 0 }
        }
    };
    let port = Arc::new(Port::open(scope).map_err(cannot_open)?);
    let (annex, memory) = runtime.annex(ranks).unzip();
    let mut variables = vec![format!("{PARENT_VARIABLE}={}", port.name)];
    variables.extend(annex.map(|annex| format!("{}={annex}", tutti_core::ANNEX_VARIABLE)));
    let order = Order {
        programs: commands
            .iter()
            .map(|command| command.program(&variables))
            .collect::<Result<_>>()?,
        outlives_parent: runtime.tolerates_faults(),
    };
    let job = Offspring::start(&order, memory, port.clone());
    Ok((job.map_err(|why| fail!(ERR_SPAWN, "cannot start mpiexec: {why}"))?, port))
}

impl Command {
    /// The list of hosts and the host file that its hints give.
    fn hosts(&self) -> (Option<String>, Option<String>) {
        let first_of = |keys: [&str; 2]| keys.iter().find_map(|key| hint(&self.hints, key));
        (first_of(["host", "add-host"]), first_of(["hostfile", "add-hostfile"]))
    }

    fn program(&self, variables: &[String]) -> Result<Program> {
        let (name, folder) = (OsString::from_vec(self.name.clone()), hint(&self.hints, "wdir"));
        let search = hint(&self.hints, "path").unwrap_or_default();
        // A name is relative to where the program runs, or else to where its parent does.
        let moves = folder.iter().filter(|_| self.name.contains(&b'/')).flat_map(|it| [it, "."]);
        let places = search.split(':').filter(|it| !it.is_empty()).chain(moves);
        let found = places.map(|place| Path::new(place).join(&name)).find(|path| path.is_file());
        let name = found.and_then(|path| std::path::absolute(path).ok()).map_or(name, Into::into);
        let arguments = self.arguments.all().into_iter().map(OsString::from_vec);
        let own = hint(&self.hints, "env").unwrap_or_default();
        let own = own.lines().filter(|line| !line.is_empty()).map(String::from);
        // Children do not inherit their parents' handler.
        let handler = hint(&self.hints, "mpi_initial_errhandler");
        let handler = handler.map_or(Ok(InitialErrhandler::default()), |name| name.parse());
        let handler =
            handler.map_err(|why| fail!(ERR_INFO_VALUE, "mpi_initial_errhandler: {why}"))?;
        let handler = format!("{}={}", InitialErrhandler::VARIABLE, handler.name());
        let (hosts, host_file) = self.hosts();
        Ok(Program {
            hosts,
            host_file,
            ranks: self.ranks as usize,
            words: std::iter::once(name).chain(arguments).collect(),
            folder: folder.map(PathBuf::from),
            variables: own.chain(variables.iter().cloned()).chain([handler]).collect(),
        })
    }
}
