//! Collectives of one host, straight through shared memory.
//!
//! A team shares a [`ControlSegment`], on which each rank posts flags and data for the others to read. What
//! costs time is moving cache lines between cores, or on a crowded host waiting for a rank's turn
//! to run, so each algorithm is counted in *steps*: posts that must wait for one another.
//!
//! That serves the blocking calls. Short ones of the other forms go through [`slots`].

#![forbid(unsafe_code)]

mod bcast;
mod counters;
mod exchange;
mod fold;
mod growth;
mod layout;
mod params;
mod personal;
mod protocol;
mod reduce;
mod scan;
mod segment;
mod setup;
mod slots;
mod tree;
mod uneven;

use counters::Counters;
use growth::Growth;
use params::Params;
use segment::ControlSegment;
use slots::Slots;
use std::cell::RefCell;
use tutti_abi::bcol::{Bcol, Call, Collective, Collectives, Ended, Offer, Persistent, Shape, Team};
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
    /// The parameter, with 0 resolved.
    streaming_min: usize,
    used: Counters,
}

#[derive(Default)]
struct Module {
    /// Only blocking calls use it, one at a time.
    segment: RefCell<Option<ControlSegment>>,
    growth: Growth,
    nonblocking: Slots,
}

impl Bcol for SharedMemory {
    type Module = Module;

    fn open(host: Host) -> Result<Self, Error> {
        if host.surroundings().tolerant {
            return Err("it would wait for ever for a rank that has died".into());
        }
        let params = Params::read(&host);
        let streaming_min = tutti_abi::streaming_min(params.streaming_min);
        Ok(Self { host, params, streaming_min, used: Counters::register(&host) })
    }

    fn offer(&self, shape: Shape) -> Offer {
        let if_on_one_host = |some| if shape.hosts == 1 { some } else { Collectives::NONE };
        // A sub-team's non-blocking steps come in no order.
        let is_flat = shape.size as usize <= self.params.flat_ranks && shape.phases() > 0;
        let in_slots =
            Collectives::of(if self.params.slots && is_flat { &slots::SERVED } else { &[] });
        Offer { blocking: if_on_one_host(Collectives::ALL), nonblocking: if_on_one_host(in_slots) }
    }

    fn background(&self, shape: Shape) -> Collectives {
        self.offer(shape).nonblocking
    }

    fn attach(&self, _: &Team) -> Module {
        Module::default()
    }

    async fn perform<'a>(&'a self, module: &'a Module, call: &Call<'a>) -> Ended {
        self.in_slots(&module.nonblocking, call, call.ordinal().ok_or(Outcome::DECLINED)? + 1).await
    }

    fn init<'a>(&'a self, _: &'a Module, _: &Call<'a>) -> Option<Box<dyn Persistent + 'a>> {
        Some(self.persistent())
    }

    #[inline]
    fn run<'a>(&'a self, module: &'a Module, call: &Call<'a>) -> Ended {
        if !module.growth.is_over.get()
            && let Err(outcome) = self.grow(module, call)
        {
            return outcome.into_result();
        }
        let segment = module.segment.borrow();
        let segment = segment.as_ref().ok_or(Outcome::DECLINED)?;
        if let Some(tree) = &segment.tree {
            return self.run_in_tree(tree, segment, call);
        }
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
        if !module.growth.is_over.get() {
            self.stay_as_is(module, call);
        }
        let segment = module.segment.borrow();
        let segment = segment.as_ref().ok_or(Outcome::DECLINED)?;
        if let Some(tree) = &segment.tree {
            return tree.abstain(segment, call, cause);
        }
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
