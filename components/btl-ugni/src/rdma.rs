//! Puts, gets and atomics: the choice of engine, and trying again.

use crate::Ugni;
use crate::eager::Offer;
use crate::gni::Result;
use crate::memory::{self, Piece};
use crate::params::Params;
use slab::Slab;
use std::collections::VecDeque;
use tutti_abi::btl::{Atomic, Sink};
use tutti_abi::{Outcome, Peer};
use tutti_support::{Budget, FreeList, Growth};
use ugni_sys::*;

/// A longer transfer is made in parts, so that a failure does not cost it all.
const LONGEST_POST: u64 = 64 << 20;
const USUAL_FMA_LIMIT: u64 = 1024;

/// What is left to move.
#[derive(Clone, Copy)]
pub struct Span {
    pub local: (u64, MemHandle),
    pub remote: (u64, MemHandle),
    pub len: u64,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub enum Action {
    Put,
    Get,
    /// The command and its operands.
    Atomic(u32, [u64; 2]),
}

pub enum Purpose {
    /// With the PML's token.
    Pml(u64),
    /// With the buffer that it goes into.
    Eager(Offer, Piece),
    /// With the PML's token, the word that the old value lands in, and where that is wanted.
    Atomic(u64, Piece, *mut u64),
}

struct Transfer {
    peer: Peer,
    span: Span,
    purpose: Purpose,
    failures: usize,
    /// Boxed, since the library holds its address.
    post: Box<PostDescriptor>,
}

pub struct Transfers {
    /// By post id.
    under_way: Slab<Transfer>,
    free: FreeList<Box<PostDescriptor>>,
    /// Registered words for what atomics fetch.
    words: FreeList<Piece>,
    /// Those that have found no room in the queue or the library.
    unposted: VecDeque<usize>,
    /// Those whose peer had failed when their turn came, for the next poll to end.
    abandoned: Vec<usize>,
    /// Of the local queue: one for each post. An event that is lost cannot be had again.
    entries: Budget,
}

impl Transfers {
    pub fn new(params: &Params) -> Self {
        Self {
            under_way: Slab::new(),
            free: FreeList::new(params.fragments()),
            words: FreeList::new(Growth { first: 64, step: 64, most: usize::MAX }),
            unposted: VecDeque::new(),
            abandoned: Vec::new(),
            entries: Budget::new(params.local_cq_size),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.under_way.is_empty()
    }
}

impl Ugni {
    /// Returns whether there was a fragment for it. The span's memory must last until it ends.
    pub fn begin_transfer(&mut self, peer: Peer, span: Span, purpose: Purpose) -> Result<bool> {
        let made = |count| self.counters.rdma_fragments.add(count);
        let Some(post) = self.transfers.free.take_or_make(made) else {
            return Ok(false);
        };
        let id =
            self.transfers.under_way.insert(Transfer { peer, span, purpose, failures: 0, post });
        self.transfers.unposted.push_back(id);
        self.post_transfers().map(|()| true)
    }

    /// As [`Self::begin_transfer`].
    pub fn begin_atomic(&mut self, peer: Peer, atomic: &Atomic, action: Action) -> Result<bool> {
        let word = self
            .memory
            .take(&mut self.transfers.words, 8, None, |_| {})?
            .expect("they have no limit");
        let remote =
            (atomic.remote.address + atomic.remote_offset, memory::handle_of(&atomic.remote));
        let span = Span { local: (word.address, word.handle), remote, len: 8, action };
        let begun =
            self.begin_transfer(peer, span, Purpose::Atomic(atomic.token, word, atomic.old))?;
        if !begun {
            self.transfers.words.give_back(word);
        }
        Ok(begun)
    }

