//! The start-up client for launchers that serve PMIx: `prterun`, and `srun --mpi=pmix`.

mod placement;
mod session;

use placement::Placement;
use pmix_sys::{APPNUM, JOB_SIZE, LOCAL_PEERS, RANK_WILDCARD, UNIV_SIZE};
use session::{Datum, Session};
use std::ffi::CString;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tutti_abi::pmi::{Job, Pmi};
use tutti_abi::{Error, Host};
use tutti_pmi_support::{Announcing, Guard};

tutti_abi::params! {
    pub struct Params {
        /// The libpmix to open. Empty means the system's `libpmix.so.2`, or else the one that is
        /// installed with the `prterun` on the `PATH`.
        library: Text = "", level "3";

        /// Whether every host gets all ranks' addresses at start-up, rather than each when it is
        /// needed. `auto` means under Slurm, where a later request may never be answered.
        collect: Choice = "auto", choices "auto=2,no=0,yes=1";
    }
}

tutti_abi::export! {
    pmi "pmix": Announcing<Client>, params Params,
    about "Start-up under prterun and srun --mpi=pmix",
    // Below those on PMI_FD: a Hydra that srun has started passes srun's PMIx variables on.
    priority "50",
    needs_env "PMIX_NAMESPACE",
}

/// All ranks close before any joins again, so they agree on this.
static HAS_CLOSED: AtomicBool = AtomicBool::new(false);

struct Client {
    session: Session,
    job: Job,
    local_ranks: Vec<u32>,
    placement: Placement,
    collects: bool,
    meetings: u32,
    guard: Guard,
    host: Host,
}

impl Pmi for Client {
    fn open(host: Host) -> Result<Self, Error> {
        let params = Params::read(&host);
        let session = Session::open(&params.library)?;
        let (rank, size) = (session.rank(), session.number(RANK_WILDCARD, JOB_SIZE)?);
        let peers = session.text(RANK_WILDCARD, LOCAL_PEERS)?;
        let mut local_ranks = peers.split(',').map(str::parse).collect::<Result<Vec<u32>, _>>()?;
        local_ranks.sort_unstable();
        let placement = Placement::of(&session)?;
        let hosts = placement.hosts(size);
        let collects = match &*params.collect {
            "auto" => session.is_under_slurm(),
            choice => choice == "yes",
        };
        // Slurm notices a rank's death, unless no other is left on its host.
        let guard = match session.is_under_slurm() && local_ranks.first() == Some(&rank) {
            true => {
                let cancel = r#"scancel --signal=KILL "$SLURM_JOB_ID.$SLURM_STEP_ID""#;
                Guard::post(&["eval", cancel], "", Stdio::null())?
            }
            false => Guard::default(),
        };
        let program = session.number(rank, APPNUM).unwrap_or(0);
        let universe = session.number(RANK_WILDCARD, UNIV_SIZE).unwrap_or(0).max(size);
        let job = Job { rank, size, hosts, program, universe, ..Job::default() };
        let job =
            job.named(&session.job_name()).with_ranks_in_a_row(placement.ranks_in_a_row(size));
        Ok(Self { session, job, local_ranks, placement, collects, meetings: 0, guard, host })
    }

    fn job(&self) -> Job {
        self.job
    }

    fn host_of(&mut self, rank: u32) -> u32 {
        self.placement.host_of(&self.session, rank).unwrap_or_else(|why| {
            self.host.fatal(&format!("the launcher does not say where rank {rank} runs: {why}"))
        })
    }

    fn local_ranks(&mut self) -> Vec<u32> {
        self.local_ranks.clone()
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.session.put(&own_key(key)?, value)
    }

    fn fence(&mut self) -> Result<(), Error> {
        // PRRTE's server may take a rank that has just finalized for one that has died. It then counts
        // one rank too few in each fence, and the last to come waits for ever.
        if HAS_CLOSED.load(Relaxed) && self.session.is_under_prrte() {
            self.meetings += 1;
            return self.session.meet_by_names(self.meetings, self.job.size);
        }
        self.session.fence(self.collects)
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>, Error> {
        match self.session.get(rank, &own_key(key)?)? {
            Datum::Bytes(bytes) => Ok(bytes),
            _ => Err(format!("rank {rank} has put something other than bytes under {key}").into()),
        }
    }

    fn abort(&mut self, status: i32, _: &str) {
        self.guard.dismiss();
        self.session.abort(status);
    }

    fn pause(&mut self, paused: bool) -> Result<(), Error> {
        self.guard.pause(paused);
        if paused { self.session.disconnect() } else { self.session.connect() }
    }

    fn close(mut self) -> Result<(), Error> {
        HAS_CLOSED.store(true, Relaxed);
        self.guard.dismiss();
        self.session.disconnect()
    }
}

fn own_key(key: &str) -> Result<CString, Error> {
    Ok(CString::new(format!("tutti.{key}"))?)
}
