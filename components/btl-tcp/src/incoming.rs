//! Turning one connection's bytes back into frames.
//!
//! One read of a few kilobytes serves any number of short frames. The rest of a long one is read
//! straight to where it belongs.

use crate::frame::{Frame, HEAD_BYTES};
use crate::sockets;
use std::io;
use std::mem::MaybeUninit;
use std::net::TcpStream;

const READ_AHEAD: usize = 16 << 10;

/// Who the frames are for.
pub trait Consumer {
    /// Where the body of `frame` belongs, if there is such a place yet. It must stay writable until
    /// the frame is consumed.
    fn place_for(&mut self, frame: Frame) -> io::Result<Option<*mut u8>>;

    /// A whole frame. Its body is at the place that was given, if one was.
    fn consume(&mut self, frame: Frame, body: &[u8]) -> io::Result<()>;
}

#[derive(Default)]
pub struct Incoming {
    /// The start of a head or, while `body` has no place, of a body.
    partial: Vec<u8>,
    body: Option<Body>,
}

struct Body {
    frame: Frame,
    /// Where it goes, and how much is there.
    place: Option<(*mut u8, usize)>,
}

impl Incoming {
    /// Makes one read, and returns how many bytes came.
    #[inline]
    pub fn read(&mut self, stream: &TcpStream, consumer: &mut impl Consumer) -> io::Result<usize> {
        if self.body.is_some() {
            return self.read_body(stream, consumer);
        }
        let (mut room, kept) = ([MaybeUninit::uninit(); READ_AHEAD], self.partial.len());
        let len = sockets::read(stream, &mut room[kept..])?;
        if len > 0 {
            room.iter_mut()
                .zip(self.partial.drain(..))
                .for_each(|(cell, byte)| *cell = MaybeUninit::new(byte));
            // SAFETY: the kept bytes were just written, and the kernel wrote those after them.
            let bytes = unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), kept + len) };
            self.parse(bytes, consumer)?;
        }
        Ok(len)
    }

    fn parse(&mut self, mut bytes: &[u8], consumer: &mut impl Consumer) -> io::Result<()> {
        while let Some((head, rest)) = bytes.split_first_chunk::<HEAD_BYTES>() {
            let frame =
                Frame::parse(head).ok_or_else(|| io::Error::other("it sent a malformed frame"))?;
            let Some(rest) = rest.get(frame.padding().len()..) else { break };
            let Some((body, beyond)) = rest.split_at_checked(frame.body_len()) else {
                let place = consumer.place_for(frame)?;
                match place {
                    // SAFETY: the place has room for the whole body, which is longer.
                    Some(place) => unsafe {
                        place.copy_from_nonoverlapping(rest.as_ptr(), rest.len())
                    },
                    None => self.partial.extend_from_slice(rest),
                }
                self.body = Some(Body { frame, place: place.map(|place| (place, rest.len())) });
                return Ok(());
            };
            consumer.consume(frame, body)?;
            bytes = beyond;
        }
        self.partial.extend_from_slice(bytes);
        Ok(())
    }

    fn read_body(&mut self, stream: &TcpStream, consumer: &mut impl Consumer) -> io::Result<usize> {
        let Some(Body { frame, place }) = &mut self.body else { return Ok(0) };
        let (frame, whole) = (*frame, frame.body_len());
        let (len, body) = match place {
            // SAFETY: the place has room for the whole body, of which `filled` bytes are written.
            Some((start, filled)) => unsafe {
                let room =
                    std::slice::from_raw_parts_mut(start.add(*filled).cast(), whole - *filled);
                let len = sockets::read(stream, room)?;
                *filled += len;
                (len, std::slice::from_raw_parts(*start, *filled))
            },
            None => {
                (sockets::read_up_to(stream, &mut self.partial, whole)?, self.partial.as_slice())
            }
        };
        if body.len() == whole {
            consumer.consume(frame, body)?;
            self.partial.clear();
            self.body = None;
        }
        Ok(len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use std::io::Write;
    use tutti_abi::btl::Header;

    /// Gives a place to every other frame.
    #[derive(Default)]
    struct Collector {
        bodies: Vec<Vec<u8>>,
        place: Vec<u8>,
    }

    impl Consumer for Collector {
        fn place_for(&mut self, frame: Frame) -> io::Result<Option<*mut u8>> {
            self.place = vec![0; frame.body_len()];
            Ok(self.bodies.len().is_multiple_of(2).then_some(self.place.as_mut_ptr()))
        }

        fn consume(&mut self, _: Frame, body: &[u8]) -> io::Result<()> {
            self.bodies.push(body.to_vec());
            Ok(())
        }
    }

    #[test]
    fn frames_come_whole_wherever_the_stream_is_cut() {
        let bodies = [0, 1, 23, 40_000, 20_000, 24, 0, 100]
            .map(|len| (0..len).map(|n| n as u8).collect::<Vec<_>>());
        let framed = |body: &Vec<u8>| {
            let frame = Frame::Message { header: Header(1, 2), len: body.len() };
            [&frame.head(), frame.padding(), body].concat()
        };
        let bytes: Vec<u8> = bodies.iter().flat_map(framed).collect();
        for cut in [5, 23, 24, 25, 1000, 30_000] {
            let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let mut sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            sender.set_nodelay(true).unwrap();
            let (receiver, mut incoming, mut collector) =
                (listener.accept().unwrap().0, Incoming::default(), Collector::default());
            for piece in bytes.chunks(cut) {
                sender.write_all(piece).unwrap();
                let mut left = piece.len();
                while left > 0 {
                    left -= incoming.read(&receiver, &mut collector).unwrap();
                }
            }
            assert_eq!(collector.bodies, bodies);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_stream_is_refused_or_gives_no_more_than_came(
            heads in prop::collection::vec((0..5u64, prop_oneof![0..60u64, any::<u32>().prop_map(u64::from)]), 0..9),
            noise in prop::collection::vec(any::<u8>(), 0..60),
        ) {
            let framed = |(kind, len): (u64, u64)| [&(kind | len << 32).to_le_bytes()[..], &[0; 16], &noise].concat();
            let (bytes, mut collector) = (heads.into_iter().flat_map(framed).collect::<Vec<_>>(), Collector::default());
            let _ = Incoming::default().parse(&bytes, &mut collector);
            prop_assert!(collector.bodies.iter().map(|body| HEAD_BYTES + body.len()).sum::<usize>() <= bytes.len());
        }
    }
}
