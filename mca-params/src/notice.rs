//! What the user should hear about settings, though the job can run.

use crate::Source;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Harmless, and only the site could mend it, so a launch leaves it out unless asked.
    Remark,
    Warning,
    /// Likely a slip, such as an unknown name. It fails a check, and `-q` does not hide it.
    Mistake,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub place: Source,
    pub message: String,
    pub severity: Severity,
}

impl Notice {
    pub fn warning(place: &Source, message: String) -> Self {
        Self { place: place.clone(), message, severity: Severity::Warning }
    }

    pub fn mistake(place: &Source, message: String) -> Self {
        Self { place: place.clone(), message, severity: Severity::Mistake }
    }

    /// A remark if the place is one of the site's files, and else a warning.
    pub fn harmless(place: &Source, message: String) -> Self {
        let severity = if place.layer().is_sites() { Severity::Remark } else { Severity::Warning };
        Self { place: place.clone(), message, severity }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.place, self.message)
    }
}
