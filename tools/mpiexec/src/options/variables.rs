//! The variables by which the launchers of other MPIs are told about pinning, hosts and time limits.
//!
//! Each becomes the setting that means the same here, or is reported by name.

use super::directives::switch;
use super::flags::{BIND_TO, LOGIN_PROGRAM, MAP_BY, PER_TURN};
use super::pinning::{cpu_mapping, domain, processors};
use super::{Form, Inherited, Naming, Options, count};
use crate::hosts::{self, Scheduler};
use mca_params::{Export, Group, Registry, Setting, Source, parse_duration};
use std::collections::BTreeMap;
use std::env;
use std::sync::OnceLock;
use std::time::Duration;
use tutti_catalog::{LaunchParams, PlacementParams};
use tutti_topology::cpus;

pub const UNIVERSE: &str = "MPIEXEC_UNIVERSE_SIZE";
const TIME_LIMITS: [&str; 3] = ["MPIEXEC_TIMEOUT", "I_MPI_JOB_TIMEOUT", "I_MPI_MPIEXEC_TIMEOUT"];
const OF_PRRTE: &str = "PRTE_MCA_";

/// How the names begin that concern a launcher.
const WATCHED: &[&str] = &[
    OF_PRRTE,
    "HYDRA_",
    "I_MPI_BIND_",
    "I_MPI_HYDRA_",
    "I_MPI_JOB_",
    "I_MPI_MPIEXEC_",
    "I_MPI_PERHOST",
    "I_MPI_PIN",
    "I_MPI_PORT_RANGE",
    "MPIEXEC_PORT",
    "MPIEXEC_PREFIX_",
    "MPIEXEC_TIMEOUT",
    UNIVERSE,
    "MV2_CPU_",
    "MV2_ENABLE_AFFINITY",
    "MVP_CPU_",
    "MVP_ENABLE_AFFINITY",
];

/// How those among them begin that the launchers set for their own ranks, or that only tune how
/// Hydra starts processes.
const UNWATCHED: &[&str] = &[
    "HYDRA_BSTRAP_",
    "HYDRA_IP_VERSION",
    "HYDRA_LAUNCHER_AUTOFORK",
    "HYDRA_LAUNCHER_SSH_",
    "HYDRA_LAUNCH_TYPE",
    "HYDRA_PROXY_",
    "HYDRA_USER_PROVIDED_BINDING",
    "I_MPI_BIND_WIN_ALLOCATE",
    "I_MPI_HYDRA_TOPOLIB",
    "I_MPI_HYDRA_UUID",
    "I_MPI_PIN_INFO",
    "I_MPI_PIN_MAP",
];

/// The usual name of a parameter of this launcher's that `name` is a name of.
pub fn own_parameter(name: &str) -> Option<&'static str> {
    static REGISTRY: OnceLock<Registry> = OnceLock::new();
    let registry = REGISTRY.get_or_init(|| {
        let mut registry = Registry::default();
        for manifest in [PlacementParams::MANIFEST, LaunchParams::MANIFEST] {
            // The catalog declares them too, and reports what is wrong.
            let _ = registry.declare(Group::base("launch"), manifest);
        }
        registry
    });
    registry.get(name).map(|param| param.name.as_str())
}

fn is_watched(name: &str) -> bool {
    let begins = |start: &&str| name.starts_with(start);
    match name.strip_prefix(OF_PRRTE) {
        // The rest are for `prterun`, if that starts the job.
        Some(name) => {
            ["rmaps", "hwloc", "ras", "host", "slots", "timeout"].iter().any(|it| name.contains(it))
                || own_parameter(name).is_some()
        }
        None => WATCHED.iter().any(begins) && !UNWATCHED.iter().any(begins),
    }
}

/// `None` stands for the hosts' slots.
pub fn universe(text: &str) -> Result<Option<usize>, String> {
    match &*text.to_ascii_lowercase() {
        "system" | "infinite" | "0" => Ok(None),
        _ => count(text).map(Some).map_err(|_| "give a number, SYSTEM or INFINITE".into()),
    }
}

/// The watched variables that nothing has obeyed yet.
struct Variables(BTreeMap<String, String>);

