//! Settles between placement parameters that contradict each other.
//!
//! The one from the higher layer wins. From one layer they are an error.

use super::policy::{Binding, FileKind, Policy, Spread};
use crate::options;
use mca_params::Layer;
use tutti_catalog::{Catalog, Param, Source};
use tutti_topology::Level;

/// The parameters that somebody has set.
pub struct Asked<'a> {
    pub catalog: &'a Catalog,
    pub notices: Vec<String>,
}

pub type Given<'a> = Option<&'a Param>;

/// As the user wrote it, and where.
pub fn shown(param: &Param) -> String {
    let flag = options::setting(&param.name, &param.value);
    flag.filter(|_| param.source == Source::CommandLine).unwrap_or_else(|| param.describe())
}

pub fn blame(param: Given) -> impl Fn(String) -> String {
    move |why| format!("{}: {why}", param.map(shown).unwrap_or_default())
}

pub fn value(param: Given<'_>) -> &str {
    param.map_or("", |param| &param.value)
}

impl<'a> Asked<'a> {
    pub fn given(&self, name: &str) -> Given<'a> {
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
pub struct Chosen<'a> {
    pub mapping: Given<'a>,
    pub ranking: Given<'a>,
    pub binding: Given<'a>,
    pub width: Given<'a>,
    pub cpu_list: Given<'a>,
    pub per_host: Given<'a>,
    pub rank_file: Given<'a>,
}

impl<'a> Chosen<'a> {
    pub fn gather(asked: &mut Asked<'a>) -> Result<Self, String> {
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

    pub fn mapping_alone(&self) -> Result<(Policy, Spread), String> {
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
    pub fn reconcile(&mut self, asked: &mut Asked<'a>) -> Result<(), String> {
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
        let widths = [&mapped, &bound].map(|it| it.cores_per_rank.map(|width| (width, it.unit())));
        settle_if(matches!(widths, [Some(one), Some(other)] if one != other), mapping, binding)?;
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

/// The setting that forbids more ranks than slots, unless one that beats it allows them.
pub fn no_oversubscription(asked: &mut Asked, spread: &Spread) -> Result<Option<String>, String> {
    let set = |name| asked.catalog.param(name).filter(|param| param.source != Source::Default);
    let (allows, forbids) = (set("rmaps_base_oversubscribe"), set("rmaps_base_no_oversubscribe"));
    let votes = [
        allows.map(|param| (param, param.value == "true")),
        forbids.filter(|param| param.value == "true").map(|param| (param, false)),
        set("rmaps_base_mapping_policy").zip(spread.oversubscribe),
    ];
    let [mut against, mut in_favour] = [false, true].map(|side| {
        let voters = votes.iter().flatten().filter(|vote| vote.1 == side).map(|vote| vote.0);
        voters.max_by_key(|param| param.source.layer())
    });
    asked.settle(&mut against, &mut in_favour)?;
    Ok(against.map(shown))
}
