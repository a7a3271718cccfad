//! Which host each rank gets: from lists, files and allocations. Slurm is real here. The other
//! batch systems are the variables, files and command that they give a job.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use tempfile::TempDir;
use tutti_tests::{Run, cluster, command_line, compile, each_mpiexec, folder_with};

const FILES: [(&str, &str); 12] = [
    ("three", "n1 slots=2\nn2 slots=2\nn3 slots=2\n"),
    ("alternating", "n1\nn2\nn1\nn2\n"),
    ("bare", "n2\nn1\n"),
    ("limited", "n1 slots=1 max_slots=1\nn2 slots=1\n"),
    ("full", "n1 max_slots=1\nn2 slots=1 max-slots=2\n"),
    ("varied", "/* rack\n1 */ n1 slots = 0\nn2 2 // two\nn[3-4]:1\nn5 cpu=1 username=ann\n^n4\n"),
    ("relative", "+n2 slots=1\n+e:1\nn1 slots=1\n"),
    ("ranks", "rank 0=+n1 slot=0\nrank 1=n1\nrank 2=n2 slot=1\n"),
    ("pbs", "n1.site\nn1.site\nn2.site\nn2.site\nn3.site\n"),
    ("sge", "n1 2 all.q@n1 UNDEFINED\nn2 1 all.q@n2 <NULL>\nn1 1 long.q@n1 UNDEFINED\n"),
    ("affinity", "n1 2,3\nn1 0\nn2 1\n"),
    (
        "flux",
        r#"#!/bin/sh
        case $* in
        "kvs get resource.R") echo '{"version":1,"execution":{"nodelist":["n[1-2]","n7"],"R_lite":[
            {"rank":"0,2","children":{"core":"0-1"}},{"rank":"1","children":{"core":"3","gpu":"0"}}]}}' ;;
        "job info f1 R") echo '{"execution":{"nodelist":["n7"],"R_lite":[{"rank":"2","children":{"core":"1"}}]}}' ;;
        *) echo no such job >&2; exit 1 ;;
        esac"#,
    ),
];

fn files() -> TempDir {
    let folder = TempDir::new().unwrap();
    FILES.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    fs::set_permissions(folder.path().join("flux"), fs::Permissions::from_mode(0o755)).unwrap();
    folder
}

/// A launch that starts nothing, from a host of four cores. `words` end with a program.
fn planned(words: &str, folder: &TempDir) -> Run {
    let (variables, flags) =
        words.split_at(words.find(" -").filter(|_| !words.starts_with('-')).unwrap_or(0));
    let run = command_line(&format!("{variables} --do-not-launch --display-map {flags}"));
    let run = run.env("HWLOC_SYNTHETIC", "core:4 pu:1").env("HWLOC_THISSYSTEM", "0");
    run.env("PATH", folder.path()).in_folder(folder)
}

/// The host of each rank.
fn hosts(run: Run) -> String {
    let finished = run.succeeds();
    let place = |line: &str| {
        let (rank, rest) = line.strip_prefix("mpiexec: rank ")?.split_once(" on ")?;
        Some((rank.parse::<usize>().ok()?, rest.split(' ').next()?.to_owned()))
    };
    let mut places: Vec<_> = finished.stderr.lines().filter_map(place).collect();
    places.sort();
    places.into_iter().map(|(_, host)| host).collect::<Vec<_>>().join(" ")
}

