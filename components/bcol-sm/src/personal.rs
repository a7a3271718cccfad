//! Gathers, scatters and all-to-alls whose lengths only the two ends of each block know: one step.
//!
//! A rank's post begins with a word for each of its blocks, which says where the block ends in the post,
//! or that it is too long and comes as a message. So a reader learns of every block, even an empty one.

use crate::exchange::{clipped, pieces};
use crate::layout::{LINE, SHORT};
use crate::segment::{ControlSegment, failure};
use crate::{SharedMemory, exceeds};
use tutti_abi::bcol::{Call, Collective, Ended, Ticket};
use tutti_abi::{Outcome, Source, Target};

const WORD: usize = size_of::<u32>();
const BY_MESSAGE: u32 = 1 << 31;
const PREFETCHED: usize = 8 * LINE;

/// One call on one rank.
#[derive(Clone, Copy)]
struct Exchange<'c, 'a> {
    segment: &'c ControlSegment,
    call: &'c Call<'a>,
    /// How many blocks each post has.
    count: usize,
    /// The longest that goes in a post.
    limit: usize,
}

impl SharedMemory {
    #[inline(never)]
    pub fn gather(&self, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        self.used.gather.add(1);
        let (exchange, root) = (Exchange::new(segment, call, 1), call.root());
        if segment.rank != root {
            exchange.give_one(root, 0);
            segment.wake(root);
            segment.finish_after_or_all(None);
            return Ok(());
        }
        let (mine, own) = (call.send_block(0), call.receive_block(root));
        // As by messages, a short block is forgiven at a root whose own is short too.
        let is_exact = call.collective() == Collective::GATHER && mine.len() == own.len();
        exchange.take_from_all(
            |_| 0,
            is_exact,
            #[inline(always)]
            || call.copy(mine, own),
        )
    }

    #[inline(never)]
    pub fn scatter(&self, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        self.used.scatter.add(1);
        let exchange = Exchange::new(segment, call, segment.size - 1);
        let (root, mut ended) = (call.root(), Ok(()));
        if segment.rank == root {
            exchange.give_to_others();
            segment.wake_all();
            call.copy(call.send_block(root), call.receive_block(0));
        } else {
            let (index, receive) =
                (segment.place_among_others_of(root), exchange.expect(root, 0, false));
            ended = exchange.take((root, index), (0, receive), false);
        }
        segment.finish_after_or_all(Some(root));
        ended
    }

    #[inline(never)]
    pub fn alltoallv(&self, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        self.used.alltoallv.add(1);
        let exchange = Exchange::new(segment, call, segment.size - 1);
        let suits_pair = |len| len > exchange.limit && !exceeds(len, self.params.alltoall_limit);
        if segment.size == 2
            && suits_pair(call.send_block(1 - segment.rank).len())
            && suits_pair(call.receive_block(1 - segment.rank).len())
        {
            return self.alltoallv_of_pair(&exchange);
        }
        let ended = exchange.take_from_all(
            |from| segment.place_among_others_of(from),
            false,
            #[inline(always)]
            || {
                let len = exchange.give_to_others();
                call.copy(call.send_block(segment.rank), call.receive_block(segment.rank));
                segment.claim_next_post(len);
            },
        );
        // The last rank to post gets here without sleeping, so nobody is woken in vain before.
        segment.wake_all();
        ended
    }

    /// Two long blocks go in the pair buffers. A post has both lengths after the word that announces a
    /// message, which is what comes unless the other rank has posted the same.
    #[inline(never)]
    fn alltoallv_of_pair(&self, exchange: &Exchange<'_, '_>) -> Ended {
        const LEN: usize = WORD + 2 * size_of::<usize>();
        let (&Exchange { segment, call, .. }, other) = (exchange, 1 - exchange.segment.rank);
        let (mine, room, most) =
            (call.send_block(other), call.receive_block(other), segment.pair_buffer_bytes);
        let mut lengths = [mine.len(), room.len()].map(usize::to_ne_bytes);
        lengths.rotate_left(segment.rank);
        let (mut proposal, mut answer) = ([0; LEN], [0; LEN]);
        proposal[..WORD].copy_from_slice(&BY_MESSAGE.to_ne_bytes());
        proposal[WORD..].copy_from_slice(lengths.as_flattened());
        let fill = |at| {
            let (start, len) = clipped(mine.len(), at, most);
            segment.pair_buffer(other, len).copy_from(mine.slice(start, len));
        };
        fill(0);
        segment.post_copy(call, LEN, proposal[..].into());
        call.copy(call.send_block(segment.rank), call.receive_block(segment.rank));
        segment.claim_next_post(LEN);
        if segment.wait_for_data(call, other, LEN) == LEN {
            Target::from(&mut answer[..]).copy_from(segment.read(other, LEN));
        }
        segment.wake_all();
        if answer != proposal {
            return exchange.take_from_all(|_| 0, false, || _ = call.send(other, mine));
        }
        self.used.alltoallv_of_pair.add(1);
        segment.all_have_posted();
        segment.finish_with_swap();
        for (at, _) in pieces(mine.len().max(room.len()), most) {
            if at > 0 {
                fill(at);
                segment.swap_pair_buffers(call, 0)?;
            }
            let (start, len) = clipped(room.len(), at, most);
            room.slice(start, len).copy_from(segment.pair_buffer(other, len).source());
        }
        Ok(())
    }
}

