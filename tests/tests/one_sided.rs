//! The ways that one-sided accesses take. The `window_*` programs of `cases.rs` check what they do.

use tutti_tests::{Fabric, Finished, Ugni, compile, per_round};

const PROGRAMS: [(&str, usize); 5] =
    [("accesses", 3), ("atomics", 4), ("progress", 3), ("streams", 2), ("locks", 4)];
const MODEL: Fabric = Fabric::Ugni(Ugni::Usual);

fn window_program(fabric: Fabric, (name, ranks): (&str, usize)) -> Finished {
    fabric
        .mpiexec(ranks)
        .arg("--stats")
        .arg(compile(&format!("library/window_{name}.c")))
        .succeeds()
}

/// What an update of one `way` adds to some counters.
fn cost<const N: usize>(way: &str, counters: [&str; N]) -> [u64; N] {
    per_round(200, counters, |count| {
        let job = MODEL.mpiexec(2).arg("--stats").arg(compile("rdma/updates.c"));
        job.args([&count.to_string(), way]).succeeds()
    })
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

/// From 17 ranks on, `MPI_Win_lock_all` takes no locks while nobody uses exclusive ones.
#[test]
fn locks_hold_in_a_large_window() {
    for fabric in [Fabric::Host, Fabric::Cluster] {
        fabric.mpiexec(18).arg(compile("library/window_locks.c")).arg("18").succeeds();
    }
}

#[test]
fn locking_all_of_a_large_window_costs_no_message_for_each_rank() {
    let sends = per_round(3000, ["btl_ugni_smsg_sends"], |count| {
        let job = MODEL.mpiexec(18).arg("--stats").arg(compile("rdma/lock_all.c"));
        job.arg(count.to_string()).succeeds()
    });
    // An entry in rank 0's register for each lock and unlock, and its answer.
    assert_eq!(sends, [4]);
}

#[test]
fn memory_is_aligned_and_used_again_and_running_out_is_agreed_on() {
    [Fabric::Host, Fabric::Cluster]
        .into_iter()
        .for_each(|fabric| _ = window_program(fabric, ("memory", 3)));
}

#[test]
fn memory_stays_flat_however_long_an_epoch_or_scattered_a_type() {
    let fabrics = [Fabric::Host, Fabric::Tcp, Fabric::Ucx("self,tcp")];
    fabrics.into_iter().for_each(|fabric| _ = window_program(fabric, ("bounds", 2)));
}

#[test]
fn short_accesses_are_gathered_into_few_messages() {
    let program = compile("library/window_gathered.c");
    let job = Fabric::Host.mpiexec(2).arg("--stats").mca("btl_sm_fbox_max", 0).arg(&program);
    // Of 60,000 accesses.
    assert!(job.succeeds().counter("btl_sm_shared_sends") < 3000);
    for fabric in [Fabric::Tcp, MODEL] {
        fabric.mpiexec(2).arg(&program).succeeds();
    }
}

#[test]
fn a_short_locked_update_is_one_message_each_way() {
    assert_eq!(cost("locked", ["btl_ugni_smsg_sends", "btl_ugni_fma_posts"]), [2, 0]);
}

#[test]
fn puts_gets_and_atomics_send_no_message_where_there_is_rdma() {
    let counters = ["btl_ugni_smsg_sends", "pml_ob1_window_atomics", "btl_ugni_fma_posts"];
    assert_eq!(cost("fetched", counters), [0, 1, 1]);
    let counters =
        ["btl_ugni_smsg_sends", "btl_ugni_puts", "btl_ugni_gets", "btl_ugni_registrations"];
    assert_eq!(cost("moved", counters), [0, 2, 2, 0]);
}
