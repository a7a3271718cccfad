//! Making progress: the channels, the tasks that they share, and the thread that stands in for the
//! program.
//!
//! What is here may be read under any channel's lock. Each method that changes it, or that touches more
//! than one channel, first widens the caller's hold to all.

mod balance;
mod channel;
pub mod mailbox;
mod rivalry;
mod tasks;
mod test_loop;
pub mod thread;
mod wait;

pub use channel::Channel;
pub use mailbox::Mailbox;

use crate::error::{Error, Result};
use crate::messaging::Transports;
use crate::process::Process;
use crate::report::{abort, spawn_thread};
use std::cell::{Cell, OnceCell};
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use tasks::Tasks;
use tutti_abi::raw::{Backlog, Bounds, Messenger};
use tutti_abi::{Outcome, Peer, Sleep};
use tutti_sync::lock::{self, Held};

/// A layer above that has work of its own to do while the process waits.
pub trait Housekeeper {
    /// Is called often, with one channel held. Returns whether a wait should poll again at once.
    fn tick(&self, now: Instant) -> bool;
    /// How long the process may sleep. `None` if it has done something, and a poll should follow.
    fn before_sleep(&self) -> Option<Duration>;
    /// Is called by the progress thread. Returns whether anything happened.
    fn in_background(&self) -> bool;
}

/// See [`Progress::observe_long_waits`].
type WaitObserver = fn(Instant, usize);

pub struct Progress {
    pub(crate) process: &'static Process,
    channels: OnceCell<&'static [Channel]>,
    tasks: Tasks,
    bounds: Bounds,
    /// Whether a wait gives up the core as soon as there is nothing to do.
    pub(crate) yields_at_once: Cell<bool>,
    pub(crate) housekeeper: Cell<Option<&'static dyn Housekeeper>>,
    wait_observer: Cell<Option<WaitObserver>>,
    failure_observer: Cell<Option<fn(Peer)>>,
    outside_events: Cell<usize>,
    /// When a thread that held one channel last polled all.
    last_tour: Cell<Instant>,
}

impl Deref for Progress {
    type Target = Process;

    #[inline(always)]
    fn deref(&self) -> &Process {
        self.process
    }
}

/// See [`Progress::expect_outside_event`].
#[must_use]
pub struct OutsideEvent<'a>(&'a Cell<usize>);

impl Drop for OutsideEvent<'_> {
    fn drop(&mut self) {
        lock::widen();
        self.0.update(|count| count - 1);
    }
}

impl Progress {
    /// Each channel's PML is open, and stays so until [`Self::stop`].
    pub(crate) fn start(
        process: &'static Process,
        channels: &[(Messenger, &'static Transports)],
        held: &Held,
    ) -> &'static Self {
        let Messenger { table, instance } = channels[0].0;
        // SAFETY: the PML is open.
        let bounds = unsafe { table.bounds()(instance) };
        let (housekeeper, wait_observer, failure_observer, outside_events) = Default::default();
        let progress = &*Box::leak(Box::new(Self {
            process,
            channels: OnceCell::new(),
            tasks: Tasks::default(),
            bounds: Bounds { max_context: bounds.max_context - 1, ..bounds },
            yields_at_once: Cell::new(
                process.params.mpi_yield_when_idle || process.board.is_crowded_with(0),
            ),
            housekeeper,
            wait_observer,
            failure_observer,
            outside_events,
            last_tour: Cell::new(Instant::now()),
        }));
        let new = |(number, &(pml, btls))| Channel::new(progress, number, pml, btls);
        progress.channels.get_or_init(|| Vec::leak(channels.iter().enumerate().map(new).collect()));
        progress.update_company();
        thread::serve(Some(progress), held);
        progress
    }

    /// From now on no component is polled, except by the caller's own steps to close them.
    pub(crate) fn stop(&self, held: &Held) {
        self.failures.has_finished.store(true, Relaxed);
        self.leave_core(held);
        thread::serve(None, held);
    }

    fn leave_core(&self, _: &Held) {
        self.channels()[0].balance.as_ref().inspect(|balance| balance.leave());
    }

    pub fn has_finished(&self) -> bool {
        self.failures.has_finished.load(Relaxed)
    }

    /// Whether ranks outnumber cores, or are to behave as if they did.
    pub fn shares_cores(&self) -> bool {
        self.yields_at_once.get()
    }

    /// All that are open. Other ranks may have more or fewer.
    #[inline(always)]
    pub fn channels(&self) -> &'static [Channel] {
        self.channels.get().copied().unwrap_or_default()
    }

