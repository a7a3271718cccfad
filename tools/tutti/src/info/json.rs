//! For programs.

use super::{Report, VERSION};
use serde_json::{Value, json};
use std::io::{self, Write};
use tutti_catalog::{Component, Param, Source};

pub fn write(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    let skipped = |(path, reason): (&std::path::Path, _)| json!({ "path": path.to_string_lossy(), "reason": reason });
    let document = json!({
        "version": VERSION,
        "prefix": report.prefix.to_string_lossy(),
        "components": Value::from_iter(report.components.iter().map(|one| component(report, one))),
        "skipped": Value::from_iter(report.catalog.skipped().map(skipped)),
        "parameters": Value::from_iter(report.params.iter().copied().map(param)),
    });
    writeln!(out, "{document:#}")
}

fn component(report: &Report<'_>, component: &Component) -> Value {
    let need = component.unmet_need(report.catalog);
    json!({
        "framework": component.framework,
        "name": component.name,
        "about": component.about,
        "version": component.version,
        "interface": component.interface,
        "path": component.path.to_string_lossy(),
        "priority": report.catalog.priority(component),
        "can_run": need.is_none(),
        "reason": need,
    })
}

fn param(param: &Param) -> Value {
    let layer = param.source.layer();
    let source = match &param.source {
        Source::File { path, line, .. } => json!({ "layer": layer, "file": path, "line": line }),
        Source::Environment { variable } => json!({ "layer": layer, "variable": variable }),
        Source::Default | Source::CommandLine | Source::Program => json!({ "layer": layer }),
    };
    json!({
        "name": param.name,
        "framework": param.group.framework,
        "component": param.group.component,
        "type": param.kind.name(),
        "value": param.spell(&param.value),
        "default": param.spell(&param.default),
        "source": source,
        "help": param.help,
        "level": param.level,
        "allowed": param.allowed(),
        "synonyms": param.synonyms,
        "deprecated_names": param.deprecated,
    })
}
