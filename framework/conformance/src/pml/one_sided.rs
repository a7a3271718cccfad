//! The optional one-sided entries. Each rank works on the next one's memory.

use super::{Checker, Pending};
use crate::sample::Room;
use tutti_abi::Outcome;
use tutti_abi::raw::{Access, AccessKind, Envelope, Messenger};

const LEN: usize = 300_000;

impl Checker<'_> {
    pub(super) fn one_sided(&mut self) {
        let Messenger { table, instance } = *self.runtime.messenger();
        // SAFETY: the PML is open, and the lock is held.
        let offer = table.one_sided().map(|entry| unsafe { entry(instance) }).unwrap_or_default();
        if !offer.transfers {
            return;
        }
        self.step("puts, gets and flushes");
        let (window, next) = (Room::new(LEN, false), self.outgoing(0).peer);
        // SAFETY: as above, and the memory lasts for ever.
        let registered = unsafe { table.register().unwrap()(instance, window.buffer.base, LEN) };
        let registered = registered.unwrap_or_else(|why| self.trial.fail(&why));
        let base = window.buffer.base.addr() as u64;
        let card = self.pass_back(&[&base.to_ne_bytes(), &registered.key[..]].concat());
        let (address, key) = card.split_first_chunk().unwrap();
        // SAFETY: as above.
        let attached = unsafe { table.attach().unwrap()(instance, next, key.into()) };
        let put = Access {
            kind: AccessKind::PUT,
            attached: attached.unwrap_or_else(|why| self.trial.fail(&why)),
            address: u64::from_ne_bytes(*address),
            operand: 0,
            expected: 0,
            reserved: [0; 2],
        };
        for len in [1, 4097, LEN] {
            let bytes = self.contents(self.runtime.me(), 0, len);
            self.access(put, Room::holding(&bytes, false));
            self.flush();
            let fetched =
                self.access(Access { kind: AccessKind::GET, ..put }, Room::new(len, false));
            self.trial.require(fetched.holds(&bytes), || format!("a get of {len} bytes is wrong"));
        }
        self.pass_on();
        let right = window.holds(&self.contents(self.previous(), 0, LEN));
        self.trial.require(right, || "a flushed put left wrong bytes".into());
        self.pass_back(&[]);
        if offer.atomics {
            self.step("fetches and changes values of 4 and 8 bytes");
            [4, 8].into_iter().for_each(|width| self.atomics(put, width));
        }
        self.flush();
        // SAFETY: as above, and all accesses are flushed.
        unsafe { table.detach().unwrap()(instance, put.attached) };
        self.pass_on();
        // SAFETY: as above, and the one rank that used it has detached.
        unsafe { table.deregister().unwrap()(instance, registered.handle) };
    }

    fn atomics(&mut self, put: Access, width: usize) {
        let bytes = |value: u64| match width {
            4 => (value as u32).to_ne_bytes().to_vec(),
            _ => value.to_ne_bytes().to_vec(),
        };
        let put = Access { address: put.address.next_multiple_of(8), ..put };
        self.access(put, Room::holding(&bytes(5), false));
        self.flush();
        for (kind, operand, expected, before) in [
            (AccessKind::ADD, 7, 0, 5),
            (AccessKind::AND, 6, 0, 12),
            (AccessKind::OR, 5, 0, 4),
            (AccessKind::XOR, 3, 0, 5),
            (AccessKind::SWAP, 20, 0, 6),
            (AccessKind::COMPARE_AND_SWAP, 30, 21, 20),
            (AccessKind::COMPARE_AND_SWAP, u64::MAX, 20, 20),
            (AccessKind::GET, 0, 0, u64::MAX),
        ] {
            let (access, room) =
                (Access { kind, operand, expected, ..put }, Room::new(width, false));
            let pending = self.start_access(access, room);
            let optional = [AccessKind::AND, AccessKind::OR, AccessKind::XOR].contains(&kind);
            if optional && pending.request().outcome == Outcome::DECLINED {
                let operand = match kind {
                    AccessKind::AND => before & operand,
                    AccessKind::OR => before | operand,
                    _ => before ^ operand,
                };
                self.access(Access { kind: AccessKind::SWAP, operand, ..put }, room);
            } else {
                self.finish(pending, Outcome::DONE);
            }
            self.trial.require(room.holds(&bytes(before)), || {
                format!("{kind:?} on {width} bytes fetched {:?}", room.target().to_vec())
            });
        }
    }

    fn start_access(&self, access: Access, room: Room) -> Pending {
        let (pending, pml) = (self.prepare(self.outgoing(0), room, 0), self.runtime.messenger());
        // SAFETY: the PML is open, the lock is held, and the request lasts for ever.
        unsafe { pml.table.access().unwrap()(pml.instance, access, pending.0) };
        pending
    }

    fn access(&mut self, access: Access, room: Room) -> Room {
        self.finish(self.start_access(access, room), Outcome::DONE);
        room
    }

    fn flush(&mut self) {
        let pending = self.prepare(self.outgoing(0), Room::new(0, false), 0);
        let pml = self.runtime.messenger();
        // SAFETY: the PML is open, the lock is held, and the request lasts for ever.
        unsafe { pml.table.flush().unwrap()(pml.instance, pending.0) };
        self.finish(pending, Outcome::DONE);
    }

    /// Returns once the previous rank has got here.
    fn pass_on(&mut self) {
        let send = self.send(1, 0, false, 0);
        self.expect(self.receive(self.incoming(1), 0, false), 1, 0);
        self.finish(send, Outcome::DONE);
    }

    /// Gives `bytes` to the previous rank, and returns the next one's.
    fn pass_back(&mut self, bytes: &[u8]) -> Vec<u8> {
        let context = self.context + 1;
        let back = Envelope { peer: self.previous(), context, ..self.outgoing(0) };
        let send = self.prepare(back, Room::holding(bytes, false), 0);
        // SAFETY: the PML is open, the lock is held, and the request lasts for ever.
        unsafe { self.runtime.messenger().send(send.0) };
        let receive = self.receive(Envelope { context, ..self.wildcard() }, 4096, false);
        [send, receive].into_iter().for_each(|each| self.finish(each, Outcome::DONE));
        receive.1.target().slice(0, receive.request().message_len).to_vec()
    }
}
