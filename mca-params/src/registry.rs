//! All parameters, and the rules by which settings become their values.

use crate::foreign::{self, Treatment};
use crate::setting::excerpt;
use crate::{DeclarationError, Error, Group, Layer, Param, Problem, Setting, Source};
use std::collections::HashMap;

/// Hides the notice that the override file has beaten a user's value.
const SUPPRESS_OVERRIDE_NOTICE: &str = "mca_base_suppress_override_warning";

/// Beyond so many unknown names a file is no parameter file, and guessing at each is slow.
const MOST_UNKNOWN_NAMES: usize = 200;

/// Something that the user should hear, though the job can run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub place: Source,
    pub message: String,
    /// The name is neither Tutti's nor one of Open MPI's that it knows: a file with it fails a check.
    pub is_unknown_name: bool,
}

impl Notice {
    fn at(place: &Source, message: String) -> Self {
        Self { place: place.clone(), message, is_unknown_name: false }
    }
}

impl std::fmt::Display for Notice {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}: {}", self.place, self.message)
    }
}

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
        let mut unknown: Vec<&str> = Vec::new();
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
            } else if !unknown.contains(&setting.name.as_str()) {
                unknown.push(&setting.name);
                notices.extend(self.notice_of_unknown(setting));
            }
        }
        Error::unless_empty(problems)?;
        Error::unless_empty(self.broken_rules())?;
        if self.get(SUPPRESS_OVERRIDE_NOTICE).is_none_or(|param| param.value != "true") {
            notices.append(&mut overridden);
        }
        Ok(notices)
    }

    fn set(
        &mut self,
        place: usize,
        Setting { name, value: text, source }: &Setting,
        notices: &mut Vec<Notice>,
        overridden: &mut Vec<Notice>,
    ) -> Result<(), String> {
        let param = &mut self.params[place];
        let value = if param.fallbacks.iter().any(|lacked| lacked.eq_ignore_ascii_case(text)) {
            let message = format!("Tutti has no {name} = {text}, and uses {}", param.default);
            notices.push(Notice::at(source, message));
            param.default.clone()
        } else {
            let refusal = |why| format!("{name} cannot be \"{}\": {why}", excerpt(text));
            param.canonical(text, self.home.as_deref()).map_err(refusal)?
        };
        if param.deprecated.contains(name) {
            let message = format!("{name} is deprecated; write {}", param.name);
            notices.push(Notice::at(source, message));
        }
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
                overridden.push(Notice::at(&param.source, message));
            }
            _ => {}
        }
        (param.value, param.source) = (value, source.clone());
        Ok(())
    }

    fn notice_of_unknown(&self, setting: &Setting) -> Option<Notice> {
        let name = excerpt(&setting.name);
        let lower = name.to_ascii_lowercase();
        let guess = || nearest(&lower, self.params.iter().flat_map(Param::names).map(|n| &**n));
        let ignored = format!("{name} is an Open MPI setting that Tutti does not need: ignored");
        let message = match foreign::treatment(&name) {
            Some(Treatment::Accept) => return None,
            Some(Treatment::Ignore) => {
                // A slip in a name that is honoured may land in a part that is not.
                let hint = guess()
                    .filter(|guess| lower.len() > 8 && strsim::osa_distance(guess, &lower) <= 2)
                    .map_or_else(String::new, |guess| format!("; did you mean {guess}?"));
                return Some(Notice::at(&setting.source, ignored + &hint));
            }
            None => match guess() {
                Some(guess) => format!("there is no parameter {name}; did you mean {guess}?"),
                None => format!("there is no parameter {name}; `tutti info --all` lists them"),
            },
        };
        Some(Notice { is_unknown_name: true, ..Notice::at(&setting.source, message) })
    }

    fn broken_rules(&self) -> Vec<Problem> {
        let number = |param: &Param| param.value.parse::<i64>().ok();
        let is_set = |param: &Param| param.source != Source::Default && !param.value.is_empty();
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
