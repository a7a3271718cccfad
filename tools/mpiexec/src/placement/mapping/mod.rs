//! Gives each program its number of ranks, and each rank its host.

mod given;

use crate::hosts::{self, Base, Pool, Share, merged};
use crate::options::{Form, MOST_RANKS, Naming, Options};
use crate::placement::binding::Placement;
use crate::placement::dealing::{Manner, Turn, deal};
use crate::placement::policy::FileKind;
use crate::placement::rank_file::Pin;
use crate::placement::request::Amount;
use crate::placement::{Layout, Machine, Policy, Request};
use std::collections::{HashMap, HashSet};

pub struct Map {
    pub layout: Layout,
    /// The layout's hosts, each as `NAME` or `USER@NAME`.
    pub hosts: Vec<String>,
    /// For each of them, whether it is this machine.
    pub are_here: Vec<bool>,
    /// The port for logging in to the others.
    pub port: Option<u16>,
    /// Each host that the job was offered, with its slots.
    pub offered: Vec<(String, usize)>,
    pub notices: Vec<String>,
}

struct Mapper<'a> {
    request: &'a Request,
    machine: &'a Machine,
    pool: Pool,
    /// This machine's cores, and the ranks that fit on them. Other hosts are taken to be like it.
    cores: usize,
    natural_size: usize,
    /// For each rank so far, a place in the pool.
    ranks: Vec<usize>,
    pins: Vec<Option<Pin>>,
    offered: Vec<Share>,
}

/// `by_login` says that other hosts will be reached by ssh or the like, whatever the scheduler.
pub fn map(
    options: &mut Options,
    request: &Request,
    machine: &Machine,
    by_login: bool,
) -> Result<Map, String> {
    let placement = Placement::new(&request.policy, machine);
    let mut mapper = Mapper {
        request,
        machine,
        pool: Pool::default(),
        cores: placement.cores(),
        natural_size: placement.natural_size(),
        ranks: Vec::new(),
        pins: Vec::new(),
        offered: Vec::new(),
    };
    let is_unnamed = options.hosts.is_empty() && options.own_hosts.iter().all(Vec::is_empty);
    if let Some(text) = request.default_list.clone().filter(|_| is_unnamed) {
        options.hosts.push(Naming { text, form: Form::List, is_added: false });
    }
    let base = mapper.base(options, by_login)?;
    match (request.spread.by_file, options.rank_map.take()) {
        (Some(_), Some(_)) => {
            return Err("-rankmap contradicts a rank file or seq; keep one".into());
        }
        (Some(kind), None) => mapper.by_file(options, &base, kind)?,
        (None, Some(text)) => mapper.by_rank_map(options, &base, &text)?,
        (None, None) => mapper.by_slots(options, &base)?,
    }
    if !options.do_not_launch {
        mapper.recognise_only_host();
    }
    mapper.finish()
}

/// Gives the programs that have no `-n` their ranks, and returns how many they all have.
fn count_ranks(options: &mut Options, programs: std::ops::Range<usize>, room: usize) -> usize {
    let unless_given = if options.programs.len() == 1 { room } else { 1 };
    options.programs[programs].iter_mut().map(|it| *it.ranks.get_or_insert(unless_given)).sum()
}

