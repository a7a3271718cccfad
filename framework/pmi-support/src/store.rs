//! A start-up client on top of a launcher's store of short texts.

use crate::mapping::Mapping;
use crate::{Channel, Guard};
use std::any::Any;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use tutti_abi::pmi::{Job, Pmi};
use tutti_abi::{Error, Host};

/// How one version of PMI words its requests.
pub trait Dialect: Sized + Send + 'static {
    /// Joins the job, and returns all that [`Job`] holds but where its ranks are.
    fn open() -> Result<(Self, Job), Error>;
    fn channel(&mut self) -> &mut Channel;
    /// The launcher's `PMI_process_mapping`, if it has one.
    fn process_mapping(&mut self) -> Result<Option<String>, Error>;
    /// Most letters in a value.
    fn longest_value(&self) -> usize;
    fn put(&mut self, key: &str, value: &str) -> Result<(), Error>;
    fn fence(&mut self) -> Result<(), Error>;
    fn get(&mut self, key: &str) -> Result<Option<String>, Error>;
    /// What to send to end the job. No reply follows.
    fn abort_request(status: i32) -> String;
    /// What to send to take leave of the launcher, which then hangs up for good.
    fn finalize_request() -> String;
}

/// Values are kept in hexadecimal, over as many keys as they need, and end with this.
const END: char = '.';

/// The [`Store`] that was closed. A session may follow `MPI_Finalize`, and no launcher lets a rank
/// come back, so the guard takes leave instead, once the process has ended.
static CLOSED: Mutex<Option<Box<dyn Any + Send>>> = Mutex::new(None);

pub struct Store<D> {
    dialect: D,
    job: Job,
    mapping: Mapping,
    guard: Guard,
}

impl<D: Dialect> Pmi for Store<D> {
    fn open(_: Host) -> Result<Self, Error> {
        let closed = CLOSED.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(mut store) = closed.and_then(|store| store.downcast::<Self>().ok()) {
            store.guard.pause(false);
            return Ok(*store);
        }
        let (mut dialect, job) = D::open()?;
        let socket = dialect.channel().share()?;
        let abort = ["printf", "%s", &D::abort_request(1)];
        let guard = Guard::post(&abort, &D::finalize_request(), socket.into())?;
        let mapping = match dialect.process_mapping()?.as_deref().and_then(Mapping::parse) {
            Some(mapping) => mapping,
            None => compare_host_names(&mut dialect, job)?,
        };
        let job = Job { hosts: mapping.hosts(job.size), ..job };
        let job = job.with_ranks_in_a_row(mapping.ranks_in_a_row(job.size));
        Ok(Self { dialect, job, mapping, guard })
    }

    fn job(&self) -> Job {
        self.job
    }

    fn host_of(&mut self, rank: u32) -> u32 {
        self.mapping.host_of(rank)
    }

    fn local_ranks(&mut self) -> Vec<u32> {
        self.mapping.ranks_on(self.mapping.host_of(self.job.rank), self.job.size)
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        put(&mut self.dialect, self.job.rank, key, value)
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.dialect.fence()
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>, Error> {
        get(&mut self.dialect, rank, key)
    }

    fn abort(&mut self, status: i32, _: &str) {
        if self.dialect.channel().send(&D::abort_request(status)).is_ok() {
            self.guard.dismiss();
        }
    }

    fn pause(&mut self, paused: bool) -> Result<(), Error> {
        self.guard.pause(paused);
        Ok(())
    }

    fn close(mut self) -> Result<(), Error> {
        self.guard.pause(true);
        *CLOSED.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(self));
        Ok(())
    }
}

fn put(dialect: &mut impl Dialect, rank: u32, key: &str, value: &[u8]) -> Result<(), Error> {
    let mut text: String = value.iter().map(|byte| format!("{byte:02x}")).collect();
    text.push(END);
    for (index, piece) in text.as_bytes().chunks(dialect.longest_value().max(1)).enumerate() {
        dialect.put(&format!("{key}-{rank}-{index}"), str::from_utf8(piece)?)?;
    }
    Ok(())
}

fn get(dialect: &mut impl Dialect, rank: u32, key: &str) -> Result<Vec<u8>, Error> {
    let (mut text, mut index) = (String::new(), 0);
    while !text.ends_with(END) {
        let piece = dialect.get(&format!("{key}-{rank}-{index}"))?;
        text += &piece.ok_or_else(|| format!("rank {rank} has put nothing under {key}"))?;
        index += 1;
    }
    let byte = |digits| Ok(u8::from_str_radix(str::from_utf8(digits)?, 16)?);
    text.trim_end_matches(END).as_bytes().chunks(2).map(byte).collect()
}

/// The last resort, since it takes two more fences, between which rank 0 asks after every rank. Hydra
/// gives no mapping where it would be too long for a value.
fn compare_host_names(dialect: &mut impl Dialect, job: Job) -> Result<Mapping, Error> {
    const NAME: &str = "hostname";
    const MAPPING: &str = "mapping";
    put(dialect, job.rank, NAME, rustix::system::uname().nodename().to_bytes())?;
    dialect.fence()?;
    if job.rank == 0 {
        let mut numbers = HashMap::new();
        let host_of = |rank| {
            let next = numbers.len() as u32;
            Ok(*numbers.entry(get(dialect, rank, NAME)?).or_insert(next))
        };
        let hosts = (0..job.size).map(host_of).collect::<Result<Vec<_>, Error>>()?;
        let mapping =
            Mapping::of_hosts(hosts).ok_or("the launcher says that the job has no ranks")?;
        put(dialect, 0, MAPPING, mapping.to_string().as_bytes())?;
    }
    dialect.fence()?;
    let text = String::from_utf8(get(dialect, 0, MAPPING)?)?;
    Ok(Mapping::parse(&text).ok_or("rank 0 has another version of Tutti")?)
}
