//! The types of parameters, and how each is spelled.

use crate::ITEM_END;
use std::time::Duration;

/// A parameter's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Int,
    Count,
    Bytes,
    Flag,
    Text,
    Choice,
    List,
    Duration,
    /// How much to log: a number or its name.
    Verbosity,
    /// Components to allow, or after `^` to leave out.
    Selection,
}

impl Kind {
    const ALL: [Self; 10] = [
        Self::Int,
        Self::Count,
        Self::Bytes,
        Self::Flag,
        Self::Text,
        Self::Choice,
        Self::List,
        Self::Duration,
        Self::Verbosity,
        Self::Selection,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Int => "int",
            Self::Count => "count",
            Self::Bytes => "bytes",
            Self::Flag => "flag",
            Self::Text => "text",
            Self::Choice => "choice",
            Self::List => "list",
            Self::Duration => "duration",
            Self::Verbosity => "verbosity",
            Self::Selection => "selection",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    /// Reads a value of a numeric kind. An error says what is allowed.
    pub(crate) fn number(self, text: &str) -> Result<i64, String> {
        match self {
            Self::Duration => parse_duration(text).map(|time| time.as_nanos() as i64),
            Self::Verbosity => verbosity(text),
            _ => integer(text),
        }
    }
}

/// Reads an integer as C would, with an optional binary suffix.
pub(crate) fn integer(text: &str) -> Result<i64, String> {
    const FORMS: &str = "it must be a whole number such as 4096 or 0x1000, with no separators, \
        which k, m or g may follow (4k; 1536k for one and a half m)";
    let text = text.to_ascii_lowercase();
    let (sign, unsigned) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(&text)),
    };
    let (radix, body) = match unsigned.strip_prefix("0x") {
        Some(rest) => (16, rest),
        None if unsigned.starts_with('0') => (8, unsigned),
        None => (10, unsigned),
    };
    let (digits, suffix) =
        body.split_at(body.find(|letter: char| !letter.is_digit(radix)).unwrap_or(body.len()));
    let shift = match suffix {
        _ if digits.is_empty() => return Err(FORMS.into()),
        "" => 0,
        "k" | "kb" | "kib" | " kb" | " kib" => 10,
        "m" | "mb" | "mib" | " mb" | " mib" => 20,
        "g" | "gb" | "gib" | " gb" | " gib" => 30,
        _ if suffix.starts_with(['8', '9']) => {
            return Err("a leading 0 makes a number octal; remove it".into());
        }
        _ => return Err(FORMS.into()),
    };
    u64::from_str_radix(digits, radix)
        .ok()
        .and_then(|magnitude| i64::try_from(sign * (i128::from(magnitude) << shift)).ok())
        .ok_or_else(|| "it does not fit in 64 bits".into())
}

pub(crate) fn flag(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "t" | "true" | "enabled" | "yes" | "y" | "on" => Ok(true),
        "f" | "false" | "disabled" | "no" | "n" | "off" => Ok(false),
        other => integer(other)
            .map(|number| number != 0)
            .map_err(|_| "it must be true or false (or yes, no, on, off, 1, 0)".into()),
    }
}

fn verbosity(text: &str) -> Result<i64, String> {
    const NAMES: [(&str, i64); 8] = [
        ("none", -1),
        ("error", 0),
        ("component", 10),
        ("warn", 20),
        ("info", 40),
        ("trace", 60),
        ("debug", 80),
        ("max", 100),
    ];
    let named = NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    named.map(|&(_, level)| level).or_else(|| integer(text).ok()).ok_or_else(|| {
        format!("it must be a number or one of {}", NAMES.map(|(name, _)| name).join(", "))
    })
}

const TIME_UNITS: [(&str, u64); 6] = [
    ("h", 3_600_000_000_000),
    ("min", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];

/// Reads a time such as `250ms` or `1.5s`. A bare number is seconds. An error says what is allowed.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    nanoseconds(text).map(Duration::from_nanos).ok_or_else(|| {
        "it must be a time such as 30s or 250ms, in ns, us, ms, s, min or h, of under 292 years"
            .into()
    })
}

fn nanoseconds(text: &str) -> Option<u64> {
    let end = text.find(|letter: char| !letter.is_ascii_digit() && letter != '.');
    let (number, unit) = text.split_at(end.unwrap_or(text.len()));
    let unit = match unit.trim_start() {
        "" | "sec" => "s",
        "m" => "min",
        "µs" => "us",
        other => other,
    };
    let (_, scale) = TIME_UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    let total = digits.checked_mul(u128::from(*scale))? / divisor;
    i64::try_from(total).ok().map(|total| total as u64)
}

/// Nanoseconds, in the largest unit that loses nothing.
pub(crate) fn spell_duration(nanoseconds: u64) -> String {
    let exact = TIME_UNITS
        .iter()
        .find(|(_, scale)| nanoseconds >= *scale && nanoseconds.is_multiple_of(*scale));
    exact.map_or_else(|| "0s".into(), |(unit, scale)| format!("{}{unit}", nanoseconds / scale))
}

/// The items of a comma-separated list, without blanks or empty ones.
pub(crate) fn items(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split([',', ITEM_END]).map(str::trim).filter(|item| !item.is_empty())
}

/// `item` without a pair of quotes around it.
pub(crate) fn unquoted(item: &str) -> &str {
    let inside = |quote| item.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(item)
}

/// Puts the home folder in place of a leading `~`.
pub(crate) fn with_home(text: &str, home: Option<&str>) -> String {
    match (text.strip_prefix("~/"), home) {
        (Some(rest), Some(home)) => format!("{home}/{rest}"),
        _ => text.into(),
    }
}
