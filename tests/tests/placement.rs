//! Which CPUs ranks get: on this machine, and on the shapes of real ones.

use std::fs;
use tutti_tests::{Run, command_line, compile, folder_with};

/// Two EPYC 9554: 8 L3 caches of 8 cores in each, and a core's second thread 128 higher.
const EPYC: &str = "pack:2 numa:4 l3:2 core:8 pu:2(indexes=core)";
/// Two Xeon 6430 with two memory nodes each, and CPUs numbered across the sockets in turn.
const XEON: &str = "pack:2 l3:1 numa:2 core:16 pu:2(indexes=pack:numa:core)";
const GRACE: &str = "pack:2 [numa] l3:1 core:72 pu:1";

fn on(machine: &str, words: &str) -> Run {
    let run = command_line(words).env("HWLOC_SYNTHETIC", machine).env("HWLOC_THISSYSTEM", "0");
    run.args(["--do-not-launch", "--report-bindings", "echo", "ran"])
}

/// Each rank's CPUs, as they are reported.
fn reported(run: Run) -> String {
    let finished = run.succeeds();
    assert_eq!(finished.stdout, "");
    let lines = finished.stderr.lines().filter(|line| line.starts_with("mpiexec: rank "));
    lines
        .map(|line| line.split_once("CPUs ").map_or("all", |it| it.1))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn flags_place_ranks_on_the_shapes_of_real_machines() {
    for (machine, flags, expected) in [
        (EPYC, "-n 2", "0-63,128-191 64-127,192-255"),
        (EPYC, "-n 3 --map-by l3cache", "0-7,128-135 8-15,136-143 16-23,144-151"),
        (EPYC, "-n 2 --bind-to l3cache", "0-7,128-135 8-15,136-143"),
        (EPYC, "-n 3 --map-by ppr:2:l3cache:PE=4", "0-3,128-131 4-7,132-135 8-11,136-139"),
        (EPYC, "-n 3 --map-by numa --bind-to core", "0,128 16,144 32,160"),
        (EPYC, "-n 3 --map-by socket --rank-by slot --bind-to hwthread", "0 1 64"),
        (EPYC, "--npersocket 1 --cpus-per-proc 2", "0-1,128-129 64-65,192-193"),
        (EPYC, "--cpu-set 8-9,70", "8,136 9,137 70,198"),
        (EPYC, "--use-hwthread-cpus --cpu-list 3,0 --bind-to cpu-list:ordered", "129 0"),
        (XEON, "-n 3 --bind-to core", "0,64 4,68 8,72"),
        (XEON, "-n 4 --map-by numa --bind-to hwthread", "0 2 1 3"),
        (XEON, "--map-by pe-list=16,32:ordered", "2,66 1,65"),
        (GRACE, "-n 4", "0-35 36-71 72-107 108-143"),
        (GRACE, "-n 4 -bind-to socket", "0-71 0-71 72-143 72-143"),
        (GRACE, "-n 2 --cpu-list 4-7 --bind-to none", "4-7 4-7"),
        (GRACE, "-n 3 -bind-to user:9+3,100", "3,9 100 all"),
    ] {
        assert_eq!(reported(on(machine, flags)), expected, "{machine}: {flags}");
    }
    for (machine, cores) in [(EPYC, 128), (XEON, 64), (GRACE, 144)] {
        assert_eq!(reported(on(machine, "")).split(' ').count(), cores);
    }
    on(EPYC, "-n 1 --display topo")
        .succeeds()
        .says(&["128 cores", "numa 7 has CPUs 112-127,240-255"]);
}

#[test]
fn the_peers_variables_and_parameters_pin_ranks() {
    for (words, expected) in [
        ("PRTE_MCA_hwloc_default_binding_policy=none -n 2", "all all"),
        ("PRTE_MCA_hwloc_default_cpu_list=1 -n 1", "1,129"),
        ("--prtemca rmaps_default_mapping_policy package:PE=1 -n 2", "0,128 64,192"),
        ("OMPI_MCA_rmaps_ppr_n_persocket=1", "0-63,128-191 64-127,192-255"),
        ("HYDRA_BINDING=core HYDRA_MAPPING=socket -n 2", "0,128 64,192"),
        ("I_MPI_PIN=off -n 2", "all all"),
        ("I_MPI_PIN=off -n 1 --bind-to core", "0,128"),
        ("I_MPI_PIN=on I_MPI_PIN_DOMAIN=auto:compact -n 1", "all"),
        ("-genv I_MPI_PIN_PROCESSOR_LIST=9,2-3 -n 4", "9 2 3 9"),
        ("I_MPI_PIN_DOMAIN=numa -n 2", "0-15,128-143 16-31,144-159"),
        ("I_MPI_PIN_DOMAIN=[f0,3] -n 2", "4-7 0-1"),
        ("OMP_NUM_THREADS=4 I_MPI_PIN_DOMAIN=omp -n 2", "0-1,128-129 64-65,192-193"),
        ("I_MPI_PIN_DOMAIN=core I_MPI_PIN_ORDER=scatter -n 2", "0,128 64,192"),
        ("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0,128-255 -n 1", "1-127"),
        ("MV2_CPU_MAPPING=4,6:1 -n 2", "4,6 1"),
        ("I_MPI_PERHOST=1", "all"),
    ] {
        assert_eq!(reported(on(EPYC, words)), expected, "{words}");
        assert_eq!(on(EPYC, words).succeeds().count("ignored"), 0, "{words}");
    }
}

#[test]
fn ranks_are_really_bound_as_a_list_says() {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let own = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let own: Vec<_> = own.trim().split([',', '-']).collect();
    let (first, last) = (own[0], own[own.len() - 1]);
    let ranks = format!("rank 1=localhost slot={first}\nrank 0=localhost slot={last}\n");
    let folder = folder_with("ranks", ranks);
    for flags in [
        format!("-bind-to user:{last},{first}"),
        format!("I_MPI_PIN_PROCESSOR_LIST={last},{first}"),
        "--rankfile ranks --mca rmaps_rank_file_physical 1".into(),
    ] {
        let job = command_line(&flags).in_folder(&folder).args(["-n", "2", "-l", "sed", "-n"]);
        let job = job.args([r"s/Cpus_allowed_list:\s*//p", "/proc/self/status"]).succeeds();
        assert_eq!(job.sorted_lines(), [format!("[0] {last}"), format!("[1] {first}")], "{job}");
    }
}

#[test]
fn a_rank_file_gives_each_rank_its_cores_however_it_is_saved() {
    let clean = "rank 0=localhost slot=10-11,70\nrank 1=localhost slot=1:0,2\n\
        rank 2=localhost slot=0:*\nrank 3=localhost slot=0:1;1:1:1\n";
    let untidy = "\u{feff}# ours\r\nrank 3 = localhost\tslot = 0:1;1:1:1 // last\r\n\r\n  \
        RANK 0=LOCALHOST SLOT=10-11, 70\r\nrank 1=127.0.0.1 slot=S1:C0,2\r\nrank 2=localhost slot=0:*";
    let expected = "10-11,70,138-139,198 64,66,192,194 0-63,128-191 1,129,193";
    for text in [clean, untidy] {
        let folder = folder_with("Ranks", text);
        for flags in ["-rf Ranks", "--map-by rankfile:FILE=Ranks", "OMPI_MCA_orte_rankfile=Ranks"] {
            assert_eq!(reported(on(EPYC, flags).in_folder(&folder)), expected, "{flags}");
        }
    }
    let folder = folder_with("f", "localhost 5\nlocalhost 1:0\n");
    assert_eq!(reported(on(GRACE, "--map-by seq:file=f").in_folder(&folder)), "5 72");
    let folder = folder_with("f", "localhost:2 binding=user:7,3\n");
    assert_eq!(reported(on(GRACE, "-f f").in_folder(&folder)), "7 3");
}

#[test]
fn a_bad_rank_file_starts_no_rank_and_names_its_line() {
    for (second_line, flags, phrase) in [
        ("rank 1=localhost slot=8000", "", "r:2: there is no core 8000"),
        ("rank 1=localhost slot=99:0", "", "r:2: there is no socket 99"),
        ("rank 1=n9 slot=0", "--host localhost,n1", "r:2: n9 is not in the --host list"),
        ("rank 1=+n2 slot=0", "--host localhost,n1", "r:2: there is no host +n2"),
        ("rank 0=localhost slot=0", "", "r:2: rank 0 is at r:1 already"),
        ("rank 2=localhost slot=0", "", "r:2: here is rank 2, but no line has rank 1"),
        ("rank 1=localhost slot=first", "", "r:2: \"first\" is not a list of cores"),
        ("1=localhost slot=0", "", "r:2: expected `rank N=HOST slot=CORES`"),
        ("", "-n 2", "r places 1 rank(s), but 2 were asked for"),
        ("", "--nolocal", "r:1: "),
        ("", "-N 1", "--rankfile r contradicts -N 1"),
        ("", "--map-by socket", "--map-by socket contradicts --rankfile r"),
    ] {
        let folder = folder_with("r", format!("rank 0=localhost slot=0\n{second_line}\n"));
        let job =
            command_line(&format!("--rankfile r {flags} echo ran")).in_folder(&folder).fails();
        assert_eq!(job.says(&[phrase]).stdout, "");
    }
    let folder = folder_with("r", "# none\n");
    command_line("-rf r echo").in_folder(&folder).fails().says(&["r names no rank"]);
}

#[test]
fn settings_that_contradict_each_other_are_refused_unless_one_has_the_higher_layer() {
    let text = "rmaps_base_oversubscribe = 1\nrmaps_base_no_oversubscribe = 1\n";
    let folder = folder_with("t.conf", text);
    on(GRACE, "--tune t.conf").in_folder(&folder).fails().says(&[
        "t.conf:1",
        "contradicts",
        "t.conf:2",
    ]);
    for flags in [
        "-N 2 -ppn 3",
        "--map-by slot:PE=2 --cpus-per-proc 3",
        "--map-by socket -bind-to user:0,1",
        "--map-by :nooversubscribe --oversubscribe",
    ] {
        on(GRACE, flags).fails().says(&["contradicts"]);
    }
    // Both of Open MPI's defaults, as a file that lists every parameter has them.
    let defaults = "OMPI_MCA_rmaps_base_oversubscribe=0 OMPI_MCA_rmaps_base_no_oversubscribe=0";
    on(GRACE, &format!("{defaults} -n 144")).succeeds();
    on(GRACE, &format!("{defaults} -n 145")).fails().says(&["room for 144"]);
    on(GRACE, &format!("{defaults} -n 145 --oversubscribe")).succeeds();
    let beaten = || on(GRACE, "I_MPI_PIN_PROCESSOR_LIST=5,6 -n 2 --map-by socket");
    assert_eq!(reported(beaten()), "0-71 72-143");
    beaten().succeeds().says(&["I_MPI_PIN_PROCESSOR_LIST) gives way to --map-by socket"]);
    let both = || on(GRACE, "HYDRA_BINDING=none OMPI_MCA_hwloc_base_binding_policy=core -n 1");
    assert_eq!(reported(both()), "0");
    both().succeeds().says(&["HYDRA_BINDING is ignored"]);
}

#[test]
fn an_xml_file_takes_the_place_of_the_machine_and_says_where_the_adapter_is() {
    let socket = |cpus: [u32; 2], devices| {
        let threads = cpus.map(|cpu| format!(r#"<object type="PU" cpuset="{:#x}"/>"#, 1 << cpu));
        let mask = (1 << cpus[0]) + (1 << cpus[1]);
        let node = format!(r#"<object type="NUMANode" cpuset="{mask:#x}"/>"#);
        format!(
            r#"<object type="Package" cpuset="{mask:#x}">{node}{}{devices}</object>"#,
            threads.concat()
        )
    };
    let adapter = r#"<object type="OSDev" name="mlx5_0" osdev_type="3"/>"#;
    let xml = format!("<topology>{}{}</topology>", socket([0, 2], ""), socket([1, 3], adapter));
    let folder = folder_with("m.xml", xml);
    let run = |words: &str| {
        let words = format!("HWLOC_THISSYSTEM=0 {words} --do-not-launch --report-bindings echo");
        command_line(&words).in_folder(&folder)
    };
    assert_eq!(reported(run("HWLOC_XMLFILE=m.xml")), "0 2 1 3");
    assert_eq!(reported(run("--mca hwloc_base_topo_file m.xml -n 3 --map-by dist")), "1,3 1,3 0,2");
    run("HWLOC_XMLFILE=m.xml").succeeds().says(&["HWLOC_XMLFILE=m.xml describes another machine"]);
    run("HWLOC_XMLFILE=absent.xml").fails().says(&["HWLOC_XMLFILE=absent.xml: cannot read"]);
}

#[test]
fn ranks_split_by_the_hardware_of_a_machine_that_is_made_up() {
    let program = compile("hardware_groups.c");
    for (flags, expected) in [
        ("-n 4 --map-by l3cache --bind-to core", "Package 4 NUMANode 2 L3Cache 1 Core 1"),
        ("-n 4 --map-by ppr:2:socket -genvnone", "Package 2 NUMANode 0 L3Cache 0 Core 0"),
        ("-n 4 --map-by hwthread --bind-to hwthread", "Package 4 NUMANode 4 L3Cache 4 Core 2"),
    ] {
        let job =
            command_line(flags).mca("hwloc_base_topo_synthetic", EPYC).env("HWLOC_THISSYSTEM", "0");
        assert_eq!(job.arg(&program).succeeds().sorted_lines(), [expected; 4], "{flags}");
    }
}
