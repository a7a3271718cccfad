//! btl-ugni, on the software model of its library.

use tutti_tests::{Fabric, Finished, Run, Tree, Ugni, compile, tool};

/// A job whose settings are given as `name=value`: the model's in capitals, the rest the BTL's.
fn job(ranks: usize, settings: &str) -> Run {
    let settings = settings.split_whitespace().map(|setting| setting.split_once('=').unwrap());
    settings.fold(Fabric::Ugni(Ugni::Usual).mpiexec(ranks).arg("--stats"), |job, (name, value)| {
        match name.starts_with(char::is_uppercase) {
            true => job.env(&format!("UGNI_MODEL_{name}"), value),
            false => job.mca(&format!("btl_ugni_{name}"), value),
        }
    })
}

fn traffic(settings: &str, arguments: &str) -> Run {
    job(2, settings).arg(compile("traffic.c")).args(arguments.split(' '))
}

fn counter(job: &Finished, name: &str) -> u64 {
    job.counter(&format!("btl_ugni_{name}"))
}

/// A counter for one message of `bytes`, and for one that is `step` longer.
fn across(settings: &str, bytes: usize, step: usize, name: &str) -> [u64; 2] {
    [bytes, bytes + step]
        .map(|bytes| traffic(settings, &format!("1 {bytes}")).succeeds().counter(name))
}

/// A counter after rank 0 has sent `count` messages of `bytes` to a rank that is away.
fn piled_up(settings: &str, count: usize, bytes: usize, name: &str) -> u64 {
    counter(&traffic(settings, &format!("{count} {bytes} late")).succeeds(), name)
}

#[test]
fn it_passes_the_check_and_matches_as_usual_cramped_and_with_faults() {
    for variant in [Ugni::Usual, Ugni::Cramped, Ugni::Faulty] {
        let library = Tree::staged().prefix.join("lib/tutti/mca_btl_ugni.so");
        variant.settings(tool("tutti")).args(["component", "check"]).arg(library).succeeds();
        let job = Fabric::Ugni(variant).mpiexec(4).arg("--stats").arg(compile("matching.c"));
        let job = job.args(["1", "20", "44", "1004", "8172", "30000"]).succeeds();
        let exercised = match variant {
            Ugni::Usual => "smsg_sends gets puts bte_posts registrations connections",
            Ugni::Cramped => {
                "eager_sends credit_stalls remote_cq_overruns deferred registration_failures"
            }
            Ugni::Faulty => "rdma_retries fma_posts",
        };
        exercised
            .split(' ')
            .for_each(|name| assert!(counter(&job, name) > 0, "no {name} in {job}"));
        assert_eq!(job.counter("pml_ob1_reordered") > 0, variant != Ugni::Usual, "{job}");
    }
}

#[test]
fn each_limit_switches_at_the_very_byte() {
    assert_eq!(across("smsg_limit=500", 480, 1, "btl_ugni_eager_sends"), [0, 1]);
    assert_eq!(across("eager_limit=9000", 8172, 1, "btl_ugni_eager_sends"), [0, 1]);
    assert_eq!(across("eager_limit=500", 480, 1, "pml_ob1_rendezvous"), [0, 1]);
    assert_eq!(across("eager_limit=500 fma_limit=2001", 2001, 1, "btl_ugni_bte_posts"), [0, 1]);
    assert_eq!(across("eager_limit=500 fma_limit=-1", 1024, 1, "btl_ugni_fma_posts"), [1, 0]);
    assert_eq!(across("get_limit=20000", 20000, 4, "btl_ugni_gets"), [1, 0]);
    // A length that is no multiple of four cannot be got.
    assert_eq!(across("", 20000, 1, "btl_ugni_puts"), [0, 1]);
}

#[test]
fn credits_run_out_at_the_very_count() {
    // One credit goes on the first message, which is not enough for any to be given back.
    let stalls = |count| piled_up("smsg_max_credits=10", count, 8, "credit_stalls");
    assert!(stalls(8) == 0 && stalls(10) > 0);
}

#[test]
fn lists_start_grow_and_stop_as_they_are_told() {
    // Each rank makes its first fragments; only rank 0 needs more, for what finds no credit.
    let fragments = |settings, count| {
        piled_up(&format!("smsg_max_credits=1 {settings}"), count, 8, "smsg_fragments")
    };
    assert_eq!(fragments("free_list_num=30", 20), 30 + 30);
    assert_eq!(fragments("free_list_num=5 free_list_inc=100", 20), 105 + 5);
    assert_eq!(fragments("free_list_num=5 free_list_inc=100 free_list_max=7", 20), 7 + 5);

    let buffers = |settings| {
        let job = traffic(&format!("smsg_limit=64 {settings}"), "20 1000 late").succeeds();
        counter(&job, "eager_buffers")
    };
    // The receiver, once it is back, needs as many as the sender has filled.
    assert_eq!(buffers("eager_num=25"), 2 * 25);
    assert_eq!(buffers("eager_num=3 eager_inc=50"), 2 * 53);
    assert_eq!(buffers("eager_num=3 eager_inc=50 eager_max=4"), 2 * 4);
}

