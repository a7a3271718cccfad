//! One parameter: its declaration, read from a manifest, and its value.

use crate::value::{self, Kind};
use crate::{ITEM_END, Selection, Source, excerpt, interfaces, queues};
use std::sync::Arc;

/// A longer value is cut short in messages.
const LONGEST_SHOWN: usize = 2000;

/// Whose parameters some declarations are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    pub framework: String,
    /// `base` for the framework's own parameters.
    pub component: String,
    /// What goes before each declared name. The first is the usual one, and others give synonyms.
    /// With none, names are declared in full.
    pub prefixes: Vec<String>,
}

impl Group {
    /// Parameters that belong to no component, and are declared by their full names.
    pub fn base(framework: &str) -> Self {
        Self { framework: framework.into(), component: "base".into(), prefixes: Vec::new() }
    }

    /// The parameters of a component that users may also call by any of `aliases`.
    pub fn component(framework: &str, component: &str, aliases: &[String]) -> Self {
        let names = std::iter::once(component).chain(aliases.iter().map(String::as_str));
        let prefixes = names.map(|name| format!("{framework}_{name}_")).collect();
        Self { framework: framework.into(), component: component.into(), prefixes }
    }

    fn full_name(&self, short: &str) -> String {
        [self.prefixes.first().map_or("", String::as_str), short].concat()
    }

    fn alias_names(&self, short: &str) -> impl Iterator<Item = String> {
        self.prefixes.iter().skip(1).map(move |prefix| [prefix, short].concat())
    }

    fn all_names(&self, short: &str) -> impl Iterator<Item = String> {
        std::iter::once(self.full_name(short)).chain(self.alias_names(short))
    }
}

/// One of the values of a [`Kind::Choice`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub name: String,
    /// Selects it too. Where none is declared, it is one more than the last, as in a C enum.
    pub number: i64,
}

/// The processes that must all have one value of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    /// The ranks of a job.
    Job,
    /// Those, and the ranks of every job that it spawns or connects to.
    Peers,
}

/// A manifest that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the parameter {name} is declared wrongly: {why}")]
pub struct DeclarationError {
    pub name: String,
    pub why: String,
}

/// A parameter. Its `default` and `value` are canonical: integers in decimal, flags as `true` or
/// `false`, lists joined by commas, durations in nanoseconds, choices by name.
#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    pub group: Arc<Group>,
    pub kind: Kind,
    pub help: String,
    /// Who it is for: 1 to 3 users, 4 to 6 tuners, 7 to 9 developers.
    pub level: u8,
    pub default: String,
    pub value: String,
    pub source: Source,
    pub min: Option<i64>,
    pub max: Option<i64>,
    pub choices: Vec<Choice>,
    pub synonyms: Vec<String>,
    /// Names that still work, with a notice.
    pub deprecated: Vec<String>,
    /// Parameters that this one may not exceed, unless they are negative.
    pub at_most: Vec<String>,
    /// Parameters that may not be set along with this one.
    pub conflicts: Vec<String>,
    /// Who must have the same value, if anyone.
    pub agreed_by: Option<Agreement>,
    /// Values that Open MPI has and Tutti lacks. They give the default, with a notice.
    pub(crate) fallbacks: Vec<String>,
    /// For a selection: other names of components, each with the usual one.
    pub(crate) renames: Vec<(String, String)>,
    pub(crate) syntax: Syntax,
    /// What a list of rules can name, each as `collective:algorithm`.
    algorithms: Vec<String>,
    /// What is put between the items of a TOML array.
    separator: char,
}

/// What a text, or each item of a list, must look like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syntax {
    Any,
    ReceiveQueues,
    Interfaces,
    Rules,
}

impl Param {
    /// Reads the `param` blocks of a manifest, and passes over all else.
    pub(crate) fn all_in(manifest: &str, group: Group) -> Result<Vec<Self>, DeclarationError> {
        let group = Arc::new(group);
        let pairs: Vec<_> =
            manifest.lines().map(|line| line.split_once(' ').unwrap_or((line, ""))).collect();
        pairs
            .chunk_by(|_, next| next.0 != "param")
            .filter(|block| block[0].0 == "param")
            .map(|block| {
                let short = block[0].1.trim_start_matches("r#");
                Self::declared(short, &block[1..], &group)
                    .map_err(|why| DeclarationError { name: group.full_name(short), why })
            })
            .collect()
    }