impl<'c, 'a> Exchange<'c, 'a> {
    #[inline(always)]
    fn new(segment: &'c ControlSegment, call: &'c Call<'a>, count: usize) -> Self {
        // With more blocks, a pair buffer is one rank's share of a chunk too.
        let share = if count == 1 { segment.tuning.chunk } else { segment.pair_buffer_bytes };
        Self { segment, call, count, limit: segment.tuning.block_limit.min(share - WORD) }
    }

    /// The length of a post that has just this block, if that follows its flag and needs no packing.
    #[inline(always)]
    fn brief_len(&self, block: Source<'_>) -> Option<usize> {
        let is_brief = self.count == 1 && block.len() <= self.limit.min(SHORT - WORD);
        (is_brief && block.address().is_some()).then(|| WORD + block.len())
    }

    /// [`Self::give`], of a send block for each other rank.
    #[inline(always)]
    fn give_to_others(&self) -> usize {
        let Self { segment, call, .. } = *self;
        match self.count {
            1 => self.give_one(1 - segment.rank, 1 - segment.rank),
            _ => self.give(segment.others().map(|to| (to, call.send_block(to)))),
        }
    }

    /// [`Self::give`], of one send block.
    #[inline(always)]
    fn give_one(&self, to: usize, index: usize) -> usize {
        let (Self { segment, call, .. }, block) = (*self, self.call.send_block(index));
        let Some(len) = self.brief_len(block).filter(|_| segment.tuning.flat) else {
            return self.give(std::iter::once(index).map(|index| (to, call.send_block(index))));
        };
        segment.post(
            call,
            len,
            len,
            #[inline(always)]
            |post| {
                post.slice(WORD, block.len()).copy_from(block);
                post.write(&(len as u32).to_ne_bytes());
            },
        );
        len
    }

    /// Posts this rank's blocks, each of which comes with its rank, and sends the long ones. Returns the post's
    /// length.
    #[inline(never)]
    fn give(&self, blocks: impl Iterator<Item = (usize, Source<'a>)> + Clone) -> usize {
        let is_short = |block: &Source<'_>| block.len() <= self.limit;
        let short = blocks.clone().map(|(_, block)| block).filter(is_short);
        let (len, mut has_long) = (short.fold(self.count * WORD, |len, it| len + it.len()), false);
        let fill = |post: Target<'_>| {
            let mut end = self.count * WORD;
            for (index, (_, block)) in blocks.clone().enumerate() {
                let mut word = end as u32 | BY_MESSAGE;
                if is_short(&block) {
                    post.slice(end, block.len()).copy_from(block);
                    end += block.len();
                    word = end as u32;
                }
                has_long |= word & BY_MESSAGE != 0;
                post.slice(index * WORD, WORD).write(&word.to_ne_bytes());
            }
        };
        match self.count == 1 && !self.segment.tuning.flat {
            true => {
                self.segment.post_for(self.call, blocks.clone().map(|it| it.0), (len, len), fill)
            }
            false => self.segment.post(self.call, len, len, fill),
        }
        if has_long {
            blocks
                .filter(|(_, block)| !is_short(block))
                .for_each(|(to, it)| _ = self.call.send(to, it));
        }
        len
    }

