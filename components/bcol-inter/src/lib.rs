//! Collectives between the two groups of an inter-communicator.
//!
//! A block that is for one rank goes straight to it. What is for a whole group, or is combined from
//! one, crosses once and goes by a [`tree`] within the group, unless the group is small.

#![forbid(unsafe_code)]

mod tree;

use tutti_abi::bcol::{Bcol, Call, Collective, Collectives, Ended, Offer, Shape, Team};
use tutti_abi::raw::RawCall;
use tutti_abi::{Error, Host, Outcome, Source, Target};

tutti_abi::export! {
    bcol "inter": Inter, params Params,
    about "Collectives between the two groups of an inter-communicator",
    priority "5",
    channels "true",
    partial "true",
    serves "inter",
}

tutti_abi::params! {
    struct Params {
        /// Most ranks of a group that each exchange messages with the other group in a barrier,
        /// broadcast, reduction or all-gather. A larger group leaves that to its first rank.
        direct_ranks: Count = "4", agreed_by "peers";
    }
}

tutti_abi::counters! {
    struct Counters {
        calls: "Collectives on inter-communicators",
        trees: "Those of them that went by trees",
    }
}

struct Inter {
    params: Params,
    used: Counters,
}

impl Bcol for Inter {
    type Module = ();

    fn open(host: Host) -> Result<Self, Error> {
        Ok(Self { params: Params::read(&host), used: Counters::register(&host) })
    }

    fn offer(&self, _: Shape) -> Offer {
        let undefined =
            Collectives::of(&[Collective::REDUCE_SCATTER, Collective::SCAN, Collective::EXSCAN]);
        let all = Collectives(Collectives::ALL.0 & !undefined.0);
        Offer { blocking: all, nonblocking: all }
    }

    fn background(&self, shape: Shape) -> Collectives {
        self.offer(shape).nonblocking
    }

    fn attach(&self, _: &Team) {}

    async fn perform<'a>(&'a self, _: &'a (), call: &Call<'a>) -> Ended {
        self.used.calls.add(1);
        use Collective as C;
        let (root, is_root) = (call.root(), call.root() == call.team().rank());
        let mut ended = Ok(());
        match call.collective() {
            _ if root == RawCall::NO_ROOT as usize => {}
            _ if self.suits_trees(call) => {
                self.used.trees.add(1);
                ended = tree::perform(call).await;
            }
            C::BARRIER => {
                receive_from_all(call, |_| Target::from(&mut [][..]));
                send_to_all(call, |_| Source::from(&[][..]));
            }
            C::BCAST if is_root => send_to_all(call, |_| call.receive_block(0).source()),
            C::SCATTER | C::SCATTERV if is_root => {
                send_to_all(call, |index| call.send_block(index))
            }
            C::BCAST | C::SCATTER | C::SCATTERV => {
                _ = call.receive_up_to(root, call.receive_block(0))
            }
            C::GATHER | C::GATHERV if is_root => {
                receive_from_all(call, |index| call.receive_block(index))
            }
            C::REDUCE if is_root => ended = fold(call).await,
            C::GATHER | C::GATHERV | C::REDUCE => _ = call.send(root, call.send_block(0)),
            C::ALLREDUCE => {
                send_to_all(call, |_| call.send_block(0));
                ended = fold(call).await;
            }
            C::ALLGATHER | C::ALLGATHERV => {
                receive_from_all(call, |index| call.receive_block(index));
                send_to_all(call, |_| call.send_block(0));
            }
            C::ALLTOALL | C::ALLTOALLV => {
                receive_from_all(call, |index| call.receive_block(index));
                send_to_all(call, |index| call.send_block(index));
            }
            _ => return Err(Outcome::DECLINED),
        }
        ended = ended.map_err(|failure| call.fail(failure));
        // The kit would cancel what is left after a failure, and so fail ranks that need only this one.
        while let Err(failure) = call.wait_all().await {
            ended = Err(call.fail(failure));
        }
        ended
    }

    fn run<'a>(&'a self, module: &'a (), call: &Call<'a>) -> Ended {
        call.block_in_place_on(self.perform(module, call))
    }
}

impl Inter {
    fn suits_trees(&self, call: &Call<'_>) -> bool {
        let team = call.team();
        let (remote, local) = (team.remote_group().len(), team.size() - team.remote_group().len());
        let ranks = match call.collective() {
            Collective::BCAST | Collective::REDUCE if call.root() == team.rank() => remote,
            Collective::BCAST | Collective::REDUCE => local,
            Collective::BARRIER | Collective::ALLREDUCE => local.max(remote),
            Collective::ALLGATHER | Collective::ALLGATHERV => local.max(remote),
            _ => 0,
        };
        ranks > self.params.direct_ranks
    }
}

fn send_to_all<'a>(call: &Call<'a>, block: impl Fn(usize) -> Source<'a>) {
    for (index, rank) in call.team().remote_group().enumerate() {
        call.send(rank, block(index));
    }
}

fn receive_from_all<'a>(call: &Call<'a>, block: impl Fn(usize) -> Target<'a>) {
    for (index, rank) in call.team().remote_group().enumerate() {
        call.receive_up_to(rank, block(index));
    }
}

/// Receives the other group's operands one by one, and combines them in rank order.
async fn fold(call: &Call<'_>) -> Ended {
    let (total, remote) = (call.receive_block(0), call.team().remote_group());
    let next = call.scratch(if remote.len() > 1 { total.len() } else { 0 })?;
    call.wait(call.receive(remote.start, total)).await?;
    for rank in remote.skip(1) {
        call.wait(call.receive(rank, next)).await?;
        if !total.is_empty() {
            call.reducer().combine(total.source(), next.source(), total);
        }
    }
    Ok(())
}