    /// Those that have carried a team, and the ones before them.
    pub fn channels_in_use(&self) -> &'static [Channel] {
        &self.channels()[..lock::channels_in_use().min(self.channels().len())]
    }

    /// Has progress take in a channel, and lets threads hold it by itself.
    pub fn use_channel(&self, number: usize) -> &'static Channel {
        lock::use_channels(number + 1, &lock::enter());
        self.update_company();
        &self.channels()[number]
    }

    /// The first channel's PML.
    pub fn messenger(&self) -> &'static Messenger {
        self.channels()[0].messenger()
    }

    /// The PML's bounds, less the last context, which the core keeps for itself.
    #[inline(always)]
    pub fn bounds(&self) -> Bounds {
        self.bounds
    }

    /// One round of progress on all channels, for a call that does not wait. Returns whether anything
    /// happened.
    #[inline]
    pub fn poll(&self) -> bool {
        lock::widen();
        self.poll_further_channels() | self.channels()[0].poll()
    }

    /// Progresses all channels until `condition` holds. Other threads may come in meanwhile.
    pub fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        lock::widen();
        let first = &self.channels()[0];
        if !condition() {
            first.wait(condition, || first.round() | self.poll_further_channels());
        }
    }

    /// [`Self::poll`] on what the caller holds, which may be one channel.
    #[inline]
    pub fn poll_held(&self) -> bool {
        self.only_held().map_or_else(|| self.poll(), Channel::poll)
    }

    /// [`Self::wait_until`] in the same way.
    #[inline]
    pub fn wait_on_held(&self, condition: impl FnMut() -> bool) {
        match self.only_held() {
            Some(channel) => channel.wait_until(condition),
            None => self.wait_until(condition),
        }
    }

    #[inline]
    fn only_held(&self) -> Option<&'static Channel> {
        (lock::channels_in_use() > 1)
            .then(lock::only_channel)?
            .and_then(|it| self.channels().get(it))
    }

    /// What the PMLs of all channels have not finished with, if they can tell.
    pub fn backlog(&self) -> Option<Backlog> {
        lock::widen();
        self.channels_in_use().iter().try_fold(Backlog::default(), |mut all, channel| {
            // SAFETY: the PML is open and held, and calls no layer above it.
            let Backlog { entries, unexpected, sent } = unsafe { channel.messenger().backlog() }?;
            all.entries.extend(entries);
            all.unexpected += unexpected;
            all.sent = all.sent.wrapping_add(sent);
            Some(all)
        })
    }

    /// Polls `task` now, and then in rounds of progress until it ends, with all channels held. It must
    /// not wait. If a poll calls its waker, the next may come from the progress thread.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        let task = Box::write(self.room_for_task(), task);
        self.spawn_boxed(Box::into_pin(task));
    }

    /// For [`Self::spawn_boxed`].
    #[inline(always)]
    pub fn room_for_task<T>(&self) -> Box<MaybeUninit<T>> {
        lock::widen();
        self.tasks.spare.take()
    }

    /// [`Self::spawn`], for a task that is too large to be copied quickly.
    pub fn spawn_boxed(&self, task: Pin<Box<dyn Future<Output = ()>>>) {
        lock::widen();
        self.tasks.spawn(task, false);
        self.update_company();
    }

    /// As [`Self::spawn`], for a task that runs none of the program's code. It also advances while
    /// the program makes no call, on the progress thread.
    pub fn spawn_in_background(&self, task: impl Future<Output = ()> + 'static) {
        lock::widen();
        self.prepare_background().unwrap_or_else(|error| abort(1, &error.to_string()));
        self.tasks.spawn(Box::pin(task), true);
        self.update_company();
    }

    /// For a task that is being polled, and expects nothing soon. It is polled seldom until it returns
    /// without this, so any number of such tasks cost a round next to nothing.
    pub fn let_task_doze(&self) {
        self.tasks.doze();
    }

    /// Starts the thread for [`Self::spawn_in_background`], which ends the job if it cannot.
    pub fn prepare_background(&self) -> Result<()> {
        thread::start().map(|_| ())
    }

    /// `observer` is called a few times a second by each thread that has long been in one wait, with
    /// the time at which that began and its channel. It holds all channels, and must not wait.
    pub fn observe_long_waits(&self, observer: WaitObserver) {
        self.wait_observer.set(Some(observer));
    }

    /// `observer` hears of each failure during progress, once the PML has been told.
    pub fn observe_failures(&self, observer: fn(Peer)) {
        self.failure_observer.set(Some(observer));
    }

    /// Says, until the result is dropped, that a wait may end with no rank's doing, and so is no
    /// deadlock.
    pub fn expect_outside_event(&self) -> OutsideEvent<'_> {
        lock::widen();
        self.outside_events.update(|count| count + 1);
        OutsideEvent(&self.outside_events)
    }

    /// Whether some thread is in [`Self::wait_for`], or expects an outside event.
    pub fn is_being_helped(&self) -> bool {
        self.outside_events.get() > 0
    }

    /// Has another thread do `work`, which may block, and progresses the job until it has.
    pub fn wait_for<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = mpsc::channel();
        let process = self.process;
        spawn_thread(move || {
            let _ = sender.send(work());
            // With the locks, the waiter is either yet to test or already asleep.
            let _held = lock::enter();
            process.wake(process.me());
        })?;
        let mut result = Err(mpsc::TryRecvError::Empty);
        let _the_threads_end = self.expect_outside_event();
        self.wait_until(|| {
            if matches!(result, Err(mpsc::TryRecvError::Empty)) {
                result = receiver.try_recv();
            }
            !matches!(result, Err(mpsc::TryRecvError::Empty))
        });
        result.map_err(|_| Error::ThreadFailed)
    }

    /// The consequences wait for the next round of progress.
    pub fn note_failure(&self, peer: Peer, reason: String) {
        lock::widen();
        self.channels()[0].note_failure(peer, reason);
    }

    /// Tells each channel whether its rounds have more to do than poll it.
    fn update_company(&self) {
        let has_company =
            lock::channels_in_use() > 1 || !self.tasks.is_empty() || self.failures.any_untaken();
        self.channels().iter().for_each(|channel| channel.has_company.set(has_company));
    }

    #[inline]
    fn poll_further_channels(&self) -> bool {
        lock::channels_in_use() > 1 && poll_each(&self.channels_in_use()[1..])
    }

    /// One round's share of the tasks, and the failures.
    fn poll_shared(&self) -> bool {
        let has_ended = self.tasks.poll_some() | self.act_on_failures();
        if has_ended && self.tasks.is_empty() {
            self.update_company();
        }
        has_ended
    }

    /// Every channel and every task, as must be done before a sleep.
    fn poll_everything(&self, _: &Held) -> bool {
        poll_each(self.channels_in_use()) | self.tasks.poll_all(false) | self.act_on_failures()
    }

    /// The part of progress that runs none of the program's code.
    fn poll_in_background(&self, _: &Held) -> bool {
        let is_active = poll_each(self.channels()) | self.tasks.poll_all(true);
        is_active | self.housekeeper.get().is_some_and(Housekeeper::in_background)
    }

    fn arm(&self, _: &Held) -> Sleep {
        self.channels_in_use().iter().map(Channel::arm).fold(Sleep::UNTIL_WOKEN, Sleep::min)
    }

    #[inline]
    fn act_on_failures(&self) -> bool {
        self.failures.any_untaken()
            && self.failures.take_due().map(|peer| self.abandon(peer)).is_some()
    }

    #[cold]
    fn abandon(&self, peer: Peer) {
        // SAFETY: all channels are held, and no PML is in a call.
        unsafe {
            self.channels().iter().for_each(|channel| channel.messenger().abandon(peer));
            if !self.is_visitor(peer) {
                self.messenger().revoke(self.bounds.max_context + 1, Outcome::PEER_FAILED);
            }
        }
        self.failure_observer.get().inspect(|observer| observer(peer));
    }
}

fn poll_each(channels: &[Channel]) -> bool {
    channels.iter().fold(false, |any, channel| channel.poll_messages() | any)
}