    /// Ends the step with a block from every other rank. `index_in` says which of that rank's it is.
    #[inline(always)]
    fn take_from_all(
        &self,
        index_in: impl Fn(usize) -> usize,
        is_exact: bool,
        meanwhile: impl FnOnce(),
    ) -> Ended {
        let Self { segment, call, .. } = self;
        let is_long = |&from: &usize| call.receive_block(from).len() > self.limit;
        let (mut receives, mut ended) = (None, Ok(()));
        if segment.others().any(|from| is_long(&from)) {
            receives = Some(self.expect_from_all(is_exact).into_iter());
        }
        meanwhile();
        for from in segment.others() {
            let receive = receives.as_mut().filter(|_| is_long(&from)).and_then(Iterator::next);
            ended = ended.and(self.take((from, index_in(from)), (from, receive), is_exact));
        }
        segment.all_have_posted();
        segment.finish();
        ended
    }

    /// Starts to receive a block that looks long, so that it is not copied for coming early.
    #[inline(always)]
    fn expect(&self, from: usize, room: usize, is_exact: bool) -> Option<Ticket> {
        (self.call.receive_block(room).len() > self.limit)
            .then(|| self.receive(from, room, is_exact))
    }

    #[inline(never)]
    fn expect_from_all(&self, is_exact: bool) -> Vec<Ticket> {
        self.segment.others().filter_map(|from| self.expect(from, from, is_exact)).collect()
    }

    #[inline(never)]
    fn receive(&self, from: usize, room: usize, is_exact: bool) -> Ticket {
        let room = self.call.receive_block(room);
        if is_exact { self.call.receive(from, room) } else { self.call.receive_up_to(from, room) }
    }

    /// Waits for the post of `from`, and sees to its block `index`, which is for the receive block `room`.
    #[inline(always)]
    fn take(
        &self,
        (from, index): (usize, usize),
        (room, receive): (usize, Option<Ticket>),
        is_exact: bool,
    ) -> Ended {
        let (Self { segment, call, .. }, into) = (self, self.call.receive_block(room));
        let likely = self.count * (WORD + into.len());
        let len = match call.collective() {
            Collective::ALLTOALLV => segment.wait_for_data(call, from, likely),
            _ => segment.wait_for_leader(call, from, likely),
        };
        if let Some(len) = self.brief_len(into.source()).filter(|&brief| brief == len) {
            let post = segment.read(from, len);
            if word_of(post, 0) == len as u32 {
                into.copy_from(post.slice(WORD, into.len()));
                return Ok(());
            }
        }
        self.take_any((from, index), len, (room, receive), is_exact)
    }

    /// [`Self::take`], once the post has been seen to have the signature `len`.
    #[inline(never)]
    fn take_any(
        &self,
        (from, index): (usize, usize),
        len: usize,
        (room, receive): (usize, Option<Ticket>),
        is_exact: bool,
    ) -> Ended {
        let Self { segment, call, .. } = self;
        // A rank that is in another collective may have posted anything.
        if !(self.count * WORD..=segment.tuning.chunk).contains(&len) {
            return Err(failure(len));
        }
        let post = segment.read(from, len);
        // The word that says where a block lies would otherwise have to come first.
        if let Some(start) = post.address().filter(|_| self.count == 1) {
            let lines = (0..len.min(PREFETCHED)).step_by(LINE);
            lines.for_each(|at| tutti_abi::prepare_to_read(start.wrapping_add(at)));
        }
        let end = word_of(post, index);
        if end & BY_MESSAGE != 0 {
            _ = receive.unwrap_or_else(|| self.receive(from, room, is_exact));
            return Ok(());
        }
        let start = index
            .checked_sub(1)
            .map_or(self.count * WORD, |it| (word_of(post, it) & !BY_MESSAGE) as usize);
        if !(start..=len).contains(&(end as usize)) {
            return Err(Outcome::TRUNCATED);
        }
        let (block, room) = (post.slice(start, end as usize - start), call.receive_block(room));
        let is_missing = block.is_empty() && call.collective() == Collective::ALLTOALLV;
        if block.len() < room.len() && (is_exact || is_missing || call.is_exact()) {
            call.note_mismatch();
        }
        call.copy(block, room);
        receive.inspect(|&needless| call.block_on(call.withdraw(needless)));
        Ok(())
    }
}

#[inline(always)]
fn word_of(post: Source<'_>, index: usize) -> u32 {
    let mut bytes = [0; WORD];
    Target::from(&mut bytes[..]).copy_from(post.slice(index * WORD, WORD));
    u32::from_ne_bytes(bytes)
}
