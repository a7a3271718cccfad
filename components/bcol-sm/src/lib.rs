//! Blocking collectives of one host, straight through shared memory.
//!
//! A team shares a [`ControlSegment`], on which each rank posts flags and data for the others to read. What
//! costs time is moving cache lines between cores, or on a crowded host waiting for a rank's turn
//! to run, so each algorithm is counted in *steps*: posts that must wait for one another.

#![forbid(unsafe_code)]

mod bcast;
mod counters;
mod exchange;
mod fold;
mod layout;
mod params;
mod personal;
mod protocol;
mod reduce;
mod scan;
mod segment;
mod setup;
mod uneven;

use counters::Counters;
use params::Params;
use segment::ControlSegment;
use std::cell::{Cell, OnceCell};
use tutti_abi::bcol::{Bcol, Call, Collective, Collectives, Ended, Offer, Shape, Team};
use tutti_abi::{Error, Host, Outcome};

tutti_abi::export! {
    bcol "sm": SharedMemory, params Params,
    about "Collectives straight through shared memory",
    priority "50",
    channels "true",
    partial "true",
}

struct SharedMemory {
    host: Host,
    params: Params,
    used: Counters,
}

#[derive(Default)]
struct Module {
    /// Holds `None` if the ranks could not share memory.
    segment: OnceCell<Option<ControlSegment>>,
    early_calls: Cell<usize>,
}

impl Module {
    /// Returns how many calls have found no segment before. All count, so that ranks agree on it.
    fn count_early_call(&self) -> usize {
        self.early_calls.replace(self.early_calls.get() + 1)
    }
}

impl Bcol for SharedMemory {
    type Module = Module;

    fn open(host: Host) -> Result<Self, Error> {
        if host.surroundings().tolerant {
            return Err("it would wait for ever for a rank that has died".into());
        }
        Ok(Self { host, params: Params::read(&host), used: Counters::register(&host) })
    }

    fn offer(&self, shape: Shape) -> Offer {
        let blocking = if shape.hosts == 1 { Collectives::ALL } else { Collectives::NONE };
        Offer { blocking, nonblocking: Collectives::NONE }
    }

    fn attach(&self, _: &Team) -> Module {
        Module::default()
    }

    async fn perform<'a>(&'a self, _: &'a Module, _: &Call<'a>) -> Ended {
        Err(Outcome::DECLINED)
    }

    #[inline]
    fn run<'a>(&'a self, module: &'a Module, call: &Call<'a>) -> Ended {
        let segment = match module.segment.get() {
            Some(Some(segment)) => segment,
            _ => match self.first_segment(module, call) {
                Ok(segment) => segment,
                Err(outcome) => return outcome.into_result(),
            },
        };
        match call.collective() {
            Collective::BARRIER => self.barrier(segment, call),
            Collective::BCAST => self.bcast(segment, call),
            Collective::REDUCE | Collective::ALLREDUCE => self.reduce(segment, call),
            Collective::ALLGATHER => self.allgather(segment, call),
            Collective::ALLGATHERV => self.allgatherv(segment, call),
            Collective::ALLTOALL => self.alltoall(segment, call),
            Collective::REDUCE_SCATTER => self.reduce_scatter(segment, call),
            Collective::GATHER | Collective::GATHERV => self.gather(segment, call),
            Collective::SCATTER | Collective::SCATTERV => self.scatter(segment, call),
            Collective::ALLTOALLV => self.alltoallv(segment, call),
            Collective::SCAN | Collective::EXSCAN => self.scan(segment, call),
            _ => Err(Outcome::DECLINED),
        }
    }

    fn abstain<'a>(&'a self, module: &'a Module, call: &Call<'a>, cause: Outcome) -> Ended {
        let Some(Some(segment)) = module.segment.get() else {
            module.count_early_call();
            return Err(Outcome::DECLINED);
        };
        segment.abstain(call, cause);
        // The root of a broadcast runs ahead, so a rank that takes no part must still count its steps.
        match (call.collective() == Collective::BCAST).then(|| segment.find_poster(call)).flatten()
        {
            Some(root) => _ = self.follow_root(segment, call, root, None),
            None => segment.finish(),
        }
        Ok(())
    }
}

/// Whether `len` is beyond a parameter for which -1 means no limit.
#[inline(always)]
fn exceeds(len: usize, limit: i64) -> bool {
    len as u64 > limit as u64
}
