//! What the placement parameters ask for, taken together.
//!
//! Of two settings that contradict each other, the one from the higher layer wins. From one layer
//! they are an error.

use super::policy::{Binding, FileKind, Policy, Spread, level, words};
use crate::options::{self, Options, count};
use mca_params::Layer;
use tutti_catalog::{Catalog, Param, PlacementParams, Source};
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

/// The parameters that somebody has set.
struct Asked<'a> {
    catalog: &'a Catalog,
    notices: Vec<String>,
}

type Given<'a> = Option<&'a Param>;

/// As the user wrote it, and where.
fn shown(param: &Param) -> String {
    let flag = options::setting(&param.name, &param.value);
    flag.filter(|_| param.source == Source::CommandLine).unwrap_or_else(|| param.describe())
}

fn blame(param: Given) -> impl Fn(String) -> String {
    move |why| format!("{}: {why}", param.map(shown).unwrap_or_default())
}

fn value(param: Given<'_>) -> &str {
    param.map_or("", |param| &param.value)
}

impl<'a> Asked<'a> {
    fn given(&self, name: &str) -> Given<'a> {
        self.catalog.param(name).filter(|param| param.value != param.default)
    }

    /// Drops one of two settings that contradict each other.
    fn settle(&mut self, one: &mut Given<'a>, other: &mut Given<'a>) -> Result<(), String> {
        let (Some(first), Some(second)) = (*one, *other) else { return Ok(()) };
        let (winner, loser, dropped) = match first.source.layer().cmp(&second.source.layer()) {
            std::cmp::Ordering::Less => (second, first, one),
            std::cmp::Ordering::Greater => (first, second, other),
            std::cmp::Ordering::Equal => {
                return Err(format!("{} contradicts {}; keep one", shown(first), shown(second)));
            }
        };
        // A default in a site's or a user's file is there to be beaten.
        if loser.source.layer() > Layer::User {
            self.notices.push(format!("{} gives way to {}", shown(loser), shown(winner)));
        }
        *dropped = None;
        Ok(())
    }

    /// The one that prevails among ways to say one thing.
    fn strongest(&mut self, ways: &[Given<'a>]) -> Result<Given<'a>, String> {
        let mut ways = ways.to_vec();
        ways.sort_by_key(|way| std::cmp::Reverse(way.map(|param| param.source.layer())));
        let mut best = ways[0];
        ways[1..].iter_mut().try_for_each(|way| self.settle(&mut best, way))?;
        Ok(best)
    }
}

/// The settings that bear on each other.
#[derive(Clone, Copy)]
struct Chosen<'a> {
    mapping: Given<'a>,
    ranking: Given<'a>,
    binding: Given<'a>,
    width: Given<'a>,
    cpu_list: Given<'a>,
    per_host: Given<'a>,
    rank_file: Given<'a>,
}

impl<'a> Chosen<'a> {
    fn gather(asked: &mut Asked<'a>) -> Result<Self, String> {
        let mapping =
            ["rmaps_base_mapping_policy", "rmaps_ppr_pattern", "rmaps_ppr_n_persocket", "rmaps"];
        let mut mapping = mapping.map(|name| asked.given(name));
        let other = mapping[3].take_if(|mapper| mapper.value != "seq");
        if let Some(mapper) =
            other.filter(|it| !["round_robin", "ppr", "rank_file"].contains(&&*it.value))
        {
            asked
                .notices
                .push(format!("{} is ignored: --map-by chooses the mapping", shown(mapper)));
        }
        // Modifiers alone contradict no mapping.
        let modifiers = mapping[0].take_if(|it| it.value.starts_with(':'));
        let per_host = ["rmaps_ppr_n_pernode", "rmaps_ppr_pernode", "rmaps_base_per_turn"];
        let per_host = per_host.map(|name| asked.given(name));
        Ok(Self {
            mapping: asked.strongest(&mapping)?.or(modifiers),
            ranking: asked.given("rmaps_base_ranking_policy"),
            binding: asked.given("hwloc_base_binding_policy"),
            width: asked.given("rmaps_base_cpus_per_proc"),
            cpu_list: asked.given("hwloc_base_cpu_list"),
            per_host: asked.strongest(&per_host)?,
            rank_file: asked.given("rmaps_rank_file_path"),
        })
    }

