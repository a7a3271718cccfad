//! The files in `cases/`: the kinds of file, and of mistake, that sites have.

mod site;

use mca_params::{Error, Layer, Notice, Registry, Severity, Source, file};
use std::path::{Path, PathBuf};

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(name)
}

fn load(name: &str) -> Result<(Registry, Vec<Notice>), Error> {
    site::with_file(name, &std::fs::read(path(name)).unwrap())
}

/// Asserts that the file sets just these names, to these values, on these lines.
#[track_caller]
fn sets(name: &str, expected: &[(&str, &str, usize)]) -> Vec<Notice> {
    let (registry, notices) = load(name).unwrap();
    let mut found: Vec<_> = (registry.params().iter())
        .filter_map(|param| match param.source {
            Source::File { line, .. } => Some((&*param.name, &*param.value, line)),
            _ => None,
        })
        .collect();
    found.sort_by_key(|&(name, _, line)| (line, name));
    assert_eq!(found, expected);
    assert!(notices.iter().all(|notice| notice.severity < Severity::Mistake));
    notices
}

#[track_caller]
fn is_refused(name: &str, line: usize, phrases: &[&str]) {
    let message = load(name).unwrap_err().to_string();
    assert!(
        message.starts_with(&format!("{name}:{line}: ")) && !message.contains('\n'),
        "{message}"
    );
    for phrase in phrases {
        assert!(message.contains(phrase), "no {phrase:?} in {message}");
    }
}

const INTERFACES: &str = "btl_tcp_if_include";

#[test]
fn comments_of_three_kinds() {
    sets(
        "01-site.conf",
        &[(INTERFACES, "10.20.0.0/16,ib0", 8), ("pml", "ob1", 9), ("btl", "^openib,ugni", 10)],
    );
}

#[test]
fn the_last_line_wins() {
    sets(
        "02-appended.conf",
        &[("pml", "^ucx", 2), ("btl", "self,sm,tcp", 5), (INTERFACES, "eth1", 6)],
    );
}

#[test]
fn shell_habits() {
    sets(
        "03-quotes-comments.conf",
        &[
            ("btl", "self,sm,tcp", 1),
            ("pml", "ob1", 2),
            (INTERFACES, "bond0", 3),
            ("btl_ugni_smsg_max_credits", "64", 4),
        ],
    );
}

#[test]
fn files_from_windows() {
    sets(
        "04-bom-crlf.conf",
        &[
            ("btl", "self,tcp", 1),
            (INTERFACES, "eth0", 4),
            ("btl_openib_use_message_coalescing", "true", 5),
        ],
    );
    sets("05-utf16.conf", &[("pml", "ob1", 1), ("btl", "self,sm", 2)]);
}

#[test]
fn numbers() {
    sets(
        "06-numbers.conf",
        &[
            ("btl_ugni_fma_limit", "4096", 1),
            ("btl_ugni_get_limit", "2097152", 2),
            ("btl_ugni_smsg_limit", "2048", 3),
            ("btl_ugni_max_mem_reg", "-1", 4),
            ("btl_openib_eager_limit", "32768", 5),
            ("btl_openib_mtu", "4k", 6),
            ("btl_openib_use_message_coalescing", "true", 7),
        ],
    );
}

#[test]
fn a_site_file_from_open_mpi_4() {
    let notices = sets(
        "07-fabric.conf",
        &[
            ("btl", "self,sm,openib", 1),
            ("btl_openib_if_include", "mlx5_0:1,mlx5_1:1", 3),
            ("btl_openib_receive_queues", "P,128,256,192,128:S,12288,512:S,65536,256,192,32", 4),
            ("btl_openib_ib_timeout", "22", 5),
        ],
    );
    assert!(matches!(&notices[..], [only] if only.message.starts_with("btl_openib_allow_ib ")));
}

#[test]
fn a_tune_file() {
    sets(
        "08-job.tune",
        &[("pml", "ob1", 1), ("btl", "self,sm,tcp", 2), (INTERFACES, "192.168.8.0/24", 2)],
    );
    let exports = file::read(&path("08-job.tune"), Layer::Tune).unwrap().exports;
    let exports: Vec<_> =
        exports.iter().map(|(one, _)| (&*one.name, one.value.as_deref())).collect();
    assert_eq!(
        exports,
        [
            ("OMP_NUM_THREADS", Some("4")),
            ("PATH", None),
            ("RUN_LABEL", Some("warm start")),
            ("SOLVER_OPTS", Some("tol=1e-8"))
        ]
    );
}

#[test]
fn flat_dotted_and_nested_toml_agree() {
    let ugni = [
        ("btl_ugni_fma_limit", "4096", 2),
        ("btl_ugni_get_limit", "2097152", 3),
        ("btl_ugni_smsg_max_credits", "64", 4),
    ];
    sets("09-flat.toml", &[&[("btl", "self,sm,ugni", 1)], &ugni[..]].concat());
    sets("10-dotted.toml", &[&[("pml", "ob1", 1)], &ugni[..]].concat());
    sets("11-nested.toml", &[&ugni[..], &[(INTERFACES, "ipogif0,10.128.0.0/14", 7)]].concat());
}

#[test]
fn a_mistyped_name_gets_a_suggestion() {
    let (_, notices) = load("13-bad-typo.conf").unwrap();
    assert_eq!(notices[0].severity, Severity::Mistake);
    assert_eq!(
        notices[0].to_string(),
        "13-bad-typo.conf:2: there is no parameter btl_tcp_if_inlcude; did you mean btl_tcp_if_include?"
    );
}

#[test]
fn bad_values() {
    is_refused("12-bad-negation.conf", 2, &["btl", "self,^tcp,^openib", "once, at the front"]);
    is_refused("14-bad-range.conf", 2, &["btl_ugni_smsg_limit", "64k", "maximum is 16384"]);
    is_refused(
        "15-bad-number.conf",
        1,
        &["btl_ugni_get_limit", "1.5M", "whole number", "k, m or g"],
    );
    is_refused(
        "16-bad-free-list.conf",
        2,
        &["btl_ugni_eager_num = 256", "btl_ugni_eager_max = 128 (default)"],
    );
    is_refused(
        "18-bad-queues.conf",
        1,
        &[
            "btl_openib_receive_queues",
            "queue S,65536,128,192,64",
            "low mark 192 must be below the count 128",
        ],
    );
}

#[test]
fn bad_syntax() {
    is_refused("17-bad-export.conf", 2, &["btl_tcp_if_include = eth0"]);
    is_refused("19-bad-no-value.tune", 2, &["btl_tcp_if_include has no value"]);
    is_refused(
        "20-bad-value-and-table.toml",
        3,
        &["btl", "both a value and a table", "[btl_ugni]"],
    );
    is_refused("21-bad-unquoted.toml", 3, &["fma_limit", "needs quotes", "\"4k\""]);
}
