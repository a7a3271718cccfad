//! Where a job's ranks run, and what carries their messages.

use crate::ofi::Provider;
use crate::verbs::{self, OFFLOAD, OPENIB};
use crate::{Run, Tree, repository, vendor};
use std::env;
use std::sync::Once;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fabric {
    /// One host, with the default transports.
    Host,
    /// One host, with `--mca btl self,tcp`.
    Tcp,
    /// Up to four hosts of the test cluster, with two ranks on each as far as they go.
    Cluster,
    /// One host, with pml-ucx over these of UCX's transports.
    Ucx(&'static str),
    /// One host, with btl-ugni on the model of its library.
    Ugni(Ugni),
    /// Verbs, with ranks that share nothing else, and perhaps with everything at its least.
    Verbs { offloaded: bool, cramped: bool },
    /// pml-ucx over UCX's verbs transports.
    UcxVerbs,
    /// btl-ofi, between all ranks.
    Ofi(Provider),
    /// One host, with bcol-ucc over UCX's TCP.
    Ucc,
    /// One host, with a BTL that delays, reorders and refuses at random.
    Chaos,
    /// One host, under `mpiexec --check`.
    Checked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ugni {
    Usual,
    /// Credits, queues and lists at their minimum.
    Cramped,
    /// One transfer in a hundred fails.
    Faulty,
}

impl Ugni {
    /// In the environment, so that a test's own settings win.
    pub fn settings(self, command: Run) -> Run {
        let set = |command: Run, (name, value): (&str, &str)| {
            command.env(&format!("TUTTI_MCA_btl_ugni_{name}"), value)
        };
        let model = Tree::staged().prefix.join("lib/tutti/models/libugni.so");
        let command = set(command, ("library", model.to_str().unwrap()));
        let least = "free_list_num free_list_max free_list_inc eager_num eager_max eager_inc \
                     smsg_max_credits local_cq_size remote_cq_size";
        match self {
            Self::Usual => command,
            Self::Cramped => {
                let settings = least.split(' ').map(|name| (name, "1"));
                settings.chain([("smsg_limit", "64"), ("max_mem_reg", "5")]).fold(command, set)
            }
            Self::Faulty => set(command, ("smsg_limit", "1k")).env("UGNI_MODEL_FAULT_RATE", "0.01"),
        }
    }
}

impl Fabric {
    /// The one that `$TUTTI_TEST_FABRIC` names, so that any suite can run on each.
    pub fn chosen() -> Self {
        match env::var("TUTTI_TEST_FABRIC").as_deref() {
            Err(_) | Ok("host") => Self::Host,
            Ok("tcp") => Self::Tcp,
            Ok("ucx-sm") => Self::Ucx("self,sm"),
            Ok("ucx-tcp") => Self::Ucx("self,tcp"),
            Ok("ucx-verbs") => Self::UcxVerbs,
            Ok("openib") => Self::Verbs { offloaded: false, cramped: false },
            Ok("openib-cramped") => Self::Verbs { offloaded: false, cramped: true },
            Ok("iboffload") => Self::Verbs { offloaded: true, cramped: false },
            Ok("iboffload-cramped") => Self::Verbs { offloaded: true, cramped: true },
            Ok("chaos") => Self::Chaos,
            Ok("checked") => Self::Checked,
            Ok("cluster") => Self::Cluster,
            Ok("ugni") => Self::Ugni(Ugni::Usual),
            Ok("ugni-cramped") => Self::Ugni(Ugni::Cramped),
            Ok("ugni-faulty") => Self::Ugni(Ugni::Faulty),
            Ok("ucc") => Self::Ucc,
            Ok(other) => {
                Self::Ofi(other.strip_prefix("ofi-").and_then(Provider::named).unwrap_or_else(
                    || panic!("TUTTI_TEST_FABRIC={other}: tests/src/fabric.rs lists what there is"),
                ))
            }
        }
    }

    /// `mpiexec -n RANKS` of the tree under test.
    pub fn mpiexec(self, ranks: usize) -> Run {
        let tree = Tree::staged();
        match self {
            Self::Host => tree.mpiexec(ranks),
            Self::Checked => tree.mpiexec(ranks).arg("--check"),
            Self::Chaos => {
                let path = vendor::search_path(&[vendor::chaos()]);
                tree.mpiexec(ranks).mca("mca_base_component_path", path)
            }
            Self::Ofi(provider) => provider.mpiexec(ranks),
            Self::Ucc => with_ucc("mpiexec")
                .args(["-n", &ranks.to_string()])
                .env("TUTTI_MCA_bcol", "ucc,basic"),
            Self::Tcp => tree.mpiexec(ranks).mca("btl", "self,tcp"),
            Self::Ucx(transports) => {
                with_ucx(transports, "mpiexec").args(["-n", &ranks.to_string()]).mca("pml", "ucx")
            }
            Self::Ugni(variant) => {
                variant.settings(tree.mpiexec(ranks)).env("TUTTI_MCA_btl", "self,ugni")
            }
            Self::Verbs { offloaded, cramped } => {
                let (component, bcols) =
                    if offloaded { (OFFLOAD, "iboffload,basic") } else { (OPENIB, "basic") };
                let job = component
                    .set(verbs::mpiexec(ranks), if cramped { component.least } else { "" });
                let job = OFFLOAD.set(OPENIB.set(job, "max_btls=1"), "share_hosts=1");
                patient(job).env("OMPI_MCA_btl", "self,openib").env("OMPI_MCA_bcol", bcols)
            }
            Self::UcxVerbs => {
                let job =
                    patient(verbs::mpiexec(ranks)).mca("pml", "ucx").env("OMPI_MCA_bcol", "basic");
                let job = job
                    .env("UCX_TLS", "self,rc,ud")
                    .env("TUTTI_MCA_pml_ucx_library", ucx_library());
                match verbs::is_guest() {
                    // Without the second, UCX 1.13 drops Soft-RoCE's datagrams.
                    true => {
                        job.env("UCX_NET_DEVICES", "rxe0:1").env("UCX_UD_VERBS_ETH_DGID_CHECK", "n")
                    }
                    false => job,
                }
            }
            Self::Cluster => {
                // Two ranks go on two hosts, or they would not use the network.
                let slots = if ranks > 2 { 2 } else { 1 };
                let hosts = [1, 2, 3, 4].map(|number| format!("n{number}:{slots}")).join(",");
                cluster("4 mpiexec").args(["--host", &hosts, "-n", &ranks.to_string()])
            }
        }
    }
}

/// For the guest, where ranks that spin take the processors from the network itself.
pub(crate) fn patient(job: Run) -> Run {
    job.limit_seconds(600).env("OMPI_MCA_mpi_yield_when_idle", "1")
}

/// The system's, or the one installed in `$TUTTI_TEST_UCX`.
fn ucx_library() -> String {
    env::var("TUTTI_TEST_UCX").map(|prefix| prefix + "/lib/").unwrap_or_default() + "libucp.so.0"
}

/// `tests/cluster/cluster WORDS`, with the tree under test on the `PATH`.
pub fn cluster(words: &str) -> Run {
    static PREPARED: [Once; 2] = [Once::new(), Once::new()];
    let script = |name| Run::new(repository().join("tests/cluster").join(name));
    let slurm = words.contains("--slurm").then_some("slurm");
    let prepare = script("prepare").args(slurm).limit_seconds(1200);
    PREPARED[usize::from(slurm.is_some())].call_once_force(|_| _ = prepare.succeeds());
    let path = format!("{}/bin:{}", Tree::staged().prefix.display(), env::var("PATH").unwrap());
    script("cluster").env("PATH", path).args(words.split_whitespace())
}

/// A tool of the tree under test, in a network namespace of its own, since UCX opens every
/// interface that it sees.
pub fn with_ucx(transports: &str, tool: &str) -> Run {
    let command = on_own_loopback(Tree::staged().prefix.join("bin").join(tool));
    command.env("UCX_TLS", transports).env("TUTTI_MCA_pml_ucx_library", ucx_library())
}

/// The same, with the UCC that conda-forge's Open MPI brings.
pub fn with_ucc(tool: &str) -> Run {
    let library = crate::foreign::peer("openmpi").join("lib/libucc.so.1");
    with_ucx("self,tcp", tool).env("TUTTI_MCA_bcol_ucc_library", library)
}

pub fn on_own_loopback(program: impl AsRef<std::ffi::OsStr>) -> Run {
    let script = r#"/sbin/ip link set lo up && exec "$@""#;
    Run::new("unshare").args(["--map-root-user", "--net", "sh", "-c", script, "sh"]).arg(program)
}
