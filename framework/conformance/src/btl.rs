//! The suite for transports. It takes the PML's place, and holds one conversation with each peer
//! that the BTL reaches, in both directions at once.

use crate::sample::{self, TestBuffer};
use crate::{Trial, atomics};
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};
use tutti_abi::btl::{Abilities, Header, Landing, Limits, Receiver, Region, Transfer, Transports};
use tutti_abi::raw::Mapping;
use tutti_abi::{Outcome, Peer};
use tutti_core::Runtime;

const MESSAGES: u64 = 3000;
/// The offset and length of each put and get: unaligned, and not overlapping.
const PIECES: [(usize, usize); 5] = [(0, 1), (3, 4), (8, 4096), (4107, 70_001), (80_000, 3 << 20)];
const REGION_BYTES: usize = 80_000 + (3 << 20);
/// A place between the pieces, for atomics.
const WORD_OFFSET: u64 = 79_000;
const COUNTS_BYTES: usize = 4096;

// Kinds of message, in the top byte of the header. The rest of that word is a number.
const NUMBERED: u64 = 0;
const REGIONS: u64 = 1;
const PUT_DONE: u64 = 2;
const PUTS_MADE: u64 = 3;

struct Conversation {
    transport: usize,
    limits: Limits,
    /// Messages to send: kind, number, payload.
    outbox: VecDeque<(u64, u64, TestBuffer)>,
    arrived: Vec<bool>,
    arrivals: u64,
    landing: Option<TestBuffer>,
    /// What the peer gives, to be got from it and in its puts.
    expected: Vec<u8>,
    taken_by_put: TestBuffer,
    taken_by_get: TestBuffer,
    /// The registrations of what this rank gives, and of those two.
    own: Option<[Region; 3]>,
    /// The first two of the peer's, once it has sent them.
    theirs: Option<Option<[Region; 2]>>,
    /// Transfers by token: even for gets, odd for puts.
    unstarted: VecDeque<u64>,
    pending: Vec<u64>,
    puts_made: Option<u64>,
    puts_seen: u64,
    puts_expected: Option<u64>,
}

struct Checker<'a> {
    trial: &'a Trial,
    me: Peer,
    conversations: BTreeMap<Peer, Conversation>,
    deliveries: u64,
    /// Of the memory in which the ranks count who has finished. Rank 0 sends it with its regions.
    counts_key: u64,
}

pub fn check(runtime: &'static Runtime, trial: &Trial) {
    trial.step("reaches some peer of its own host");
    let (mut transports, me) = (Transports::new(runtime.host_of_a_pml()), runtime.me());
    let or_fail = |made: Result<Mapping, tutti_core::Error>| {
        made.unwrap_or_else(|why| trial.fail(&why.to_string()))
    };
    let counts_key =
        if me == Peer(0) { or_fail(runtime.create_segment(COUNTS_BYTES, 1)).key } else { 0 };
    let open = |peer| Some((peer, Conversation::open(&mut transports, me, peer, counts_key)?));
    let conversations: BTreeMap<_, _> =
        (0..runtime.job().size).map(Peer).filter_map(open).collect();
    trial.require(!conversations.is_empty(), || runtime.last_unreachable());

    trial.step("delivers each message once, intact and as ordered as it promises, and ends each put and get once");
    let mut checker = Checker { trial, me, conversations, deliveries: 0, counts_key };
    let (mut said, mut since, mut turn) = (String::new(), Instant::now(), 0);
    // It goes on for a moment after the end, to catch what comes twice.
    while checker.missing().is_some() || since.elapsed() < Duration::from_millis(200) {
        // The first in line varies, or with few buffers it would starve the others.
        turn += 1;
        let first = sample::mixed(turn) as usize % checker.conversations.len();
        for (&peer, conversation) in checker.conversations.iter_mut().skip(first) {
            conversation.advance(&mut transports, peer, trial);
        }
        if !transports.poll(&mut checker) {
            let _ = transports.arm();
            // The lock is kept, or the core's own thread might poll on the real PML's behalf.
            std::thread::yield_now();
            trial.fail_if_stalled();
        }
        if let Some(missing) = checker.missing() {
            since = Instant::now();
            if missing != said {
                trial.awaiting(&missing);
                said = missing;
            }
        }
    }
    trial.cover("messages", "within a host", true);
    trial.cover("messages", "between hosts", runtime.job().hosts > 1);
    let words = checker.conversations.iter().filter_map(|(&peer, each)| {
        let region =
            each.theirs.flatten().filter(|_| each.limits.abilities.has(Abilities::ATOMIC))?[1];
        Some(atomics::Word { peer, transport: each.transport, region, offset: WORD_OFFSET })
    });
    atomics::check(&mut transports, &words.collect::<Vec<_>>(), trial);
    trial.cover("endings", "parting from a peer, a lost peer, pausing", false);
    let size = runtime.job().size;
    if (0..size).map(Peer).all(|peer| peer == me || checker.conversations.contains_key(&peer)) {
        let shared = or_fail(runtime.attach_segment(checker.counts_key, COUNTS_BYTES, 1));
        // SAFETY: the mapping is aligned, starts as zeros, and is never detached.
        atomics::leave_together(&mut transports, unsafe { &*shared.base.cast() }, size, trial);
    }
    for Conversation { transport, own, .. } in checker.conversations.values() {
        // SAFETY: both ends have ended all their transfers.
        own.iter()
            .flatten()
            .for_each(|region| unsafe { transports.get(*transport).deregister(region) });
    }
}

