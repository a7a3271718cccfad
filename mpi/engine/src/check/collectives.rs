//! Whether ranks agree on a collective. Each compares its own with that of the rank before it.

use super::type_name;
use crate::comm::{decode, encode};
use crate::constants::OPS;
use crate::diagnosis::Stack;
use crate::p2p::{Exchange, Occasion};
use crate::{Comm, Engine};
use serde::{Deserialize, Serialize};
use std::rc::Rc;
use tutti_abi::raw::{Buffer, Collective, RawCall};
use tutti_core::Series;

const LONGEST: usize = 256;

#[derive(Serialize, Deserialize)]
struct Terms {
    call: String,
    root: u32,
    op: String,
    /// Of each rank's block, where all must be alike.
    bytes: Option<usize>,
    /// The signature and the name of the type.
    datatype: Option<(u64, String)>,
}

impl Terms {
    fn of(mpi: &Engine, call: &RawCall, name: String) -> Self {
        use Collective as C;
        let blocks = match call.collective {
            C::BCAST | C::SCATTER => Some(&call.receive),
            C::REDUCE | C::ALLREDUCE | C::SCAN | C::EXSCAN | C::REDUCE_SCATTER => Some(&call.send),
            C::GATHER | C::ALLGATHER | C::ALLTOALL => Some(&call.send),
            _ => None,
        };
        // SAFETY: the call is about to be made, so its blocks are valid.
        let block = blocks.filter(|blocks| blocks.count > 0).map(|blocks| unsafe { blocks.get(0) });
        let typed = |block: Buffer| {
            let datatype = mpi.checks.type_of(&block)?;
            Some((datatype.signature(block.len as u64)?, type_name(&datatype).to_owned()))
        };
        let op = OPS.iter().find(|op| op.0 == mpi.checks.op.get().number());
        let op = if call.reduction.is_null() {
            ""
        } else {
            op.map_or("an operation of its own", |op| op.1)
        };
        let (root, bytes) = (call.root, block.map(|block| block.len));
        Self {
            call: name.trim_end_matches("_c").into(),
            root,
            op: op.into(),
            bytes,
            datatype: block.and_then(typed),
        }
    }

    /// What the other rank has, and what this one has instead.
    fn difference(&self, other: &Self) -> Option<[String; 2]> {
        let both = |part: fn(&Self) -> Option<String>| {
            Some([part(other)?, part(self)?]).filter(|[a, b]| a != b)
        };
        let types = || {
            let [theirs, ours] = [other.datatype.clone()?, self.datatype.clone()?];
            (theirs.0 != ours.0).then(|| [theirs, ours].map(|(_, name)| format!("type {name}")))
        };
        both(|it| Some(format!("the call {}", it.call)))
            .or_else(|| both(|it| Some(format!("root {}", it.root))))
            .or_else(|| both(|it| Some(format!("operation {}", it.op))))
            .or_else(|| both(|it| Some(format!("a size of {} bytes", it.bytes?))))
            .or_else(types)
    }
}

/// Takes its turn at once. A difference other than of types ends the job, which could only hang.
pub fn compare(mpi: &Engine, comm: &Rc<Comm>, call: &RawCall) -> impl Future<Output = ()> + use<> {
    let (stack, comm, turn) = (Stack::here(), comm.clone(), comm.take_turn(Series::Check));
    let ours = Terms::of(mpi, call, stack.call().name);
    async move {
        let (mut sent, mut come, size) = (encode(&ours), [0; LONGEST], comm.size() as i32);
        let (before, after) = ((comm.rank + size - 1) % size, (comm.rank + 1) % size);
        let receive = (before, Buffer::contiguous(come.as_mut_ptr(), LONGEST));
        let send = (after, Buffer::contiguous(sent.as_mut_ptr(), sent.len()));
        _ = turn.due().await;
        // SAFETY: both buffers outlive the exchange.
        let exchange =
            unsafe { Exchange::start(&comm, Occasion::Collective(&turn), [receive], [send]) };
        // The collective itself reports a failure to communicate.
        let Ok(theirs) = exchange.finished().await.and_then(|()| decode(&come)) else { return };
        if let Some([theirs, ours]) = ours.difference(&theirs) {
            let text = format!(
                "the ranks disagree on a collective on {}: rank {before} has {theirs}, and rank {} has {ours}",
                comm.title(),
                comm.rank
            );
            Engine::with(|mpi| mpi.checks.report(mpi, "collective", &stack, text));
            if !ours.starts_with("type") {
                tutti_core::abort(1, "--check has ended the job");
            }
        }
    }
}
