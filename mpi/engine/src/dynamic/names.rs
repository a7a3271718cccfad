//! The name service.
//!
//! A name is an abstract Unix socket at which a thread gives out the port, so it cannot outlive its
//! process. Jobs that publish the same name do not collide: a lookup prefers one that shares its
//! host's memory. The job's other hosts get it from [`super::name_server`]. For other jobs' hosts
//! it is also a file, in `mpi_names_folder` if that is set, which counts for as long as its
//! publisher holds a lock on it.

use super::name_server::{self, Request};
use crate::info::Hints;
use crate::{Engine, Error, Result, Text, fail};
use socket2::{Domain, SockAddr, Socket, Type};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, thread};
use tutti_abi::Peer;
use tutti_core::Runtime;

/// Dropping it withdraws the name.
#[derive(Default)]
pub(super) struct Published {
    port: Vec<u8>,
    servers: Vec<(Arc<Socket>, thread::JoinHandle<()>)>,
    files: Option<(fs::File, [PathBuf; 2])>,
}

impl Drop for Published {
    fn drop(&mut self) {
        for (listener, server) in self.servers.drain(..) {
            let _ = (listener.shutdown(Shutdown::Both), server.join());
        }
        for path in self.files.iter().flat_map(|(_, paths)| paths) {
            let _ = fs::remove_file(path);
        }
    }
}

/// Where a name is kept.
struct Places {
    /// For the job and those that it shares memory with, and then for all of this user's.
    sockets: [String; 2],
    /// For the job, and then for all of this user's.
    files: Option<[PathBuf; 2]>,
}

impl Places {
    fn of(runtime: &Runtime, service: &[u8]) -> Self {
        // FNV-1a, which is the same in every build. The entry has the whole name.
        let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = service.iter().fold(0xcbf2_9ce4_8422_2325, mix);
        let key = format!("tutti-name-{}-{hash:016x}", rustix::process::geteuid().as_raw());
        let folder = &runtime.params().mpi_names_folder;
        let files = || [format!("{key}-{:016x}", runtime.identity(Peer(0))), key.clone()];
        Self {
            sockets: [format!("\0{key}-{:016x}", runtime.passport().memory), format!("\0{key}")],
            files: (!folder.is_empty()).then(|| files().map(|name| Path::new(folder).join(name))),
        }
    }
}

fn serve(name: &str, entry: Vec<u8>) -> io::Result<(Arc<Socket>, thread::JoinHandle<()>)> {
    tutti_stdio::reserve_standard_descriptors();
    let listener = Arc::new(Socket::new(Domain::UNIX, Type::STREAM, None)?);
    listener.bind(&SockAddr::unix(name)?)?;
    listener.listen(i32::MAX)?;
    let shared = listener.clone();
    let server = tutti_core::spawn_thread(move || {
        while let Ok((mut caller, _)) = shared.accept() {
            if tutti_credentials::is_this_user(&caller) {
                let _ = caller.write_all(&entry);
            }
        }
    });
    Ok((listener, server.map_err(io::Error::other)?))
}

fn ask(name: &str) -> io::Result<Vec<u8>> {
    let (mut socket, mut entry) = (Socket::new(Domain::UNIX, Type::STREAM, None)?, Vec::new());
    socket.connect(&SockAddr::unix(name)?)?;
    if tutti_credentials::is_this_user(&socket) {
        socket.read_to_end(&mut entry)?;
    }
    Ok(entry)
}

/// Fails if this job has the name already, and takes it over from any other.
fn store([near, far]: &[PathBuf; 2], entry: &[u8]) -> io::Result<fs::File> {
    let draft = far.with_extension(format!("{:016x}", tutti_core::random_word()));
    let mut file = fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    // Where the file system has no locks, a name outlives a job that is killed.
    let _ = file.try_lock();
    let stored = file.write_all(entry).and_then(|()| fs::hard_link(&draft, near));
    let stored = stored.and_then(|()| fs::rename(&draft, far));
    stored.inspect_err(|_| drop(fs::remove_file(&draft))).map(|()| file)
}

