//! What users write, where they wrote it, and what can be wrong with it.

use crate::Section;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A later layer beats an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    Default,
    Site,
    User,
    Tune,
    Environment,
    CommandLine,
    /// The program itself, through `MPI_T`.
    Program,
    Override,
}

impl Layer {
    /// Whether it is read from the site's folder, of which each host may have its own.
    pub fn is_sites(self) -> bool {
        matches!(self, Self::Site | Self::Override)
    }
}

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    Default,
    File { layer: Layer, path: String, line: usize },
    Environment { variable: String },
    CommandLine,
    Program,
}

impl Source {
    pub fn layer(&self) -> Layer {
        match self {
            Self::Default => Layer::Default,
            Self::File { layer, .. } => *layer,
            Self::Environment { .. } => Layer::Environment,
            Self::CommandLine => Layer::CommandLine,
            Self::Program => Layer::Program,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => write!(out, "default"),
            Self::File { path, line: 0, .. } => write!(out, "{path}"),
            Self::File { path, line, .. } => write!(out, "{path}:{line}"),
            Self::Environment { variable } => write!(out, "environment variable {variable}"),
            Self::CommandLine => write!(out, "command line"),
            Self::Program => write!(out, "MPI_T_cvar_write"),
        }
    }
}

/// Ends each item of a TOML array in a [`Setting`]'s value, until the parameter's declaration says
/// what separates its items. No file or variable can hold it.
pub const ITEM_END: char = '\0';

/// A name and a value as written, not yet checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub value: String,
    pub source: Source,
}

impl Setting {
    pub fn on_command_line(name: &str, value: &str) -> Self {
        Self { name: name.into(), value: value.into(), source: Source::CommandLine }
    }
}

/// A variable for the ranks' environment, as in `-x NAME=VALUE`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Export {
    pub name: String,
    /// `None` passes on the launcher's own value.
    pub value: Option<String>,
}

impl Export {
    /// Reads `NAME` or `NAME=VALUE`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').map_or((text, None), |(n, v)| (n, Some(v.into())));
        if name.is_empty() || name.starts_with('-') || name.contains(char::is_whitespace) {
            return Err(format!("-x takes NAME or NAME=VALUE, not \"{}\"", excerpt(text)));
        }
        Ok(Self { name: name.into(), value })
    }
}

/// All that some sources ask for. Within a layer, a later entry wins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub values: Vec<Setting>,
    pub exports: Vec<(Export, Source)>,
    pub sections: Vec<Section>,
}

impl Settings {
    pub fn append(&mut self, mut later: Self) {
        self.values.append(&mut later.values);
        self.exports.append(&mut later.exports);
        self.sections.append(&mut later.sections);
    }

    /// Adds what is in each section that applies, which then beats the rest.
    pub fn with_sections(mut self, applies: &dyn Fn(&Section) -> bool) -> Self {
        for Section { settings, .. } in self.sections.iter().filter(|section| applies(section)) {
            self.values.extend_from_slice(&settings.values);
            self.exports.extend_from_slice(&settings.exports);
        }
        self
    }

    /// The one that wins for `name`: for what must be known before parameters are declared.
    pub fn winner(&self, name: &str) -> Option<&Setting> {
        let named = self.values.iter().filter(|setting| setting.name == name);
        named.max_by_key(|setting| setting.source.layer())
    }
}

/// One mistake: its place, then the cause and the cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {message}")]
pub struct Problem {
    pub place: Source,
    pub message: String,
}

/// Every mistake that was found, shown one to a line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error(pub Vec<Problem>);

impl Error {
    const MOST_SHOWN: usize = 20;

    pub fn at(place: Source, message: impl Into<String>) -> Self {
        Self(vec![Problem { place, message: message.into() }])
    }

    pub(crate) fn unless_empty(problems: Vec<Problem>) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self(problems)) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<_> =
            self.0.iter().take(Self::MOST_SHOWN).map(Problem::to_string).collect();
        if self.0.len() > Self::MOST_SHOWN {
            lines.push("there are more mistakes after these".into());
        }
        out.write_str(&lines.join("\n"))
    }
}

/// As much of `text` as is fit to quote in a message.
pub fn excerpt(text: &str) -> String {
    const LONGEST: usize = 160;
    let printable = |letter: char| if letter.is_control() { ' ' } else { letter };
    let mut shown: String = text.chars().take(LONGEST).map(printable).collect();
    if text.chars().nth(LONGEST).is_some() {
        shown.push('…');
    }
    shown
}
