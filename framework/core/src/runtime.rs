//! A process's part in a job, from start-up to shut-down.

use crate::host::{HostMemory, Need};
use crate::launcher::Launcher;
use crate::lock::{self, Locked};
use crate::process::Process;
use crate::report::explain::Choices;
use crate::report::{self, Counter, abort};
use crate::select::{Messaging, Terms};
use crate::team::Bcols;
use crate::wait::{Patience, Tasks, deputy};
use crate::{Contexts, Members, Team};
use std::cell::{Cell, OnceCell};
use std::ffi::{CStr, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use tutti_abi::raw::{Blocks, Bounds, Collective, Job, Mapping, Messenger, RawCall};
use tutti_abi::{Host, Outcome, Peer, Place, Sleep};
use tutti_catalog::{Agreement, Catalog, RuntimeParams};

static RUNTIME: Locked<OnceCell<Runtime>> = Locked::new(OnceCell::new());

/// The components that a process has chosen, at work.
pub struct Runtime {
    messenger: Messenger,
    tasks: Tasks,
    pub(crate) patience: Patience,
    /// A power of two: blocking, non-blocking and persistent collectives have a quarter each.
    pub(crate) tags_per_kind: i32,
    pub(crate) bcols: Bcols,
    pub(crate) terms: Terms,
    bounds: Bounds,
    catalog: &'static Catalog,
    pub(crate) params: RuntimeParams,
    pub(crate) process: &'static Process,
    /// All ranks, in a context that the core keeps for itself.
    world: OnceCell<Team>,
    finished: Cell<bool>,
    /// As the manifest of the PML says.
    parts_from_all: bool,
}

/// The installed tree that this code was loaded from.
pub fn installation() -> PathBuf {
    // SAFETY: zeros are a valid `Dl_info`, which `dladdr` fills with strings that stay valid.
    let file = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        match libc::dladdr(installation as *const _, &mut found) {
            0 => c"",
            _ => CStr::from_ptr(found.dli_fname),
        }
    };
    let file = Path::new(OsStr::from_bytes(file.to_bytes()));
    let file = file.canonicalize().unwrap_or_else(|_| file.into());
    // The libraries of other MPIs' interfaces lie two folders deeper.
    let is_deeper = file.ancestors().nth(2).is_some_and(|folder| folder.ends_with("lib/tutti"))
        && !file.ancestors().nth(1).is_some_and(|it| it.ends_with("lib") || it.ends_with("bin"));
    file.ancestors().nth(if is_deeper { 4 } else { 2 }).unwrap_or(Path::new("/")).into()
}

