//! A process's part in a job, from start-up on. `ending` has the shut-down.

use crate::ending::Ending;
use crate::host::{HostMemory, Need};
use crate::launcher::Launcher;
use crate::lock::{self, Locked};
use crate::process::Process;
use crate::report::explain::Choices;
use crate::report::{self, Counter, abort};
use crate::select::{Messaging, Terms};
use crate::team::{Bcols, Enquiries};
use crate::wait::{Patience, Tasks, deputy};
use crate::{Contexts, Ledger, Members, Team};
use std::cell::{Cell, OnceCell};
use std::ffi::{CStr, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Instant;
use tutti_abi::raw::{Bounds, Job, Mapping, Messenger};
use tutti_abi::{Host, Peer, Place, Sleep};
use tutti_catalog::{Agreement, Catalog, RuntimeParams};

static RUNTIME: Locked<Cell<Option<&'static Runtime>>> = Locked::new(Cell::new(None));

/// Makes what the layer above the core has to publish at start-up.
type Note<'a> = &'a dyn Fn(&Catalog, Job) -> Option<Vec<u8>>;
const NOTE: &str = "note";

/// The components that a process has chosen, at work.
pub struct Runtime {
    messenger: Messenger,
    tasks: Tasks,
    pub(crate) patience: Patience,
    pub(crate) enquiries: Enquiries,
    pub(crate) bcols: Bcols,
    pub(crate) terms: Terms,
    bounds: Bounds,
    catalog: &'static Catalog,
    pub(crate) params: RuntimeParams,
    pub(crate) process: &'static Process,
    /// All ranks, in a context that the core keeps for itself.
    world: OnceCell<Team>,
    pub(crate) ending: Ending,
    /// As the manifest of the PML says.
    pub(crate) parts_from_all: bool,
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

/// Other hosts may have good settings, and would wait for this rank unless the launcher is told.
fn abort_for_settings(fault: &str) -> ! {
    let is_again = RUNTIME.get(&lock::enter()).get().is_some();
    let defaults = Catalog::with_defaults(&installation()).ok();
    let found = defaults.and_then(|it| Launcher::find(Box::leak(Box::new(it)), is_again).ok());
    if let Some((launcher, _)) = found {
        report::report_through(Some(Box::leak(Box::new(launcher))));
    }
    abort(1, fault)
}

impl Runtime {
    /// Joins the job with the parameters of this [`installation`]. A failure ends the job.
    pub fn start() -> &'static Self {
        Self::start_with(None, &|_, _| None)
    }

    /// As [`Self::start`], perhaps with other parameters. What `note` returns, the other ranks can
    /// read as [`Self::note_of`]. After [`Self::finish`], all ranks may join once more.
    pub fn start_with(catalog: Option<Catalog>, note: Note<'_>) -> &'static Self {
        let _held = lock::enter();
        lock::release_in_forked_children();
        tutti_stdio::reserve_standard_descriptors();
        let catalog = catalog.map_or_else(|| Catalog::for_rank(&installation()), Ok);
        let catalog = catalog.and_then(|it| it.check_usable("pmi").map(|()| it));
        let catalog = catalog.unwrap_or_else(|error| abort_for_settings(&error.to_string()));
        crate::environment::set(&catalog.unset_exports());
        Self::try_start(Box::leak(Box::new(catalog)), note).unwrap_or_else(|error| abort(1, &error))
    }

    pub fn note_of(&self, peer: Peer) -> Result<Option<Vec<u8>>, String> {
        self.process.directory.lookup(peer, NOTE)
    }

    /// `None` until it has started.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        RUNTIME.get(&lock::enter()).get()
    }

    fn try_start(catalog: &'static Catalog, note: Note<'_>) -> Result<&'static Self, String> {
        let is_again = RUNTIME.get(&lock::enter()).take().is_some();
        let (launcher, pmi) = Launcher::find(catalog, is_again)?;
        let launcher = &*Box::leak(Box::new(launcher));
        report::report_through(Some(launcher));
        let params = RuntimeParams::read(catalog);
        let process = Process::join(launcher, params.mpi_ft_enable)?;

        let mut messaging = Messaging::open(catalog, process, params.mpi_fabric_timeout)?;
        let bcols = Bcols::open(catalog)?;
        bcols.publish(&process.directory);
        report::notices::publish(catalog, process);
        note(catalog, launcher.job()).inspect(|note| process.directory.publish(NOTE, note));
        let terms = messaging.settle(|pml| {
            Ending::publish(process);
            let picked = [(pml, pml.winners()), (&bcols.selection, bcols.universal())];
            Terms::new(catalog, &picked, process.transports.selection().as_deref())
        })?;
        terms.compare(&process.directory, Peer(0), Agreement::Job)?;

        let Messaging { selection: pml, messenger, .. } = messaging;
        let mut runtime = Self::new(catalog, params, process, messenger, bcols, terms);
        runtime.parts_from_all = pml.running()[0].1.parts_from_all;
        let runtime = &*Box::leak(Box::new(runtime));
        RUNTIME.get(&lock::enter()).set(Some(runtime));
        if launcher.job().size as i64 - 1 > runtime.bounds.max_rank.into() {
            let (name, highest) = (pml.winners(), runtime.bounds.max_rank);
            return Err(format!("pml {name} has no rank above {highest}. Choose another pml"));
        }
        if runtime.tolerates_faults() {
            runtime.watch_for_deaths(&pml.winners())?;
        }
        report::notices::print_new(catalog, process)?;
        if launcher.job().rank == 0 && runtime.params.mpi_explain {
            let (bcol, world) = (&runtime.bcols.selection, runtime.world());
            let choices = Choices { catalog, process, pmi: &pmi, pml: &pml, bcol, world };
            report::print(&choices.report());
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
            enquiries: Enquiries::default(),
            bcols,
            terms,
            bounds: Bounds { max_context: bounds.max_context - 1, ..bounds },
            catalog,
            params,
            process,
            world: OnceCell::new(),
            ending: Ending::new(process),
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

    /// The words for [`tutti_abi::Outcome::UNREACHABLE`].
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

    /// For a collective that ended with [`tutti_abi::Outcome::DECLINED`].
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
        if self.patience.after_poll(active) {
            self.enquiries.tick(self, Instant::now());
        }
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
        let active = self.progress_messages() | self.tasks.poll_background();
        active | (self.enquiries.has_seen_failure() && self.enquiries.read_mail(self))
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

    pub(crate) fn world(&'static self) -> &'static Team {
        self.world.get_or_init(|| {
            let (job, context) = (self.job(), self.bounds.max_context + 1);
            let (ledger, all) =
                (Ledger::open(self, context, 0..0), Members::range(job.size as usize));
            Team::new(ledger, all, job.rank as usize, Contexts::Same(context), 0)
        })
    }
}
