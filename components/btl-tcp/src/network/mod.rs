//! All of a rank's connections, and which leads to whom.

mod idle;

use crate::card::{Card, Role};
use crate::connection::{Connection, Heard, Sent};
use crate::connector::{Connector, News};
use crate::frame::{Frame, LONGEST_PUT};
use crate::interfaces::{Interfaces, Path};
use crate::pace::{Ask, Pace};
use crate::params::Params;
use crate::puts::{self, Puts};
use crate::sockets::{self, Readiness, Token};
use rustc_hash::FxHashMap;
use slab::Slab;
use std::io::{self, ErrorKind::BrokenPipe, ErrorKind::ConnectionReset, ErrorKind::UnexpectedEof};
use std::net::TcpStream;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tutti_abi::btl::{Header, Payload, Sink, Transfer};
use tutti_abi::tracing::info;
use tutti_abi::{Counter, CounterKind, Error, Host, Outcome, Peer, Sleep};

/// The longest sleep while the connector has deadlines to keep.
const DEADLINE_SLEEP: Sleep = Sleep(20_000);

pub struct Network {
    connections: Slab<Connection>,
    endpoints: FxHashMap<Peer, Endpoint>,
    /// Connections that have something to write.
    unwritten: Vec<usize>,
    /// A connection that every survey reads. Being watched would make each of its packets dearer.
    unwatched: Option<usize>,
    pub puts: Puts,
    connector: Connector,
    readiness: Rc<Readiness>,
    ready: Vec<Token>,
    pace: Pace,
    last_health_check: Instant,
    closing: bool,
    /// Whether a send was refused since the last step towards a pause.
    has_refused: bool,
    /// Whether a pause waits for an acknowledgement, which wakes nobody.
    awaits_delivery: bool,
    counters: Counters,
    params: Params,
    host: Host,
}

#[derive(Default)]
struct Endpoint {
    /// Unknown until the peer is reached, though it may have connected before.
    known: Option<(Rc<Card>, Vec<Path>)>,
    main: Option<usize>,
    /// The last main connection, while it is being closed for idleness.
    retiring: Option<usize>,
    /// Whether one has been closed so.
    has_retired: bool,
    /// Connections that this rank has added for its long messages, with their speeds.
    rails: Option<Vec<(usize, u32)>>,
    /// It has said goodbye, so whatever is still sent to it is of no use.
    finished: bool,
    /// The core has been told that it is lost, or has said so.
    failed: bool,
    /// It was let go of, and may be met again.
    parted: bool,
}

impl Endpoint {
    /// The outcome of what is sent to it when no connection is left.
    fn outcome(&self) -> Outcome {
        if self.failed { Outcome::PEER_FAILED } else { Outcome::DONE }
    }
}

struct Counters {
    bytes_sent: Counter,
    messages_sent: Counter,
    coalesced: Counter,
    stalls: Counter,
    rail_bytes: Counter,
    connections: Counter,
    retired: Counter,
}

impl Network {
    pub fn new(host: Host, params: Params, interfaces: &Interfaces) -> Result<Self, Error> {
        let readiness = Rc::new(Readiness::new()?);
        let connector = Connector::new(host, &params, interfaces, readiness.clone())?;
        host.watch(readiness.descriptor());
        let total = |name, help| host.counter(name, CounterKind::TOTAL, help);
        let counters = Counters {
            bytes_sent: total("bytes_sent", "Bytes sent, without framing"),
            messages_sent: total("messages_sent", "Messages and puts sent"),
            coalesced: total("coalesced", "Messages that waited to share a write"),
            stalls: total("stalls", "Sends that found the socket full"),
            rail_bytes: total("rail_bytes", "Bytes sent over further interfaces and links"),
            connections: total("connections", "Connections made or accepted"),
            retired: total("retired", "Connections closed for idleness"),
        };
        let (connections, endpoints, unwritten, puts, ready) = Default::default();
        let (pace, closing) = (Pace::new(host.surroundings().crowded), false);
        Ok(Self {
            connections,
            endpoints,
            unwritten,
            unwatched: None,
            puts,
            connector,
            readiness,
            ready,
            pace,
            last_health_check: Instant::now(),
            closing,
            has_refused: false,
            awaits_delivery: false,
            counters,
            params,
            host,
        })
    }

    pub fn learn(&mut self, peer: Peer, card: Card, paths: Vec<Path>) {
        self.welcome(peer).known = Some((Rc::new(card), paths));
    }