    fn post_transfers(&mut self) -> Result<()> {
        while let Some(&id) = self.transfers.unposted.front() {
            if self.endpoints[&self.transfers.under_way[id].peer].has_failed {
                self.transfers.abandoned.extend(self.transfers.unposted.pop_front());
                continue;
            }
            if !self.transfers.entries.has(1) {
                self.counters.local_cq_stalls.add(1);
                break;
            }
            let Transfer { peer, span, post, .. } = &mut self.transfers.under_way[id];
            let length = span.len.min(LONGEST_POST);
            let by_fma = matches!(span.action, Action::Atomic(..))
                || length <= self.params.fma_limit.try_into().unwrap_or(USUAL_FMA_LIMIT);
            let (post_type, amo_cmd, [first_operand, second_operand]) = match span.action {
                Action::Put => (if by_fma { POST_FMA_PUT } else { POST_RDMA_PUT }, 0, [0; 2]),
                Action::Get => (if by_fma { POST_FMA_GET } else { POST_RDMA_GET }, 0, [0; 2]),
                Action::Atomic(command, operands) => (POST_AMO, command, operands),
            };
            **post = PostDescriptor {
                post_id: id as u64,
                post_type,
                amo_cmd,
                first_operand,
                second_operand,
                cq_mode: CQMODE_GLOBAL_EVENT,
                local_addr: span.local.0,
                local_mem_hndl: span.local.1,
                remote_addr: span.remote.0,
                remote_mem_hndl: span.remote.1,
                length,
                ..PostDescriptor::default()
            };
            // SAFETY: the descriptor is kept until its completion, and so is the span's memory.
            if !unsafe { self.device.post(self.endpoints[peer].rdma, self.queues.rdma, post) }? {
                break;
            }
            self.transfers.unposted.pop_front();
            self.transfers.entries.take(1);
            if by_fma { self.counters.fma_posts } else { self.counters.bte_posts }.add(1);
        }
        Ok(())
    }

    /// Acts on completions, and returns whether there were any.
    pub fn reap_transfers(&mut self, mut sink: Option<&mut Sink<'_>>) -> Result<bool> {
        let mut any = false;
        while let Some(entry) =
            self.local_event(self.queues.rdma, self.transfers.entries.taken() > 0)?
        {
            self.transfers.entries.give_back(1);
            let id = self.device.completed(self.queues.rdma, entry)?;
            let Transfer { peer, span, failures, post, .. } = &mut self.transfers.under_way[id];
            any = true;
            let mut outcome = Outcome::DONE;
            match self.device.error_in(entry) {
                None => {
                    (span.local.0, span.remote.0) =
                        (span.local.0 + post.length, span.remote.0 + post.length);
                    (span.len, *failures) = (span.len - post.length, 0);
                }
                Some((_, true)) if *failures + 1 < self.params.rdma_max_retries => {
                    *failures += 1;
                    self.counters.rdma_retries.add(1);
                }
                Some((words, _)) => {
                    let (peer, attempts, most) =
                        (*peer, *failures + 1, self.params.rdma_max_retries);
                    self.lose(peer, &format!("a transfer failed {attempts} time(s), with btl_ugni_rdma_max_retries = {most}: {words}"));
                    outcome = Outcome::PEER_FAILED;
                }
            }
            if outcome == Outcome::DONE && self.transfers.under_way[id].span.len > 0 {
                self.transfers.unposted.push_back(id);
                continue;
            }
            self.end_transfer(id, outcome, sink.as_deref_mut());
        }
        self.post_transfers()?;
        while let Some(id) = self.transfers.abandoned.pop() {
            self.end_transfer(id, Outcome::PEER_FAILED, sink.as_deref_mut());
            any = true;
        }
        Ok(any)
    }

    fn end_transfer(&mut self, id: usize, outcome: Outcome, mut sink: Option<&mut Sink<'_>>) {
        let Transfer { purpose, post, .. } = self.transfers.under_way.remove(id);
        self.transfers.free.give_back(post);
        match purpose {
            Purpose::Pml(token) => sink.iter_mut().for_each(|sink| sink.completed(token, outcome)),
            Purpose::Atomic(token, word, old) => {
                // SAFETY: the PML keeps that place writable until the operation ends.
                unsafe { word.bytes().pack_to(old.cast()) };
                self.transfers.words.give_back(word);
                sink.iter_mut().for_each(|sink| sink.completed(token, outcome));
            }
            Purpose::Eager(offer, room) => {
                self.eager_get_ended(offer, room, sink.filter(|_| outcome == Outcome::DONE))
            }
        }
    }
}
