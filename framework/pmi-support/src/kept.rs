//! Tells the user, or the `mpiexec` that watches over this rank, how the rank ends.

use std::io::{self, Write};
use std::time::Duration;
use std::{env, thread};
use tutti_abi::pmi::{Job, Pmi};
use tutti_abi::{Error, Host};
use tutti_launch_protocol::{KEEPER_VARIABLE, Link, MAX_PACKET, Reply, Request, VERSION};

/// A client whose own `abort` need not show the message.
pub struct Kept<P> {
    client: P,
    keeper: Option<Link>,
    job: Job,
}

pub(crate) fn has_keeper() -> bool {
    env::var_os(KEEPER_VARIABLE).is_some()
}

impl<P: Pmi> Pmi for Kept<P> {
    fn open(host: Host) -> Result<Self, Error> {
        let Ok(name) = env::var(KEEPER_VARIABLE) else {
            return P::open(host).map(|client| Self { job: client.job(), client, keeper: None });
        };
        let keeper = Link::connect(&name).map_err(|why| format!("cannot reach mpiexec: {why}"))?;
        match tell(&keeper, &Request::Join { version: VERSION, rank: 0 })? {
            Reply::Welcome { program, universe, .. } => {
                let client = P::open(host)?;
                let job = Job { program, universe, ..client.job() };
                Ok(Self { client, keeper: Some(keeper), job })
            }
            Reply::Refused(why) => Err(why.into()),
            _ => Err("the program that started this one is this rank already".into()),
        }
    }

    fn job(&self) -> Job {
        self.job
    }

    fn host_of(&mut self, rank: u32) -> u32 {
        self.client.host_of(rank)
    }

    fn local_ranks(&mut self) -> Vec<u32> {
        self.client.local_ranks()
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.client.put(key, value)
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.client.fence()
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>, Error> {
        self.client.get(rank, key)
    }

    fn abort(&mut self, status: i32, message: &str) {
        let request = Request::Abort {
            status: status.clamp(1, 255) as u8,
            message: message.chars().take(MAX_PACKET / 5).collect(),
        };
        if self.keeper.as_ref().is_none_or(|keeper| tell(keeper, &request).is_err()) {
            let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
            // Launchers drop the output that they have not passed on when they end a job.
            thread::sleep(Duration::from_millis(100));
            self.client.abort(status, message);
        }
        // Peers that saw this rank go would fail too, and might be taken for the cause.
        thread::sleep(Duration::from_secs(1));
    }

    fn pause(&mut self, paused: bool) -> Result<(), Error> {
        self.client.pause(paused)?;
        self.keeper.iter().try_for_each(|keeper| tell(keeper, &Request::Pause(paused)).map(drop))
    }

    fn close(self) -> Result<(), Error> {
        self.client.close()?;
        self.keeper.map_or(Ok(()), |keeper| tell(&keeper, &Request::Finalize).map(drop))
    }
}

fn tell(keeper: &Link, request: &Request) -> Result<Reply, Error> {
    let reply = keeper.send(request, None).and_then(|()| keeper.receive());
    Ok(reply.map_err(|why| format!("cannot talk to mpiexec: {why}"))?.0)
}
