//! What happens when a packet comes, and when a receive meets a message. Nothing here calls a BTL.

use crate::State;
use crate::deferred::{FETCH, Taker};
use crate::endpoint::{Inflow, Urgent};
use crate::pieces::TURN;
use crate::rendezvous::LongReceive;
use crate::wire::{self, Words};
use tutti_abi::btl::{Header, Landing, Receiver};
use tutti_abi::pml::{Envelope, ReceiveRequest};
use tutti_abi::{Outcome, Peer, Target};

/// A message that came before its receive.
pub struct Message {
    pub envelope: Envelope,
    pub len: usize,
    /// The number of its first packet, if it came eagerly.
    pub number: u32,
    /// Whether it would have come eagerly, had its sender not been paused.
    pub is_deferred: bool,
    pub body: Body,
}

/// As much as fits in the room of an RTS.
pub const SHORT: usize = 64;

pub enum Body {
    /// All of it, here rather than a cache miss away.
    Short([u8; SHORT]),
    /// As much as has come.
    Bytes(Vec<u8>),
    Offered(Words),
    /// All of it, though that send waits to hear of the match.
    Carried(usize, [u8; wire::CARRIED]),
    /// The same, where it needs a buffer.
    Brought(usize, Vec<u8>),
    /// A deferred one, whose payload is on its way into a buffer of that capacity.
    Fetching {
        fetch: usize,
        capacity: usize,
    },
}

impl Body {
    /// For one that came with its RTS, whose sender has been answered.
    pub fn forget_send(&mut self) {
        match self {
            Self::Brought(_, bytes) => *self = Self::Bytes(std::mem::take(bytes)),
            Self::Carried(_, carried) => {
                let mut bytes = [0; SHORT];
                bytes[..carried.len()].copy_from_slice(carried);
                *self = Self::Short(bytes);
            }
            _ => {}
        }
    }

    /// The sender's number for it, if the sender is waiting.
    pub fn waiting_send(&self) -> Option<usize> {
        match *self {
            Self::Offered(Words { subject, .. })
            | Self::Carried(subject, _)
            | Self::Brought(subject, _) => Some(subject),
            Self::Short(_) | Self::Bytes(_) | Self::Fetching { .. } => None,
        }
    }
}

impl Receiver for State {
    #[inline(always)]
    fn deliver(&mut self, from: Peer, header: Header, payload: &[u8]) -> bool {
        if from.0 >= self.ranks {
            self.count_visitors_packet(from);
        }
        if wire::kind(header) == wire::MATCH && self.irregular == 0 {
            self.whole_message(from, header, payload)
        } else {
            self.other_packet(from, header, payload)
        }
    }

    fn completed(&mut self, token: u64, outcome: Outcome) {
        if token & crate::one_sided::TOKEN != 0 {
            return self.access_ended(token, outcome);
        }
        let (peer, part) = self.transfers.remove(token as usize);
        if outcome != Outcome::DONE {
            self.host.peer_failed(peer, "a transfer to or from its memory failed");
        } else if !self.endpoints.of(peer).has_failed {
            self.endpoints.queue_urgent(peer, Urgent::Moved(part));
        }
    }

    fn landing(&mut self, from: Peer, header: Header, len: usize) -> Option<Landing> {
        let (request, offset) = match wire::kind(header) {
            _ if self.endpoints.of(from).has_failed => return None,
            wire::MATCH | wire::FRAG => {
                if wire::kind(header) == wire::MATCH {
                    self.match_ahead(wire::envelope(from, header), len);
                }
                let Inflow::Matched { request, arrived, .. } = &self.endpoints.of(from).inflow
                else {
                    return None;
                };
                (request, *arrived)
            }
            wire::DATA if wire::subject(header).0 & FETCH == 0 => {
                let (receive, offset) = wire::subject(header);
                (&self.receives[receive].request, offset)
            }
            _ => return None,
        };
        let room = request.room();
        let place = (offset + len <= room.len()).then(|| room.slice(offset, len).address())??;
        // SAFETY: the place is within the request's room, and the request cannot be completed
        // before this packet is delivered.
        Some(unsafe { Landing::new(place) })
    }
}

