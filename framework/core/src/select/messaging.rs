//! Opening the PML and its BTLs, and falling back on the next if their fabric carries no messages.
//!
//! Only a component that depends on the host is tested, and only if another can take its place.
//! Rank 0 says which that is and how the test ended, so all ranks fall back together or none does.

use super::fabric_test::{self, Carrier, Node, OverBtl, OverPml};
use super::{Selection, Terms};
use crate::process::Process;
use crate::{report, services};
use std::time::{Duration, Instant};
use tutti_abi::raw::{Messenger, PmlRef};
use tutti_abi::{Host, Outcome, Peer, btl};
use tutti_catalog::{Catalog, Reach};

/// On the card of rank 0: the component to test, as in "btl openib".
const SUSPECT: &str = "suspect";
const FAILED: &str = "it failed the test of its fabric";
/// How long a component that has failed may take to close. After that it is merely forgotten.
const CLOSING_TIME: Duration = Duration::from_secs(5);

pub struct Messaging {
    pub selection: Selection,
    pub messenger: Messenger,
    catalog: &'static Catalog,
    process: &'static Process,
    /// How long a test may take.
    patience: Duration,
}

impl Messaging {
    pub fn open(
        catalog: &'static Catalog,
        process: &'static Process,
        patience: Duration,
    ) -> Result<Self, String> {
        Self::open_without(&[], catalog, process, patience)
    }

    fn open_without(
        failed: &[String],
        catalog: &'static Catalog,
        process: &'static Process,
        patience: Duration,
    ) -> Result<Self, String> {
        let span = if process.launcher.job().hosts > 1 { Reach::Network } else { Reach::Host };
        let mut selection = Selection::spanning(catalog, "pml", span)?;
        for (index, candidate) in selection.running() {
            if failed.contains(&format!("pml {}", candidate.name)) {
                selection.drop_out(index, FAILED.into());
            }
        }
        let running = selection.running();
        let (table, instance) =
            selection.open_best::<PmlRef>(|candidate| match candidate.uses_btl {
                true => process.transports.open(catalog, process.surroundings()),
                false => Ok(()),
            })?;
        // A PML that has stepped aside here is a suspect too: it may not have on other hosts.
        let suspect = match &running[..] {
            [(_, best), _, ..]
                if best.has_needs && !best.uses_btl && process.launcher.job().hosts > 1 =>
            {
                Some(format!("pml {}", best.name))
            }
            _ => process.transports.suspect().map(|name| format!("btl {name}")),
        };
        if let Some(suspect) =
            suspect.filter(|_| process.launcher.job().rank == 0 && !patience.is_zero())
        {
            process.directory.publish(SUSPECT, suspect.as_bytes());
        }
        Ok(Self { selection, messenger: Messenger { table, instance }, catalog, process, patience })
    }

    /// Exchanges cards, until they are those of components that can carry the job. `terms` says
    /// what goes on them for a choice of PML.
    pub fn settle(&mut self, terms: impl Fn(&Selection) -> Terms) -> Result<Terms, String> {
        let (directory, mut failed, mut faults) = (&self.process.directory, Vec::new(), Vec::new());
        let exchange = |selection: &Selection| {
            let terms = terms(selection);
            terms.publish(directory);
            directory.exchange().map(|()| terms)
        };
        let mut terms = exchange(&self.selection)?;
        while let Some(suspect) = directory.lookup(Peer(0), SUSPECT)? {
            let suspect = String::from_utf8_lossy(&suspect).into_owned();
            let node = self.test(&suspect);
            let silent = node.as_ref().and_then(Node::silent_child);
            let has_passed = directory.verdict_of_rank_0(node.is_some() && silent.is_none())?;
            let cause = self.process.failures.at_start.take();
            if has_passed {
                cause.map_or(Ok(()), Err)?;
                break;
            }
            faults.extend(silent.map(|peer| {
                let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
                format!("{suspect} brought no answer from {}{cause}", directory.describe(peer))
            }));
            self.close(&suspect, &Vec::from_iter(node.iter().flat_map(Node::neighbours)));
            failed.push(suspect);
            *self = Self::open_without(&failed, self.catalog, self.process, self.patience)?;
            terms = exchange(&self.selection)?;
        }
        if !faults.is_empty() && self.process.launcher.job().rank == 0 {
            report::warn(&format!(
                "{}. The job falls back on the next transport, which may be slower. Check the \
                 cables and the choice of ports, or raise mpi_fabric_timeout, which is {:?}",
                faults.join(", and "),
                self.patience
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
        let (process, patience) = (self.process, self.patience);
        if let Some(name) = suspect.strip_prefix("btl ") {
            let (number, btl) = process.transports.named(name)?;
            // SAFETY: the handle is the core's own.
            let host = unsafe { Host::from_raw(services::handle_for(self.catalog, "pml", "test")) };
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
            suspect.strip_prefix("btl ").and_then(|it| process.transports.remove(it, FAILED))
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
        process.failures.at_start.take();
        process.directory.withdraw(&suspect.replace(' ', "_"));
        process.directory.withdraw(SUSPECT);
    }
}

fn until_closed(mut close: impl FnMut() -> Outcome) {
    let start = Instant::now();
    while close() == Outcome::PENDING && start.elapsed() < CLOSING_TIME {
        std::thread::sleep(Duration::from_millis(1));
    }
}
