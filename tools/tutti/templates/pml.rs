//! A messaging layer for Tutti, as plain as one can be: it copies every message whole, sends it in
//! pieces over a BTL that keeps order, and matches by searching two lists.
//!
//! A PML with a network of its own leaves out `uses "btl"`. `cargo doc --open` shows each method's
//! contract.
#![forbid(unsafe_code)]

use std::collections::{HashMap, VecDeque};
use tutti_abi::btl::{Abilities, Header, Receiver, Transports};
use tutti_abi::pml::{Envelope, Pml, Probed, ReceiveRequest, RequestId, SendRequest};
use tutti_abi::{Counter, CounterKind, Error, Host, Outcome, Peer, Sleep};

tutti_abi::export! {
    pml "example": Plain, params Params,
    about "Copies every message, and matches by searching",
    // Above ob1's 20, so that it wins.
    priority "60",
    uses "btl",
}

tutti_abi::params! {
    struct Params {}
}

// Kinds of packet. A message is any number of pieces, and then its envelope.
const PIECE: u64 = 0;
const ENVELOPE: u64 = 1;
/// Its payload is a ticket, to be sent back in `MATCHED`.
const SYNCHRONOUS_ENVELOPE: u64 = 2;
const MATCHED: u64 = 3;

struct Plain {
    transports: Transports,
    /// Each peer's BTL and longest payload.
    routes: HashMap<Peer, Option<(usize, usize)>>,
    lists: Lists,
    messages_sent: Counter,
}

/// What a poll may touch. It cannot send, so it queues.
#[derive(Default)]
struct Lists {
    posted: Vec<ReceiveRequest>,
    unexpected: Vec<Message>,
    claimed: HashMap<u64, Message>,
    pieces: HashMap<Peer, Vec<u8>>,
    /// Packets to send, each with the request that is complete once it has gone.
    outbox: VecDeque<(Peer, Header, Vec<u8>, Option<SendRequest>)>,
    unmatched_sends: HashMap<u64, SendRequest>,
    last_ticket: u64,
}

struct Message {
    envelope: Envelope,
    bytes: Vec<u8>,
    ticket: Option<Vec<u8>>,
}

impl Pml for Plain {
    fn open(host: Host) -> Result<Self, Error> {
        let messages_sent = host.counter("messages_sent", CounterKind::TOTAL, "Messages sent");
        let (transports, routes) = (Transports::new(host), HashMap::new());
        Ok(Self { transports, routes, lists: Lists::default(), messages_sent })
    }

    fn send(&mut self, request: SendRequest) {
        let Envelope { peer, context, source, tag } = request.envelope();
        let Some((_, longest)) = self.route(peer) else {
            return request.complete(Outcome::UNREACHABLE);
        };
        let lists = &mut self.lists;
        for piece in request.data().to_vec().chunks(longest) {
            lists.outbox.push_back((peer, Header(PIECE, 0), piece.to_vec(), None));
        }
        let matched_by = (source as u64) << 32 | tag as u64;
        let header = |kind| Header(kind | u64::from(context) << 32, matched_by);
        if request.is_synchronous() {
            let ticket = lists.new_ticket();
            let payload = ticket.to_le_bytes().to_vec();
            lists.outbox.push_back((peer, header(SYNCHRONOUS_ENVELOPE), payload, None));
            lists.unmatched_sends.insert(ticket, request);
        } else {
            lists.outbox.push_back((peer, header(ENVELOPE), Vec::new(), Some(request)));
        }
        self.messages_sent.add(1);
        self.flush();
    }

    fn receive(&mut self, request: ReceiveRequest) {
        match self.probe(request.envelope(), true) {
            Ok(Some(found)) => self.receive_claimed(found.message, request),
            Ok(None) => self.lists.posted.push(request),
            Err(failure) => request.complete(failure),
        }
    }

