//! Programs that were built for MPICH or Open MPI, and how each gets the interface that it needs.

use std::path::{Path, PathBuf};
use tutti_tests::foreign::{built, peer, source, with_peer, witness};
use tutti_tests::{Run, Tree, cluster, compile, mpiexec, ranks_of, tool};

const PEERS: [(&str, &str); 2] = [("mpich", "libmpi.so.12"), ("openmpi", "libmpi.so.40")];

fn for_peer(name: &str, program: &str) -> PathBuf {
    built(with_peer(name, "cc", &[&source(program)]).args(["-O1", "-pthread"]))
}

fn plain(sources: &[&Path], flags: &[&str]) -> PathBuf {
    built(Run::new("cc").args(sources).args(flags))
}

/// A library called `soname` that is some other MPI.
fn stranger(soname: &str) -> PathBuf {
    let flags = ["-shared", "-fPIC", &format!("-Wl,-soname,{soname}")];
    let library = plain(&[&source("interfaces/stranger.c")], &flags);
    std::fs::rename(&library, library.with_file_name(soname)).unwrap();
    library.with_file_name(soname)
}

#[test]
fn every_kind_of_value_is_translated() {
    mpiexec(4).arg(compile("interfaces/translation.c")).succeeds();
    for (name, _) in PEERS {
        // An executable at a fixed address has its copies of Open MPI's handles at low ones.
        for layout in ["-pie", "-no-pie"] {
            let program = with_peer(name, "cc", &[&source("interfaces/translation.c")]).arg(layout);
            mpiexec(4).args(witness()).arg(built(program)).succeeds().ran_on_tutti(name, 4);
        }
    }
}

#[test]
fn the_tests_of_the_standards_chapters_pass_through_each_interface() {
    let chapters = "attributes communicators groups intercommunicators precisions topologies \
        window_objects";
    for chapter in chapters.split(' ').map(|name| format!("library/{name}.c")) {
        for (name, _) in PEERS {
            mpiexec(ranks_of(&chapter)).arg(for_peer(name, &chapter)).succeeds();
        }
    }
}

#[test]
fn programs_for_all_three_interfaces_can_be_one_job() {
    let mut job = mpiexec(2).arg(compile("interfaces/translation.c"));
    for (name, _) in PEERS {
        job = job.args([":", "-n", "1"]).arg(for_peer(name, "interfaces/translation.c"));
    }
    job.succeeds();
}

#[test]
fn mpichs_own_extensions_work_or_say_that_they_are_absent() {
    mpiexec(2).arg(for_peer("mpich", "interfaces/mpich_extensions.c")).succeeds();
}

#[test]
fn a_profiler_sees_the_calls() {
    for (name, _) in PEERS {
        let profiler = with_peer(name, "cc", &[&source("interfaces/profiler.c")]);
        let preload =
            format!("LD_PRELOAD={}", built(profiler.args(["-shared", "-fPIC"])).display());
        let job = mpiexec(4).args(["-x", &preload]).arg(for_peer(name, "interfaces/translation.c"));
        assert_eq!(job.succeeds().count("profiler: 1 barriers"), 4);
    }
}

#[test]
fn a_library_that_is_loaded_late_is_replaced_by_whichever_name() {
    let late = plain(&[&source("interfaces/late.c")], &[]);
    for (name, soname) in PEERS {
        let lib = peer(name).join("lib");
        for path in [soname.into(), lib.join(soname), lib.join("libmpi.so"), "libmpi.so".into()] {
            let job = mpiexec(2).args(witness()).arg("--explain");
            let job = job.args(["-x", &format!("LD_LIBRARY_PATH={}", lib.display())]).arg(&late);
            // A program that probes for libraries must not find those that are not there.
            let job = job.args(["/nowhere/libmpi.so.12", "libmpi.so.20"]).arg(path).succeeds();
            let job = job.says(&["no /nowhere/libmpi.so.12", "no libmpi.so.20", "for 2 rank(s)"]);
            assert_eq!(job.ran_on_tutti(name, 2).count("tutti: interface: "), 1);
        }
    }
}

#[test]
fn explain_names_the_interface() {
    let program = for_peer("openmpi", "interfaces/start.c");
    let job = mpiexec(2).arg("--explain").arg(program).args([":", "-n", "2"]);
    let job = job.arg(compile("interfaces/start.c")).succeeds();
    job.says(&["interface: Open MPI's, for libmpi.so.40", "interface: the standard's"]);
}

