//! Whether a fabric carries messages. An active port does not prove that it does.
//!
//! The first rank of each host is a node of a tree. A message goes down from rank 0, and each node
//! answers its parent once its children have answered it. So if rank 0 hears from all its children
//! in time, every host has exchanged messages with another, and none of them is still under way.

use crate::process::Process;
use std::time::{Duration, Instant};
use tutti_abi::btl::{Header, Receiver, Transports};
use tutti_abi::raw::{Buffer, Envelope, Messenger, Request, Transport};
use tutti_abi::{Outcome, Peer};

const FAN_OUT: usize = 16;
/// Longer than any packet, so that a switch that drops full ones shows.
const MESSAGE: &[u8] = &[0; 4200];
const PAUSE: Duration = Duration::from_micros(200);

/// A PML or a BTL, as far as the test uses it.
pub trait Carrier {
    /// Both ends give the same answer.
    fn reaches(&mut self, peer: Peer) -> bool;
    /// Returns whether it took the message.
    fn send(&mut self, to: Peer) -> bool;
    /// Makes progress, and adds to `heard` those whose messages have come.
    fn poll(&mut self, heard: &mut Vec<Peer>);
    /// Whether what it took needs no more polls.
    fn has_sent(&self) -> bool;
}

/// The ranks that take part: all if there is one host, since then its own ranks use the fabric.
/// Empty if this one does not.
pub fn nodes(process: &Process) -> Vec<Peer> {
    let job = process.launcher.job();
    match job.hosts {
        1 => (0..job.size).map(Peer).collect(),
        _ if process.modex.host_ranks()[0] != job.rank => Vec::new(),
        _ => process.launcher.first_ranks().into_iter().map(Peer).collect(),
    }
}

/// The children of the node at `place`. One that is out of reach is replaced by its own.
fn children(nodes: &[Peer], place: usize, reaches: &mut impl FnMut(Peer) -> bool) -> Vec<Peer> {
    let places = (place * FAN_OUT + 1..nodes.len()).take(FAN_OUT);
    let child =
        |at| if reaches(nodes[at]) { vec![nodes[at]] } else { children(nodes, at, reaches) };
    places.flat_map(child).collect()
}

/// One node's part in the test.
pub struct Node {
    is_root: bool,
    children: Vec<Peer>,
    parent: Option<Peer>,
    unsent: Vec<Peer>,
    heard: Vec<Peer>,
    has_called: bool,
    has_answered: bool,
}

impl Node {
    pub fn new(nodes: &[Peer], me: Peer, carrier: &mut impl Carrier) -> Option<Self> {
        let place = nodes.iter().position(|&node| node == me)?;
        let children = children(nodes, place, &mut |peer| carrier.reaches(peer));
        let (parent, unsent, heard, has_called, has_answered) = Default::default();
        Some(Self {
            is_root: place == 0,
            children,
            parent,
            unsent,
            heard,
            has_called,
            has_answered,
        })
    }

    /// Returns when its part is done, or `patience` has run out.
    pub fn run(&mut self, carrier: &mut impl Carrier, patience: Duration) {
        // Time in which the process was stopped says nothing of the fabric.
        let mut waited = Duration::ZERO;
        while waited < patience {
            let start = Instant::now();
            if self.step(carrier) {
                return;
            }
            std::thread::sleep(PAUSE);
            waited += start.elapsed().min(100 * PAUSE);
        }
    }

    /// Returns whether its part is done.
    fn step(&mut self, carrier: &mut impl Carrier) -> bool {
        carrier.poll(&mut self.heard);
        self.parent = self.heard.iter().copied().find(|peer| !self.children.contains(peer));
        if !self.has_called && (self.is_root || self.parent.is_some()) {
            (self.has_called, self.unsent) = (true, self.children.clone());
        }
        if self.has_called && !self.has_answered && self.silent_child().is_none() {
            self.has_answered = true;
            self.unsent.extend(self.parent.filter(|&parent| carrier.reaches(parent)));
        }
        self.unsent.retain(|&peer| !carrier.send(peer));
        self.has_answered && self.unsent.is_empty() && carrier.has_sent()
    }

    pub fn silent_child(&self) -> Option<Peer> {
        self.children.iter().copied().find(|child| !self.heard.contains(child))
    }

    pub fn neighbours(&self) -> impl Iterator<Item = Peer> {
        self.children.iter().copied().chain(self.parent)
    }
}

pub struct OverBtl {
    pub all: Transports,
    /// The one under test, and its number among them.
    pub btl: Transport,
    pub number: usize,
}

impl OverBtl {
    fn longest_message(&self, peer: Peer) -> Option<usize> {
        // SAFETY: the BTL is open, and in no other call.
        let limits = unsafe { self.btl.table.reach()(self.btl.instance, peer) };
        limits.into_result().ok().map(|limits| limits.max_payload)
    }
}

impl Carrier for OverBtl {
    fn reaches(&mut self, peer: Peer) -> bool {
        self.longest_message(peer).is_some()
    }

    fn send(&mut self, to: Peer) -> bool {
        let payload = &MESSAGE[..MESSAGE.len().min(self.longest_message(to).unwrap_or(0))];
        self.all.get(self.number).send(to, Header(0, 0), payload.into()) == Outcome::DONE
    }