#[test]
fn lists_and_files_say_where_ranks_go() {
    let folder = files();
    for (words, expected) in [
        ("--host n1:3,n2 -n 6 a", "n1 n1 n1 n1 n2 n2"),
        ("--host n1,n2,N1.site a", "n1 n1 n2"),
        ("-hosts n1,n2,n1 a", "n1 n2 n1"),
        ("--host n1:*,n[08-09] a", "n1 n1 n1 n1 n08 n09"),
        ("-f alternating -n 6 a", "n1 n2 n1 n2 n1 n2"),
        ("-f bare -n 5 a", "n2 n2 n2 n2 n1"),
        ("-f bare --mca orte_set_default_slots sockets a", "n2 n1"),
        ("-f varied a", "n2 n2 n3 ann@n5"),
        ("-f limited --oversubscribe -n 4 a", "n1 n2 n2 n2"),
        ("-f three --host n3,n2:2 a", "n3 n2 n2"),
        ("-f three --host ^n2 a", "n1 n1 n3 n3"),
        ("-f three --host n2:* --add-host n9 a", "n2 n2 n9"),
        ("-f three -f relative a", "n3 n2 n2 n1"),
        ("-f three --pernode a", "n1 n2 n3"),
        ("-f three -n 4 -rr a", "n1 n2 n3 n1"),
        ("-f three -n 4 --map-by core:span a", "n1 n1 n2 n3"),
        ("-f three -n 4 --map-by node --rank-by slot a", "n1 n1 n2 n3"),
        ("-f bare -n 6 -perhost 2 a", "n2 n2 n1 n1 n2 n2"),
        ("-f three --map-by seq a", "n1 n2 n3"),
        ("--host n2,n1,n2 --mca rmaps seq a", "n2 n1 n2"),
        ("-f three --rankfile ranks a", "n2 n1 n2"),
        ("-f three -rankmap (vector,(1,2,1),(0,1,2)) a", "n2 n3 n1 n1"),
        ("--host localhost,n1 --nolocal -n 2 a", "n1 n1"),
        ("HYDRA_HOST_FILE=three I_MPI_PERHOST=1 -- a", "n1 n2 n3"),
        ("I_MPI_HYDRA_HOSTS_GROUP=n[1-2] -n 5 a", "n1 n1 n1 n1 n2"),
        ("PRTE_MCA_prte_default_hostfile=three -n 3 a", "n1 n1 n2"),
        ("OMPI_MCA_orte_default_dash_host=n4,n5 -- a", "n4 n5"),
    ] {
        assert_eq!(hosts(planned(words, &folder)), expected, "{words}");
    }
}

#[test]
fn each_program_has_its_own_hosts() {
    let folder = files();
    for (words, expected) in [
        ("-n 1 --host n1:4 a : -n 3 --host n2:4 b", "n1 n2 n2 n2"),
        ("--nooversubscribe --host n1 a : --host n2 b : --host n1 c", "n1 n2 n1"),
        ("--host n1:2,n2:2 -n 1 a : -n 2 b", "n1 n1 n2"),
        ("--host n1 a : -n 2 --host n2,n1 b", "n1 n2 n1"),
        ("-n 1 a : -n 2 --host n2:2 b", "n2 n2 n2"),
        ("-f three -n 1 --host n2 a : -n 4 b", "n2 n1 n1 n2 n3"),
        ("-f three -n 1 a : -n 2 --host +e:1 b : --host +e c", "n1 n2 n2 n3"),
        ("-f three -n 1 a : -n 2 -f bare b", "n1 n2 n2"),
    ] {
        assert_eq!(hosts(planned(words, &folder)), expected, "{words}");
    }
}

