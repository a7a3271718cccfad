//! `tutti component check`: jobs in which the component wins, and whose ranks run its suite.

use crate::Error;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use tutti_catalog::{Catalog, Component};
use tutti_conformance::{CHANNELS, Coverage, Suite};

/// For a component that never returns from a call. The suites notice other stalls sooner.
const TIME_LIMIT_SECONDS: &str = "300";

fn suite(framework: &str) -> Result<Suite, Error> {
    let none =
        || format!("there is no suite for {framework} components; try it under its launcher");
    Ok(Suite::of(framework).ok_or_else(none)?)
}

pub fn run_rank(framework: &str, name: String, coverage: Option<&Path>) -> Result<(), Error> {
    let lines = suite(framework)?.run_in_rank(name.leak());
    if let Some(path) = coverage {
        File::options().create(true).append(true).open(path)?.write_all(lines.as_bytes())?;
    }
    Ok(())
}

pub fn run(library: &Path, prefix: &Path, out: &mut impl Write) -> Result<(), Error> {
    let refused = |reason: String| format!("{}: {reason}", library.display());
    let whole_path = library.canonicalize().map_err(|error| refused(error.to_string()))?;
    let Component { framework, name, allows_channels, .. } =
        Component::in_library(library).map_err(refused)?;
    // Alone in the first folder of the search path, it shadows any installed namesake.
    let folder = tempfile::tempdir()?;
    std::os::unix::fs::symlink(
        whole_path,
        folder.path().join(format!("mca_{framework}_{name}.so")),
    )?;

    let coverage = folder.path().join("coverage");

    // The other BCOLs serve the core, and the steps of one that composes.
    let (catalog, mut allowed) = (Catalog::with_defaults(prefix)?, name.clone());
    if framework == "bcol" {
        let others = catalog
            .candidates("bcol", tutti_catalog::Reach::Host)?
            .into_iter()
            .filter(|other| other.ruled_out.is_none());
        let installed = others.filter(|other| other.name != name && other.path.starts_with(prefix));
        installed.for_each(|other| allowed += &format!(",{}", other.name));
    }
    let mut jobs =
        Vec::from_iter(suite(&framework)?.job_sizes.iter().map(|ranks| (&*framework, ranks, 1)));
    if allows_channels {
        jobs.extend(suite("channels")?.job_sizes.iter().map(|ranks| ("channels", ranks, CHANNELS)));
    }
    for (suite, ranks, channels) in jobs {
        // That suite sends to every rank, which one BTL alone may not reach.
        let allowed = if channels > 1 && framework == "btl" { "" } else { &allowed };
        writeln!(out, "{framework} {name}, in a job of {ranks}:")?;
        out.flush()?;
        let status = Command::new(prefix.join("bin/mpiexec"))
            .args(["-n", &ranks.to_string(), "--timeout", TIME_LIMIT_SECONDS])
            .args(["--mca", &framework, allowed, "--mca", "mpi_channels", &channels.to_string()])
            .args(["--mca", &format!("{framework}_{name}_priority"), "1g"])
            .args(["--mca", "mca_base_component_path"])
            .arg(folder.path())
            .arg(std::env::current_exe()?)
            .args(["component", "check-rank", suite, &name])
            .arg(&coverage)
            .stdin(Stdio::null())
            .status()?;
        if !status.success() {
            return Err(format!("{framework} {name} has failed the check").into());
        }
    }
    let coverage = Coverage::of(&fs::read_to_string(coverage)?);
    if coverage.is_nothing_exercised() {
        return Err(format!(
            "{framework} {name} has not been checked, as it took none of the calls. Set its \
             parameters with TUTTI_MCA_* variables so that it serves ranks of one host"
        )
        .into());
    }
    writeln!(
        out,
        "never exercised, as the component declined it or the check has no trial of it:"
    )?;
    coverage.gaps().iter().try_for_each(|gap| writeln!(out, "  {gap}"))?;
    Ok(writeln!(out, "{framework} {name} has passed the check")?)
}
