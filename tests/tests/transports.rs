//! What each transport promises, and that each of its parameters moves what it names.

use tutti_tests::{Fabric, Finished, Run, compile, mpiexec};

/// Two ranks, of which the first sends `count` messages of `bytes` with these settings.
fn traffic(settings: &[(&str, &str)], count: usize, bytes: usize, more: &[&str]) -> Finished {
    let job = settings.iter().fold(mpiexec(2), |job, (name, value)| job.mca(name, value));
    job.arg("--stats")
        .arg(compile("traffic.c"))
        .args([count.to_string(), bytes.to_string()])
        .args(more)
        .succeeds()
}

/// A counter for one message of `bytes`, and for one a byte longer.
fn across(bytes: usize, settings: &[(&str, &str)], counter: &str) -> [u64; 2] {
    [bytes, bytes + 1].map(|bytes| traffic(settings, 1, bytes, &[]).counter(counter))
}

/// A job whose waits neither yield nor sleep.
fn spinning() -> Run {
    mpiexec(2).mca("mpi_spin_time", "1000s").mca("mpi_awake_time", "1000s")
}

const TCP: (&str, &str) = ("btl", "self,tcp");

#[test]
fn short_messages_make_no_allocation_and_no_system_call() {
    let job = spinning().arg(compile("steady_state.c")).succeeds();
    assert_eq!(job.stdout, "0 allocations, 0 system calls\n".repeat(2));
}

#[test]
fn a_short_non_blocking_collective_allocates_nothing() {
    let job = spinning().arg(compile("steady_state.c")).arg("iallreduce").succeeds();
    assert_eq!(job.stdout, "iallreduce: 0 allocations\n".repeat(2));
}

#[test]
fn working_copies_do_not_come_as_fresh_pages_in_every_call() {
    let folder = tempfile::tempdir().unwrap();
    for call in ["send", "reduce", "file"] {
        let job =
            mpiexec(2).arg(compile("page_faults.c")).arg(folder.path().join("data")).arg(call);
        assert_eq!(job.succeeds().stdout, "few page faults\n".repeat(2), "{call}");
    }
}

#[test]
fn a_wait_spins_then_yields_then_sleeps_as_the_parameters_say() {
    let wait = |job: Run| job.arg(compile("waiting.c")).succeeds().stdout;
    assert_eq!(wait(spinning()), "yielded 0 slept 0\n");
    assert_eq!(wait(spinning().mca("mpi_yield_when_idle", 1)), "yielded 1 slept 0\n");
    assert_eq!(wait(mpiexec(2).mca("mpi_awake_time", "1000s")), "yielded 1 slept 0\n");
    assert_eq!(wait(mpiexec(2).mca("mpi_spin_time", "1000s")), "yielded 0 slept 1\n");
}

#[test]
fn eager_limits_and_piece_sizes_switch_at_the_very_byte() {
    for (btl, list) in [("sm", "self,sm"), ("tcp", "self,tcp")] {
        let (eager, piece) = (format!("btl_{btl}_eager_limit"), format!("btl_{btl}_max_send_size"));
        assert_eq!(across(777, &[("btl", list), (&eager, "777")], "pml_ob1_rendezvous"), [0, 1]);
        assert_eq!(
            across(777, &[("btl", list), (&piece, "777")], "pml_ob1_pieced_messages"),
            [0, 1]
        );
    }
}

#[test]
fn pieces_grow_with_the_message_between_two_limits() {
    let limits = [("btl_sm_min_send_size", "8k"), ("btl_sm_max_send_size", "32k")];
    assert_eq!(across(8192, &limits, "pml_ob1_pieced_messages"), [0, 1]);
    let pieces = |queue: &[_], kib: usize| {
        let by_send = [&limits, queue, &[("pml_ob1_rendezvous", "send")]].concat();
        traffic(&by_send, 1, kib << 10, &[]).counter("pml_ob1_data_packets")
    };
    assert_eq!([128, 256, 1024].map(|kib| pieces(&[("btl_sm_fbox_max", "0")], kib)), [8, 8, 32]);
    // A fast box takes up to four as one, in its ring or in a run of blocks.
    for blocks in ["0", "80"] {
        let fast_box = [("btl_sm_fbox_threshold", "0"), ("btl_sm_fbox_blocks", blocks)];
        assert_eq!([512, 1024, 2048].map(|kib| pieces(&fast_box, kib)), [16, 16, 16]);
    }
}

