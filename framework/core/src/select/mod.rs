//! Choosing among a framework's components, and remembering why.

mod agreement;
mod fabric_test;
mod loader;
mod messaging;
mod transports;

pub use agreement::Terms;
pub use messaging::Messaging;
pub use transports::Transports;

use crate::report::{self, log};
use crate::services;
use loader::Root;
use tutti_abi::raw::Instance;
use tutti_catalog::{Candidate, Catalog, Reach};

/// A framework's candidates, by falling priority, and what has become of each.
pub struct Selection {
    catalog: &'static Catalog,
    pub framework: &'static str,
    pub entrants: Vec<Entrant>,
    /// Names in the user's list that are not installed, each with the words for that.
    absentees: Vec<(String, String)>,
}

pub struct Entrant {
    pub candidate: Candidate,
    /// Why it is not open. `None` for one that is open, or still in the running.
    pub lost: Option<String>,
}

impl Selection {
    pub fn of(catalog: &'static Catalog, framework: &'static str) -> Result<Self, String> {
        Self::spanning(catalog, framework, Reach::Network)
    }

    /// For a job whose ranks are as far apart as `span`.
    pub fn spanning(
        catalog: &'static Catalog,
        framework: &'static str,
        span: Reach,
    ) -> Result<Self, String> {
        let candidates = catalog.candidates(framework, span).map_err(|error| error.to_string())?;
        let entrants = candidates.into_iter().map(|candidate| Entrant { candidate, lost: None });
        let absentees = catalog.absentees(framework);
        let mut selection = Self { catalog, framework, entrants: entrants.collect(), absentees };
        for index in 0..selection.entrants.len() {
            if let Some(reason) = selection.entrants[index].candidate.ruled_out.clone() {
                selection.drop_out(index, reason);
            }
        }
        for (path, reason) in catalog.skipped() {
            selection.log(format_args!("skipped {}: {reason}", path.display()));
        }
        Ok(selection)
    }

    /// The candidates that have not lost, with their places in `entrants`.
    pub fn running(&self) -> Vec<(usize, Candidate)> {
        let running = self.entrants.iter().enumerate().filter(|(_, each)| each.lost.is_none());
        running.map(|(index, each)| (index, each.candidate.clone())).collect()
    }

    /// The names of those that have not lost.
    pub fn winners(&self) -> String {
        let names: Vec<_> = self.running().into_iter().map(|(_, each)| each.name).collect();
        names.join(", ")
    }

    /// Once the framework has been opened.
    fn is_open(&self, name: &str) -> bool {
        self.entrants.iter().any(|each| each.candidate.name == name && each.lost.is_none())
    }

    /// Opens the first candidate that can run, calling `prepare` before each attempt.
    pub fn open_best<R: Root>(
        &mut self,
        mut prepare: impl FnMut(&Candidate) -> Result<(), String>,
    ) -> Result<(R, Instance), String> {
        let mut running = self.running().into_iter();
        while let Some((index, candidate)) = running.next() {
            prepare(&candidate)?;
            if let Some(opened) = self.open(index)? {
                for (index, _) in running {
                    self.drop_out(index, format!("lower priority than {}", candidate.name));
                }
                return Ok(opened);
            }
        }
        Err(self.none_can_run())
    }

    /// `None` if the candidate steps aside, which is an error if the job requires it.
    pub fn open<R: Root>(&mut self, index: usize) -> Result<Option<(R, Instance)>, String> {
        let Some(table) = self.load::<R>(index)? else { return Ok(None) };
        let Candidate { name, priority, .. } = &self.entrants[index].candidate;
        match table.open_with(services::handle_for(self.catalog, self.framework, name)) {
            Ok(instance) => {
                self.log(format_args!("opened {name}, priority {priority}"));
                Ok(Some((table, instance)))
            }
            Err(reason) => self.cannot_run(index, reason).map(|()| None),
        }
    }

    /// For a candidate that is opened only when it is first needed, and cannot step aside by then.
    pub fn open_late<R: Root>(&self, candidate: &Candidate) -> Result<(R, Instance), String> {
        let (framework, Candidate { name, path, priority, .. }) = (self.framework, candidate);
        let opened = loader::load::<R>(path).and_then(|table| {
            Ok((table, table.open_with(services::handle_for(self.catalog, framework, name))?))
        });
        let opened = opened.map_err(|reason| {
            format!(
                "{framework} {name} cannot run: {reason}. `--mca {framework} ^{name}` leaves it out"
            )
        })?;
        self.log(format_args!("opened {name}, priority {priority}"));
        Ok(opened)
    }

    fn load<R: Root>(&mut self, index: usize) -> Result<Option<R>, String> {
        match loader::load(&self.entrants[index].candidate.path) {
            Ok(table) => Ok(Some(table)),
            Err(reason) => self.cannot_run(index, reason).map(|()| None),
        }
    }

    pub fn none_can_run(&self) -> String {
        let framework = self.framework;
        let reasons: String =
            self.losers().map(|(name, why)| format!("\n  {name}: {why}")).collect();
        format!(
            "no {framework} component can run. `tutti info` shows what is installed, and \
             mca_base_component_path says where to look{reasons}"
        )
    }

    /// Each loser's name and reason.
    pub fn losers(&self) -> impl Iterator<Item = (&str, &str)> {
        let lost = self
            .entrants
            .iter()
            .filter_map(|each| Some((&*each.candidate.name, each.lost.as_deref()?)));
        lost.chain(self.absentees.iter().map(|(name, why)| (&**name, &**why)))
    }

    fn cannot_run(&mut self, index: usize, reason: String) -> Result<(), String> {
        let Candidate { name, named, required, .. } = &self.entrants[index].candidate;
        if *required {
            return Err(format!(
                "{} {name} was asked for, but cannot run: {reason}",
                self.framework
            ));
        }
        let list = self.catalog.param(self.framework).filter(|_| *named);
        let lead = list.map(|list| format!("listed in {}, but cannot run: ", list.source));
        self.drop_out(index, lead.unwrap_or_default() + &reason);
        Ok(())
    }

    fn drop_out(&mut self, index: usize, reason: String) {
        self.log(format_args!("left out {}: {reason}", self.entrants[index].candidate.name));
        self.entrants[index].lost = Some(reason);
    }

    fn log(&self, line: std::fmt::Arguments<'_>) {
        if report::verbosity(self.catalog, self.framework) >= log::SELECTION {
            log::line(self.framework, &line.to_string());
        }
    }
}
