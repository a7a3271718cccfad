//! Long and synchronous messages: the book-keeping that both ends do, without calling a BTL.
//!
//! Each end counts the bytes that are not yet accounted for, and is done at zero.

use crate::State;
use crate::endpoint::{Bulk, Urgent};
use crate::streaming::Share;
use crate::wire::{self, Words};
use std::ops::Range;
use tutti_abi::btl::{Abilities, Header, Region};
use tutti_abi::pml::{Envelope, ReceiveRequest, SendRequest};
use tutti_abi::{Outcome, Peer};

pub struct LongSend {
    pub request: SendRequest,
    pub unaccounted: usize,
    pub registration: Option<Registration>,
    /// How much has gone with the RTS.
    pub tail: usize,
    goes_backwards: bool,
}

impl LongSend {
    pub fn new(request: SendRequest, registration: Option<Registration>) -> Self {
        let unaccounted = request.data().len();
        Self { unaccounted, request, registration, tail: 0, goes_backwards: false }
    }

    /// Splits what is left into the next piece, of up to `count` units, and the rest.
    pub fn cut(&self, left: &Range<usize>, count: usize, unit: usize) -> [Range<usize>; 2] {
        let most = count * unit;
        if self.goes_backwards {
            let cut = left.start + left.len().saturating_sub(most).next_multiple_of(unit);
            [cut..left.end, left.start..cut]
        } else {
            let cut = left.start + left.len().min(most);
            [left.start..cut, cut..left.end]
        }
    }
}

pub struct LongReceive {
    pub request: ReceiveRequest,
    pub offer: Words,
    /// As much of the message as fits.
    pub wanted: usize,
    pub missing: usize,
    pub share: Share,
    pub registration: Option<Registration>,
    pub keeps_tail: bool,
}

#[derive(Clone, Copy)]
pub struct Registration {
    pub transport: usize,
    pub region: Region,
}

/// Bytes that one end moves by itself. They are accounted for there only once the other end has
/// been told, since the program may make no further call after its request is complete.
#[derive(Clone, Copy)]
pub enum Moved {
    Put {
        send: usize,
        receive: usize,
        len: usize,
    },
    Get {
        receive: usize,
        len: usize,
    },
    /// Of a loan.
    Taken {
        receive: usize,
        len: usize,
    },
}

/// A request that is over, and that is completed once its memory is deregistered.
pub enum Ended {
    Send(SendRequest),
    Receive(ReceiveRequest),
}

/// Who moves the bytes of a message that both ends have registered.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Auto,
    Send,
    Put,
    Get,
    Split,
}

impl Way {
    pub fn named(name: &str) -> Self {
        match name {
            "send" => Self::Send,
            "put" => Self::Put,
            "get" => Self::Get,
            "split" => Self::Split,
            _ => Self::Auto,
        }
    }

    /// The nearest that a transport can do: never `Auto`. `is_huge` is by `split_min`.
    pub fn settle(self, abilities: Abilities, crowded: bool, is_huge: bool) -> Self {
        let (put, get) = (abilities.has(Abilities::PUT), abilities.has(Abilities::GET));
        // Pieces and halves keep two cores copying at once, which beats one copy by the kernel.
        let both_copy = abilities.has(Abilities::CPU_DRIVEN) && !crowded;
        match self {
            Self::Send => Self::Send,
            Self::Split if put && get => Self::Split,
            Self::Auto if both_copy && is_huge && put && get => Self::Split,
            Self::Auto if both_copy => Self::Send,
            Self::Put if put => Self::Put,
            _ if get => Self::Get,
            _ if put => Self::Put,
            _ => Self::Send,
        }
    }
}

impl State {
    /// A receive has matched an RTS. Returns its number.
    pub fn accept(&mut self, request: ReceiveRequest, envelope: Envelope, offer: Words) -> usize {
        if !request.is_awaited() {
            self.absence.note_unattended();
        }
        let receive = self.admit(request, envelope, offer);
        self.endpoints.queue_urgent(envelope.peer, Urgent::Accept(receive, None));
        receive
    }

    /// A receive has matched an RTS that brought its data.
    pub fn acknowledge(&mut self, request: ReceiveRequest, envelope: Envelope, offer: Words) {
        let receive = self.admit(request, envelope, offer);
        self.release_all(envelope.peer, receive);
    }

