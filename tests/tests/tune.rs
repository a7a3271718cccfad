//! `tutti tune`.

use std::fs;
use tutti_tests::tool;

#[test]
fn it_writes_a_valid_file_and_replaces_none_unasked() {
    let folder = tempfile::tempdir().unwrap();
    let tutti = |words: &[&str]| tool("tutti").args(words).in_folder(folder.path());
    tutti(&["tune", "--output", "no/such/folder.conf"]).fails().says(&["cannot write"]);
    tutti(&["tune"]).succeeds().says(&["mca-params.d"]);
    let text = fs::read_to_string(folder.path().join("tuned.conf")).unwrap();
    assert!(text.contains("pml_ob1_rendezvous") && text.contains("bcol_sm_chunk"), "{text}");
    tutti(&["config", "check", "tuned.conf"]).succeeds();
    tutti(&["tune"]).fails().says(&["--force"]);
    assert_eq!(fs::read_to_string(folder.path().join("tuned.conf")).unwrap(), text);
}
