//! Every host that something names, and how one list of hosts chooses from another.

use super::syntax::{Entry, Name, parse_list, read_file};
use super::{Scheduler, allocation, is_loopback, is_same, own_name, scheduler, short};
use crate::options::{Form, Naming};
use std::collections::{HashMap, HashSet};

#[derive(Default)]
pub struct Host {
    /// As the allocation spells it, or else as the user first does.
    pub name: String,
    pub is_here: bool,
    pub user: Option<String>,
    /// Each of these comes with the place that gives it.
    pub port: Option<(u16, String)>,
    pub max_slots: Option<(usize, String)>,
    pub binding: Option<(String, String)>,
    /// How many ranks it has been given so far.
    pub ranks: usize,
    /// Whether a `+e` may no longer choose it.
    is_taken: bool,
}

/// A turn that a host gets, for so many ranks. `None` is as many as it has cores.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// Its place in [`Pool::hosts`].
    pub host: usize,
    pub slots: Option<usize>,
}

/// The hosts from which a list chooses.
#[derive(Clone, Default)]
pub struct Base {
    pub shares: Vec<Share>,
    /// What lists them, in words.
    pub origin: String,
    /// Whether a host outside them is an error. If not, it gets a notice, since it may be another
    /// name for one of them.
    is_closed: bool,
}

/// A base, arranged for looking hosts up.
pub struct Offer<'a> {
    base: &'a Base,
    shares: Vec<Share>,
    slots_of: HashMap<usize, Option<usize>>,
}

impl<'a> Offer<'a> {
    pub fn new(base: &'a Base) -> Self {
        let shares = merged(&base.shares);
        Self { base, slots_of: shares.iter().map(|it| (it.host, it.slots)).collect(), shares }
    }
}

#[derive(Default)]
pub struct Pool {
    pub hosts: Vec<Host>,
    pub allocation: Base,
    pub notices: Vec<String>,
    by_short_name: HashMap<String, Vec<usize>>,
    /// The lines whose limits and bindings have been added to a host's. A file may be read twice.
    counted: HashSet<(usize, String)>,
}

impl Pool {
    /// `by_login` says that other hosts will be reached by ssh or the like, whatever the scheduler.
    pub fn read_allocation(&mut self, by_login: bool) -> Result<(), String> {
        let by_srun = scheduler() == Some(Scheduler::Slurm) && !by_login;
        let entries = allocation::read(by_srun, &mut self.notices)?;
        if !entries.is_empty() {
            let shares = self.resolve(entries, &Base::default())?;
            self.allocation = Base { shares, origin: "the allocation".into(), is_closed: by_srun };
        }
        Ok(())
    }

    pub fn this_machine(&mut self) -> Share {
        Share { host: self.find("localhost"), slots: None }
    }

    /// The hosts of the files among `namings`, with any that are added. Without files, `base` stays.
    pub fn of_files(&mut self, namings: &[Naming], base: &Base) -> Result<Base, String> {
        let mut found = Base { is_closed: true, ..Base::default() };
        for Naming { text: path, .. } in
            namings.iter().filter(|it| it.form == Form::File && !it.is_added)
        {
            let entries = self.file(path)?;
            let is_relative = |entry: &Entry| !matches!(entry.name, Name::Host(_));
            if !found.shares.is_empty() && entries.iter().any(is_relative) {
                // It arranges the hosts of the files before it.
                found.shares = self.resolve(entries, &found)?;
            } else {
                found.shares.extend(self.resolve(entries, &self.allocation.clone())?);
            }
            found.origin = path.clone();
        }
        if found.origin.is_empty() {
            found = base.clone();
        }
        found.shares.extend(self.added(namings)?);
        Ok(found)
    }

    fn added(&mut self, namings: &[Naming]) -> Result<Vec<Share>, String> {
        let mut shares = Vec::new();
        for naming in namings.iter().filter(|naming| naming.is_added) {
            let entries = match naming.form {
                Form::File => self.file(&naming.text)?,
                _ => parse_list(&naming.text, "--add-host", Some(1))?,
            };
            shares.extend(self.resolve(entries, &Base::default())?);
        }
        Ok(shares)
    }

