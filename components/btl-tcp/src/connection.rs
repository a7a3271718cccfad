//! One connection that has passed the handshake, or the wait for one.

use crate::frame::{Frame, HEAD_BYTES};
use crate::incoming::{Consumer, Incoming};
use crate::outgoing::Outgoing;
use crate::params::Params;
use crate::puts::Puts;
use crate::sockets;
use std::io::{self, IoSlice};
use std::net::{Shutdown, TcpStream};
use tutti_abi::Peer;
use tutti_abi::btl::{Header, Payload, Sink};
use tutti_support::Burst;

/// Copied bytes that may wait for the socket before sends are refused.
const MOST_BACKLOG: usize = 256 << 10;
/// Gathered messages are written once they come to this.
const GATHERED_BYTES: usize = 32 << 10;
/// Messages of a burst that are written one by one, so that a pair or a lone one is not delayed.
const UNGATHERED: u32 = 2;
/// A poll reads once, unless this much has been sent since the last read. It then reads up to
/// [`READ_PER_SENT`] times as much: a rank that sends much and seldom polls would otherwise be slow to
/// reach its peer's request to stop.
const LONG_RUN: usize = 64 << 10;
const READ_PER_SENT: usize = 8;

pub struct Connection {
    pub peer: Peer,
    /// `None` until the connection is made.
    pub stream: Option<TcpStream>,
    pub outgoing: Outgoing,
    incoming: Incoming,
    /// Whether it is on the list of those with something to write.
    pub listed: bool,
    /// Whether room in the socket wakes the process.
    pub watched_for_room: bool,
    pub heard: Heard,
    pub said_goodbye: bool,
    /// Whether the latest frame that was accepted is a pause.
    pub said_pause: bool,
    pub said_retire: bool,
    /// Whether it has carried anything since the last look for idle connections.
    pub is_used: bool,
    burst: Burst,
    /// Whether the kernel may be holding back the end of what was written.
    corked: bool,
    sent_since_read: usize,
}

/// What the peer's latest frame was.
#[derive(Clone, Copy, PartialEq)]
pub enum Heard {
    Traffic,
    Pause,
    Goodbye,
    Retire,
}

#[derive(PartialEq)]
pub enum Sent {
    Refused,
    /// Written, or as much as the socket took with the rest queued.
    AtOnce,
    /// Held back for others to join it, here or in the kernel.
    Gathered,
}

impl Connection {
    pub fn new(peer: Peer) -> Self {
        Self {
            peer,
            stream: None,
            outgoing: Outgoing::default(),
            incoming: Incoming::default(),
            listed: false,
            watched_for_room: false,
            heard: Heard::Traffic,
            said_goodbye: false,
            said_pause: false,
            said_retire: false,
            is_used: true,
            burst: Burst::after(UNGATHERED),
            corked: false,
            sent_since_read: 0,
        }
    }

    #[inline]
    pub fn needs_flush(&self) -> bool {
        !self.outgoing.is_empty() || self.corked
    }

    pub fn discard_outgoing(&mut self) {
        (self.outgoing, self.corked) = (Outgoing::default(), false);
    }

    /// Whether the peer's host has acknowledged all that was accepted.
    pub fn is_delivered(&self) -> bool {
        !self.needs_flush() && self.stream.as_ref().is_some_and(sockets::is_acknowledged)
    }

    /// `poll` counts the polls so far.
    #[inline]
    pub fn send(
        &mut self,
        header: Header,
        payload: Payload<'_>,
        poll: u64,
        params: &Params,
        puts: &mut Puts,
    ) -> io::Result<Sent> {
        (self.said_pause, self.is_used) = (false, true);
        let gather_limit = params.coalesce_limit;
        let (frame, short) =
            (Frame::Message { header, len: payload.len() }, payload.len() <= gather_limit);
        if !short || self.outgoing.backlog() >= GATHERED_BYTES {
            self.write(puts)?;
        }
        // A long message waits for the socket where it is, rather than be copied.
        let clogged = !short && self.stream.is_some() && !self.outgoing.is_empty();
        if clogged || self.outgoing.backlog() >= MOST_BACKLOG {
            return Ok(Sent::Refused);
        }
        self.sent_since_read += HEAD_BYTES + payload.len();
        let idle = self.outgoing.is_empty();
        let Some(stream) = self
            .stream
            .as_ref()
            .filter(|_| idle && !(short && gather_limit > 0 && self.burst.is_on(poll)))
        else {
            self.outgoing.push(frame, *payload);
            return Ok(Sent::Gathered);
        };
        match payload.as_slice().filter(|_| !short) {
            Some(body) => {
                let (head, corked) =
                    (frame.head(), body.len() <= params.cork_limit && self.burst.is_on(poll));
                let mut parts = [&head, frame.padding(), body].map(IoSlice::new);
                let written = sockets::write_corked(stream, &parts, corked)?;
                if written == 0 {
                    return Ok(Sent::Refused);
                }
                self.corked = corked;
                let mut rest = &mut parts[..];
                IoSlice::advance_slices(&mut rest, written);
                rest.iter().for_each(|part| self.outgoing.copy((&**part).into()));
            }
            None => {
                self.outgoing.push(frame, *payload);
                self.flush(puts)?;
            }
        }
        self.burst.note_send(poll);
        Ok(if self.corked { Sent::Gathered } else { Sent::AtOnce })
    }