impl State {
    #[inline(always)]
    fn whole_message(&mut self, from: Peer, header: Header, payload: &[u8]) -> bool {
        let envelope = wire::envelope(from, header);
        let Some(request) = self.take_posted(envelope) else {
            self.hold(from, header, payload.len(), payload);
            return !self.ends_search(envelope);
        };
        let wants_more = self.wants_more_after(&request);
        request.finish_with(envelope, payload);
        wants_more
    }

    /// Whatever else has come is best left in the transport, where a later receive finds it with no
    /// copy; and looking for it would delay the caller by a cache miss.
    #[inline(always)]
    fn wants_more_after(&self, completed: &ReceiveRequest) -> bool {
        !completed.is_awaited() && self.posted.len() > 0
    }

    #[inline(always)]
    fn ends_search(&mut self, envelope: Envelope) -> bool {
        self.sought.take_if(|sought| sought.accepts(envelope.into())).is_some()
    }

    #[inline(always)]
    fn take_posted(&mut self, envelope: Envelope) -> Option<ReceiveRequest> {
        let request = self.posted.take(envelope.into())?;
        self.counters.posted.shrank_to(self.posted.len());
        Some(request)
    }

    #[inline(never)]
    fn other_packet(&mut self, from: Peer, header: Header, payload: &[u8]) -> bool {
        if self.endpoints.of(from).has_failed {
            return true;
        }
        if let Some(header) = wire::reordered(header) {
            self.put_in_order(from, header, payload);
            return true;
        }
        let (envelope, (subject, figure)) = (wire::envelope(from, header), wire::subject(header));
        match wire::kind(header) {
            wire::MATCH if matches!(self.endpoints.of(from).inflow, Inflow::None) => {
                return self.whole_message(from, header, payload);
            }
            wire::MATCH => {
                self.irregular -= 1;
                return self.piece(from, payload);
            }
            wire::FIRST_FRAG => self.begin(from, header, Words::decode(payload).len),
            wire::FRAG => return self.piece(from, payload),
            kind @ (wire::RTS | wire::UNATTENDED_RTS | wire::DEFERRED_RTS) => {
                let endpoint = self.endpoints.of(from);
                endpoint.is_away |= kind == wire::UNATTENDED_RTS;
                endpoint.tail_goes_to = None;
                let (offer, is_deferred) = (Words::decode(payload), kind == wire::DEFERRED_RTS);
                self.offer(envelope, offer.len, Body::Offered(offer), is_deferred)
            }
            kind @ (wire::FULL_RTS | wire::DEFERRED_FULL_RTS) => {
                let (send, message) = payload.split_first_chunk().expect("it begins with a word");
                let body = self.body_with(u64::from_le_bytes(*send) as usize, message);
                self.offer(envelope, message.len(), body, kind != wire::FULL_RTS)
            }
            wire::PRESENT => self.sender_is_present(from),
            wire::CTS => self.cleared(from, subject, figure, Words::decode(payload)),
            wire::DATA if subject & FETCH != 0 => self.fetched(subject & !FETCH, payload),
            wire::DATA => return self.data(subject, figure, payload),
            wire::TAIL => self.take_tail(from, figure, payload),
            wire::LENT => self.take_loan(from, subject, figure, payload),
            wire::RETURNED => self.loan_returned(from, figure > 0),
            wire::PUT_DONE => self.received(subject, figure),
            wire::FIN => self.sent(subject, figure),
            wire::WITHDRAW => self.withdrawn(envelope, Words::decode(payload).subject),
            wire::REFUSE => self.refused(subject, Outcome(figure as u32)),
            wire::RECALL => self.give_back(envelope, Words::decode(payload)),
            wire::PAUSE => self.paused_by(from),
            wire::RESUME => self.resumed_by(from),
            wire::PING => self.answer(wire::PONG, from, 0, Outcome::DONE),
            wire::PONG => self.endpoints.of(from).delivery.confirm(),
            wire::RECALLED => self.recalls.remove(subject).complete(Outcome(figure as u32)),
            kind => self.host.fatal(&format!(
                "{} sent a packet of kind {kind}, which this version does not know. Use one \
                 installation for all ranks",
                self.host.describe(from)
            )),
        }
        // Replies wait until the poll is over, which is now unless more of the same is likely to follow.
        match wire::kind(header) {
            wire::FIRST_FRAG | wire::UNATTENDED_RTS => true,
            wire::CTS if self.sends.len() > 1 => true,
            wire::RTS | wire::FULL_RTS if self.ends_search(envelope) => false,
            _ => self.endpoints.busy.is_empty(),
        }
    }