impl Variables {
    /// `exports` beat the environment.
    fn new<'a>(exports: impl Iterator<Item = &'a Export>) -> Self {
        let own = env::vars_os().filter_map(|(name, value)| {
            let name = name.into_string().ok().filter(|name| is_watched(name))?;
            Some((name, value.to_string_lossy().into_owned()))
        });
        let given = exports.filter(|export| is_watched(&export.name));
        let given = given.filter_map(|export| Some((export.name.clone(), export.value.clone()?)));
        let mut all: BTreeMap<_, _> = own.chain(given).collect();
        all.retain(|_, value| !value.is_empty());
        Self(all)
    }

    /// The first of `names` whose value `read` accepts, and the result. Others that say the same
    /// count as obeyed too.
    fn take<T>(&mut self, names: &[&str], read: impl Fn(&str) -> Option<T>) -> Option<(String, T)> {
        let (name, value, result) = names.iter().find_map(|&name| {
            let value = self.0.get(name)?;
            Some((name, value.clone(), read(value)?))
        })?;
        self.0.retain(|other, its| !names.contains(&other.as_str()) || *its != value);
        Some((name.into(), result))
    }

    fn take_text(&mut self, names: &[&str]) -> Option<(String, String)> {
        self.take(names, |value| Some(value.into()))
    }

    /// Obeys a variable that asks for what is already so.
    fn accept(&mut self, name: &str, is_so: impl Fn(&str) -> bool) {
        self.take(&[name], |value| is_so(value).then_some(()));
    }
}

impl Options {
    pub(super) fn take_variables(&mut self) -> Result<(), String> {
        let (alone, several) = match &self.programs[..] {
            [only] => (&only.exports[..], &[][..]),
            several => (&[][..], several),
        };
        let mut variables = Variables::new(self.exports.iter().chain(alone));
        let of_one = several.iter().flat_map(|program| &program.exports);
        let of_one: Vec<_> = of_one.map(|it| it.name.clone()).filter(|it| is_watched(it)).collect();
        for name in of_one {
            self.notice(format!("{name} is ignored for one program alone: give it with -genv"));
        }
        if variables.0.is_empty() {
            return Ok(());
        }
        self.take_limits(&mut variables)?;
        for name in variables.0.keys().cloned().collect::<Vec<_>>() {
            if let Some(parameter) = name.strip_prefix(OF_PRRTE).and_then(own_parameter) {
                self.set_if(parameter, variables.take_text(&[&name]));
            }
        }
        self.take_route(&mut variables);
        self.take_hosts(&mut variables);
        self.take_pinning(&mut variables);
        for (name, value) in variables.0 {
            self.notice(format!("{name}={value} is a setting of another MPI's launcher: ignored"));
        }
        Ok(())
    }

    /// A spawned job has its parents' variables, of which only these are meant for it too.
    pub fn take_inherited_limits(&mut self) -> Result<(), String> {
        self.take_limits(&mut Variables::new([].iter()))
    }

    fn take_limits(&mut self, variables: &mut Variables) -> Result<(), String> {
        while let Some((name, text)) = variables.take_text(&TIME_LIMITS) {
            let limit = if text == "-1" { Ok(Duration::ZERO) } else { parse_duration(&text) };
            let limit = limit.map_err(|why| format!("{name}={text}: {why}"))?;
            self.timeout = self.timeout.or(Some(limit).filter(|limit| !limit.is_zero()));
        }
        if let Some((name, text)) = variables.take_text(&[UNIVERSE]) {
            self.universe = universe(&text).map_err(|why| format!("{name}={text}: {why}"))?;
        }
        Ok(())
    }

    /// A variable in Open MPI's spelling or in Tutti's beats the peers', and then the first does.
    fn set_from(&mut self, variable: String, parameter: &str, value: String) {
        let exported = self.exports.iter();
        let exported =
            exported.filter_map(|it| Some((it.name.clone().into(), it.value.clone()?.into())));
        let own = mca_params::from_environment(env::vars_os().chain(exported));
        let rival = own.iter().chain(&self.settings).find_map(|setting| match &setting.source {
            Source::Environment { variable }
                if own_parameter(&setting.name).unwrap_or(&setting.name) == parameter =>
            {
                Some((variable.clone(), setting.value == value))
            }
            _ => None,
        });
        match rival {
            Some((_, true)) => {}
            Some((rival, false)) => {
                self.notice(format!("{variable} is ignored, since {rival} is set"))
            }
            None => {
                let source = Source::Environment { variable };
                self.settings.push(Setting { name: parameter.into(), value, source });
            }
        }
    }

    fn set_if(&mut self, parameter: &str, found: Option<(String, String)>) {
        if let Some((variable, value)) = found {
            self.set_from(variable, parameter, value);
        }
    }

