//! Senders that run ahead of their receivers: memory is bounded, and nothing awaited is held back.

use std::path::PathBuf;
use std::sync::LazyLock;
use tutti_tests::{Fabric, Finished, compile};

static BACKLOG: LazyLock<PathBuf> = LazyLock::new(|| compile("trouble/backlog.c"));

/// Sizes of sockets' buffers. Where both ranks send, a request to pause waits behind what those hold,
/// which some kernels let grow to 36 MiB.
const KERNELS_CHOICE: &str = "0";
const SMALL: &str = "128k";

/// With a limit of 8 MiB, over transports that keep order and one that does not.
fn runs(arguments: &str, patience: &str, sockets: &str) -> [Finished; 3] {
    [Fabric::Host, Fabric::Tcp, Fabric::Chaos].map(|fabric| {
        let job = fabric.mpiexec(3).arg("--stats").mca("pml_ob1_unexpected_limit", "8m");
        // Packet numbers wrap within each run.
        let job = job.mca("pml_ob1_first_packet_number", (1 << 24) - 100);
        let job = job.mca("btl_tcp_sndbuf", sockets).mca("btl_tcp_rcvbuf", sockets);
        let job = job.mca("pml_ob1_unexpected_patience", patience);
        job.arg(&*BACKLOG).args(arguments.split(' ')).succeeds()
    })
}

/// The peak memory of the receiver and of the sender.
fn mebibytes(run: &Finished) -> [u32; 2] {
    let lines = run.sorted_lines();
    [0, 1].map(|rank| lines[rank].split_once(' ').unwrap().1.parse().unwrap())
}

fn has_warned(run: &Finished) -> bool {
    run.count("so it is taking more") > 0
}

#[test]
fn a_receiver_that_computes_or_waits_for_another_rank_holds_its_sender_back() {
    for arguments in ["computes 8000 16000 2", "third 8000 16000 2"] {
        for run in runs(arguments, "600ms", KERNELS_CHOICE) {
            assert!(mebibytes(&run)[0] < 50 && !has_warned(&run), "{run}");
        }
    }
}

#[test]
fn an_awaited_message_passes_those_whose_payloads_are_held_back() {
    for arguments in ["behind 20000 4000 0", "behind 60000 8 0", "behind 60000 0 0"] {
        for run in runs(arguments, "1h", KERNELS_CHOICE) {
            assert!(run.counter("pml_ob1_pauses") > 0 && mebibytes(&run)[0] < 50, "{run}");
        }
    }
}

#[test]
fn ranks_that_both_run_ahead_hold_each_other_back() {
    for run in runs("crossed 20000 4000 0", "1h", SMALL) {
        assert!(mebibytes(&run).iter().all(|&peak| peak < 50), "{run}");
    }
}

#[test]
fn a_rank_that_only_sends_hears_of_a_pause_from_behind_other_packets() {
    let job = Fabric::Chaos
        .mpiexec(3)
        .mca("pml_ob1_unexpected_limit", "8m")
        .mca("pml_ob1_unexpected_patience", "1h");
    let run = job.arg(&*BACKLOG).args(["crossed", "20000", "4000", "1"]).succeeds();
    assert!(mebibytes(&run).iter().all(|&peak| peak < 50), "{run}");
}

#[test]
fn sends_that_the_program_has_let_go_of_do_not_fill_their_sender() {
    for arguments in ["freed 1000000 8 2", "automatic 8000 32000 2"] {
        let job = Fabric::Host.mpiexec(3).arg(&*BACKLOG).args(arguments.split(' '));
        let run = job.succeeds();
        assert!(mebibytes(&run)[1] < 120, "{run}");
    }
}

#[test]
fn a_program_that_relies_on_buffering_goes_on_with_a_warning() {
    for arguments in ["mutual 3000 10000 0", "barrier 3000 10000 0"] {
        for run in runs(arguments, "20ms", SMALL) {
            assert!(has_warned(&run), "{run}");
        }
    }
}
