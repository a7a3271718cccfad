//! Collective transfers in two phases: ranks trade their pieces with a few aggregators, which read
//! or write long stretches.
//!
//! Each round covers a window of the file, of which each aggregator has an equal share. A window
//! starts at the first byte that any rank has left, so stretches that none touches cost nothing.
//! A round costs three all-to-alls. A rank whose lists of runs reach their limit stops short, and the
//! next window starts there. An aggregator writes or reads one round's data while another's is on its way.

use super::hints::Tuning;
use super::payload::Payload;
use super::spares::Spares;
use super::stretches::Stretches;
use super::view::{Run, Runs, View};
use super::{Direction, File};
use crate::{Comm, Result};
use bytemuck::NoUninit;
use std::ops::Range;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use tutti_abi::Target;
use tutti_abi::raw::Buffer;

/// A rank whose data is one run of this length gains nothing from an aggregator.
const LONG_RUN: u64 = 1 << 20;
/// The same where all ranks share one host's page cache, and so do not contend for blocks.
const LONG_RUN_IN_A_HOST: u64 = 32 << 10;

/// So much of a local file an aggregator takes in a round, which then stays in the processor's cache.
const LOCAL_SHARE: usize = 512 << 10;

/// Bytes of `cb_buffer_size` for each run that an aggregator's lists may hold.
const BYTES_PER_RUN: usize = 2 * size_of::<Run>();
/// So many runs a rank may always give an aggregator in a round.
const FEW_RUNS: usize = 256;

/// What the ranks learn of one another's parts.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Share {
    start: i64,
    end: i64,
    len: u64,
    runs: u64,
    /// Whether it can go through aggregators.
    is_regular: bool,
    padding: [u8; 7],
    file_size: i64,
}

/// What a rank tells each other at the start of a round.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Notice {
    runs: usize,
    len: usize,
    /// Where it will go on after this round.
    next: i64,
}

/// How a transfer is divided.
pub(super) struct Rounds {
    direction: Direction,
    aggregators: Vec<usize>,
    /// This rank's part, less what is beyond the end of a file that is read.
    stream: Range<u64>,
    start: i64,
    share: i64,
    alignment: i64,
    /// The most runs that this rank gives one aggregator in a round, and all of them.
    most_runs: [usize; 2],
}

impl Rounds {
    /// The first collective of an access. `None` means that each rank is better off by itself.
    pub async fn plan(
        file: &File,
        view: &View,
        direction: Direction,
        mut stream: Range<u64>,
    ) -> Result<Option<Self>> {
        let tuning = file.hints.get();
        let Tuning { collective_buffering, cb_buffer_size, cb_block_size, cb_nodes, .. } = tuning;
        if !collective_buffering || file.atomicity.is_on() || file.comm.size() == 1 {
            file.comm.allgather(0_u8).await?;
            return Ok(None);
        }
        let (len, ascends) = (stream.end - stream.start, view.ascends(&stream));
        let Range { start, end } = if len > 0 && ascends { view.span(&stream) } else { 0..0 };
        let file_size =
            if direction == Direction::Read { file.storage.size() } else { Ok(i64::MAX) };
        // A rank that cannot learn the size sends all their own ways, and meets its error there. So
        // does one that may have no memory for an aggregator's copies and lists.
        let has_room = file.comm.runtime.has_room_for(4 * cb_buffer_size);
        let (is_regular, file_size) =
            (ascends && file_size.is_ok() && has_room, file_size.unwrap_or(0));
        let runs = view.run_count(len);
        let own = Share { start, end, len, runs, is_regular, padding: [0; 7], file_size };
        let mut parts = file.comm.allgather(own).await?;
        let file_size = parts.iter().map(|part| part.file_size).max().unwrap_or(0);
        let are_regular = parts.iter().all(|part| part.is_regular);
        parts.retain(|part| part.len > 0);
        let long = if file.is_on_one_host() { LONG_RUN_IN_A_HOST } else { LONG_RUN };
        let is_one_long_run = |it: &Share| it.len >= long && (it.end - it.start) as u64 == it.len;
        if !are_regular || parts.len() <= 1 || parts.iter().all(is_one_long_run) {
            return Ok(None);
        }
        stream.end = view.first_from(file_size, stream.clone());
        let start = parts.iter().map(|part| part.start).min().unwrap_or(0);
        let span = (parts.iter().map(|part| part.end).max().unwrap_or(0) - start) as u64;
        // Where ranks want the same bytes, an aggregator holds a copy for each.
        let copies = (parts.iter().map(|part| part.len).sum::<u64>() / span).max(1) as usize;
        let all_runs = (cb_buffer_size / BYTES_PER_RUN).max(FEW_RUNS);
        // A share that has half of those runs on average leaves room for uneven ones.
        let spacing = (span / parts.iter().map(|part| part.runs).sum::<u64>()).max(1) as usize;
        let most = (cb_buffer_size / copies).clamp(1, spacing.saturating_mul(all_runs / 2));
        let most = if tuning.is_local { most.min(LOCAL_SHARE / copies).max(1) } else { most };
        let rivals = parts.iter().filter(|part| part.start < own.end && own.start < part.end);
        let weight = own.runs as f64 / rivals.map(|part| part.runs).sum::<u64>().max(1) as f64;
        let most_runs = [((all_runs as f64 * weight) as usize).clamp(FEW_RUNS, all_runs), all_runs];
        let alignment = if cb_block_size <= most { cb_block_size } else { 1 };
        let even = (span as usize + start as usize % alignment).div_ceil(cb_nodes);
        let share = even.next_multiple_of(alignment).min(most - most % alignment) as i64;
        let (aggregators, alignment) = (tuning.aggregators(&file.comm), alignment as i64);
        Ok(Some(Self { direction, aggregators, stream, start, share, alignment, most_runs }))
    }

