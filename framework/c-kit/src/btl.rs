//! A BTL in C.

use crate::{Open, Opened, Own, entry, exported, refusal, slice_at};
use std::ffi::c_char;
use tutti_abi::btl::{Abilities, Atomic, Btl, Header, Limits, Payload, Region, Sink, Transfer};
use tutti_abi::{Error, Host, Outcome, Peer, Sleep};

#[repr(C)]
pub struct Entries {
    pub open: Open,
    pub reach: Option<unsafe extern "C" fn(Own, Peer, &mut Limits) -> *const c_char>,
    pub send: Option<unsafe extern "C" fn(Own, Peer, Header, *const u8, usize) -> Outcome>,
    pub poll: Option<unsafe extern "C" fn(Own, &mut Sink<'_>) -> bool>,
    pub arm: Option<unsafe extern "C" fn(Own) -> Sleep>,
    pub close: Option<unsafe extern "C" fn(Own) -> bool>,
    pub register_region: Option<unsafe extern "C" fn(Own, Peer, &mut Region) -> Outcome>,
    pub deregister_region: Option<unsafe extern "C" fn(Own, &Region)>,
    pub put: Option<unsafe extern "C" fn(Own, Peer, &Transfer) -> Outcome>,
    pub get: Option<unsafe extern "C" fn(Own, Peer, &Transfer) -> Outcome>,
    pub atomic: Option<unsafe extern "C" fn(Own, Peer, &Atomic) -> Outcome>,
    pub part: Option<unsafe extern "C" fn(Own, Peer, bool) -> bool>,
}

pub struct CBtl {
    opened: Opened<Entries>,
    /// For a payload that is scattered.
    packed: Vec<u8>,
}

impl Btl for CBtl {
    fn open(host: Host) -> Result<Self, Error> {
        let is_whole =
            |it: &Entries| it.reach.and(it.send).and(it.poll).and(it.arm).and(it.close).is_some();
        Ok(Self {
            opened: Opened::new(host, |it: &Entries| (it.open, is_whole(it)))?,
            packed: Vec::new(),
        })
    }

    fn reach(&mut self, peer: Peer) -> Result<Limits, Error> {
        let mut given = Limits { direct_min: 0, ..Limits::new(Abilities::NONE, 0) };
        let reason = entry!(self.opened, reach(peer, &mut given));
        // SAFETY: the promises in the header.
        unsafe { refusal(reason)? };
        let or_longest = |len| if len == 0 { given.max_payload } else { len };
        Ok(Limits {
            eager_limit: or_longest(given.eager_limit),
            least_piece: or_longest(given.least_piece),
            ..given
        })
    }

    fn send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Outcome {
        let bytes = payload.as_slice().unwrap_or_else(|| {
            self.packed.clear();
            payload.append_to(&mut self.packed);
            &self.packed
        });
        entry!(self.opened, send(to, header, bytes.as_ptr(), bytes.len()))
    }

    fn poll(&mut self, sink: &mut Sink<'_>) -> bool {
        entry!(self.opened, poll(sink))
    }

    fn arm(&mut self) -> Sleep {
        entry!(self.opened, arm())
    }

    unsafe fn register(&mut self, peer: Peer, region: &mut Region) -> Outcome {
        entry!(self.opened, register_region?(peer, region)).unwrap_or(Outcome::DECLINED)
    }

    fn deregister(&mut self, region: &Region) {
        entry!(self.opened, deregister_region?(region));
    }

    unsafe fn put(&mut self, to: Peer, transfer: &Transfer) -> Outcome {
        entry!(self.opened, put?(to, transfer)).unwrap_or(Outcome::DECLINED)
    }

    unsafe fn get(&mut self, from: Peer, transfer: &Transfer) -> Outcome {
        entry!(self.opened, get?(from, transfer)).unwrap_or(Outcome::DECLINED)
    }

    unsafe fn atomic(&mut self, at: Peer, atomic: &Atomic) -> Outcome {
        entry!(self.opened, atomic?(at, atomic)).unwrap_or(Outcome::DECLINED)
    }

    fn part(&mut self, peer: Peer, failed: bool) -> bool {
        entry!(self.opened, part?(peer, failed)).unwrap_or(true)
    }

    fn close(&mut self) -> bool {
        entry!(self.opened, close())
    }
}

exported! {
    fn tutti_deliver(sink: &mut Sink<'_>, from: Peer, header: Header, payload: *const u8, len: usize) -> bool {
        sink.deliver(from, header, slice_at(payload, len))
    }

    fn tutti_completed(sink: &mut Sink<'_>, token: u64, outcome: Outcome) {
        sink.completed(token, outcome)
    }
}
