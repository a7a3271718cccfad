//! The raw table of a [`Bcol`].

use super::in_flight;
use super::workspace::Spares;
use super::{Bcol, Call, Persistent, Team};
use crate::raw::*;
use crate::{Host, boundary};
use abi_stable::std_types::{ROption, RString};
use std::rc::Rc;

/// The raw table through which the core calls `B`.
pub fn table<B: Bcol>() -> BcolTable {
    BcolTable {
        open: open::<B>,
        offer: offer::<B>,
        attach: attach::<B>,
        run: run::<B>,
        start: start::<B>,
        advance,
        detach: detach::<B>,
        close: close::<B>,
        abstain: abstain::<B>,
        background: background::<B>,
        explain: explain::<B>,
        init: init::<B>,
        start_persistent,
        free_persistent,
        activity: activity::<B>,
    }
}

struct Opened<B> {
    bcol: B,
    host: Host,
    spares: Spares,
}

struct Attached<B: Bcol> {
    module: B::Module,
    team: Team,
    opened: Rc<Opened<B>>,
}

/// Each field borrows from those after it, and so is dropped before them.
struct Prepared {
    persistent: Box<dyn Persistent>,
    /// The call that `init` saw, which owns the scratch memory.
    _init: Call<'static>,
    raw: Rc<RawCall>,
    team: &'static Team,
    spares: &'static Spares,
}

boundary::entries! {
    fn open<B: Bcol>(host: HostHandle) -> Answer<Instance> {
        boundary::open(host, |host| {
            Ok(Rc::new(Opened { bcol: B::open(host)?, host, spares: Spares::default() }))
        })
    }

    fn offer<B: Bcol>(bcol: Instance, shape: Shape) -> Offer {
        bcol.get::<Rc<Opened<B>>>().bcol.offer(shape)
    }

    fn attach<B: Bcol>(bcol: Instance, team: *const RawTeam) -> Instance {
        let opened = bcol.get::<Rc<Opened<B>>>().clone();
        let team = Team::new(*team, opened.host);
        Instance::new(Attached { module: opened.bcol.attach(&team), team, opened })
    }

    fn run<B: Bcol>(module: Instance, call: *const RawCall) -> Outcome {
        let Attached { module, team, opened } = module.get::<Attached<B>>();
        let call = Call::new(&*call, team, &opened.spares, true);
        let ended = opened.bcol.run(module, &call);
        call.conclude(if call.is_busy() { call.block_on(call.drain(ended)) } else { ended })
    }

    fn abstain<B: Bcol>(module: Instance, call: *const RawCall, cause: Outcome) -> Outcome {
        let Attached { module, team, opened } = module.get::<Attached<B>>();
        let call = Call::new(&*call, team, &opened.spares, true);
        let ended = opened.bcol.abstain(module, &call, cause);
        call.block_on(call.drain(ended)).into()
    }

    fn start<B: Bcol>(module: Instance, call: *const RawCall) -> Instance {
        let (Attached { module, team, opened }, raw) = (module.get::<Attached<B>>(), *call);
        in_flight::new(&opened.spares.future, || async move {
            let call = Call::new(&raw, team, &opened.spares, false);
            let ended = opened.bcol.perform(module, &call).await;
            call.conclude(if call.is_busy() { call.drain(ended).await } else { ended })
        })
    }

    fn background<B: Bcol>(bcol: Instance, shape: Shape) -> Collectives {
        bcol.get::<Rc<Opened<B>>>().bcol.background(shape)
    }

    fn explain<B: Bcol>(bcol: Instance, team: *const RawTeam) -> RString {
        let opened = bcol.get::<Rc<Opened<B>>>();
        opened.bcol.explain(&Team::new(*team, opened.host)).join("\n").into()
    }

    fn init<B: Bcol>(module: Instance, call: *const RawCall) -> ROption<Instance> {
        let (Attached { module, team, opened }, raw) = (module.get::<Attached<B>>(), Rc::new(*call));
        let call = Call::new(&*Rc::as_ptr(&raw), team, &opened.spares, false);
        let persistent = opened.bcol.init(module, &call);
        assert!(!call.is_busy(), "`init` must not communicate");
        let prepare = |persistent| Prepared { persistent, _init: call, raw, team, spares: &opened.spares };
        persistent.map(prepare).map(Instance::new).into()
    }

    fn start_persistent(prepared: Instance) -> Instance {
        let Prepared { persistent, raw, team, spares, .. } = prepared.get();
        in_flight::new(&spares.future, || async move {
            let call = Call::new(raw, team, spares, false);
            let ended = persistent.start(&call).await;
            call.conclude(if call.is_busy() { call.drain(ended).await } else { ended })
        })
    }

    fn free_persistent(prepared: Instance) {
        drop(prepared.into_inner::<Prepared>())
    }

    fn activity<B: Bcol>(bcol: Instance) -> ROption<u64> {
        bcol.get::<Rc<Opened<B>>>().bcol.activity().into()
    }

    fn advance(operation: Instance) -> Outcome {
        in_flight::advance(operation)
    }

    fn detach<B: Bcol>(module: Instance) {
        drop(module.into_inner::<Attached<B>>())
    }

    fn close<B: Bcol>(bcol: Instance) {
        drop(bcol.into_inner::<Rc<Opened<B>>>())
    }
}