    fn welcome(&mut self, peer: Peer) -> &mut Endpoint {
        let endpoint = self.endpoints.entry(peer).or_default();
        endpoint.finished &= !std::mem::take(&mut endpoint.parted);
        endpoint
    }

    /// Ends the peer's connections: as [`Self::close`] does, or at once if it has failed.
    pub fn part(&mut self, peer: Peer, failed: bool) -> bool {
        let Some(endpoint) = self.endpoints.get_mut(&peer) else { return true };
        (endpoint.finished, endpoint.failed) = (true, endpoint.failed || failed);
        let connections = self.connections_to(peer);
        for &key in &connections {
            if failed { self.hang_up(key) } else { self.say_goodbye(key) }
        }
        self.pace.ask_everyone_next();
        let is_done = failed || connections.is_empty();
        if is_done {
            self.connector.forget(peer);
            self.endpoints.insert(
                peer,
                Endpoint { finished: true, failed, parted: !failed, ..Endpoint::default() },
            );
        }
        is_done
    }

    fn connections_to(&self, peer: Peer) -> Vec<usize> {
        self.connections
            .iter()
            .filter(|(_, connection)| connection.peer == peer)
            .map(|(key, _)| key)
            .collect()
    }

    pub fn send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Outcome {
        let Some(key) = self.main_connection(to) else { return self.endpoints[&to].outcome() };
        let poll = self.pace.polls;
        let sent = self.connections[key].send(header, payload, poll, &self.params, &mut self.puts);
        self.pace.expect_traffic();
        self.list_if_unwritten(key);
        match sent {
            Ok(Sent::Refused) => {
                self.counters.stalls.add(1);
                self.has_refused = true;
                // Nothing may be queued, and yet room in the socket must wake the process.
                self.watch_for_room(key, true);
                return Outcome::NO_ROOM;
            }
            Ok(Sent::Gathered) if self.connections[key].stream.is_some() => {
                self.counters.coalesced.add(1)
            }
            Ok(_) => {}
            Err(error) => {
                self.write_failed(key, &error);
                return self.endpoints[&to].outcome();
            }
        }
        self.counters.messages_sent.add(1);
        self.counters.bytes_sent.add(payload.len());
        Outcome::DONE
    }

    /// # Safety
    /// As for [`tutti_abi::btl::Btl::put`].
    pub unsafe fn put(&mut self, to: Peer, transfer: &Transfer) -> Outcome {
        let Some(main) = self.main_connection(to).filter(|_| transfer.len > 0) else {
            return self.endpoints[&to].outcome();
        };
        let (keys, speeds): (Vec<_>, Vec<_>) = self.carriers(to, main).into_iter().unzip();
        let parts = puts::stripe(transfer.len as usize, &speeds, LONGEST_PUT);
        let put = self.puts.begin(to, transfer.token, parts.len());
        for (index, range) in parts {
            // Later messages follow the main connection's share in order, but could overtake a rail's.
            let (key, on_rail) = (keys[index], keys[index] != main);
            let (region, offset) =
                (transfer.remote.key[0] as u32, transfer.remote_offset + range.start as u64);
            let frame = Frame::Put {
                region,
                offset,
                len: range.len(),
                receipt: on_rail.then_some(put as u32),
            };
            let start = (transfer.local.address + transfer.local_offset) as usize + range.start;
            (self.connections[key].said_pause, self.connections[key].is_used) = (false, true);
            let outgoing = &mut self.connections[key].outgoing;
            outgoing.push(frame, [].as_slice().into());
            // SAFETY: the local region is valid until the put ends, which is after it is written.
            unsafe { outgoing.lend(start as *const u8, range.len(), (!on_rail).then_some(put)) };
            self.counters.rail_bytes.add(if on_rail { range.len() } else { 0 });
            self.list(key);
        }
        self.counters.messages_sent.add(1);
        self.counters.bytes_sent.add(transfer.len as usize);
        self.flush();
        Outcome::PENDING
    }

    #[inline]
    pub fn poll(&mut self, mut sink: Option<&mut Sink<'_>>) -> bool {
        let mut active = !self.unwritten.is_empty() && self.flush();
        match self.pace.next() {
            Ask::Nothing => {}
            Ask::Connection(key) => active |= self.read(key, sink.as_deref_mut()),
            Ask::Everyone => active |= self.survey(sink.as_deref_mut()),
        }
        while let Some(((token, outcome), sink)) = self.puts.ended.pop().zip(sink.as_deref_mut()) {
            sink.completed(token, outcome);
            active = true;
        }
        active
    }

