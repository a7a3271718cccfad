//! `tutti component new`: a component that works as it stands.

use crate::Error;
use std::fs;
use std::io::Write;
use std::path::Path;

/// What the templates call their component.
const PLACEHOLDER: &str = "\"example\"";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Rust,
    C,
}

pub fn write(
    (kind, name): (&str, &str),
    language: Language,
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
    let folder = format!("{kind}-{name}");
    let (files, build, built, library) = match language {
        Language::Rust => (
            crate_files(kind, &folder, prefix)?,
            "cargo build --release",
            "/target/release",
            format!("lib{kind}_{name}.so"),
        ),
        Language::C if kind == "accelerator" => {
            return Err(
                "the C header has no accelerators; leave out --language to write one in Rust"
                    .into(),
            );
        }
        Language::C => (c_files(kind, name, prefix), "make", "", format!("mca_{kind}_{name}.so")),
    };
    fs::create_dir(&folder).map_err(|error| format!("cannot make the folder {folder}: {error}"))?;
    for (file, text) in files {
        let path = Path::new(&folder).join(file);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, text.replace(PLACEHOLDER, &format!("\"{name}\"")))?;
    }
    writeln!(
        out,
        "Wrote {folder}. Next:\n  cd {folder}\n  {build}\n  tutti component check .{built}/{library}\n  \
         mpiexec --mca mca_base_component_path \"$PWD{built}\" --explain -n 2 PROGRAM"
    )?;
    if prefix.join(format!("lib/tutti/mca_{kind}_{name}.so")).exists() {
        writeln!(
            out,
            "A {kind} named {name} is installed already, and yours will hide it wherever it is found first."
        )?;
    }
    Ok(())
}

fn crate_files(kind: &str, folder: &str, prefix: &Path) -> Result<Vec<(String, String)>, Error> {
    let source = match kind {
        "btl" => include_str!("../../templates/btl.rs"),
        "pml" => include_str!("../../templates/pml.rs"),
        "accelerator" => include_str!("../../templates/accelerator.rs"),
        _ => include_str!("../../templates/bcol.rs"),
    };
    let interface = serde_json::to_string(&prefix.join("share/tutti/tutti-abi"))?;
    let manifest = include_str!("../../templates/manifest.toml").replace("KIND-NAME", folder);
    let manifest = manifest.replace("\"INTERFACE\"", &interface);
    let files = [("Cargo.toml", &*manifest), (".gitignore", "/target\n"), ("src/lib.rs", source)];
    Ok(files.map(|(file, text)| (file.into(), text.into())).into())
}

fn c_files(kind: &str, name: &str, prefix: &Path) -> Vec<(String, String)> {
    let source = match kind {
        "btl" => include_str!("../../templates/btl.c"),
        "pml" => include_str!("../../templates/pml.c"),
        _ => include_str!("../../templates/bcol.c"),
    };
    let makefile =
        include_str!("../../templates/Makefile").replace("KIND", kind).replace("NAME", name);
    let makefile = makefile.replace("PREFIX", &prefix.to_string_lossy());
    vec![
        (format!("{kind}.c"), source.into()),
        ("Makefile".into(), makefile),
        (".gitignore".into(), "*.so\n".into()),
    ]
}