#[test]
fn queues_fill_at_the_very_count() {
    let overruns = |count| piled_up("remote_cq_size=10", count, 8, "remote_cq_overruns");
    // The goodbye may come before the rest is read, too.
    assert!(overruns(9) == 0 && overruns(11) > 0);
    let stalls = |count| piled_up("local_cq_size=10", count, 8, "local_cq_stalls");
    assert!(stalls(9) == 0 && stalls(11) > 0);
}

#[test]
fn registrations_are_cached_and_stop_at_the_very_count() {
    // Each rank's block of mailboxes is one.
    let run = |settings| traffic(settings, "5 200000").succeeds();
    let (enough, too_few) = (run("max_mem_reg=2"), run("max_mem_reg=1"));
    assert_eq!(
        ["registrations", "cache_hits", "gets"].map(|name| counter(&enough, name)),
        [2, 8, 5]
    );
    assert_eq!(
        ["registrations", "registration_failures"].map(|name| counter(&too_few, name)),
        [0, 5]
    );
    assert_eq!(counter(&run("REGISTRATIONS=3"), "registrations"), 0);
    assert_eq!(counter(&run("REGISTRATIONS=4"), "registrations"), 2);
}

#[test]
fn retries_run_out_at_the_very_count_with_an_error_that_names_the_peer() {
    let job = traffic("rdma_max_retries=5 FAIL_POSTS=4", "1 20000").succeeds();
    assert_eq!(counter(&job, "rdma_retries"), 4);
    traffic("rdma_max_retries=5 FAIL_POSTS=5", "1 20000")
        .fails()
        .says(&["lost rank 0", "btl_ugni_rdma_max_retries = 5"]);
    traffic("smsg_max_retries=5 FAIL_MESSAGES=5", "1 8").succeeds();
    traffic("smsg_max_retries=5 FAIL_MESSAGES=6", "1 8")
        .fails()
        .says(&["lost rank 1", "btl_ugni_smsg_max_retries = 5"]);
}

#[test]
fn a_program_may_handle_the_error_when_retries_run_out() {
    for (settings, bytes, name) in [
        ("rdma_max_retries=2 FAIL_POSTS=2", "20000", "btl_ugni_rdma_max_retries"),
        ("smsg_max_retries=2 FAIL_MESSAGES=3", "8", "btl_ugni_smsg_max_retries"),
    ] {
        let job = job(2, settings).arg(compile("rdma/lost_peer.c")).arg(bytes).fails();
        job.returned_an_error(&["lost rank", name]);
    }
}

#[test]
fn without_its_library_it_steps_aside_or_says_what_is_missing() {
    let run = |btl| {
        Fabric::Host
            .mpiexec(2)
            .mca("btl", btl)
            .arg("--explain")
            .arg(compile("traffic.c"))
            .args(["1", "1"])
    };
    run("^sm").succeeds().says(&["tcp to rank 1", "not ugni", "libugni.so.0"]);
    run("self,ugni").fails().says(&["libugni.so.0"]);
    tool("tutti").arg("info").succeeds().says(&["software model, not on hardware"]);
    traffic("smsg_limit=63", "1 1").fails().says(&["btl_ugni_smsg_limit is 63", "at least 64"]);
}

#[test]
fn the_cookie_comes_from_either_launcher() {
    let with = |variable, value| traffic("COOKIE=77", "1 8").env(variable, value);
    with("CRAY_COOKIES", "77,78").succeeds();
    with("PMI_GNI_COOKIE", "77:78").env("CRAY_COOKIES", "5").succeeds();
    traffic("COOKIE=77", "1 8").fails().says(&["cookie 0", "CRAY_COOKIES"]);
}

#[test]
fn a_datagram_that_times_out_is_posted_again_and_one_that_fails_is_an_error() {
    traffic("DATAGRAM_TIMEOUTS=3", "5 8").succeeds();
    let job = job(2, "FAIL_DATAGRAMS=1").arg(compile("rdma/lost_peer.c")).arg("8");
    job.fails().returned_an_error(&["lost rank", "the datagram to connect to it failed"]);
}

#[test]
fn a_fabric_that_carries_nothing_gives_way_to_tcp_with_one_warning() {
    let run = |settings| {
        let job = job(4, settings).mca("btl", "self,ugni,tcp").mca("mpi_fabric_timeout", "2s");
        job.arg(compile("ring.c")).succeeds()
    };
    let sound = run("");
    assert!(
        sound.count("falls back") == 0 && sound.counter("btl_tcp_messages_sent") == 0,
        "{sound}"
    );
    for fault in ["FAIL_DATAGRAMS=1", "FAULT_RATE=1", "DATAGRAM_TIMEOUTS=1000000000"] {
        let job = run(fault).says(&["btl ugni brought no answer from rank 1"]);
        assert!(job.count("falls back") == 1 && job.counter("btl_tcp_messages_sent") > 0, "{job}");
    }
}
