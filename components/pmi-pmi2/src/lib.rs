//! The start-up client for launchers that speak PMI-2, as `srun --mpi=pmi2` does: each message is
//! its length in six letters, and then pairs that end in semicolons.

use tutti_abi::Error;
use tutti_abi::pmi::Job;
use tutti_pmi_support::{Announcing, Channel, Dialect, Fields, Store, number_in};

tutti_abi::params! {
    pub struct Params {}
}

tutti_abi::export! {
    pmi "pmi2": Announcing<Store<Pmi2>>, params Params,
    about "Start-up under srun --mpi=pmi2",
    priority "70",
    needs_env "PMI_FD",
    needs_env "PMI_JOBID",
}

const LENGTH_LETTERS: usize = 6;

struct Pmi2 {
    channel: Channel,
    job_id: String,
}

impl Dialect for Pmi2 {
    fn open() -> Result<(Self, Job), Error> {
        let (rank, job_id) = (number_in("PMI_RANK")?, std::env::var("PMI_JOBID")?);
        let join = format!("fullinit;pmijobid={job_id};pmirank={rank};threaded=FALSE");
        let mut client = Self { channel: Channel::open(2, 0)?, job_id };
        let welcome = client.ask(&join)?;
        let size = welcome.number("size").ok_or("the launcher does not give the job's size")?;
        let program = welcome.number("appnum").unwrap_or(0);
        let universe = client.attribute("universeSize")?.and_then(|text| text.parse().ok());
        let universe = universe.unwrap_or(0).max(size);
        let job = Job { rank, size, program, universe, ..Job::default() };
        let job = job.named(client.job_id.as_bytes());
        Ok((client, job))
    }

    fn channel(&mut self) -> &mut Channel {
        &mut self.channel
    }

    fn process_mapping(&mut self) -> Result<Option<String>, Error> {
        // For this distribution, Slurm's mapping puts each rank on a host of its own.
        let is_arbitrary =
            std::env::var("SLURM_DISTRIBUTION").is_ok_and(|name| name.starts_with("arbitrary"));
        // Each part of a heterogeneous job maps all ranks by its own distribution.
        if is_arbitrary || std::env::var_os("SLURM_HET_SIZE").is_some() {
            return Ok(None);
        }
        self.attribute("PMI_process_mapping")
    }

    fn longest_value(&self) -> usize {
        1023
    }

    fn put(&mut self, key: &str, value: &str) -> Result<(), Error> {
        self.ask(&format!("kvs-put;key={key};value={value}")).map(drop)
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.ask("kvs-fence").map(drop)
    }

    fn get(&mut self, key: &str) -> Result<Option<String>, Error> {
        self.ask(&format!("kvs-get;jobid={};srcid=-1;key={key}", self.job_id)).map(found)
    }

    fn abort_request(status: i32) -> String {
        framed(&format!("abort;isworld=TRUE;msg=a rank ended the job with status {status}"))
    }

    fn finalize_request() -> String {
        framed("finalize")
    }
}

impl Pmi2 {
    fn attribute(&mut self, name: &str) -> Result<Option<String>, Error> {
        self.ask(&format!("info-getjobattr;key={name}")).map(found)
    }

    fn ask(&mut self, request: &str) -> Result<Fields, Error> {
        self.channel.send(&framed(request))?;
        let len = self.channel.text(LENGTH_LETTERS)?;
        let len = len.trim().parse().map_err(|_| format!("a reply starts {len:?}: not PMI-2"))?;
        Fields::split(&self.channel.text(len)?, ';').succeeded()
    }
}

fn framed(request: &str) -> String {
    let body = format!("cmd={request};");
    format!("{:<LENGTH_LETTERS$}{body}", body.len())
}

fn found(reply: Fields) -> Option<String> {
    let is_found = reply.get("found").is_some_and(|word| word.eq_ignore_ascii_case("true"));
    reply.get("value").filter(|_| is_found).map(String::from)
}