    fn put_in_order(&mut self, from: Peer, header: Header, payload: &[u8]) {
        let (endpoint, number) = (self.endpoints.of(from), wire::number(header));
        if number != endpoint.due {
            endpoint.early.insert(number, (header, payload.to_vec()));
            return self.counters.reordered.add(1);
        }
        self.other_packet(from, header, payload);
        loop {
            let endpoint = self.endpoints.of(from);
            endpoint.due = (endpoint.due + 1) & wire::NUMBER_MASK;
            let Some((header, payload)) = endpoint.early.remove(&endpoint.due) else { return };
            self.other_packet(from, header, &payload);
        }
    }

    /// Matches a whole message whose payload is yet to come.
    fn match_ahead(&mut self, envelope: Envelope, len: usize) {
        if matches!(self.endpoints.of(envelope.peer).inflow, Inflow::None)
            && let Some(request) = self.take_posted(envelope)
        {
            self.flow_into(request, envelope, 0, len);
            self.irregular += 1;
        }
    }

    fn begin(&mut self, from: Peer, header: Header, len: usize) {
        let envelope = wire::envelope(from, header);
        match self.take_posted(envelope) {
            Some(request) => self.flow_into(request, envelope, 0, len),
            None => {
                let held = self.hold(from, header, len, &[]);
                self.endpoints.of(from).inflow = held.map_or(Inflow::Dropped(len), Inflow::Held)
            }
        }
    }

    fn flow_into(
        &mut self,
        mut request: ReceiveRequest,
        envelope: Envelope,
        arrived: usize,
        len: usize,
    ) {
        request.set_message(envelope, len);
        self.endpoints.of(envelope.peer).inflow = Inflow::Matched { request, arrived, len };
    }

    fn piece(&mut self, from: Peer, payload: &[u8]) -> bool {
        let inflow = &mut self.endpoints.of(from).inflow;
        let complete = match inflow {
            Inflow::Matched { request, arrived, len } => {
                write_what_fits(request.room(), *arrived, payload);
                *arrived += payload.len();
                arrived == len
            }
            Inflow::Held(message) => {
                let Message { len, body: Body::Bytes(bytes), .. } = &mut self.messages[*message]
                else {
                    unreachable!("only a buffer takes pieces");
                };
                bytes.extend_from_slice(payload);
                bytes.len() == *len
            }
            Inflow::Dropped(left) => {
                *left -= payload.len();
                *left == 0
            }
            Inflow::None => unreachable!("a piece of no message"),
        };
        if complete && let Inflow::Matched { request, .. } = std::mem::take(inflow) {
            let wants_more = self.wants_more_after(&request);
            request.finish();
            return wants_more;
        }
        true
    }

    fn body_with(&mut self, send: usize, message: &[u8]) -> Body {
        if message.len() > wire::CARRIED {
            return Body::Brought(send, self.buffer_with(message, message.len()));
        }
        let mut bytes = [0; wire::CARRIED];
        bytes[..message.len()].copy_from_slice(message);
        Body::Carried(send, bytes)
    }

    fn offer(&mut self, envelope: Envelope, len: usize, body: Body, is_deferred: bool) {
        // No packet has this number, so a recall never finds an RTS.
        let message = Message { envelope, len, number: u32::MAX, is_deferred, body };
        match (self.take_posted(envelope), &message.body) {
            (Some(request), &Body::Offered(offer)) => {
                let receive = self.accept(request, envelope, offer);
                self.expect_tail(envelope.peer, receive)
            }
            (Some(request), _) => self.hand_over(message, request),
            (None, _) => match self.revoked.get(&envelope.context).zip(message.body.waiting_send())
            {
                Some((&outcome, send)) => self.refuse(envelope.peer, send, outcome),
                None => drop(self.keep(message)),
            },
        }
    }

    pub fn data(&mut self, receive: usize, offset: usize, payload: &[u8]) -> bool {
        let LongReceive { request, share, .. } = &self.receives[receive];
        if let Some(place) = place_for(request.room(), offset, payload) {
            let payload = &payload[..place.len()];
            if self.streaming.applies_to(share) && place.address().is_some() {
                place.stream_from(payload.into());
                self.counters.streamed_bytes.add(payload.len());
            } else {
                place.write(payload);
            }
        }
        let awaited = request.is_awaited();
        self.received(receive, payload.len());
        self.bytes_taken += payload.len();
        // An RTS of the next step would be answered before this rank's own had gone, and the two
        // messages would then cross one after the other.
        let expects_more = self.posted.len() + self.receives.len() > 0;
        (self.receives.contains(receive) || !awaited && expects_more) && !self.is_time_to_send()
    }

