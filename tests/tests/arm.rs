//! What is particular to aarch64. `make test-arm` runs this under `tests/arm/emulated`.

use std::path::{Path, PathBuf};
use tutti_tests::foreign::{built, source, witness};
use tutti_tests::profile::Profiled;
use tutti_tests::{Finished, Run, Tree, compile, mpiexec, repository, tool};

/// Each interface, with Debian's NetPIPE for it and the flags that link its C and Fortran libraries.
const PEERS: [(&str, &str, [&str; 2]); 2] = [
    ("mpich", "NPmpich2", ["-l:libmpichfort.so.12", "-l:libmpich.so.12"]),
    ("openmpi", "NPopenmpi", ["-l:libmpi_mpifh.so.40", "-l:libmpi.so.40"]),
];
const NETPIPE: &str = "-i -u 65536 -n 5 -o /dev/null";

/// A file of Debian's arm64 packages.
fn debian(path: &str) -> PathBuf {
    repository().join("target/arm/root/usr").join(path)
}

#[test]
fn debians_binaries_run_on_each_interface() {
    for (name, netpipe, _) in PEERS {
        let job = mpiexec(2).args(witness()).arg(debian("bin").join(netpipe));
        let finished = job.args(NETPIPE.split(' ')).succeeds().ran_on_tutti(name, 2);
        assert_eq!(finished.count("Integrity check passed"), 28, "{finished}");
    }
}

#[test]
fn programs_that_are_built_with_debians_headers_and_libraries_run() {
    let lenient = ["-w", "-fallow-argument-mismatch"];
    for (name, _, libraries) in PEERS {
        for (compiler, program, flags) in [
            ("cc", "interfaces/translation.c", &["-pie"][..]),
            ("cc", "interfaces/translation.c", &["-no-pie"]),
            ("gfortran", "fortran/header.f", &lenient),
        ] {
            let compiler = Run::new(compiler).arg(source(program)).args(flags);
            let compiler = compiler.arg("-I").arg(debian("include/aarch64-linux-gnu").join(name));
            let compiler = compiler.arg("-L").arg(debian("lib/aarch64-linux-gnu")).args(libraries);
            let program = built(compiler.arg("-Wl,--as-needed,--allow-shlib-undefined"));
            mpiexec(4).args(witness()).arg(program).succeeds().ran_on_tutti(name, 4);
        }
    }
}

