//! Collectives by the UCC library, which can have switches and adapters carry them out.

mod context;
mod devices;
mod group;
mod params;
mod plan;

use context::Context;
use group::Group;
use params::{Counters, Params};
use plan::Plan;
use std::cell::OnceCell;
use std::pin::Pin;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::atomic::{AtomicI32, Ordering::Acquire};
use std::task::Poll;
use tutti_abi::bcol::{Bcol, Call, Collective, Collectives, Ended, Offer, Persistent, Shape, Team};
use tutti_abi::{Error, Host, Outcome};
use ucc_sys::*;

tutti_abi::export! {
    bcol "ucc": Component, params Params,
    about "Collectives by the UCC library. It has run over UCX's TCP, and never on a switch",
    priority "80",
    partial "true",
    on_request "it has not been measured to be faster than the others",
    needs_library_in "library",
    accepts_memory "cuda:device",
    accepts_memory "cuda:managed",
    accepts_memory "rocm:device",
}

/// A wait of fewer polls than this is spared the system calls that keep the process awake.
const BRIEF_WAIT: u64 = 64;

struct Component {
    context: Rc<Context>,
    params: Params,
    counters: Counters,
    host: Host,
    _threads: tutti_quiet_thread::Adopted,
}

impl Bcol for Component {
    type Module = Group;

    fn open(host: Host) -> Result<Self, Error> {
        if host.surroundings().tolerant {
            return Err("its collectives cannot be revoked".into());
        }
        let params = Params::read(&host);
        let (context, _threads) =
            tutti_quiet_thread::adopting(|| Context::open(&host, &params.library));
        Ok(Self {
            context: context?.into(),
            params,
            counters: Counters::register(&host),
            host,
            _threads,
        })
    }

    fn offer(&self, _: Shape) -> Offer {
        let all = Collectives::of(&plan::COLLECTIVES.map(|(collective, _)| collective));
        Offer { blocking: all, nonblocking: all }
    }

    fn attach(&self, _: &Team) -> Group {
        Group::new(&self.context)
    }

    async fn perform<'a>(&'a self, group: &'a Group, call: &Call<'a>) -> Ended {
        let ended = match Plan::new(call, &self.params) {
            _ if call.is_persistent() => Err(Outcome::DECLINED),
            Ok(plan) => match group.best(plan, call).await {
                Ok(plan) => self.carry_out(group, &plan, call, &OnceCell::new()).await,
                Err(outcome) => Err(outcome),
            },
            Err(outcome) => Err(outcome),
        };
        self.count(call, ended)
    }

    fn abstain<'a>(&'a self, _: &'a Group, _: &Call<'a>, _: Outcome) -> Ended {
        self.host.fatal(
            "a collective has a bad argument on this rank, and UCC cannot tell the others. \
             To go on after such errors, leave ucc out of `bcol`",
        )
    }

    fn init<'a>(&'a self, _: &'a Group, call: &Call<'a>) -> Option<Box<dyn Persistent + 'a>> {
        let mut plan = Plan::new(call, &self.params).ok()?;
        (plan.arguments.mask, plan.arguments.flags) =
            (UCC_COLL_ARGS_FIELD_FLAGS, UCC_COLL_ARGS_FLAG_PERSISTENT);
        Some(Box::new(Repeated {
            request: OnceCell::new(),
            group: Group::new(&self.context),
            plan,
            bcol: self,
        }))
    }
}

/// A persistent collective. Ranks may start those in any order, so each has a UCC team of its own.
struct Repeated<'a> {
    /// First, so that it ends before its team.
    request: OnceCell<Started>,
    group: Group,
    plan: Plan<'a>,
    bcol: &'a Component,
}

impl Persistent for Repeated<'_> {
    fn start<'c, 'a>(&'a self, call: &'c Call<'a>) -> Pin<Box<dyn Future<Output = Ended> + 'c>> {
        let Self { request, group, plan, bcol } = self;
        Box::pin(async move { bcol.count(call, bcol.carry_out(group, plan, call, request).await) })
    }
}

/// UCC's request.
struct Started(&'static Ucc, *mut Request);

impl Drop for Started {
    fn drop(&mut self) {
        // SAFETY: it is live, and has ended.
        unsafe { (self.0.ucc_collective_finalize)(self.1) };
    }
}

impl Component {
    async fn carry_out(
        &self,
        group: &Group,
        plan: &Plan<'_>,
        call: &Call<'_>,
        kept: &OnceCell<Started>,
    ) -> Ended {
        let ucc = self.context.ucc;
        let post = |team| {
            if kept.get().is_none() {
                let mut request = null_mut();
                // SAFETY: the team is live, and the plan's memory outlasts the request.
                match unsafe {
                    (ucc.ucc_collective_init)(
                        &mut Padded(plan.arguments, [0; _]),
                        &mut request,
                        team,
                    )
                } {
                    UCC_ERR_NOT_SUPPORTED | UCC_ERR_NOT_IMPLEMENTED => {
                        return Err(Outcome::DECLINED);
                    }
                    status => self.require(status, "prepare a collective"),
                }
                kept.get_or_init(|| Started(ucc, request));
            }
            self.counters
                .on_devices
                .add((plan.arguments.src.0.mem_type != UCC_MEMORY_TYPE_HOST).into());
            plan.before.iter().for_each(|&(from, to)| call.copy(from, to));
            let request = kept.get().expect("it was just made").1;
            // SAFETY: it is live, and not in progress.
            self.require(unsafe { (ucc.ucc_collective_post)(request) }, "start a collective");
            Ok(request)
        };
        let request = group.in_turn(self, call, post).await?;
        // SAFETY: it is live, and UCC may write its status from another thread.
        let status = || unsafe { AtomicI32::from_ptr(&raw mut (*request).status) }.load(Acquire);
        let (mut polls, mut awake) = (0_u64, None);
        // UCC cannot take a collective back, so nothing but its end may end this wait.
        std::future::poll_fn(|_| {
            self.context.progress();
            polls += 1;
            awake =
                awake.take().or_else(|| (polls >= BRIEF_WAIT).then(|| self.context.stay_awake()));
            if status() > UCC_OK { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
        self.require(status(), "finish a collective");
        plan.after.iter().for_each(|&(from, to)| call.copy(from, to));
        Ok(())
    }

    /// The other ranks would wait for this one.
    fn require(&self, status: Status, attempt: &str) {
        let cure = "If all ranks have given the same lengths, leave ucc out of `bcol`";
        self.context
            .ucc
            .check(status, attempt)
            .unwrap_or_else(|why| self.host.fatal(&format!("{why}. {cure}")))
    }

    fn count(&self, call: &Call<'_>, ended: Ended) -> Ended {
        let counters = &self.counters;
        let counter = match call.collective() {
            _ if ended.is_err() => counters.declined,
            Collective::BARRIER => counters.barrier,
            Collective::BCAST => counters.bcast,
            Collective::GATHER => counters.gather,
            Collective::SCATTER => counters.scatter,
            Collective::ALLGATHER => counters.allgather,
            Collective::ALLTOALL => counters.alltoall,
            Collective::REDUCE => counters.reduce,
            _ => counters.allreduce,
        };
        counter.add(1);
        let form = if call.is_persistent() { counters.persistent } else { counters.nonblocking };
        form.add((ended.is_ok() && !call.is_blocking()).into());
        ended
    }
}