    /// The hosts that the lists among `namings` choose from `base`, if there are any lists.
    pub fn of_lists(
        &mut self,
        namings: &[Naming],
        base: &Base,
    ) -> Result<Option<Vec<Share>>, String> {
        let lists: Vec<_> =
            namings.iter().filter(|it| it.form != Form::File && !it.is_added).collect();
        let parse = |list: &&Naming| match list.form {
            Form::Group => parse_list(&list.text, "-hosts-group", None),
            _ => parse_list(&list.text, "--host", Some(1)),
        };
        let entries = lists.iter().map(parse).collect::<Result<Vec<_>, _>>()?.concat();
        if entries.is_empty() {
            return Ok(None);
        }
        let mut shares = self.resolve(entries, base)?;
        if lists.iter().all(|list| list.form == Form::List) {
            let order: HashMap<_, _> =
                shares.iter().map(|it| it.host).zip(0..shares.len()).rev().collect();
            shares.sort_by_key(|share| order[&share.host]);
        }
        let listed: HashSet<_> = shares.iter().map(|share| share.host).collect();
        shares.extend(self.added(namings)?.into_iter().filter(|it| !listed.contains(&it.host)));
        Ok(Some(shares))
    }

    /// The default host file, which lists may go beyond. `may_be_empty` is for a site's.
    pub fn of_default_file(&mut self, path: &str, may_be_empty: bool) -> Result<Base, String> {
        if may_be_empty && read_file(path)?.is_empty() {
            return Ok(Base::default());
        }
        let entries = self.file(path)?;
        Ok(Base { shares: self.resolve(entries, &Base::default())?, ..Base::default() })
    }

    fn file(&self, path: &str) -> Result<Vec<Entry>, String> {
        let entries = read_file(path)?;
        if entries.is_empty() {
            return Err(format!("{path} names no host; write lines such as `node1 slots=4`"));
        }
        entries.into_iter().map(Entry::with_bare_slots).collect()
    }