    fn declared(short: &str, rules: &[(&str, &str)], group: &Arc<Group>) -> Result<Self, String> {
        let rule = |wanted| rules.iter().find(|(key, _)| *key == wanted).map(|(_, text)| *text);
        let kind = rule("type").and_then(Kind::named).ok_or("its type is not known")?;
        let mut param = Self {
            name: group.full_name(short),
            group: group.clone(),
            kind,
            help: String::new(),
            level: 4,
            default: String::new(),
            value: String::new(),
            source: Source::Default,
            min: matches!(kind, Kind::Count | Kind::Bytes).then_some(0),
            max: None,
            choices: Vec::new(),
            synonyms: group.alias_names(short).collect(),
            deprecated: Vec::new(),
            at_most: Vec::new(),
            conflicts: Vec::new(),
            agreed_by: None,
            fallbacks: Vec::new(),
            renames: Vec::new(),
            syntax: Syntax::Any,
            algorithms: Vec::new(),
            separator: ',',
        };
        for &(key, text) in rules {
            param.add_rule(key, text).map_err(|why| format!("{key} {text}: {why}"))?;
        }
        let default = rule("default").unwrap_or("");
        param.default =
            param.canonical(default, None).map_err(|why| format!("default {default}: {why}"))?;
        param.value = param.default.clone();
        Ok(param)
    }

    fn add_rule(&mut self, key: &str, text: &str) -> Result<(), String> {
        match key {
            "help" if self.help.is_empty() => self.help.push_str(text.trim()),
            "help" => self.help.extend([" ", text.trim()]),
            "min" => self.min = self.min.max(Some(self.kind.number(text)?)),
            "max" => self.max = Some(self.kind.number(text)?),
            "level" => {
                let level = text.parse().ok().filter(|level| (1..=9).contains(level));
                self.level = level.ok_or("it must be from 1 to 9")?;
            }
            "choices" => {
                for item in value::items(text) {
                    let next = self.choices.last().map_or(0, |last| last.number.wrapping_add(1));
                    let (name, number) = match item.split_once('=') {
                        Some((name, number)) => (name, value::integer(number)?),
                        None => (item, next),
                    };
                    self.choices.push(Choice { name: name.into(), number });
                }
            }
            "synonym" => self.synonyms.extend(self.group.all_names(text)),
            "full_synonym" => self.synonyms.push(text.into()),
            "deprecated" => self.deprecated.extend(self.group.all_names(text)),
            "at_most" => self.at_most.push(self.group.full_name(text)),
            "conflicts" => self.conflicts.push(self.group.full_name(text)),
            "agreed_by" => {
                self.agreed_by = Some(match text {
                    "job" => Agreement::Job,
                    "peers" => Agreement::Peers,
                    _ => return Err("it must be job or peers".into()),
                })
            }
            "fallback" => self.fallbacks.extend(value::items(text).map(String::from)),
            "syntax" if text == "receive_queues" => {
                (self.syntax, self.separator) = (Syntax::ReceiveQueues, ':');
            }
            "syntax" if text == "interfaces" => self.syntax = Syntax::Interfaces,
            "algorithms" => {
                self.syntax = Syntax::Rules;
                self.algorithms.extend(value::items(text).map(String::from));
            }
            "separator" if self.kind == Kind::Text => {
                self.separator = text.parse().map_err(|_| "it must be one character")?;
            }
            // A newer component may have rules that this reader does not know.
            _ => {}
        }
        Ok(())
    }

    /// A setting's value as it would be written on a command line.
    pub fn joined(&self, value: &str, home: Option<&str>) -> String {
        let Some(items) = value.strip_suffix(ITEM_END) else { return value.into() };
        let items = items.split(ITEM_END).map(|item| value::with_home(item, home));
        Vec::from_iter(items).join(&self.separator.to_string())
    }

