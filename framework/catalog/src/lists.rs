//! Whether a framework's list of components can be met.
//!
//! A file serves many kinds of host, so its list may name components that this one lacks. A list in
//! the environment or on the command line is for one job, which must get all that it names.

use crate::{Catalog, Component, Error, FRAMEWORKS, Reach};
use mca_params::{Notice, OPEN_MPI_USER_FILE, Param, Selection, Setting, Source};
use mca_params::{is_open_mpi_component, nearest};

/// Whether a list may name components that are not here.
pub(crate) fn is_lenient(list: &Param) -> bool {
    matches!(list.source, Source::File { .. })
}

impl Catalog {
    /// Checks that the list leaves components that can run here, and probes for no other.
    pub fn check_usable(&self, framework: &str) -> Result<(), Error> {
        self.check_installed(framework)?;
        let (param, selection) = self.selection(framework)?;
        let list_of = |it: &Component| {
            selection.included().contains(&it.name).then_some(param).or(it.naming(self))
        };
        let named = self.components_of(framework).filter_map(|it| Some((it, list_of(it)?)));
        let needs = Vec::from_iter(named.map(|(it, list)| Some((it, list, it.unmet_need(self)?))));
        match needs.iter().flatten().next() {
            Some((_, list, _))
                if is_lenient(list)
                    && (list.name != param.name || needs.iter().any(Option::is_none)) =>
            {
                Ok(())
            }
            Some((component, list, need)) => {
                Err(unusable(list, &component.name, format!("it {need}")))
            }
            None => Ok(()),
        }
    }

    /// Checks that the list leaves components that are installed, whatever the hardware.
    pub fn check_installed(&self, framework: &str) -> Result<(), Error> {
        let (param, selection) = self.selection(framework)?;
        // A job can do without these, and Open MPI's `null` is the way to say so.
        let is_optional = framework == "accelerator";
        let is_any_left = is_optional || self.allowed(framework).next().is_some();
        let is_missed = |name: &String| !(is_optional && is_open_mpi_component(framework, name));
        for name in self.absent(framework).into_iter().filter(is_missed) {
            let identity = Some((framework.to_owned(), name.clone()));
            if let Some(skipped) = self.skipped.iter().find(|it| it.identity == identity) {
                let reason = format!("{}: {}", skipped.path.display(), skipped.reason);
                return Err(unusable(param, &name, reason));
            }
            if !is_lenient(param) || !is_any_left || self.meant_by(framework, &name).is_some() {
                return Err(self.no_such_component(param, name));
            }
        }
        if selection.negated && !is_any_left {
            return Err(Error::TooFew {
                setting: param.describe(),
                lack: format!("no {framework} component"),
            });
        }
        Ok(())
    }

    /// Checks what a job may find out only when it runs: that it can send, and has every collective.
    /// A name that neither Tutti nor Open MPI has must be installed.
    pub fn check_sufficient(&self) -> Result<(), Error> {
        for (framework, _) in FRAMEWORKS {
            self.check_installed(framework)?;
            let mut absent = self.absent(framework).into_iter();
            if let Some(name) = absent.find(|name| !is_open_mpi_component(framework, name)) {
                return Err(self.no_such_component(self.selection(framework)?.0, name));
            }
        }
        let too_few = |framework, lack| {
            Err(Error::TooFew { setting: self.selection(framework)?.0.describe(), lack })
        };
        if self.allowed("bcol").all(|bcol| bcol.is_partial) {
            return too_few("bcol", "no component that offers every collective".into());
        }
        if self.allowed("btl").all(|btl| btl.reach == Reach::Itself)
            && self.allowed("pml").all(|pml| pml.uses_btl || !self.is_named("pml", &pml.name))
        {
            let pml = self.selection("pml")?.0.describe();
            return too_few("btl", format!("no transport between two ranks, with {pml}"));
        }
        Ok(())
    }

    /// The names in the list that are not installed, each with the words for that.
    pub fn absentees(&self, framework: &str) -> Vec<(String, String)> {
        let with_reason = |name| {
            let place = &self.registry.get(framework)?.source;
            Some((name, format!("listed in {place}, but not installed")))
        };
        self.absent(framework).into_iter().filter_map(with_reason).collect()
    }

    fn absent(&self, framework: &str) -> Vec<String> {
        let Ok((_, selection)) = self.selection(framework) else { return Vec::new() };
        let is_absent = |name: &&String| self.components_of(framework).all(|it| it.name != **name);
        selection.included().iter().filter(is_absent).cloned().collect()
    }

    /// The components that the framework's list leaves in.
    pub fn allowed(&self, framework: &str) -> impl Iterator<Item = &Component> {
        let selection = self.selection(framework).map(|it| it.1).unwrap_or_default();
        self.components_of(framework).filter(move |component| selection.allows(&component.name))
    }

    /// The component that `name` is likely a slip for.
    fn meant_by<'a>(&'a self, framework: &'a str, name: &str) -> Option<&'a str> {
        let components = self.components_of(framework);
        let names = components.flat_map(|it| it.aliases.iter().chain([&it.name])).map(|it| &**it);
        nearest(&name.to_ascii_lowercase(), names)
            .filter(|_| !is_open_mpi_component(framework, name))
    }

    fn no_such_component(&self, list: &Param, name: String) -> Error {
        let framework = &list.name;
        let mut installed = Vec::from_iter(self.components_of(framework).map(|it| &*it.name));
        installed.sort_unstable();
        let hint = match self.meant_by(framework, &name) {
            Some(guess) => format!("; did you mean {guess}?"),
            None if is_open_mpi_component(framework, &name) => {
                " in this Tutti, though Open MPI has one; leave it out.".into()
            }
            None => ".".into(),
        };
        let installed = if installed.is_empty() { "none".into() } else { installed.join(", ") };
        Error::NoSuchComponent {
            setting: list.describe(),
            framework: framework.clone(),
            name,
            hint,
            installed,
        }
    }
}

/// Open MPI's own user file is read unasked, so a list in it that names only components of Open
/// MPI's stops no job. Returns the notice with which `setting` is then passed over.
pub(crate) fn meant_for_open_mpi(setting: &Setting, installed: &[Component]) -> Option<Notice> {
    let Setting { name: framework, value, source } = setting;
    if !matches!(source, Source::File { path, .. } if path.ends_with(OPEN_MPI_USER_FILE)) {
        return None;
    }
    let is_foreign = |name: &String| {
        let has_it = |it: &Component| it.name == *name || it.aliases.contains(name);
        is_open_mpi_component(framework, name)
            && !installed.iter().any(|it| it.framework == *framework && has_it(it))
    };
    let selection = Selection::parse(value).ok().filter(|it| !it.included().is_empty())?;
    let message = format!("{framework} = {selection} names only components of Open MPI's: ignored");
    selection.included().iter().all(is_foreign).then(|| Notice::warning(source, message))
}

fn unusable(param: &Param, name: &str, reason: String) -> Error {
    Error::Unusable { setting: param.describe(), name: name.into(), reason }
}
