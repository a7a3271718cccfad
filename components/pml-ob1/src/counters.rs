//! The figures that ob1 keeps.

use tutti_abi::{Counter, CounterKind, Host};

pub struct Counters {
    pub posted: Depth,
    pub unexpected: Depth,
    pub pieced_messages: Counter,
    pub rendezvous: Counter,
    pub deferred: Counter,
    pub data_packets: Counter,
    pub streamed_bytes: Counter,
    pub backward_bytes: Counter,
    pub tails: Counter,
    pub puts: Counter,
    pub gets: Counter,
    pub loans: Counter,
    pub reordered: Counter,
}

/// A queue's length, now and at its longest.
pub struct Depth {
    level: Counter,
    peak: Counter,
}

impl Depth {
    fn new(host: Host, name: &str, what: &str) -> Self {
        let peak =
            host.counter(&format!("{name}_peak"), CounterKind::PEAK, &format!("{what}, at most"));
        Self { level: host.counter(name, CounterKind::LEVEL, what), peak }
    }

    #[inline(always)]
    pub fn grew_to(&self, len: usize) {
        self.level.set(len);
        self.peak.raise_to(len);
    }

    #[inline(always)]
    pub fn shrank_to(&self, len: usize) {
        self.level.set(len);
    }
}

impl Counters {
    pub fn new(host: Host) -> Self {
        let total = |name, help| host.counter(name, CounterKind::TOTAL, help);
        Self {
            posted: Depth::new(host, "posted_receives", "Receives that wait for a message"),
            unexpected: Depth::new(host, "unexpected_messages", "Messages that wait for a receive"),
            pieced_messages: total("pieced_messages", "Eager messages sent in several pieces"),
            rendezvous: total("rendezvous", "Messages that waited for their receive to be posted"),
            deferred: total(
                "deferred",
                "Eager messages whose payloads waited for room at the receiver",
            ),
            data_packets: total("data_packets", "Pieces of rendezvous messages sent as packets"),
            streamed_bytes: total(
                "streamed_bytes",
                "Bytes of such pieces that were received past the caches",
            ),
            backward_bytes: total("backward_bytes", "Bytes that were sent last piece first"),
            tails: total("tails", "Long messages whose last piece came before it was asked for"),
            puts: total("puts", "Parts of messages written into the receiver's memory"),
            gets: total("gets", "Parts of messages read from the sender's memory"),
            loans: total("loans", "Parts of messages offered to be copied from GPU to GPU"),
            reordered: total("reordered", "Packets held until those before them had come"),
        }
    }
}