    /// Collective. Returns how many bytes were moved, or this rank's own failure.
    pub async fn transfer(&self, file: &File, view: &View, payload: &mut Payload) -> Result<usize> {
        let (comm, storage) = (&*file.exchange, &file.storage);
        let most_bytes = payload.longest_piece(file.hints.get().cb_buffer_size);
        let (mut runs, mut done) = (view.runs(self.stream.clone()), 0);
        let Spares { pages, mut copies } = Spares::take(comm.size());
        let (mut start, mut stretches, mut result) = (self.start, Stretches::new(pages), Ok(()));
        // What this rank is yet to get from each of a read.
        let mut awaited = None;
        while start != i64::MAX {
            let mut lists = self.deal(comm, &mut runs, start - start % self.alignment, most_bytes);
            let mut lens =
                Vec::from_iter(lists.iter().map(|it| it.iter().map(|run| run.len).sum()));
            let mut pieces = Vec::new();
            if self.direction == Direction::Write {
                pieces = payload
                    .next(lens.iter().sum())
                    .map(|it| self.cut(it, &lens))
                    .unwrap_or_else(|error| {
                        // It goes on as an aggregator only.
                        result = result.clone().and(Err(error));
                        lists.fill(Vec::new());
                        lens.fill(0);
                        runs.abandon();
                        vec![Buffer::EMPTY; comm.size()]
                    });
            }
            done += lens.iter().sum::<usize>();
            let next = runs.offset().unwrap_or(i64::MAX);
            let notice = |(list, &len): (&Vec<Run>, _)| Notice { runs: list.len(), len, next };
            let notices = comm.alltoall(lists.iter().zip(&lens).map(notice).collect()).await?;
            start = notices.iter().map(|notice| notice.next).min().unwrap_or(i64::MAX);

            let mut wanted: Vec<_> =
                notices.iter().map(|it| vec![Run::default(); it.runs]).collect();
            // SAFETY: the notices gave each buffer the length of its counterpart.
            unsafe { comm.alltoallv(&buffers(&mut lists), &buffers(&mut wanted)).await? };
            if self.direction == Direction::Write {
                resize(&mut copies, &notices);
                let rooms = buffers(&mut copies);
                let write = || result = result.clone().and_then(|()| stretches.write(storage));
                // SAFETY: as above.
                during(unsafe { comm.alltoallv(&pieces, &rooms) }, write).await?;
                result = result.and_then(|()| stretches.assemble(&wanted, &copies));
                continue;
            }
            let (delivery, mut read) = (awaited.replace(lens), Ok(()));
            let delivery = self.deliver(comm, (&mut copies, delivery), payload, &mut result);
            during(delivery, || read = stretches.read(storage, &wanted)).await?;
            resize(&mut copies, &notices);
            result = result.and(read.and_then(|()| stretches.copy_out(&wanted, &mut copies)));
            if result.is_err() {
                runs.abandon();
            }
        }
        match self.direction {
            Direction::Write => result = result.and_then(|()| stretches.write(storage)),
            Direction::Read => {
                self.deliver(comm, (&mut copies, awaited), payload, &mut result).await?
            }
        }
        Spares { pages: stretches.pages, copies }.keep();
        result.map(|()| done)
    }

