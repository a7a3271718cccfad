//! Which components of a framework the user's selection leaves in the running.

use crate::{Catalog, Component, Error, Reach};
use mca_params::{Param, Selection, nearest};
use std::cmp::Reverse;
use std::path::PathBuf;

/// A component, and how it stands before it is loaded.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub name: String,
    pub path: PathBuf,
    pub priority: i64,
    pub reach: Reach,
    pub uses_btl: bool,
    pub parts_from_all: bool,
    /// Whether it has preconditions, which hosts may differ in meeting.
    pub has_needs: bool,
    /// It is in an include list, so that its failure to open is an error.
    pub named: bool,
    /// Why it is not to be loaded.
    pub ruled_out: Option<String>,
}

impl Catalog {
    /// Every component of `framework`, by falling priority and then by name. It is an error if the
    /// user named one that is not installed or cannot run here.
    pub fn candidates(&self, framework: &str) -> Result<Vec<Candidate>, Error> {
        self.check_usable(framework)?;
        let (param, selection) = self.selection(framework)?;
        // Otherwise a PML with transports of its own would ignore the user's choice of BTLs.
        let (btl_param, btls) = self.selection("btl")?;
        let must_use_btl =
            framework == "pml" && selection.included().is_empty() && !btls.included().is_empty();

        let mut candidates = Vec::new();
        for component in self.components_of(framework) {
            let Component { name, path, reach, uses_btl, .. } = component;
            let named = selection.included().contains(name);
            let ruled_out = if !selection.allows(name) {
                Some(format!("excluded by {}", param.describe()))
            } else if must_use_btl && !uses_btl {
                Some(format!("uses no BTL, so would ignore {}", btl_param.describe()))
            } else if let Some(reason) = component.reluctance(self).filter(|_| !named) {
                Some(reason)
            } else {
                component.unmet_need(self)
            };
            candidates.push(Candidate {
                name: name.clone(),
                path: path.clone(),
                priority: self.priority(component),
                reach: *reach,
                uses_btl: *uses_btl,
                parts_from_all: component.parts_from_all,
                has_needs: !component.needs.is_empty(),
                named,
                ruled_out,
            });
        }
        candidates.sort_by_key(|candidate| (Reverse(candidate.priority), candidate.name.clone()));
        Ok(candidates)
    }

    /// Checks that each component that the user named can run here, and probes for no other.
    pub fn check_usable(&self, framework: &str) -> Result<(), Error> {
        self.check_installed(framework)?;
        let (param, selection) = self.selection(framework)?;
        let mut named =
            self.components_of(framework).filter(|c| selection.included().contains(&c.name));
        named.try_for_each(|component| match component.unmet_need(self) {
            Some(need) => Err(unusable(param, &component.name, format!("it {need}"))),
            None => Ok(()),
        })
    }

    /// Checks that each component that the user named is installed, whatever the hardware.
    pub fn check_installed(&self, framework: &str) -> Result<(), Error> {
        let (param, selection) = self.selection(framework)?;
        let mut installed: Vec<_> =
            self.components_of(framework).map(|c| c.name.as_str()).collect();
        let Some(name) =
            selection.included().iter().find(|name| !installed.contains(&name.as_str()))
        else {
            return Ok(());
        };
        let identity = Some((framework.to_owned(), name.clone()));
        if let Some(skipped) = self.skipped.iter().find(|skipped| skipped.identity == identity) {
            let reason = format!("{}: {}", skipped.path.display(), skipped.reason);
            return Err(unusable(param, name, reason));
        }
        installed.sort_unstable();
        Err(Error::NoSuchComponent {
            setting: param.describe(),
            framework: framework.into(),
            name: name.clone(),
            guess: nearest(&name.to_ascii_lowercase(), installed.iter().copied()).map(String::from),
            installed: if installed.is_empty() { "none".into() } else { installed.join(", ") },
        })
    }

    /// Whether the user has listed the component among those to use.
    pub fn is_named(&self, framework: &str, name: &str) -> bool {
        self.selection(framework).is_ok_and(|(_, it)| it.included().iter().any(|it| it == name))
    }

    /// The value of the component's `_priority`.
    pub fn priority(&self, component: &Component) -> i64 {
        let name = format!("{}_{}_priority", component.framework, component.name);
        self.registry.get(&name).and_then(|param| param.value.parse().ok()).unwrap_or(0)
    }

    fn components_of(&self, framework: &str) -> impl Iterator<Item = &Component> {
        self.components.iter().filter(move |component| component.framework == framework)
    }

    fn selection(&self, framework: &str) -> Result<(&Param, Selection), Error> {
        let param = self.registry.get(framework).ok_or(Error::NoSuchFramework(framework.into()))?;
        // The value is canonical, so it parses.
        Ok((param, Selection::parse(&param.value).unwrap_or_default()))
    }
}

fn unusable(param: &Param, name: &str, reason: String) -> Error {
    Error::Unusable { setting: param.describe(), name: name.into(), reason }
}
