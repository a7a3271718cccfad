//! The optional one-sided entries. Each rank works on the next one's memory.

use super::Checker;
use crate::sample::TestBuffer;
use tutti_abi::Outcome;
use tutti_abi::raw::{Access, AccessKind};

const LEN: usize = 300_000;
/// By [`AccessKind`].
const ACCESSES: [&str; 8] = ["put", "get", "add", "and", "or", "xor", "swap", "compare and swap"];

impl Checker<'_> {
    pub(super) fn one_sided(&mut self) {
        ACCESSES.iter().for_each(|name| self.trial.cover("one-sided accesses", name, false));
        let pml = self.runtime.messenger();
        // SAFETY: the PML is open, and the lock is held.
        let offer = unsafe { pml.one_sided() };
        if !offer.transfers {
            return;
        }
        let (window, next) = (TestBuffer::new(LEN, false), self.outgoing(0).peer);
        // SAFETY: as above, and the memory lasts for ever.
        let registered = unsafe { pml.register(self.previous(), window.buffer.base, LEN) };
        let base = window.buffer.base.addr() as u64;
        let remote = registered.as_ref().map(|it| [&base.to_ne_bytes(), &it.key[..]].concat());
        let remote = self.pass_back(&remote.unwrap_or_default());
        // Ranks of one host are all alike, so none can register or all can.
        let (Ok(registered), Some((address, key))) = (registered, remote.split_first_chunk())
        else {
            return;
        };
        self.step("puts, gets and flushes");
        // SAFETY: as above.
        let attached = unsafe { pml.attach(next, key) };
        let put = Access {
            kind: AccessKind::PUT,
            attached: attached.unwrap_or_else(|why| self.trial.fail(&why)),
            address: u64::from_ne_bytes(*address),
            operand: 0,
            expected: 0,
            reserved: [0; 2],
        };
        if offer.atomics {
            [4, 8].into_iter().for_each(|width| self.atomics(put, width));
        }
        let mut written = 0;
        for len in [1, 4097, LEN] {
            let bytes = self.contents(self.runtime.me(), 0, len);
            if !self.access(put, TestBuffer::holding(&bytes, false)) {
                continue;
            }
            written = len;
            self.flush();
            let memory = TestBuffer::new(len, false);
            let is_wrong = self.access(Access { kind: AccessKind::GET, ..put }, memory)
                && !memory.holds(&bytes);
            self.trial.require(!is_wrong, || format!("a get of {len} bytes is wrong"));
        }
        self.pass_on();
        let right = written < LEN || window.holds(&self.contents(self.previous(), 0, LEN));
        self.trial.require(right, || "a flushed put left wrong bytes".into());
        self.flush();
        // SAFETY: as above, and all accesses are flushed.
        unsafe { pml.detach(put.attached) };
        self.pass_on();
        // SAFETY: as above, and the one rank that used it has detached.
        unsafe { pml.deregister(registered.handle) };
    }

    fn atomics(&mut self, put: Access, width: usize) {
        let bytes = |value: u64| match width {
            4 => (value as u32).to_ne_bytes().to_vec(),
            _ => value.to_ne_bytes().to_vec(),
        };
        let put = Access { address: put.address.next_multiple_of(8), ..put };
        if !self.access(put, TestBuffer::holding(&bytes(5), false)) {
            return;
        }
        self.flush();
        let mut value = 5;
        for (kind, operand, guesses) in [
            (AccessKind::ADD, 7, false),
            (AccessKind::AND, 6, false),
            (AccessKind::OR, 5, false),
            (AccessKind::XOR, 3, false),
            (AccessKind::SWAP, 20, false),
            (AccessKind::COMPARE_AND_SWAP, 30, false),
            (AccessKind::COMPARE_AND_SWAP, u64::MAX, true),
            (AccessKind::GET, 0, false),
        ] {
            let (expected, memory) = (value ^ u64::from(!guesses), TestBuffer::new(width, false));
            if !self.access(Access { kind, operand, expected, ..put }, memory) {
                continue;
            }
            if kind == AccessKind::ADD {
                self.step(&format!("fetches and changes values of {width} bytes"));
            }
            self.trial.require(memory.holds(&bytes(value)), || {
                format!("{kind:?} on {width} bytes fetched {:?}", memory.target().to_vec())
            });
            value = match kind {
                AccessKind::ADD => value + operand,
                AccessKind::AND => value & operand,
                AccessKind::OR => value | operand,
                AccessKind::XOR => value ^ operand,
                AccessKind::SWAP => operand,
                _ if guesses => operand,
                _ => value,
            };
        }
    }

    /// Returns whether it was made, and not declined.
    fn access(&mut self, access: Access, memory: TestBuffer) -> bool {
        loop {
            let pending = self.prepare(self.outgoing(0), memory, 0);
            // SAFETY: the PML is open, the lock is held, and the request lasts for ever.
            unsafe { self.runtime.messenger().access(access, pending.0) };
            match pending.request().outcome {
                Outcome::DECLINED => return false,
                Outcome::NO_ROOM => _ = self.runtime.poll(),
                _ => {
                    self.finish(pending, Outcome::DONE);
                    self.trial.cover("one-sided accesses", ACCESSES[access.kind.0 as usize], true);
                    return true;
                }
            }
        }
    }

    fn flush(&mut self) {
        let pending = self.prepare(self.outgoing(0), TestBuffer::new(0, false), 0);
        // SAFETY: the PML is open, the lock is held, and the request lasts for ever.
        unsafe { self.runtime.messenger().flush(pending.0) };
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
        let (send, receive) = self.exchange_backwards(bytes, 4096);
        [send, receive].into_iter().for_each(|each| self.finish(each, Outcome::DONE));
        receive.1.target().slice(0, receive.request().message_len).to_vec()
    }
}
