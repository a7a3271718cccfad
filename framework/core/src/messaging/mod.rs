//! Opening the PML and its BTLs, and falling back on the next if their fabric carries no messages.
//!
//! Only a component that depends on the host is tested, and only if another can take its place.
//! Rank 0 says which that is and how the test ended, so all ranks fall back together or none does.

mod agreement;
mod fabric_test;
mod transports;

pub use agreement::Terms;
pub use transports::Transports;

use crate::error::{Error, Result};
use crate::modex::Modex;
use crate::process::Process;
use crate::report::{self, locked};
use crate::select::{Hosting, Root, Selection};
use fabric_test::{Carrier, Node, OverBtl, OverPml};
use std::time::{Duration, Instant};
use tutti_abi::raw::{Messenger, PmlRef};
use tutti_abi::{Host, Outcome, Peer, btl};
use tutti_catalog::Reach;

/// On the card of rank 0: the component to test, as its framework, a space and its name.
const SUSPECT: &str = "suspect";
const FAILED: &str = "it failed the test of its fabric";
/// How long a component that has failed may take to close. After that it is merely forgotten.
const CLOSING_TIME: Duration = Duration::from_secs(5);

/// Further channels are opened only while this process's addresses are shorter than this.
const MOST_ADDRESS_BYTES: usize = 12 << 10;

/// Where one channel's components are opened.
#[derive(Clone, Copy)]
pub struct Site {
    pub hosting: &'static dyn Hosting,
    pub transports: &'static Transports,
}

pub struct Messaging {
    pub selection: Selection,
    pub messenger: Messenger,
    /// The PML's instances on the channels after the first.
    pub further: Vec<(Messenger, Site)>,
    /// Whether this rank may have a part in a test.
    has_hardware: bool,
    site: Site,
    process: &'static Process,
}

impl Messaging {
    pub fn open(process: &'static Process, site: Site) -> Result<Self> {
        Self::open_without(&[], process, site)
    }

    /// Whether the PML and its BTLs can be opened again.
    pub fn allows_channels(&self) -> bool {
        let btls = self.site.transports.selection();
        self.selection.allows_channels() && btls.is_none_or(|btls| btls.allows_channels())
    }

    /// Opens the same components on one more channel. Returns whether it has.
    pub fn add_channel(&mut self, site: Site) -> bool {
        if self.process.modex.own_card().len() > MOST_ADDRESS_BYTES {
            return false;
        }
        let table = self.messenger.table;
        let opened =
            (site.transports.open_like(self.site.transports, site.hosting)).and_then(|()| {
                table.open_with(site.hosting.handle_for("pml", &self.selection.winners()))
            });
        match opened {
            Ok(instance) => self.further.push((Messenger { table, instance }, site)),
            Err(_) => close_all(site.transports),
        }
        opened.is_ok()
    }

    /// Closes the channels after the first `count`, which have carried nothing.
    pub fn keep_channels(&mut self, count: usize) {
        for (Messenger { table, instance }, site) in self.further.drain(count - 1..) {
            // SAFETY: the PML is open, start-up holds the locks, and it is not used again.
            until_closed(|| unsafe { table.close()(instance) });
            close_all(site.transports);
        }
        self.process.sleeper.forget_closed();
    }

    fn open_without(failed: &[String], process: &'static Process, site: Site) -> Result<Self> {
        let span = if process.launcher.job().hosts > 1 { Reach::Network } else { Reach::Host };
        let mut selection = Selection::spanning(site.hosting, "pml", span)?;
        for (index, candidate) in selection.running() {
            if failed.contains(&format!("pml {}", candidate.name)) {
                selection.drop_out(index, FAILED.into());
            }
        }
        let running = selection.running();
        let (table, instance) =
            selection.open_best::<PmlRef>(|candidate| match candidate.uses_btl {
                true => site.transports.open(site.hosting, process.surroundings()),
                false => Ok(()),
            })?;
        // A PML that has stepped aside here is a suspect too: it may not have on other hosts.
        let suspect = match &running[..] {
            [(_, best), _, ..]
                if best.has_needs && !best.uses_btl && process.launcher.job().hosts > 1 =>
            {
                Some(format!("pml {}", best.name))
            }
            _ => site.transports.suspect().map(|name| format!("btl {name}")),
        };
        let has_hardware = suspect.is_some() || site.transports.has_network_with_needs();
        if let Some(suspect) = suspect.filter(|_| {
            process.launcher.job().rank == 0 && !process.params.mpi_fabric_timeout.is_zero()
        }) {
            process.modex.publish(SUSPECT, suspect.as_bytes());
        }
        Ok(Self {
            selection,
            messenger: Messenger { table, instance },
            further: Vec::new(),
            has_hardware,
            site,
            process,
        })
    }

    /// Whether this rank keeps its components whatever the other ranks say.
    pub fn is_settled(&self) -> bool {
        !self.has_hardware || self.process.params.mpi_fabric_timeout.is_zero()
    }

