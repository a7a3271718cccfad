//! What the linker's auditor must leave as it is without one.

use std::path::{Path, PathBuf};
use tutti_tests::foreign::{built, source};
use tutti_tests::{Run, Tree, mpiexec, tool};

fn library(name: &str, bytes: usize, model: &str) -> PathBuf {
    let compiler =
        Run::new("cc").args(["-shared", "-fPIC"]).arg(source("interfaces/thread_local.c"));
    built(compiler.args([
        format!("-DNAME={name}"),
        format!("-DBYTES={bytes}"),
        format!("-ftls-model={model}"),
    ]))
}

fn linked(libraries: &[&Path], flags: &[&str]) -> PathBuf {
    let compiler = tool("mpicc").arg("-Wl,--no-as-needed").arg(source("interfaces/static_tls.c"));
    built(compiler.args(libraries).args(flags))
}

/// Runs `words` under `mpiexec`, from a script there, and after `tutti env`.
#[track_caller]
fn starts(words: &[&str]) {
    let with_env = Run::new("sh").args(["-c", r#"eval "$("$0" env)"; exec "$@""#]);
    let with_env = with_env.arg(Tree::staged().prefix.join("bin/tutti"));
    for job in [mpiexec(2), mpiexec(2).args(["sh", "-c", r#""$@""#, "sh"]), with_env] {
        let finished = job.args(words).args(["a b", "", "c"]).succeeds().says(&["[a b][][c]\n"]);
        assert_eq!(finished.stderr, "");
    }
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn libraries_get_the_static_tls_that_they_need() {
    let [small, large] = [("small", 4096), ("large", 1 << 20)]
        .map(|(name, bytes)| library(name, bytes, "initial-exec"));
    let program = linked(&[&small, &large], &[]);
    starts(&[text(&program)]);
    starts(&["env", "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=600", text(&program)]);
    starts(&["/lib64/ld-linux-x86-64.so.2", text(&program)]);
    // Here only the program's own code asks for static TLS.
    let dynamic = library("shared", 1 << 16, "global-dynamic");
    starts(&[text(&linked(&[&dynamic], &["-DIMPORTED=shared"]))]);
    // A library that does not need it gets none, which would come out of every thread's stack.
    let job = mpiexec(1).args(["env", &format!("LD_PRELOAD={}", dynamic.display()), "printenv"]);
    assert_eq!(job.succeeds().count("optional_static_tls"), 0);
}

#[test]
fn jemalloc_and_the_sanitizers_start_whether_linked_or_preloaded() {
    let slight = library("slight", 8, "global-dynamic");
    let plain = linked(&[&slight], &[]);
    for (file, flag) in [
        ("libjemalloc.so.2", "-l:libjemalloc.so.2"),
        ("libasan.so", "-fsanitize=address"),
        ("liblsan.so", "-fsanitize=leak"),
        ("libtsan.so", "-fsanitize=thread"),
    ] {
        // ThreadSanitizer cannot cope with all the addresses that a recent kernel may pick.
        let launch = ["setarch", "-R", "env"];
        starts(&[&launch[..], &[text(&linked(&[&slight], &[flag]))]].concat());
        let path = Run::new("cc").arg(format!("-print-file-name={file}")).succeeds().stdout;
        starts(&[&launch[..], &[&format!("LD_PRELOAD={}", path.trim()), text(&plain)]].concat());
    }
}

/// The leak check crashes on a block that starts 16 bytes into a page, which only some runs would show.
#[test]
fn every_components_thread_local_block_is_aligned_beyond_16_bytes() {
    let folder = std::fs::read_dir(Tree::staged().prefix.join("lib/tutti")).unwrap();
    let files = folder.map(|entry| entry.unwrap().path());
    let components: Vec<_> = files.filter(|it| text(it).contains("/mca_")).collect();
    let headers = Run::new("readelf").arg("-lW").args(&components).succeeds().stdout;
    let blocks = headers.lines().filter(|line| line.trim_start().starts_with("TLS "));
    let alignments: Vec<_> = blocks.filter_map(|line| line.split_whitespace().last()).collect();
    assert_eq!(alignments, vec!["0x20"; components.len()]);
}

#[test]
fn a_dlopen_that_fails_returns_and_a_later_one_works() {
    let shared = |compiler: Run| built(compiler.args(["-shared", "-fPIC"]));
    let plugin = |libraries: &[&Path]| {
        let compiler = Run::new("cc").args(["-xc", "/dev/null", "-xnone", "-Wl,--no-as-needed"]);
        shared(compiler.args(libraries))
    };
    let ours = Tree::staged().prefix.join("lib/libmpi_abi.so");
    let foreign = shared(Run::new("cc").arg(source("interfaces/stranger.c")));
    let missing = plugin(&[]);
    let [broken, stray] = [&ours, &foreign].map(|mpi| plugin(&[mpi, &missing]));
    std::fs::remove_file(missing).unwrap();
    let whole = plugin(&[&ours]);
    let late = built(Run::new("cc").arg(source("interfaces/late.c")));
    let job =
        mpiexec(2).arg("--explain").arg(late).args([&broken, &stray, &broken, &whole, &whole]);
    let finished = job.succeeds().says(&["for 2 rank(s)"]);
    assert_eq!(finished.stdout.lines().filter(|line| line.starts_with("no ")).count(), 2 * 3);
}
