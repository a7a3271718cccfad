//! A call in UCC's terms. UCC takes each side as one stretch of memory, so others go through scratch.

use crate::params::Params;
use std::ffi::c_int;
use tutti_abi::bcol::{Call, Collective, ElementType, Operation};
use tutti_abi::{Outcome, Source, Target};
use ucc_sys::*;

pub const COLLECTIVES: [(Collective, c_int); 8] = [
    (Collective::BARRIER, UCC_COLL_TYPE_BARRIER),
    (Collective::BCAST, UCC_COLL_TYPE_BCAST),
    (Collective::GATHER, UCC_COLL_TYPE_GATHER),
    (Collective::SCATTER, UCC_COLL_TYPE_SCATTER),
    (Collective::ALLGATHER, UCC_COLL_TYPE_ALLGATHER),
    (Collective::ALLTOALL, UCC_COLL_TYPE_ALLTOALL),
    (Collective::REDUCE, UCC_COLL_TYPE_REDUCE),
    (Collective::ALLREDUCE, UCC_COLL_TYPE_ALLREDUCE),
];

const OPERATIONS: [(Operation, c_int); 10] = [
    (Operation::SUM, UCC_OP_SUM),
    (Operation::PROD, UCC_OP_PROD),
    (Operation::MAX, UCC_OP_MAX),
    (Operation::MIN, UCC_OP_MIN),
    (Operation::LAND, UCC_OP_LAND),
    (Operation::LOR, UCC_OP_LOR),
    (Operation::LXOR, UCC_OP_LXOR),
    (Operation::BAND, UCC_OP_BAND),
    (Operation::BOR, UCC_OP_BOR),
    (Operation::BXOR, UCC_OP_BXOR),
];

const INTEGERS: [(ElementType, u64); 8] = [
    (ElementType::INT8, UCC_DT_INT8),
    (ElementType::INT16, UCC_DT_INT16),
    (ElementType::INT32, UCC_DT_INT32),
    (ElementType::INT64, UCC_DT_INT64),
    (ElementType::UINT8, UCC_DT_UINT8),
    (ElementType::UINT16, UCC_DT_UINT16),
    (ElementType::UINT32, UCC_DT_UINT32),
    (ElementType::UINT64, UCC_DT_UINT64),
];
const FLOATS: [(ElementType, u64); 2] =
    [(ElementType::FLOAT32, UCC_DT_FLOAT32), (ElementType::FLOAT64, UCC_DT_FLOAT64)];

fn translate<K: PartialEq, V: Copy>(table: &[(K, V)], key: K) -> Result<V, Outcome> {
    table.iter().find(|row| row.0 == key).map(|row| row.1).ok_or(Outcome::DECLINED)
}

/// How many blocks this rank sends and receives, and the length of each.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub sends: usize,
    pub receives: usize,
    pub len: usize,
}

pub struct Plan<'a> {
    pub arguments: Arguments,
    pub shape: Shape,
    /// The copies that come before each start, and after each end.
    pub before: Vec<(Source<'a>, Target<'a>)>,
    pub after: Vec<(Source<'a>, Target<'a>)>,
}