    fn poll(&mut self, heard: &mut Vec<Peer>) {
        struct Senders<'a>(&'a mut Vec<Peer>);
        impl Receiver for Senders<'_> {
            fn deliver(&mut self, from: Peer, _: Header, _: &[u8]) -> bool {
                self.0.push(from);
                true
            }
        }
        self.all.poll(&mut Senders(heard));
    }

    fn has_sent(&self) -> bool {
        true
    }
}

/// Its requests and buffers are leaked, since the PML may keep them after a test that has failed.
pub struct OverPml {
    messenger: Messenger,
    own: Envelope,
    sends: Vec<*mut Request>,
    receives: Vec<*mut Request>,
}

impl OverPml {
    /// # Safety
    /// The PML is open, and the lock held, for as long as this is used.
    pub unsafe fn new(messenger: Messenger, me: Peer) -> Self {
        // SAFETY: the caller's promise.
        let context = unsafe { messenger.table.bounds()(messenger.instance) }.max_context;
        let own = Envelope { peer: me, context, source: me.0 as i32, tag: 0 };
        Self { messenger, own, sends: Vec::new(), receives: Vec::new() }
    }

    fn request(envelope: Envelope) -> *mut Request {
        let bytes = Buffer::contiguous(MESSAGE.to_vec().leak().as_mut_ptr(), MESSAGE.len());
        Box::into_raw(Box::new(Request::new(envelope, bytes, 0)))
    }
}

impl Carrier for OverPml {
    /// A rank that has another PML stays silent, and so fails the test.
    fn reaches(&mut self, _: Peer) -> bool {
        true
    }

    fn send(&mut self, to: Peer) -> bool {
        let request = Self::request(Envelope { peer: to, ..self.own });
        self.sends.push(request);
        // SAFETY: the promise made to `new`, and the request is leaked.
        unsafe { self.messenger.send(request) };
        true
    }

    fn poll(&mut self, heard: &mut Vec<Peer>) {
        let anyone = Envelope { peer: Peer::ANY, source: Envelope::ANY, ..self.own };
        // SAFETY: the promise made to `new`, and the requests are leaked.
        unsafe {
            self.messenger.table.progress()(self.messenger.instance);
            while let Ok(Some(found)) = self.messenger.probe(anyone, true) {
                let sender = Peer(found.envelope.source as u32);
                let request = Self::request(Envelope { peer: sender, ..found.envelope });
                self.receives.push(request);
                self.messenger.receive_claimed(found.message, request);
            }
            let done = self.receives.extract_if(.., |it| (**it).outcome == Outcome::DONE);
            heard.extend(done.map(|it| Peer((*it).envelope.source as u32)));
        }
    }

    fn has_sent(&self) -> bool {
        // SAFETY: the requests are leaked.
        self.sends.iter().all(|&request| unsafe { (*request).outcome } != Outcome::PENDING)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One rank's view of a network in which `deaf` hears nothing and `absent` ranks have no port.
    struct Simulated<'a> {
        me: Peer,
        inboxes: &'a mut [Vec<Peer>],
        deaf: Option<u32>,
        absent: &'a [u32],
    }

    impl Carrier for Simulated<'_> {
        fn reaches(&mut self, peer: Peer) -> bool {
            !self.absent.contains(&peer.0)
        }

        fn send(&mut self, to: Peer) -> bool {
            self.inboxes[to.index()].extend(Some(self.me).filter(|_| self.deaf != Some(to.0)));
            true
        }

        fn poll(&mut self, heard: &mut Vec<Peer>) {
            heard.append(&mut self.inboxes[self.me.index()]);
        }

        fn has_sent(&self) -> bool {
            true
        }
    }

    /// The child that rank 0 has not heard from, and how many nodes have finished.
    fn outcome(deaf: Option<u32>, absent: &[u32]) -> (Option<Peer>, usize) {
        let (all, mut inboxes) = (Vec::from_iter((0..300).map(Peer)), vec![Vec::new(); 300]);
        let mut nodes = Vec::new();
        for &me in all.iter().filter(|me| !absent.contains(&me.0)) {
            let carrier = &mut Simulated { me, inboxes: &mut inboxes, deaf, absent };
            nodes.push((me, Node::new(&all, me, carrier).unwrap(), false));
        }
        for _ in 0..10 {
            for (me, node, is_done) in nodes.iter_mut().filter(|(.., is_done)| !is_done) {
                *is_done =
                    node.step(&mut Simulated { me: *me, inboxes: &mut inboxes, deaf, absent });
            }
        }
        assert!(inboxes.iter().all(Vec::is_empty));
        (nodes[0].1.silent_child(), nodes.iter().filter(|(.., is_done)| *is_done).count())
    }

    #[test]
    fn rank_0_hears_from_all_unless_some_host_is_cut_off() {
        assert_eq!(outcome(None, &[]), (None, 300));
        assert_eq!(outcome(None, &[1, 17, 299]), (None, 297));
        for (deaf, silent) in [(0, 1), (16, 16), (40, 2), (299, 1)] {
            assert_eq!(outcome(Some(deaf), &[]).0, Some(Peer(silent)));
        }
    }
}