#[test]
fn tutti_env_does_the_same_without_mpiexec() {
    for (name, _) in PEERS {
        let script = format!("eval \"$(\"$0\" env)\"; {} \"$1\"", witness()[1]);
        let shell =
            Run::new("sh").args(["-c", &script]).arg(Tree::staged().prefix.join("bin/tutti"));
        shell.arg(for_peer(name, "interfaces/start.c")).succeeds().ran_on_tutti(name, 1);
    }
    let settings = tool("tutti").args(["env", "--csh"]).env("LD_LIBRARY_PATH", "/it's").succeeds();
    settings.says(&["setenv LD_AUDIT '/", r"/lib:/it'\''s';"]);
}

#[test]
fn tutti_env_does_the_same_under_srun() {
    let script = r#"eval "$("$0" env)"; srun --mpi=pmi2 -N 2 -n 4 env "$1" "$2""#;
    for (name, _) in PEERS {
        let job = cluster("--slurm 2");
        let job = job.args(["sh", "-c", script]).arg(Tree::staged().prefix.join("bin/tutti"));
        let job = job.arg(&witness()[1]).arg(for_peer(name, "interfaces/start.c"));
        job.env("OMPI_MCA_mpi_explain", "1")
            .succeeds()
            .says(&["4 rank(s) on 2 host(s)"])
            .ran_on_tutti(name, 4);
    }
}

#[test]
fn an_mpi_that_cannot_be_replaced_is_refused_before_it_runs() {
    let refuses = |job: Run, phrases: &[&str]| {
        let finished = job.fails().says(phrases);
        assert_eq!(finished.count("alone"), 0, "{finished}");
        finished
    };
    let (start, late) = (source("interfaces/start.c"), plain(&[&source("interfaces/late.c")], &[]));
    for soname in ["libmpi.so.0", "libmpi.so.20", "libvendor.so.3"] {
        let library = stranger(soname);
        let path = format!("-Wl,-rpath,{}", library.parent().unwrap().display());
        let (program, phrases) = (plain(&[&start, &library], &[&path]), [soname, "Tutti's mpicc"]);
        let direct = refuses(mpiexec(3).arg(&program), &phrases);
        assert!(soname.contains("vendor") || direct.count("does not have") == 1, "{direct}");
        refuses(mpiexec(3).arg("env").arg(&program), &phrases);
        refuses(mpiexec(3).arg(&late).arg(&library), &phrases);
    }
    // The check of a stripped program goes by a text that each real MPI has.
    for (name, text) in [("mpich", "MPII_Init_thread"), ("openmpi", "ompi_mpi_init")] {
        let texts =
            Run::new("readelf").args(["-p", ".rodata"]).arg(peer(name).join("lib/libmpi.so"));
        assert!(texts.succeeds().stdout.contains(text));
    }
    for flags in [&["-static", "-s"][..], &["-s"], &[]] {
        let program = plain(&[&start, &source("interfaces/stranger.c")], flags);
        refuses(mpiexec(3).arg(program), &["another MPI linked into it"]);
    }
}

#[test]
fn two_mpis_in_one_process_are_refused() {
    let [first, second] = PEERS.map(|(_, soname)| stranger(soname));
    let phrases = ["libmpi.so.12 and libmpi.so.40", "two different MPIs"];
    let sources = [&*source("interfaces/start.c"), &first, &second];
    let both = built(Run::new("cc").arg("-Wl,--no-as-needed").args(sources));
    mpiexec(2).arg(&both).fails().says(&phrases);
    mpiexec(2).arg("env").arg(&both).fails().says(&phrases);
    let late = built(tool("mpicc").arg("-Wl,--no-as-needed").arg(source("interfaces/late.c")));
    mpiexec(2).arg(late).arg("libmpi.so.40").fails().says(&["libmpi_abi.so.1 and libmpi.so.40"]);
}

/// Instructions are counted, not timed, so the result does not depend on the machine's load.
#[test]
fn translation_adds_at_most_a_tenth_to_a_short_message() {
    let per_exchange = |program: &Path| {
        let [few, many] = ["1000", "21000"].map(|times| {
            let counter = ["valgrind", "--tool=cachegrind", "--cachegrind-out-file=/dev/null"];
            let job = Tree::staged().mpiexec(1).args(counter).arg("--cache-sim=no");
            let report = job.arg(program).arg(times).succeeds().stderr;
            let total = report.lines().find_map(|line| line.split_once("refs:")).expect(&report).1;
            total.trim().replace(',', "").parse::<f64>().unwrap()
        });
        (many - few) / 20000.0
    };
    let standard = per_exchange(&compile("interfaces/exchange.c"));
    for (name, _) in PEERS {
        let other = per_exchange(&for_peer(name, "interfaces/exchange.c"));
        println!("{name}: {other:.0} instructions, against {standard:.0}");
        assert!(other <= 1.1 * standard, "{name}: {other} instructions, against {standard}");
    }
}
