//! Every flag's spellings, arguments and help. `docs/mpiexec-options.md` lists them too.

use Flag::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    /// Sets a parameter to this value, in which `{}` is the flag's argument.
    Param(&'static str, &'static str),
    /// Sets a parameter to a number of ranks or cores.
    Count(&'static str),
    Ranks,
    Hosts(Form),
    AddedHosts(Form),
    RankMap,
    Scheduler,
    ProgramFile,
    Folder,
    FolderForAll,
    Path,
    PathForAll,
    Export,
    SetForAll,
    SetForOne,
    InheritForAll,
    InheritForOne,
    InheritEverything,
    InitialErrhandler,
    Universe,
    Mca,
    /// A parameter of PRRTE's or PMIx's.
    ForeignMca,
    Tune,
    WithFt,
    /// Its folder may follow a `=`.
    Profile,
    Display,
    RuntimeOptions,
    DoNotLaunch,
    /// One of the words of `--output`, in which `{}` is the flag's argument.
    Output(&'static str),
    OutputFolder,
    TagPattern,
    /// For stdout (0) or stderr (1).
    FilePattern(usize),
    ExitCodes,
    Stdin,
    Timeout,
    Prefix,
    Bootstrap,
    Interface,
    Quiet,
    Help,
    Version,
    /// Asks for what is already so.
    Accepted,
    /// Has no effect, for this reason, and the job is right without it.
    Ignored(&'static str),
    /// The job would not be the one asked for. This is what to do instead.
    Refused(&'static str),
}

/// How a flag names hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Open MPI's: a host that is named again gets more slots.
    List,
    /// Hydra's: a host that is named again gets another turn.
    OrderedList,
    /// Intel MPI's: each host has all its slots.
    Group,
    File,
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

const fn refused(names: &'static [&'static str], cure: &'static str) -> Row {
    row(Refused(cure), names, &[], "")
}

pub const BIND_TO: &str = "hwloc_base_binding_policy";
pub const MAP_BY: &str = "rmaps_base_mapping_policy";
pub const RANK_BY: &str = "rmaps_base_ranking_policy";
pub const PER_TURN: &str = "rmaps_base_per_turn";
pub const LOGIN_PROGRAM: &str = "plm_rsh_agent";

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row(Ranks, &["n", "np", "c"], &["N"], "ranks of this program; by default one for each slot or core"),
    row(ProgramFile, &["app", "configfile"], &["FILE"], "the programs and their flags, one on each line"),
    row(Folder, &["wdir", "wd"], &["FOLDER"], "where this program runs"),
    row(FolderForAll, &["gwdir"], &["FOLDER"], ""),
    row(Path, &["path"], &["FOLDER:..."], "where to look for this program"),
    row(PathForAll, &["gpath"], &["FOLDER:..."], ""),

    row(Hosts(Form::List), &["H", "host"], &["HOST:SLOTS,..."], "where this program runs; by default the allocation, or here"),
    row(Hosts(Form::OrderedList), &["hosts", "hostlist", "machines", "machinelist"], &["HOST:SLOTS,..."], ""),
    row(Hosts(Form::Group), &["hosts-group"], &["HOSTS"], ""),
    row(Hosts(Form::File), &["hostfile", "machinefile", "machine", "f"], &["FILE"], "the same, from a file"),
    row(AddedHosts(Form::List), &["add-host"], &["HOST:SLOTS,..."], ""),
    row(AddedHosts(Form::File), &["add-hostfile"], &["FILE"], ""),
    row(Param("orte_default_hostfile", "{}"), &["default-hostfile"], &["FILE"], ""),
    row(Scheduler, &["rmk"], &["NAME"], ""),
    row(Param("rmaps_base_no_schedule_local", "true"), &["nolocal"], &[], "keep ranks off this host"),
    row(Count("rmaps_ppr_n_pernode"), &["N", "npernode"], &["N"], "at most so many ranks on each host"),
    row(Param("mpi_memory_alloc_kinds", "{}"), &["memory-alloc-kinds", "memory-allocation-kinds"], &["KINDS"], ""),
    row(Param("rmaps_ppr_pernode", "true"), &["pernode"], &[], ""),
    row(Param(PER_TURN, "{}"), &["ppn", "perhost", "grr"], &["N"], "so many ranks to each host in turn"),
    row(Param("rmaps_base_oversubscribe", "true"), &["oversubscribe"], &[], ""),
    row(Param("rmaps_base_no_oversubscribe", "true"), &["nooversubscribe"], &[], "refuse more ranks than slots"),

    row(Param(MAP_BY, "{}"), &["map-by", "mapby"], &["WHAT[:PE=N]"], "slot, node, seq, core, l3cache, numa, socket or ppr:N:WHAT"),
    row(Param(BIND_TO, "{}"), &["bind-to", "bindto", "binding"], &["WHAT"], "none, hwthread, core, l3cache, numa, socket or user:CPU,..."),
    row(Param(RANK_BY, "{}"), &["rank-by", "rankby"], &["ORDER"], "number ranks by slot (neighbours together), node or span"),
    row(Param("rmaps_rank_file_path", "{}"), &["rankfile", "rf"], &["FILE"], "each rank's host and cores"),
    row(Param("hwloc_base_cpu_list", "{}"), &["cpu-list", "cpu-set", "slot-list"], &["CORE,..."], "use only these cores"),
    row(Param("hwloc_base_use_hwthreads_as_cpus", "true"), &["use-hwthread-cpus"], &[], "count each hardware thread as a core"),
    row(RankMap, &["rankmap"], &["MAP"], ""),
    row(Count("rmaps_base_cpus_per_proc"), &["cpus-per-proc", "cpus-per-rank"], &["N"], ""),
    row(Count("rmaps_ppr_n_persocket"), &["npersocket"], &["N"], ""),
    row(Param("rmaps_ppr_pattern", "{}"), &["ppr"], &["N:WHAT"], ""),
    row(Param(RANK_BY, "node"), &["rr", "bynode"], &[], ""),
    row(Param(MAP_BY, "slot"), &["byslot", "bycore"], &[], ""),
    row(Param(MAP_BY, "socket"), &["bysocket"], &[], ""),
    row(Param(BIND_TO, "core"), &["bind-to-core"], &[], ""),
    row(Param(BIND_TO, "socket"), &["bind-to-socket"], &[], ""),
    row(Param("hwloc_base_report_bindings", "true"), &["report-bindings"], &[], "show each rank's CPUs"),
    row(Display, &["display"], &["WHAT,..."], "show the allocation, map, bindings or topo"),
    row(Param("rmaps_base_display_map", "true"), &["display-map", "display-devel-map", "print-rank-map"], &[], ""),
    row(Param("orte_display_alloc", "true"), &["display-allocation", "display-devel-allocation"], &[], ""),
    row(DoNotLaunch, &["do-not-launch"], &[], "check everything, and start nothing"),

    row(Export, &["x", "set-env"], &["NAME[=VALUE]"], "a variable for the ranks"),
    row(SetForAll, &["genv"], &["NAME", "VALUE"], "a variable for all programs"),
    row(SetForOne, &["env"], &["NAME", "VALUE"], "a variable for this program"),
    row(InheritForAll, &["genvlist"], &["NAME,..."], "of mpiexec's variables, all programs get only these"),
    row(InheritForAll, &["genvnone"], &[], "all programs get none of them"),
    row(InheritForOne, &["envlist"], &["NAME,..."], "this program gets only these"),
    row(InheritForOne, &["envnone"], &[], "this program gets none of them"),
    row(InheritEverything, &["envall"], &[], ""),
    row(InitialErrhandler, &["initial-errhandler"], &["NAME"], "mpi_errors_return, mpi_errors_abort or mpi_errors_are_fatal"),
    row(Universe, &["usize"], &["N"], "MPI_UNIVERSE_SIZE; by default the hosts' slots"),

    row(Mca, &["mca", "gmca", "omca", "gomca"], &["NAME", "VALUE"], "set a parameter; see `tutti info --all`"),
    row(ForeignMca, &["prtemca", "pmixmca", "gpmixmca"], &["NAME", "VALUE"], ""),
    row(Tune, &["tune", "am", "amca"], &["FILE,..."], "read parameters from files; the leftmost wins"),
    row(Param("mpi_explain", "true"), &["explain", "display-comm", "display-comm-finalize", "prot"], &[], "say which components were chosen, and why"),
    row(Param("mpi_stats", "true"), &["stats"], &[], "print the components' counters at the end"),
    row(Profile, &["profile"], &[], "say where the time went, and write a report; =FOLDER says where"),
    row(Param("mpi_trace", "true"), &["trace"], &[], "add a timeline to that"),
    row(Param("mpi_check", "true"), &["check"], &[], "look for mistakes in the program's use of MPI; slow"),
    row(WithFt, &["with-ft"], &["ulfm|no"], "go on when ranks die; the program recovers with MPIX_ calls"),

    row(Output("{}"), &["output"], &["HOW,..."], "tag, rank, timestamp, merge, dir=FOLDER or file=NAME[:copy]"),
    row(Output("tag"), &["tag-output"], &[], "start each line with [1,RANK]<stdout>:"),
    row(Output("rank"), &["l", "prepend-rank"], &[], "start each line with [RANK]"),
    row(TagPattern, &["prepend-pattern"], &["TEXT"], "start each line with this; %r is the rank, %h its host"),
    row(Output("timestamp"), &["timestamp-output", "prepend-timestamp"], &[], "start each line with the time"),
    row(OutputFolder, &["output-filename", "output-directory"], &["FOLDER"], "output to FOLDER/1/rank.N/stdout and stderr"),
    row(FilePattern(0), &["outfile-pattern", "outfile"], &["FILE"], "stdout to a file; %r is the rank, %h its host"),
    row(FilePattern(1), &["errfile-pattern", "errfile"], &["FILE"], "the same for stderr"),
    row(Output("merge"), &["merge-stderr-to-stdout"], &[], "send each rank's stderr with its stdout"),
    row(Stdin, &["stdin", "s"], &["RANK|all|none"], "who reads standard input; by default rank 0"),
    row(ExitCodes, &["print-all-exitcodes"], &[], "list every rank's exit status at the end"),

    row(Timeout, &["timeout"], &["TIME"], "end the job after so many seconds, or 5min, 2h"),
    row(RuntimeOptions, &["runtime-options", "rtos"], &["OPTION,..."], ""),
    row(Param("ess_base_forward_signals", "{}"), &["forward-signals"], &["SIGNAL,..."], "the signals that are passed on to the ranks"),
    row(Prefix, &["prefix"], &["FOLDER"], "where Tutti is installed on other hosts"),
    row(Bootstrap, &["launcher", "bootstrap"], &["MEANS"], "how other hosts are reached, such as ssh or slurm"),
    row(Param(LOGIN_PROGRAM, "{}"), &["launcher-exec", "bootstrap-exec"], &["PROGRAM"], ""),
    row(Param("plm_rsh_args", "{}"), &["bootstrap-exec-args"], &["ARGUMENTS"], ""),
    row(Interface, &["iface"], &["NAME"], "the network interface for all of the job's TCP"),
    row(Quiet, &["q", "quiet"], &[], "leave out notices; errors are still shown"),
    row(Help, &["h", "help"], &[], "show this"),
    row(Version, &["V", "version", "info"], &[], "show the version"),

    row(Accepted, &["allow-run-as-root", "genvall", "noprefix", "no-app-prefix", "noconf", "ordered-output"], &[], ""),
    row(Accepted, &["enable-auto-cleanup", "disable-recovery", "disable-x", "hetero-nodes", "uniform-nodes"], &[], ""),
    row(Accepted, &["enable-hostname-propagation", "disable-hostname-propagation", "fwd-environment"], &[], ""),
    row(Accepted, &["tmpdir", "demux", "topolib", "personality"], &["VALUE"], ""),

    row(Ignored("--explain and --display show what was chosen"), &["v", "verbose", "d", "debug", "show-progress"], &[], ""),
    row(Ignored("Tutti has no daemons of its own"), &["debug-daemons", "debug-daemons-file", "leave-session-attached", "pmi-port"], &[], ""),
    row(Ignored("Tutti has no daemons of its own"), &["report-pid", "report-uri", "max-vm-size", "branch-count"], &["VALUE"], ""),
    row(Ignored("Tutti words its own reports"), &["report-state-on-timeout", "get-stack-traces", "report-child-jobs-separately", "no-aggregate-help", "silent-abort", "parsable", "parseable", "output-proctable"], &[], ""),
    row(Ignored("--display topo shows the machine"), &["display-topo"], &[], ""),
    row(Ignored("output is passed on as it is written"), &["stream-buffering"], &["VALUE"], ""),
    row(Ignored("give ssh its -X in plm_rsh_args"), &["enable-x"], &[], ""),
    row(Ignored("-iface chooses the network"), &["localhost"], &["NAME"], ""),
    row(Ignored("mpi_names_folder shares names between jobs"), &["nameserver", "ompi-server"], &["SERVER"], ""),
    row(Ignored("pages go where they are first touched; start the program under numactl"), &["membind"], &["POLICY"], ""),
    row(Ignored("all the ranks of -n are started"), &["soft"], &["SIZES"], ""),
    row(Ignored("--timeout limits the whole job"), &["spawn-timeout"], &["TIME"], ""),
    row(Ignored("GPU buffers need no switch"), &["gpu-support"], &["VALUE"], ""),

    refused(&["arch", "order-nodes", "hybrid-hosts", "skip-launch-node"], "name the hosts, in order, with --host"),
    refused(&["file"], "list the programs in a file for --app"),
    refused(&["cpu-bind"], "use --bind-to"),
    refused(&["g", "gpus-per-proc", "gpu-subdevs-per-proc"], "choose GPUs in a script, by OMPI_COMM_WORLD_LOCAL_RANK"),
    refused(&["genvexcl", "envexcl", "unset-env", "prepend-env", "append-env"], "use -x and -genvlist, or start the program under env"),
    refused(&["preload-binary", "preload-files"], "copy the files to every host first"),
    refused(&["set-cwd-to-session-dir"], "use --wdir"),
    refused(&["enable-recovery", "continuous", "max-restarts", "disable-auto-cleanup"], "--with-ft ulfm lets a job outlive ranks"),
    refused(&["xterm", "gdb", "gdb-args", "gtool", "gtoolfile", "aps", "mps", "check_mpi", "debugger", "tv"], "put the tool in front of the program, as in `mpiexec -n 2 xterm -e gdb ./program`"),
    refused(&["stop-on-exec", "stop-in-init", "stop-in-app"], "start the program under a debugger"),
    refused(&["xml", "xml-file", "output-from"], "use --tag-output or --output-filename"),
    refused(&["launch-agent", "app-prefix", "app-pmix-prefix", "pmix-prefix"], "--prefix says where Tutti is on other hosts"),
    refused(&["dvm", "hnp"], "every job has a launcher of its own"),
    refused(&["pset"], "group the ranks by MPI_APPNUM"),
];

pub fn dashed(name: &str) -> String {
    format!("{}{name}", if name.len() <= 2 { "-" } else { "--" })
}

/// The flag that gives `parameter` this value, as a user would write it.
pub fn setting(parameter: &str, value: &str) -> Option<String> {
    ROWS.iter().find_map(|row| match row.flag {
        Param(name, "{}") | Count(name) if name == parameter => {
            Some(format!("{} {value}", dashed(row.names[0])))
        }
        Param(name, fixed) if (name, fixed) == (parameter, value) => Some(dashed(row.names[0])),
        _ => None,
    })
}

pub fn help() -> String {
    let mut text = String::from(
        "Runs an MPI job.\n\n\
         usage: mpiexec [FLAG]... PROGRAM [ARGUMENT]... [: [FLAG]... PROGRAM [ARGUMENT]...]...\n\n\
         Every flag may have one dash or two. The manual's mpiexec-options.md has those of other MPIs.\n",
    );
    for row in ROWS.iter().filter(|row| !row.help.is_empty()) {
        let is_shown = |&(at, name): &(usize, &&str)| {
            at == 0 || at == 1 && name.len().min(row.names[0].len()) <= 2
        };
        let names = row.names.iter().enumerate().filter(is_shown).map(|(_, name)| dashed(name));
        let usage = format!("{} {}", names.collect::<Vec<_>>().join(", "), row.arguments.join(" "));
        text += &format!("  {usage:<34}{}\n", row.help);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_has_one_meaning_and_is_in_the_manual() {
        let manual = include_str!("../../../../docs/mpiexec-options.md");
        let mut seen = std::collections::HashSet::new();
        for name in ROWS.iter().flat_map(|row| row.names) {
            assert!(seen.insert(name), "{name}");
            let is_listed = ['`', ' '].iter().any(|end| manual.contains(&format!("-{name}{end}")));
            assert!(is_listed, "{name}");
        }
    }
}
