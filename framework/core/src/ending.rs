//! How a process leaves its job, or rests in it.
//!
//! | step | waits for | afterwards |
//! |---|---|---|
//! | [`Runtime::meet`] | all ranks | nobody needs this process for what went before |
//! | [`Runtime::close`] | the components | nothing communicates |
//! | [`Runtime::pause`] | this process's own sends | it may resume, or end with no further call |

use crate::Runtime;
use crate::process::Process;
use crate::report::{self, abort};
use crate::wait::deputy;
use std::cell::Cell;
use tutti_abi::raw::{Blocks, Buffer, Collective, Messenger, RawCall, Reduction};
use tutti_abi::{Outcome, Peer, Sleep};

/// On the card of rank 0, if its transports can pause. All ranks go by that, since they must agree
/// on whether they meet at their exit.
const CAN_PAUSE: &str = "pause";

pub(crate) struct Ending {
    job_can_pause: bool,
    has_met: Cell<bool>,
    is_pausing: Cell<bool>,
    is_paused: Cell<bool>,
    is_closed: Cell<bool>,
}

impl Ending {
    /// It is repeated when the job falls back on other transports.
    pub fn publish(process: &Process) {
        process.directory.withdraw(CAN_PAUSE);
        if process.launcher.job().rank == 0 && process.transports.pause() != Outcome::DECLINED {
            process.directory.publish(CAN_PAUSE, &[]);
        }
    }

    pub fn new(process: &Process) -> Self {
        Self {
            job_can_pause: matches!(process.directory.lookup(Peer(0), CAN_PAUSE), Ok(Some(_))),
            has_met: Cell::new(false),
            is_pausing: Cell::new(false),
            is_paused: Cell::new(false),
            is_closed: Cell::new(false),
        }
    }
}

impl Runtime {
    /// Waits for all ranks to get here, closes the components, and takes leave of the launcher.
    pub fn finish(&'static self) {
        self.meet(false);
        self.close();
    }

    /// [`Self::finish`] for a process that has had sessions. It waits for the others only if it must.
    pub fn finish_alone(&'static self) {
        if self.must_meet_at_exit() {
            return self.finish();
        }
        self.pause();
        self.end_job_if_broken();
        if !self.ending.has_met.get() {
            self.arrive(false);
        }
        self.close();
    }

    pub fn has_finished(&self) -> bool {
        self.ending.is_closed.get()
    }

    /// The counters are printed at the first meeting.
    fn must_meet_at_exit(&self) -> bool {
        !self.ending.job_can_pause || self.params.mpi_stats && !self.ending.has_met.get()
    }

    /// Lets the process end without another call, if the transports allow that.
    pub fn pause(&self) {
        if self.must_meet_at_exit() || self.ending.is_paused.get() {
            return;
        }
        let mut outcome = Outcome::PENDING;
        self.ending.is_pausing.set(true);
        self.poll();
        self.wait_until(|| {
            outcome = self.process.transports.pause();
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
            self.process.launcher.pause(paused).unwrap_or_else(|error| abort(1, &error));
        }
    }

    /// A barrier that keeps progressing, since a slower rank may still need this one. Returns
    /// whether any rank `stays` in the job, in which case none may close before its exit.
    pub fn meet(&'static self, stays: bool) -> bool {
        self.end_job_if_broken();
        let is_first = !self.ending.has_met.replace(true);
        if self.params.mpi_stats && is_first {
            let (is_root, size) = (self.job().rank == 0, self.job().size as usize);
            match self.process.counters.table(self.world(), is_root, size) {
                Ok(table) => report::print(&table),
                Err(Outcome::PEER_FAILED) if self.tolerates_faults() => {}
                Err(outcome) => self.failed_to_finish(outcome),
            }
        }
        if self.job().hosts > 1 || !is_first && !self.tolerates_faults() {
            return self.meet_by_messages(stays);
        }
        if is_first {
            self.arrive(stays);
        }
        let Process { board, directory, .. } = self.process;
        let has_died = |seat| self.has_failed(directory.peer_in_seat(seat));
        let all_are_gone = || board.own_seats().all(|it| board.has_finished(it) || has_died(it));
        self.wait_until(|| board.all_have_finished() || self.tolerates_faults() && all_are_gone());
        board.any_stays()
    }

    fn arrive(&self, stays: bool) {
        let Process { board, sleeper, .. } = self.process;
        if board.finish(stays) || self.tolerates_faults() {
            board.doorbells().for_each(|doorbell| sleeper.ring(doorbell));
        }
    }

    fn meet_by_messages(&'static self, stays: bool) -> bool {
        let (mut own, mut any) = (u8::from(stays), 0u8);
        let byte = |at: *mut u8| Blocks::one(Buffer::contiguous(at, 1));
        let call = RawCall::new(Collective::ALLREDUCE, byte(&raw mut own), byte(&raw mut any));
        let mut call = RawCall { reduction: &OR, ..call };
        // SAFETY: both bytes outlive the call.
        let outcome = unsafe { self.world().run(&mut call) };
        outcome.into_result().unwrap_or_else(|outcome| self.failed_to_finish(outcome));
        any != 0
    }

    /// Closes the components, and takes leave of the launcher. Nothing that communicates may be
    /// used afterwards.
    pub fn close(&'static self) {
        self.enquiries.close(self);
        self.ending.is_closed.set(true);
        self.patience.pml.set(None);
        // SAFETY: each is open, and nothing communicates after this.
        unsafe {
            self.bcols.close();
            if self.parts_from_all {
                self.patience.wait(|| self.messenger().part(Peer::ANY), || false, || self.arm());
                self.process.directory.fence().unwrap_or_else(|error| abort(1, &error));
            }
            let Messenger { table, instance } = *self.messenger();
            let closed = || table.close()(instance) != Outcome::PENDING;
            self.patience.wait(closed, || false, || self.arm());
        }
        let sleep = Cell::new(Sleep::NOT_NOW);
        let closed = || self.process.transports.close().map(|allowed| sleep.set(allowed)).is_none();
        self.patience.wait(closed, || false, || sleep.get());
        deputy::stand_down();
        report::report_through(None);
        self.process.launcher.close().unwrap_or_else(|error| abort(1, &error));
    }

    fn failed_to_finish(&self, outcome: Outcome) -> ! {
        self.end_job_if_broken();
        let reason = match outcome {
            Outcome::UNREACHABLE => self.last_unreachable(),
            Outcome::DECLINED => self.why_declined(),
            other => format!("a collective ended with outcome {}", other.0),
        };
        abort(1, &format!("MPI_Finalize: {reason}"))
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