    pub fn arm(&mut self) -> Sleep {
        self.pace.ask_everyone_next();
        self.review_unwatched();
        self.check_health();
        for key in self.unwritten.clone() {
            self.watch_for_room(key, true);
        }
        match (
            self.puts.ended.is_empty() && self.connector.news.is_empty(),
            self.connector.has_deadlines(),
        ) {
            (false, _) => Sleep::NOT_NOW,
            (true, _) if self.awaits_delivery => Sleep::BRIEFLY,
            (true, true) => DEADLINE_SLEEP,
            (true, false) => Sleep::UNTIL_WOKEN,
        }
    }

    /// Tells each peer that this process may now vanish, and returns whether their hosts have that.
    pub fn pause(&mut self) -> bool {
        for key in self.connections.iter().map(|(key, _)| key).collect::<Vec<_>>() {
            if !std::mem::replace(&mut self.connections[key].said_pause, true)
                && !self.connections[key].said_retire
            {
                self.connections[key].outgoing.push(Frame::Pause, [].as_slice().into());
                self.list(key);
            }
        }
        self.flush();
        self.pace.ask_everyone_next();
        self.awaits_delivery =
            self.connections.iter().any(|(_, connection)| !connection.is_delivered());
        !std::mem::take(&mut self.has_refused) && !self.awaits_delivery
    }

    /// Each connection ends with a goodbye, and is kept until the peer has read that far and hung up. After
    /// a pause the peers may be computing, and it is enough that their hosts have everything.
    pub fn close(&mut self) -> bool {
        self.closing = true;
        for key in self.connections.iter().map(|(key, _)| key).collect::<Vec<_>>() {
            let Some(connection) = self.connections.get(key) else { continue };
            match connection.said_pause && !connection.said_goodbye && connection.is_delivered() {
                true => self.hang_up(key),
                false => self.say_goodbye(key),
            }
        }
        self.pace.ask_everyone_next();
        self.poll(None);
        self.connections.is_empty()
    }

    fn say_goodbye(&mut self, key: usize) {
        if !self.connections[key].said_retire
            && !std::mem::replace(&mut self.connections[key].said_goodbye, true)
        {
            self.connections[key].outgoing.push(Frame::Goodbye, [].as_slice().into());
            self.list_if_unwritten(key);
        }
    }

    /// `None` if the peer has finished.
    #[inline]
    fn main_connection(&mut self, peer: Peer) -> Option<usize> {
        let endpoint = self.endpoints.get_mut(&peer).expect("`reach` comes first");
        if endpoint.main.is_none() && !endpoint.finished {
            let (card, paths) = endpoint.known.as_ref().expect("`reach` comes first");
            endpoint.main = Some(self.connections.insert(Connection::new(peer)));
            if endpoint.retiring.is_none() {
                self.connector.seek(peer, card.clone(), paths);
            }
        }
        endpoint.main
    }

    /// The connections that share a put, with their speeds. The first put dials the rails, for later ones.
    fn carriers(&mut self, peer: Peer, main: usize) -> Vec<(usize, u32)> {
        let Some(Endpoint { known: Some((card, paths)), rails, .. }) =
            self.endpoints.get_mut(&peer)
        else {
            unreachable!("`reach` comes first")
        };
        let ends = self.connections[main].stream.as_ref().and_then(|each| each.peer_addr().ok());
        let used =
            paths.iter().find(|path| ends.is_some_and(|end| end.ip() == path.door.address.ip()));
        let used = *used.unwrap_or(&paths[0]);
        let rails = rails.get_or_insert_with(|| {
            let mut ways = vec![used];
            for path in paths.iter().filter(|path| path.direct) {
                if ways.iter().all(|way| way.door.interface != path.door.interface) {
                    ways.push(*path);
                }
            }
            let wanted = ways.iter().flat_map(|way| std::iter::repeat_n(*way, self.params.links));
            wanted.skip(1).for_each(|path| self.connector.add_rail(peer, card, path));
            Vec::new()
        });
        std::iter::once((main, used.speed)).chain(rails.iter().copied()).collect()
    }

    #[inline]
    fn list_if_unwritten(&mut self, key: usize) {
        if self.list(key) {
            self.host.poll_soon();
        }
    }

    /// For a caller that flushes next: asking for a poll starts a thread ticking, which takes time
    /// from the ranks. Returns whether the connection is new to the list.
    #[inline]
    fn list(&mut self, key: usize) -> bool {
        let connection = &mut self.connections[key];
        let is_new = connection.needs_flush() && !std::mem::replace(&mut connection.listed, true);
        self.unwritten.extend(is_new.then_some(key));
        is_new
    }

