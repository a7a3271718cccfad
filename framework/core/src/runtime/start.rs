//! Joining a job: loading the components, picking among them, and exchanging their addresses.

use super::Runtime;
use super::ending::Ending;
use crate::error::{Error, Result};
use crate::explain::Choices;
use crate::launcher::Launcher;
use crate::messaging::{Messaging, Terms};
use crate::process::Process;
use crate::progress::Progress;
use crate::report::{self, abort};
use crate::select::Selection;
use crate::services::Services;
use crate::team::{Bcols, Teams};
use crate::{environment, notices};
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tutti_abi::Peer;
use tutti_abi::raw::Job;
use tutti_catalog::{Agreement, Catalog};
use tutti_sync::lock::{self, Held};

/// Each channel costs time at start-up, so more need a setting.
const MOST_CHANNELS_BY_DEFAULT: usize = 8;
/// Ranks that have not come by then may be out of reach, which only the launcher's fence can show.
const PATIENCE_FOR_HOST: Duration = Duration::from_secs(10);
pub(super) const NOTE: &str = "note";

static HAS_JOINED: AtomicBool = AtomicBool::new(false);

/// What the layer above wants of the core.
pub struct Wishes<'a> {
    /// `None` for the parameters of this [`installation`].
    pub catalog: Option<Catalog>,
    /// Whether several threads may be in calls at once.
    pub has_threads: bool,
    /// Whether to go on before the other ranks have come, where that can be done. See
    /// [`Runtime::await_peers`].
    pub goes_ahead: bool,
    /// Makes what the other ranks can read as [`Runtime::note_of`].
    pub note: &'a dyn Fn(&Catalog, Job) -> Option<Vec<u8>>,
}

impl Default for Wishes<'_> {
    fn default() -> Self {
        Self { catalog: None, has_threads: false, goes_ahead: false, note: &|_, _| None }
    }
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
    // The libraries of the other binary interfaces lie two folders deeper.
    let is_deeper = file.ancestors().nth(2).is_some_and(|folder| folder.ends_with("lib/tutti"))
        && !file.ancestors().nth(1).is_some_and(|it| it.ends_with("lib") || it.ends_with("bin"));
    file.ancestors().nth(if is_deeper { 4 } else { 2 }).unwrap_or(Path::new("/")).into()
}

/// Other hosts may have good settings, and would wait for this rank unless the launcher is told.
fn abort_for_settings(fault: &str, is_again: bool) -> ! {
    let defaults = Catalog::with_defaults(&installation()).ok();
    let services = defaults.map(|catalog| Services::new(Box::leak(Box::new(catalog)), 0));
    if let Some((launcher, _)) = services.and_then(|it| Launcher::find(it, is_again).ok()) {
        report::report_through(Some(Box::leak(Box::new(launcher))));
    }
    abort(1, fault)
}