    /// [`Self::settle`] for a rank that [is so](Self::is_settled), and has published its terms. It
    /// keeps in step with those that test their fabric.
    pub fn follow(modex: &Modex) -> Result<()> {
        modex.exchange()?;
        while modex.lookup(Peer(0), SUSPECT)?.is_some() && !modex.verdict_of_rank_0(false)? {
            modex.exchange()?;
        }
        Ok(())
    }

    /// Exchanges cards, until they are those of components that can carry the job. `terms` says
    /// what goes on them for a choice of PML.
    pub fn settle(&mut self, terms: impl Fn(&Selection) -> Terms) -> Result<Terms> {
        let (modex, mut failed, mut faults) = (&self.process.modex, Vec::new(), Vec::new());
        let exchange = |selection: &Selection| {
            let terms = terms(selection);
            terms.publish(modex);
            modex.exchange().map(|()| terms)
        };
        let mut terms = exchange(&self.selection)?;
        while let Some(suspect) = modex.lookup(Peer(0), SUSPECT)? {
            let suspect = String::from_utf8_lossy(&suspect).into_owned();
            let node = self.test(&suspect);
            let silent = node.as_ref().and_then(Node::silent_child);
            let has_passed = modex.verdict_of_rank_0(node.is_some() && silent.is_none())?;
            let cause = locked(&self.process.failures.at_start).take();
            if has_passed {
                cause.map_or(Ok(()), |cause| Err(Error::Reported(cause)))?;
                break;
            }
            faults.extend(silent.map(|peer| {
                let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
                format!("{suspect} brought no answer from {}{cause}", modex.describe(peer))
            }));
            self.keep_channels(1);
            self.close(&suspect, &Vec::from_iter(node.iter().flat_map(Node::neighbours)));
            failed.push(suspect);
            *self = Self::open_without(&failed, self.process, self.site)?;
            terms = exchange(&self.selection)?;
        }
        if !faults.is_empty() && self.process.launcher.job().rank == 0 {
            report::warn(&format!(
                "{}. The job falls back on the next transport, which may be slower. Check the \
                 cables and the choice of ports, or raise mpi_fabric_timeout, which is {:?}",
                faults.join(", and "),
                self.process.params.mpi_fabric_timeout
            ));
        }
        Ok(terms)
    }

    /// `None` if this rank has no part in it.
    fn test(&self, suspect: &str) -> Option<Node> {
        fn run(process: &Process, mut carrier: impl Carrier, patience: Duration) -> Option<Node> {
            let nodes = fabric_test::nodes(process);
            let mut node = Node::new(&nodes, process.surroundings().me, &mut carrier)?;
            node.run(&mut carrier, patience);
            Some(node)
        }
        let (process, patience) = (self.process, self.process.params.mpi_fabric_timeout);
        if let Some(name) = suspect.strip_prefix("btl ") {
            let (number, btl) = self.site.transports.named(name)?;
            // SAFETY: the handle is the core's own.
            let host = unsafe { Host::from_raw(self.site.hosting.handle_for("pml", "test")) };
            run(process, OverBtl { all: btl::Transports::new(host), btl, number }, patience)
        } else if suspect == format!("pml {}", self.selection.winners()) {
            // SAFETY: the PML is open, and start-up holds the lock.
            let carrier = unsafe { OverPml::new(self.messenger, process.surroundings().me) };
            run(process, carrier, patience)
        } else {
            None
        }
    }

    /// Closes the suspect, and the PML in any case, since that knows the BTLs by their numbers.
    fn close(&self, suspect: &str, tried: &[Peer]) {
        let (Messenger { table, instance }, process) = (self.messenger, self.process);
        if suspect.starts_with("pml ") {
            // SAFETY: the PML is open, and start-up holds the lock.
            tried.iter().for_each(|&peer| unsafe { self.messenger.abandon(peer) });
        }
        // SAFETY: as above, and it is not used again.
        until_closed(|| unsafe { table.close()(instance) });
        if let Some(btl) =
            suspect.strip_prefix("btl ").and_then(|it| self.site.transports.remove(it, FAILED))
        {
            // SAFETY: the BTL is open and in no other call, and nothing else knows it any more.
            unsafe {
                for &peer in tried {
                    btl.table.part().map(|part| part(btl.instance, peer, true));
                }
                until_closed(|| btl.table.close()(btl.instance));
            }
        }
        process.sleeper.forget_closed();
        locked(&process.failures.at_start).take();
        process.modex.withdraw(&suspect.replace(' ', "_"));
        process.modex.withdraw(SUSPECT);
    }
}

fn close_all(transports: &Transports) {
    until_closed(|| transports.close().map_or(Outcome::DONE, |_| Outcome::PENDING));
}

fn until_closed(mut close: impl FnMut() -> Outcome) {
    let start = Instant::now();
    while close() == Outcome::PENDING && start.elapsed() < CLOSING_TIME {
        std::thread::sleep(Duration::from_millis(1));
    }
}
