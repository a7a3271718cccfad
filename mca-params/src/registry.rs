//! All parameters, and the rules by which settings become their values.

use crate::param::Syntax;
use crate::{DeclarationError, Error, Group, Kind, Layer, Notice, Param, Problem, Setting, Source};
use crate::{excerpt, queues, undeclared};
use std::collections::HashMap;

/// Hides the notice that the override file has beaten a user's value.
const SUPPRESS_OVERRIDE_NOTICE: &str = "mca_base_suppress_override_warning";

/// Beyond so many unknown names a file is no parameter file, and guessing at each is slow.
const MOST_UNKNOWN_NAMES: usize = 200;

/// Declared parameters and their values.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    params: Vec<Param>,
    /// Every name, synonyms included, with its place in `params`.
    places: HashMap<String, usize>,
    home: Option<String>,
}

impl Registry {
    /// `home` stands for the `~` of a value that starts with `~/`.
    pub fn new(home: Option<String>) -> Self {
        Self { home, params: Vec::with_capacity(128), places: HashMap::with_capacity(192) }
    }

    /// Adds all the parameters of a manifest, or none of them.
    pub fn declare(&mut self, group: Group, manifest: &str) -> Result<(), DeclarationError> {
        let params = Param::all_in(manifest, group)?;
        for (index, param) in params.iter().enumerate() {
            let wrong = |why| Err(DeclarationError { name: param.name.clone(), why });
            if let Some(name) = param.names().find(|name| self.places.contains_key(*name)) {
                return wrong(format!("the name {name} is taken"));
            }
            if params[..index].iter().any(|earlier| earlier.name == param.name) {
                return wrong("it is declared twice".into());
            }
            let is_absent = |name: &&String| params.iter().all(|other| other.name != **name);
            if let Some(other) = param.at_most.iter().chain(&param.conflicts).find(is_absent) {
                return wrong(format!("a rule names {other}, which is not declared beside it"));
            }
        }
        for param in params {
            self.places.extend(param.names().map(|name| (name.clone(), self.params.len())));
            self.params.push(param);
        }
        Ok(())
    }

    /// Lets the selection `framework` take `alias` for `component`.
    pub fn alias_component(&mut self, framework: &str, alias: &str, component: &str) {
        if let Some(&place) = self.places.get(framework) {
            self.params[place].renames.push((alias.into(), component.into()));
        }
    }

    /// In the order of their declaration.
    pub fn params(&self) -> &[Param] {
        &self.params
    }

    /// Finds a parameter by any of its names.
    pub fn get(&self, name: &str) -> Option<&Param> {
        self.places.get(name).map(|&place| &self.params[place])
    }

    /// Gives each parameter the value of its highest layer, and within a layer the last.
    /// A bad value is an error even where another hides it. After an error, values are unspecified.
    pub fn apply(&mut self, settings: &[Setting]) -> Result<Vec<Notice>, Error> {
        let mut rising: Vec<_> = settings.iter().collect();
        rising.sort_by_key(|setting| setting.source.layer());
        let (mut notices, mut overridden, mut problems) = (Vec::new(), Vec::new(), Vec::new());
        let mut unknown: Vec<&Setting> = Vec::new();
        for setting in rising {
            let mut complain =
                |message| problems.push(Problem { place: setting.source.clone(), message });
            if let Some(&place) = self.places.get(&setting.name) {
                if let Err(message) = self.set(place, setting, &mut notices, &mut overridden) {
                    complain(message);
                }
            } else if unknown.len() == MOST_UNKNOWN_NAMES {
                complain(format!("over {MOST_UNKNOWN_NAMES} names are not parameters"));
                break;
            } else if let Some(lower) = unknown.iter_mut().find(|it| it.name == setting.name) {
                *lower = setting;
            } else {
                unknown.push(setting);
            }
        }
        Error::unless_empty(problems)?;
        self.settle_conflicts(&mut overridden);
        Error::unless_empty(self.broken_rules())?;
        notices.extend(undeclared::notices(self, &unknown));
        if self.get(SUPPRESS_OVERRIDE_NOTICE).is_none_or(|param| param.value != "true") {
            notices.append(&mut overridden);
        }
        Ok(notices)
    }

