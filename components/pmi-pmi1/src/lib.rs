//! The start-up client for launchers that speak PMI-1, as Hydra does: a line for each request.

use tutti_abi::Error;
use tutti_abi::pmi::Job;
use tutti_pmi_support::{Announcing, Channel, Dialect, Fields, Store, number_in};

tutti_abi::params! {
    pub struct Params {}
}

tutti_abi::export! {
    pmi "pmi1": Announcing<Store<Pmi1>>, params Params,
    about "Start-up under Hydra, by PMI-1",
    priority "60",
    needs_env "PMI_FD",
}

struct Pmi1 {
    channel: Channel,
    store: String,
    longest_value: usize,
}

/// Some launchers read a request, with its key and the store's name, into a kilobyte.
const LONGEST_VALUE: u32 = 640;

impl Dialect for Pmi1 {
    fn open() -> Result<(Self, Job), Error> {
        let (rank, size) = (number_in("PMI_RANK")?, number_in("PMI_SIZE")?);
        let mut channel = Channel::open(1, 1)?;
        let mut query = |command| ask(&mut channel, command)?.succeeded();
        let room = query("get_maxes")?.number("vallen_max").unwrap_or(LONGEST_VALUE);
        let program = query("get_appnum")?.number("appnum").unwrap_or(0);
        let universe = query("get_universe_size")?.number("size").unwrap_or(0).max(size);
        let store: String =
            query("get_my_kvsname")?.get("kvsname").ok_or("the job has no store")?.into();
        let longest_value = room.saturating_sub(1).min(LONGEST_VALUE) as usize;
        let job = Job { rank, size, program, universe, ..Job::default() }.named(store.as_bytes());
        Ok((Self { channel, store, longest_value }, job))
    }

    fn channel(&mut self) -> &mut Channel {
        &mut self.channel
    }

    fn process_mapping(&mut self) -> Result<Option<String>, Error> {
        self.get("PMI_process_mapping")
    }

    fn longest_value(&self) -> usize {
        self.longest_value
    }

    fn put(&mut self, key: &str, value: &str) -> Result<(), Error> {
        let request = format!("put kvsname={} key={key} value={value}", self.store);
        ask(&mut self.channel, &request)?.succeeded().map(drop)
    }

    fn fence(&mut self) -> Result<(), Error> {
        ask(&mut self.channel, "barrier_in")?.succeeded().map(drop)
    }

    fn get(&mut self, key: &str) -> Result<Option<String>, Error> {
        let reply = ask(&mut self.channel, &format!("get kvsname={} key={key}", self.store))?;
        Ok(reply.succeeded().ok().and_then(|reply| reply.get("value").map(String::from)))
    }

    fn abort_request(status: i32) -> String {
        format!("cmd=abort exitcode={status}\n")
    }

    fn finalize_request() -> String {
        "cmd=finalize\n".into()
    }
}

fn ask(channel: &mut Channel, request: &str) -> Result<Fields, Error> {
    channel.send(&format!("cmd={request}\n"))?;
    Ok(Fields::split(&channel.line()?, ' '))
}