    fn probe(&mut self, wanted: Envelope, claim: bool) -> Result<Option<Probed>, Outcome> {
        if wanted.peer != Peer::ANY && self.route(wanted.peer).is_none() {
            return Err(Outcome::UNREACHABLE);
        }
        let lists = &mut self.lists;
        let oldest = lists.unexpected.iter().position(|each| accepts(wanted, each.envelope));
        let Some(place) = oldest else { return Ok(None) };
        let (message, found) = (lists.new_ticket(), &lists.unexpected[place]);
        let probed = Probed { envelope: found.envelope, len: found.bytes.len(), message };
        if claim {
            lists.claimed.insert(message, lists.unexpected.remove(place));
        }
        Ok(Some(probed))
    }

    fn receive_claimed(&mut self, message: u64, request: ReceiveRequest) {
        let message = self.lists.claimed.remove(&message).expect("a probe has claimed it");
        self.lists.hand_over(message, request);
        self.flush();
    }

    fn cancel(&mut self, id: RequestId) {
        if let Some(place) = self.lists.posted.iter().position(|each| each.id() == id) {
            self.lists.posted.remove(place).complete(Outcome::CANCELLED);
        }
    }

    fn progress(&mut self) -> bool {
        self.transports.poll(&mut self.lists) | self.flush()
    }

    fn arm(&mut self) -> Sleep {
        if self.flush() { Sleep::NOT_NOW } else { self.transports.arm() }
    }
}

impl Plain {
    fn route(&mut self, peer: Peer) -> Option<(usize, usize)> {
        *self.routes.entry(peer).or_insert_with(|| {
            let (btl, limits) = self.transports.route(peer)?;
            limits.abilities.has(Abilities::ORDERED).then_some((btl, limits.max_payload))
        })
    }

    /// Sends what there is room for, and returns whether that was anything.
    fn flush(&mut self) -> bool {
        let queued = self.lists.outbox.len();
        while let Some((peer, header, payload, request)) = self.lists.outbox.pop_front() {
            let (btl, _) = self.route(peer).expect("a peer that has sent can be answered");
            match (self.transports.get(btl).send(peer, header, payload[..].into()), request) {
                (Outcome::NO_ROOM, request) => {
                    self.lists.outbox.push_front((peer, header, payload, request));
                    break;
                }
                (outcome, Some(request)) => request.complete(outcome),
                (_, None) => {}
            }
        }
        self.lists.outbox.len() < queued
    }
}

impl Receiver for Lists {
    fn deliver(&mut self, peer: Peer, Header(first, second): Header, payload: &[u8]) -> bool {
        match first & 0xff {
            PIECE => self.pieces.entry(peer).or_default().extend(payload),
            MATCHED => {
                let ticket = u64::from_le_bytes(payload.try_into().expect("a ticket"));
                self.unmatched_sends.remove(&ticket).expect("a send").complete(Outcome::DONE);
            }
            kind => {
                let (context, source) = ((first >> 32) as u32, (second >> 32) as i32);
                let envelope = Envelope { peer, context, source, tag: second as i32 };
                let bytes = self.pieces.remove(&peer).unwrap_or_default();
                let ticket = (kind == SYNCHRONOUS_ENVELOPE).then(|| payload.to_vec());
                let message = Message { envelope, bytes, ticket };
                let oldest = self.posted.iter().position(|each| accepts(each.envelope(), envelope));
                match oldest.map(|place| self.posted.remove(place)) {
                    Some(request) => self.hand_over(message, request),
                    None => self.unexpected.push(message),
                }
            }
        }
        true
    }
}

impl Lists {
    fn hand_over(&mut self, message: Message, request: ReceiveRequest) {
        if let Some(ticket) = message.ticket {
            self.outbox.push_back((message.envelope.peer, Header(MATCHED, 0), ticket, None));
        }
        request.finish_with(message.envelope, &message.bytes);
    }

    fn new_ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        self.last_ticket
    }
}

fn accepts(wanted: Envelope, message: Envelope) -> bool {
    wanted.context == message.context
        && [Envelope::ANY, message.source].contains(&wanted.source)
        && [Envelope::ANY, message.tag].contains(&wanted.tag)
}