#[test]
fn messages_of_any_length_arrive_whole_however_the_blocks_are_dealt() {
    let program = compile("mixed_exchanges.c");
    for (piece, blocks, longest) in [("64k", 12, 150_000), ("1000", 12, 4000), ("4k", 3, 20_000)] {
        let job = mpiexec(2).mca("btl_sm_max_send_size", piece).mca("btl_sm_fbox_blocks", blocks);
        let job = job.mca("btl_sm_eager_limit", piece).mca("pml_ob1_rendezvous", "send");
        let job = job.arg("--stats").arg(&program).arg(longest.to_string()).succeeds();
        assert!(job.counter("btl_sm_block_bytes") > 0, "{job}");
    }
}

#[test]
fn only_the_first_message_of_a_burst_goes_in_pieces() {
    assert_eq!(traffic(&[], 5, 32 << 10, &["together"]).counter("pml_ob1_pieced_messages"), 1);
}

#[test]
fn a_message_goes_whole_if_its_receiver_could_not_start_sooner() {
    let pieced =
        |settings, way| traffic(settings, 1, 32 << 10, &[way]).counter("pml_ob1_pieced_messages");
    assert_eq!(["", "together", "sendrecv"].map(|way| pieced(&[], way)), [1, 1, 0]);
    let crowded = [("hwloc_base_cpu_list", "0")];
    assert_eq!(["", "together"].map(|way| pieced(&crowded, way)), [1, 0]);
    let by_messages = [("bcol", "basic")];
    assert_eq!(["bcast", "alltoall"].map(|way| pieced(&by_messages, way)), [1, 0]);
}

#[test]
fn the_eager_limit_of_self_decides_what_is_buffered() {
    let rendezvous = |limit| {
        let job = mpiexec(1).mca("btl_self_eager_limit", limit).arg("--stats");
        job.arg(compile("matching.c"))
            .args(["1", "5", "1000"])
            .succeeds()
            .counter("pml_ob1_rendezvous")
    };
    assert!(rendezvous("0") > rendezvous("1m"));
}

#[test]
fn a_single_copy_is_used_from_its_minimum_on_unless_it_is_turned_off() {
    let get = [("pml_ob1_rendezvous", "get"), ("btl_sm_single_copy_min", "300001")];
    assert_eq!(across(300_000, &get, "btl_sm_single_copy_bytes"), [0, 300_001]);
    let off = [get[0], get[1], ("btl_vader_single_copy_mechanism", "none")];
    assert_eq!(across(300_000, &off, "btl_sm_single_copy_bytes"), [0, 0]);
    let foreign = traffic(&[("btl_sm_single_copy_mechanism", "xpmem")], 1, 1, &[]);
    assert_eq!(foreign.stderr.lines().filter(|line| line.contains("xpmem")).count(), 1);
}

#[test]
fn a_message_is_split_from_its_minimum_on() {
    let split = [("pml_ob1_split_min", "300001")];
    for counter in ["pml_ob1_gets", "pml_ob1_puts"] {
        assert_eq!(across(300_000, &split, counter), [0, 1]);
    }
}

#[test]
fn sends_under_way_count_together_towards_the_minimum_for_a_split() {
    let split = [("pml_ob1_split_min", "300000"), ("pml_ob1_sender_patience", "0")];
    let puts = |way| traffic(&split, 5, 100_000, way).counter("pml_ob1_puts");
    assert_eq!([puts(&[]), puts(&["together"])], [0, 3]);
}

#[test]
fn blocks_run_out_in_a_stream_and_never_where_messages_are_answered() {
    let in_blocks = |count, more: &[&str]| {
        let settings = [("btl_sm_fbox_blocks", count), ("btl_sm_fbox_threshold", "0")];
        traffic(&settings, 50, 1000, more).counter("btl_sm_block_bytes") / 1000
    };
    assert_eq!(
        [in_blocks("3", &[]), in_blocks("1", &["echo"]), in_blocks("0", &["echo"])],
        [3, 100, 0]
    );
}

