//! The suite for messaging layers. Each rank sends to the next in a ring, and so one alone sends to
//! itself. Every step has a context of its own.

mod one_sided;

use crate::Trial;
use crate::sample::{self, TestBuffer};
use std::time::{Duration, Instant};
use tutti_abi::raw::{Envelope, Request};
use tutti_abi::{Outcome, Peer};
use tutti_core::Runtime;

const LENGTHS: [usize; 12] = [0, 1, 8, 41, 129, 1000, 4097, 16385, 65536, 65537, 300_000, 3 << 20];

/// A request and its memory, neither of which is ever freed.
#[derive(Clone, Copy)]
struct Pending(*mut Request, TestBuffer);

struct Checker<'a> {
    runtime: &'static Runtime,
    trial: &'a Trial,
    context: u32,
    /// Requests that have ended, and were marked as pending again to show a second completion.
    retired: Vec<Pending>,
}

pub fn check(runtime: &'static Runtime, trial: &Trial) {
    let mut checker = Checker { runtime, trial, context: 0, retired: Vec::new() };
    checker.lengths();
    checker.order();
    checker.truncation();
    checker.synchronous_send();
    checker.probes();
    checker.cancellation();
    checker.one_sided();
    trial.cover("messages", "within a host", true);
    trial.cover("messages", "between hosts", runtime.job().hosts > 1);
    trial.cover("optional entries", "recall, part, abandon, revoke, backlog", false);
    checker.step("completes each request only once");
    checker.idle();
    let untouched = checker.retired.iter().all(|each| each.request().outcome == Outcome::PENDING);
    trial.require(untouched, || "a request was completed twice".into());
}

impl Pending {
    fn request(&self) -> &Request {
        // SAFETY: it is leaked, and the PML writes it only within calls, which this does not span.
        unsafe { &*self.0 }
    }
}

