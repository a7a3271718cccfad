//! A component, as its manifest describes it.

use crate::need::{self, Need};
use crate::{FRAMEWORKS, elf};
use mca_params::{Group, Registry, Source};
use std::path::{Path, PathBuf};
use tutti_abi::{INTERFACE_VERSION, MemoryKind};

/// The farthest peers that a BTL reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Itself,
    Host,
    Network,
}

/// The teams that a BCOL is offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Served {
    Intra,
    /// Those of [`Self::Intra`] that span hosts.
    SeveralHosts,
    Inter,
    Neighbors,
    Group,
}

impl Served {
    /// `None` for a kind that only a later Tutti has.
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "intra" => Self::Intra,
            "several_hosts" => Self::SeveralHosts,
            "inter" => Self::Inter,
            "neighbors" => Self::Neighbors,
            "group" => Self::Group,
            _ => return None,
        })
    }
}

/// An installed component.
#[derive(Clone, Debug)]
pub struct Component {
    pub framework: String,
    pub name: String,
    pub path: PathBuf,
    pub version: String,
    /// The version of the interface that it was built for.
    pub interface: String,
    pub about: String,
    pub aliases: Vec<String>,
    pub reach: Reach,
    pub uses_btl: bool,
    pub parts_from_all: bool,
    /// Whether several instances can be open, and in calls, at once.
    pub allows_channels: bool,
    pub serves: Vec<Served>,
    /// The kinds of memory, besides ordinary memory, that it reduces where they lie.
    pub accepts_memory: Vec<MemoryKind>,
    /// A BCOL that leaves some collectives to others.
    pub(crate) is_partial: bool,
    pub(crate) needs: Vec<Need>,
    manifest: String,
}

/// A library that is not a usable component.
#[derive(Clone, Debug)]
pub(crate) struct Skipped {
    pub path: PathBuf,
    pub reason: String,
    /// The framework and the name of the component that it seems meant to be.
    pub identity: Option<(String, String)>,
}

impl Skipped {
    /// For a library whose manifest does not say what it is: its file name may.
    fn nameless(path: &Path, reason: String) -> Self {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().replace('-', "_");
        let identity = FRAMEWORKS.iter().find_map(|&(framework, _)| {
            let (_, name) = stem.split_once(&format!("{framework}_"))?;
            Some((framework.to_owned(), name.to_owned()))
        });
        Self { path: path.into(), reason, identity }
    }
}

/// The values of `key` among the facts that precede a manifest's parameters.
fn facts<'a>(manifest: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let head = manifest.lines().take_while(|line| !line.starts_with("param "));
    head.filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
}

impl Component {
    /// The component in the library at `path`, or why it is none.
    pub fn in_library(path: &Path) -> Result<Self, String> {
        Self::read(path).map_err(|skipped| skipped.reason)
    }

    pub(crate) fn read(path: &Path) -> Result<Self, Skipped> {
        let manifest =
            elf::read_manifest(path).map_err(|why| Skipped::nameless(path, why.to_string()))?;
        let all = |key| facts(&manifest, key).map(String::from).collect::<Vec<_>>().into_iter();
        let one = |key| all(key).next().unwrap_or_default();
        if one("tutti-manifest") != "1" || one("name").is_empty() {
            let reason = "its manifest is in a form that this Tutti cannot read".into();
            return Err(Skipped::nameless(path, reason));
        }
        let component = Self {
            framework: one("framework"),
            name: one("name"),
            path: path.into(),
            version: one("version"),
            interface: one("interface"),
            about: one("about"),
            aliases: all("alias").collect(),
            reach: match one("reach").as_str() {
                "self" => Reach::Itself,
                "host" => Reach::Host,
                _ => Reach::Network,
            },
            uses_btl: all("uses").any(|used| used == "btl"),
            allows_channels: one("channels") == "true",
            parts_from_all: one("parts_from_all") == "true",
            serves: match all("serves").len() {
                0 => vec![Served::Intra],
                _ => all("serves").filter_map(|name| Served::named(&name)).collect(),
            },
            accepts_memory: (0..)
                .zip(MemoryKind::NAMES)
                .filter(|(_, name)| all("accepts_memory").any(|accepted| accepted == **name))
                .map(|(number, _)| MemoryKind(number))
                .collect(),
            is_partial: one("partial") == "true",
            needs: (all("needs_env").map(Need::Variable))
                .chain(all("needs_path").map(Need::Path))
                .chain(all("needs_library").map(Need::Library))
                .chain(all("needs_library_in").map(|param| {
                    Need::LibraryIn(format!("{}_{}_{param}", one("framework"), one("name")))
                }))
                .collect(),
            manifest,
        };
        let Self { interface, framework, .. } = &component;
        if interface.split('.').next() != INTERFACE_VERSION.split('.').next() {
            return Err(component.skipped(format!(
                "it is built for interface version {interface}, and this Tutti has \
                 {INTERFACE_VERSION}; rebuild it"
            )));
        }
        if FRAMEWORKS.iter().all(|(known, _)| known != framework) {
            return Err(component.skipped(format!("this Tutti has no framework {framework}")));
        }
        Ok(component)
    }

