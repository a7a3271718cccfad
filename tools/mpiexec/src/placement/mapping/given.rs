//! Mappings in which the user gives each rank's host: rank files, `seq` and `-rankmap`.

use super::{Mapper, count_ranks};
use crate::hosts::{self, Base, Entry, Name, Offer, merged};
use crate::options::{Form, Naming, Options};
use crate::placement::layout::parse_mapping;
use crate::placement::policy::FileKind;
use crate::placement::rank_file::{self, Pin};
use std::collections::HashSet;
use std::net::ToSocketAddrs;

impl Mapper<'_> {
    /// All the hosts that flags name for any program, in their order, or else `base`.
    fn all_named(&mut self, options: &Options, base: &Base) -> Result<Base, String> {
        let in_order = |naming: &Naming| match naming.form {
            Form::List => Naming { form: Form::OrderedList, ..naming.clone() },
            _ => naming.clone(),
        };
        let namings: Vec<_> = options.hosts.iter().map(in_order).collect();
        let mut shares = self.pool.of_lists(&namings, base)?.unwrap_or_default();
        for own in options.own_hosts.iter().filter(|own| !own.is_empty()) {
            shares.extend(self.chosen(&own.iter().map(in_order).collect::<Vec<_>>(), base)?);
        }
        Ok(if shares.is_empty() { base.clone() } else { Base::listed(shares) })
    }

    pub(super) fn by_rank_map(
        &mut self,
        options: &mut Options,
        base: &Base,
        text: &str,
    ) -> Result<(), String> {
        let numbers = parse_mapping(text).map_err(|why| format!("-rankmap {text}: {why}"))?;
        let mut shares = merged(&self.all_named(options, base)?.shares);
        if shares.is_empty() {
            shares.push(self.pool.this_machine());
        }
        self.offer(&shares);
        if self.request.per_host.is_some() {
            self.pool.notices.push("-rankmap places every rank, so -N and -ppn are ignored".into());
        }
        let ranks = count_ranks(options, 0..options.programs.len(), numbers.len());
        for &number in numbers.iter().cycle().take(ranks) {
            let last = shares.len() - 1;
            let share =
                shares.get(number).ok_or(format!("-rankmap {text}: the last host is {last}"))?;
            self.push_given(share.host, "-rankmap")?;
        }
        Ok(())
    }

    pub(super) fn by_file(
        &mut self,
        options: &mut Options,
        base: &Base,
        kind: FileKind,
    ) -> Result<(), String> {
        let host_file =
            options.hosts.iter().rfind(|it| it.form == Form::File).map(|it| it.text.clone());
        let named = self.all_named(options, base)?;
        // Each is a host, the place that names it, and the rank's cores.
        let mut lines = Vec::new();
        let Some(path) = self.request.spread.file.clone().or(host_file) else {
            self.offer(&named.shares);
            lines.extend(named.shares.iter().map(|it| (it.host, "--map-by seq".into(), None)));
            return self.take_lines(options, lines, "the list of hosts");
        };
        let entries = match kind {
            FileKind::Ranks => rank_file::read(&path, self.request.is_physical)?,
            FileKind::Sequence => {
                hosts::read_file(&path)?.into_iter().map(with_cores).collect::<Result<_, _>>()?
            }
        };
        let named = if kind == FileKind::Ranks { named.closed() } else { named };
        let (offer, mut checked) = (Offer::new(&named), HashSet::new());
        for (entry, pin) in entries.into_iter().filter(|(entry, _)| entry.slots != Some(0)) {
            let place = entry.place.clone();
            for host in self.pool.admit(&entry, &offer)? {
                if kind == FileKind::Ranks && named.shares.is_empty() && checked.insert(host) {
                    check_name(&entry, self.pool.hosts[host].is_here)?;
                }
                lines.push((host, place.clone(), pin.clone()));
            }
        }
        self.offer(&named.shares);
        self.take_lines(options, lines, &path)
    }

    fn take_lines(
        &mut self,
        options: &mut Options,
        mut lines: Vec<(usize, String, Option<Pin>)>,
        origin: &str,
    ) -> Result<(), String> {
        let ranks = count_ranks(options, 0..options.programs.len(), lines.len().max(1));
        if ranks > lines.len() {
            let count = lines.len();
            return Err(format!(
                "{origin} places {count} rank(s), but {ranks} were asked for; add lines"
            ));
        }
        lines.truncate(ranks);
        let has_pins = lines.iter().any(|(.., pin)| pin.is_some());
        for (host, place, pin) in lines {
            self.push_given(host, &place)?;
            self.pins.extend(has_pins.then_some(pin));
        }
        Ok(())
    }

    /// Adds a rank whose host the user has given at `place`.
    fn push_given(&mut self, host: usize, place: &str) -> Result<(), String> {
        let given = &self.pool.hosts[host];
        if self.request.spread.no_local && given.is_here {
            return Err(format!("{place}: {} is this host, which --nolocal rules out", given.name));
        }
        if let Some((most, limit)) =
            given.max_slots.as_ref().filter(|(most, _)| given.ranks >= *most)
        {
            return Err(format!("{place}: {} is full, by max_slots={most} at {limit}", given.name));
        }
        if let Some(setting) = &self.request.no_oversubscription {
            let share = self.offered.iter().find(|share| share.host == host);
            let slots = share.and_then(|share| share.slots).unwrap_or(self.cores);
            if given.ranks >= slots {
                return Err(format!(
                    "{place}: {} has only {slots} slot(s), and {setting} allows no more",
                    given.name
                ));
            }
        }
        self.push(host);
        Ok(())
    }
}

/// In a file for `seq`, a word after the host gives the rank's cores.
fn with_cores(entry: Entry) -> Result<(Entry, Option<Pin>), String> {
    if entry.is_excluded {
        return Err(format!(
            "{}: with seq, each line is a rank's host; remove this one",
            entry.place
        ));
    }
    let pin =
        entry.bare.as_ref().map(|cores| Pin::parse(cores, &entry.place, false)).transpose()?;
    Ok((entry, pin))
}

/// With no list of hosts to check a rank file against, the resolver is asked.
fn check_name(entry: &Entry, is_here: bool) -> Result<(), String> {
    match &entry.name {
        Name::Host(name) if !is_here && (&**name, 0).to_socket_addrs().is_err() => Err(format!(
            "{}: there is no host {name}. If only ssh knows that name, list the hosts with --host too",
            entry.place
        )),
        _ => Ok(()),
    }
}