    fn set(
        &mut self,
        place: usize,
        Setting { name, value, source }: &Setting,
        notices: &mut Vec<Notice>,
        overridden: &mut Vec<Notice>,
    ) -> Result<(), String> {
        let param = &mut self.params[place];
        let text = &param.joined(value, self.home.as_deref());
        let value = if param.fallbacks.iter().any(|lacked| lacked.eq_ignore_ascii_case(text)) {
            let message = format!("Tutti has no {name} = {text}, and uses {}", param.default);
            notices.push(Notice::harmless(source, message));
            param.default.clone()
        } else {
            let refusal = |why| format!("{name} cannot be \"{}\": {why}", excerpt(text));
            param.canonical(text, self.home.as_deref()).map_err(refusal)?
        };
        if param.deprecated.contains(name) {
            let message = format!("{name} is deprecated; write {}", param.name);
            notices.push(Notice::harmless(source, message));
        }
        notices.extend(surprise(param, text, source));
        let (old, new) = (param.spell(&param.value), param.spell(&value));
        match (param.source.layer(), source.layer()) {
            _ if old == new => {}
            (Layer::CommandLine, Layer::CommandLine) => {
                return Err(format!("{name} is given twice, as \"{old}\" and \"{new}\"; keep one"));
            }
            (
                Layer::User | Layer::Tune | Layer::Environment | Layer::CommandLine,
                Layer::Override,
            ) => {
                let message =
                    format!("{name} = {old} has no effect: the site fixes it at {new} in {source}");
                overridden.push(Notice::warning(&param.source, message));
            }
            _ => {}
        }
        (param.value, param.source) = (value, source.clone());
        Ok(())
    }

    /// Of two parameters that conflict, the one of the lower layer goes back to its default.
    fn settle_conflicts(&mut self, overridden: &mut Vec<Notice>) {
        let pairs = self.params.iter().enumerate().flat_map(|(place, param)| {
            param
                .conflicts
                .iter()
                .filter_map(|name| self.places.get(name))
                .map(move |&it| [place, it])
        });
        for mut pair in Vec::from_iter(pairs) {
            pair.sort_by_key(|&place| self.params[place].source.layer());
            let [lower, higher] = pair.map(|place| &self.params[place]);
            if !is_set(lower) || !is_set(higher) || lower.source.layer() == higher.source.layer() {
                continue;
            }
            if higher.source.layer() == Layer::Override && !lower.source.layer().is_sites() {
                let message =
                    format!("{} has no effect: the site fixes {}", lower.name, higher.describe());
                overridden.push(Notice::warning(&lower.source, message));
            }
            let lower = &mut self.params[pair[0]];
            (lower.value, lower.source) = (lower.default.clone(), Source::Default);
        }
    }

    fn broken_rules(&self) -> Vec<Problem> {
        let number = |param: &Param| param.value.parse::<i64>().ok();
        let mut problems = Vec::new();
        for param in &self.params {
            let mut complain = |other: &Param, fault: &str, cure: &str| {
                let sources = [&other.source, &param.source];
                let place = sources[usize::from(sources[1].layer() >= sources[0].layer())].clone();
                let message = format!("{} {fault} {}; {cure}", param.describe(), other.describe());
                problems.push(Problem { place, message });
            };
            for other in param.at_most.iter().filter_map(|name| self.get(name)) {
                if number(other).is_some_and(|cap| cap >= 0 && number(param) > Some(cap)) {
                    complain(other, "may not exceed", "lower the first or raise the second");
                }
            }
            for other in param.conflicts.iter().filter_map(|name| self.get(name)) {
                let is_mirror = other.conflicts.contains(&param.name) && other.name < param.name;
                if is_set(param) && is_set(other) && !is_mirror {
                    complain(other, "conflicts with", "remove one, or set it to nothing");
                }
            }
        }
        problems
    }
}

fn is_set(param: &Param) -> bool {
    param.source != Source::Default && !param.value.is_empty()
}

/// A notice if `text`, which is valid, may not mean what its writer thinks.
fn surprise(param: &Param, text: &str, source: &Source) -> Option<Notice> {
    let (name, text) = (&param.name, text.trim());
    let is_in_file = matches!(source, Source::File { .. });
    let is_brief = param
        .default
        .parse()
        .is_ok_and(|nanoseconds: u64| (1..1_000_000_000).contains(&nanoseconds));
    match param.kind {
        Kind::Duration if is_brief && text.parse().is_ok_and(|seconds: u64| seconds > 1) => {
            let default = param.spell(&param.default);
            let message =
                format!("{name} = {text} is in seconds, and its default is {default}; give a unit");
            Some(Notice::warning(source, message))
        }
        Kind::Text if param.syntax == Syntax::ReceiveQueues && queues::asks_for_xrc(text) => {
            let message = format!("Tutti has no XRC, and makes the X queues of {name} shared ones");
            Some(Notice::harmless(source, message))
        }
        Kind::Text | Kind::List if is_in_file && text.starts_with('$') => {
            let message = format!(
                "the $ in the value of {name} is not expanded; write ~/ for the home folder"
            );
            Some(Notice::warning(source, message))
        }
        _ => None,
    }
}

/// The candidate that `name` is most likely a slip for, if any is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let most_slips = (name.len() / 5).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= most_slips)
        .map(|candidate| (strsim::osa_distance(name, candidate), candidate))
        .filter(|&(slips, _)| slips <= most_slips)
        .min()
        .map(|(_, candidate)| candidate)
}
