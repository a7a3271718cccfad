//! What processes must have in common, or they would hang: their choices of components, and the
//! parameters that are declared `agreed_by`. Each publishes its own, and compares them with those
//! of rank 0, or of a process of another job.

use crate::error::{Error, Result};
use crate::modex::Modex;
use crate::select::Selection;
use std::collections::BTreeMap;
use tutti_abi::Peer;
use tutti_catalog::{Agreement, Catalog, Param};

pub struct Terms {
    frameworks: Vec<Choice>,
    /// By their key in the modex, which is one for each open component that has any.
    params: BTreeMap<String, Vec<&'static Param>>,
}

struct Choice {
    framework: &'static str,
    picked: String,
    /// A line for each of the other components.
    losers: String,
}

impl Terms {
    /// `picked` has the frameworks in which all must pick alike, and `others` the rest.
    pub fn new(
        catalog: &'static Catalog,
        picked: &[(&Selection, String)],
        others: Option<&Selection>,
    ) -> Self {
        let selections = || picked.iter().map(|(selection, _)| *selection).chain(others);
        let is_in_use = |param: &Param| {
            let (framework, name) = (&param.group.framework, &param.group.component);
            name == "base" || selections().any(|it| it.framework == framework && it.is_open(name))
        };
        let mut params = BTreeMap::<_, Vec<_>>::new();
        for param in catalog.params().iter().filter(|it| it.agreed_by.is_some() && is_in_use(it)) {
            let key = format!("{} {} params", param.group.framework, param.group.component);
            params.entry(key).or_default().push(param);
        }
        let choice = |(selection, picked): &(&Selection, String)| Choice {
            framework: selection.framework,
            picked: picked.clone(),
            losers: selection
                .losers()
                .map(|(name, why)| format!("\n  not {name}: {why}"))
                .collect(),
        };
        Self { frameworks: picked.iter().map(choice).collect(), params }
    }

    /// Defaults are left out, since every rank's entry is copied to every host by some launchers.
    pub fn publish(&self, modex: &Modex) {
        for Choice { framework, picked, .. } in &self.frameworks {
            modex.publish(framework, picked.as_bytes());
        }
        for (key, params) in &self.params {
            let changed = params.iter().filter(|param| param.value != param.default);
            let lines: String = changed.map(|it| format!("{}={}\n", it.name, it.value)).collect();
            modex.publish(key, lines.as_bytes());
        }
    }

    /// `scope` is the narrowest that holds both this process and `peer`.
    pub fn compare(&self, modex: &Modex, peer: Peer, scope: Agreement) -> Result<()> {
        let text = |key: &str| {
            let entry = modex.lookup(peer, key)?;
            Result::Ok(entry.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
        };
        let who = match scope {
            Agreement::Job => "All ranks",
            Agreement::Peers => "Both jobs",
        };
        for Choice { framework, picked, losers } in &self.frameworks {
            let theirs = text(framework)?.unwrap_or_default();
            if theirs != *picked {
                let (ours, peer, losers) =
                    (picked.as_str().into(), modex.describe(peer), losers.as_str().into());
                return Err(Error::OtherComponents { framework, ours, peer, theirs, who, losers });
            }
        }
        for (key, params) in &self.params {
            let Some(changed) = text(key)? else { continue };
            for param in params.iter().filter(|param| param.agreed_by >= Some(scope)) {
                let mut values = changed.lines().filter_map(|line| line.split_once('='));
                let theirs = values.find(|(name, _)| *name == param.name);
                let theirs = theirs.map_or(&*param.default, |(_, value)| value);
                if theirs != param.value {
                    let (ours, peer) = (param.describe(), modex.describe(peer));
                    let theirs = param.spell(theirs).to_string();
                    return Err(Error::OtherValue { ours, peer, theirs, who });
                }
            }
        }
        Ok(())
    }
}