    /// A peer's stream of pieces could last a whole poll, and this process's own would only follow it.
    fn is_time_to_send(&self) -> bool {
        let turn = TURN * self.endpoints.busy.len();
        self.absence.owes_presence() || turn > 0 && self.bytes_taken >= turn
    }

    /// `None` if no receive will ever want it.
    #[inline(never)]
    fn hold(&mut self, from: Peer, header: Header, len: usize, start: &[u8]) -> Option<usize> {
        let (envelope, number) = (wire::envelope(from, header), wire::number(header));
        if self.revoked.contains_key(&envelope.context) {
            return None;
        }
        let message = |body| Message { envelope, len, number, is_deferred: false, body };
        if len <= SHORT && start.len() == len {
            let mut bytes = [0; SHORT];
            bytes[..len].copy_from_slice(start);
            return Some(self.keep(message(Body::Short(bytes))));
        }
        let bytes = self.buffer_with(start, len);
        Some(self.keep(message(Body::Bytes(bytes))))
    }

    /// Room for `len` bytes, the first of which are `start`.
    #[inline(always)]
    fn buffer_with(&mut self, start: &[u8], len: usize) -> Vec<u8> {
        let Some(mut bytes) = self.spares.take(len) else {
            self.host.fatal(&format!(
                "memory ran out with {} messages waiting for their receives. Post receives sooner, \
                 or lower the transport's eager limit",
                self.unexpected.len()
            ))
        };
        bytes.extend_from_slice(start);
        bytes
    }

    fn keep(&mut self, message: Message) -> usize {
        let (key, number) = (message.envelope.into(), self.messages.insert(message));
        self.take_in(number);
        self.unexpected.push(key, number);
        self.counters.unexpected.grew_to(self.unexpected.len());
        number
    }

    /// Gives a message that came early to its receive.
    pub fn redeem(&mut self, message: usize, request: ReceiveRequest) {
        let message = self.let_go(message);
        self.hand_over(message, request);
    }

    #[inline(always)]
    fn hand_over(&mut self, message: Message, mut request: ReceiveRequest) {
        let Message { envelope, len, body, .. } = message;
        match body {
            Body::Short(bytes) => request.finish_with(envelope, &bytes[..len]),
            Body::Bytes(bytes) if bytes.len() == len => {
                request.finish_with(envelope, &bytes);
                self.spares.give_back(bytes);
            }
            _ if self.endpoints.of(envelope.peer).has_failed => {
                request.set_message(envelope, 0);
                request.complete(Outcome::PEER_FAILED);
            }
            Body::Bytes(bytes) => {
                write_what_fits(request.room(), 0, &bytes);
                self.flow_into(request, envelope, bytes.len(), len);
                self.spares.give_back(bytes);
            }
            Body::Fetching { fetch, .. } => {
                request.set_message(envelope, len);
                self.fetches[fetch].taker = Taker::Receive(request);
            }
            Body::Offered(offer) => _ = self.accept(request, envelope, offer),
            Body::Carried(subject, bytes) => {
                write_what_fits(request.room(), 0, &bytes[..len]);
                self.acknowledge(request, envelope, Words { len, subject, ..Words::default() });
            }
            Body::Brought(subject, bytes) => {
                write_what_fits(request.room(), 0, &bytes);
                self.spares.give_back(bytes);
                self.acknowledge(request, envelope, Words { len, subject, ..Words::default() });
            }
        }
    }
}

fn write_what_fits(room: Target<'_>, offset: usize, bytes: &[u8]) {
    place_for(room, offset, bytes).inspect(|place| place.write(&bytes[..place.len()]));
}

/// Where as much of `bytes` as fits must still be copied to.
#[inline(always)]
fn place_for<'a>(room: Target<'a>, offset: usize, bytes: &[u8]) -> Option<Target<'a>> {
    let space = room.len().checked_sub(offset)?;
    let place = room.slice(offset, space.min(bytes.len()));
    // A payload that was given a landing is in place already.
    (place.address() != Some(bytes.as_ptr().cast_mut())).then_some(place)
}
