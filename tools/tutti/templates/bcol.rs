//! Collectives for Tutti: a barrier, a broadcast and an all-reduce that go through one rank.
//!
//! One `async fn` serves the blocking, non-blocking and persistent forms. Whatever is not offered,
//! or is declined, goes to the next BCOL by priority. `cargo doc --open` shows the contracts.
#![forbid(unsafe_code)]

use tutti_abi::bcol::{Bcol, Call, Collective, Collectives, Ended, Offer, Shape, Team};
use tutti_abi::{Counter, CounterKind, Error, Host, Outcome, Target};

tutti_abi::export! {
    bcol "example": Star, params Params,
    about "Barrier, broadcast and all-reduce through one rank",
    // Above the built-in ones, so that it wins.
    priority "100",
}

tutti_abi::params! {
    struct Params {
        /// Longest broadcast or all-reduce that is taken. Beyond it, one rank is a bottleneck.
        limit: Bytes = "64k";
    }
}

struct Star {
    params: Params,
    calls: Counter,
}

impl Bcol for Star {
    type Module = ();

    fn open(host: Host) -> Result<Self, Error> {
        let calls = host.counter("calls", CounterKind::TOTAL, "Collectives carried out");
        Ok(Self { params: Params::read(&host), calls })
    }

    fn offer(&self, _: Shape) -> Offer {
        let all = Collectives::of(&[Collective::BARRIER, Collective::BCAST, Collective::ALLREDUCE]);
        Offer { blocking: all, nonblocking: all }
    }

    fn attach(&self, _: &Team) {}

    async fn perform<'a>(&'a self, _: &'a (), call: &Call<'a>) -> Ended {
        let is_barrier = call.collective() == Collective::BARRIER;
        let data = if is_barrier { call.scratch(0)? } else { call.receive_block(0) };
        // The length is the same on all ranks, so all decline or none does.
        if data.len() > self.params.limit {
            return Err(Outcome::DECLINED);
        }
        self.calls.add(1);
        if call.collective() != Collective::BCAST {
            reduce(call, data).await?;
        }
        bcast(call, data).await
    }
}

/// Rank 0 hears from each other rank in turn and, in an all-reduce, combines what they give.
async fn reduce<'a>(call: &Call<'a>, result: Target<'a>) -> Ended {
    let reduces = call.collective() == Collective::ALLREDUCE;
    let own = if reduces { call.send_block(0) } else { result.source() };
    if call.team().rank() != 0 {
        return call.wait(call.send(0, own)).await;
    }
    result.copy_from(own);
    let theirs = call.scratch(result.len())?;
    for rank in 1..call.team().size() {
        call.wait(call.receive(rank, theirs)).await?;
        if reduces {
            call.reducer().combine(result.source(), theirs.source(), result);
        }
    }
    Ok(())
}

/// From the root, which is rank 0 in a collective that has none, to all the others.
async fn bcast<'a>(call: &Call<'a>, data: Target<'a>) -> Ended {
    if call.team().rank() != call.root() {
        call.receive(call.root(), data);
    } else {
        for rank in (0..call.team().size()).filter(|&rank| rank != call.root()) {
            call.send(rank, data);
        }
    }
    call.wait_all().await
}