fn seed(from: Peer, to: Peer, number: u64) -> u64 {
    u64::from(from.0) << 48 | u64::from(to.0) << 32 | number
}

impl Conversation {
    fn open(transports: &mut Transports, me: Peer, peer: Peer, counts_key: u64) -> Option<Self> {
        let (transport, limits) = transports.route(peer)?;
        let message = |number| {
            let random = sample::mixed(seed(me, peer, number)) as usize;
            let len = match number % 100 {
                0 if number < 1000 => limits.max_payload,
                1 if number < 1000 => random % limits.max_payload,
                2 if number < 1000 && limits.abilities.has(Abilities::LONG_PAYLOADS) => {
                    limits.max_payload
                        + 1
                        + random % ((Limits::LONG_FACTOR - 1) * limits.max_payload)
                }
                _ if number < 200 => number as usize % Limits::LEAST_PAYLOAD,
                _ => random % limits.max_payload.min(2000),
            };
            let is_scattered = number % 7 == 3 && len <= limits.max_payload;
            (
                NUMBERED,
                number,
                TestBuffer::holding(&sample::bytes(seed(me, peer, number), len), is_scattered),
            )
        };
        let given = TestBuffer::holding(&sample::bytes(seed(me, peer, 0), REGION_BYTES), false);
        let [taken_by_put, taken_by_get] = [(); 2].map(|()| TestBuffer::new(REGION_BYTES, false));
        // SAFETY: a test buffer lasts for ever.
        let mut register = |memory: TestBuffer| unsafe {
            transports.get(transport).register(peer, *memory.target())
        };
        let own = (|| Some([register(given)?, register(taken_by_put)?, register(taken_by_get)?]))();
        let words = own
            .iter()
            .flat_map(|own| &own[..2])
            .flat_map(|r| [r.address, r.len].into_iter().chain(r.key));
        let regions =
            TestBuffer::holding(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>(), false);
        Some(Self {
            transport,
            limits,
            outbox: (0..MESSAGES).map(message).chain([(REGIONS, counts_key, regions)]).collect(),
            arrived: vec![false; MESSAGES as usize],
            arrivals: 0,
            landing: None,
            expected: sample::bytes(seed(peer, me, 0), REGION_BYTES),
            taken_by_put,
            taken_by_get,
            own,
            theirs: None,
            unstarted: (0..2 * PIECES.len() as u64)
                .map(|index| u64::from(peer.0) << 32 | index)
                .collect(),
            pending: Vec::new(),
            puts_made: Some(0),
            puts_seen: 0,
            puts_expected: None,
        })
    }

    /// Sends and starts as much as there is room for.
    fn advance(&mut self, transports: &mut Transports, peer: Peer, trial: &Trial) {
        let btl = transports.get(self.transport);
        while let Some(&(kind, number, payload)) = self.outbox.front() {
            let header = Header(kind << 56 | number, !(payload.buffer.len as u64));
            match btl.send(peer, header, *payload.target()) {
                // The payload was copied, so it may be scribbled on.
                Outcome::DONE => payload.target().write(&vec![0; payload.buffer.len]),
                Outcome::NO_ROOM => break,
                Outcome::DECLINED if payload.buffer.len > self.limits.max_payload => {
                    self.outbox[0].2.buffer.len = self.limits.max_payload;
                    continue;
                }
                other => trial.fail(&format!("a send gave outcome {}", other.0)),
            }
            self.outbox.pop_front();
        }
        let Some(theirs) = self.theirs else { return };
        while let Some(&token) = self.unstarted.front() {
            let ((offset, len), is_put) = piece(token);
            let able =
                self.limits.abilities.has(if is_put { Abilities::PUT } else { Abilities::GET });
            let outcome =
                self.own.zip(theirs).filter(|_| able).map_or(Outcome::DECLINED, |(own, theirs)| {
                    let (local, remote) =
                        if is_put { (own[0], theirs[1]) } else { (own[2], theirs[0]) };
                    let (local_offset, remote_offset, len) =
                        (offset as u64, offset as u64, len as u64);
                    let transfer =
                        Transfer { local, remote, local_offset, remote_offset, len, token };
                    // SAFETY: both ends keep their buffers registered until all transfers have ended.
                    unsafe {
                        if is_put { btl.put(peer, &transfer) } else { btl.get(peer, &transfer) }
                    }
                });
            let is_made = [Outcome::PENDING, Outcome::DONE].contains(&outcome);
            trial.cover("remote memory", if is_put { "put" } else { "get" }, is_made);
            match outcome {
                Outcome::NO_ROOM => return,
                Outcome::DECLINED => {}
                Outcome::PENDING => self.pending.push(token),
                Outcome::DONE => self.transferred(token, trial),
                other => trial.fail(&format!("a put or get gave outcome {}", other.0)),
            }
            self.unstarted.pop_front();
        }
        if let Some(count) = self.puts_made.take_if(|_| self.pending.is_empty()) {
            self.outbox.push_back((PUTS_MADE, count, TestBuffer::new(0, false)));
        }
    }