    /// Trades what was read in the last round, if there was one: `copies` for pieces of those `lens`.
    async fn deliver(
        &self,
        comm: &Comm,
        (copies, lens): (&mut [Vec<u8>], Option<Vec<usize>>),
        payload: &mut Payload,
        result: &mut Result<()>,
    ) -> Result<()> {
        let Some(lens) = lens else { return Ok(()) };
        let (len, mut discarded) = (lens.iter().sum(), Vec::new());
        let room = result.clone().and_then(|()| payload.next(len)).unwrap_or_else(|error| {
            (*result, discarded) = (Err(error), vec![0; len]);
            discarded.as_mut_slice().into()
        });
        // SAFETY: that round's notices gave each buffer the length of its counterpart.
        unsafe { comm.alltoallv(&buffers(copies), &self.cut(room, &lens)).await }
    }

    /// By rank, the pieces of those `lens`, which lie in the order of the aggregators.
    fn cut(&self, bytes: Target<'_>, lens: &[usize]) -> Vec<Buffer> {
        let (mut pieces, mut offset) = (vec![Buffer::EMPTY; lens.len()], 0);
        for &rank in &self.aggregators {
            pieces[rank] = *bytes.slice(offset, lens[rank]).raw();
            offset += lens[rank];
        }
        pieces
    }

    /// The runs in the window at `start`, by the rank that takes care of them, as far as the limits
    /// on runs and on `bytes` allow.
    fn deal(
        &self,
        comm: &Comm,
        runs: &mut Runs<'_>,
        mut start: i64,
        mut bytes: usize,
    ) -> Vec<Vec<Run>> {
        let (mut lists, [each, mut all]) = (vec![Vec::new(); comm.size()], self.most_runs);
        for &rank in &self.aggregators {
            start = start.saturating_add(self.share);
            while let Some(offset) = runs.offset().filter(|&offset| offset < start) {
                if lists[rank].len() == each || all == 0 || bytes == 0 {
                    return lists;
                }
                let limit = offset.saturating_add_unsigned(bytes as u64).min(start);
                let run = runs.next_before(limit).expect("it starts before the limit");
                (all, bytes) = (all - 1, bytes - run.len);
                lists[rank].push(run);
            }
        }
        lists
    }
}

fn resize(copies: &mut [Vec<u8>], notices: &[Notice]) {
    for (copy, notice) in copies.iter_mut().zip(notices) {
        copy.resize(notice.len, 0);
        // Which ranks give much may change from round to round.
        copy.shrink_to(2 * notice.len);
    }
}

fn buffers<T>(lists: &mut [Vec<T>]) -> Vec<Buffer> {
    let buffer = |it: &mut Vec<T>| Buffer::contiguous(it.as_mut_ptr().cast(), size_of_val(&**it));
    lists.iter_mut().map(buffer).collect()
}

/// Starts `exchange`, does `work`, and then waits for it.
async fn during<T>(exchange: impl Future<Output = T>, work: impl FnOnce()) -> T {
    let mut exchange = pin!(exchange);
    // With no waker, since this task goes on at once.
    let first = exchange.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    work();
    match first {
        Poll::Ready(output) => output,
        Poll::Pending => exchange.await,
    }
}