#[test]
fn reductions_are_compiled_to_neon_and_sve_without_gathers() {
    let library = Tree::staged().prefix.join("lib/libmpi_abi.so.1");
    let script = r#"aarch64-linux-gnu-objdump -d "$0" | awk '
        /\tfmul\tv[0-9]+\.2d/ { neon = 1 } /\tfmul\tz[0-9]+\.d/ { sve = 1 } /\tld1.*\[.*z[0-9]/ { gathers++ }
        END { print neon + 0, sve + 0, gathers + 0 }'"#;
    assert_eq!(Run::new("sh").args(["-c", script]).arg(library).succeeds().stdout, "1 1 0\n");
}

/// No kernel with such pages is at hand to try them on.
#[test]
fn every_file_can_be_loaded_on_pages_of_64_kib() {
    let script = r#"find "$0/bin" "$0/lib" -type f \( -name '*.so*' -o -executable \) -exec readelf -lW {} + |
        awk '$1 == "LOAD" { print $NF }' | sort -u"#;
    let alignments = Run::new("sh").args(["-c", script]).arg(Tree::staged().prefix).succeeds();
    assert_eq!(alignments.stdout, "0x10000\n");
}

/// The linker marks no library as needing static TLS, and those that only like it may take it first.
#[test]
fn libraries_get_the_static_tls_that_they_need() {
    let library = |name: &str, bytes: usize, model: &str| {
        let flags =
            [format!("-DNAME={name}"), format!("-DBYTES={bytes}"), format!("-ftls-model={model}")];
        let compiler = Run::new("cc").args(["-shared", "-fPIC"]).args(flags);
        built(compiler.arg(source("interfaces/thread_local.c")))
    };
    let (needy, eager) =
        (library("needy", 16384, "initial-exec"), library("eager", 12000, "global-dynamic"));
    for libraries in [[&needy, &eager], [&eager, &needy]] {
        let compiler =
            tool("mpicc").arg("-Wl,--no-as-needed").arg(source("interfaces/static_tls.c"));
        let job = mpiexec(2).arg(built(compiler.args(libraries))).args(["a b", "c"]);
        assert_eq!(job.succeeds().says(&["[a b][c]\n"]).stderr, "");
    }
}

#[test]
fn the_profile_finds_the_programs_line_in_c_and_past_fortrans_binding() {
    let job = |job: Run| job.arg(compile("profile/planted.c")).arg("sender");
    Profiled::run(mpiexec(4), job).blames(2, "planted.c", "sender");
    let fortran = built(tool("mpifort").arg("-g").arg(source("profile/planted.f90")));
    Profiled::run(mpiexec(3), |job| job.arg(fortran)).blames(2, "planted.f90", "imbalance");
}

/// Runs `script` on the whole emulated machine, where `$1` and so on are `programs`.
fn in_guest(script: &str, programs: &[PathBuf]) -> Finished {
    let prefix = Tree::staged().prefix;
    let quoted = |path: &Path| format!("'{}' ", path.display());
    let words: String = programs.iter().map(|it| quoted(it)).collect();
    let script = format!("PATH={}/bin:$PATH; set -- {words}\n{script}", prefix.display());
    let guest = Run::new(repository().join("tests/arm/guest")).arg(script);
    guest
        .args([prefix.join("bin"), prefix.join("lib")])
        .args(programs)
        .limit_seconds(900)
        .succeeds()
}

#[test]
fn messages_collectives_windows_and_files_work_on_pages_of_16_kib() {
    let script = format!(
        r#"grep -m1 KernelPageSize /proc/self/smaps
        mpiexec -n 2 "$1" {NETPIPE}
        for way in put get split; do
            mpiexec -n 3 --stats --mca pml_ob1_rendezvous $way "$2" 20 10 4096 65536 2>stats
            grep -q '^ *btl_sm_single_copy_bytes *[1-9]' stats
        done
        mpiexec -n 3 --mca bcol_sm_warm_up_calls 0 "$3" 3 60 17
        mpiexec -n 3 "$4"
        mpiexec -n {} "$5""#,
        tutti_tests::ranks_of("library/file_strided.c")
    );
    let sources = [
        "matching.c",
        "collectives/reference.c",
        "library/window_memory.c",
        "library/file_strided.c",
    ];
    let programs = Vec::from_iter([debian("bin/NPmpich2")].into_iter().chain(sources.map(compile)));
    let finished = in_guest(&script, &programs).says(&[" 16 kB"]);
    assert_eq!(finished.count("Integrity check passed"), 28, "{finished}");
}

#[test]
fn a_deadlock_a_crash_and_a_running_job_show_their_lines() {
    let script = r#"! mpiexec -n 2 "$1"
        ! mpiexec -n 3 "$2" fault
        mpiexec -n 4 "$3" end & job=$!
        until tutti status $job --stacks >seen 2>&1 && grep -q 'in relax' seen && grep -q 'in MPI_Allreduce' seen; do
            sleep 1
        done
        cat seen; touch end; wait $job"#;
    let sources = ["cases/wrong/both_receive_first.c", "trouble/crash.c", "trouble/live.c"];
    in_guest(script, &sources.map(compile)).says(&[
        "both_receive_first.c:9",
        "memory at 0x0\n  in stumble (crash.c:",
        "main (crash.c:",
        "in MPI_Allreduce\n",
        "in relax (live.c:6)\n    in main (live.c:11)\n",
    ]);
}
