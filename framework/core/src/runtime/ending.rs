//! How a process leaves its job, or rests in it.
//!
//! | step | waits for | afterwards |
//! |---|---|---|
//! | [`Runtime::meet`] | all ranks | nobody needs this process for what went before |
//! | [`Runtime::close`] | the components | nothing communicates |
//! | [`Runtime::pause`] | this process's own sends | it may resume, or end with no further call |

use super::Runtime;
use crate::error::Result;
use crate::failures::LAUNCHER_FIRST;
use crate::messaging::Transports;
use crate::process::Process;
use crate::progress::{Channel, thread};
use crate::report::{self, abort, spawn_thread};
use crate::stats;
use std::cell::Cell;
use tutti_abi::raw::{Blocks, Buffer, Collective, Messenger, RawCall, Reduction};
use tutti_abi::{Outcome, Peer, Sleep};
use tutti_sync::lock::{self, Held};

/// On the card of rank 0, if its transports can pause. All ranks go by that, since they must agree
/// on whether they meet at their exit.
const CAN_PAUSE: &str = "pause";

#[derive(Default)]
pub(super) struct Ending {
    has_met: Cell<bool>,
    is_pausing: Cell<bool>,
    is_paused: Cell<bool>,
}

impl Ending {
    /// It is repeated when the job falls back on other transports.
    pub fn publish(process: &Process, transports: &Transports) {
        process.modex.withdraw(CAN_PAUSE);
        if process.launcher.job().rank == 0 && transports.pause() != Outcome::DECLINED {
            process.modex.publish(CAN_PAUSE, &[]);
        }
    }
}

impl Runtime {
    /// Waits for all ranks to get here, closes the components, and takes leave of the launcher.
    ///
    /// # Safety
    /// As for [`Self::close`].
    pub unsafe fn finish(&self) {
        self.meet(false);
        // SAFETY: the caller's promise.
        unsafe { self.close() };
    }

