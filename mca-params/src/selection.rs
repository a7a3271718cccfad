//! The value of a framework's own parameter: `self,sm` or `^tcp`.

use crate::value::items;
use std::fmt;

/// Which components of a framework may be used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// The names are the components to leave out, and not the ones to allow.
    pub negated: bool,
    pub names: Vec<String>,
}

impl Selection {
    /// An error says what is allowed.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let list = text.trim_start_matches('^');
        if list.contains('^') {
            return Err("^ goes once, at the front, and excludes every name after it, as in \
                ^tcp,openib. A list either includes or excludes"
                .into());
        }
        let names: Vec<_> = items(list).map(String::from).collect();
        let fits = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
        if !names.iter().all(|name| name.chars().all(fits)) {
            return Err("it must be names of components, separated by commas".into());
        }
        Ok(Self { negated: list.len() < text.len() && !names.is_empty(), names })
    }

    /// The names that the user asked for.
    pub fn included(&self) -> &[String] {
        if self.negated { &[] } else { &self.names }
    }

    pub fn allows(&self, component: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|name| name == component) != self.negated
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", if self.negated { "^" } else { "" }, self.names.join(","))
    }
}