impl<'a> Plan<'a> {
    /// It declines by what all ranks share, and reads no block.
    pub fn new(call: &Call<'a>, params: &Params) -> Result<Self, Outcome> {
        let (collective, size) = (call.collective(), call.team().size());
        let coll_type = translate(&COLLECTIVES, collective)?;
        let arguments = Arguments { coll_type, root: call.root() as u64, ..Arguments::default() };
        let mut plan =
            Self { arguments, shape: Shape::default(), before: Vec::new(), after: Vec::new() };
        let at_root = usize::from(call.team().rank() == call.root());
        let (sends, receives) = match collective {
            Collective::BARRIER => return Ok(plan),
            Collective::BCAST => (0, 1),
            Collective::GATHER => (1, at_root * size),
            Collective::SCATTER => (at_root * size, 1),
            Collective::ALLGATHER => (1, size),
            Collective::ALLTOALL => (size, size),
            Collective::REDUCE => (1, at_root),
            _ => (1, 1),
        };
        let len =
            if receives == 1 { call.receive_block(0).len() } else { call.send_block(0).len() };
        plan.shape = Shape { sends, receives, len };
        let (datatype, element_bytes) = plan.take_elements(call, params)?;
        if len == 0 {
            return Err(Outcome::DECLINED);
        }
        let side = |buffer, blocks: usize| {
            let count = (blocks.max(1) * len / element_bytes) as u64;
            Side(BufferInfo { buffer, count, datatype, mem_type: UCC_MEMORY_TYPE_HOST }, 0)
        };
        let own = |count: usize| if count == size { call.team().rank() } else { 0 };
        let is_in_place = sends * receives > 0
            && call.send_block(own(sends)).is_same_as(&call.receive_block(own(receives)));
        if collective == Collective::BCAST {
            let room = plan.room(call, (1, len), true)?;
            if at_root == 1 {
                // The root's block is the source, and is not written.
                plan.before = plan
                    .after
                    .drain(..)
                    .map(|_| call.receive_block(0).source())
                    .zip(Some(room))
                    .collect();
            }
            plan.arguments.src = side(address_of(room.source()), 1);
            return Ok(plan);
        }
        let is_scatter = collective == Collective::SCATTER;
        let source = plan.source(call, (sends, len), !is_in_place || is_scatter)?;
        let room = plan.room(call, (receives, len), !(is_in_place && is_scatter))?;
        plan.after.retain(|_| !(is_in_place && is_scatter));
        (plan.arguments.src, plan.arguments.dst) =
            (side(address_of(source), sends), side(address_of(room.source()), receives));
        Ok(plan)
    }

    /// UCC's type, and its length.
    fn take_elements(&mut self, call: &Call<'_>, params: &Params) -> Result<(u64, usize), Outcome> {
        if ![Collective::REDUCE, Collective::ALLREDUCE].contains(&call.collective()) {
            return Ok((UCC_DT_UINT8, 1));
        }
        let reducer = call.reducer();
        self.arguments.op = translate(&OPERATIONS, reducer.operation())?;
        let floats =
            if params.float_reductions && !call.is_bracketed() { &FLOATS[..] } else { &[] };
        let datatype = translate(&INTEGERS, reducer.element_type())
            .or(translate(floats, reducer.element_type()))?;
        Ok((datatype, reducer.facts().element_bytes))
    }

    fn source(
        &mut self,
        call: &Call<'a>,
        (count, len): (usize, usize),
        may_stay: bool,
    ) -> Result<Source<'a>, Outcome> {
        let span = (may_stay && count > 0).then(|| call.send_span(0, count)).flatten();
        if let Some(span) = span.filter(|it| it.len() == count * len && it.address().is_some()) {
            return Ok(span);
        }
        let staged = call.scratch(count * len)?;
        self.before.extend((0..count).map(|at| (call.send_block(at), staged.slice(at * len, len))));
        Ok(staged.source())
    }

    fn room(
        &mut self,
        call: &Call<'a>,
        (count, len): (usize, usize),
        may_stay: bool,
    ) -> Result<Target<'a>, Outcome> {
        let span = (may_stay && count > 0).then(|| call.receive_span(0, count)).flatten();
        if let Some(span) = span.filter(|it| it.len() == count * len && it.address().is_some()) {
            return Ok(span);
        }
        let staged = call.scratch(count * len)?;
        self.after.extend(
            (0..count).map(|at| (staged.source().slice(at * len, len), call.receive_block(at))),
        );
        Ok(staged)
    }
}

fn address_of(contiguous: Source<'_>) -> *mut u8 {
    contiguous.address().unwrap_or_default()
}
