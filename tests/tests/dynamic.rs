//! Jobs that spawn others, and jobs that connect.

use rustix::process::{Signal, kill_process};
use std::thread;
use tutti_tests::{Fabric, Finished, Run, Tree, cluster, compile, eventually};

fn fate(fabric: Fabric, which: &str) -> Run {
    fabric.mpiexec(2).arg(compile("dynamic/fates.c")).arg(which).limit_seconds(60)
}

/// Runs a server and a client at once, with `more` for the client.
fn service(job: impl Fn(usize) -> Run + Sync, name: &str, more: &[&str]) -> [Finished; 2] {
    let (program, name) = (compile("dynamic/service.c"), format!("{name} {}", std::process::id()));
    thread::scope(|scope| {
        let server = scope.spawn(|| job(2).arg(&program).args(["serve", &name]).finish());
        let client = job(3).arg(&program).args(["call", &name]).args(more).finish();
        [server.join().unwrap(), client]
    })
}

#[test]
fn a_program_without_a_launcher_spawns() {
    Run::new(compile("library/spawn.c")).succeeds();
}

#[test]
fn jobs_that_are_spawned_on_one_host_need_no_network() {
    Fabric::Host.mpiexec(2).mca("btl", "self,sm").arg(compile("library/spawn.c")).succeeds();
}

#[test]
fn a_death_on_either_side_ends_both_jobs() {
    for fabric in [Fabric::Host, Fabric::Tcp] {
        let failed = fate(fabric, "child-dies").fails().says(&["spawned has failed", "signal 9"]);
        assert_eq!(failed.status.code(), Some(137));
        assert_eq!(fate(fabric, "parent-dies").fails().count("child on"), 0);
    }
}

#[test]
fn the_launcher_waits_for_a_child_that_has_disconnected_and_has_its_status() {
    fate(Fabric::Host, "child-lingers").succeeds().says(&["is done"]);
    assert_eq!(fate(Fabric::Host, "child-fails-late").fails().status.code(), Some(7));
}

#[test]
fn disconnecting_gives_the_connections_back() {
    for fabric in [Fabric::Host, Fabric::Tcp] {
        assert_eq!(fate(fabric, "many").succeeds().count("is done"), 40);
    }
}

#[test]
fn jobs_that_were_launched_apart_find_each_other_and_meet_again() {
    for each in service(|ranks| Tree::staged().mpiexec(ranks), "meet", &[]) {
        assert!(each.status.success(), "{each}");
    }
}

#[test]
fn a_server_learns_that_its_client_has_died() {
    let [server, _] = service(|ranks| Tree::staged().mpiexec(ranks), "die", &["die"]);
    assert!(!server.status.success(), "{server}");
}

#[test]
fn jobs_on_different_hosts_meet_by_a_name_in_a_shared_folder() {
    let (folder, program) = (tempfile::tempdir().unwrap(), compile("dynamic/service.c"));
    let job = |hosts, role| format!("mpiexec --host {hosts} {} {role} far", program.display());
    let script = format!("{} & {} && wait $!", job("n1:1,n2:2", "serve"), job("n3:2", "call"));
    cluster("3")
        .env("TUTTI_MCA_mpi_names_folder", folder.path())
        .args(["sh", "-c", &script])
        .succeeds();
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_name_in_a_shared_folder_is_published_once_and_goes_with_its_job() {
    let (folder, program) = (tempfile::tempdir().unwrap(), compile("library/ports.c"));
    let files = || -> Vec<_> {
        folder.path().read_dir().unwrap().map(|file| file.unwrap().path()).collect()
    };
    // A publisher that is killed leaves two files: its job's own, and the one that all jobs use.
    let publisher = Run::new(compile("dynamic/service.c")).args(["serve", "tutti ports test"]);
    publisher.env("TUTTI_MCA_mpi_names_folder", folder.path()).finish_after(|publisher| {
        eventually(|| files().iter().filter(|file| file.extension().is_none()).count() == 2);
        kill_process(publisher, Signal::KILL).unwrap();
    });
    let job = cluster("2").env("TUTTI_MCA_mpi_names_folder", folder.path());
    job.args(["mpiexec", "--host", "n1:2,n2:1"]).arg(program).succeeds();
    assert_eq!(files().len(), 1);
}

#[test]
fn a_child_runs_on_the_host_that_is_named() {
    let job = cluster("2").args(["mpiexec", "--host", "n1:2"]).arg(compile("dynamic/fates.c"));
    job.args(["none", "n2"]).succeeds().says(&["the child on n2 is done"]);
}

#[test]
fn a_job_starts_with_the_handler_that_its_launch_or_its_spawn_names() {
    let job = |flags: &[&str]| {
        Fabric::Host.mpiexec(1).args(flags).arg(compile("dynamic/initial_errhandler.c"))
    };
    let finished = job(&[]).args(["MPI_ERRORS_RETURN", "mpi_errors_abort"]).succeeds();
    let lines =
        ["child mpi_errors_abort", "child mpi_errors_return", "parent mpi_errors_are_fatal"];
    assert_eq!(finished.sorted_lines(), lines);
    let finished = job(&["-initial-errhandler", "mpi_errors_return"]).arg("").succeeds();
    assert_eq!(finished.sorted_lines(), ["child mpi_errors_are_fatal", "parent mpi_errors_return"]);
    job(&["-initial-errhandler", "shrug"]).fails().says(&["shrug", "mpi_errors_return"]);
}

#[test]
fn a_port_listens_only_on_the_interfaces_that_are_allowed_for_tcp() {
    let listening = |setting: &str, value: &str| {
        let network = "ip link add one type veth peer name two && ip link set one up && ip link set two up \
            && ip addr add 10.1.0.1/24 dev one && ip addr add 10.2.0.1/24 dev two && exec \"$0\"";
        let job = Run::new("unshare").args(["--net", "sh", "-c", network]);
        let job = job.arg(compile("dynamic/listening.c"));
        let finished = job.env(&format!("TUTTI_MCA_btl_tcp_{setting}"), value).succeeds();
        assert_eq!(finished.stdout.lines().count() - 1, finished.count(".0.1:"), "{finished}");
        ["10.1.0.1", "10.2.0.1"].map(|address| finished.count(address))
    };
    assert_eq!(listening("links", "1"), [2, 2]);
    assert_eq!(listening("if_include", "10.2.0.0/16"), [0, 2]);
    assert_eq!(listening("if_exclude", "two"), [2, 0]);
}
