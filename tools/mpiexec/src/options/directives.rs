//! The lists of words that `--output`, `--display` and `--runtime-options` take.

use super::Options;
use crate::streams::Tag;
use mca_params::parse_duration;

/// A word of `known`, which may be cut short, and what follows its `=`.
fn directive<'a>(text: &'a str, known: &[&'static str]) -> Result<(&'static str, &'a str), String> {
    let (word, value) = text.split_once('=').unwrap_or((text, ""));
    let word = word.to_ascii_lowercase();
    let found = known.iter().find(|name| word.len() >= 2 && name.starts_with(&word));
    found.map(|&name| (name, value)).ok_or(format!("\"{word}\" is not one of {}", known.join(", ")))
}

fn is_on(value: &str) -> Result<bool, String> {
    switch(value).or(value.is_empty().then_some(true)).ok_or(format!("\"{value}\" is not 1 or 0"))
}

pub fn switch(value: &str) -> Option<bool> {
    match &*value.to_ascii_lowercase() {
        "1" | "t" | "y" | "true" | "yes" | "on" | "enable" => Some(true),
        "0" | "f" | "n" | "false" | "no" | "off" | "disable" => Some(false),
        _ => None,
    }
}

/// Leaves only `%r` and `%h` of the peers' conversions. Those for the job's number are fixed.
pub fn pattern(text: &str) -> Result<String, String> {
    match ["%p", "%t", "%R"].iter().find(|conversion| text.contains(**conversion)) {
        Some(lacked) => Err(format!("{lacked} is not supported; %r is the rank, and %h its host")),
        None => Ok(text.replace("%g", "0").replace("%w", "0").replace("%n", "1")),
    }
}

impl Options {
    pub(super) fn take_output(&mut self, list: &str) -> Result<(), String> {
        const KNOWN: [&str; 12] = [
            "tag",
            "tag-detailed",
            "tag-fullname",
            "rank",
            "timestamp",
            "merge-stderr-to-stdout",
            "directory",
            "filename",
            "copy",
            "nocopy",
            "pattern",
            "raw",
        ];
        let words = list.split([',', ':']).map(|word| directive(word, &KNOWN));
        let words = words.collect::<Result<Vec<_>, _>>()?;
        let is_pattern = words.iter().any(|&(word, _)| word == "pattern");
        for (word, value) in words {
            match word {
                "directory" | "filename" if value.is_empty() => {
                    return Err(format!("write {word}=NAME"));
                }
                "directory" => self.take_output_folder(value),
                "filename" => {
                    let stem = if is_pattern { pattern(value)? } else { format!("{value}.%r") };
                    self.streams.files = ["out", "err"].map(|end| Some(format!("{stem}.{end}")));
                }
                _ if !is_on(value)? => {}
                "tag" | "tag-fullname" => self.streams.tag = Some(Tag::OpenMpi),
                "tag-detailed" => self.streams.tag = Some(Tag::Pattern("[1,%r][%h]: ".into())),
                "rank" => self.streams.tag = Some(Tag::Pattern("[%r] ".into())),
                "timestamp" => self.streams.timestamps = true,
                "merge-stderr-to-stdout" => self.streams.merged = true,
                "copy" | "nocopy" => self.streams.copied = word == "copy",
                _ => {}
            }
        }
        Ok(())
    }

    /// Open MPI 4 takes `:nojobid` and `:nocopy` after the folder.
    pub(super) fn take_output_folder(&mut self, mut folder: &str) {
        let mut job = "1/";
        while let Some((rest, qualifier)) = folder.rsplit_once([':', ',']) {
            match &*qualifier.to_ascii_lowercase() {
                "nojobid" => job = "",
                "nocopy" => self.streams.copied = false,
                "copy" => self.streams.copied = true,
                _ => break,
            }
            folder = rest;
        }
        self.streams.files =
            ["stdout", "stderr"].map(|name| Some(format!("{folder}/{job}rank.%r/{name}")));
    }

    pub(super) fn take_display(&mut self, list: &str) -> Result<(), String> {
        const KNOWN: [&str; 7] =
            ["allocation", "bindings", "map", "map-devel", "topo", "cpus", "physical"];
        for word in list.split([',', ':']) {
            match directive(word, &KNOWN)? {
                ("topo" | "cpus", hosts) => {
                    self.shows_topology = true;
                    if !hosts.is_empty() {
                        self.notice(format!("--display {word}: only this host is shown"));
                    }
                }
                (_, value) if !is_on(value)? => {}
                ("allocation", _) => self.set("orte_display_alloc", "true"),
                ("bindings", _) => self.set("hwloc_base_report_bindings", "true"),
                ("map" | "map-devel", _) => self.set("rmaps_base_display_map", "true"),
                // CPUs are always shown by the kernel's numbers.
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn take_runtime_options(&mut self, list: &str) -> Result<(), String> {
        const KNOWN: [&str; 10] = [
            "timeout",
            "donotlaunch",
            "error-nonzero-status",
            "spawn-timeout",
            "show-progress",
            "report-state-on-timeout",
            "get-stack-traces",
            "report-child-jobs-separately",
            "aggregate-help-messages",
            "output-proctable",
        ];
        for word in list.split(',') {
            match directive(word, &KNOWN)? {
                ("timeout", time) => self.timeout = Some(parse_duration(time)?),
                ("donotlaunch", value) => self.do_not_launch = is_on(value)?,
                ("error-nonzero-status", value) if is_on(value)? => {}
                _ => self.notice(format!("--runtime-options {word} is ignored")),
            }
        }
        Ok(())
    }
}
