//! What the placement parameters ask for, taken together.

use super::conflicts::{Asked, Chosen, blame, no_oversubscription, shown, value};
use super::policy::{Binding, FileKind, Policy, Spread, level, words};
use crate::options::{Options, count};
use mca_params::Layer;
use tutti_catalog::{Catalog, Param, PlacementParams};
use tutti_topology::{Level, StandIn, cpus};

#[derive(Default)]
pub struct Request {
    pub policy: Policy,
    pub spread: Spread,
    /// Takes the place of every host's slots.
    pub per_host: Option<PerHost>,
    /// The slots of a host that nothing gives any.
    pub default_slots: Option<Amount>,
    /// The setting that forbids more ranks than slots, if one does.
    pub no_oversubscription: Option<String>,
    /// The default host file, and whether it may be empty, as a site's stock file is.
    pub default_file: Option<(String, bool)>,
    pub default_list: Option<String>,
    /// The setting that forbids a job outside an allocation, if one does.
    pub needs_allocation: Option<String>,
    /// The setting that beats a host's own binding, if one does: a file's defaults do not.
    pub overrules_hosts: Option<String>,
    /// Whether a rank file has the kernel's numbers.
    pub is_physical: bool,
    pub shows_allocation: bool,
    pub shows_map: bool,
    pub shows_bindings: bool,
    pub notices: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct PerHost {
    pub amount: Amount,
    /// Whether the hosts get further turns, if there are more ranks.
    pub repeats: bool,
}

#[derive(Clone, Copy)]
pub enum Amount {
    Fixed(usize),
    OneForEach(Level),
}

impl Amount {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let level = match &*text {
            "all" => Some(Level::Thread),
            "allcores" => Some(Level::Core),
            plural => plural.strip_suffix('s').and_then(level),
        };
        level.map_or_else(|| count(&text).map(Self::Fixed), |level| Ok(Self::OneForEach(level)))
    }
}

impl Request {
    pub fn read(catalog: &Catalog, options: &Options) -> Result<Self, String> {
        let params = PlacementParams::read(catalog);
        let mut asked = Asked { catalog, notices: Vec::new() };
        let mut chosen = Chosen::gather(&mut asked)?;
        chosen.reconcile(&mut asked)?;
        let Chosen { mapping, ranking, binding, width, cpu_list, per_host, rank_file } = chosen;

        let (mut policy, mut spread) = chosen.mapping_alone()?;
        if let Some(modifiers) = params.rmaps_base_mapping_policy.strip_prefix(':') {
            let param = asked.given("rmaps_base_mapping_policy");
            policy.set_modifiers(&words(modifiers), &mut spread).map_err(blame(param))?;
        }
        let is_ordered = policy.binding == Binding::Listed;
        policy.set_bind_to(value(binding)).map_err(blame(binding))?;
        if is_ordered && policy.binding != Binding::NONE {
            policy.binding = Binding::Listed;
        }
        policy.set_rank_by(value(ranking), &mut spread).map_err(blame(ranking))?;
        policy.cores_per_rank = policy.cores_per_rank.or(value(width).parse().ok());
        policy.counts_threads |= params.hwloc_base_use_hwthreads_as_cpus;
        if cpu_list.is_some() {
            policy.cpu_list = cpus::parse(value(cpu_list)).map_err(blame(cpu_list))?;
        }
        if policy.cpu_list.is_empty() && (is_ordered || value(binding).starts_with("cpu-list")) {
            let asker = if is_ordered { mapping } else { binding };
            return Err(blame(asker)("give the cores too, with --cpu-list".into()));
        }
        if let Some(device) = policy.near.as_mut().filter(|device| device.is_empty()) {
            device.clone_from(&params.rmaps_dist_device);
        }
        if let Some(path) = rank_file {
            (spread.by_file, spread.file) = (Some(FileKind::Ranks), Some(path.value.clone()));
        }
        if spread.by_file == Some(FileKind::Ranks) && spread.file.is_none() {
            return Err(blame(mapping)("name the file, as in rankfile:FILE=PATH".into()));
        }
        spread.no_local |= params.rmaps_base_no_schedule_local;
        policy.excluded.clone_from(&options.excluded_cpus);
        policy.stand_in =
            StandIn::named(&params.hwloc_base_topo_file, &params.hwloc_base_topo_synthetic);
        let origins = [mapping, binding, width, cpu_list].into_iter().flatten();
        policy.origin = origins.map(shown).collect::<Vec<_>>().join(", ");

        let chooses_cores =
            policy.cores_per_rank.is_some() || policy.map_by.is_some_and(|it| it != Level::Machine);
        let mut overruling =
            [binding, width, cpu_list, mapping.filter(|_| chooses_cores)].into_iter().flatten();
        let overrules_hosts =
            overruling.find(|param| param.source.layer() > Layer::User).map(shown);

        let amount = |param: &Param| match &*param.value {
            "true" => Ok(Amount::Fixed(1)),
            text => Amount::parse(text).map_err(blame(Some(param))),
        };
        let repeats = per_host.is_some_and(|param| param.name == "rmaps_base_per_turn");
        let default_file = asked.given("orte_default_hostfile").filter(|it| it.value != "none");
        Ok(Self {
            per_host: per_host.map(amount).transpose()?.map(|amount| PerHost { amount, repeats }),
            default_slots: asked.given("orte_set_default_slots").map(amount).transpose()?,
            no_oversubscription: no_oversubscription(&mut asked, &spread)?,
            default_file: default_file
                .map(|it| (it.value.clone(), it.source.layer() == Layer::Site)),
            default_list: asked.given("orte_default_dash_host").map(|param| param.value.clone()),
            needs_allocation: asked.given("orte_allocation_required").map(shown),
            is_physical: params.rmaps_rank_file_physical,
            shows_allocation: params.orte_display_alloc,
            shows_map: params.rmaps_base_display_map,
            shows_bindings: params.hwloc_base_report_bindings || params.rmaps_base_display_map,
            overrules_hosts,
            notices: asked.notices,
            policy,
            spread,
        })
    }

    /// The parents of a spawned job have taken cores already, and which is not known here. Their
    /// settings were about their own ranks.
    pub fn of_spawn(catalog: &Catalog) -> Self {
        let params = PlacementParams::read(catalog);
        let stand_in =
            StandIn::inherited(&params.hwloc_base_topo_file, &params.hwloc_base_topo_synthetic);
        let policy = Policy { binding: Binding::NONE, stand_in, ..Policy::default() };
        Self { policy, ..Self::default() }
    }
}
