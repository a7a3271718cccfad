//! `tutti tune`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, thread};
use tutti_tests::tool;

#[test]
fn it_writes_a_valid_file_and_replaces_none_unasked_and_refuses_a_busy_machine() {
    let folder = tempfile::tempdir().unwrap();
    let tutti = |words: &[&str]| tool("tutti").args(words).in_folder(folder.path());
    tutti(&["tune", "--output", "no/such/folder.conf"]).fails().says(&["cannot write"]);
    let (is_busy, cores) = (AtomicBool::new(true), thread::available_parallelism().unwrap().get());
    let on_a_busy_machine = thread::scope(|scope| {
        (0..2 * cores).for_each(|_| {
            _ = scope.spawn(|| {
                while is_busy.load(Relaxed) {
                    std::hint::spin_loop()
                }
            })
        });
        let finished = scope.spawn(|| tutti(&["tune"]).fails()).join();
        is_busy.store(false, Relaxed);
        finished.unwrap()
    });
    on_a_busy_machine.says(&["too busy to measure", "idle"]);
    tutti(&["tune"]).succeeds().says(&["mca-params.d"]);
    let text = fs::read_to_string(folder.path().join("tuned.conf")).unwrap();
    let names = ["pml_ob1_rendezvous", "bcol_sm_chunk", "bcol_basic_rules"];
    assert!(names.iter().all(|name| text.contains(name)), "{text}");
    tutti(&["config", "check", "tuned.conf"]).succeeds();
    tutti(&["tune"]).fails().says(&["--force"]);
    assert_eq!(fs::read_to_string(folder.path().join("tuned.conf")).unwrap(), text);
}