    /// Gives a share for each entry that names a host, in order, unless another excludes that host.
    fn resolve(&mut self, entries: Vec<Entry>, base: &Base) -> Result<Vec<Share>, String> {
        let offer = Offer::new(base);
        let (offered, slots_of) = (&offer.shares, &offer.slots_of);
        let (excluding, entries): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|it| it.is_excluded);
        let mut excluded = HashSet::new();
        for entry in &excluding {
            excluded.extend(self.hosts_of(entry, offered)?);
        }
        // `+e` leaves alone the hosts that are named, even after it.
        for entry in entries.iter().filter(|it| matches!(it.name, Name::Host(_) | Name::Nth(_))) {
            if !offered.is_empty() && entries.len() > 1 {
                self.hosts_of(entry, offered)?
                    .iter()
                    .for_each(|&it| self.hosts[it].is_taken = true);
            }
        }
        let mut shares = if entries.is_empty() { base.shares.clone() } else { Vec::new() };
        for entry in &entries {
            let slots = entry.slots.or(entry.max_slots);
            shares.extend(self.admit(entry, &offer)?.into_iter().map(|host| Share { host, slots }));
        }
        let mut mentions = HashMap::<_, usize>::new();
        shares.iter().for_each(|share| *mentions.entry(share.host).or_default() += 1);
        for share in shares.iter_mut().filter(|share| share.slots.is_none()) {
            let is_repeated = mentions[&share.host] > 1;
            share.slots =
                if is_repeated { Some(1) } else { slots_of.get(&share.host).copied().flatten() };
        }
        shares.retain(|share| !excluded.contains(&share.host) && share.slots != Some(0));
        match excluding.last().or(entries.last()) {
            Some(last) if shares.is_empty() => {
                Err(format!("{}: no host with a slot is left; name one", last.place))
            }
            _ => Ok(shares),
        }
    }

    /// The hosts that an entry names, if the offer has them.
    pub fn admit(&mut self, entry: &Entry, offer: &Offer) -> Result<Vec<usize>, String> {
        let hosts = self.hosts_of(entry, &offer.shares)?;
        for &host in &hosts {
            let is_checked = !offer.base.origin.is_empty() && entry.slots != Some(0);
            if is_checked && !offer.slots_of.contains_key(&host) {
                self.note_outsider(host, entry, offer.base)?;
            }
            self.describe(host, entry);
        }
        Ok(hosts)
    }

    fn hosts_of(&mut self, entry: &Entry, offered: &[Share]) -> Result<Vec<usize>, String> {
        let lacking = |what: String| {
            let (place, count) = (&entry.place, offered.len());
            format!("{place}: there is no {what} among the {count} of the allocation or host file")
        };
        let wanted = match entry.name {
            Name::Host(ref name) => return Ok(vec![self.find(name)]),
            Name::Nth(index) => {
                let share = offered.get(index).ok_or_else(|| lacking(format!("host +n{index}")))?;
                return Ok(vec![share.host]);
            }
            Name::Empty(count) => count,
            Name::AllEmpty => usize::MAX,
        };
        let is_empty = |&host: &usize| !self.hosts[host].is_taken && self.hosts[host].ranks == 0;
        let empty: Vec<_> =
            offered.iter().map(|it| it.host).filter(is_empty).take(wanted).collect();
        if empty.is_empty() || empty.len() < wanted && entry.name != Name::AllEmpty {
            return Err(lacking("further empty host for +e".into()));
        }
        empty.iter().for_each(|&host| self.hosts[host].is_taken = true);
        Ok(empty)
    }

    fn note_outsider(&mut self, host: usize, entry: &Entry, base: &Base) -> Result<(), String> {
        let Host { name, is_here, .. } = &self.hosts[host];
        let fault = format!("{}: {name} is not in {}", entry.place, base.origin);
        let is_allocation = base.origin == self.allocation.origin;
        if *is_here && is_allocation {
            // Such as the login node of an interactive job, which needs no scheduler to be reached.
        } else if base.is_closed {
            return Err(format!("{fault}; name one of its hosts, as it spells them"));
        } else if !self.notices.iter().any(|earlier| earlier.ends_with(USED_ANYWAY)) {
            self.notices.push(fault + USED_ANYWAY);
        }
        Ok(())
    }

    /// Notes what an entry says of its host besides slots.
    fn describe(&mut self, host: usize, entry: &Entry) {
        let adds_up = entry.max_slots.is_some() || entry.binding.is_some();
        if adds_up && !self.counted.insert((host, entry.place.clone())) {
            return;
        }
        let (host, place) = (&mut self.hosts[host], || entry.place.clone());
        host.user = entry.user.clone().or(host.user.take());
        host.port = entry.port.map(|port| (port, place())).or(host.port.take());
        // Like slots, the limits of a host's lines add up.
        if let Some(most) = entry.max_slots {
            host.max_slots.get_or_insert((0, place())).0 += most;
        }
        // So do their lists of CPUs.
        match (&mut host.binding, &entry.binding) {
            (Some((old, _)), Some(new)) if old.starts_with("user:") && new.starts_with("user:") => {
                *old += &new.replacen("user:", ",", 1);
            }
            (binding, Some(new)) => *binding = Some((new.clone(), place())),
            (_, None) => {}
        }
        for key in &entry.ignored {
            let why = if key == "ifhn" {
                "-iface chooses the network"
            } else {
                "the host itself is asked"
            };
            let notice = format!("{key}= is ignored: {why}");
            if !self.notices.iter().any(|earlier| earlier.ends_with(&notice)) {
                self.notices.push(format!("{}: {notice}", entry.place));
            }
        }
    }

    /// The place of the host that has this name, or a longer or shorter form of it.
    fn find(&mut self, name: &str) -> usize {
        let name = if is_loopback(name) { own_name() } else { name.into() };
        let namesakes = self.by_short_name.entry(short(&name).to_ascii_lowercase()).or_default();
        let is_it = |&&host: &&usize| is_same(&self.hosts[host].name, &name);
        namesakes.iter().find(is_it).copied().unwrap_or_else(|| {
            namesakes.push(self.hosts.len());
            self.hosts.push(Host { is_here: is_same(&name, &own_name()), name, ..Host::default() });
            self.hosts.len() - 1
        })
    }
}

const USED_ANYWAY: &str = ", unless by another name; such hosts are used all the same";

impl Base {
    /// Hosts that the user has listed, from which a rank file chooses.
    pub fn listed(shares: Vec<Share>) -> Self {
        Self { shares, origin: "the --host list".into(), is_closed: true }
    }

    pub fn closed(self) -> Self {
        Self { is_closed: true, ..self }
    }
}

/// One share for each host, in the order of their first.
pub fn merged(shares: &[Share]) -> Vec<Share> {
    let (mut merged, mut places) = (Vec::<Share>::new(), HashMap::new());
    for &share in shares {
        match *places.entry(share.host).or_insert(merged.len()) {
            place if place == merged.len() => merged.push(share),
            place => {
                merged[place].slots =
                    Some(merged[place].slots.unwrap_or(1) + share.slots.unwrap_or(1))
            }
        }
    }
    merged
}