impl Mapper<'_> {
    /// The job's host files, or else the allocation, or else the default host file.
    fn base(&mut self, options: &Options, by_login: bool) -> Result<Base, String> {
        let found = hosts::scheduler().map(|scheduler| scheduler.name());
        let mut namings = options.hosts.iter().chain(options.own_hosts.iter().flatten());
        let is_named =
            !options.hosts.is_empty() || options.own_hosts.iter().all(|it| !it.is_empty());
        match options.scheduler.as_deref() {
            Some("user") => {}
            Some(wanted) if Some(wanted) != found => {
                return Err(format!(
                    "-rmk {wanted}: this is no allocation of {wanted}; leave it out"
                ));
            }
            // Most spawns stay on their host, and need not wait for a scheduler's answer.
            _ if crate::spawned::is_so() && namings.all(|it| it.text == "localhost") => {}
            _ => match self.pool.read_allocation(by_login) {
                // A scheduler's file may be on the job's first host only.
                Err(why) if is_named => {
                    self.pool.notices.push(format!("{why}; the hosts named are used"))
                }
                outcome => outcome.map_err(|why| format!("{why}. Name hosts with --host"))?,
            },
        }
        let mut base = self.pool.allocation.clone();
        if let Some(setting) = self.request.needs_allocation.as_ref().filter(|_| found.is_none()) {
            return Err(format!(
                "{setting}: this is no allocation; submit a job to the batch system"
            ));
        }
        let has_file = options.hosts.iter().any(|it| it.form == Form::File && !it.is_added);
        if let Some((path, may_be_empty)) = &self.request.default_file
            && base.shares.is_empty()
            && !has_file
        {
            let read = self.pool.of_default_file(path, *may_be_empty);
            base = read.map_err(|why| format!("orte_default_hostfile: {why}"))?;
        }
        match self.request.spread.by_file {
            // Its lines are not slots.
            Some(FileKind::Sequence) if has_file && self.request.spread.file.is_none() => Ok(base),
            _ => self.pool.of_files(&options.hosts, &base),
        }
    }

    /// What `namings` choose from `base`.
    fn chosen(&mut self, namings: &[Naming], base: &Base) -> Result<Vec<Share>, String> {
        let base = self.pool.of_files(namings, base)?;
        Ok(self.pool.of_lists(namings, &base)?.unwrap_or(base.shares))
    }

    fn by_slots(&mut self, options: &mut Options, base: &Base) -> Result<(), String> {
        let listed = self.pool.of_lists(&options.hosts, base)?;
        let mut first = 0;
        while let Some(own) = options.own_hosts.get(first) {
            // Neighbouring programs with no hosts of their own are laid out as one.
            let mut end =
                first + options.own_hosts[first..].iter().take_while(|it| it.is_empty()).count();
            let asked = options.programs[first..end].iter().map(|it| it.ranks.unwrap_or(1)).sum();
            let shares = match &listed {
                _ if !own.is_empty() => {
                    end += 1;
                    self.chosen(own, base)?
                }
                Some(listed) if base.origin.is_empty() || self.free(listed)? >= asked => {
                    listed.clone()
                }
                // The list is too short for all, so it was meant for the first program.
                Some(listed) if first == 0 => {
                    end = 1;
                    listed.clone()
                }
                _ if !base.shares.is_empty() => base.shares.clone(),
                _ => {
                    let others = options.own_hosts.iter().map(|own| self.chosen(own, base));
                    let others = others.collect::<Result<Vec<_>, _>>()?.concat();
                    if others.is_empty() { vec![self.pool.this_machine()] } else { others }
                }
            };
            let is_own = !own.is_empty();
            let turns = self.turns(&shares)?;
            let ranks = count_ranks(options, first..end, turns.iter().map(|turn| turn.slots).sum());
            // With nothing that says how large the hosts are, each program's slots add to the others'.
            let room =
                |turn: &Turn| if is_own && base.shares.is_empty() { turn.slots } else { turn.free };
            self.place(&turns, ranks, turns.iter().map(room).sum(), is_own)?;
            self.offer(&shares);
            first = end;
        }
        Ok(())
    }

    fn amount(&self, amount: Amount) -> usize {
        match amount {
            Amount::Fixed(count) => count,
            Amount::OneForEach(level) => self.machine.count(level),
        }
    }

    /// The ranks that each host is to get whatever its slots, if something says so.
    fn per_host(&self) -> Option<usize> {
        let by_mapping = self.request.policy.per_group.map(|_| self.natural_size);
        self.request.per_host.map(|per_host| self.amount(per_host.amount)).or(by_mapping)
    }

    fn turns(&self, shares: &[Share]) -> Result<Vec<Turn>, String> {
        let (spread, per_host) = (&self.request.spread, self.per_host());
        let mut shares = match per_host.is_some() || spread.is_balanced {
            true => merged(shares),
            false => shares.chunk_by(|a, b| a.host == b.host).flat_map(merged).collect(),
        };
        shares.retain(|share| !(spread.no_local && self.pool.hosts[share.host].is_here));
        if shares.is_empty() {
            return Err("--nolocal leaves no host; name others with --host".into());
        }
        let unless_given =
            self.request.default_slots.map_or(self.natural_size, |it| self.amount(it));
        let mut earlier = HashMap::new();
        let turn = |Share { host, slots }| {
            let slots = per_host.or(slots).unwrap_or(unless_given);
            let earlier = earlier.entry(host).or_insert(self.pool.hosts[host].ranks);
            let taken = slots.min(*earlier);
            *earlier -= taken;
            Turn { host, slots, free: slots - taken }
        };
        Ok(shares.into_iter().map(turn).collect())
    }

    fn free(&self, shares: &[Share]) -> Result<usize, String> {
        Ok(self.turns(shares)?.iter().map(|turn| turn.free).sum())
    }

    /// Ranks beyond `room` oversubscribe the hosts.
    fn place(
        &mut self,
        turns: &[Turn],
        ranks: usize,
        room: usize,
        is_own: bool,
    ) -> Result<(), String> {
        let asks_repeats = self.request.per_host.is_some_and(|per_host| per_host.repeats);
        if self.ranks.len() + ranks > MOST_RANKS {
            return Err(format!("{} ranks are too many", self.ranks.len() + ranks));
        }
        if let Some(each) = self.per_host().filter(|_| ranks > room && !asks_repeats) {
            return Err(format!(
                "{ranks} ranks were asked for, but at {each} to a host the {} host(s) named have room \
                 for {room}; ask for fewer, or name more hosts",
                turns.len()
            ));
        }
        if let Some(setting) = self.request.no_oversubscription.as_ref().filter(|_| ranks > room) {
            return Err(format!(
                "{setting}: {ranks} ranks were asked for, but the slots have room for {room}; ask \
                 for fewer, or add --oversubscribe"
            ));
        }
        let limited = turns.iter().filter_map(|turn| {
            let host = &self.pool.hosts[turn.host];
            Some((turn.host, host.max_slots.as_ref()?.0.saturating_sub(host.ranks)))
        });
        let distinct = turns.iter().map(|it| it.host).collect::<HashSet<_>>().len();
        let manner = Manner {
            is_balanced: self.request.spread.is_balanced,
            in_turn: self.request.spread.in_turn,
            repeats: asks_repeats || distinct < turns.len(),
            is_own,
        };
        let dealt = deal(turns, ranks, manner, limited.collect());
        if let Some((_, place)) =
            self.pool.hosts[turns[0].host].max_slots.as_ref().filter(|_| dealt.len() < ranks)
        {
            return Err(format!(
                "{place}: {ranks} ranks were asked for, but max_slots here and on the other hosts \
                 leaves room for {}; ask for fewer",
                dealt.len()
            ));
        }
        dealt.into_iter().for_each(|host| self.push(host));
        Ok(())
    }

    fn push(&mut self, host: usize) {
        self.pool.hosts[host].ranks += 1;
        self.ranks.push(host);
    }

    fn offer(&mut self, shares: &[Share]) {
        let known: HashSet<_> = self.offered.iter().map(|it| it.host).collect();
        self.offered.extend(merged(shares).into_iter().filter(|it| !known.contains(&it.host)));
    }

    /// An allocation may know this host by the name of one of its interfaces. A job that has no
    /// other host then needs no other launcher.
    fn recognise_only_host(&mut self) {
        let only = self.ranks.first().filter(|&first| self.ranks.iter().all(|host| host == first));
        let is_allocated =
            |&&host: &&usize| self.pool.allocation.shares.iter().any(|it| it.host == host);
        if let Some(host) = only.filter(is_allocated).map(|&host| &mut self.pool.hosts[host]) {
            host.is_here = host.is_here || hosts::has_own_address(&host.name);
        }
    }

    fn finish(mut self) -> Result<Map, String> {
        let (mut numbers, mut used) = (HashMap::new(), Vec::new());
        let mut number = |&host: &usize| {
            *numbers.entry(host).or_insert_with(|| {
                used.push(&self.pool.hosts[host]);
                used.len() - 1
            })
        };
        let mut layout = Layout::new(&self.ranks.iter().map(&mut number).collect::<Vec<_>>());
        layout.pins = self.pins;
        let mut beaten = None;
        for (number, host) in used.iter().enumerate() {
            if let Some((binding, place)) = &host.binding {
                let checked = Policy::default().set_bind_to(binding);
                checked.map_err(|why| format!("{place}: binding={binding}: {why}"))?;
                match &self.request.overrules_hosts {
                    Some(setting) => {
                        _ = beaten
                            .get_or_insert(format!("{place}: this binding gives way to {setting}"))
                    }
                    None => _ = layout.bindings.insert(number, (binding.clone(), place.clone())),
                }
            }
        }
        self.pool.notices.extend(beaten);
        let others = || used.iter().filter(|host| !host.is_here);
        let port = others().find_map(|host| host.port.as_ref());
        if let Some((port, place)) = port
            && let Some(other) = others().find(|it| it.port.as_ref().is_none_or(|it| it.0 != *port))
        {
            let name = &other.name;
            return Err(format!(
                "{place}: port={port} is not {name}'s too; give ports that differ in ~/.ssh/config"
            ));
        }
        let spelled = |host: &&hosts::Host| match &host.user {
            Some(user) if !host.is_here => format!("{user}@{}", host.name),
            _ => host.name.clone(),
        };
        let slots = |share: &Share| {
            (self.pool.hosts[share.host].name.clone(), share.slots.unwrap_or(self.cores))
        };
        Ok(Map {
            layout,
            hosts: used.iter().map(spelled).collect(),
            are_here: used.iter().map(|host| host.is_here).collect(),
            port: port.map(|&(port, _)| port),
            offered: self.offered.iter().map(slots).collect(),
            notices: self.pool.notices,
        })
    }
}
