//! Choosing among a framework's components, and remembering why.

mod loader;

pub use loader::Root;

use crate::error::{Error, Result};
use crate::report::{self, log};
use tutti_abi::raw::{HostHandle, Instance};
use tutti_catalog::{Candidate, Catalog, Reach};

/// Gives components their way to the core's services, on one channel.
pub trait Hosting {
    fn catalog(&self) -> &'static Catalog;
    fn handle_for(&'static self, framework: &str, name: &str) -> HostHandle;
}

/// A framework's candidates, by falling priority, and what has become of each.
pub struct Selection {
    pub catalog: &'static Catalog,
    hosting: &'static dyn Hosting,
    pub framework: &'static str,
    pub entrants: Vec<Entrant>,
    /// Names in the user's list that are not installed, each with the words for that.
    pub absentees: Vec<(String, String)>,
}

pub struct Entrant {
    pub candidate: Candidate,
    /// Why it is not open. `None` for one that is open, or still in the running.
    pub lost: Option<String>,
}

impl Selection {
    pub fn of(hosting: &'static dyn Hosting, framework: &'static str) -> Result<Self> {
        Self::spanning(hosting, framework, Reach::Network)
    }

    /// For a job whose ranks are as far apart as `span`.
    pub fn spanning(
        hosting: &'static dyn Hosting,
        framework: &'static str,
        span: Reach,
    ) -> Result<Self> {
        let catalog = hosting.catalog();
        let candidates = catalog.candidates(framework, span)?;
        let entrants = candidates.into_iter().map(|candidate| Entrant { candidate, lost: None });
        let absentees = catalog.absentees(framework);
        let mut selection =
            Self { catalog, hosting, framework, entrants: entrants.collect(), absentees };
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

    /// Whether each that has not lost can be opened once for every channel.
    pub fn allows_channels(&self) -> bool {
        self.entrants.iter().all(|each| each.lost.is_some() || each.candidate.allows_channels)
    }

    /// Once the framework has been opened.
    pub fn is_open(&self, name: &str) -> bool {
        self.entrants.iter().any(|each| each.candidate.name == name && each.lost.is_none())
    }

    /// Opens the first candidate that can run, calling `prepare` before each attempt.
    pub fn open_best<R: Root>(
        &mut self,
        mut prepare: impl FnMut(&Candidate) -> Result<()>,
    ) -> Result<(R, Instance)> {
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
    pub fn open<R: Root>(&mut self, index: usize) -> Result<Option<(R, Instance)>> {
        let Some(table) = self.load::<R>(index)? else { return Ok(None) };
        let Candidate { name, priority, .. } = &self.entrants[index].candidate;
        match table.open_with(self.hosting.handle_for(self.framework, name)) {
            Ok(instance) => {
                self.log(format_args!("opened {name}, priority {priority}"));
                Ok(Some((table, instance)))
            }
            Err(reason) => self.cannot_run(index, reason).map(|()| None),
        }
    }

    /// For a candidate that is opened only when it is first needed, and cannot step aside by then.
    pub fn open_late<R: Root>(
        &self,
        candidate: &Candidate,
        hosting: &'static dyn Hosting,
    ) -> Result<(R, Instance)> {
        let (framework, Candidate { name, path, priority, .. }) = (self.framework, candidate);
        let opened = loader::load::<R>(path)
            .and_then(|table| Ok((table, table.open_with(hosting.handle_for(framework, name))?)));
        let opened = opened.map_err(|why| Error::CannotRunLate {
            framework,
            name: name.clone(),
            why: why.into(),
        })?;
        self.log(format_args!("opened {name}, priority {priority}"));
        Ok(opened)
    }

    pub fn load<R: Root>(&mut self, index: usize) -> Result<Option<R>> {
        match loader::load(&self.entrants[index].candidate.path) {
            Ok(table) => Ok(Some(table)),
            Err(reason) => self.cannot_run(index, reason).map(|()| None),
        }
    }

    pub fn none_can_run(&self) -> Error {
        let losers = self.losers().map(|(name, why)| (name.into(), why.into())).collect();
        Error::NoneCanRun { framework: self.framework, losers }
    }

    /// Each loser's name and reason.
    pub fn losers(&self) -> impl Iterator<Item = (&str, &str)> {
        let lost = self
            .entrants
            .iter()
            .filter_map(|each| Some((&*each.candidate.name, each.lost.as_deref()?)));
        lost.chain(self.absentees.iter().map(|(name, why)| (&**name, &**why)))
    }

    fn cannot_run(&mut self, index: usize, reason: Error) -> Result<()> {
        let Candidate { name, named, required, .. } = &self.entrants[index].candidate;
        if *required {
            let (framework, name) = (self.framework, name.clone());
            return Err(Error::RequiredCannotRun { framework, name, why: reason.into() });
        }
        let list = self.catalog.param(self.framework).filter(|_| *named);
        let lead = list.map(|list| format!("listed in {}, but cannot run: ", list.source));
        self.drop_out(index, lead.unwrap_or_default() + &reason.to_string());
        Ok(())
    }

    pub fn drop_out(&mut self, index: usize, reason: String) {
        self.log(format_args!("left out {}: {reason}", self.entrants[index].candidate.name));
        self.entrants[index].lost = Some(reason);
    }

    fn log(&self, line: std::fmt::Arguments<'_>) {
        if report::verbosity(self.catalog, self.framework) >= log::SELECTION {
            log::line(self.framework, &line.to_string());
        }
    }
}
