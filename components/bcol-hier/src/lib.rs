//! Collectives over several hosts, composed of collectives within each host and among one *leader*
//! per host, so that only leaders use the network. The other BCOLs carry out those steps.
//!
//! A call becomes a [`Schedule`], which serves its blocking, non-blocking and persistent forms alike.

#![forbid(unsafe_code)]

mod algorithms;
mod hierarchy;
mod order;
mod params;
mod pipeline;
mod placement;
mod schedule;

use hierarchy::Hierarchy;
use params::Params;
use schedule::Schedule;
use tutti_abi::bcol::{Bcol, Call, Collective, Collectives, Ended, Offer, Persistent, Shape, Team};
use tutti_abi::{Error, Host, Outcome};

tutti_abi::export! {
    bcol "hier": Hier, params Params,
    about "Collectives over several hosts, in steps within and between hosts",
    // Above all that move data, which then serve each step.
    priority "1000",
    channels "true",
    partial "true",
    serves "several_hosts",
}

tutti_abi::counters! {
    struct Counters {
        schedules: "Collectives that were split into steps; a persistent one is split once",
        pipelines: "Those of them that were long, and shared among lanes",
    }
}

struct Hier {
    host: Host,
    params: Params,
    used: Counters,
}

impl Hier {
    /// `Err(Outcome::DECLINED)`, on all ranks alike, for a call that is not to be split.
    fn schedule<'a>(
        &self,
        hierarchy: &'a Hierarchy,
        call: &Call<'a>,
    ) -> Result<Schedule<'a>, Outcome> {
        let may_regroup =
            |_: &usize| call.collective() == Collective::BCAST || hierarchy.may_regroup(call);
        let is_long = |&len: &usize| {
            len > self.params.whole_limit && call.team().shape().phases() >= pipeline::PHASES
        };
        let schedule = match pipeline::length_of(call).filter(is_long).filter(may_regroup) {
            Some(len) => {
                pipeline::schedule(hierarchy, call, len).inspect(|_| self.used.pipelines.add(1))
            }
            None => algorithms::schedule(hierarchy, call, self.params.limit),
        };
        schedule.inspect(|_| self.used.schedules.add(1))
    }
}

impl Bcol for Hier {
    type Module = Hierarchy;

    fn open(host: Host) -> Result<Self, Error> {
        Ok(Self { host, params: Params::read(&host), used: Counters::register(&host) })
    }

    fn offer(&self, shape: Shape) -> Offer {
        use Collective as C;
        let all = Collectives::of(&[
            C::BARRIER,
            C::BCAST,
            C::REDUCE,
            C::ALLREDUCE,
            C::GATHER,
            C::SCATTER,
            C::ALLGATHER,
            C::ALLGATHERV,
            C::ALLTOALL,
        ]);
        let has_two_levels = (2..shape.size).contains(&shape.hosts);
        let suits = self.params.enable
            && has_two_levels
            && shape.phases() >= schedule::PHASES_OF_A_SHORT_CALL;
        let offered = if suits { all } else { Collectives::NONE };
        Offer { blocking: offered, nonblocking: offered }
    }

    fn background(&self, shape: Shape) -> Collectives {
        self.offer(shape).nonblocking
    }

    fn attach(&self, team: &Team) -> Hierarchy {
        Hierarchy::of(team, self.host, self.params.lanes)
    }

    async fn perform<'a>(&'a self, hierarchy: &'a Hierarchy, call: &Call<'a>) -> Ended {
        // A rank of this host whose arguments are wrong may take steps though this one takes none.
        match self.schedule(hierarchy, call) {
            Ok(schedule) => schedule.execute(call).await,
            Err(Outcome::DECLINED) if call.is_blocking() => {
                schedule::abstain(hierarchy, call, Outcome::TRUNCATED);
                call.delegate(0)
            }
            Err(failure) if call.is_blocking() => {
                let cause = call.fail(failure);
                schedule::abstain(hierarchy, call, cause);
                Err(cause)
            }
            Err(outcome) => Err(outcome),
        }
    }

    fn run<'a>(&'a self, hierarchy: &'a Hierarchy, call: &Call<'a>) -> Ended {
        call.block_in_place_on(self.perform(hierarchy, call))
    }

    fn init<'a>(
        &'a self,
        hierarchy: &'a Hierarchy,
        call: &Call<'a>,
    ) -> Option<Box<dyn Persistent + 'a>> {
        Some(Box::new(self.schedule(hierarchy, call).ok()?))
    }

    fn abstain<'a>(&'a self, hierarchy: &'a Hierarchy, call: &Call<'a>, cause: Outcome) -> Ended {
        schedule::abstain(hierarchy, call, cause);
        Ok(())
    }

    fn explain(&self, team: &Team) -> Vec<String> {
        self.attach(team).explain()
    }
}