#[test]
fn long_messages_of_later_steps_stay_in_their_queues_and_so_need_no_buffer() {
    let folder = tempfile::tempdir().unwrap();
    let job = mpiexec(4).mca("btl_sm_fbox_threshold", 0).arg("--stats");
    let job = job.arg(compile("senders_ahead.c")).arg(folder.path()).succeeds();
    assert_eq!(job.counter("pml_ob1_spare_buffer_bytes"), 0, "{job}");
}

#[test]
fn long_data_goes_past_the_caches_for_a_reader_that_counts_as_far() {
    let streamed = |latency| {
        let lane = [("btl_sm_fbox_threshold", "0"), ("btl_sm_fbox_blocks", "1")];
        let settings = [("btl_sm_streaming_latency", latency), lane[0], lane[1]];
        traffic(&settings, 30, 16 << 10, &[]).counter("btl_sm_streamed_bytes")
    };
    // Blocks come first, however far the reader is. One piece's worth has room for three of these.
    assert_eq!(["0", "1000s"].map(streamed), [27 * (16 << 10), 0]);
    let crowded = [("hwloc_base_cpu_list", "0"), ("btl_sm_streaming_latency", "1ns")];
    assert_eq!(traffic(&crowded, 1000, 16 << 10, &[]).counter("btl_sm_streamed_bytes"), 0);
}

#[test]
fn a_long_message_is_received_past_the_caches_from_the_minimum_on() {
    let settings = [("pml_ob1_streaming_min", "300001"), ("pml_ob1_rendezvous", "send")];
    assert_eq!(across(300_000, &settings, "pml_ob1_streamed_bytes"), [0, 300_001]);
}

#[test]
fn a_long_message_goes_last_piece_first_up_to_the_maximum_unless_it_is_streamed() {
    let backwards = |setting| {
        across(300_000, &[setting, ("pml_ob1_rendezvous", "send")], "pml_ob1_backward_bytes")
    };
    assert_eq!(backwards(("pml_ob1_backwards_max", "300000")), [300_000, 0]);
    assert_eq!(backwards(("pml_ob1_streaming_min", "300001")), [300_000, 0]);
}

#[test]
fn the_tail_of_a_long_send_is_kept_only_by_a_receive_that_is_waiting_and_has_room() {
    let job = mpiexec(2).arg("--stats").arg(compile("tails.c")).succeeds();
    assert_eq!(job.counter("pml_ob1_tails"), 4, "{job}");
}

#[test]
fn a_sender_takes_a_queue_of_its_own_after_the_threshold_if_one_is_left() {
    let shared = |setting| traffic(&[setting], 100, 8, &[]).counter("btl_sm_shared_sends");
    // Besides the hundred, one message goes each way. A rank that waits long adds a ping and its answer.
    assert!((30 + 1..=30 + 3).contains(&shared(("btl_sm_fbox_threshold", "30"))));
    assert!((100 + 2..=100 + 6).contains(&shared(("btl_sm_fbox_max", "0"))));
}

#[test]
fn a_busy_fast_box_grows_only_where_that_leaves_most_of_the_budget() {
    let made = |budget| {
        let run = traffic(&[("mpi_shared_memory_budget", budget)], 100, 60_000, &[]);
        run.counter("btl_sm_fast_boxes_made")
    };
    // With 12m, each has the share of one of 64 ranks. With 9m, it has about what 16 small boxes leave of that.
    assert_eq!([made("9m"), made("12m")], [1, 2]);
}

#[test]
fn a_sender_stalls_when_slots_or_ring_are_full() {
    let stalls = |settings: &[_]| traffic(settings, 100, 1000, &["late"]).counter("btl_sm_stalls");
    assert_eq!(stalls(&[]), 0);
    assert!(stalls(&[("btl_sm_ring_slots", "8")]) > 0);
    assert!(stalls(&[("btl_sm_ring_size", "4k")]) > 0);
}

#[test]
fn spare_buffers_save_allocations() {
    let allocations = |spare| {
        let job = mpiexec(1).mca("pml_ob1_spare_bytes", spare).arg("--stats");
        job.arg(compile("matching.c"))
            .args(["1", "50", "100"])
            .succeeds()
            .counter("pml_ob1_buffer_allocations")
    };
    assert!(allocations("0") > 2 * allocations("1m"));
}