    #[inline(never)]
    fn flush(&mut self) -> bool {
        let mut active = false;
        // Losing a connection removes it, and the other connections of its peer.
        let mut listed = std::mem::take(&mut self.unwritten);
        listed.retain(|&key| {
            match self.connections.get_mut(key).map(|connection| connection.flush(&mut self.puts)) {
                Some(Ok(wrote)) => active |= wrote,
                Some(Err(error)) => self.write_failed(key, &error),
                None => {}
            }
            self.connections.get_mut(key).is_some_and(|connection| {
                connection.listed = connection.needs_flush();
                connection.listed
            })
        });
        listed.retain(|&key| self.connections.contains(key));
        self.unwritten = listed;
        if active {
            self.pace.expect_traffic();
        }
        if !self.unwritten.is_empty() {
            self.pace.expect_traffic();
            self.host.poll_soon();
        }
        active
    }

    #[inline(never)]
    fn survey(&mut self, mut sink: Option<&mut Sink<'_>>) -> bool {
        self.review_unwatched();
        self.readiness.collect(&mut self.ready);
        self.ready.extend(self.unwatched.map(Token::Connection));
        if self.pace.count_survey() {
            self.check_health();
        }
        let mut active = false;
        while let Some(token) = self.ready.pop() {
            if let Token::Connection(key) = token {
                active |= self.read(key, sink.as_deref_mut()) | self.watch_for_room(key, false);
            } else {
                self.connector.handle(token);
                self.pace.expect_traffic();
            }
        }
        if self.connector.has_deadlines() {
            self.connector.tick();
        }
        for news in std::mem::take(&mut self.connector.news) {
            match news {
                News::Connected { peer, stream, role, dialled } => {
                    self.adopt(peer, stream, role, dialled)
                }
                News::Unreachable { peer, reason, is_refused } => match self.endpoints.get(&peer) {
                    // It has ended since, with no connection to say so on. If it has died, its launcher tells.
                    Some(&Endpoint { main: Some(key), has_retired: true, .. }) if is_refused => {
                        self.hang_up(key)
                    }
                    Some(&Endpoint { main: Some(key), .. }) => {
                        self.lose(key, &io::Error::other(reason))
                    }
                    _ => {}
                },
            }
            active = true;
        }
        active
    }

    fn review_unwatched(&mut self) {
        let wanted = self.pace.long_favourite();
        let before = std::mem::replace(&mut self.unwatched, wanted);
        if before == wanted {
            return;
        }
        if let Some(stream) = wanted.and_then(|key| self.connections.get(key)?.stream.as_ref()) {
            self.readiness.unwatch(stream);
        }
        if let Some(key) = before
            && let Some(Connection { stream: Some(stream), watched_for_room, .. }) =
                self.connections.get(key)
            && let Err(error) =
                self.readiness.watch(stream, Token::Connection(key), *watched_for_room)
        {
            self.lose(key, &error);
        }
    }

    fn check_health(&mut self) {
        if self.last_health_check.elapsed() < Duration::from_millis(500) {
            return;
        }
        self.last_health_check = Instant::now();
        self.connector.drop_silent_dials();
        self.retire_idle_connections();
        let limit = self.params.link_timeout;
        let is_silent = |connection: &Connection| {
            connection.stream.as_ref().is_some_and(|it| sockets::has_gone_silent(it, limit))
        };
        let silent = self
            .connections
            .iter()
            .filter(|(_, connection)| is_silent(connection))
            .map(|(key, _)| key);
        for key in silent.collect::<Vec<_>>() {
            if self.connections.contains(key) {
                self.lose(key, &io::ErrorKind::TimedOut.into());
            }
        }
    }

    fn adopt(&mut self, peer: Peer, stream: TcpStream, role: Role, dialled: Option<Path>) {
        if role == Role::Main {
            self.welcome(peer);
        }
        let endpoint = self.endpoints.entry(peer).or_default();
        if endpoint.failed {
            return self.readiness.discard(stream);
        }
        let waiting = endpoint.main.filter(|_| role == Role::Main);
        let key = waiting.unwrap_or_else(|| self.connections.insert(Connection::new(peer)));
        match (role, dialled) {
            (Role::Main, _) => endpoint.main = Some(key),
            (Role::Rail, Some(path)) => {
                endpoint.rails.get_or_insert_default().push((key, path.speed))
            }
            (Role::Rail, None) => {}
        }
        let socket = socket2::SockRef::from(&stream);
        info!(
            "{role:?} connection to rank {} at {}, with buffers of {} and {} bytes",
            peer.0,
            stream
                .peer_addr()
                .map_or_else(|error| error.to_string(), |address| address.to_string()),
            socket.send_buffer_size().unwrap_or(0),
            socket.recv_buffer_size().unwrap_or(0),
        );
        self.counters.connections.add(1);
        let watched = self.readiness.watch(&stream, Token::Connection(key), false);
        self.connections[key].stream = Some(stream);
        watched.unwrap_or_else(|error| self.lose(key, &error));
        self.flush();
    }

