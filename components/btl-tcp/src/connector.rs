//! Making connections: listening, dialling, the handshake, and settling who wins when both dial.
//!
//! A peer's addresses are tried a moment apart, without giving up on the earlier ones, and the
//! first to answer rightly is used. When two ranks dial each other, the call of the one with the
//! lower identity stands.

use crate::card::{self, Card, Greeting, Role, Secret};
use crate::interfaces::{Door, Interfaces, Path};
use crate::params::Params;
use crate::sockets::{self, Readiness, Token};
use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::{TcpListener, TcpStream};
use std::rc::Rc;
use std::time::{Duration, Instant};
use tutti_abi::tracing::{debug, info, warn};
use tutti_abi::{Counter, CounterKind, Error, Host, Peer};

/// The head start that one address has over the next.
const STAGGER: Duration = Duration::from_millis(200);
/// Connections that have yet to prove themselves. Beyond this the oldest is dropped.
const MOST_CALLERS: usize = 512;
/// A peer drops a caller that is slow to speak, so one that is hung up on tries again.
const REDIALS: usize = 3;

/// What the rest of the component must act on.
pub enum News {
    Connected {
        peer: Peer,
        stream: TcpStream,
        role: Role,
        dialled: Option<Path>,
    },
    /// `is_refused` if its host has said that nothing listens there.
    Unreachable {
        peer: Peer,
        reason: String,
        is_refused: bool,
    },
}

pub struct Connector {
    listeners: Vec<TcpListener>,
    callers: Slab<Caller>,
    dials: Slab<Dial>,
    /// Peers for which a main connection is sought.
    searches: FxHashMap<Peer, Search>,
    connected: FxHashSet<Peer>,
    pub news: Vec<News>,
    card: Card,
    readiness: Rc<Readiness>,
    strangers: Counter,
    params: Params,
    host: Host,
}

struct Caller {
    stream: TcpStream,
    heard: Vec<u8>,
    since: Instant,
}

struct Dial {
    stream: TcpStream,
    peer: Peer,
    role: Role,
    path: Path,
    /// Until it has been sent.
    hello: Option<Greeting>,
    answer: Secret,
    heard: Vec<u8>,
    since: Instant,
}

struct Search {
    card: Rc<Card>,
    untried: VecDeque<Path>,
    next_attempt: Instant,
    /// `None` once the user has been told that the peer is slow to answer.
    deadline: Option<Instant>,
    redials: usize,
    failures: Vec<String>,
    is_refused: bool,
}

impl Connector {
    pub fn new(
        host: Host,
        params: &Params,
        interfaces: &Interfaces,
        readiness: Rc<Readiness>,
    ) -> Result<Self, Error> {
        let (mut listeners, mut doors, mut failure) = (Vec::new(), Vec::new(), None);
        for each in &interfaces.chosen {
            match sockets::listen(each.network.addr(), params) {
                Ok(listener) => {
                    let interface =
                        interfaces.chosen.iter().position(|other| other.name == each.name);
                    let (address, interface) =
                        (listener.local_addr()?, interface.unwrap_or(0) as u16);
                    info!("listening on {address} ({}, {} Mbit/s)", each.name, each.speed);
                    readiness.watch(&listener, Token::Listener(listeners.len()), false)?;
                    doors.push(Door { address, interface, speed: each.speed });
                    listeners.push(listener);
                }
                Err(error) => {
                    let reason = format!(
                        "cannot listen on {} ({}): {error}",
                        each.network.addr(),
                        each.name
                    );
                    info!("{reason}");
                    failure = Some(reason);
                }
            }
        }
        if let Some(reason) = failure.filter(|_| listeners.is_empty()) {
            return Err(reason.into());
        }
        let card = Card { knock: secret()?, answer: secret()?, stack: interfaces.stack, doors };
        host.publish(&card.to_bytes());
        let strangers =
            host.counter("strangers", CounterKind::TOTAL, "Connections dropped unproven");
        let (callers, dials, searches, connected, news) = Default::default();
        let params = params.clone();
        Ok(Self {
            listeners,
            callers,
            dials,
            searches,
            connected,
            news,
            card,
            readiness,
            strangers,
            params,
            host,
        })
    }