#[test]
fn messages_and_collectives_end_while_their_other_rank_is_away() {
    for fabric in [Fabric::Host, Fabric::Tcp, Fabric::Ucx("self,tcp")] {
        let folder = tempfile::tempdir().unwrap();
        let job = fabric.mpiexec(2).arg("--stats").arg(compile("sender_away.c")).arg(folder.path());
        let run = job.limit_seconds(60).succeeds();
        assert!(fabric != Fabric::Host || run.counter("btl_sm_single_copy_bytes") > 0, "{run}");
    }
}

#[test]
fn tcp_gathers_bursts_up_to_either_limit() {
    for (coalesce, cork) in [("100", "0"), ("0", "100")] {
        let settings = [TCP, ("btl_tcp_coalesce_limit", coalesce), ("btl_tcp_cork_limit", cork)];
        let gathered = |bytes| traffic(&settings, 2000, bytes, &[]).counter("btl_tcp_coalesced");
        assert!(gathered(100) > 0);
        assert_eq!(gathered(101), 0);
    }
}

#[test]
fn tcp_makes_as_many_links_and_such_buffers_as_it_is_told() {
    let settings = [
        TCP,
        ("btl_tcp_links", "3"),
        ("btl_tcp_sndbuf", "50000"),
        ("btl_tcp_rcvbuf", "60000"),
        ("btl_base_verbose", "10"),
    ];
    let job = traffic(&settings, 20, 1 << 20, &[]);
    // The kernel doubles what it is given, and both ends count a connection.
    assert_eq!(job.count("buffers of 100000 and 120000 bytes"), 2 * 3, "{job}");
    assert!(job.counter("btl_tcp_rail_bytes") > 0);
}

#[test]
fn tcp_asks_the_kernel_for_the_congestion_control_that_is_named() {
    traffic(&[TCP, ("btl_tcp_congestion", "reno")], 20, 100, &[]);
    let job = mpiexec(2).mca("btl", "self,tcp").mca("btl_tcp_congestion", "absent");
    job.arg(compile("ring.c")).fails().says(&["is absent", "tcp_allowed_congestion_control"]);
}

#[test]
fn tcp_drops_strangers_and_keeps_to_its_ports() {
    let job = mpiexec(2).mca("btl", "self,tcp").mca("btl_tcp_handshake_timeout", "100ms");
    let job = job.mca("btl_tcp_port_min_v4", 21000).mca("btl_tcp_port_range_v4", 100);
    let job = job
        .arg("--stats")
        .arg(compile("strangers.c"))
        .limit_seconds(9)
        .succeeds()
        .says(&["port 210"]);
    assert_eq!(job.counter("btl_tcp_strangers"), 5);
}

#[test]
fn tcp_says_when_its_ports_or_interfaces_run_out() {
    let tcp = |settings: &[(&str, &str)]| {
        let job = settings
            .iter()
            .fold(mpiexec(2).mca("btl", "self,tcp"), |job, (name, value)| job.mca(name, value));
        job.arg(compile("traffic.c")).args(["1", "1"]).fails()
    };
    tcp(&[("btl_tcp_port_min_v4", "21100"), ("btl_tcp_port_range_v4", "1")])
        .says(&["21100", "btl_tcp_port_range_v4"]);
    tcp(&[("btl_tcp_if_include", "nosuch0")])
        .says(&["nosuch0 leaves no interface", "lo (127.0.0.1/8)"]);
}

#[test]
fn a_job_on_one_host_opens_no_port() {
    let job = traffic(&[("btl", "self,sm,tcp"), ("btl_base_verbose", "100")], 1, 1, &[]);
    assert_eq!(job.says(&["left out tcp"]).count("listening"), 0);
}

#[test]
fn openib_steps_aside_where_it_has_no_port_and_says_why_if_named() {
    let portless = [("btl_openib_if_include", "absent0"), ("btl", "^sm")];
    let job = traffic(&portless, 1, 8, &[]);
    assert_eq!(job.count("openib"), 0, "{job}");
    let named = mpiexec(2).mca(portless[0].0, portless[0].1).mca("btl", "self,openib");
    let reason = if std::path::Path::new("/dev/infiniband").exists() {
        "no port"
    } else {
        "/dev/infiniband"
    };
    named.arg(compile("traffic.c")).args(["1", "8"]).fails().says(&["openib", reason]);
}
