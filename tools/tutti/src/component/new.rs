//! `tutti component new`: a crate that works as it stands.

use crate::Error;
use std::fs;
use std::io::Write;
use std::path::Path;

/// What the templates call their component.
const PLACEHOLDER: &str = "\"example\"";

pub fn write_crate(
    kind: &str,
    name: &str,
    prefix: &Path,
    out: &mut impl Write,
) -> Result<(), Error> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.chars().all(|each| each.is_ascii_lowercase() || each.is_ascii_digit());
    if !is_plain || name == "base" {
        return Err(format!(
            "\"{name}\" cannot be a component's name, since parameters are made of it. Use a \
             lower-case letter and then letters or digits, other than \"base\""
        )
        .into());
    }
    let source = match kind {
        "btl" => include_str!("../../templates/btl.rs"),
        "pml" => include_str!("../../templates/pml.rs"),
        _ => include_str!("../../templates/bcol.rs"),
    };
    let folder = format!("{kind}-{name}");
    fs::create_dir(&folder).map_err(|error| format!("cannot make the folder {folder}: {error}"))?;
    let interface = serde_json::to_string(&prefix.join("share/tutti/tutti-abi"))?;
    let manifest = include_str!("../../templates/manifest.toml");
    fs::write(
        format!("{folder}/Cargo.toml"),
        manifest.replace("KIND-NAME", &folder).replace("\"INTERFACE\"", &interface),
    )?;
    fs::write(format!("{folder}/.gitignore"), "/target\n")?;
    fs::create_dir(format!("{folder}/src"))?;
    fs::write(format!("{folder}/src/lib.rs"), source.replace(PLACEHOLDER, &format!("\"{name}\"")))?;
    Ok(writeln!(
        out,
        "Wrote {folder}. Next:\n  cd {folder}\n  cargo build --release\n  \
         tutti component check target/release/lib{kind}_{name}.so\n  \
         mpiexec --mca mca_base_component_path \"$PWD/target/release\" --explain -n 2 PROGRAM"
    )?)
}
