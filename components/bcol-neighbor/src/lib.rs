//! Collectives among the neighbours of a topology, at a message for each edge.

#![forbid(unsafe_code)]

use tutti_abi::bcol::{Bcol, Call, Collective, Collectives, Ended, Offer, Shape, Team};
use tutti_abi::{Error, Host};

tutti_abi::export! {
    bcol "neighbor": Neighbors, params Params,
    about "Collectives among the neighbours of a topology",
    priority "5",
    channels "true",
    partial "true",
    serves "neighbors",
}

tutti_abi::params! {
    struct Params {}
}

tutti_abi::counters! {
    struct Counters {
        calls: "Neighbourhood collectives",
    }
}

struct Neighbors {
    used: Counters,
}

impl Bcol for Neighbors {
    type Module = ();

    fn open(host: Host) -> Result<Self, Error> {
        Ok(Self { used: Counters::register(&host) })
    }

    fn offer(&self, _: Shape) -> Offer {
        let all = Collectives::of(&[Collective::ALLGATHER, Collective::ALLTOALL]);
        Offer { blocking: all, nonblocking: all }
    }

    fn background(&self, shape: Shape) -> Collectives {
        self.offer(shape).nonblocking
    }

    fn attach(&self, _: &Team) {}

    async fn perform<'a>(&'a self, _: &'a (), call: &Call<'a>) -> Ended {
        self.used.calls.add(1);
        let is_allgather = call.collective() == Collective::ALLGATHER;
        for destination in call.team().destinations() {
            let block = if is_allgather { 0 } else { destination.block as usize };
            call.send(destination.rank as usize, call.send_block(block));
        }
        // After the sends, whose data crosses meanwhile.
        for source in call.team().sources() {
            call.receive_up_to(source.rank as usize, call.receive_block(source.block as usize));
        }
        // The kit would cancel what is left after a failure, and so fail neighbours that are right.
        let mut ended = Ok(());
        while let Err(failure) = call.wait_all().await {
            ended = Err(call.fail(failure));
        }
        ended
    }

    fn run<'a>(&'a self, module: &'a (), call: &Call<'a>) -> Ended {
        call.block_in_place_on(self.perform(module, call))
    }
}