impl Runtime {
    /// Joins the job with the parameters of this [`installation`]. A failure ends the job.
    pub fn start() -> &'static Self {
        let catalog = Catalog::for_rank(&installation());
        Self::start_with(catalog.unwrap_or_else(|error| abort(1, &error.to_string())))
    }

    /// Joins the job, once in the life of the process. A failure ends the job.
    pub fn start_with(catalog: Catalog) -> &'static Self {
        let _held = lock::enter();
        lock::release_in_forked_children();
        tutti_stdio::reserve_standard_descriptors();
        Self::try_start(Box::leak(Box::new(catalog))).unwrap_or_else(|error| abort(1, &error))
    }

    /// `None` until it has started.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        RUNTIME.get(&lock::enter()).get()
    }

    fn try_start(catalog: &'static Catalog) -> Result<&'static Self, String> {
        let (launcher, pmi) = Launcher::find(catalog)?;
        let launcher = &*Box::leak(Box::new(launcher));
        report::report_through(Some(launcher));
        let params = RuntimeParams::read(catalog);
        let process = Process::join(launcher, params.mpi_ft_enable)?;

        let mut messaging = Messaging::open(catalog, process, params.mpi_fabric_timeout)?;
        let bcols = Bcols::open(catalog)?;
        bcols.publish(&process.directory);
        let terms = messaging.settle(|pml| {
            let picked = [(pml, pml.winners()), (&bcols.selection, bcols.universal())];
            Terms::new(catalog, &picked, process.transports.selection().as_deref())
        })?;
        terms.compare(&process.directory, Peer(0), Agreement::Job)?;

        let Messaging { selection: pml, messenger, .. } = messaging;
        let mut runtime = Self::new(catalog, params, process, messenger, bcols, terms);
        runtime.parts_from_all = pml.running()[0].1.parts_from_all;
        let runtime = RUNTIME.get(&lock::enter()).get_or_init(|| runtime);
        if launcher.job().size as i64 - 1 > runtime.bounds.max_rank.into() {
            let (name, highest) = (pml.winners(), runtime.bounds.max_rank);
            return Err(format!("pml {name} has no rank above {highest}. Choose another pml"));
        }
        if runtime.tolerates_faults() {
            runtime.watch_for_deaths(&pml.winners())?;
        }
        if launcher.job().rank == 0 {
            catalog.notices().iter().for_each(|line| report::print(&format!("tutti: {line}\n")));
            if runtime.params.mpi_explain {
                let (bcol, world) = (&runtime.bcols.selection, runtime.world());
                let choices = Choices { catalog, process, pmi: &pmi, pml: &pml, bcol, world };
                report::print(&choices.report());
            }
        }
        Ok(runtime)
    }

    fn new(
        catalog: &'static Catalog,
        params: RuntimeParams,
        process: &'static Process,
        messenger: Messenger,
        bcols: Bcols,
        terms: Terms,
    ) -> Self {
        // SAFETY: the PML is open.
        let bounds = unsafe { messenger.table.bounds()(messenger.instance) };
        let yields = params.mpi_yield_when_idle || process.board.is_crowded_with(0);
        let (spin_time, awake_time) = (params.mpi_spin_time, params.mpi_awake_time);
        Self {
            messenger,
            tasks: Tasks::default(),
            patience: Patience::new(process.sleeper, messenger, yields, spin_time, awake_time),
            tags_per_kind: 1 << ((i64::from(bounds.max_tag) + 1).ilog2() - 2),
            bcols,
            terms,
            bounds: Bounds { max_context: bounds.max_context - 1, ..bounds },
            catalog,
            params,
            process,
            world: OnceCell::new(),
            finished: Cell::new(false),
            parts_from_all: false,
        }
    }

    pub fn job(&self) -> Job {
        self.process.launcher.job()
    }

    /// This process. Rank `r` of the job is `Peer(r)`.
    pub fn me(&self) -> Peer {
        Peer(self.job().rank)
    }

    pub fn place(&self, peer: Peer) -> Place {
        self.process.directory.place(peer)
    }

    /// As in "rank 3 on node07".
    pub fn describe(&self, peer: Peer) -> String {
        self.process.directory.describe(peer)
    }

    pub fn host_name(&self) -> &'static str {
        report::host_name()
    }

    pub fn params(&self) -> &RuntimeParams {
        &self.params
    }

    pub fn catalog(&self) -> &'static Catalog {
        self.catalog
    }

    /// The services that a PML has, for a program that drives the BTLs itself to test them.
    pub fn host_of_a_pml(&self) -> Host {
        // SAFETY: the handle is the core's own.
        unsafe { Host::from_raw(crate::services::handle_for(self.catalog, "pml", "check")) }
    }

    /// Fresh shared memory, all zeros, which others on this host can attach by its key. It is refused
    /// if the host could not back it, and near the process's limits. `alignment` is a power of two.
    pub fn create_segment(&self, len: usize, alignment: usize) -> Result<Mapping, String> {
        if !HostMemory::could_back(len) {
            return Err(format!(
                "cannot have {len} bytes of shared memory: this host has not that much, or \
                 `ulimit -v` does not allow it"
            ));
        }
        self.process.memory.create(len, alignment, Need::Optional)
    }

    pub fn attach_segment(
        &self,
        key: u64,
        len: usize,
        alignment: usize,
    ) -> Result<Mapping, String> {
        self.process.memory.attach(key, len, alignment, Need::Optional)
    }

    /// Makes sure that using `part` of a segment will not end the process, as far as the system tells.
    pub fn back_segment(&self, mapping: Mapping, part: Range<usize>) -> Result<(), String> {
        self.process.memory.back(mapping, part)
    }

    /// Whether allocating `len` bytes leaves the library some address space to go on with.
    pub fn has_room_for(&self, len: usize) -> bool {
        crate::host::has_address_space(len, 4)
    }

    /// `discard` frees the memory once all who have it have detached.
    ///
    /// # Safety
    /// The mapping came from this runtime, and is not used again.
    pub unsafe fn detach_segment(&self, mapping: Mapping, discard: bool) {
        // SAFETY: the caller's promise.
        unsafe { self.process.memory.detach(mapping, discard) }
    }

    /// Wakes `peer`, if it is on this host and asleep in a wait.
    pub fn wake(&self, peer: Peer) {
        let Process { directory, board, sleeper, .. } = self.process;
        if let Some(seat) = directory.seat(peer) {
            sleeper.ring(board.doorbell(seat));
        }
    }

    /// The components' figures, in an order that only grows at its end.
    pub fn counters(&self) -> Vec<&'static Counter> {
        self.process.counters.all()
    }

    #[inline(always)]
    pub fn messenger(&self) -> &Messenger {
        &self.messenger
    }

    /// The PML's bounds, less what the core keeps for itself.
    #[inline(always)]
    pub fn bounds(&self) -> Bounds {
        self.bounds
    }

    /// The words for [`Outcome::UNREACHABLE`].
    pub fn why_unreachable(&self, peer: Peer) -> String {
        let transports = &self.process.transports;
        let mut text = format!("no transport leads to {}", self.describe(peer));
        if let Some(selection) = transports.selection() {
            text += ". Allow one that does with `--mca btl`";
            let refusals = transports.survey(peer).0;
            let refusals = refusals.iter().map(|(name, why)| (&**name, &**why));
            for (name, why) in refusals.chain(selection.losers()) {
                text += &format!("\n  btl {name}: {why}");
            }
        }
        text
    }

    /// [`Self::why_unreachable`] for the last peer that was found to be so.
    pub fn last_unreachable(&self) -> String {
        let peer = self.process.transports.last_unreachable();
        peer.map_or_else(
            || "no transport leads to a rank".into(),
            |peer| self.why_unreachable(peer),
        )
    }

    /// For a collective that ended with [`Outcome::DECLINED`].
    pub fn why_declined(&self) -> String {
        let losers =
            self.bcols.selection.losers().map(|(name, why)| format!("\n  bcol {name}: {why}"));
        format!(
            "no bcol that is allowed offers the collective it needs{}",
            String::from_iter(losers)
        )
    }

    /// One round of progress, for a call that does not wait. Returns whether anything happened.
    #[inline]
    pub fn poll(&self) -> bool {
        let active = self.progress();
        self.patience.after_poll(active);
        active
    }

    /// Progresses until `condition` holds. Other threads may take the lock meanwhile.
    #[inline]
    pub fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        if !condition() {
            self.patience.wait(condition, || self.progress(), || self.arm());
        }
    }

    /// Polls `task` now, and then in every round of progress until it ends. It must not wait.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.tasks.spawn(Box::pin(task));
    }

    /// As [`Self::spawn`], for a task that runs none of the program's code. It also advances while
    /// the program makes no call, on a thread of the core's.
    pub fn spawn_in_background(&self, task: impl Future<Output = ()> + 'static) {
        self.tasks.spawn_in_background(Box::pin(task)).unwrap_or_else(|error| abort(1, &error));
    }

    /// Starts the thread for [`Self::spawn_in_background`], which ends the job if it cannot.
    pub fn prepare_background(&self) -> Result<(), String> {
        deputy::start().map(|_| ())
    }

    #[inline(always)]
    fn progress(&self) -> bool {
        self.progress_messages() | self.tasks.poll()
    }

    /// The part of progress that runs none of the program's code.
    pub(crate) fn progress_in_background(&self) -> bool {
        self.progress_messages() | self.tasks.poll_background()
    }

    #[inline(always)]
    fn progress_messages(&self) -> bool {
        deputy::note_poll();
        // SAFETY: the PML is open, and the lock is held.
        unsafe { self.messenger.table.progress()(self.messenger.instance) }
    }

    pub(crate) fn arm(&self) -> Sleep {
        // SAFETY: the PML is open, and the lock is held.
        unsafe { self.messenger.table.arm()(self.messenger.instance) }
    }

    /// Waits for all ranks to get here, closes the components, and takes leave of the launcher.
    /// Nothing that communicates may be used afterwards.
    pub fn finish(&'static self) {
        self.end_job_if_broken();
        if self.params.mpi_stats {
            let (is_root, size) = (self.job().rank == 0, self.job().size as usize);
            match self.process.counters.table(self.world(), is_root, size) {
                Ok(table) => report::print(&table),
                Err(Outcome::PEER_FAILED) if self.tolerates_faults() => {}
                Err(outcome) => self.failed_to_finish(outcome),
            }
        }
        self.meet_at_the_end();
        self.finished.set(true);
        self.patience.pml.set(None);
        // SAFETY: each is open, and nothing communicates after this.
        unsafe {
            self.bcols.close();
            if self.parts_from_all {
                self.patience.wait(|| self.messenger.part(Peer::ANY), || false, || self.arm());
                self.process.directory.fence().unwrap_or_else(|error| abort(1, &error));
            }
            let Messenger { table, instance } = self.messenger;
            let closed = || table.close()(instance) != Outcome::PENDING;
            self.patience.wait(closed, || false, || self.arm());
        }
        let sleep = Cell::new(Sleep::NOT_NOW);
        let closed = || self.process.transports.close().map(|allowed| sleep.set(allowed)).is_none();
        self.patience.wait(closed, || false, || sleep.get());
        report::report_through(None);
        self.process.launcher.close().unwrap_or_else(|error| abort(1, &error));
    }

    pub fn has_finished(&self) -> bool {
        self.finished.get()
    }

    /// A barrier that keeps progressing, since a slower rank may still need this one.
    fn meet_at_the_end(&'static self) {
        if self.job().hosts > 1 {
            let barrier = RawCall::new(Collective::BARRIER, Blocks::NONE, Blocks::NONE);
            // SAFETY: a barrier points to nothing.
            let outcome =
                unsafe { self.world().run(&RawCall { tag: self.world().next_tag(), ..barrier }) };
            return outcome.into_result().unwrap_or_else(|outcome| self.failed_to_finish(outcome));
        }
        let Process { board, directory, sleeper, .. } = self.process;
        if board.finish() || self.tolerates_faults() {
            board.doorbells().for_each(|doorbell| sleeper.ring(doorbell));
        }
        let has_died = |seat| self.has_failed(directory.peer_in_seat(seat));
        let all_are_gone = || board.own_seats().all(|it| board.has_finished(it) || has_died(it));
        self.wait_until(|| board.all_have_finished() || self.tolerates_faults() && all_are_gone());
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

    fn world(&'static self) -> &'static Team {
        self.world.get_or_init(|| {
            let (job, context) = (self.job(), Contexts::Same(self.bounds.max_context + 1));
            Team::new(self, Members::range(job.size as usize), job.rank as usize, context, 0)
        })
    }
}
