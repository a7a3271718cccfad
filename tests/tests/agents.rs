//! The agent on each host, and its connection to `mpiexec`.

use tutti_tests::{Tree, compile, script_under, under_each_launcher};

const HYDRA: &str = "mpiexec.hydra";

#[test]
fn arguments_and_variables_of_any_size_and_content_arrive_unchanged() {
    let script = r#"
        export LONG=$(head -c 100000 /dev/zero | tr '\0' x) ODD=$'a b\n"c"\xff'
        words=('a b' "it's" '$HOME' '*' '' $'two\nlines' $'\xff' results/snapshot_{00001..20000}.h5)
        show='printf "<%s>" "$LONG" "$ODD" "$@" | cksum'
        { sh -c "$show" - "${words[@]}"; mpiexec --host n1,n2 sh -c "$show" - "${words[@]}"; } | uniq -c"#;
    under_each_launcher(|launcher| {
        let job = script_under(launcher, script).succeeds();
        assert!(job.stdout.trim_start().starts_with("3 "), "{job}");
    });
}

#[test]
fn under_slurm_each_rank_has_its_own_numbers() {
    let script = "mpiexec --host n1:2,n2 sh -c 'echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NTASKS'";
    assert_eq!(script_under("srun", script).succeeds().sorted_lines(), ["0 0 3", "1 1 3", "2 0 3"]);
}

#[test]
fn a_host_that_falls_silent_ends_the_job_though_it_has_sent_no_message() {
    let script = r#"
        mpiexec --host n1,n2 --mca btl_tcp_link_timeout 3s sh -c 'touch up.$PMI_RANK; exec sleep 777' &
        await up.0 up.1; ip link set eth0-n2 nomaster; wait $! || echo $?
        # The agent that is cut off ends its ranks by itself.
        while grep -qaxz '77[7]' /proc/[0-9]*/cmdline; do sleep 0.1; done"#;
    under_each_launcher(|launcher| {
        let job = script_under(launcher, script).succeeds();
        assert_eq!(job.says(&["n2 has been silent for 3s"]).stdout, "1\n");
    });
}

#[test]
fn an_agent_that_is_killed_is_named_and_one_that_is_stopped_is_waited_for() {
    let script = r#"
        run() {
            rm -f agent.*
            mpiexec --host n1,n2 --mca btl_tcp_link_timeout 2s 2>>errors \
                sh -c 'echo $PPID >new.$PMI_RANK; mv new.$PMI_RANK agent.$PMI_RANK; until [ -e done ]; do sleep 0.05; done' &
            await agent.0 agent.1
        }
        run; kill -KILL $(<agent.1); wait $! || echo $?
        run; kill -STOP $(<agent.1); until grep -q 'n2 is up' errors; do sleep 0.1; done
        touch done; kill -CONT $(<agent.1); wait $!; cat errors >&2"#;
    let job = script_under(HYDRA, script).succeeds();
    assert_eq!(job.says(&["the agent on n2 was killed"]).stdout, "1\n");
}

#[test]
fn reports_that_lag_on_a_slow_link_are_no_deadlock() {
    let script = r#"
        ssh n1 tc qdisc add dev eth0 root tbf rate 500kbit burst 16kb latency 100ms
        mpiexec --host n1:2,n2:1 "$1" | wc -l"#;
    let job = script_under(HYDRA, script).arg(compile("launch/turns.c")).succeeds();
    assert_eq!((&*job.stdout, job.count("deadlock")), ("700\n", 0));
}

#[test]
fn no_rank_starts_unless_every_host_can_start_its_own() {
    let script = r#"
        ssh n1 mkdir /dev/shm/only
        ! mpiexec --host n1,n2 --wdir /dev/shm/only echo started"#;
    let job = script_under(HYDRA, script).succeeds().says(&["on n2: --wdir /dev/shm/only"]);
    assert_eq!(job.stdout, "");
}

#[test]
fn a_working_folder_that_other_hosts_lack_is_reported_once() {
    let script = "mkdir own; mount -t tmpfs none own; mkdir own/here; cd own/here
        HOME=/etc mpiexec --host n1,n2 pwd";
    under_each_launcher(|launcher| {
        let job = script_under(launcher, script).succeeds();
        assert_eq!((&*job.stdout, job.count("is not on every host")), ("/etc\n/etc\n", 1), "{job}");
    });
}