    fn transferred(&mut self, token: u64, trial: &Trial) {
        if piece(token).1 {
            self.puts_made = self.puts_made.map(|count| count + 1);
            self.outbox.push_back((PUT_DONE, token, TestBuffer::new(0, false)));
        } else {
            self.require_in_place(self.taken_by_get, token, trial);
        }
    }

    fn require_in_place(&self, memory: TestBuffer, token: u64, trial: &Trial) {
        let (offset, len) = piece(token).0;
        let right =
            memory.target().slice(offset, len).to_vec() == self.expected[offset..offset + len];
        trial.require(right, || {
            format!("a put or get of {len} bytes had ended, and its data was not in place")
        });
    }
}

fn piece(token: u64) -> ((usize, usize), bool) {
    (PIECES[token as u32 as usize / 2], token % 2 == 1)
}

impl Checker<'_> {
    /// The first thing that has yet to happen.
    fn missing(&self) -> Option<String> {
        self.conversations.iter().find_map(|(peer, each)| {
            let what = if let Some(number) = each.arrived.iter().position(|&arrived| !arrived) {
                format!("message {number}, with {} of {MESSAGES} delivered,", each.arrivals)
            } else if !each.outbox.is_empty() {
                format!("room for {} more messages in the way", each.outbox.len())
            } else if !each.pending.is_empty() {
                format!("the completions of {} puts or gets", each.pending.len())
            } else if each.puts_made.is_some() || each.puts_expected != Some(each.puts_seen) {
                "the last messages".into()
            } else {
                return None;
            };
            Some(format!("{what} from rank {}", peer.0))
        })
    }
}

impl Receiver for Checker<'_> {
    fn deliver(&mut self, from: Peer, header: Header, payload: &[u8]) -> bool {
        let (trial, me) = (self.trial, self.me);
        let Some(each) = self.conversations.get_mut(&from) else {
            trial.fail(&format!("a message came from rank {}, which it does not reach", from.0))
        };
        let (kind, number) = (header.0 >> 56, header.0 << 8 >> 8);
        let about = |problem: &str| format!("message {number} from rank {} {problem}", from.0);
        trial
            .require(header.1 == !(payload.len() as u64), || about("has a wrong header or length"));
        if let Some(memory) = each.landing.take() {
            trial.require(memory.buffer.base.cast_const() == payload.as_ptr(), || {
                about("is not at its landing")
            });
        }
        match kind {
            NUMBERED if number < MESSAGES => {
                trial.require(
                    payload == sample::bytes(seed(from, me, number), payload.len()),
                    || about("has wrong bytes"),
                );
                trial.require(!std::mem::replace(&mut each.arrived[number as usize], true), || {
                    about("came twice")
                });
                let in_order =
                    number == each.arrivals || !each.limits.abilities.has(Abilities::ORDERED);
                trial.require(in_order, || {
                    about(&format!(
                        "came when {} was due: one was lost or overtaken",
                        each.arrivals
                    ))
                });
                each.arrivals += 1;
            }
            REGIONS => {
                self.counts_key |= number;
                let words: Vec<_> =
                    payload.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
                let region = |&[address, len, a, b, c, d]: &[u64; 6]| Region {
                    address,
                    len,
                    key: [a, b, c, d],
                };
                each.theirs = Some(
                    words.as_chunks().0.iter().map(region).collect::<Vec<_>>().try_into().ok(),
                );
            }
            PUT_DONE => {
                each.require_in_place(each.taken_by_put, number, trial);
                each.puts_seen += 1;
            }
            PUTS_MADE => each.puts_expected = Some(number),
            _ => trial.fail(&about("was never sent")),
        }
        self.deliveries += 1;
        !self.deliveries.is_multiple_of(5)
    }

    fn completed(&mut self, token: u64, outcome: Outcome) {
        let conversation = self.conversations.get_mut(&Peer((token >> 32) as u32));
        let Some(each) = conversation.filter(|each| each.pending.contains(&token)) else {
            self.trial.fail("a put or get was completed twice, or without being pending")
        };
        self.trial.require(outcome == Outcome::DONE, || {
            format!("a put or get ended with outcome {}", outcome.0)
        });
        each.pending.retain(|&other| other != token);
        each.transferred(token, self.trial);
    }

    fn landing(&mut self, from: Peer, header: Header, len: usize) -> Option<Landing> {
        let each = self.conversations.get_mut(&from).filter(|_| header.0.is_multiple_of(2))?;
        // SAFETY: a test buffer lasts for ever.
        Some(unsafe { Landing::new(each.landing.insert(TestBuffer::new(len, false)).buffer.base) })
    }
}
