//! Which BCOLs serve a team, in words.

use super::Team;
use tutti_abi::raw::{Collective, Collectives, Offer, Shape};

impl Team {
    /// A line for each set of collectives that go the same way, and then the BCOLs' own lines.
    pub(crate) fn explain(&self) -> Vec<String> {
        if self.is_alone() {
            return vec!["none is needed for one rank".into()];
        }
        let (modules, mut ways) = (self.modules(), Vec::<(String, Vec<&str>)>::new());
        for (number, name) in (0..).zip(Collective::NAMES) {
            let asked = |form: fn(&Offer) -> Collectives| {
                let offering =
                    modules.iter().filter(|it| form(&it.offer).contains(Collective(number)));
                let names: Vec<_> = offering.map(|module| module.bcol.name()).collect();
                if names.is_empty() { "none".into() } else { names.join(", or if it declines ") }
            };
            let (blocking, nonblocking) = (asked(|o| o.blocking), asked(|o| o.nonblocking));
            let way = match blocking == nonblocking {
                true => blocking,
                false => format!("{blocking} (non-blocking: {nonblocking})"),
            };
            match ways.iter_mut().find(|(known, _)| *known == way) {
                Some((_, names)) => names.push(name),
                None => ways.push((way, vec![name])),
            }
        }
        let mut lines =
            Vec::from_iter(ways.iter().map(|(way, names)| format!("{way}: {}", names.join(", "))));
        // BCOLs for other kinds of team are beside the point, but not those for several hosts.
        let spread_out = Shape { hosts: 2, ..self.roster.shape() };
        for bcol in &self.roster.ledger.teams.bcols[0].all {
            let is_idle = modules.iter().all(|module| module.bcol.name() != bcol.name());
            if is_idle && self.roster.asks(bcol.name()) && bcol.serves(spread_out) {
                lines.push(format!("not {}: it offers nothing for these ranks", bcol.name()));
            }
        }
        for module in modules.iter() {
            lines.extend(module.explain().lines().map(String::from));
        }
        lines
    }
}
