//! Which components of a framework the user's selection leaves in the running.

use crate::lists::is_lenient;
use crate::{Catalog, Component, Error, Reach, Served};
use mca_params::{Param, Selection};
use std::cmp::Reverse;
use std::path::PathBuf;
use tutti_abi::MemoryKind;

/// A component, and how it stands before it is loaded.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub name: String,
    pub path: PathBuf,
    pub priority: i64,
    pub reach: Reach,
    pub uses_btl: bool,
    pub parts_from_all: bool,
    pub allows_channels: bool,
    pub serves: Vec<Served>,
    pub accepts_memory: Vec<MemoryKind>,
    /// Whether it has preconditions, which hosts may differ in meeting.
    pub has_needs: bool,
    /// It is in an include list.
    pub named: bool,
    /// That list is for this job alone, so that a failure to open is an error.
    pub required: bool,
    /// Why it is not to be loaded.
    pub ruled_out: Option<String>,
}

impl Catalog {
    /// Every component of `framework`, by falling priority and then by name, for a job whose ranks
    /// are as far apart as `span`. It is an error if the user's list cannot be met here.
    pub fn candidates(&self, framework: &str, span: Reach) -> Result<Vec<Candidate>, Error> {
        self.check_usable(framework)?;
        let (param, selection) = self.selection(framework)?;
        let btl_param = self.selection("btl")?.0;
        let must_use_btl =
            framework == "pml" && selection.included().is_empty() && self.has_chosen_btls(span)?;

        let mut candidates = Vec::new();
        for component in self.components_of(framework) {
            let Component { name, path, reach, uses_btl, .. } = component;
            let naming = selection.included().contains(name).then_some(param);
            let naming = naming.or_else(|| component.naming(self));
            let is_allowed = naming.is_some() || selection.allows(name);
            let ruled_out = if !is_allowed && !self.is_implied(component, &selection) {
                Some(format!("excluded by {}", param.describe()))
            } else if must_use_btl && !uses_btl {
                Some(format!("uses no BTL, so would ignore {}", btl_param.describe()))
            } else if let Some(reason) =
                component.reluctance(self).filter(|_| !self.is_named(framework, name))
            {
                Some(reason)
            } else {
                component.unmet_need(self).map(|need| match naming {
                    Some(list) => format!("listed in {}, but {need}", list.source),
                    None => need,
                })
            };
            candidates.push(Candidate {
                name: name.clone(),
                path: path.clone(),
                priority: self.priority(component),
                reach: *reach,
                uses_btl: *uses_btl,
                allows_channels: component.allows_channels,
                parts_from_all: component.parts_from_all,
                serves: component.serves.clone(),
                accepts_memory: component.accepts_memory.clone(),
                has_needs: !component.needs.is_empty(),
                named: naming.is_some(),
                required: naming.is_some_and(|list| !is_lenient(list)),
                ruled_out,
            });
        }
        candidates.sort_by_key(|candidate| (Reverse(candidate.priority), candidate.name.clone()));
        Ok(candidates)
    }

    /// A list of BCOLs to use says nothing of special teams, unless it has a specialist for them.
    /// Otherwise `basic` alone would mean no hierarchy and no inter-communicators.
    fn is_implied(&self, component: &Component, selection: &Selection) -> bool {
        let replaces_it = |other: &Component| {
            other.is_specialist()
                && selection.included().contains(&other.name)
                && other.serves.iter().any(|teams| component.serves.contains(teams))
        };
        component.is_specialist()
            && !selection.included().is_empty()
            && !self.components_of(&component.framework).any(replaces_it)
    }

    /// Whether `btl` is a choice of transports, which a PML with its own would ignore. A list of
    /// `self` alone, or one in a file that cannot carry the job, only keeps the other BTLs closed.
    fn has_chosen_btls(&self, span: Reach) -> Result<bool, Error> {
        let (param, selection) = self.selection("btl")?;
        let least = if is_lenient(param) { span.max(Reach::Host) } else { Reach::Host };
        let carries = |btl: &Component| {
            btl.reach >= least && (!is_lenient(param) || btl.unmet_need(self).is_none())
        };
        Ok(!selection.included().is_empty() && self.allowed("btl").any(carries))
    }

    /// Whether the user has listed the component among those to use. A file with `btl = self`, as
    /// Mellanox ships it, is as good as naming the PMLs that have transports of their own.
    pub fn is_named(&self, framework: &str, name: &str) -> bool {
        let Ok((_, list)) = self.selection(framework) else { return false };
        if framework != "pml" || !list.included().is_empty() {
            let is_it = |it: &Component| it.name == name && it.naming(self).is_some();
            return list.included().iter().any(|it| it == name)
                || self.components_of(framework).any(is_it);
        }
        let is_only_self = |(param, btls): (&Param, Selection)| {
            let reaches_itself = |name: &String| {
                self.components_of("btl").any(|btl| btl.name == *name && btl.reach == Reach::Itself)
            };
            is_lenient(param) && matches!(btls.included(), [only] if reaches_itself(only))
        };
        self.selection("btl").is_ok_and(is_only_self)
            && self.allowed("pml").any(|pml| pml.name == name && !pml.uses_btl)
    }

    /// The value of the component's `_priority`.
    pub fn priority(&self, component: &Component) -> i64 {
        let name = format!("{}_{}_priority", component.framework, component.name);
        self.registry.get(&name).and_then(|param| param.value.parse().ok()).unwrap_or(0)
    }

    pub fn components_of(&self, framework: &str) -> impl Iterator<Item = &Component> {
        self.components.iter().filter(move |component| component.framework == framework)
    }

    pub(crate) fn selection(&self, framework: &str) -> Result<(&Param, Selection), Error> {
        let param = self.registry.get(framework).ok_or(Error::NoSuchFramework(framework.into()))?;
        // The value is canonical, so it parses.
        Ok((param, Selection::parse(&param.value).unwrap_or_default()))
    }
}
