//! The raw table of a [`Bcol`].

use super::workspace::Spares;
use super::{Bcol, Call, Team};
use crate::raw::*;
use crate::{Host, boundary};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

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

type Operation = Pin<Box<dyn Future<Output = Outcome>>>;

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
        let team = Team { raw: *team, host: opened.host, stall_clock: opened.host.stall_clock() };
        Instance::new(Attached { module: opened.bcol.attach(&team), team, opened })
    }

    fn run<B: Bcol>(module: Instance, call: *const RawCall) -> Outcome {
        let Attached { module, team, opened } = module.get::<Attached<B>>();
        let call = Call::new(&*call, team, &opened.spares, true);
        let ended = opened.bcol.run(module, &call);
        call.conclude(if call.has_messages() { call.block_on(call.drain(ended)) } else { ended })
    }

    fn abstain<B: Bcol>(module: Instance, call: *const RawCall, cause: Outcome) -> Outcome {
        let Attached { module, team, opened } = module.get::<Attached<B>>();
        let call = Call::new(&*call, team, &opened.spares, true);
        let ended = opened.bcol.abstain(module, &call, cause);
        call.block_on(call.drain(ended)).into()
    }

    fn start<B: Bcol>(module: Instance, call: *const RawCall) -> Instance {
        let (Attached { module, team, opened }, raw) = (module.get::<Attached<B>>(), *call);
        Instance::new::<Operation>(Box::pin(async move {
            let call = Call::new(&raw, team, &opened.spares, false);
            let ended = opened.bcol.perform(module, &call).await;
            call.conclude(call.drain(ended).await)
        }))
    }

    fn advance(operation: Instance) -> Outcome {
        let future = operation.get_mut::<Operation>().as_mut();
        let Poll::Ready(outcome) = future.poll(&mut Context::from_waker(Waker::noop())) else {
            return Outcome::PENDING;
        };
        drop(operation.into_inner::<Operation>());
        outcome
    }

    fn detach<B: Bcol>(module: Instance) {
        drop(module.into_inner::<Attached<B>>())
    }

    fn close<B: Bcol>(bcol: Instance) {
        drop(bcol.into_inner::<Rc<Opened<B>>>())
    }
}