    /// [`Self::finish`] for a process that has had sessions. It waits for the others only if it must.
    ///
    /// # Safety
    /// As for [`Self::close`].
    pub unsafe fn finish_alone(&self) {
        self.await_peers();
        if self.must_meet_at_exit() {
            self.meet(false);
        } else {
            self.pause();
            self.end_job_if_broken();
            if !self.ending.has_met.get() {
                self.arrive(false);
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.close() };
    }

    /// The counters are printed at the first meeting.
    fn must_meet_at_exit(&self) -> bool {
        let job_can_pause = matches!(self.modex.lookup(Peer(0), CAN_PAUSE), Ok(Some(_)));
        !job_can_pause || self.params.mpi_stats && !self.ending.has_met.get()
    }

    /// Lets the process end without another call, if the transports allow that and all ranks have come.
    pub fn pause(&self) {
        if self.is_ahead() || self.must_meet_at_exit() || self.ending.is_paused.get() {
            return;
        }
        let mut outcome = Outcome::PENDING;
        self.ending.is_pausing.set(true);
        self.poll();
        self.wait_until(|| {
            let steps: Vec<_> =
                self.channels_in_use().iter().map(|it| it.transports.pause()).collect();
            outcome =
                steps.into_iter().find(|&step| step != Outcome::DONE).unwrap_or(Outcome::DONE);
            outcome != Outcome::PENDING
        });
        self.ending.is_pausing.set(false);
        if outcome == Outcome::DONE {
            self.set_paused(true);
        }
    }

    /// Whether it waits for the transports, of which the PML knows nothing.
    pub fn is_pausing(&self) -> bool {
        self.ending.is_pausing.get()
    }

    pub fn resume(&self) {
        self.set_paused(false);
    }

    fn set_paused(&self, paused: bool) {
        if self.ending.is_paused.replace(paused) != paused {
            self.process
                .launcher
                .pause(paused)
                .unwrap_or_else(|error| abort(1, &error.to_string()));
        }
    }

    /// A barrier that keeps progressing, since a slower rank may still need this one. Returns
    /// whether any rank `stays` in the job, in which case none may close before its exit.
    pub fn meet(&self, stays: bool) -> bool {
        self.end_job_if_broken();
        let is_first = !self.ending.has_met.replace(true);
        if self.params.mpi_stats && is_first {
            match stats::table(&self.counters, self.world(), self.job().size) {
                Ok(table) if self.job().rank == 0 => report::print(&table),
                Ok(_) => {}
                Err(Outcome::PEER_FAILED) if self.tolerates_faults() => {}
                Err(outcome) => self.failed_to_finish(outcome),
            }
        }
        if !self.tolerates_faults() && (self.job().hosts > 1 || !is_first) {
            return self.meet_by_messages(stays);
        }
        if is_first {
            self.arrive(stays);
        }
        let Process { board, modex, .. } = self.process;
        let has_died = |local_rank| self.has_failed(modex.peer_with_local_rank(local_rank));
        let all_are_gone =
            || board.own_local_ranks().all(|it| board.has_finished(it) || has_died(it));
        self.wait_until(|| board.all_have_finished() || self.tolerates_faults() && all_are_gone());
        if self.job().hosts > 1 && is_first {
            self.meet_at_launcher();
        }
        board.any_stays()
    }

    /// Only the launcher knows who has died, and so whom not to wait for.
    fn meet_at_launcher(&self) {
        let launcher = self.process.launcher;
        let fenced = self.wait_for(move || launcher.fence()).and_then(|fenced| fenced);
        fenced.unwrap_or_else(|error| abort(1, &format!("at the end of the job: {error}")));
    }

    fn arrive(&self, stays: bool) {
        let Process { board, sleeper, .. } = self.process;
        if board.finish(stays) || self.tolerates_faults() {
            board.doorbells().for_each(|doorbell| sleeper.ring(doorbell));
        }
    }

    fn meet_by_messages(&self, stays: bool) -> bool {
        let (mut own, mut any) = (u8::from(stays), 0u8);
        let byte = |at: *mut u8| Blocks::one(Buffer::contiguous(at, 1));
        let call = RawCall::new(Collective::ALLREDUCE, byte(&raw mut own), byte(&raw mut any));
        let mut call = RawCall { reduction: &OR, ..call };
        // SAFETY: both bytes outlive the call.
        let outcome = unsafe { self.world().run(&mut call) };
        outcome.into_result().unwrap_or_else(|outcome| self.failed_to_finish(outcome));
        any != 0
    }

    /// Closes the components, and takes leave of the launcher.
    ///
    /// # Safety
    /// Nothing that communicates or makes progress is used afterwards.
    pub unsafe fn close(&self) {
        let held = lock::enter();
        self.enquiries.close(self);
        self.stop(&held);
        // Peers may close their channels in any order, so all go in step.
        let on_each_channel = |is_done: &dyn Fn(&Channel) -> bool| {
            let mut left: Vec<_> = self.channels().iter().collect();
            self.wait_to_close(&held, || {
                left.retain(|channel| !is_done(channel));
                left.iter().map(|channel| channel.arm()).min()
            });
        };
        // SAFETY: each is open, and nothing communicates after this.
        unsafe {
            self.bcols.iter().for_each(|bcols| bcols.close());
            if self.parts_from_all {
                on_each_channel(&|channel| channel.messenger().part(Peer::ANY));
                self.fence_while_parting(&held);
            }
            on_each_channel(&|channel| {
                let Messenger { table, instance } = *channel.messenger();
                table.close()(instance) != Outcome::PENDING
            });
        }
        let step =
            || self.channels().iter().filter_map(|it| it.transports.close()).reduce(Sleep::min);
        self.wait_to_close(&held, step);
        thread::withdraw_demands();
        report::report_through(None);
        self.launcher.close().unwrap_or_else(|error| abort(1, &error.to_string()));
    }

    /// A slower rank may need this one's PML to answer before it has parted too.
    fn fence_while_parting(&self, held: &Held) {
        fn or_abort<T>(result: Result<T>) -> T {
            result.unwrap_or_else(|error| abort(1, &error.to_string()))
        }
        let process = self.process;
        let fence = or_abort(spawn_thread(move || or_abort(process.modex.fence())));
        self.wait_to_close(held, || {
            // SAFETY: each is open and held.
            self.channels().iter().for_each(|it| _ = unsafe { it.messenger().part(Peer::ANY) });
            (!fence.is_finished()).then_some(Sleep::BRIEFLY)
        });
        let _ = fence.join();
    }

    fn end_job_if_broken(&self) {
        if let Some(reason) = self.why_failed(None).filter(|_| !self.tolerates_faults()) {
            lock::released(|| std::thread::sleep(LAUNCHER_FIRST));
            abort(1, &reason);
        }
    }

    fn failed_to_finish(&self, outcome: Outcome) -> ! {
        self.end_job_if_broken();
        let reason = match outcome {
            Outcome::UNREACHABLE => self.last_unreachable(),
            Outcome::DECLINED => self.why_declined(),
            other => format!("a collective ended with outcome {}", other.0),
        };
        abort(1, &format!("at the end of the job: {reason}"))
    }
}

static OR: Reduction = {
    unsafe extern "C" fn combine(
        _: *const Reduction,
        a: *const u8,
        b: *const u8,
        out: *mut u8,
        len: usize,
    ) {
        // SAFETY: all three have `len` bytes.
        (0..len).for_each(|at| unsafe { *out.add(at) = *a.add(at) | *b.add(at) });
    }
    Reduction {
        combine,
        element_bytes: 1,
        commutative: true,
        user_defined: false,
        reserved: [0; 2],
    }
};