    #[inline(never)]
    fn read(&mut self, key: usize, sink: Option<&mut Sink<'_>>) -> bool {
        let Some(connection) = self.connections.get_mut(key) else { return false };
        match connection.receive(sink, &mut self.puts) {
            Ok(false) => return false,
            Ok(true) if connection.heard == Heard::Goodbye => self.hang_up(key),
            Ok(true) if connection.heard == Heard::Retire => self.hear_of_retirement(key),
            Ok(true) => {
                connection.is_used = true;
                self.pace.heard_from(key);
                self.list_if_unwritten(key);
            }
            Err(error) => self.lose(key, &error),
        }
        true
    }

    /// Returns whether that was a change.
    fn watch_for_room(&mut self, key: usize, wanted: bool) -> bool {
        let Some(Connection { stream: Some(stream), watched_for_room, .. }) =
            self.connections.get_mut(key)
        else {
            return false;
        };
        std::mem::replace(watched_for_room, wanted) != wanted
            && self.unwatched != Some(key)
            && self.readiness.watch(stream, Token::Connection(key), wanted).is_ok()
    }

    /// A peer that has hung up may have sent more than has been read, a pause among it. Reading on to
    /// the end settles whether it has failed.
    fn write_failed(&mut self, key: usize, error: &io::Error) {
        if !matches!(error.kind(), ConnectionReset | BrokenPipe) {
            return self.lose(key, error);
        }
        self.connections[key].discard_outgoing();
        self.pace.ask_everyone_next();
    }

    /// Once this rank is closing, the peer has had all that it needs, and may have gone.
    fn lose(&mut self, key: usize, error: &io::Error) {
        let Connection { peer, heard, .. } = self.connections[key];
        if heard == Heard::Retire && error.kind() == UnexpectedEof {
            return self.end_retirement(key);
        }
        let has_exited = matches!(heard, Heard::Pause | Heard::Retire)
            && matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe);
        if !self.closing && !self.endpoints[&peer].finished && !has_exited {
            let reason = match error.kind() {
                io::ErrorKind::TimedOut => format!(
                    "its host has not answered for {:?} (btl_tcp_link_timeout). Check the network",
                    self.params.link_timeout
                ),
                _ if error.raw_os_error() == Some(libc::EFAULT) => self.host.fatal(
                    "a message's buffer is not memory that the CPU can use. Check its address, count \
                     and datatype. If it is a GPU's, see that `accelerator` and \
                     mpi_assert_memory_alloc_kinds allow that",
                ),
                _ => error.to_string(),
            };
            self.host.peer_failed(peer, &reason);
            // A put may have parts on any of its connections, so all of them go.
            self.part(peer, true);
            return;
        }
        self.hang_up(key);
    }

    fn hang_up(&mut self, key: usize) {
        if !self.connections.contains(key) {
            return;
        }
        let peer = self.remove(key);
        let endpoint = self.endpoints.entry(peer).or_default();
        endpoint.finished = true;
        endpoint.main.take_if(|main| *main == key);
        endpoint.rails.iter_mut().for_each(|rails| rails.retain(|&(rail, _)| rail != key));
        let outcome = endpoint.outcome();
        if endpoint.retiring.take_if(|retiring| *retiring == key).is_some()
            && let Some(waiting) = endpoint.main.filter(|&it| self.connections[it].stream.is_none())
        {
            self.hang_up(waiting);
        }
        if self.puts.any_to(peer) && self.connections_to(peer).is_empty() {
            self.puts.end_all(peer, outcome);
        }
    }

    /// Returns its peer.
    fn remove(&mut self, key: usize) -> Peer {
        let connection = self.connections.remove(key);
        self.unwritten.retain(|&listed| listed != key);
        self.unwatched.take_if(|unwatched| *unwatched == key);
        if let Some(stream) = connection.stream {
            self.readiness.discard(stream);
        }
        connection.peer
    }
}
