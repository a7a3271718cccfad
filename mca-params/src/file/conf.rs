//! Open MPI's syntax: lines of `name = value`, and lines of `--mca` and `-x` options.
//! To that Tutti adds sections, from a line `[when CONDITIONS]` to the next such line or `[all]`.

use super::Origin;
use crate::setting::excerpt;
use crate::{Condition, Error, Export, Problem, Section, Setting, Settings, Source};

/// Each opening quote with its closing one. Word processors and wikis make the curly ones.
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

const MOST_PROBLEMS: usize = 100;

pub(super) fn parse(text: &str, origin: Origin<'_>) -> Result<Settings, Error> {
    let mut settings = Settings::default();
    let mut problems = Vec::new();
    let (mut comment_since, mut is_in_section) = (None, false);
    for (number, line) in (1..).zip(text.lines()) {
        let line = after_block_comments(line, number, &mut comment_since);
        if line.is_empty() || line.starts_with('#') || line.starts_with("//") {
            continue;
        }
        let source = origin.line(number);
        let part = match settings.sections.last_mut() {
            Some(section) if is_in_section => &mut section.settings,
            _ => &mut settings,
        };
        let read = if line.starts_with('-') {
            options(line, &source, part)
        } else if line.starts_with('[') {
            heading(line, source).map(|section| {
                is_in_section = section.is_some();
                settings.sections.extend(section);
            })
        } else {
            assignment(line).map(|(name, value)| {
                part.values.push(Setting { name: name.into(), value: value.into(), source });
            })
        };
        problems.extend(read.err().map(|message| Problem { place: origin.line(number), message }));
        if problems.len() == MOST_PROBLEMS {
            break;
        }
    }
    problems.extend(comment_since.map(|number| Problem {
        place: origin.line(number),
        message: "this /* comment is never closed; add */".into(),
    }));
    Error::unless_empty(problems).map(|()| settings)
}

/// What is left of a line once the block comments that lead it are gone.
fn after_block_comments<'a>(
    mut line: &'a str,
    number: usize,
    since: &mut Option<usize>,
) -> &'a str {
    loop {
        if since.is_some() {
            let Some((_, rest)) = line.split_once("*/") else { return "" };
            (line, *since) = (rest, None);
        }
        match line.trim().strip_prefix("/*") {
            Some(rest) => (line, *since) = (rest, Some(number)),
            None => return line.trim(),
        }
    }
}

/// The section that `line` begins, or `None` for `[all]`.
fn heading(line: &str, source: Source) -> Result<Option<Section>, String> {
    const FORMS: &str = "a section begins with a line such as [when host=n[1-4]], and ends at the \
        next one or at [all]. For TOML, give the file a name that ends in .toml";
    let text = words(line)?.into_iter().map(|word| word + "\n").collect::<String>();
    let inside = text.strip_prefix('[').and_then(|text| text.strip_suffix("]\n"));
    // Blanks may stand around an `=`, and after a comma.
    let inside = inside.unwrap_or("").replace("\n=", "=").replace("=\n", "=").replace(",\n", ",");
    let mut words = inside.trim().lines();
    match words.next().map(str::to_ascii_lowercase).as_deref() {
        Some("all") if words.next().is_none() => Ok(None),
        Some("when") => {
            let condition = |word: &str| match word.split_once('=') {
                Some((name, list)) => Condition::parse(name, list),
                None => Err(format!(
                    "expected a condition such as host=a,b, not \"{}\"; put a value that has \
                     blanks in quotes",
                    excerpt(word)
                )),
            };
            Section::new(words.map(condition).collect::<Result<_, _>>()?, source).map(Some)
        }
        _ => Err(format!("cannot read {}: {FORMS}", excerpt(line))),
    }
}

fn assignment(line: &str) -> Result<(&str, &str), String> {
    let Some((name, value)) = line.split_once('=') else {
        return Err(format!(
            "expected `name = value`, `--mca name value` or `-x NAME`, not \"{}\"",
            excerpt(line)
        ));
    };
    let name = name.trim();
    if let Some((_, bare)) = name.split_once("OMPI_MCA_").or(name.split_once("TUTTI_MCA_")) {
        let (bare, value) = (excerpt(bare), excerpt(value.trim()));
        return Err(format!("that is the shell's spelling; in a file, write `{bare} = {value}`"));
    }
    if let Some(variable) = name.strip_prefix("export ") {
        let (variable, value) = (excerpt(variable.trim()), excerpt(value.trim()));
        return Err(format!(
            "that is the shell's spelling; in a file, write `-x {variable}={value}`"
        ));
    }
    check_name(name)?;
    Ok((
        name,
        assigned_value(value).map_err(|why| format!("the value of {} {why}", excerpt(name)))?,
    ))
}