    fn admit(&mut self, mut request: ReceiveRequest, envelope: Envelope, offer: Words) -> usize {
        request.set_message(envelope, offer.len);
        let wanted = offer.len.min(request.room().len());
        let share = self.streaming.admit(request.room().address(), wanted);
        self.receives.insert(LongReceive {
            request,
            offer,
            wanted,
            missing: wanted,
            share,
            registration: None,
            keeps_tail: false,
        })
    }

    /// Nothing is to come, and the sender waits to hear of the match.
    pub fn release_all(&mut self, peer: Peer, receive: usize) {
        let len = self.receives[receive].offer.len;
        self.receives[receive].missing = len;
        self.endpoints.queue_urgent(peer, Urgent::Moved(Moved::Get { receive, len }));
    }

    /// Asks the sender for part of a message, by put if `region` is given.
    pub fn clear(
        &mut self,
        peer: Peer,
        receive: usize,
        part: Range<usize>,
        region: Option<Region>,
    ) {
        let LongReceive { ref request, offer, ref share, keeps_tail, .. } = self.receives[receive];
        let header = wire::with_subject(wire::CTS, offer.subject, part.start);
        let is_in_pieces_here = region.is_none() && self.host.is_local(peer);
        let is_on_device = request.room().is_on_device();
        // A device's buffer is staged in rising order.
        let goes_backwards = is_in_pieces_here
            && !is_on_device
            && part.len() <= self.backwards_max
            && !self.streaming.applies_to(share);
        let (len, takes_loans) = (part.len(), is_in_pieces_here && is_on_device);
        let words = Words {
            len,
            subject: receive,
            region,
            is_huge: false,
            takes_loans,
            goes_backwards,
            keeps_tail,
        };
        self.endpoints.queue_urgent(peer, Urgent::Control(header, words));
    }

    pub fn cleared(&mut self, peer: Peer, send: usize, offset: usize, words: Words) {
        let kept = if words.keeps_tail { self.sends[send].tail } else { 0 };
        self.sends[send].unaccounted -= kept;
        let (receive, region) = (words.subject, words.region);
        let range = offset..offset + words.len - kept;
        let is_on_device = self.sends[send].request.data().is_on_device();
        let goes_backwards = words.goes_backwards && !is_on_device;
        self.sends[send].goes_backwards = goes_backwards;
        self.counters.backward_bytes.add(if goes_backwards { words.len } else { 0 });
        let work = match words.takes_loans && is_on_device {
            true => Bulk::Lend { send, receive, range },
            false => Bulk::Push { send, receive, range, region },
        };
        self.endpoints.queue_bulk(peer, work);
    }

    /// The packet that tells the other end of a part that has been moved.
    pub fn news_of(&self, part: &Moved) -> Header {
        match *part {
            Moved::Put { receive, len, .. } => wire::with_subject(wire::PUT_DONE, receive, len),
            Moved::Taken { len, .. } => wire::with_subject(wire::RETURNED, 0, len),
            Moved::Get { receive, len } => {
                wire::with_subject(wire::FIN, self.receives[receive].offer.subject, len)
            }
        }
    }

    pub fn sent(&mut self, send: usize, len: usize) {
        self.sends[send].unaccounted -= len;
        if self.sends[send].unaccounted == 0 {
            let LongSend { request, registration, .. } = self.sends.remove(send);
            self.end(Ended::Send(request), registration, Outcome::DONE);
        }
    }

    pub fn received(&mut self, receive: usize, len: usize) {
        self.receives[receive].missing -= len;
        if self.receives[receive].missing == 0 {
            self.end_receive(receive, Outcome::DONE);
        }
    }

    pub fn end_receive(&mut self, receive: usize, outcome: Outcome) {
        let LongReceive { request, registration, share, .. } = self.receives.remove(receive);
        self.streaming.release(share);
        self.end(Ended::Receive(request), registration, outcome);
    }

    pub fn end(&mut self, ended: Ended, registration: Option<Registration>, outcome: Outcome) {
        match registration {
            Some(registration) => self.ended.push((ended, registration, outcome)),
            None => ended.complete(outcome),
        }
    }
}

impl Ended {
    pub fn complete(self, outcome: Outcome) {
        match self {
            Self::Send(request) => request.complete(outcome),
            Self::Receive(request) if outcome == Outcome::DONE => request.finish(),
            Self::Receive(request) => request.complete(outcome),
        }
    }
}
