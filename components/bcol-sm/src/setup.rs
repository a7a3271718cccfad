//! Gives a team its board, once it has shown that it is worth one.

use crate::board::Board;
use crate::{Module, SharedMemory};
use tutti_abi::bcol::{Call, Collective};
use tutti_abi::{Error, Outcome, Segment, tracing};

/// Other components may bracket a reduction this long in another way. Never leaving one to them
/// keeps its bits the same from the first call on.
const LONG_REDUCTION: usize = 64 << 10;
/// The same for a reduce-scatter, which `basic` by default brackets as here only up to this length.
const LONG_REDUCE_SCATTER: usize = 8 << 10;

impl SharedMemory {
    #[cold]
    pub fn first_board<'a>(
        &self,
        module: &'a Module,
        call: &Call<'a>,
    ) -> Result<&'a Board, Outcome> {
        if module.board.get().is_some() {
            return Err(Outcome::DECLINED);
        }
        let long = match call.collective() {
            Collective::REDUCE | Collective::ALLREDUCE => {
                call.send_block(0).len() >= LONG_REDUCTION
            }
            Collective::REDUCE_SCATTER => {
                let all = call.send_span(0, call.team().size());
                all.is_some_and(|all| all.len() > LONG_REDUCE_SCATTER)
            }
            _ => false,
        };
        if module.count_early_call() < self.params.warm_up_calls && !long {
            return Err(Outcome::DECLINED);
        }
        let board = match call.team().rank() {
            0 => call.block_on(self.lead(call))?,
            _ => call.block_on(self.follow(call))?,
        };
        self.used.boards.add(board.is_some().into());
        module.board.get_or_init(|| board).as_ref().ok_or(Outcome::DECLINED)
    }

    /// Makes the segment, offers it, and tells all ranks whether all could attach it.
    async fn lead(&self, call: &Call<'_>) -> Result<Option<Board>, Outcome> {
        let size = call.team().size();
        let crowded = match self.params.crowded.as_str() {
            "auto" => self.host.surroundings().crowded,
            choice => choice == "yes",
        };
        let tuning = self.params.tuning(size, crowded);
        let segment = or_log(self.host.create_segment(Board::bytes(size, tuning)));
        let key = segment.as_ref().map_or(0, Segment::key);
        let mut agreed = segment.is_some();
        for rank in 1..size {
            tell(call, rank, [agreed.into(), key, crowded.into()])?;
        }
        for rank in 1..size {
            agreed &= hear(call, rank).await? == [1];
        }
        for rank in 1..size {
            tell(call, rank, [agreed.into()])?;
        }
        call.wait_all().await?;
        if !agreed {
            segment.into_iter().for_each(Segment::discard);
            return Ok(None);
        }
        Ok(segment.map(|segment| Board::new(self.host, call.team(), segment, tuning)))
    }

    async fn follow(&self, call: &Call<'_>) -> Result<Option<Board>, Outcome> {
        let [made, key, crowded] = hear(call, 0).await?;
        let tuning = self.params.tuning(call.team().size(), crowded == 1);
        let len = Board::bytes(call.team().size(), tuning);
        let segment = (made == 1).then(|| or_log(self.host.attach_segment(key, len))).flatten();
        tell(call, 0, [segment.is_some().into()])?;
        let agreed = hear(call, 0).await? == [1];
        let board = |segment| Board::new(self.host, call.team(), segment, tuning);
        Ok(segment.filter(|_| agreed).map(board))
    }
}

fn or_log(segment: Result<Segment, Error>) -> Option<Segment> {
    segment.inspect_err(|why| tracing::info!("a communicator will use messages: {why}")).ok()
}

fn tell<const N: usize>(call: &Call<'_>, to: usize, words: [u64; N]) -> Result<(), Outcome> {
    let message = call.scratch(size_of_val(&words))?;
    message.write(words.map(u64::to_ne_bytes).as_flattened());
    call.send(to, message);
    Ok(())
}

async fn hear<const N: usize>(call: &Call<'_>, from: usize) -> Result<[u64; N], Outcome> {
    let mut words = [[0; 8]; N];
    let message = call.scratch(size_of_val(&words))?;
    call.wait(call.receive(from, message)).await?;
    tutti_abi::Target::from(words.as_flattened_mut()).copy_from(message.source());
    Ok(words.map(u64::from_ne_bytes))
}