#[test]
fn every_batch_systems_allocation_gives_the_hosts_and_their_slots() {
    let folder = files();
    let slurm = "SLURM_JOB_ID=1 SLURM_JOB_NODELIST=n[09-10],gpu SLURM_TASKS_PER_NODE=2(x2),1";
    for (words, expected) in [
        (&*format!("{slurm} -- a"), "n09 n09 n10 n10 gpu"),
        (&format!("{slurm} --host n10.site,+n2 a"), "n10 gpu"),
        (&format!("{slurm} FLUX_URI=local:// -- a"), "n1 n1 n2 n7 n7"),
        ("FLUX_URI=local:// FLUX_JOB_ID=f1 -- a", "n7"),
        ("PBS_NODEFILE=pbs -n 3 a", "n1.site n1.site n2.site"),
        ("PBS_NODEFILE=pbs -f bare a", "n2.site n2.site n1.site n1.site"),
        ("PBS_NODEFILE=pbs -ppn 1 a", "n1.site n2.site n3.site"),
        ("PBS_NODEFILE=pbs -n 1 --host +n2 a : -n 2 b", "n3.site n1.site n1.site"),
        ("PBS_NODEFILE=absent --host n1 a", "n1"),
        ("PE_HOSTFILE=sge -- a", "n1 n1 n2 n1"),
        ("LSB_DJOB_HOSTFILE=alternating -- a", "n1 n2 n1 n2"),
        ("COBALT_NODEFILE=bare -- a", "n2 n1"),
    ] {
        assert_eq!(hosts(planned(words, &folder)), expected, "{words}");
    }
    let lsf = || planned("-- a", &folder).env("LSB_MCPU_HOSTS", "n2 1 n3 2 ");
    assert_eq!(hosts(lsf()), "n2 n3 n3");
    let bound = lsf().env("LSB_AFFINITY_HOSTFILE", "affinity").succeeds();
    bound.says(&[
        "0 on n1 is bound to CPUs 2-3",
        "1 on n1 is bound to CPUs 0",
        "n2 is bound to CPUs 1",
    ]);
    let unbound = planned("--bind-to none a", &folder).env("LSB_MCPU_HOSTS", "n1 2 n2 1");
    let unbound = unbound.env("LSB_AFFINITY_HOSTFILE", "affinity").succeeds();
    assert_eq!(unbound.says(&["gives way to --bind-to none"]).count("is not bound"), 3);
    planned("PBS_NODEFILE=pbs --display allocation --host n1,n1-ib a", &folder)
        .succeeds()
        .says(&["n1-ib is not in the allocation", "host n1.site has 1 slot"]);
    let parts = "SLURM_JOB_ID=1 SLURM_HET_SIZE=2 SLURM_JOB_NODELIST_HET_GROUP_0=n1 \
        SLURM_JOB_NODELIST_HET_GROUP_1=n2 -ppn 1";
    planned(&format!("{parts} a"), &folder).succeeds().says(&["only the first component"]);
    assert_eq!(hosts(planned(&format!("{parts} -launcher ssh a"), &folder)), "n1 n2");
}

#[test]
fn hosts_that_cannot_be_given_are_refused() {
    let folder = files();
    for (words, phrase) in [
        ("-f three --host n4 a", "n4 is not in three"),
        ("-f three --host +n3 a", "no host +n3"),
        ("-f full -n 4 a", "full:1: 4 ranks were asked for, but max_slots"),
        ("-f three -N 1 -n 4 a", "have room for 3"),
        ("-f three --map-by seq -n 4 a", "three places 3 rank(s)"),
        ("--host n1,n2 -rankmap 0,0 --nooversubscribe a", "n1 has only 1 slot(s)"),
        ("--nolocal a", "leaves no host"),
        ("--host , a", "names no host"),
        ("OMPI_MCA_rmaps_base_oversubscribe=0 -f three -n 7 a", "have room for 6"),
        ("OMPI_MCA_orte_allocation_required=1 -- a", "this is no allocation"),
        ("SLURM_JOB_ID=1 SLURM_JOB_NODELIST=n1 -f three a", "three:2: n2 is not in the allocation"),
        ("PBS_NODEFILE=absent -- a", "PBS_NODEFILE=absent: cannot read"),
        ("PBS_NODEFILE=/dev/null -- a", "lists no host"),
        ("PBS_NODEFILE=pbs -rmk lsf a", "no allocation of lsf"),
        ("PE_HOSTFILE=bare -- a", "bare:1"),
        ("FLUX_URI=local:// FLUX_JOB_ID=f2 -- a", "no such job"),
    ] {
        planned(words, &folder).fails().says(&[phrase]);
    }
}

#[test]
fn a_bad_host_file_starts_no_rank_and_names_its_line() {
    for (text, phrase) in [
        ("", "h names no host"),
        ("# all are down\n\n", "h names no host"),
        ("n1 slots=0\n", "h:1: no host with a slot"),
        ("n1\nn2 slots=many\n", "h:2: \"many\" is not a whole number"),
        ("n1\nn2 n3\n", "h:2: expected HOST"),
        ("n1\n-oProxyCommand\n", "h:2: \"-oProxyCommand\" is not a host name"),
        ("n1 slots=4 max_slots=2\n", "h:1: slots=4 is more than max_slots=2"),
        ("n1:2 slots=3\n", "h:1: slots=3 contradicts"),
        ("n1 gpus=2\n", "h:1: gpus= is not"),
        ("n1 binding=moon\n", "h:1: binding=moon"),
        ("n1 port=22\nn2 port=23\n", "h:1: port=22 is not n2's too"),
        ("n1\n/* n2\n", "h:2: this /* has no */"),
    ] {
        let folder = folder_with("h", text);
        let job =
            command_line("--hostfile h -n 9 --map-by node echo ran").in_folder(&folder).fails();
        assert_eq!(job.says(&[phrase]).stdout, "");
    }
    let folder = folder_with("h", "n1 sockets=2 ifhn=ib1\nn2 sockets=2 ifhn=ib2\n");
    let job = planned("-f h a", &folder).succeeds().says(&["h:1: ifhn= is", "h:1: sockets= is"]);
    assert_eq!(job.count("ignored"), 2);
}