impl Checker<'_> {
    fn lengths(&mut self) {
        self.step("moves messages of every length, contiguous or not, expected or not");
        for (index, len) in LENGTHS.into_iter().flat_map(|len| [len; 8]).enumerate() {
            let (tag, flag) = (index as i32, |bit: usize| index & bit != 0);
            let send = self.send(tag, len, flag(1), 0);
            if flag(4) {
                self.wait_for_message(tag, false);
            }
            let receive = self.receive(self.incoming(tag), len + 1, flag(2));
            self.expect(receive, tag, len);
            self.finish(send, Outcome::DONE);
        }
    }

    fn order(&mut self) {
        self.step("matches in the order sent and posted, by context, source and tag");
        let len_of = |index: usize| if index % 10 == 5 { 100_000 } else { index };
        let stranger =
            self.receive(Envelope { context: self.context + 1, ..self.wildcard() }, 1, false);
        let sends: Vec<_> =
            (0..300).map(|index| self.send(index as i32 % 2, len_of(index), false, 0)).collect();
        // The odd ones are picked out first; the rest are then all that the wildcards can get.
        let odd = (1..300).step_by(2).map(|index| (index, self.incoming(1)));
        let any_tag = self.incoming(Envelope::ANY);
        let even = (0..300)
            .step_by(2)
            .map(|index| (index, if index % 4 == 0 { any_tag } else { self.wildcard() }));
        let post = |(index, wanted)| (index, self.receive(wanted, 100_000, false));
        for (index, receive) in odd.chain(even).map(post).collect::<Vec<_>>() {
            self.expect(receive, index as i32 % 2, len_of(index));
        }
        sends.into_iter().for_each(|send| self.finish(send, Outcome::DONE));
        self.cancel(stranger);
        self.finish(stranger, Outcome::CANCELLED);
    }

    fn truncation(&mut self) {
        self.step("reports a message that is longer than its buffer, and writes only what fits");
        for (len, capacity) in
            [(10, 9), (10, 0), (100_000, 50_001), (1 << 20, 0), (1 << 20, 700_001)]
        {
            let (send, receive) =
                (self.send(0, len, false, 0), self.receive(self.incoming(0), capacity, false));
            self.finish(receive, Outcome::TRUNCATED);
            let fits = &self.contents(self.previous(), 0, len)[..capacity];
            let right = receive.request().message_len == len && receive.1.holds_part_of(fits);
            self.trial.require(right, || {
                format!("{len} bytes into {capacity} left wrong bytes or a wrong length")
            });
            self.finish(send, Outcome::DONE);
        }
    }

    fn synchronous_send(&mut self) {
        self.step("completes a synchronous send only once it has matched");
        for len in [0, 8] {
            let send = self.send(0, len, false, Request::SYNCHRONOUS);
            self.idle();
            self.trial.require(send.request().outcome == Outcome::PENDING, || {
                "it ended unmatched".into()
            });
            // The next rank posts its receive only after this.
            let (go, gone) = (self.send(1, 0, false, 0), self.receive(self.incoming(1), 0, false));
            self.expect(gone, 1, 0);
            self.expect(self.receive(self.incoming(0), len, false), 0, len);
            [send, go].into_iter().for_each(|each| self.finish(each, Outcome::DONE));
        }
    }

    fn probes(&mut self) {
        self.step("shows the oldest message to a probe, and hides one that is claimed");
        let sends = [200_000, 5].map(|len| self.send(7, len, false, 0));
        let [seen, first, second] =
            [false, true, true].map(|claim| self.wait_for_message(7, claim));
        let lens = [seen, first, second].map(|found| found.len);
        self.trial
            .require(lens == [200_000, 200_000, 5], || format!("probes saw lengths {lens:?}"));
        for found in [second, first] {
            let receive = self.prepare(found.envelope, TestBuffer::new(found.len, false), 0);
            // SAFETY: the PML is open, the lock is held, and the request lasts for ever.
            unsafe { self.runtime.messenger().receive_claimed(found.message, receive.0) };
            self.expect(receive, 7, found.len);
        }
        sends.into_iter().for_each(|send| self.finish(send, Outcome::DONE));
    }

    fn cancellation(&mut self) {
        self.step("cancels the very receive that it is asked to");
        let receives = [(); 3].map(|()| self.receive(self.incoming(0), 8, false));
        self.cancel(receives[1]);
        self.finish(receives[1], Outcome::CANCELLED);
        // The previous rank sends only after this.
        let (go, gone) = self.exchange_backwards(&[], 0);
        self.finish(gone, Outcome::DONE);
        let sends = [go, self.send(0, 1, false, 0), self.send(0, 2, false, 0)];
        self.expect(receives[0], 0, 1);
        self.expect(receives[2], 0, 2);
        sends.into_iter().for_each(|send| self.finish(send, Outcome::DONE));
    }

    fn step(&mut self, contract: &str) {
        self.trial.step(contract);
        self.context += 2;
    }

    fn previous(&self) -> Peer {
        let job = self.runtime.job();
        Peer((job.rank + job.size - 1) % job.size)
    }

    /// A communicator's ranks are not the peers' numbers.
    fn rank_of(peer: Peer) -> i32 {
        peer.0 as i32 + 10
    }

    fn outgoing(&self, tag: i32) -> Envelope {
        let (job, context) = (self.runtime.job(), self.context);
        Envelope {
            peer: Peer((job.rank + 1) % job.size),
            context,
            source: Self::rank_of(self.runtime.me()),
            tag,
        }
    }

    fn incoming(&self, tag: i32) -> Envelope {
        Envelope {
            peer: self.previous(),
            context: self.context,
            source: Self::rank_of(self.previous()),
            tag,
        }
    }

    fn wildcard(&self) -> Envelope {
        Envelope {
            peer: Peer::ANY,
            context: self.context,
            source: Envelope::ANY,
            tag: Envelope::ANY,
        }
    }

    fn contents(&self, sender: Peer, tag: i32, len: usize) -> Vec<u8> {
        sample::bytes(u64::from(sender.0) << 56 | (tag as u64) << 32 | len as u64, len)
    }

    fn prepare(&self, envelope: Envelope, memory: TestBuffer, flags: u32) -> Pending {
        Pending(Box::leak(Box::new(Request::new(envelope, memory.buffer, flags))), memory)
    }

    fn send(&self, tag: i32, len: usize, scattered: bool, flags: u32) -> Pending {
        let data = TestBuffer::holding(&self.contents(self.runtime.me(), tag, len), scattered);
        let (send, messenger) =
            (self.prepare(self.outgoing(tag), data, flags), self.runtime.messenger());
        // SAFETY: the PML is open, the lock is held, and the request lasts for ever.
        unsafe {
            if flags == 0 && tag % 3 == 0 && messenger.send_now(self.outgoing(tag), *data.target())
            {
                (*send.0).outcome = Outcome::DONE;
            } else {
                messenger.send(send.0);
            }
        }
        send
    }

    fn receive(&self, wanted: Envelope, len: usize, scattered: bool) -> Pending {
        let receive = self.prepare(wanted, TestBuffer::new(len, scattered), 0);
        // SAFETY: the PML is open, the lock is held, and the request lasts for ever.
        unsafe { self.runtime.messenger().receive(receive.0) };
        receive
    }

    /// Starts a send to the previous rank, and a receive from the next, in the step's spare context.
    fn exchange_backwards(&self, bytes: &[u8], capacity: usize) -> (Pending, Pending) {
        let context = self.context + 1;
        let back = Envelope { peer: self.previous(), context, ..self.outgoing(0) };
        let send = self.prepare(back, TestBuffer::holding(bytes, false), 0);
        // SAFETY: the PML is open, the lock is held, and the request lasts for ever.
        unsafe { self.runtime.messenger().send(send.0) };
        (send, self.receive(Envelope { context, ..self.wildcard() }, capacity, false))
    }

    fn cancel(&self, pending: Pending) {
        // SAFETY: the PML is open, the lock is held, and the request lasts for ever.
        unsafe { self.runtime.messenger().cancel(pending.0) }
    }

    fn wait_for_message(&self, tag: i32, claim: bool) -> tutti_abi::raw::Probed {
        self.trial.awaiting("a probe to find a message");
        loop {
            // SAFETY: the PML is open, and the lock is held.
            match unsafe { self.runtime.messenger().probe(self.incoming(tag), claim) } {
                Ok(Some(found)) if found.envelope == self.incoming(tag) => return found,
                Ok(None) => tutti_core::lock::released(std::thread::yield_now),
                other => self.trial.fail(&format!("a probe gave {other:?}")),
            }
            self.runtime.poll();
        }
    }

    fn finish(&mut self, pending: Pending, expected: Outcome) {
        self.trial.awaiting(format_args!("a request of {} bytes", pending.1.buffer.len));
        self.runtime.wait_until(|| pending.request().outcome != Outcome::PENDING);
        // SAFETY: the PML has given the request back.
        let outcome = unsafe { std::ptr::replace(&raw mut (*pending.0).outcome, Outcome::PENDING) };
        self.trial.require(outcome == expected, || {
            format!("a request ended with {outcome:?}, not {expected:?}")
        });
        self.retired.push(pending);
    }

    fn expect(&mut self, receive: Pending, tag: i32, len: usize) {
        self.finish(receive, Outcome::DONE);
        let (mut envelope, wanted) = (receive.request().envelope, (self.incoming(tag), len));
        if envelope.peer == Peer::ANY {
            envelope.peer = self.previous();
        }
        let found = (envelope, receive.request().message_len);
        self.trial.require(found == wanted, || format!("a receive got {found:?}, not {wanted:?}"));
        let right = receive.1.holds(&self.contents(self.previous(), tag, len));
        self.trial.require(right, || format!("a message of {len} bytes left wrong bytes"));
    }

    fn idle(&self) {
        let start = Instant::now();
        self.runtime.wait_until(|| start.elapsed() > Duration::from_millis(50));
    }
}
