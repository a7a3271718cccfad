//! Puts, gets and atomics.

use crate::buffers::Buffer;
use crate::port::{Local, Posted, Remote};
use crate::{Ofi, Operation};
use std::ptr::with_exposed_provenance_mut;
use tutti_abi::btl::{Atomic, Region, Sink, Transfer};
use tutti_abi::tracing::info;
use tutti_abi::{Outcome, Peer};

/// The places in a region's key.
const REMOTE_KEY: usize = 0;
const REGISTRATION: usize = 1;

pub struct Access {
    peer: Peer,
    work: Work,
}

enum Work {
    /// What is left of it. It goes in pieces of the provider's longest message, one after another.
    Transfer {
        transfer: Transfer,
        is_put: bool,
    },
    Atomic {
        atomic: Atomic,
        words: Buffer,
    },
}

impl Ofi {
    /// `device` is libfabric's number for a driver, and that driver's for the device.
    ///
    /// # Safety
    /// As for [`tutti_abi::btl::Btl::register`].
    pub(crate) unsafe fn open_region(
        &mut self,
        region: &mut Region,
        device: Option<(i32, u32)>,
    ) -> Outcome {
        let base = with_exposed_provenance_mut(region.address as usize);
        // SAFETY: the caller's promise.
        let register = || unsafe { self.port.register(base, region.len as usize, true, device) };
        let registered = (self.limits.direct_min < usize::MAX && region.len > 0).then(register);
        let Some(Ok(number)) = registered.map(|it| it.inspect_err(|why| info!("{why}"))) else {
            return Outcome::DECLINED;
        };
        (region.key[REMOTE_KEY], region.key[REGISTRATION]) =
            (self.port.registration(number).1, number as u64);
        self.counters.registrations.add(1);
        Outcome::DONE
    }

    pub(crate) fn close_region(&mut self, region: &Region) {
        self.port.deregister(region.key[REGISTRATION] as usize);
    }

    /// # Safety
    /// As for [`tutti_abi::btl::Btl::put`].
    pub(crate) unsafe fn transfer(
        &mut self,
        peer: Peer,
        &transfer: &Transfer,
        is_put: bool,
    ) -> Outcome {
        if transfer.len == 0 {
            return Outcome::DONE;
        }
        let outcome = self.begin(Access { peer, work: Work::Transfer { transfer, is_put } });
        (if is_put { self.counters.puts } else { self.counters.gets })
            .add((outcome == Outcome::PENDING).into());
        outcome
    }

    /// # Safety
    /// As for [`tutti_abi::btl::Btl::atomic`].
    pub(crate) unsafe fn change(&mut self, peer: Peer, &atomic: &Atomic) -> Outcome {
        if ![Atomic::FETCH_ADD, Atomic::COMPARE_SWAP].contains(&atomic.operation) {
            return Outcome::DECLINED;
        }
        let Some(mut words) =
            self.sends.take(&mut self.port).unwrap_or_else(|why| self.host.fatal(&why))
        else {
            return Outcome::NO_ROOM;
        };
        words
            .target()
            .slice(8, 16)
            .write([atomic.operand, atomic.expected].map(u64::to_ne_bytes).as_flattened());
        let outcome = self.begin(Access { peer, work: Work::Atomic { atomic, words } });
        self.counters.atomics.add((outcome == Outcome::PENDING).into());
        outcome
    }

    fn begin(&mut self, access: Access) -> Outcome {
        let outcome = match self.post(&access) {
            Ok(true) => {
                self.pending.add(Operation::Access(access));
                self.unfinished += 1;
                self.review_business();
                return Outcome::PENDING;
            }
            Ok(false) => Outcome::NO_ROOM,
            Err(why) => (self.fail(access.peer, &why), Outcome::PEER_FAILED).1,
        };
        self.counters.retries.add(1);
        if let Work::Atomic { words, .. } = access.work {
            self.sends.free.give_back(words);
        }
        outcome
    }

    fn post(&mut self, Access { peer, work }: &Access) -> Posted {
        let peer = self.address_of(*peer).ok_or("the peer has failed")?;
        let (facts, context) = (&self.port.facts, self.pending.next_context());
        let remote = |region: &Region, offset| {
            let address = offset + if facts.has_virtual_addresses { region.address } else { 0 };
            Remote { peer, address, key: region.key[REMOTE_KEY] }
        };
        // SAFETY: the promises made to `transfer` and `change`, and the operation keeps the words.
        unsafe {
            match work {
                Work::Transfer { transfer: it, is_put } => {
                    let local = Local {
                        base: with_exposed_provenance_mut(
                            (it.local.address + it.local_offset) as usize,
                        ),
                        len: facts.longest_message.min(it.len as usize),
                        descriptor: self.port.registration(it.local.key[REGISTRATION] as usize).0,
                    };
                    let remote = remote(&it.remote, it.remote_offset);
                    if *is_put {
                        self.port.put(remote, local, context)
                    } else {
                        self.port.get(remote, local, context)
                    }
                }
                Work::Atomic { atomic: it, words } => {
                    let is_swap = it.operation == Atomic::COMPARE_SWAP;
                    self.port.atomic(
                        remote(&it.remote, it.remote_offset),
                        is_swap,
                        words.lend(24),
                        context,
                    )
                }
            }
        }
    }

    pub(crate) fn end_access(
        &mut self,
        mut access: Access,
        ending: Result<(), String>,
        sink: Option<&mut Sink<'_>>,
    ) {
        let piece = self.port.facts.longest_message as u64;
        if let (Work::Transfer { transfer: it, .. }, Ok(())) = (&mut access.work, &ending)
            && it.len > piece
        {
            (it.local_offset, it.remote_offset, it.len) =
                (it.local_offset + piece, it.remote_offset + piece, it.len - piece);
            return self.resume(access, sink);
        }
        self.unfinished -= 1;
        let outcome = ending.map_err(|why| (self.fail(access.peer, &why), Outcome::PEER_FAILED).1);
        let Some(sink) = sink else { return };
        match access.work {
            Work::Transfer { transfer, .. } => sink.completed(transfer.token, outcome.into()),
            Work::Atomic { atomic, words } => {
                // SAFETY: the promise made to `change`.
                unsafe {
                    atomic.old.cast::<u8>().copy_from_nonoverlapping(words.bytes().as_ptr(), 8)
                };
                self.sends.free.give_back(words);
                sink.completed(atomic.token, outcome.into());
            }
        }
    }

    /// Starts the next piece of a transfer.
    pub(crate) fn resume(&mut self, access: Access, sink: Option<&mut Sink<'_>>) {
        match self.post(&access) {
            Ok(true) => self.pending.add(Operation::Access(access)),
            Ok(false) => self.stalled.push(access),
            Err(why) => self.end_access(access, Err(why), sink),
        }
    }
}
