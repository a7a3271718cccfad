//! Gives a team its segment, once it has shown that it is worth one.

use crate::segment::ControlSegment;
use crate::{Module, SharedMemory, layout};
use tutti_abi::bcol::{Call, Collective};
use tutti_abi::raw::RawCall;
use tutti_abi::{Error, Outcome, Segment, tracing};

impl SharedMemory {
    /// The error is the outcome of a call that is not this component's to carry out.
    #[cold]
    pub fn first_segment<'a>(
        &self,
        module: &'a Module,
        call: &Call<'a>,
    ) -> Result<&'a ControlSegment, Outcome> {
        if module.segment.get().is_some() {
            return Err(Outcome::DECLINED);
        }
        let reduced_bytes = match call.collective() {
            Collective::REDUCE | Collective::ALLREDUCE => Some(call.send_block(0).len()),
            Collective::REDUCE_SCATTER => {
                call.send_span(0, call.team().size()).map(|all| all.len())
            }
            _ => None,
        };
        let is_long = reduced_bytes.is_some_and(|len| len >= self.params.warm_up_limit);
        if module.count_early_call() < self.params.warm_up_calls && !is_long {
            // A reduction must give the same bits before and after the warm-up.
            return Err(reduced_bytes
                .map_or(Outcome::DECLINED, |_| call.delegate(RawCall::BRACKETED).into()));
        }
        let segment = match call.team().rank() {
            0 => call.block_on(self.create_and_offer(call))?,
            _ => call.block_on(self.attach_offered(call))?,
        };
        self.used.boards.add(segment.is_some().into());
        module.segment.get_or_init(|| segment).as_ref().ok_or(Outcome::DECLINED)
    }

    /// Makes the memory, offers it, and tells all ranks whether all could attach it.
    async fn create_and_offer(&self, call: &Call<'_>) -> Result<Option<ControlSegment>, Outcome> {
        let size = call.team().size();
        let crowded = match self.params.crowded.as_str() {
            "auto" => self.host.surroundings().crowded,
            choice => choice == "yes",
        };
        let tuning = self.params.tuning(size, crowded);
        let memory = or_log(self.host.create_segment(layout::total_bytes(size, tuning)));
        let key = memory.as_ref().map_or(0, Segment::key);
        let mut agreed = memory.is_some();
        for rank in 1..size {
            send_words(call, rank, [agreed.into(), key, crowded.into()])?;
        }
        for rank in 1..size {
            agreed &= receive_words(call, rank).await? == [1];
        }
        for rank in 1..size {
            send_words(call, rank, [agreed.into()])?;
        }
        call.wait_all().await?;
        if !agreed {
            memory.into_iter().for_each(Segment::discard);
            return Ok(None);
        }
        Ok(memory.map(|memory| ControlSegment::new(self.host, call.team(), memory, tuning)))
    }

    async fn attach_offered(&self, call: &Call<'_>) -> Result<Option<ControlSegment>, Outcome> {
        let [made, key, crowded] = receive_words(call, 0).await?;
        let tuning = self.params.tuning(call.team().size(), crowded == 1);
        let len = layout::total_bytes(call.team().size(), tuning);
        let memory = (made == 1).then(|| or_log(self.host.attach_segment(key, len))).flatten();
        send_words(call, 0, [memory.is_some().into()])?;
        let agreed = receive_words(call, 0).await? == [1];
        let segment = |memory| ControlSegment::new(self.host, call.team(), memory, tuning);
        Ok(memory.filter(|_| agreed).map(segment))
    }
}

fn or_log(memory: Result<Segment, Error>) -> Option<Segment> {
    memory.inspect_err(|why| tracing::info!("a communicator will use messages: {why}")).ok()
}

fn send_words<const N: usize>(call: &Call<'_>, to: usize, words: [u64; N]) -> Result<(), Outcome> {
    let message = call.scratch(size_of_val(&words))?;
    message.write(words.map(u64::to_ne_bytes).as_flattened());
    call.send(to, message);
    Ok(())
}

async fn receive_words<const N: usize>(call: &Call<'_>, from: usize) -> Result<[u64; N], Outcome> {
    let mut words = [[0; 8]; N];
    let message = call.scratch(size_of_val(&words))?;
    call.wait(call.receive(from, message)).await?;
    tutti_abi::Target::from(words.as_flattened_mut()).copy_from(message.source());
    Ok(words.map(u64::from_ne_bytes))
}
