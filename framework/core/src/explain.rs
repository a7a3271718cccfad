//! `mpiexec --explain`: what was chosen, and why the others lost.

use crate::messaging::Transports;
use crate::process::Process;
use crate::select::Selection;
use crate::team::Team;
use std::collections::BTreeSet;
use std::fmt::Write;
use tutti_abi::Peer;
use tutti_catalog::{Catalog, Source};

/// In a job of more ranks, one stands for each other host, and for no more hosts than this.
const MOST_SURVEYED: u32 = 1024;

pub struct Choices<'a> {
    pub catalog: &'a Catalog,
    pub process: &'a Process,
    pub transports: &'a Transports,
    pub channels: usize,
    pub pmi: &'a Selection,
    pub pml: &'a Selection,
    pub bcol: &'a Selection,
    pub world: &'a Team,
}

impl Choices<'_> {
    pub fn report(&self) -> String {
        let job = self.process.launcher.job();
        let mut text = format!(
            "tutti: choices for {} rank(s) on {} host(s), as rank 0 sees them\n",
            job.size, job.hosts
        );
        for single in [self.pmi, self.pml] {
            let winner = |(_, each): (_, tutti_catalog::Candidate)| {
                format!("{} (priority {})", each.name, each.priority)
            };
            section(&mut text, single, single.running().into_iter().map(winner).collect());
        }
        match self.transports.selection() {
            Some(btl) => section(&mut text, &btl, self.routes(&btl, job.size)),
            None => text += "  btl   none: this pml uses no BTL\n",
        }
        section(&mut text, self.bcol, self.world.explain());
        if self.channels > 1 {
            let _ = writeln!(
                text,
                "  {} channels, for threads on different communicators",
                self.channels
            );
        }
        let set = self.catalog.params().iter().filter(|param| param.source != Source::Default);
        for (index, param) in set.filter(|param| param.name != "mpi_explain").enumerate() {
            let _ =
                writeln!(text, "  {:<6}{}", if index == 0 { "set" } else { "" }, param.describe());
        }
        for (path, reason) in self.catalog.skipped() {
            let _ = writeln!(text, "  skipped {}: {reason}", path.display());
        }
        text
    }

    fn routes(&self, btl: &Selection, ranks: u32) -> Vec<String> {
        let mut ways: Vec<(String, Vec<u32>)> = Vec::new();
        let mut refused = Vec::new();
        let is_summary = ranks > MOST_SURVEYED;
        let surveyed = match is_summary {
            false => (0..ranks).collect(),
            true => {
                let others = self.process.launcher.first_ranks().into_iter().skip(1);
                let others = others.take(MOST_SURVEYED as usize);
                BTreeSet::from_iter(others.chain(self.process.host_ranks().iter().copied()))
            }
        };
        for rank in surveyed {
            let (refusals, route) = self.transports.survey(Peer(rank));
            refused.extend(refusals);
            let name = route.map_or_else(|| "nothing".into(), |(name, _)| name);
            match ways.iter_mut().find(|(known, _)| *known == name) {
                Some((_, ranks)) => ranks.push(rank),
                None => ways.push((name, vec![rank])),
            }
        }
        let unused = btl.running().into_iter().map(|(_, candidate)| candidate.name);
        let unused = unused.filter(|name| ways.iter().all(|(used, _)| used != name)).map(|name| {
            let refusal = refused.iter().find(|(refuser, _)| *refuser == name);
            format!("not {name}: {}", refusal.map_or("lower priority", |(_, reason)| reason))
        });
        let used = ways.iter().map(|(name, ranks)| {
            let is_here = |rank: &u32| !is_summary || self.process.host_ranks().contains(rank);
            let (here, elsewhere): (Vec<u32>, Vec<u32>) = ranks.iter().copied().partition(is_here);
            let plural = if here.len() > 1 { "s" } else { "" };
            let here = (!here.is_empty()).then(|| format!("rank{plural} {}", ranges(&here)));
            let hosts = Some(elsewhere.len()).filter(|&hosts| hosts > 0);
            let hosts = hosts.map(|hosts| format!("the first rank of {hosts} other host(s)"));
            format!("{name} to {}", Vec::from_iter(here.into_iter().chain(hosts)).join(", and "))
        });
        used.chain(unused).collect()
    }
}

fn section(text: &mut String, selection: &Selection, chosen: Vec<String>) {
    let losers = selection.losers().map(|(name, reason)| format!("not {name}: {reason}"));
    for (index, line) in chosen.into_iter().chain(losers).enumerate() {
        let _ = writeln!(text, "  {:<6}{line}", if index == 0 { selection.framework } else { "" });
    }
}

/// As in "1-3, 8".
fn ranges(ranks: &[u32]) -> String {
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    ranks.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(", ")
}