#[test]
fn ranks_run_in_any_order_of_hosts_under_every_launcher() {
    let ring = compile("ring.c");
    let part = |flags| format!(": {flags} sh show {}", ring.display());
    let folder = folder_with("show", r#"echo "$PMI_RANK@$(hostname)"; exec "$1""#);
    let parts = [part("-n 2 --host n1"), part("--host n3"), part("-n 2 --host n2,n1")].join(" ");
    for job in each_mpiexec(&format!("--host n3 sh show {} {parts}", ring.display())) {
        let job = job.in_folder(&folder).succeeds().says(&["6 ranks on 3 hosts"]);
        job.says(&["0@n3", "1@n1", "2@n1", "3@n3", "4@n2", "5@n1"]);
    }
}

#[test]
fn a_batch_job_runs_where_hosts_have_longer_names_than_slurm_knows() {
    let folder =
        folder_with("job", "#!/bin/sh\nmpiexec -l hostname\nmpiexec --host $(hostname),n2 true");
    let job =
        cluster("--slurm --domain 2 sbatch --quiet --wait -N 2 -o log job").in_folder(&folder);
    let status = job.limit_seconds(60).finish().status;
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    let mut lines: Vec<_> = log.lines().filter(|line| line.starts_with('[')).collect();
    lines.sort_unstable();
    assert_eq!(
        (status.code(), &*lines),
        (Some(0), &["[0] n1.cluster.test", "[1] n2.cluster.test"][..])
    );
}

#[test]
fn an_allocation_of_this_host_under_another_name_needs_no_other_launcher() {
    let folder = folder_with("nodes", "10.77.0.254\n10.77.0.254\n");
    let job = cluster("1 env PBS_NODEFILE=nodes mpiexec --mca plm_launcher absent hostname");
    assert_eq!(job.in_folder(&folder).limit_seconds(60).succeeds().stdout, "head\nhead\n");
}

#[test]
fn a_login_gets_the_user_and_port_of_the_host_file() {
    let script = r#"
        printf '#!/bin/sh\necho "$*" >>/run/logins\nexec ssh "$@"\n' >/run/agent; chmod +x /run/agent
        echo 'n1 slots=1 username=ann port=2222' >/run/hosts
        mpiexec --mca plm_launcher "$0" -launcher-exec /run/agent -f /run/hosts hostname
        grep -e '-p 2222' /run/logins | grep -c -e 'ann@n1' -e '-l ann'"#;
    for launcher in ["prterun", "mpiexec.hydra"] {
        let job = cluster("1 sh -ec").args([script, launcher]).limit_seconds(60).succeeds();
        assert_eq!(job.stdout, "n1\n1\n");
    }
}

#[test]
fn a_rank_file_that_is_wrong_for_one_host_starts_no_rank_on_any() {
    for (line, phrase) in
        [("n2 slot=8000", "r:2: there is no core 8000 on n2"), ("n9", "r:2: there is no host n9")]
    {
        let folder = folder_with("r", format!("rank 0=n1 slot=0\nrank 1={line}\n"));
        let job = cluster("2 mpiexec --rankfile r touch ran").in_folder(&folder).limit_seconds(60);
        job.fails().says(&[phrase]);
        assert!(!folder.path().join("ran").exists());
    }
}

#[test]
fn each_program_of_a_spawn_has_its_own_hosts() {
    let folder = folder_with("hosts", "n1 slots=1\nn3 slots=1\n");
    let job = cluster("3 mpiexec --host n1 -N 1").arg(compile("dynamic/spawn_hosts.c"));
    let job = job.in_folder(&folder).limit_seconds(60).succeeds();
    assert_eq!(job.sorted_lines(), ["0@n2", "1@n3", "2@n1", "3@n1", "4@n3", "5@n3"]);
}
