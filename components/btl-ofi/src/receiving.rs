//! Reading the completion queue.

use crate::buffers::Buffer;
use crate::link::Link;
use crate::wire::{self, Head};
use crate::{Ofi, Operation};
use ofi_sys::{Completion, Handle};
use tutti_abi::Peer;
use tutti_abi::btl::Sink;
use tutti_abi::tracing::debug;
use tutti_support::Turn;

const AT_ONCE: usize = 16;

impl Ofi {
    /// With no sink, what comes is thrown away. Returns whether anything had ended.
    #[inline]
    pub(crate) fn read_queue(&mut self, mut sink: Option<&mut Sink<'_>>) -> bool {
        let mut completions = [Completion::default(); AT_ONCE];
        match self.port.read(&mut completions) {
            Ok(0) => return false,
            Ok(count) => {
                for &Completion { op_context, len, .. } in &completions[..count] {
                    self.end(op_context, Ok(len), sink.as_deref_mut());
                }
            }
            Err((context, why)) => self.end(context, Err(why), sink),
        }
        true
    }

    fn end(&mut self, context: Handle, ending: Result<usize, String>, sink: Option<&mut Sink<'_>>) {
        if context.is_null() {
            // An injected packet is lost, or the queue has failed, and nothing says for which peer.
            match ending {
                Err(why) if self.closing_since.is_none() => self.host.fatal(&why),
                _ => return,
            }
        }
        // SAFETY: the provider gives back each context that it was given, once.
        match unsafe { self.pending.take(context) } {
            Operation::Receive(buffer) => {
                match ending {
                    Ok(len) => self.take_packet(&buffer.bytes()[..len], sink),
                    // Its sender, or the launcher, knows whose packet it was.
                    Err(why) => debug!("a receive has failed: {why}"),
                }
                self.post_receive(buffer);
            }
            Operation::Send(peer, buffer) => {
                self.sends.free.give_back(buffer);
                self.links.get_or_insert_with(peer, Link::default).sending -= 1;
                self.unfinished -= 1;
                ending.err().iter().for_each(|why| self.fail(peer, why));
            }
            Operation::Access(access) => self.end_access(access, ending.map(drop), sink),
        }
    }

    #[inline]
    pub(crate) fn post_receive(&mut self, buffer: Buffer) {
        // SAFETY: the operation keeps the buffer.
        match unsafe {
            self.port.receive(buffer.lend(self.receives.each), self.pending.next_context())
        } {
            Ok(true) => self.pending.add(Operation::Receive(buffer)),
            Ok(false) => self.unposted.push(buffer),
            Err(why) => self.host.fatal(&why),
        }
    }

    #[inline]
    fn take_packet(&mut self, packet: &[u8], mut sink: Option<&mut Sink<'_>>) {
        let Some((head, frames)) = Head::decode(packet) else { return };
        let sender = wire::signature(head.signature, self.identity());
        let Some(from) = self.host.peer_with_identity(sender) else { return };
        let link = self.links.get_or_insert_with(from, Link::default);
        link.note_confirmed(head.confirmed);
        link.connecting = None;
        match link.arrivals.turn_of(head.number) {
            _ if frames.is_empty() => {}
            Turn::Due => {
                deliver(from, link, frames, sink.as_deref_mut());
                while let Some(parked) = link.arrivals.advance() {
                    deliver(from, link, &parked, sink.as_deref_mut());
                }
            }
            Turn::Early => {
                link.arrivals.park(head.number, frames.into());
                self.counters.early.add(1);
            }
            Turn::Double => {}
        }
        if link.owes_confirmation(self.params.credits) || link.owes_goodbye() {
            self.list(from);
        }
    }
}

#[inline]
fn deliver(from: Peer, link: &mut Link, frames: &[u8], mut sink: Option<&mut Sink<'_>>) {
    link.due = link.due.wrapping_add(1);
    for frame in wire::frames(frames) {
        if link.heard_goodbye {
            link.meet_again();
        }
        match (frame, sink.as_deref_mut()) {
            (Some((header, payload)), Some(sink)) => _ = sink.deliver(from, header, payload),
            (frame, _) => link.heard_goodbye = frame.is_none(),
        }
    }
}
