//! Choosing the way of an access that the CPU cannot make: with its lock, by the transport's RDMA
//! and atomics, or as commands, of which short ones are gathered.

use super::Window;
use super::command::{Command, RUN_BYTES, Verb};
use super::link::{Load, data_part};
use super::place::{Destination, Run};
use crate::datatype::Data;
use tutti_abi::raw::AccessKind;

impl Window {
    /// Accesses the first `len` bytes of `place`. `result` is exactly that long.
    pub(super) fn access_remotely(
        &self,
        (place, len): (&Destination, usize),
        verb: Verb,
        mut operand: Option<Load>,
        mut result: Option<Data>,
    ) {
        let unit = match (verb, place.run(len)) {
            (Verb::Update { update, .. }, _) => update.basic.size(),
            // The target sends or receives in place.
            (_, Some(run)) => return self.access_runs(place.rank, verb, &[run], operand, result),
            _ => 1,
        };
        place.for_each_piece(len, unit, |piece, runs| {
            let part = |data: &Data| data_part(data, piece.start, piece.len());
            let (operand, result) = match piece.len() == len {
                true => (operand.take(), result.take()),
                false => (
                    operand.as_ref().and_then(Load::lent).map(part).map(Load::Lent),
                    result.as_ref().map(part),
                ),
            };
            self.access_runs(place.rank, verb, runs, operand, result);
        });
    }

    fn access_runs(
        &self,
        rank: i32,
        verb: Verb,
        runs: &[Run],
        operand: Option<Load>,
        result: Option<Data>,
    ) {
        let whole = Command { verb, runs, operand, reply: result.map(Load::Lent) };
        let Some(whole) = self.hold_for_lock(rank, whole) else { return };
        self.await_lock(rank);
        let (operand, result) = (whole.operand.as_ref(), whole.reply.as_ref().and_then(Load::lent));
        let has_started = match (verb, runs, operand.and_then(Load::lent).or(result)) {
            (Verb::Put, &[run], Some(data)) => self.move_directly(rank, AccessKind::PUT, run, data),
            (Verb::Get, &[run], Some(room)) => self.move_directly(rank, AccessKind::GET, run, room),
            (Verb::Update { update, alone: false, .. }, ..) => {
                self.update_directly(rank, (update, runs), operand, result)
            }
            _ => false,
        };
        if has_started {
            return self.make_room(rank, 0);
        }
        self.make_room(rank, runs.len() * RUN_BYTES + whole.operand_len());
        match (runs, whole.reply) {
            (&[run], reply) if self.can_gather(verb, run) => {
                let operand = whole.operand.as_ref().map_or([].as_slice().into(), Load::source);
                self.gather(rank, (verb, run), operand, reply.and_then(Load::into_lent))
            }
            (_, reply) => self.command(rank, Command { reply, ..whole }),
        }
    }
}
