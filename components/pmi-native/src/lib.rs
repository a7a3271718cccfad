//! The start-up client for Tutti's own `mpiexec`.

use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::{env, io};
use tutti_abi::pmi::{Job, Pmi};
use tutti_abi::{Error, Host};
use tutti_launch_protocol::{
    Link, MAX_PACKET, RANK_VARIABLE, Reply, Request, SOCKET_VARIABLE, VERSION,
};
use tutti_pmi_support::Mapping;

tutti_abi::params! {
    pub struct Params {}
}

tutti_abi::export! {
    pmi "native": Client, params Params,
    about "Start-up under Tutti's mpiexec",
    priority "100",
    needs_env "TUTTI_LAUNCHER",
}

struct Client {
    /// `None` in a program that a rank started, which is a job of its own.
    launcher: Option<Link>,
    job: Job,
    /// `None` in a job on one host.
    mapping: Option<Mapping>,
    memory: Option<OwnedFd>,
}

impl Pmi for Client {
    fn open(_: Host) -> Result<Self, Error> {
        let name = env::var(SOCKET_VARIABLE).map_err(|_| "mpiexec did not start this process")?;
        let rank = env::var(RANK_VARIABLE).ok().and_then(|rank| rank.parse().ok());
        let rank = rank.ok_or_else(|| format!("{RANK_VARIABLE} is not as mpiexec set it"))?;
        let link = Link::connect(&name).map_err(|why| {
            format!(
                "cannot reach mpiexec ({why}); a rank must share its user and network namespace"
            )
        })?;
        let one_host = Job { hosts: 1, ..Job::default() };
        match exchange(&link, &Request::Join { version: VERSION, rank })? {
            (Reply::Welcome { size, program, universe, hosts }, memory) => {
                let job = Job { rank, size, program, universe, hosts, ..one_host };
                let mapping = (hosts > 1).then(|| ask_for_mapping(&link)).transpose()?;
                let rule = mapping.as_ref().and_then(|mapping| mapping.ranks_in_a_row(size));
                let job = job.with_ranks_in_a_row(rule);
                Ok(Self { launcher: Some(link), job, mapping, memory })
            }
            (Reply::Alone, _) => {
                let memory = Some(memfd_create("tutti", MemfdFlags::CLOEXEC)?);
                let job = Job { size: 1, universe: 1, ..one_host };
                Ok(Self { launcher: None, job, mapping: None, memory })
            }
            (other, _) => Err(unexpected(other)),
        }
    }

    fn job(&self) -> Job {
        self.job
    }

    fn host_of(&mut self, rank: u32) -> u32 {
        self.mapping.as_ref().map_or(0, |mapping| mapping.host_of(rank))
    }

    fn local_ranks(&mut self) -> Vec<u32> {
        match &self.mapping {
            Some(mapping) => mapping.ranks_on(mapping.host_of(self.job.rank), self.job.size),
            None => (0..self.job.size).collect(),
        }
    }

    fn host_memory(&mut self) -> Option<OwnedFd> {
        self.memory.take()
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.tell(&Request::Put { key: key.into(), value: value.into() })
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.tell(&Request::Fence)
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>, Error> {
        let link = self.launcher.as_ref().ok_or("a job of one rank keeps no addresses")?;
        match exchange(link, &Request::Get { rank, key: key.into() })? {
            (Reply::Value(value), _) => Ok(value),
            (other, _) => Err(unexpected(other)),
        }
    }

    fn abort(&mut self, status: i32, message: &str) {
        let status = status.clamp(1, 255) as u8;
        // Short enough for a packet, however wide its letters are.
        let request =
            Request::Abort { status, message: message.chars().take(MAX_PACKET / 5).collect() };
        if self.launcher.is_none() || self.tell(&request).is_err() {
            let _ = writeln!(io::stderr(), "{message}");
        }
    }

    fn deaths(&mut self) -> Result<OwnedFd, Error> {
        let link = self.launcher.as_ref().ok_or("this process has no launcher of its own")?;
        match exchange(link, &Request::Deaths)? {
            (Reply::Done, Some(deaths)) => Ok(deaths),
            (other, _) => Err(unexpected(other)),
        }
    }

    fn pause(&mut self, paused: bool) -> Result<(), Error> {
        self.tell(&Request::Pause(paused))
    }

    fn close(self) -> Result<(), Error> {
        self.tell(&Request::Finalize)
    }
}

impl Client {
    fn tell(&self, request: &Request) -> Result<(), Error> {
        let Some(link) = &self.launcher else { return Ok(()) };
        match exchange(link, request)? {
            (Reply::Done, _) => Ok(()),
            (other, _) => Err(unexpected(other)),
        }
    }
}

fn ask_for_mapping(link: &Link) -> Result<Mapping, Error> {
    let file = match exchange(link, &Request::Hosts)? {
        (Reply::Done, Some(file)) => File::from(file),
        (other, _) => return Err(unexpected(other)),
    };
    let mut text = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut text, 0)?;
    Ok(Mapping::parse(str::from_utf8(&text)?).ok_or("mpiexec did not say where the ranks are")?)
}

fn exchange(link: &Link, request: &Request) -> Result<(Reply, Option<OwnedFd>), Error> {
    let reply = link.send(request, None).and_then(|()| link.receive());
    reply.map_err(|why| format!("cannot talk to mpiexec: {why}").into())
}

fn unexpected(reply: Reply) -> Error {
    match reply {
        Reply::Refused(why) => why.into(),
        other => format!("mpiexec answered out of turn, with {other:?}").into(),
    }
}
