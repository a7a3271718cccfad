//! The connection between the supervisor and an agent: messages, each behind its length. It never
//! blocks. Credits bound what either side sends, so both always read.

use crate::poller::Poller;
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{SockRef, TcpKeepalive};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

/// At most so much is read before other connections get their turn.
const TURN: u64 = 1 << 20;

pub struct Connection {
    stream: TcpStream,
    unsent: VecDeque<u8>,
    unread: Vec<u8>,
}

impl Connection {
    /// An idle connection fails once the other host's kernel has been silent for `link_timeout`. A
    /// process that is only stopped, as by Ctrl-Z or a batch system, keeps it.
    pub fn new(stream: TcpStream, link_timeout: Duration) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        let quarter = Duration::from_secs((link_timeout.as_secs() / 4).clamp(1, 30_000));
        let probes = TcpKeepalive::new().with_time(quarter).with_interval(quarter).with_retries(3);
        SockRef::from(&stream).set_tcp_keepalive(&probes)?;
        Ok(Self { stream, unsent: VecDeque::new(), unread: Vec::new() })
    }

    /// It fails as well when what was sent has not been acknowledged for so long.
    pub fn to_agent(stream: TcpStream, link_timeout: Duration) -> io::Result<Self> {
        SockRef::from(&stream).set_tcp_user_timeout(Some(link_timeout))?;
        Self::new(stream, link_timeout)
    }

    /// It goes with the next [`Self::flush`].
    pub fn send(&mut self, message: &impl Serialize) {
        let bytes = postcard::to_allocvec(message).expect("a message has only plain data");
        self.unsent.extend((bytes.len() as u64).to_le_bytes());
        self.unsent.extend(&bytes);
    }

    pub fn flush(&mut self) -> io::Result<()> {
        while !self.unsent.is_empty() {
            match self.stream.write(self.unsent.as_slices().0) {
                Ok(written) => _ = self.unsent.drain(..written),
                Err(why) if why.kind() == ErrorKind::WouldBlock => break,
                Err(why) => return Err(why),
            }
        }
        Ok(())
    }

    /// Adds what has come to `messages`, even if the connection then fails or ends.
    pub fn receive<M: DeserializeOwned>(&mut self, messages: &mut Vec<M>) -> io::Result<()> {
        let read = (&self.stream).take(TURN).read_to_end(&mut self.unread);
        let mut rest = &self.unread[..];
        while let Some((len, after)) = rest.split_first_chunk()
            && let Some((bytes, after)) = after.split_at_checked(u64::from_le_bytes(*len) as usize)
        {
            messages.push(
                postcard::from_bytes(bytes).map_err(|why| io::Error::other(why.to_string()))?,
            );
            rest = after;
        }
        self.unread.drain(..self.unread.len() - rest.len());
        match read {
            Ok(len) if (len as u64) < TURN => Err(ErrorKind::UnexpectedEof.into()),
            Err(why) if why.kind() != ErrorKind::WouldBlock => Err(why),
            _ => Ok(()),
        }
    }

    pub fn watch<'a>(&'a self, poller: &mut Poller<'a>) {
        poller.read(self);
        if !self.unsent.is_empty() {
            poller.write(self);
        }
    }
}

/// For [`Report::CutOff`](crate::messages::Report::CutOff).
pub fn reason_unless_closed(why: &io::Error) -> Option<String> {
    let closings = [ErrorKind::UnexpectedEof, ErrorKind::ConnectionReset, ErrorKind::BrokenPipe];
    (!closings.contains(&why.kind())).then(|| why.to_string())
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_bytes::ByteBuf;
    use std::net::TcpListener;

    #[test]
    fn messages_of_any_length_arrive_whole_and_before_the_end() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let ends = [
            TcpStream::connect(listener.local_addr().unwrap()).unwrap(),
            listener.accept().unwrap().0,
        ];
        let [mut near, mut far] =
            ends.map(|end| Connection::new(end, Duration::from_secs(60)).unwrap());
        let sent =
            [0, 1, TURN as usize - 11, 9 << 20, 5].map(|len| ByteBuf::from(vec![len as u8; len]));
        sent.iter().for_each(|message| near.send(message));
        let mut received = Vec::<ByteBuf>::new();
        while !near.unsent.is_empty() {
            near.flush().and_then(|()| far.receive(&mut received)).unwrap();
        }
        drop(near);
        let end = std::iter::repeat_with(|| far.receive(&mut received)).find_map(Result::err);
        assert!(end.is_some_and(|why| why.kind() == ErrorKind::UnexpectedEof) && received == sent);
    }
}