    fn mapping_alone(&self) -> Result<(Policy, Spread), String> {
        let (mut policy, mut spread, text) =
            (Policy::default(), Spread::default(), value(self.mapping));
        let text = match self.mapping.map(|param| &*param.name) {
            Some("rmaps_ppr_pattern") => format!("ppr:{text}"),
            Some("rmaps_ppr_n_persocket") => format!("ppr:{text}:socket"),
            _ => text.into(),
        };
        policy.set_map_by(&text, &mut spread).map_err(blame(self.mapping))?;
        Ok((policy, spread))
    }

    /// Drops the settings that lose to others.
    fn reconcile(&mut self, asked: &mut Asked<'a>) -> Result<(), String> {
        let (mapped, spread) = self.mapping_alone()?;
        let mut bound = Policy::default();
        bound.set_bind_to(value(self.binding)).map_err(blame(self.binding))?;
        let Self { mapping, ranking, binding, width, cpu_list, per_host, rank_file } = self;
        let mut settle_if = |clash: bool, one: &mut Given<'a>, other: &mut Given<'a>| match clash {
            true => asked.settle(one, other),
            false => Ok(()),
        };
        let differ =
            |one: Option<usize>, other: Option<usize>| one.zip(other).is_some_and(|(a, b)| a != b);
        let own_width = value(*width).parse().ok();
        settle_if(differ(mapped.cores_per_rank, own_width), mapping, width)?;
        settle_if(differ(bound.cores_per_rank, own_width), binding, width)?;
        settle_if(differ(mapped.cores_per_rank, bound.cores_per_rank), mapping, binding)?;
        settle_if(!mapped.cpu_list.is_empty(), mapping, cpu_list)?;

        // Some settings say where each rank goes, which leaves nothing to the others.
        let groups =
            mapped.map_by.is_some_and(|level| level != Level::Machine) || mapped.near.is_some();
        let chooses_cores = groups || mapped.cores_per_rank.is_some();
        let is_list = !matches!(bound.binding, Binding::Share | Binding::To(..));
        let is_wide = matches!(bound.binding, Binding::To(level, _) if level > Level::Core && level < Level::Machine);
        let is_ordered = mapped.binding == Binding::Listed;
        settle_if(is_list && chooses_cores, mapping, binding)?;
        settle_if(is_list, binding, width)?;
        settle_if(
            is_ordered && (is_wide || is_list && bound.binding != Binding::Listed),
            mapping,
            binding,
        )?;
        let chooses_hosts = mapped.per_group.is_some() || spread.is_balanced;
        let has_own_file = spread.file.is_some() || spread.by_file == Some(FileKind::Sequence);
        settle_if(
            chooses_cores || chooses_hosts || is_ordered || has_own_file,
            mapping,
            rank_file,
        )?;
        for (file, kind) in [(rank_file, Some(FileKind::Ranks)), (mapping, spread.by_file)] {
            settle_if(kind.is_some(), file, per_host)?;
            settle_if(
                kind.is_some() && value(*ranking).eq_ignore_ascii_case("node"),
                file,
                ranking,
            )?;
            let has_cores = kind == Some(FileKind::Ranks);
            settle_if(has_cores, file, width)?;
            settle_if(
                has_cores && (is_list || is_wide || bound.cores_per_rank.is_some()),
                file,
                binding,
            )?;
            // A default of `none` does not undo the file's cores, as `--bind-to none` does.
            let is_lower = binding
                .zip(*file)
                .is_some_and(|(it, file)| it.source.layer() < file.source.layer());
            settle_if(has_cores && is_lower && bound.binding == Binding::NONE, file, binding)?;
        }
        Ok(())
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

/// The setting that forbids more ranks than slots, unless one that beats it allows them.
fn no_oversubscription(asked: &mut Asked, spread: &Spread) -> Result<Option<String>, String> {
    let set = |name| asked.catalog.param(name).filter(|param| param.source != Source::Default);
    let (allows, forbids) = (set("rmaps_base_oversubscribe"), set("rmaps_base_no_oversubscribe"));
    let votes = [
        allows.map(|param| (param, param.value == "true")),
        forbids.map(|param| (param, param.value != "true")),
        set("rmaps_base_mapping_policy").zip(spread.oversubscribe),
    ];
    let [mut against, mut in_favour] = [false, true].map(|side| {
        let voters = votes.iter().flatten().filter(|vote| vote.1 == side).map(|vote| vote.0);
        voters.max_by_key(|param| param.source.layer())
    });
    asked.settle(&mut against, &mut in_favour)?;
    Ok(against.map(shown))
}