impl Runtime {
    /// Joins the job. A failure ends the job. After [`Self::close`], all ranks may join once more.
    ///
    /// # Safety
    /// The result, and all that is got from it, is used only by a thread that holds the locks.
    pub unsafe fn start(wishes: Wishes<'_>, held: &Held) -> &'static Self {
        lock::release_in_forked_children();
        tutti_stdio::reserve_standard_descriptors();
        let Wishes { catalog, has_threads, goes_ahead, note } = wishes;
        let is_again = HAS_JOINED.swap(true, Relaxed);
        let catalog = catalog.map_or_else(|| Catalog::for_rank(&installation()), Ok);
        let catalog = catalog.and_then(|it| it.check_usable("pmi").map(|()| it));
        let catalog =
            catalog.unwrap_or_else(|error| abort_for_settings(&error.to_string(), is_again));
        environment::set(&catalog.unset_exports());
        let wishes = Wishes { catalog: None, has_threads, goes_ahead, note };
        Self::try_start(Box::leak(Box::new(catalog)), wishes, is_again, held)
            .unwrap_or_else(|error| abort(1, &error.to_string()))
    }

    /// Whether this process has gone ahead, and some rank may not have come yet.
    pub fn is_ahead(&self) -> bool {
        self.modex.is_exchanging()
    }

    /// Waits until all ranks have joined. Whatever needs another rank does so too, but keeps the
    /// other threads out meanwhile.
    pub fn await_peers(&self) {
        let modex = &self.process.modex;
        if self.is_ahead() {
            lock::released(|| modex.await_exchange());
        }
        self.count_neighbours();
    }

    fn try_start(
        catalog: &'static Catalog,
        wishes: Wishes<'_>,
        is_again: bool,
        held: &Held,
    ) -> Result<&'static Self> {
        let first = Services::new(catalog, 0);
        let (launcher, pmi) = Launcher::find(first, is_again)?;
        let launcher = &*Box::leak(Box::new(launcher));
        report::report_through(Some(launcher));
        let process = Process::join(catalog, launcher)?;
        first.process.get_or_init(|| process);
        let (transports, params) = (first.site().transports, &process.params);
        report::hold_on_failure(params.opal_abort_delay);
        let goes_ahead = wishes.goes_ahead && !params.mpi_explain && !params.mpi_ft_enable;
        if !goes_ahead {
            // Components ask whether the host is crowded, which depends on all ranks' cores.
            process.board.await_others(PATIENCE_FOR_HOST);
        }

        let mut messaging = Messaging::open(process, first.site())?;
        let mut channels = vec![(first, Bcols::open(first)?)];
        if wishes.has_threads {
            open_further_channels(process, &mut messaging, &mut channels);
        }
        let bcols = &channels[0].1;
        bcols.publish(&process.modex);
        notices::publish(catalog, process);
        if let Some(note) = (wishes.note)(catalog, process.job()) {
            process.modex.publish(NOTE, &note);
        }
        let terms_of = |pml: &Selection| {
            Ending::publish(process, transports);
            let picked = [(pml, pml.winners()), (&*bcols.selection, bcols.universal())];
            Terms::new(catalog, &picked, transports.selection().as_deref())
        };
        let conclude = move |terms: &Terms| {
            terms.compare(&process.modex, Peer(0), Agreement::Job)?;
            notices::print_new(catalog, process)
        };
        let terms: &Terms = if goes_ahead && messaging.is_settled() {
            let terms = &*Box::leak(Box::new(terms_of(&messaging.selection)));
            terms.publish(&process.modex);
            let exchange = move || Messaging::follow(&process.modex).and_then(|()| conclude(terms));
            process.modex.exchange_in_background(exchange).map(|()| terms)?
        } else {
            let terms = Box::leak(Box::new(messaging.settle(terms_of)?));
            conclude(terms).map(|()| terms)?
        };

        // A job that has fallen back on other transports has one channel.
        let Messaging { selection: pml, messenger, further, .. } = messaging;
        // SAFETY: no team has them.
        channels.drain(further.len() + 1..).for_each(|(_, bcols)| unsafe { bcols.close() });
        let further = further.iter().map(|&(messenger, site)| (messenger, site.transports));
        let instances: Vec<_> = [(messenger, transports)].into_iter().chain(further).collect();
        let (services, bcols): (Vec<_>, _) = channels.into_iter().unzip();
        let teams = Teams::start(Progress::start(process, &instances, held), bcols);
        services.iter().for_each(|services| _ = services.teams.set(teams));
        let runtime = &*Box::leak(Box::new(Self {
            teams,
            services: first,
            terms,
            world: Default::default(),
            ending: Ending::default(),
            parts_from_all: pml.running()[0].1.parts_from_all,
        }));
        if process.job().size as i64 - 1 > runtime.bounds().max_rank.into() {
            return Err(Error::TooManyRanksForPml {
                pml: pml.winners(),
                highest: runtime.bounds().max_rank,
            });
        }
        if runtime.tolerates_faults() {
            runtime.watch_for_deaths(&pml.winners())?;
        }
        if process.job().rank == 0 && process.params.mpi_explain {
            let (bcol, world, channels) =
                (&teams.bcols[0].selection, runtime.world(), instances.len());
            let choices = Choices {
                catalog,
                process,
                transports,
                channels,
                pmi: &pmi,
                pml: &pml,
                bcol,
                world,
            };
            report::print(&choices.report());
        }
        Ok(runtime)
    }
}

/// Opens the chosen components again, as often as threads can make use of and they allow.
fn open_further_channels(
    process: &'static Process,
    messaging: &mut Messaging,
    channels: &mut Vec<(&'static Services, Bcols)>,
) {
    let params = &process.params;
    let wanted = match params.mpi_channels {
        // Both keep tables of the whole process at every call.
        _ if params.mpi_check || params.mpi_ft_enable => 1,
        _ if !messaging.allows_channels() || !channels[0].1.selection.allows_channels() => 1,
        0 => process.board.own_cores().min(MOST_CHANNELS_BY_DEFAULT),
        given => given,
    };
    for number in 1..wanted {
        let services = Services::new(process.catalog, number);
        services.process.get_or_init(|| process);
        if !messaging.add_channel(services.site()) {
            return;
        }
        match channels[0].1.open_again(services) {
            Some(bcols) => channels.push((services, bcols)),
            None => return messaging.keep_channels(number),
        }
    }
}