    /// Whether [`Self::tick`] has anything to do.
    #[inline]
    pub fn has_deadlines(&self) -> bool {
        !self.searches.is_empty() || !self.callers.is_empty()
    }

    /// Starts to look for the main connection to a peer that has none.
    pub fn seek(&mut self, peer: Peer, card: Rc<Card>, paths: &[Path]) {
        let (now, untried) = (Instant::now(), paths.iter().copied().collect());
        let deadline = now.checked_add(self.params.connect_timeout);
        let (redials, failures, is_refused) = Default::default();
        let search =
            Search { card, untried, next_attempt: now, deadline, redials, failures, is_refused };
        self.searches.insert(peer, search);
        self.advance(peer, now);
    }

    /// Tries for one more connection. If that fails, the others carry its share.
    pub fn add_rail(&mut self, peer: Peer, card: &Card, path: Path) {
        if let Err(error) = self.dial(peer, card, path, Role::Rail) {
            info!("no rail to {}: {error}", path.door.address);
        }
    }

    pub fn is_connected(&self, peer: Peer) -> bool {
        self.connected.contains(&peer)
    }

    /// Lets `peer` connect anew.
    pub fn expect_again(&mut self, peer: Peer) {
        self.connected.remove(&peer);
    }

    /// Ends all attempts to reach `peer`, and lets it connect anew.
    pub fn forget(&mut self, peer: Peer) {
        self.connected.remove(&peer);
        self.searches.remove(&peer);
        let dials = self.dials.iter().filter(|(_, dial)| dial.peer == peer).map(|(key, _)| key);
        for key in dials.collect::<Vec<_>>() {
            self.readiness.discard(self.dials.remove(key).stream);
        }
    }

    pub fn handle(&mut self, token: Token) {
        match token {
            Token::Listener(index) => self.accept(index),
            Token::Caller(key) if self.callers.contains(key) => self.hear_caller(key),
            Token::Dial(key) if self.dials.contains(key) => self.continue_dial(key),
            _ => {}
        }
    }

    /// Acts on the time that has passed.
    pub fn tick(&mut self) {
        let now = Instant::now();
        for peer in self.searches.keys().copied().collect::<Vec<_>>() {
            self.advance(peer, now);
        }
        let late = self
            .callers
            .iter()
            .filter(|(_, each)| now - each.since > self.params.handshake_timeout);
        for key in late.map(|(key, _)| key).collect::<Vec<_>>() {
            self.hear_or_drop(key);
        }
    }

    /// Gives up the dials that have gone into a link that is dead.
    pub fn drop_silent_dials(&mut self) {
        let limit = self.params.link_timeout;
        let is_silent = |dial: &Dial| match dial.hello {
            // This rank may have been away while the connection was made.
            Some(_) => dial.since.elapsed() > limit && dial.stream.peer_addr().is_err(),
            None => sockets::has_gone_silent(&dial.stream, limit),
        };
        let silent = self.dials.iter().filter(|(_, dial)| is_silent(dial));
        for key in silent.map(|(key, _)| key).collect::<Vec<_>>() {
            let Dial { stream, peer, path, .. } = self.dials.remove(key);
            self.readiness.discard(stream);
            self.note_failure(peer, path, &io::ErrorKind::TimedOut.into(), Instant::now());
        }
    }

    fn accept(&mut self, index: usize) {
        tutti_stdio::reserve_standard_descriptors();
        // Bounded, so that a flood of strangers cannot keep the job from its work.
        for _ in 0..MOST_CALLERS {
            let stream = match self.listeners[index].accept() {
                Ok((stream, _)) => stream,
                Err(error)
                    if sockets::is_out_of_descriptors(&error) && !self.drop_oldest_caller() =>
                {
                    self.host
                        .fatal(&format!("cannot accept a connection: {error}. Raise `ulimit -n`"))
                }
                Err(_) => return,
            };
            if self.callers.len() == MOST_CALLERS {
                self.drop_oldest_caller();
            }
            let token = Token::Caller(self.callers.vacant_key());
            if stream
                .set_nonblocking(true)
                .and_then(|()| self.readiness.watch(&stream, token, false))
                .is_ok()
            {
                let key = self.callers.insert(Caller {
                    stream,
                    heard: Vec::new(),
                    since: Instant::now(),
                });
                self.hear_caller(key);
            }
        }
    }

