//! Choosing the way of an access that the CPU cannot make: with its lock, by the transport's RDMA
//! and atomics, or as a stream of commands.

use super::Window;
use super::command::{Command, Verb};
use super::link::Load;
use super::place::{Run, pieces};
use crate::datatype::Data;
use tutti_abi::raw::AccessKind;

/// The most that a target has to buffer of one access. It is above the usual eager limits, so later
/// pieces wait at the origin.
const PIECE_BYTES: usize = 256 << 10;

impl Window {
    /// `result` is exactly as long as the runs.
    pub(super) fn access_remotely(
        &self,
        rank: i32,
        verb: Verb,
        runs: &[Run],
        operand: Option<Load>,
        result: Option<Data>,
    ) {
        let len = runs.iter().map(|run| run.len).sum();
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
            return;
        }
        let piece_len = match verb {
            Verb::Update { update, .. } => PIECE_BYTES - PIECE_BYTES % update.basic.size(),
            // The target sends or receives in place.
            _ if runs.len() == 1 => len,
            _ => PIECE_BYTES,
        };
        if len <= piece_len {
            return self.command(rank, whole);
        }
        for (offset, runs) in (0..len).step_by(piece_len).zip(pieces(runs, piece_len)) {
            let part = |data| Load::part(data, offset, piece_len.min(len - offset));
            let (operand, reply) = (operand.and_then(Load::lent).map(part), result.map(part));
            self.command(rank, Command { verb, runs: &runs, operand, reply });
        }
    }
}