    fn take_route(&mut self, variables: &mut Variables) {
        let means =
            variables.take_text(&["HYDRA_LAUNCHER", "HYDRA_BOOTSTRAP", "I_MPI_HYDRA_BOOTSTRAP"]);
        let programs =
            ["HYDRA_LAUNCHER_EXEC", "HYDRA_BOOTSTRAP_EXEC", "I_MPI_HYDRA_BOOTSTRAP_EXEC"];
        let arguments = ["HYDRA_LAUNCHER_EXTRA_ARGS", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"];
        // Slurm itself sets these in every job, to ask for srun.
        let is_slurm =
            |means: &str| means == "slurm" && hosts::scheduler() == Some(Scheduler::Slurm);
        for name in ["HYDRA_BOOTSTRAP", "I_MPI_HYDRA_BOOTSTRAP"] {
            variables.accept(name, is_slurm);
        }
        arguments.iter().for_each(|name| variables.accept(name, |it| it == "--external-launcher"));
        if !means.as_ref().is_some_and(|(_, means)| is_slurm(means)) {
            self.route.bootstrap = self.route.bootstrap.take().or(means.map(|(_, means)| means));
            self.set_if(LOGIN_PROGRAM, variables.take_text(&programs));
            self.set_if("plm_rsh_args", variables.take_text(&arguments));
        }
        if let Some((variable, name)) = variables.take_text(&["HYDRA_IFACE", "I_MPI_HYDRA_IFACE"]) {
            self.set_from(variable.clone(), "oob_tcp_if_include", name.clone());
            let known = self.settings.len();
            self.set_from(variable, "btl_tcp_if_include", name.clone());
            // Ranks read the environment's layer for themselves, in Tutti's spelling.
            if self.settings.len() > known {
                let export =
                    Export { name: "TUTTI_MCA_btl_tcp_if_include".into(), value: Some(name) };
                self.exports.push(export);
            }
        }
        let is_none = |value: &str| ["all", "none"].contains(&value).then_some(value == "none");
        if let Some((_, true)) = variables.take(&["HYDRA_ENV", "I_MPI_HYDRA_ENV"], is_none) {
            self.inherited.get_or_insert(Inherited::Only(Vec::new()));
        }
    }

    fn take_hosts(&mut self, variables: &mut Variables) {
        let file = variables.take_text(&["HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"]);
        let group = || Some((Form::Group, variables.take_text(&["I_MPI_HYDRA_HOSTS_GROUP"])?));
        if let Some((form, (_, text))) = file.map(|file| (Form::File, file)).or_else(group)
            && self.hosts.iter().chain(self.own_hosts.iter().flatten()).all(|it| it.is_added)
        {
            self.hosts.push(Naming { text, form, is_added: false });
        }
        let scheduler = variables.take_text(&["HYDRA_RMK", "I_MPI_HYDRA_RMK"]);
        self.scheduler = self.scheduler.take().or(scheduler.map(|(_, name)| name));
        self.set_if(PER_TURN, variables.take_text(&["I_MPI_PERHOST"]));
        // `-ppn` always beats the allocation's slots.
        variables.accept("I_MPI_JOB_RESPECT_PROCESS_PLACEMENT", |it| switch(it) == Some(false));
    }

    fn take_pinning(&mut self, variables: &mut Variables) {
        self.set_if(BIND_TO, variables.take_text(&["HYDRA_BINDING"]));
        self.set_if(MAP_BY, variables.take_text(&["HYDRA_MAPPING"]));
        variables.accept("HYDRA_MEMBIND", |policy| ["none", "firsttouch"].contains(&policy));
        variables.accept("I_MPI_PIN_RESPECT_CPUSET", |it| switch(it) == Some(true));

        let threads = self.exports.iter().chain(self.programs.iter().flat_map(|it| &it.exports));
        let threads =
            threads.filter(|it| it.name == "OMP_NUM_THREADS").find_map(|it| it.value.clone());
        let threads = threads.or_else(|| env::var("OMP_NUM_THREADS").ok());
        let switches = ["I_MPI_PIN", "MV2_ENABLE_AFFINITY", "MVP_ENABLE_AFFINITY"];
        switches.iter().for_each(|name| variables.accept(name, |it| switch(it) == Some(true)));
        // In Intel MPI's order of precedence.
        let binding = (variables.take(&switches, |it| switch(it).map(|_| "none".into())))
            .or_else(|| variables.take(&["I_MPI_PIN_DOMAIN"], |it| domain(it, threads.as_deref())))
            .or_else(|| {
                variables.take(&["I_MPI_PIN_PROCESSOR_LIST", "I_MPI_PIN_PROCS"], processors)
            })
            .or_else(|| variables.take(&["MV2_CPU_MAPPING", "MVP_CPU_MAPPING"], cpu_mapping));
        self.set_if(BIND_TO, binding.filter(|(_, binding)| !binding.is_empty()));
        variables.accept("I_MPI_PIN_CELL", |cell| cell == "unit");
        variables.accept("I_MPI_PIN_ORDER", |order| ["compact", "bunch"].contains(&order));
        let scatter = |order: &str| (order == "scatter").then(|| "socket".into());
        self.set_if(MAP_BY, variables.take(&["I_MPI_PIN_ORDER"], scatter));
        let excluded =
            variables.take(&["I_MPI_PIN_PROCESSOR_EXCLUDE_LIST"], |it| cpus::parse(it).ok());
        self.excluded_cpus = excluded.map(|(_, cpus)| cpus).unwrap_or_default();
    }
}