    fn drop_oldest_caller(&mut self) -> bool {
        let oldest = self.callers.iter().min_by_key(|(_, each)| each.since).map(|(key, _)| key);
        oldest.map(|key| self.hear_or_drop(key)).is_some()
    }

    /// It may have spoken while this rank was away.
    fn hear_or_drop(&mut self, key: usize) {
        self.hear_caller(key);
        if self.callers.contains(key) {
            self.drop_stranger(key);
        }
    }

    fn drop_stranger(&mut self, key: usize) {
        let stream = self.callers.remove(key).stream;
        debug!("dropped a connection from {:?} that did not prove itself", stream.peer_addr().ok());
        self.strangers.add(1);
        self.readiness.discard(stream);
    }

    fn hear_caller(&mut self, key: usize) {
        let Caller { stream, heard, .. } = &mut self.callers[key];
        let proof = match hear(stream, heard) {
            Ok(None) => return,
            Ok(Some(hello)) => card::read_hello(&hello, self.card.knock),
            Err(_) => None,
        };
        let known = proof
            .and_then(|(caller, role)| Some((caller, self.host.peer_with_identity(caller)?, role)));
        let Some((caller, peer, role)) = known else { return self.drop_stranger(key) };
        let calling = self.searches.contains_key(&peer) || !self.main_dials(peer).is_empty();
        let own_call_stands = calling && self.identity() < caller;
        let welcome = role == Role::Rail || !(self.connected.contains(&peer) || own_call_stands);
        let stream = self.callers.remove(key).stream;
        if say(&stream, &card::reply(self.card.answer, welcome)).is_ok() && welcome {
            self.connect(peer, stream, role, None);
        } else {
            self.readiness.discard(stream);
        }
    }

    fn connect(&mut self, peer: Peer, stream: TcpStream, role: Role, dialled: Option<Path>) {
        if role == Role::Main {
            self.connected.insert(peer);
            self.end_search(peer);
        }
        self.news.push(News::Connected { peer, stream, role, dialled });
    }

    fn end_search(&mut self, peer: Peer) -> Option<Search> {
        for key in self.main_dials(peer) {
            self.readiness.discard(self.dials.remove(key).stream);
        }
        self.searches.remove(&peer)
    }

    fn main_dials(&self, peer: Peer) -> Vec<usize> {
        let main =
            self.dials.iter().filter(|(_, dial)| dial.peer == peer && dial.role == Role::Main);
        main.map(|(key, _)| key).collect()
    }

    /// Tries the next address if its time has come, and gives up when there is no hope.
    fn advance(&mut self, peer: Peer, now: Instant) {
        while let Some(search) =
            self.searches.get_mut(&peer).filter(|each| each.next_attempt <= now)
        {
            let Some(path) = search.untried.pop_front() else { break };
            let card = search.card.clone();
            search.next_attempt = now + STAGGER;
            match self.dial(peer, &card, path, Role::Main) {
                Ok(key) => self.continue_dial(key),
                Err(error) if sockets::is_out_of_descriptors(&error) => {
                    self.host.fatal(&format!("cannot make a socket: {error}. Raise `ulimit -n`"))
                }
                Err(error) => self.note_failure(peer, path, &error, now),
            }
        }
        let dials = self.main_dials(peer);
        let Some(search) = self.searches.get_mut(&peer) else { return };
        let exhausted = dials.is_empty() && search.untried.is_empty();
        if !exhausted && search.deadline.is_none_or(|deadline| now < deadline) {
            return;
        }
        let (timeout, dials) =
            (self.params.connect_timeout, dials.iter().map(|&key| &self.dials[key]));
        // A peer that computes accepts nothing, though its kernel does. That is no failure.
        if let Some(dial) = dials.clone().find(|dial| dial.hello.is_none()) {
            search.deadline = None;
            let (peer, address) = (self.host.describe(peer), dial.path.door.address);
            return warn!(
                "{peer} has not answered at {address} in {timeout:?}. Waiting on, since it may only be computing"
            );
        }
        search.failures.extend(
            dials.map(|dial| format!("{} (no answer in {timeout:?})", dial.path.door.address)),
        );
        let reason = format!(
            "cannot connect. Tried {}. Check routes and firewalls, or choose interfaces with btl_tcp_if_include",
            search.failures.join(", ")
        );
        let is_refused = self.end_search(peer).is_some_and(|search| search.is_refused);
        self.news.push(News::Unreachable { peer, reason, is_refused });
    }