fn check_name(name: &str) -> Result<(), String> {
    let fits = |letter: char| letter.is_ascii_alphanumeric() || "_.-".contains(letter);
    if name.is_empty() || !name.chars().all(fits) {
        return Err(format!(
            "\"{}\" is not a name, which has only letters, digits and _; a comment starts with #",
            excerpt(name)
        ));
    }
    Ok(())
}

/// What follows `=`, without a pair of quotes around it or a comment after it.
fn assigned_value(text: &str) -> Result<&str, &'static str> {
    let value = text.trim();
    if let Some(quoted) = split_quoted(value) {
        let (inside, rest) = quoted.ok_or("has a quote that is not closed")?;
        let rest = rest.trim();
        if rest.is_empty() || is_comment(rest) {
            return Ok(inside);
        }
    }
    if text.starts_with(char::is_whitespace) && value.starts_with('#') {
        return Ok("");
    }
    let (mut rest, mut quotes_pair_up) = (value, true);
    while let Some(letter) = rest.chars().next() {
        let before = &value[..value.len() - rest.len()];
        // An apostrophe inside a word quotes nothing.
        let may_quote = quotes_pair_up && !before.ends_with(char::is_alphanumeric);
        let quoted = may_quote.then(|| split_quoted(rest)).flatten();
        quotes_pair_up &= quoted != Some(None);
        rest = quoted.flatten().map_or(&rest[letter.len_utf8()..], |(_, after)| after);
        if letter.is_whitespace() && is_comment(rest) {
            return Ok(before.trim_end());
        }
    }
    Ok(value)
}

fn is_comment(text: &str) -> bool {
    text.starts_with('#')
        || text.starts_with("//")
        || text.starts_with("/*") && text.ends_with("*/")
}

/// `None` unless `text` starts with a quote; then what it quotes and what follows, if it is closed.
fn split_quoted(text: &str) -> Option<Option<(&str, &str)>> {
    QUOTES.iter().find_map(|&(open, close)| Some(text.strip_prefix(open)?.split_once(close)))
}

fn options(line: &str, source: &Source, settings: &mut Settings) -> Result<(), String> {
    let is_option = |word: &String| matches!(word.as_str(), "--mca" | "-mca" | "-x" | "--x");
    let mut words = words(line)?.into_iter().peekable();
    while let Some(option) = words.next() {
        let mut argument = || words.next_if(|word| !is_option(word));
        match option.as_str() {
            "--mca" | "-mca" => {
                let name = argument().ok_or("--mca needs a name and a value on the same line")?;
                check_name(&name)?;
                let value = argument().ok_or_else(|| {
                    format!("{} has no value; give one on the same line, or \"\"", excerpt(&name))
                })?;
                settings.values.push(Setting { name, value, source: source.clone() });
            }
            "-x" | "--x" => {
                let export = Export::parse(&argument().unwrap_or_default())?;
                settings.exports.push((export, source.clone()));
            }
            other => {
                return Err(format!(
                    "\"{}\" is neither --mca nor -x; put a value that has blanks in quotes",
                    excerpt(other)
                ));
            }
        }
    }
    Ok(())
}

/// Splits a line as a shell would.
fn words(line: &str) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    let mut rest = line.trim();
    // Each line stands alone, so the backslash that continued it in a script means nothing.
    while !(rest.is_empty() || rest == "\\" || is_comment(rest)) {
        let mut word = String::new();
        while let Some(letter) = rest.chars().next().filter(|letter| !letter.is_whitespace()) {
            let (piece, after) = split_quoted(rest)
                .unwrap_or_else(|| Some(rest.split_at(letter.len_utf8())))
                .ok_or("a quote is not closed")?;
            word.push_str(piece);
            rest = after;
        }
        words.push(word);
        rest = rest.trim_start();
    }
    Ok(words)
}