/// Nothing, if its publisher has gone.
fn load(path: &PathBuf) -> io::Result<Vec<u8>> {
    let (mut file, mut entry) = (fs::File::open(path)?, Vec::new());
    if file.try_lock_shared().is_err() {
        file.read_to_end(&mut entry)?;
    }
    Ok(entry)
}

pub fn publish_name(mpi: &Engine, service: &[u8], _: Hints, port: &[u8]) -> Result<()> {
    let runtime = mpi.runtime()?;
    // The server comes first: a lookup on this host must never see a name that it then refuses.
    let request = Request::Publish { service: service.to_vec(), port: port.to_vec() };
    match name_server::ask(runtime, request) {
        Ok(None) => {}
        Ok(Some(_)) => return Err(taken(service)),
        Err(why) => {
            let name = service.escape_ascii();
            tutti_core::warn(&format!("the job's other hosts may not find \"{name}\": {why}"))
        }
    }
    let published = publish_here(runtime, service, port).inspect_err(|_| {
        let _ = name_server::ask(runtime, Request::Unpublish { service: service.to_vec() });
    })?;
    mpi.dynamic.names.borrow_mut().insert(service.to_vec(), published);
    Ok(())
}

fn publish_here(runtime: &Runtime, service: &[u8], port: &[u8]) -> Result<Published> {
    let Places { sockets: [near, far], files } = Places::of(runtime, service);
    let (entry, mut published) = ([service, b"\0", port].concat(), Published::default());
    published.port = port.to_vec();
    published.servers.push(serve(&near, entry.clone()).map_err(|why| match why.kind() {
        io::ErrorKind::AddrInUse => taken(service),
        _ => fail!(ERR_SERVICE, "cannot publish \"{}\": {why}", service.escape_ascii()),
    })?);
    if let Some(paths) = files {
        let place = paths[1].display().to_string();
        let file = store(&paths, &entry).map_err(|why| match why.kind() {
            io::ErrorKind::AlreadyExists => taken(service),
            _ => fail!(ERR_SERVICE, "cannot write {place}: {why}; check mpi_names_folder"),
        })?;
        published.files = Some((file, paths));
    }
    published.servers.extend(serve(&far, entry));
    Ok(published)
}

fn taken(service: &[u8]) -> Error {
    fail!(ERR_SERVICE, "\"{}\" is published already", service.escape_ascii())
}

pub fn unpublish_name(mpi: &Engine, service: &[u8], _: Hints, port: &[u8]) -> Result<()> {
    let mut names = mpi.dynamic.names.borrow_mut();
    if names.get(service).is_none_or(|published| published.port != port) {
        let name = service.escape_ascii();
        return Err(fail!(ERR_SERVICE, "this process has not published \"{name}\" for that port"));
    }
    names.remove(service);
    drop(names);
    // Ranks that cannot reach the server cannot look the name up there either.
    let _ = name_server::ask(mpi.runtime()?, Request::Unpublish { service: service.to_vec() });
    Ok(())
}

pub fn lookup_name(mpi: &Engine, service: &[u8], _: Hints, port: Text) -> Result<()> {
    let Places { sockets: [near, far], files } = Places::of(mpi.runtime()?, service);
    let port_in = |entry: io::Result<Vec<u8>>| {
        Some(entry.ok()?.strip_prefix(service)?.strip_prefix(b"\0")?.to_vec())
    };
    let in_job = match port_in(ask(&near)) {
        None => name_server::ask(mpi.runtime()?, Request::Lookup { service: service.to_vec() }),
        found => Ok(found),
    };
    let found = in_job.clone().ok().flatten().or_else(|| port_in(ask(&far)));
    let Some(found) = found.or_else(|| files.iter().flatten().map(load).find_map(port_in)) else {
        let cure = match in_job {
            Err(why) => format!(" on this host. The job's other names are out of reach: {why}"),
            Ok(_) if files.is_some() => String::new(),
            Ok(_) => " in this job or on this host; for others, set mpi_names_folder".into(),
        };
        return Err(fail!(ERR_NAME, "\"{}\" is not published{cure}", service.escape_ascii()));
    };
    port.write(found).map(drop)
}
