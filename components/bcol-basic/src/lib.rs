//! Every collective, blocking or not, by messages over whichever PML the job uses.
//!
//! Each algorithm states its cost for `p` ranks and `n` bytes, where a message takes `α` to start
//! and `β` for each byte. Unless it says otherwise, a reduction follows
//! [`Brackets`](tutti_abi::bcol::Brackets), which keeps rank order.

#![forbid(unsafe_code)]

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod bcast;
mod choice;
mod counters;
mod direct;
mod gather;
mod hypercube;
mod params;
mod pieces;
mod reduce;
mod reduce_scatter;
mod scan;

use choice::Rule;
use counters::Counters;
use params::Params;
use tutti_abi::bcol::{Bcol, Call, Collective, Collectives, Ended, Offer, Shape, Team};
use tutti_abi::{Error, Host, Outcome, Source};

tutti_abi::export! {
    bcol "basic": Basic, params Params,
    about "Every collective, by messages",
    priority "10",
    channels "true",
}

struct Basic {
    params: Params,
    rules: Vec<Rule>,
    used: Counters,
}

impl Bcol for Basic {
    type Module = ();

    fn open(host: Host) -> Result<Self, Error> {
        let params = Params::read(&host);
        let rule = |text: &String| Rule::parse(text).ok_or(format!("'{text}' is no rule"));
        let rules = params.rules.iter().map(rule).collect::<Result<_, _>>()?;
        Ok(Self { params, rules, used: Counters::register(&host) })
    }

    fn offer(&self, _: Shape) -> Offer {
        Offer { blocking: Collectives::ALL, nonblocking: Collectives::ALL }
    }

    fn background(&self, _: Shape) -> Collectives {
        Collectives::ALL
    }

    fn attach(&self, _: &Team) {}

    async fn perform<'a>(&'a self, _: &'a (), call: &Call<'a>) -> Ended {
        match call.collective() {
            Collective::BARRIER => self.barrier(call).await,
            Collective::BCAST => self.bcast(call).await,
            Collective::GATHER | Collective::GATHERV => self.gather(call).await,
            Collective::SCATTER | Collective::SCATTERV => self.scatter(call).await,
            Collective::ALLGATHER | Collective::ALLGATHERV => self.allgather(call).await,
            Collective::ALLTOALL | Collective::ALLTOALLV => self.alltoall(call).await,
            Collective::REDUCE => self.reduce(call).await,
            Collective::ALLREDUCE => self.allreduce(call).await,
            Collective::REDUCE_SCATTER => self.reduce_scatter(call).await,
            Collective::SCAN | Collective::EXSCAN => self.scan(call).await,
            _ => Err(Outcome::DECLINED),
        }
    }

    fn run<'a>(&'a self, module: &'a (), call: &Call<'a>) -> Ended {
        call.block_in_place_on(self.perform(module, call))
    }
}

/// This rank, and the number of ranks.
fn rank_and_size(call: &Call<'_>) -> (usize, usize) {
    (call.team().rank(), call.team().size())
}

/// Starts to receive the block of rank `from`. Programs that give longer blocks than they send run under
/// other MPIs, so a short block is forgiven, unless blocks are equal and this rank's `own` fills one.
fn receive_block(call: &Call<'_>, from: usize, own: Source<'_>) {
    use Collective as C;
    let block = call.receive_block(from);
    let are_equal = [C::GATHER, C::ALLGATHER, C::ALLTOALL].contains(&call.collective());
    match are_equal && own.len() == block.len() {
        true => call.receive(from, block),
        false if call.collective() == C::ALLTOALLV => call.receive_some(from, block),
        false => call.receive_up_to(from, block),
    };
}

/// The powers of `radix` below `limit`.
fn powers(radix: usize, limit: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(1), move |power| Some(power * radix))
        .take_while(move |&power| power < limit)
}
