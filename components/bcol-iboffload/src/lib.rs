//! Collectives over verbs that advance while the program computes.
//!
//! A call is compiled to a [`chain`] of tasks and handed to the [`executor`], a thread. There a
//! [`schedule`] cuts it into fragments and posts them to an [`engine`]. Messages carry no tag, so
//! only calls that all ranks start in one order are taken.

mod chain;
mod counters;
mod engine;
mod executor;
mod mesh;
mod params;
mod port;
mod reply;
mod request;
mod schedule;
mod setup;
mod software;

use counters::{Counters, Tally};
use engine::Failure;
use executor::{Executor, Order};
use params::Params;
use reply::{Bell, Ending, Reply};
use request::Request;
use std::cell::{Cell, OnceCell};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::Arc;
use tutti_abi::bcol::{Bcol, Call, Collective, Collectives, Ended, Offer, Shape, Team};
use tutti_abi::{Error, Host, Outcome};

tutti_abi::export! {
    bcol "iboffload": Offload, params Params,
    about "Collectives over verbs that advance while the program computes",
    priority "90",
    partial "true",
    on_request "it has not been measured to be faster than the others",
    needs_path "/dev/infiniband",
    needs_library "libibverbs.so.1",
}

struct Offload {
    host: Host,
    params: Params,
    counters: Counters,
    tally: Arc<Tally>,
    /// Wakes the program when a collective has ended.
    bell: Arc<Bell>,
    /// Started for the first team.
    executor: OnceCell<Rc<Executor>>,
    teams: Cell<u64>,
    has_warned: Cell<bool>,
    /// A team's test packets were lost. Later teams are not made to wait for the same.
    has_dead_path: Cell<bool>,
}

struct Module {
    team: u64,
    executor: Rc<Executor>,
    has_begun: Cell<bool>,
    declines: Cell<bool>,
}

impl Bcol for Offload {
    type Module = Module;

    fn open(host: Host) -> Result<Self, Error> {
        if host.surroundings().tolerant {
            return Err("its collectives cannot be revoked".into());
        }
        let (params, job) = (Params::read(&host), host.surroundings());
        // A job on one host has no team for it, and should not pay for opening a device.
        if job.ranks > job.local_ranks || params.share_hosts {
            port::find(&params)?;
        }
        Ok(Self {
            host,
            params,
            counters: Counters::register(&host),
            tally: Arc::default(),
            bell: Bell::new()?,
            executor: OnceCell::new(),
            teams: Cell::new(0),
            has_warned: Cell::new(false),
            has_dead_path: Cell::new(false),
        })
    }

    fn offer(&self, shape: Shape) -> Offer {
        let all = Collectives::of(&[
            Collective::BARRIER,
            Collective::BCAST,
            Collective::REDUCE,
            Collective::ALLREDUCE,
            Collective::ALLGATHER,
            Collective::ALLTOALL,
        ]);
        let suits = (shape.hosts == shape.size || self.params.share_hosts)
            && shape.size as usize <= self.params.max_ranks;
        let offered = if suits { all } else { Collectives::NONE };
        Offer { blocking: offered, nonblocking: offered }
    }

    fn attach(&self, _: &Team) -> Module {
        Module {
            team: self.teams.replace(self.teams.get() + 1),
            executor: self.executor().clone(),
            has_begun: Cell::new(false),
            declines: Cell::new(false),
        }
    }

    fn activity(&self) -> Option<u64> {
        Some(self.executor.get().map_or(0, |executor| executor.activity()))
    }

    async fn perform<'a>(&'a self, module: &'a Module, call: &Call<'a>) -> Ended {
        if module.declines.get() || call.is_persistent() {
            return Err(Outcome::DECLINED);
        }
        // SAFETY: this future is polled to its end, and hears the reply on every path.
        let (request, unpacking) = unsafe { Request::compile(call, self.params.max_frag_size) }?;
        let reply = Reply::new(&self.bell);
        // Handed over before any wait, so that the executor has the calls in their order.
        module.executor.order(module.team, Order::Run(request, reply.clone()));
        let mut connected = Ok(true);
        if !module.has_begun.replace(true) {
            connected = self.connect(module.team, call).await;
            module.declines.set(connected != Ok(true));
            module.executor.order(module.team, Order::Settle { agreed: connected == Ok(true) });
        }
        let ended = match reply.hear().await {
            Ending::Done { mismatched } => {
                unpacking.iter().for_each(|(packed, place)| place.copy_from(packed.source()));
                if mismatched {
                    call.note_mismatch();
                }
                self.tally.collectives.add(1);
                Ok(())
            }
            Ending::Declined => connected.and(Err(Outcome::DECLINED)),
            Ending::Failed(failure @ Failure::Connection { rank, .. }) => {
                self.host.peer_failed(call.team().peer(rank), &failure.to_string());
                Err(Outcome::PEER_FAILED)
            }
            Ending::Failed(failure) => self.host.fatal(&failure.to_string()),
        };
        self.counters.absorb(&self.tally);
        ended
    }
}

impl Offload {
    fn executor(&self) -> &Rc<Executor> {
        self.executor.get_or_init(|| {
            self.host.watch(self.bell.as_fd());
            let started = Executor::start(self.params.clone(), self.tally.clone());
            Rc::new(started.unwrap_or_else(|why| {
                self.host.fatal(&format!(
                    "cannot start the executor: {why}. Check `ulimit -u` and `ulimit -n`"
                ))
            }))
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.executor.order(self.team, Order::Close);
    }
}