    /// Sends on all that the socket takes, and returns whether that was anything.
    #[inline]
    pub fn flush(&mut self, puts: &mut Puts) -> io::Result<bool> {
        let wrote = self.write(puts)?;
        if std::mem::take(&mut self.corked) && !wrote {
            self.stream.as_ref().map_or(Ok(()), sockets::uncork)?;
        }
        if self.heard == Heard::Retire && self.outgoing.is_empty() {
            // It fails only if the peer has gone, which the next read shows.
            _ = self.stream.as_ref().map(|stream| stream.shutdown(Shutdown::Write));
        }
        Ok(wrote)
    }

    #[inline]
    fn write(&mut self, puts: &mut Puts) -> io::Result<bool> {
        match &self.stream {
            Some(stream) if !self.outgoing.is_empty() => {
                Ok(self.outgoing.write(stream, |put| puts.end_part(self.peer, put))? > 0)
            }
            _ => Ok(false),
        }
    }

    /// Returns whether anything came. With no sink, messages are thrown away.
    #[inline]
    pub fn receive(&mut self, sink: Option<&mut Sink<'_>>, puts: &mut Puts) -> io::Result<bool> {
        let Self { peer, stream: Some(stream), outgoing, incoming, heard, .. } = self else {
            return Ok(false);
        };
        let sent = std::mem::take(&mut self.sent_since_read);
        let wanted = if sent < LONG_RUN { 0 } else { sent.saturating_mul(READ_PER_SENT) };
        let (mut delivery, mut total) = (Delivery { peer: *peer, sink, puts, outgoing, heard }, 0);
        loop {
            let len = incoming.read(stream, &mut delivery)?;
            total += len;
            if len == 0 || total >= wanted || *delivery.heard != Heard::Traffic {
                return Ok(total > 0);
            }
        }
    }
}

struct Delivery<'a, 'b> {
    peer: Peer,
    sink: Option<&'a mut Sink<'b>>,
    puts: &'a mut Puts,
    outgoing: &'a mut Outgoing,
    heard: &'a mut Heard,
}

impl Consumer for Delivery<'_, '_> {
    fn place_for(&mut self, frame: Frame) -> io::Result<Option<*mut u8>> {
        match (frame, &mut self.sink) {
            (Frame::Message { header, len }, Some(sink)) => {
                Ok(sink.landing(self.peer, header, len))
            }
            (Frame::Put { region, offset, len, .. }, Some(_)) => {
                self.puts.place(self.peer, region, offset, len).map(Some)
            }
            _ => Ok(None),
        }
    }

    #[inline]
    fn consume(&mut self, frame: Frame, body: &[u8]) -> io::Result<()> {
        match frame {
            Frame::Message { header, .. } => {
                // What has been read cannot be held back, whatever the sink would like.
                self.sink.as_mut().map(|sink| sink.deliver(self.peer, header, body));
            }
            Frame::Put { receipt, .. } => {
                if let Some(place) =
                    self.place_for(frame)?.filter(|&place| place != body.as_ptr().cast_mut())
                {
                    // SAFETY: the place is registered memory with room for the body.
                    unsafe { place.copy_from_nonoverlapping(body.as_ptr(), body.len()) };
                }
                if let Some(number) = receipt {
                    self.outgoing.push(Frame::Receipt(number), [].as_slice().into());
                }
            }
            Frame::Receipt(number) => self.puts.end_part(self.peer, number as usize),
            Frame::Goodbye | Frame::Pause | Frame::Retire => {}
        }
        *self.heard = match frame {
            _ if *self.heard == Heard::Goodbye => Heard::Goodbye,
            Frame::Goodbye => Heard::Goodbye,
            Frame::Pause => Heard::Pause,
            Frame::Retire => Heard::Retire,
            Frame::Receipt(_) => *self.heard,
            _ => Heard::Traffic,
        };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn a_poll_reads_once_unless_much_has_been_sent() {
        let frames = Frame::Message { header: Header(1, 2), len: 0 }.head().repeat(1700);
        for (sent_since_read, leaves_some) in [(LONG_RUN - 1, true), (LONG_RUN, false)] {
            let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let mut peer = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let stream = listener.accept().unwrap().0;
            peer.write_all(&frames).unwrap();
            while stream.peek(&mut frames.clone()).unwrap() < frames.len() {}
            stream.set_nonblocking(true).unwrap();
            let mut connection =
                Connection { stream: Some(stream), sent_since_read, ..Connection::new(Peer(1)) };
            let mut poll = || connection.receive(None, &mut Puts::default()).unwrap();
            assert_eq!([poll(), poll()], [true, leaves_some]);
        }
    }
}
