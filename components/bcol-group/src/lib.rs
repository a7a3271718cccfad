//! The all-gather by which some ranks of a communicator make a new one, without the rest.
//!
//! It is Bruck's algorithm, `α ⌈log p⌉ + nβ`, which here goes on after a message has failed.

#![forbid(unsafe_code)]

use tutti_abi::bcol::{Bcol, Call, Collective, Collectives, Ended, Offer, Shape, Team};
use tutti_abi::{Error, Host};

tutti_abi::export! {
    bcol "group": Group, params Params,
    about "The all-gather by which a group of ranks makes a communicator",
    priority "5",
    channels "true",
    partial "true",
    serves "group",
}

tutti_abi::params! {
    struct Params {}
}

tutti_abi::counters! {
    struct Counters {
        calls: "All-gathers within a group",
    }
}

struct Group {
    used: Counters,
}

impl Bcol for Group {
    type Module = ();

    fn open(host: Host) -> Result<Self, Error> {
        Ok(Self { used: Counters::register(&host) })
    }

    fn offer(&self, _: Shape) -> Offer {
        let all = Collectives::of(&[Collective::ALLGATHER]);
        Offer { blocking: all, nonblocking: all }
    }

    fn attach(&self, _: &Team) {}

    async fn perform<'a>(&'a self, _: &'a (), call: &Call<'a>) -> Ended {
        self.used.calls.add(1);
        let (group, len) = (call.team().sources(), call.send_block(0).len());
        let own = group.iter().position(|member| member.rank as usize == call.team().rank());
        let (own, size) = (own.expect("a rank is in its own group"), group.len());
        let member = |distance: usize| group[(own + distance) % size];
        let block = |distance| call.receive_block(member(distance).block as usize);
        call.copy(call.send_block(0), block(0));
        let all = call.scratch(size * len)?;
        (0..size).for_each(|distance| {
            call.copy(block(distance).source(), all.slice(distance * len, len))
        });
        let (mut known, mut ended) = (1, Ok(()));
        while known < size {
            let count = known.min(size - known);
            let arrival =
                call.receive(member(known).rank as usize, all.slice(known * len, count * len));
            let departure =
                call.send(member(size - known).rank as usize, all.slice(0, count * len));
            ended = ended.and(call.wait(arrival).await).and(call.wait(departure).await);
            known += count;
        }
        (1..size).for_each(|distance| {
            call.copy(all.slice(distance * len, len).source(), block(distance))
        });
        ended
    }

    fn run<'a>(&'a self, module: &'a (), call: &Call<'a>) -> Ended {
        call.block_in_place_on(self.perform(module, call))
    }
}
