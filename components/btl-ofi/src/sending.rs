//! From a message to a packet, and from the backlog to the provider.

use crate::link::Link;
use crate::wire::{self, Card, FRAME_BYTES, GOODBYE, HEAD_BYTES, Head};
use crate::{Ofi, Operation};
use ofi_sys::Address;
use std::time::{Duration, Instant};
use tutti_abi::btl::Header;
use tutti_abi::{Outcome, Peer, Source, Target};

/// Room on the stack for a packet to inject.
const LONGEST_INJECT: usize = 256;
/// An injected packet has no completion, so nothing would poll for one that is stuck in a full socket.
/// With so few unconfirmed, it is not.
const MOST_UNCONFIRMED: usize = 8;
/// The buffers that one peer may keep busy.
const MOST_SENDING: usize = 32;
/// A longer time between two tries was spent outside MPI, or stopped.
const LONGEST_GAP: Duration = Duration::from_millis(100);

fn write_frame(room: Target<'_>, len: u32, header: Header, payload: Source<'_>) -> usize {
    room.slice(0, FRAME_BYTES).write(&wire::frame(len, header));
    room.slice(FRAME_BYTES, payload.len()).copy_from(payload);
    FRAME_BYTES + payload.len()
}

impl Ofi {
    #[inline]
    pub(crate) fn send_message(
        &mut self,
        to: Peer,
        header: Header,
        payload: Source<'_>,
    ) -> Outcome {
        let link = self.links.get_or_insert_with(to, Link::default);
        if let Some(outcome) = link.ending() {
            return outcome;
        }
        let (len, frame_len) = (payload.len() as u32, FRAME_BYTES + payload.len());
        let is_short =
            payload.len() <= self.params.coalesce_limit && self.params.coalesce_limit > 0;
        if let Some((buffer, used)) =
            link.backlog.back_mut().filter(|it| is_short && it.1 + frame_len <= self.sends.each)
        {
            *used += write_frame(buffer.target().slice(*used, frame_len), len, header, payload);
            self.counters.coalesced.add(1);
            return Outcome::DONE;
        }
        let gathers = is_short && link.burst.is_on(self.polls);
        if !link.backlog.is_empty() {
            self.dispatch(to);
        }
        let is_taken =
            !gathers && self.inject(to, header, payload) || self.queue(to, len, header, payload);
        match (is_taken, gathers) {
            (true, true) => self.host.poll_soon(),
            (true, false) => _ = self.dispatch(to),
            (false, _) => self.counters.stalls.add(1),
        }
        self.review_business();
        let link = self.links.get_or_insert_with(to, Link::default);
        link.burst.note_send(self.polls);
        link.ending().unwrap_or(if is_taken { Outcome::DONE } else { Outcome::NO_ROOM })
    }

    /// Returns whether the provider has taken it.
    #[inline]
    fn inject(&mut self, to: Peer, header: Header, payload: Source<'_>) -> bool {
        let (signature, len) = (self.signature_for(to), HEAD_BYTES + FRAME_BYTES + payload.len());
        let link = self.links.get_or_insert_with(to, Link::default);
        let is_clear =
            link.sending == 0 && link.unconfirmed() < MOST_UNCONFIRMED.min(self.params.credits);
        let Some(address) =
            link.address.filter(|_| is_clear && len <= self.longest_inject.min(LONGEST_INJECT))
        else {
            return false;
        };
        let mut packet = [0; LONGEST_INJECT];
        packet[..HEAD_BYTES]
            .copy_from_slice(&Head { signature, number: link.next, confirmed: link.due }.encode());
        write_frame(Target::from(&mut packet[HEAD_BYTES..]), payload.len() as u32, header, payload);
        // A failure comes again on the other path, which reports it.
        let is_taken = self.port.inject(address, &packet[..len]) == Ok(true);
        if is_taken {
            link.next = link.next.wrapping_add(1);
            link.note_told();
            self.counters.injected.add(1);
        }
        is_taken
    }

    /// Begins a packet in the backlog, and returns whether there was room.
    fn queue(&mut self, to: Peer, len: u32, header: Header, payload: Source<'_>) -> bool {
        let (signature, link) =
            (self.signature_for(to), self.links.get_or_insert_with(to, Link::default));
        let has_credit = link.unconfirmed() < self.params.credits && link.sending < MOST_SENDING;
        let buffer = (has_credit || len == GOODBYE).then(|| self.sends.take(&mut self.port));
        let Some(mut buffer) = buffer.and_then(|it| it.unwrap_or_else(|why| self.host.fatal(&why)))
        else {
            return false;
        };
        let room = buffer.target();
        room.slice(0, HEAD_BYTES)
            .write(&Head { signature, number: link.next, confirmed: link.due }.encode());
        let used = HEAD_BYTES
            + write_frame(room.slice(HEAD_BYTES, room.len() - HEAD_BYTES), len, header, payload);
        link.backlog.push_back((buffer, used));
        link.note_told();
        (link.next, link.sending) = (link.next.wrapping_add(1), link.sending + 1);
        self.unfinished += 1;
        self.list(to);
        true
    }

    pub(crate) fn list(&mut self, peer: Peer) {
        let link = self.links.get_or_insert_with(peer, Link::default);
        self.listed.extend((!std::mem::replace(&mut link.is_listed, true)).then_some(peer));
    }