    /// The canonical form of what a user wrote. An error says what is allowed.
    pub(crate) fn canonical(&self, text: &str, home: Option<&str>) -> Result<String, String> {
        let trimmed = text.trim();
        match self.kind {
            Kind::Flag => value::flag(trimmed).map(|on| on.to_string()),
            Kind::Choice => self.choice(trimmed),
            Kind::Text if self.syntax == Syntax::ReceiveQueues => queues::canonical(trimmed),
            Kind::Text => Ok(value::with_home(text, home)),
            Kind::List if trimmed.starts_with('[') && trimmed.contains(['"', '\'']) => {
                Err("outside a .toml file a list is words and commas, with no brackets".into())
            }
            Kind::List => {
                let items =
                    value::items(text).map(|item| value::with_home(value::unquoted(item), home));
                let checked = items.map(|item| match self.syntax {
                    Syntax::Interfaces => interfaces::check(&item).map(|()| item),
                    Syntax::Rules => crate::rules::canonical(&item, &self.algorithms),
                    _ => Ok(item),
                });
                Ok(checked.collect::<Result<Vec<_>, _>>()?.join(","))
            }
            Kind::Selection => self.selection(trimmed),
            Kind::Int | Kind::Count | Kind::Bytes | Kind::Duration | Kind::Verbosity => {
                self.in_range(self.kind.number(trimmed)?)
            }
        }
    }

    fn in_range(&self, number: i64) -> Result<String, String> {
        let spelled = |bound: i64| self.spell(&bound.to_string());
        match (self.min, self.max) {
            (Some(min), _) if number < min => Err(format!("the minimum is {}", spelled(min))),
            (_, Some(max)) if number > max => Err(format!("the maximum is {}", spelled(max))),
            _ => Ok(number.to_string()),
        }
    }

    fn choice(&self, text: &str) -> Result<String, String> {
        let by_name = self.choices.iter().find(|choice| choice.name.eq_ignore_ascii_case(text));
        let by_number = || {
            let number = value::integer(text).ok()?;
            self.choices.iter().find(|choice| choice.number == number)
        };
        let found = by_name.or_else(by_number).map(|choice| choice.name.clone());
        found.ok_or_else(|| format!("it must be one of {}", self.choice_names()))
    }

    fn selection(&self, text: &str) -> Result<String, String> {
        let mut selection = Selection::parse(text)?;
        for name in &mut selection.names {
            if let Some((_, usual)) = self.renames.iter().find(|(alias, _)| alias == name) {
                name.clone_from(usual);
            }
        }
        Ok(selection.to_string())
    }

    fn choice_names(&self) -> String {
        self.choices.iter().map(|choice| choice.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// A canonical value as a user would write it. Only durations differ.
    pub fn spell(&self, canonical: &str) -> String {
        match (self.kind, canonical.parse()) {
            (Kind::Duration, Ok(nanoseconds)) => value::spell_duration(nanoseconds),
            _ => canonical.into(),
        }
    }

    /// The type and its limits in words, such as "bytes, 64 to 65536".
    pub fn allowed(&self) -> String {
        let spelled = |bound: Option<i64>| bound.map(|bound| self.spell(&bound.to_string()));
        let mut parts = vec![match self.kind {
            Kind::Choice => format!("one of {}", self.choice_names()),
            kind => kind.name().into(),
        }];
        match (spelled(self.min), spelled(self.max)) {
            (Some(min), Some(max)) => parts.push(format!("{min} to {max}")),
            (Some(min), None) if self.min != Some(0) => parts.push(format!("at least {min}")),
            (None, Some(max)) => parts.push(format!("at most {max}")),
            _ => {}
        }
        parts.extend(self.at_most.iter().map(|other| format!("at most {other}")));
        parts.extend(self.conflicts.iter().map(|other| format!("not with {other}")));
        parts.extend(self.agreed_by.map(|_| "the same on all ranks".into()));
        parts.join(", ")
    }

    /// The value and where it came from, such as "btl = ^tcp (command line)".
    pub fn describe(&self) -> String {
        let value = self.spell(&self.value);
        let value = if value.len() > LONGEST_SHOWN { excerpt(&value) } else { value };
        format!("{} = {value} ({})", self.name, self.source)
    }

    /// Every name that sets it, the usual one first.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.name).chain(&self.synonyms).chain(&self.deprecated)
    }
}