    /// Whether it is a BCOL for special teams alone, such as those that span hosts.
    pub(crate) fn is_specialist(&self) -> bool {
        !self.serves.contains(&Served::Intra)
    }

    pub(crate) fn skipped(&self, reason: String) -> Skipped {
        let identity = Some((self.framework.clone(), self.name.clone()));
        Skipped { path: self.path.clone(), reason, identity }
    }

    /// Declares its parameters, and the priority that every component has.
    pub(crate) fn declare(&self, registry: &mut Registry) -> Result<(), Skipped> {
        let priority = facts(&self.manifest, "priority").next().unwrap_or("0");
        let synonym = if self.framework == "btl" { "synonym exclusivity\n" } else { "" };
        let manifest = format!(
            "{}\nparam priority\ntype Int\ndefault {priority}\n{synonym}\
             help Of the components that can do a job, the one of the highest priority gets it.\n",
            self.manifest
        );
        let group = Group::component(&self.framework, &self.name, &self.aliases);
        registry.declare(group, &manifest).map_err(|why| self.skipped(why.to_string()))?;
        for alias in &self.aliases {
            registry.alias_component(&self.framework, alias, &self.name);
        }
        Ok(())
    }

    /// Why its manifest says that it runs here only if the user asks for it, if it does.
    pub fn reluctance(&self, catalog: &crate::Catalog) -> Option<String> {
        let priority = format!("{}_{}_priority", self.framework, self.name);
        let is_set = catalog.registry.get(&priority).is_some_and(|it| it.source != Source::Default);
        if let Some(why) = facts(&self.manifest, "on_request").next().filter(|_| !is_set) {
            return Some(format!("runs only if named or given a priority, as {why}"));
        }
        let path = facts(&self.manifest, "volunteers_with").find(|path| !need::exists(path));
        let adapter = facts(&self.manifest, "volunteers_with_adapter").find(|makers| {
            !need::ADAPTERS.iter().any(|class| need::has_adapter(Path::new(class), makers))
        });
        let absent = path
            .map(String::from)
            .or(adapter.map(|maker| format!("{} adapter", maker.replace(',', " or "))))?;
        Some(format!("runs only if named, as there is no {absent}"))
    }

    /// The library that a process must have loaded before this accelerator is of use.
    pub fn driver(&self) -> Option<&str> {
        facts(&self.manifest, "follows_library").next()
    }

    pub fn is_driver_installed(&self) -> bool {
        self.driver().is_none_or(need::has_library)
    }

    /// What `mpi_memory_alloc_kinds` calls this accelerator's memory.
    pub fn memory_kind(&self) -> &str {
        facts(&self.manifest, "memory_kind").next().unwrap_or(&self.name)
    }

    /// The parameter of its own in which the user has named it, if any.
    pub(crate) fn naming<'a>(&self, catalog: &'a crate::Catalog) -> Option<&'a mca_params::Param> {
        let param = facts(&self.manifest, "named_in").next()?;
        let param = catalog.registry.get(&format!("{}_{}_{param}", self.framework, self.name))?;
        param.value.split(',').any(|name| name == self.name).then_some(param)
    }

    /// Why its manifest says that it cannot run on this machine, if it does.
    pub fn unmet_need(&self, catalog: &crate::Catalog) -> Option<String> {
        self.needs.iter().find_map(|need| need.unmet(catalog, &self.path))
    }
}
