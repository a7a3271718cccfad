//! `--app` and `-configfile`: a file in which each line is one program of a command line.

use super::{Options, ProgramFlags};
use std::ffi::OsString;
use std::path::Path;

impl Options {
    /// Each program starts with the flags in `shared`, and with those of the lines before it that
    /// name no program.
    pub(super) fn read_app_file(
        &mut self,
        path: &Path,
        mut shared: ProgramFlags,
    ) -> Result<(), String> {
        let name = path.display();
        let text = mca_params::file::read_text(path).map_err(|why| format!("{name}: {why}"))?;
        let known = self.programs.len();
        shared.is_first = false;
        for (number, line) in joined_lines(&text) {
            self.read_line(&line, &mut shared).map_err(|why| format!("{name}:{number}: {why}"))?;
        }
        if self.programs.len() == known {
            return Err(format!("{name} names no program; write lines such as `-n 4 ./program`"));
        }
        Ok(())
    }

    fn read_line(&mut self, line: &str, shared: &mut ProgramFlags) -> Result<(), String> {
        let words = shlex::split(line).ok_or("a quote is not closed")?;
        if words.iter().any(|word| word.contains(char::REPLACEMENT_CHARACTER)) {
            return Err("this is not valid text; save the file as UTF-8".into());
        }
        // A word processor's dash would make a flag the name of a program.
        if let Some(word) = words.first().filter(|word| word.starts_with(['–', '—', '−', '－']))
        {
            return Err(format!("{word} starts with a dash that is not the plain -"));
        }
        let mut words = words.into_iter().map(OsString::from).peekable();
        while words.peek().is_some() {
            let mut part = shared.clone();
            if self.read_part(&mut words, &mut part)?.is_some() || part.app_file.is_some() {
                return Err("--help, --version and --app belong on the command line".into());
            }
            match part.program.words.is_empty() {
                true if part.program.ranks != shared.program.ranks => {
                    return Err("no program is named; end a line with \\ to continue it".into());
                }
                true => {
                    self.hosts.append(&mut part.hosts);
                    *shared = part;
                }
                false => self.add(part),
            }
            words.next();
        }
        Ok(())
    }
}

/// With the number of its first line, each line that is no comment, and those that continue it.
fn joined_lines(text: &str) -> Vec<(usize, String)> {
    let (mut lines, mut is_continued) = (Vec::<(usize, String)>::new(), false);
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.trim().replace(char::is_whitespace, " ");
        if line.starts_with('#') || line.starts_with("//") {
            continue;
        }
        let start = line.strip_suffix('\\');
        match lines.last_mut().filter(|_| is_continued) {
            Some((_, earlier)) => *earlier += &format!(" {}", start.unwrap_or(&line)),
            None => lines.push((number, start.unwrap_or(&line).into())),
        }
        is_continued = start.is_some();
    }
    lines
}