    fn dial(&mut self, peer: Peer, card: &Card, path: Path, role: Role) -> io::Result<usize> {
        debug!("dialling rank {} at {}", peer.0, path.door.address);
        let stream = sockets::dial(path.door.address, &self.params)?;
        self.readiness.watch(&stream, Token::Dial(self.dials.vacant_key()), true)?;
        let hello = Some(card::hello(card.knock, self.identity(), role));
        Ok(self.dials.insert(Dial {
            stream,
            peer,
            role,
            path,
            hello,
            answer: card.answer,
            heard: Vec::new(),
            since: Instant::now(),
        }))
    }

    fn continue_dial(&mut self, key: usize) {
        let Some(verdict) = self.dials[key].step(&self.readiness, key).transpose() else { return };
        let Dial { stream, peer, role, path, .. } = self.dials.remove(key);
        if matches!(verdict, Ok(true)) {
            return self.connect(peer, stream, role, Some(path));
        }
        self.readiness.discard(stream);
        match verdict {
            Err(error) if role == Role::Rail => info!("no rail to {}: {error}", path.door.address),
            Err(error) => self.note_failure(peer, path, &error, Instant::now()),
            // Either the peer has welcomed another of these dials, or its own call is on the way.
            Ok(_) => drop(self.searches.remove(&peer)),
        }
    }

    fn note_failure(&mut self, peer: Peer, path: Path, error: &io::Error, now: Instant) {
        let Some(search) = self.searches.get_mut(&peer) else { return };
        search.next_attempt = now;
        search.is_refused |= error.kind() == io::ErrorKind::ConnectionRefused;
        let hung_up = matches!(
            error.kind(),
            io::ErrorKind::UnexpectedEof
                | io::ErrorKind::ConnectionReset
                | io::ErrorKind::BrokenPipe
        );
        if hung_up && search.redials < REDIALS {
            search.redials += 1;
            search.untried.push_back(path);
        } else {
            search.failures.push(format!("{} ({error})", path.door.address));
        }
    }

    fn identity(&self) -> u64 {
        self.host.identity(self.host.surroundings().me)
    }
}

impl Dial {
    /// Whether this rank is welcome, once the peer has said.
    fn step(&mut self, readiness: &Readiness, key: usize) -> io::Result<Option<bool>> {
        if let Some(hello) = &self.hello {
            // A socket that is still connecting takes nothing, and one that has failed says why.
            if sockets::write(&self.stream, &[IoSlice::new(hello)])? > 0 {
                self.hello = None;
                readiness.watch(&self.stream, Token::Dial(key), false)?;
            }
            return Ok(None);
        }
        let Some(reply) = hear(&self.stream, &mut self.heard)? else { return Ok(None) };
        let wrong = || io::Error::other("something else answers there");
        card::read_reply(&reply, self.answer).map(Some).ok_or_else(wrong)
    }
}

fn hear(stream: &TcpStream, heard: &mut Vec<u8>) -> io::Result<Option<Greeting>> {
    sockets::read_up_to(stream, heard, size_of::<Greeting>())?;
    Ok(heard.as_slice().try_into().ok())
}

/// A fresh socket has room for a greeting.
fn say(stream: &TcpStream, greeting: &Greeting) -> io::Result<()> {
    match sockets::write(stream, &[IoSlice::new(greeting)])? {
        len if len == greeting.len() => Ok(()),
        _ => Err(io::ErrorKind::WriteZero.into()),
    }
}

fn secret() -> io::Result<Secret> {
    let mut bytes = Secret::default();
    getrandom::fill(&mut bytes).map_err(|why| io::Error::other(why.to_string()))?;
    Ok(bytes)
}