    pub(crate) fn say_goodbye(&mut self, peer: Peer) {
        let link = self.links.get_or_insert_with(peer, Link::default);
        if !link.said_goodbye
            && !link.is_over()
            && self.queue(peer, GOODBYE, Header(0, 0), [].as_slice().into())
        {
            self.links.get_or_insert_with(peer, Link::default).said_goodbye = true;
        }
    }

    /// Sends what is due to each peer that is listed. Returns whether anything left.
    #[inline(never)]
    pub(crate) fn attend_to_listed(&mut self) -> bool {
        let (mut is_active, mut index, now) = (false, 0, Instant::now());
        let elapsed = (now - std::mem::replace(&mut self.last_attempt, now)).min(LONGEST_GAP);
        while let Some(&peer) = self.listed.get(index) {
            if self.links.get(peer).is_some_and(Link::owes_goodbye) {
                self.say_goodbye(peer);
            }
            is_active |= self.dispatch(peer) | self.confirm(peer);
            let link = self.links.get_or_insert_with(peer, Link::default);
            link.is_listed = !link.backlog.is_empty()
                || link.owes_confirmation(self.params.credits)
                || link.owes_goodbye();
            link.connecting = link.connecting.map(|waited| waited + elapsed);
            let is_overdue =
                link.connecting >= Some(self.params.connect_timeout) && !link.has_failed;
            if link.is_listed {
                index += 1
            } else {
                _ = self.listed.swap_remove(index)
            }
            if is_overdue {
                let limit = self.params.connect_timeout;
                self.fail(peer, &format!("{} has made no connection in {limit:?} (btl_ofi_connect_timeout). Check the network, and btl_ofi_if_include", self.port.title()));
            }
        }
        is_active
    }

    /// Gives the provider as much of the backlog as it takes, and returns whether that was any.
    #[inline]
    fn dispatch(&mut self, to: Peer) -> bool {
        let mut has_sent = false;
        while self.links.get(to).is_some_and(|link| !link.backlog.is_empty()) {
            let Some(address) = self.address_of(to) else { break };
            let link = self.links.get_or_insert_with(to, Link::default);
            let (buffer, len) = &link.backlog[0];
            // SAFETY: the operation keeps the buffer.
            match unsafe { self.port.send(address, buffer.lend(*len), self.pending.next_context()) }
            {
                Ok(true) => {
                    link.backlog
                        .pop_front()
                        .into_iter()
                        .for_each(|it| self.pending.add(Operation::Send(to, it.0)));
                    (link.connecting, has_sent) = (None, true);
                    self.counters.packets_sent.add(1);
                }
                Ok(false) => {
                    self.counters.retries.add(1);
                    break;
                }
                Err(why) => self.fail(to, &why),
            }
        }
        has_sent
    }

    /// Sends a packet with no frame, if one is owed. Returns whether it left.
    fn confirm(&mut self, peer: Peer) -> bool {
        let is_owed =
            self.links.get(peer).is_some_and(|link| link.owes_confirmation(self.params.credits));
        let Some(address) = is_owed.then(|| self.address_of(peer)).flatten() else { return false };
        let (signature, link) =
            (self.signature_for(peer), self.links.get_or_insert_with(peer, Link::default));
        let Some(mut buffer) =
            self.sends.take(&mut self.port).unwrap_or_else(|why| self.host.fatal(&why))
        else {
            return false;
        };
        buffer
            .target()
            .slice(0, HEAD_BYTES)
            .write(&Head { signature, number: 0, confirmed: link.due }.encode());
        // SAFETY: the operation keeps the buffer.
        let posted = unsafe {
            self.port.send(address, buffer.lend(HEAD_BYTES), self.pending.next_context())
        };
        if posted == Ok(true) {
            link.note_told();
            (link.sending, self.unfinished) = (link.sending + 1, self.unfinished + 1);
            self.pending.add(Operation::Send(peer, buffer));
        } else {
            self.sends.free.give_back(buffer);
        }
        posted.unwrap_or_else(|why| (self.fail(peer, &why), false).1)
    }

    #[inline]
    fn signature_for(&mut self, peer: Peer) -> u64 {
        let (own, link) = (self.identity(), self.links.get_or_insert_with(peer, Link::default));
        *link.signature.get_or_insert_with(|| wire::signature(own, self.host.identity(peer)))
    }

    /// `None` if the peer has failed.
    #[inline]
    pub(crate) fn address_of(&mut self, peer: Peer) -> Option<Address> {
        let link = self.links.get_or_insert_with(peer, Link::default);
        match (link.has_failed, link.address) {
            (false, None) => self.insert_address(peer).inspect_err(|why| self.fail(peer, why)).ok(),
            (has_failed, address) => address.filter(|_| !has_failed),
        }
    }

    #[cold]
    fn insert_address(&mut self, peer: Peer) -> Result<Address, String> {
        let published = self.host.lookup(peer).unwrap_or_default();
        let Card { address, .. } = self.check_card(&published)?;
        // SAFETY: the card is of the same provider.
        let address = unsafe { self.port.insert(address) }?;
        self.counters.addresses.add(1);
        Ok(*self.links.get_or_insert_with(peer, Link::default).address.insert(address))
    }
}
