//! For scripts that read `ompi_info`.

use super::{Report, VERSION};
use crate::wrapped;
use std::io::{self, Write};
use tutti_catalog::{Kind, Param, Source};

/// Where the colon of each line falls.
const LABEL_WIDTH: usize = 24;

pub fn write(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    let mut line = |label: &str, text: String| writeln!(out, "{label:>LABEL_WIDTH$}: {text}");
    if report.is_overview {
        line("Tutti", VERSION.into())?;
        line("Prefix", report.prefix.display().to_string())?;
        line("MPI extensions", "cuda, ftmpi, rocm".into())?;
    }
    for component in &report.components {
        let (name, api, version) = (&component.name, &component.interface, &component.version);
        let text = format!("{name} (MCA v{VERSION}, API v{api}, Component v{version})");
        line(&format!("MCA {}", component.framework), text)?;
    }
    let margin = " ".repeat(LABEL_WIDTH + 2);
    for param in &report.params {
        let level = usize::from(param.level - 1);
        let mut text = format!(
            "parameter \"{}\" (current value: \"{}\", data source: {}, level: {} {}/{}, type: {}",
            param.name,
            param.spell(&param.value),
            source(param),
            param.level,
            ["user", "tuner", "dev"][level / 3],
            ["basic", "detail", "all"][level % 3],
            type_name(param),
        );
        if !param.synonyms.is_empty() {
            text += &format!(", synonyms: {}", param.synonyms.join(", "));
        }
        let label = format!("MCA {} {}", param.group.framework, param.group.component);
        line(&label, format!("{text})\n{}", wrapped(&param.help, &margin)))?;
    }
    Ok(())
}

pub fn write_parsable(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    if report.is_overview {
        writeln!(out, "tutti:version:full:{VERSION}")?;
        writeln!(out, "path:prefix:{}", quoted(&report.prefix.to_string_lossy()))?;
        for kind in ["cuda", "rocm"] {
            let has_it =
                report.catalog.components_of("accelerator").any(|it| it.memory_kind() == kind);
            writeln!(out, "mca:mpi:base:param:mpi_built_with_{kind}_support:value:{has_it}")?;
        }
    }
    for component in &report.components {
        for (part, version) in
            [("mca", VERSION), ("api", &component.interface), ("component", &component.version)]
        {
            writeln!(
                out,
                "mca:{}:{}:version:\"{part}:{version}\"",
                component.framework, component.name
            )?;
        }
    }
    for param in &report.params {
        let group = &param.group;
        let start = format!("mca:{}:{}:param:{}", group.framework, group.component, param.name);
        let mut line = |key: &str, value: &str| writeln!(out, "{start}:{key}:{value}");
        line("value", &quoted(&param.spell(&param.value)))?;
        line("source", &source(param))?;
        line("status", "read-only")?;
        line("level", &param.level.to_string())?;
        line("help", &param.help)?;
        let flags = [(0, "false"), (1, "true")].into_iter().filter(|_| param.kind == Kind::Flag);
        for (number, name) in flags.chain(param.choices.iter().map(|one| (one.number, &*one.name)))
        {
            line("enumerator:value", &format!("{number}:{name}"))?;
        }
        line("deprecated", "no")?;
        line("type", type_name(param))?;
        for synonym in param.synonyms.iter().chain(&param.deprecated) {
            line("synonym:name", synonym)?;
        }
        line("disabled", "false")?;
    }
    Ok(())
}

fn quoted(value: &str) -> String {
    if value.contains(':') { format!("\"{value}\"") } else { value.into() }
}

fn source(param: &Param) -> String {
    match &param.source {
        Source::File { .. } => format!("file ({})", param.source),
        Source::Environment { .. } => "environment".into(),
        other => other.to_string(),
    }
}

fn type_name(param: &Param) -> &'static str {
    match param.kind {
        Kind::Int | Kind::Choice | Kind::Verbosity => "int",
        Kind::Count => "unsigned_int",
        Kind::Bytes => "size_t",
        Kind::Flag => "bool",
        Kind::Text | Kind::List | Kind::Selection | Kind::Duration => "string",
    }
}
