//! The ways that one-sided accesses take. The `window_*` programs of `cases.rs` check what they do.

use tutti_tests::{Fabric, Finished, Ugni, compile};

const PROGRAMS: [(&str, usize); 4] =
    [("accesses", 3), ("atomics", 4), ("progress", 3), ("streams", 2)];
const MODEL: Fabric = Fabric::Ugni(Ugni::Usual);

fn window_program(fabric: Fabric, (name, ranks): (&str, usize)) -> Finished {
    fabric
        .mpiexec(ranks)
        .arg("--stats")
        .arg(compile(&format!("library/window_{name}.c")))
        .succeeds()
}

fn updates(count: usize, way: &str) -> Finished {
    let job = MODEL.mpiexec(2).arg("--stats").arg(compile("rdma/updates.c"));
    job.args([&count.to_string(), way]).succeeds()
}

/// What ten more rounds add to some counters.
fn cost<const N: usize>(way: &str, counters: [&str; N]) -> [u64; N] {
    let (few, more) = (updates(5, way), updates(15, way));
    counters.map(|name| more.counter(name) - few.counter(name))
}

#[test]
fn windows_work_over_tcp() {
    PROGRAMS.into_iter().for_each(|program| _ = window_program(Fabric::Tcp, program));
}

#[test]
fn windows_work_with_origins_on_the_targets_host_and_on_others() {
    PROGRAMS.into_iter().for_each(|program| _ = window_program(Fabric::Cluster, program));
}

#[test]
fn windows_work_by_the_rdma_and_atomics_of_the_model_and_of_ucx() {
    let [accesses, atomics, ..] = PROGRAMS.map(|program| window_program(MODEL, program));
    assert!(
        accesses.counter("pml_ob1_window_puts") > 0 && accesses.counter("pml_ob1_window_gets") > 0
    );
    assert!(atomics.counter("pml_ob1_window_atomics") > 0, "{atomics}");
    let [accesses, ..] = PROGRAMS.map(|program| window_program(Fabric::Ucx("self,tcp"), program));
    assert!(accesses.counter("pml_ucx_accesses") > 0, "{accesses}");
}

#[test]
fn a_short_locked_update_is_one_message_each_way() {
    assert_eq!(cost("locked", ["btl_ugni_smsg_sends", "btl_ugni_fma_posts"]), [20, 0]);
}

#[test]
fn puts_gets_and_atomics_send_no_message_where_there_is_rdma() {
    let counters = ["btl_ugni_smsg_sends", "pml_ob1_window_atomics", "btl_ugni_fma_posts"];
    assert_eq!(cost("fetched", counters), [0, 10, 10]);
    let counters =
        ["btl_ugni_smsg_sends", "btl_ugni_puts", "btl_ugni_gets", "btl_ugni_registrations"];
    assert_eq!(cost("moved", counters), [0, 20, 20, 0]);
}
