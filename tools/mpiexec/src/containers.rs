//! Catches the one kind of job whose ranks cannot say that they ran alone: those of another MPI, behind
//! a wrapper that has cleaned their environment.

use crate::interface;
use crate::options::Program;
use crate::verdict::Verdict;
use std::ffi::OsString;
use std::path::Path;

/// Each wrapper, and the flags with which it passes on no variable. Docker and Podman need none.
const CLEANERS: [(&[&str], &[&str]); 3] = [
    (&["env"], &["-i", "-", "--ignore-environment"]),
    (&["apptainer", "singularity"], &["-e", "--cleanenv", "-C", "--containall", "--compat"]),
    (&["docker", "podman"], &["run", "exec"]),
];

/// The verdict on a job that has ended well, though none of its ranks has joined it.
pub fn explain_absence(programs: &[Program], size: usize) -> Option<Verdict> {
    programs.iter().filter(|_| size > 1).find_map(|program| {
        let (cleaner, rest) = find_cleaner(&program.words)?;
        let folder = program.folder.as_deref().unwrap_or(Path::new("."));
        let name =
            rest.iter().find(|word| interface::names_another_mpi(&folder.join(word)))?.display();
        let cause = format!(
            "no rank has joined the job, so each copy of {name} has run alone: `{cleaner}` keeps \
             from it the variables that lead to mpiexec. Pass on PMI_FD, PMI_RANK and PMI_SIZE"
        );
        Some(Verdict::new(1, &cause))
    })
}

/// The wrapper with its flag, and the words that follow.
fn find_cleaner(words: &[OsString]) -> Option<(String, &[OsString])> {
    words.iter().enumerate().find_map(|(at, word)| {
        let name = Path::new(word).file_name()?.to_str()?;
        let (_, flags) = CLEANERS.iter().find(|(names, _)| names.contains(&name))?;
        let flag =
            at + words[at..].iter().position(|word| flags.iter().any(|flag| word == flag))?;
        Some((format!("{name} {}", words[flag].display()), &words[flag + 1..]))
    })
}
