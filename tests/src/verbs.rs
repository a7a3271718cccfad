//! What the tests of verbs share. They run in the Soft-RoCE guest, or on a machine's own adapters.

use crate::{Finished, Run, Tree, repository};
use std::env;
use std::path::PathBuf;

/// A component whose settings and counters go by their short names.
#[derive(Clone, Copy)]
pub struct Component {
    prefix: &'static str,
    /// The settings that make everything that can be small as small as it can be.
    pub least: &'static str,
}

pub const OPENIB: Component = Component {
    prefix: "btl_openib_",
    least: "receive_queues=P,128,1,0,1:S,1k,1,0,1 free_list_num=1 free_list_max=1 free_list_inc=1 \
        send_queue_size=1 backlog_size=1 cq_size=32 eager_rdma_num=1 max_eager_rdma=1 \
        eager_rdma_threshold=1 eager_limit=1k min_rdma_size=3k rdma_pipeline_frag_size=1k \
        reg_cache_entries=1 ib_qp_ous_rd_atom=1 ib_max_rdma_dst_ops=1 max_inline_data=0",
};

pub const OFFLOAD: Component = Component {
    prefix: "bcol_iboffload_",
    least: "max_frag_size=64 receives_ahead=1 max_pipeline_depth=1 max_mqe_tasks=1 \
        free_list_num=1 free_list_max=1 free_list_inc=1",
};

impl Component {
    /// Applies `name=value` words. A name is the component's unless it starts with `pml`.
    pub fn set(self, run: Run, settings: &str) -> Run {
        let settings = settings.split_whitespace().map(|each| each.split_once('=').unwrap());
        settings.fold(run, |run, (name, value)| {
            let prefix = if name.starts_with("pml") { "" } else { self.prefix };
            run.env(&format!("OMPI_MCA_{prefix}{name}"), value)
        })
    }

    #[track_caller]
    pub fn count(self, job: &Finished, counter: &str) -> u64 {
        job.counter(&format!("{}{counter}", self.prefix))
    }

    #[track_caller]
    pub fn reached(self, job: &Finished, counters: &str) {
        let is_zero = |name: &&str| self.count(job, name) == 0;
        let missed: Vec<_> = counters.split_whitespace().filter(is_zero).collect();
        assert!(missed.is_empty(), "{missed:?} stayed at zero in {job}");
    }
}

pub fn is_guest() -> bool {
    env::var_os("TUTTI_TEST_RXE").is_some()
}

/// `mpiexec -n RANKS`, on the hosts of `$TUTTI_TEST_HOSTS` if there are any.
pub fn mpiexec(ranks: usize) -> Run {
    let hosts = env::var("TUTTI_TEST_HOSTS").into_iter().flat_map(|hosts| ["--host".into(), hosts]);
    Tree::staged().mpiexec(ranks).args(hosts)
}

/// A job whose `hosts` are all played by this machine, with openib between them.
pub fn on_pretended_hosts(hosts: &str, ranks: usize) -> Run {
    pretending(hosts, ranks).mca("btl", "self,sm,openib").mca("btl_openib_max_btls", 1)
}

/// A rank on each of two such hosts, with the default choice of transports.
pub fn on_two_hosts() -> Run {
    pretending("a:1,b:1", 2).limit_seconds(300)
}

fn pretending(hosts: &str, ranks: usize) -> Run {
    let job = Tree::staged().mpiexec(ranks).args(["--stats", "--host", hosts]);
    job.mca("plm_launcher", hydra().display()).env("HYDRA_LAUNCHER", "fork")
}

/// Installs it the first time, which the guest cannot do.
pub fn hydra() -> PathBuf {
    let prepare = Run::new(repository().join("tests/cluster/prepare")).limit_seconds(1200);
    PathBuf::from(prepare.succeeds().stdout.trim()).join("mpiexec.hydra")
}

/// Makes the guest's first cable lose all that `rxe0` sends. Its ends are told each other's
/// addresses, or they would not get as far as sending.
const CUT: &str = "PATH=$PATH:/usr/sbin:/sbin
    for end in 0 1; do ip neigh replace 192.0.2.$((2 - end)) dev rail$end nud permanent \
        lladdr $(cat /sys/class/net/rail$((1 - end))/address); done
    tc qdisc add dev rail0 root netem loss 100%";

pub fn shell(script: &str) {
    Run::new("sh").args(["-ec", &format!("PATH=$PATH:/usr/sbin:/sbin; {script}")]).succeeds();
}

/// Runs a job while the guest's first cable is cut.
pub fn over_a_lossy_cable(job: Run) -> Finished {
    shell(CUT);
    mended_after(job)
}

/// Runs a job whose last argument is to be the command that cuts that cable.
pub fn with_a_cable_cut(job: Run) -> Finished {
    mended_after(job.arg(CUT))
}

fn mended_after(job: Run) -> Finished {
    let job = job.finish();
    shell("tc qdisc del dev rail0 root");
    job
}

/// Where `prepare-guest` leaves a program.
pub fn prepared(source: &str) -> PathBuf {
    Tree::staged().prefix.with_extension("guest").join(source.replace('/', "-"))
}
