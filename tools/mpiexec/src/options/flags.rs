//! Every flag's spellings, arguments and help.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Ranks,
    PerHost,
    PerPackage,
    Hosts,
    HostFile,
    Folder,
    Export,
    SetForAll,
    SetForOne,
    InheritForAll,
    InheritForOne,
    InheritEverything,
    InitialErrhandler,
    Mca,
    Tune,
    Explain,
    Stats,
    Check,
    WithFt,
    BindTo,
    MapBy,
    RankBy,
    CoresPerRank,
    UseThreads,
    ReportBindings,
    DoNotLaunch,
    Tag,
    Label,
    OutputFolder,
    StdoutPattern,
    StderrPattern,
    MergeStderr,
    Stdin,
    Timeout,
    Quiet,
    Help,
    Version,
    NoOversubscribe,
    /// A parameter of another MPI's launcher.
    ForeignMca,
    /// Asks for what is already so.
    Accepted,
}

pub struct Row {
    pub flag: Flag,
    /// Each is taken with one dash or two.
    pub names: &'static [&'static str],
    pub arguments: &'static [&'static str],
    /// Empty for a flag that is taken only for the sake of existing scripts.
    help: &'static str,
}

const fn row(
    flag: Flag,
    names: &'static [&'static str],
    arguments: &'static [&'static str],
    help: &'static str,
) -> Row {
    Row { flag, names, arguments, help }
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row(Flag::Ranks, &["n", "np", "c"], &["N"], "ranks of this program; by default one for each core"),
    row(Flag::PerHost, &["N", "npernode", "ppn"], &["N"], "ranks on each host"),
    row(Flag::PerPackage, &["npersocket"], &["N"], ""),
    row(Flag::Hosts, &["H", "host", "hosts"], &["HOST:SLOTS"], "where to run; by default the Slurm allocation, or here"),
    row(Flag::HostFile, &["hostfile", "machinefile", "f"], &["FILE"], "the same, from a file"),
    row(Flag::Folder, &["wdir", "wd"], &["FOLDER"], "where this program runs"),
    row(Flag::Export, &["x"], &["NAME[=VALUE]"], "a variable for the ranks"),
    row(Flag::SetForAll, &["genv"], &["NAME", "VALUE"], "a variable for all programs"),
    row(Flag::SetForOne, &["env"], &["NAME", "VALUE"], "a variable for this program"),
    row(Flag::InheritForAll, &["genvlist"], &["NAME,..."], "of mpiexec's variables, all programs get only these"),
    row(Flag::InheritForAll, &["genvnone"], &[], "all programs get none of them"),
    row(Flag::InheritForOne, &["envlist"], &["NAME,..."], "this program gets only these"),
    row(Flag::InheritForOne, &["envnone"], &[], "this program gets none of them"),
    row(Flag::InheritEverything, &["envall"], &[], ""),
    row(Flag::InitialErrhandler, &["initial-errhandler"], &["NAME"], "mpi_errors_return, mpi_errors_abort or mpi_errors_are_fatal"),
    row(Flag::Mca, &["mca", "gmca", "omca"], &["NAME", "VALUE"], "set a parameter; see `tutti info --all`"),
    row(Flag::Tune, &["tune"], &["FILE,..."], "read parameters from files; the leftmost wins"),
    row(Flag::Explain, &["explain"], &[], "say which components were chosen, and why"),
    row(Flag::Stats, &["stats"], &[], "print the components' counters at the end"),
    row(Flag::Check, &["check"], &[], "look for mistakes in the program's use of MPI; slow"),
    row(Flag::WithFt, &["with-ft"], &["ulfm|no"], "go on when ranks die; the program recovers with MPIX_ calls"),
    row(Flag::BindTo, &["bind-to"], &["WHAT"], "none, hwthread, core, numa or socket"),
    row(Flag::MapBy, &["map-by"], &["WHAT[:PE=N]"], "slot, node, hwthread, core, numa, socket or ppr:N:WHAT"),
    row(Flag::RankBy, &["rank-by"], &["ORDER"], "number ranks by slot (neighbours together), node or span"),
    row(Flag::CoresPerRank, &["cpus-per-proc", "cpus-per-rank"], &["N"], ""),
    row(Flag::UseThreads, &["use-hwthread-cpus"], &[], "count each hardware thread as a core"),
    row(Flag::ReportBindings, &["report-bindings", "display-map", "display-allocation"], &[], "show where ranks run"),
    row(Flag::DoNotLaunch, &["do-not-launch"], &[], "check everything, and start nothing"),
    row(Flag::Tag, &["tag-output"], &[], "start each line with [1,RANK]<stdout>:"),
    row(Flag::Label, &["l", "prepend-rank"], &[], "start each line with [RANK]"),
    row(Flag::OutputFolder, &["output-filename"], &["FOLDER"], "output to FOLDER/1/rank.N/stdout and stderr"),
    row(Flag::StdoutPattern, &["outfile-pattern"], &["FILE"], "stdout to a file; %r is the rank"),
    row(Flag::StderrPattern, &["errfile-pattern"], &["FILE"], "stderr to a file; %r is the rank"),
    row(Flag::MergeStderr, &["merge-stderr-to-stdout"], &[], "send each rank's stderr with its stdout"),
    row(Flag::Stdin, &["stdin"], &["RANK|none"], "who reads standard input; by default rank 0"),
    row(Flag::Timeout, &["timeout"], &["TIME"], "end the job after so many seconds, or 5min, 2h"),
    row(Flag::Quiet, &["q", "quiet"], &[], "leave out notices; errors are still shown"),
    row(Flag::Help, &["h", "help"], &[], "show this"),
    row(Flag::Version, &["V", "version"], &[], "show the version"),
    row(Flag::NoOversubscribe, &["nooversubscribe"], &[], ""),
    row(Flag::ForeignMca, &["prtemca", "pmixmca", "gpmixmca"], &["NAME", "VALUE"], ""),
    row(Flag::Accepted, &["oversubscribe", "allow-run-as-root", "genvall", "noprefix"], &[], ""),
    row(Flag::Accepted, &["prefix"], &["VALUE"], ""),
];

pub fn dashed(name: &str) -> String {
    format!("{}{name}", if name.len() <= 2 { "-" } else { "--" })
}

pub fn help() -> String {
    let mut text = String::from(
        "Runs an MPI job.\n\n\
         usage: mpiexec [FLAG]... PROGRAM [ARGUMENT]... [: [FLAG]... PROGRAM [ARGUMENT]...]...\n\n\
         Every flag may have one dash or two.\n",
    );
    for row in ROWS.iter().filter(|row| !row.help.is_empty()) {
        let names: Vec<_> = row.names.iter().take(2).map(|name| dashed(name)).collect();
        let usage = format!("{} {}", names.join(", "), row.arguments.join(" "));
        text += &format!("  {usage:<34}{}\n", row.help);
    }
    text
}
