//! For people.

use super::{Report, VERSION};
use crate::wrapped;
use std::io::{self, Write};

pub fn write(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    if report.is_overview {
        write_components(report, out)?;
    }
    for param in &report.params {
        writeln!(out, "{}", param.describe())?;
        writeln!(out, "{}", wrapped(&param.help, "    "))?;
        let default = param.spell(&param.default);
        write!(out, "    Default \"{default}\"; {}; level {}", param.allowed(), param.level)?;
        if !param.synonyms.is_empty() {
            write!(out, "; also called {}", param.synonyms.join(", "))?;
        }
        writeln!(out, "\n")?;
    }
    let hidden = report.catalog.params().len() - report.params.len();
    if report.is_overview && hidden > 0 {
        writeln!(out, "{hidden} parameters are not shown; see --all, or name one.")?;
    }
    Ok(())
}

fn write_components(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "Tutti {VERSION} in {}\n", report.prefix.display())?;
    writeln!(out, "{:<18}{:<9}{:>8}  about", "component", "version", "priority")?;
    for component in &report.components {
        let name = format!("{} {}", component.framework, component.name);
        let priority = report.catalog.priority(component);
        writeln!(out, "{name:<17} {:<8} {priority:>8}  {}", component.version, component.about)?;
        if let Some(need) = component.unmet_need(report.catalog) {
            // What a start-up client needs, only a rank has.
            let place = if component.framework == "pmi" { "outside its launcher" } else { "here" };
            writeln!(out, "{:37}cannot run {place}: {need}", "")?;
        }
        if let Some(note) = component.reluctance(report.catalog) {
            writeln!(out, "{:37}{note}", "")?;
        }
    }
    for (path, reason) in report.catalog.skipped() {
        writeln!(out, "skipped {}: {reason}", path.display())?;
    }
    writeln!(out)
}
