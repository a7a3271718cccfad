//! `mpiexec --trace`: every call, and both ends of every message, up to a bound.

use super::arguments::Resolved;
use rustc_hash::FxHashMap;
use tutti_launch_protocol::profile::{Endpoint, Trace};

pub struct Tracer {
    pub trace: Trace,
    most: usize,
    /// Messages that have been started, by whether they are sent, their peer and their tag.
    counts: FxHashMap<(bool, u32, i32), u64>,
    /// By request.
    receives: FxHashMap<u32, Endpoint>,
    /// A receive with a wildcard may have taken any message, so the later ones cannot be numbered.
    has_lost_count: bool,
}

impl Tracer {
    pub fn new(most: usize) -> Self {
        let (trace, counts, receives) = Default::default();
        Self { trace, most, counts, receives, has_lost_count: false }
    }

    pub fn note_call(&mut self, site: u32, (start, end): (u64, u64), continues_last: bool) {
        let Trace { calls, sends, receives, is_cut } = &mut self.trace;
        *is_cut |= calls.len() + sends.len() + receives.len() >= self.most;
        match calls.last_mut() {
            _ if *is_cut => {}
            Some(last) if continues_last && last.0 == site => last.2 = end,
            _ => calls.push((site, start, end)),
        }
    }

    /// For an operation that a call from `start` to `end` has begun, or without a `request` has carried out.
    pub fn note_start(
        &mut self,
        operation: Resolved,
        request: Option<u32>,
        (start, end): (u64, u64),
    ) {
        self.has_lost_count |= operation.has_wildcard;
        let mut endpoint = |is_send, side: Option<(u32, Option<i32>)>, time| {
            let (peer, tag) =
                side.filter(|_| !self.trace.is_cut).and_then(|it| Some((it.0, it.1?)))?;
            let count = self.counts.entry((is_send, peer, tag)).or_default();
            *count += 1;
            Some(Endpoint { peer, tag, number: *count, time })
        };
        let send = endpoint(true, operation.to, start);
        let receive = endpoint(false, operation.from.filter(|_| !self.has_lost_count), end);
        self.trace.sends.extend(send);
        match (request, receive) {
            (Some(request), Some(receive)) => _ = self.receives.insert(request, receive),
            (Some(request), None) => _ = self.receives.remove(&request),
            (None, _) => self.trace.receives.extend(receive),
        }
    }

    pub fn note_completion(&mut self, request: u32, time: u64) {
        let receive = self.receives.remove(&request).filter(|_| !self.trace.is_cut);
        self.trace.receives.extend(receive.map(|it| Endpoint { time, ..it }));
    }
}
