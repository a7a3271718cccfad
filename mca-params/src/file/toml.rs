//! TOML: the parts of a key's path, joined by `_`, are a parameter's name. Each `[[when]]` is a
//! section, which holds its conditions beside its settings.

use super::{MAX_DEPTH, Origin};
use crate::setting::excerpt;
use crate::{Condition, Error, Fact, ITEM_END, Section, Setting, Settings};
use std::collections::HashMap;
use toml::de::{DeTable, DeValue};

/// The parser takes some 70 bytes of memory for each. No job could be handed a tenth of this.
const MOST_BYTES_OF_SETTINGS: usize = 2 << 20;

pub(super) fn parse(text: &str, origin: Origin<'_>) -> Result<Settings, Error> {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    if lines.map(str::len).sum::<usize>() > MOST_BYTES_OF_SETTINGS {
        return Err(origin.error(0, "it has over 2 MiB of settings; shorten its lists"));
    }
    let line_ends: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let mut reader = Reader { origin, line_ends, found: Vec::new() };
    let table = DeTable::parse(text).map_err(|error| {
        let line = reader.line_at(error.span().map_or(0, |span| span.start));
        origin.error(line, explain(error.message(), text.lines().nth(line - 1).unwrap_or("")))
    })?;
    let mut table = table.into_inner();
    let is_sections = |value: &DeValue<'_>| {
        value.as_array().is_some_and(|all| all.iter().any(|one| one.get_ref().is_table()))
    };
    let has_sections = table.get("when").is_some_and(|value| is_sections(value.get_ref()));
    let sections = has_sections.then(|| table.remove("when")).flatten();
    let mut settings = reader.settings(&table)?;
    for section in sections.iter().filter_map(|all| all.get_ref().as_array()).flatten() {
        settings.sections.push(reader.section(section.get_ref(), section.span().start)?);
    }
    Ok(settings)
}

struct Reader<'a> {
    origin: Origin<'a>,
    line_ends: Vec<usize>,
    /// Line, name and value.
    found: Vec<(usize, String, String)>,
}

impl Reader<'_> {
    /// No name is near this long, and a long prefix would be copied for each key under it.
    const LONGEST_NAME: usize = 1024;

    fn line_at(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|&end| end < offset) + 1
    }

    fn settings(&mut self, table: &DeTable<'_>) -> Result<Settings, Error> {
        self.table(table, "", 1)?;
        self.found.sort_by_key(|(line, ..)| *line);
        let mut first_lines = HashMap::new();
        let mut settings = Settings::default();
        for (line, name, value) in self.found.drain(..) {
            if let Some(first) = first_lines.insert(name.clone(), line) {
                let message = format!("{} is set on line {first} too; keep one", excerpt(&name));
                return Err(self.origin.error(line, message));
            }
            settings.values.push(Setting { name, value, source: self.origin.line(line) });
        }
        Ok(settings)
    }

    fn section(&mut self, value: &DeValue<'_>, offset: usize) -> Result<Section, Error> {
        let start = self.origin.line(self.line_at(offset));
        let table = value.as_table().ok_or(Error::at(start.clone(), "expected [[when]]"))?;
        // A mistyped condition must not widen the section.
        let is_condition = |it: &Setting| Fact::meant_by(&it.name.to_ascii_lowercase()).is_some();
        let (conditions, values): (Vec<_>, _) =
            self.settings(table)?.values.into_iter().partition(is_condition);
        let conditions = conditions.into_iter().map(|Setting { name, value, source }| {
            Condition::parse(&name, &value.replace(ITEM_END, ","))
                .map_err(|why| Error::at(source, why))
        });
        let section = Section::new(conditions.collect::<Result<_, _>>()?, start.clone());
        let section = section.map_err(|why| Error::at(start, why))?;
        Ok(Section { settings: Settings { values, ..Settings::default() }, ..section })
    }

    fn table(&mut self, table: &DeTable<'_>, prefix: &str, depth: usize) -> Result<(), Error> {
        for (key, value) in table {
            let line = self.line_at(key.span().start);
            let name = format!("{prefix}{}", key.get_ref().replace('.', "_"));
            match value.get_ref() {
                _ if depth > MAX_DEPTH => return Err(self.origin.error(line, too_deep())),
                _ if name.len() > Self::LONGEST_NAME => {
                    return Err(self.origin.error(line, "this name is too long for a parameter"));
                }
                DeValue::Table(inner) => self.table(inner, &format!("{name}_"), depth + 1)?,
                value => {
                    let text = text_of(value).map_err(|why| {
                        self.origin.error(line, format!("{} {why}", excerpt(&name)))
                    })?;
                    self.found.push((line, name, text));
                }
            }
        }
        Ok(())
    }
}

fn text_of(value: &DeValue<'_>) -> Result<String, &'static str> {
    match value {
        DeValue::Array(items) => {
            let text =
                |item: &toml::Spanned<_>| Ok(format!("{}{ITEM_END}", scalar_text(item.get_ref())?));
            items.iter().map(text).collect()
        }
        scalar => scalar_text(scalar),
    }
}

fn scalar_text(value: &DeValue<'_>) -> Result<String, &'static str> {
    match value {
        DeValue::String(text) if text.contains('\0') => Err("holds a NUL"),
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map(|number| number.to_string())
            .map_err(|_| "does not fit in 64 bits"),
        DeValue::Float(number) => Ok(number.as_str().into()),
        DeValue::Boolean(on) => Ok(on.to_string()),
        DeValue::Datetime(_) => Err("is a date, which no parameter takes; put it in quotes"),
        DeValue::Array(_) | DeValue::Table(_) => {
            Err("is nested; a list holds only strings and numbers")
        }
    }
}

fn too_deep() -> String {
    format!("this is nested over {MAX_DEPTH} deep")
}

/// The parser's complaint about `line`, with the cure for the usual mistakes.
fn explain(complaint: &str, line: &str) -> String {
    if let Some(pasted) = line.chars().find(|&letter| "\u{a0}\u{200b}“”‘’".contains(letter))
    {
        return format!(
            "{complaint}: this line holds U+{:04X}, a special blank or quote from a web page or \
             a word processor; type a plain one",
            u32::from(pasted)
        );
    }
    let line = line.trim();
    let assignment = line
        .split_once('=')
        .map(|(key, value)| (key.trim(), value.split('#').next().unwrap_or("").trim()));
    let path = assignment.map_or(line, |(key, _)| key).trim_start_matches('[');
    let path = excerpt(path.split(']').next().unwrap_or(""));
    let is_bare = |value: &str| {
        !value.is_empty() && !value.starts_with(['[', '{']) && !value.contains(['"', '\''])
    };
    match assignment {
        _ if complaint.contains("recurs") => too_deep(),
        _ if complaint.contains("cannot extend") || complaint.contains("duplicate") => {
            let head = path.split('.').next().unwrap_or("");
            format!(
                "{complaint}: TOML lets {head} be set once, and not be both a value and a table. \
                 Write flat keys, or a table such as [{}]",
                if path.contains('.') { path.replace('.', "_") } else { format!("{path}_NAME") }
            )
        }
        Some((_, value)) if is_bare(value) && is_value_at_fault(value) => {
            format!("the value of {path} needs quotes in TOML: \"{}\"", excerpt(value))
        }
        _ => format!("this is not valid TOML: {complaint}: {}", excerpt(line)),
    }
}

fn is_value_at_fault(value: &str) -> bool {
    DeValue::parse(value).is_err()
}
