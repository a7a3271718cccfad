//! Documents made from the declarations of all parameters.

use crate::wrapped;
use std::io::{self, Write};
use tutti_catalog::{Catalog, Kind, Param};

const TEMPLATE_HEAD: &str = "\
## Tutti's parameters, each at its default. Remove the # from those that you change.
## Save this as PREFIX/etc/tutti/mca-params.toml for a site, or ~/.config/tutti/mca-params.toml
## for yourself, and try it with `tutti config check FILE`.
## Keys are flat because TOML cannot hold both a value `btl` and a table `[btl.sm]`.
";

const REFERENCE_HEAD: &str = "\
# Parameters

`tutti config reference` writes this page from the declarations in the code. [Tuning](tuning.md)
says where parameters are set and how values are spelled. Levels 1 to 3 are for users, 4 to 6 for
tuners, and 7 to 9 for developers.
";

pub fn template(catalog: &Catalog, out: &mut impl Write) -> io::Result<()> {
    write!(out, "{TEMPLATE_HEAD}")?;
    for (title, params) in sections(catalog) {
        writeln!(out, "\n## ---- {title} ----")?;
        for param in params {
            writeln!(
                out,
                "\n{}",
                wrapped(&format!("{} ({})", param.help, param.allowed()), "## ")
            )?;
            writeln!(out, "# {} = {}", param.name, toml_default(param))?;
        }
    }
    Ok(())
}

pub fn reference(catalog: &Catalog, out: &mut impl Write) -> io::Result<()> {
    write!(out, "{REFERENCE_HEAD}")?;
    for (title, params) in sections(catalog) {
        writeln!(
            out,
            "\n## {title}\n\n| name | default | allowed | level | meaning |\n|---|---|---|---|---|"
        )?;
        for param in params {
            let default = match param.spell(&param.default) {
                empty if empty.is_empty() => empty,
                default => format!("`{default}`"),
            };
            let mut meaning = param.help.replace('|', "\\|");
            for (lead, names) in [("Also", &param.synonyms), ("Deprecated:", &param.deprecated)] {
                if !names.is_empty() {
                    meaning += &format!(" {lead} `{}`.", names.join("`, `"));
                }
            }
            let (name, allowed, level) = (&param.name, param.allowed(), param.level);
            writeln!(out, "| `{name}` | {default} | {allowed} | {level} | {meaning} |")?;
        }
    }
    Ok(())
}

/// Each group's title and parameters, with a framework's groups together.
fn sections(catalog: &Catalog) -> Vec<(String, &[Param])> {
    let all = catalog.params();
    let mut groups: Vec<_> = all.chunk_by(|a, b| a.group == b.group).collect();
    groups.sort_by_key(|params| {
        all.iter().position(|p| p.group.framework == params[0].group.framework)
    });
    let title = |param: &Param| match (&param.group.framework, param.group.component.as_str()) {
        (framework, "base") => framework.clone(),
        (framework, component) => format!("{framework} {component}"),
    };
    groups.into_iter().map(|params| (title(&params[0]), params)).collect()
}

fn toml_default(param: &Param) -> String {
    match param.kind {
        Kind::Int | Kind::Count | Kind::Bytes | Kind::Verbosity | Kind::Flag => {
            param.default.clone()
        }
        // A JSON string is a TOML string too.
        _ => serde_json::Value::from(param.spell(&param.default)).to_string(),
    }
}