#[test]
fn callers_without_the_secret_learn_nothing_and_hold_nobody_up() {
    let script = r#"
        printf '#!/bin/sh\nuntil [ -e /run/job/go ]; do sleep 0.05; done; exec mpiexec.hydra "$@"\n' >late.hydra
        chmod +x late.hydra
        mpiexec --mca plm_launcher ./late.hydra --mca oob_tcp_dynamic_ipv4_ports 4100-4101 -iface eth0 \
            --host n1,n2 hostname &
        until ss -Hltn | grep -q 10.77.0.254:4100; do sleep 0.05; done
        ss -Hltn | grep -c :410
        exec 3<>/dev/tcp/head/4100 4<>/dev/tcp/head/4100
        head -c 20 /dev/zero >&3; wc -c <&3
        touch go; wait $!; wc -c <&4"#;
    let job = script_under(HYDRA, script).succeeds();
    assert_eq!(job.sorted_lines(), ["0", "0", "1", "n1", "n2"], "{job}");
}

#[test]
fn an_agent_that_cannot_call_or_never_starts_is_named() {
    let script = r#"
        ! mpiexec --mca oob_tcp_if_include lo --host n1 true || exit
        ! mpiexec --mca oob_tcp_if_include eth7 --host n1 true || exit
        printf '#!/bin/sh\ncase "$*" in *" n2 "*) exec sleep 99;; esac; exec ssh "$@"\n' >login; chmod +x login
        ! mpiexec --mca plm_rsh_agent $PWD/login --mca plm_base_startup_timeout 3s --host n1,n2 echo started"#;
    let job = script_under(HYDRA, script).succeeds();
    let job = job.says(&["n1 cannot call", "has eth0", "has not started Tutti on n2 in 3s"]);
    assert_eq!(job.stdout, "");
}

#[test]
fn prefix_says_which_tree_other_hosts_use() {
    let other = Tree::copy();
    let script = r#"
        for prefix in "$1" /opt/another/mpi; do
            mpiexec --prefix "$prefix" --host n1,n2 sh -c 'echo ${LD_LIBRARY_PATH%%:*}' | uniq
        done"#;
    under_each_launcher(|launcher| {
        let job = script_under(launcher, script).arg(&other.prefix).succeeds();
        let trees = [&other.prefix, &Tree::staged().prefix].map(|it| it.canonicalize().unwrap());
        assert!(
            job.stdout.lines().eq(trees.map(|it| it.join("lib").display().to_string())),
            "{job}"
        );
        assert_eq!(job.count("--prefix"), 1, "{job}");
    });
}

#[test]
fn launcher_says_how_hosts_are_reached() {
    let script = r#"
        unset OMPI_MCA_plm_launcher
        for means in slurm ssh fork; do
            mpiexec -launcher $means --host n1 sh -c 'echo $(hostname) ${SLURM_STEP_ID+step}'
        done
        ! mpiexec -launcher fork --mca plm_launcher srun --host n1 true"#;
    let job = script_under("srun", script).succeeds().says(&["-launcher fork", "srun"]);
    assert_eq!(job.stdout, "n1 step\nn1\nhead\n");
}

#[test]
fn hydra_starts_agents_whichever_variable_is_last_in_the_environment() {
    let script = r#"
        env -i PATH="$PATH" HOME="$HOME" mpiexec --mca plm_launcher mpiexec.hydra --host n1,n2 \
            sh -c 'hostname; env | grep TUTTI_SUPERVISOR || true'"#;
    assert_eq!(script_under(HYDRA, script).succeeds().sorted_lines(), ["n1", "n2"]);
}

#[test]
fn agents_relay_for_others_and_one_that_is_lost_behind_a_relay_is_named() {
    let script = r#"
        export OMPI_MCA_routed_radix=1
        seq 20000 | mpiexec --host n1:2,n2:2,n3:2 --stdin 5 sh -c 'cat; exec "$0"' "$1" | tail -n 2
        mpiexec --host n1,n2,n3 sh -c 'echo $PPID >new.$PMI_RANK; mv new.$PMI_RANK agent.$PMI_RANK; exec sleep 777' &
        await agent.0 agent.1 agent.2
        echo "$(ss --no-header --tcp --processes state established | grep -c tutti-job) connection"
        kill -KILL $(<agent.2); wait $! || echo "status $?""#;
    let job = script_under(HYDRA, script).arg(compile("ring.c")).succeeds();
    job.says(&["20000\n6 ranks on 3 hosts", "1 connection", "the agent on n3", "status 1"]);
}
