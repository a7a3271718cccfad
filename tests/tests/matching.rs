//! Point-to-point messages against a sequential reference, by every protocol and transport.

use tutti_tests::{Fabric, Finished, Run, compile, mpiexec};

/// Runs the reference test with lengths around `switches`.
fn matches(job: Run, seed: usize, switches: &[usize]) -> Finished {
    let job = job.arg("--stats").arg(compile("matching.c"));
    job.args([seed, 25].iter().chain(switches).map(usize::to_string)).succeeds()
}

/// Shared memory with every switch point low and every queue tiny.
fn cramped(ranks: usize) -> Run {
    let job = mpiexec(ranks).mca("btl_sm_ring_size", "4k").mca("btl_sm_ring_slots", 8);
    let job = job.mca("btl_sm_max_send_size", 256).mca("btl_sm_eager_limit", 1000);
    job.mca("btl_sm_single_copy_min", 9000)
        .mca("btl_sm_fbox_max", 2)
        .mca("btl_self_eager_limit", 1000)
}

const CRAMPED_SWITCHES: [usize; 4] = [40, 256, 1000, 9000];

#[test]
fn on_one_to_nine_ranks_with_the_default_switch_points() {
    for ranks in 1..=9 {
        matches(mpiexec(ranks), ranks, &[40, 4 << 10, 16 << 10, 64 << 10]);
    }
}

#[test]
fn on_one_to_nine_ranks_with_cramped_queues() {
    for ranks in 1..=9 {
        matches(cramped(ranks), 10 + ranks, &CRAMPED_SWITCHES);
    }
}

#[test]
fn with_long_pieces_written_past_the_caches() {
    let job = mpiexec(3).mca("btl_sm_streaming_latency", 0).mca("pml_ob1_streaming_min", 1);
    let job = matches(job.mca("pml_ob1_rendezvous", "send"), 19, &[4 << 10, 16 << 10, 64 << 10]);
    assert!(job.counter("pml_ob1_streamed_bytes") > 0);
}

#[test]
fn by_each_kind_of_rendezvous() {
    for (way, puts, gets) in
        [("send", false, false), ("put", true, false), ("get", false, true), ("split", true, true)]
    {
        let job = matches(
            cramped(3).mca("btl", "sm").mca("pml_ob1_rendezvous", way),
            20,
            &CRAMPED_SWITCHES,
        );
        assert_eq!(
            (job.counter("pml_ob1_puts") > 0, job.counter("pml_ob1_gets") > 0),
            (puts, gets),
            "{job}"
        );
    }
}

#[test]
fn where_the_kernel_refuses_cross_memory_attach() {
    for way in ["put", "get", "split"] {
        let job = cramped(3)
            .mca("pml_ob1_rendezvous", way)
            .arg("--stats")
            .arg(compile("forbid_attach.c"));
        let job = job.arg(compile("matching.c")).args(["30", "25", "9000"]).succeeds();
        assert_eq!(job.counter("btl_sm_single_copy_bytes"), 0);
        assert!(job.counter("pml_ob1_data_packets") > 0);
    }
}

#[test]
fn over_tcp() {
    let tcp = |ranks| mpiexec(ranks).mca("btl", "self,tcp");
    for ranks in [2, 3, 9] {
        matches(tcp(ranks), 40 + ranks, &[4 << 10, 16 << 10, 128 << 10]);
    }
    let narrow = tcp(4)
        .mca("btl_tcp_sndbuf", "8k")
        .mca("btl_tcp_links", 3)
        .mca("btl_tcp_eager_limit", 50_000);
    let job = matches(narrow.mca("btl_tcp_max_send_size", 20_000), 50, &[20_000, 50_000]);
    assert!(job.counter("btl_tcp_rail_bytes") > 0 && job.counter("btl_tcp_stalls") > 0, "{job}");
}

#[test]
fn ob1_delivers_the_start_of_a_truncated_message_in_a_host_and_over_tcp() {
    for fabric in [Fabric::Host, Fabric::Tcp] {
        fabric.mpiexec(2).arg(compile("truncated.c")).succeeds();
    }
}

#[test]
fn a_send_that_nothing_has_matched_can_be_cancelled() {
    for fabric in [Fabric::Host, Fabric::Tcp] {
        // Of the first three messages, the second has the last number before the wrap.
        let job = fabric.mpiexec(2).mca("pml_ob1_first_packet_number", (1 << 24) - 2);
        job.arg(compile("cancel_sends.c")).succeeds();
    }
}

#[test]
fn each_of_many_requests_that_look_alike_is_cancelled_by_itself() {
    for fabric in [Fabric::Host, Fabric::Tcp] {
        fabric.mpiexec(2).arg(compile("library/many_alike.c")).succeeds();
    }
}
