//! Who the peers are, where they run, and what they have published.
//!
//! A process publishes one *card*. Those of its host read it from the board; the rest ask the
//! launcher when they first need it, so start-up does not grow with the job. Processes of other
//! jobs bring their cards along.
//!
//! The exchange may run on a thread of its own. What needs another rank's card then waits for it.

use crate::error::{Error, Result};
use crate::host::Board;
use crate::launcher::Launcher;
use crate::report::{abort, locked, spawn_thread};
use crate::visitors::{Passport, RANK_BITS, Visitors};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread::{self, ThreadId};
use std::time::Duration;
use tutti_abi::{Peer, Place};

const CARD: &str = "card";
const VERDICT: &str = "verdict";
/// On the card of rank 0: the high bits of the job's identities.
const JOB: &str = "job";
const HOST_NAME: &str = "host";

pub struct Modex {
    launcher: &'static Launcher,
    board: &'static Board,
    /// By local rank.
    host_ranks: Vec<u32>,
    own_host: u32,
    /// Set if the exchange is in the background: the thread that makes it, and whether that is done.
    background: OnceLock<(OnceLock<ThreadId>, OnceLock<()>)>,
    own_card: Mutex<Vec<u8>>,
    /// That of rank 0, once cards have been exchanged.
    first_identity: OnceLock<u64>,
    visitors: RwLock<Visitors>,
    /// How often cards have been exchanged: more than once only around the test of a fabric.
    exchanges: AtomicUsize,
    /// Several components ask about one peer in a row.
    last_fetched: Mutex<Option<(Peer, Vec<u8>)>>,
}

impl Modex {
    pub fn new(launcher: &'static Launcher, board: &'static Board, host_ranks: Vec<u32>) -> Self {
        let (own_card, first_identity, exchanges, last_fetched) = Default::default();
        let (job, own_host) = (launcher.job(), launcher.host_of(launcher.job().rank));
        let visitors = Visitors::new(job, board.nonce(), own_host).into();
        let modex = Self {
            launcher,
            board,
            host_ranks,
            own_host,
            background: OnceLock::new(),
            own_card,
            first_identity,
            visitors,
            exchanges,
            last_fetched,
        };
        modex.publish(HOST_NAME, crate::report::host_name().as_bytes());
        if job.rank == 0 {
            modex.publish(JOB, &(crate::host::random_word() << RANK_BITS).to_le_bytes());
        }
        modex
    }

    pub fn host_ranks(&self) -> &[u32] {
        &self.host_ranks
    }

    pub fn visitors(&self) -> RwLockReadGuard<'_, Visitors> {
        self.visitors.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn visitors_mut(&self) -> RwLockWriteGuard<'_, Visitors> {
        self.visitors.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn local_rank(&self, peer: Peer) -> Option<usize> {
        match self.visitors().get(peer).map(|visitor| visitor.passport) {
            Some(passport) => {
                (passport.memory == self.board.nonce()).then_some(passport.local_rank as _)
            }
            None => Some(
                self.board.own_local_ranks().start + self.host_ranks.binary_search(&peer.0).ok()?,
            ),
        }
    }

    pub fn peer_with_local_rank(&self, local_rank: usize) -> Peer {
        match self.host_ranks.get(local_rank.wrapping_sub(self.board.own_local_ranks().start)) {
            Some(&rank) => Peer(rank),
            None => {
                self.visitors().with_local_rank(local_rank).expect("only those who have met write")
            }
        }
    }

    pub fn place(&self, peer: Peer) -> Place {
        let local_rank = self.local_rank(peer).map_or(u32::MAX, |local_rank| local_rank as u32);
        let host =
            self.visitors().host_of(peer).or((local_rank != u32::MAX).then_some(self.own_host));
        Place { host: host.unwrap_or_else(|| self.launcher.host_of(peer.0)), seat: local_rank }
    }

    pub fn identity(&self, peer: Peer) -> Option<u64> {
        self.await_exchange();
        match self.visitors().get(peer) {
            Some(visitor) => Some(visitor.passport.identity),
            None => Some(*self.first_identity.get()? + u64::from(peer.0)),
        }
    }

    pub fn peer_with_identity(&self, identity: u64) -> Option<Peer> {
        self.await_exchange();
        let rank = identity.wrapping_sub(*self.first_identity.get()?);
        let is_of_this_job = rank < self.launcher.job().size.into();
        is_of_this_job.then_some(Peer(rank as u32)).or_else(|| self.visitors().find(identity))
    }

    /// Gives a process a number, unless it has one.
    pub fn admit(&self, passport: Passport) -> Peer {
        let known = self.peer_with_identity(passport.identity);
        let Some(peer) = known.filter(|peer| peer.0 < self.launcher.job().size) else {
            return self.visitors_mut().admit(passport);
        };
        self.visitors_mut().name_host(passport.memory, self.launcher.host_of(peer.0));
        peer
    }

    pub fn describe(&self, peer: Peer) -> String {
        let who = match self.visitors().get(peer) {
            Some(visitor) => format!("rank {} of another job", visitor.passport.rank()),
            None => format!("rank {}", peer.0),
        };
        match self.lookup(peer, HOST_NAME) {
            Ok(Some(host)) => format!("{who} on {}", String::from_utf8_lossy(&host)),
            _ => who,
        }
    }

    pub fn own_card(&self) -> Vec<u8> {
        locked(&self.own_card).clone()
    }

    /// Adds to this process's card. After [`Self::exchange`], only other jobs will see it.
    pub fn publish(&self, key: &str, value: &[u8]) {
        self.withdraw(key);
        let mut card = locked(&self.own_card);
        for field in [key.as_bytes(), value] {
            card.extend((field.len() as u32).to_le_bytes());
            card.extend(field);
        }
    }

    /// Takes an entry off this process's card, if it is there.
    pub fn withdraw(&self, key: &str) {
        let mut card = locked(&self.own_card);
        if let Some(value) = place_of(&card, key) {
            card.drain(value.start - key.len() - 2 * size_of::<u32>()..value.end);
        }
    }

    /// Waits until all ranks have called it. Nothing is progressed.
    pub fn fence(&self) -> Result<()> {
        match self.launcher.job().hosts {
            1 => self.board.meet(),
            _ => self.launcher.fence()?,
        }
        Ok(())
    }

    /// All ranks call it, at most once after each exchange, and get what rank 0 gave.
    pub fn verdict_of_rank_0(&self, own: bool) -> Result<bool> {
        let (job, key) = (self.launcher.job(), self.key_for(VERDICT));
        if job.hosts == 1 {
            self.publish(VERDICT, &[own.into()]);
            self.exchange()?;
            return Ok(self.lookup(Peer(0), VERDICT)? == Some(vec![1]));
        }
        if job.rank == 0 {
            self.launcher.put(&key, &[own.into()])?;
        }
        self.launcher.fence()?;
        Ok(if job.rank == 0 { own } else { self.launcher.get(0, &key)? == [1] })
    }

    /// A launcher takes each key once, and only letters.
    fn key_for(&self, name: &str) -> String {
        name.to_owned() + &"x".repeat(self.exchanges.load(Relaxed).saturating_sub(1))
    }

    /// Returns once every process's card can be looked up.
    pub fn exchange(&self) -> Result<()> {
        let is_first = self.exchanges.fetch_add(1, Relaxed) == 0;
        if !is_first {
            // Others may still be reading the last card.
            self.board.meet();
            locked(&self.last_fetched).take();
        }
        let card = self.own_card();
        self.board.post_card(&card)?;
        let (job, key) = (self.launcher.job(), self.key_for(CARD));
        if self.launcher.is_again() {
            // A PMIx server counts a rank out of a fence when it sees its last connection close.
            self.board.await_others(Duration::MAX);
        }
        if job.hosts > 1 {
            self.launcher.put(&key, &card)?;
        }
        if job.hosts > 1 || self.board.may_be_split && is_first {
            self.launcher.fence()?;
            if !self.board.have_all_joined() {
                return Err(Error::CannotShare(std::io::Error::other("some are out of reach")));
            }
        }
        // Every rank needs this card, and one asks for the host.
        if job.rank == self.host_ranks[0] && job.rank != 0 {
            self.board.post_first_card(&self.launcher.get(0, &key)?)?;
        }
        self.board.meet();
        let first = self.lookup(Peer(0), JOB)?.and_then(|bytes| bytes.try_into().ok());
        let first = first.ok_or(Error::OtherVersion)?;
        self.first_identity.get_or_init(|| u64::from_le_bytes(first));
        Ok(())
    }

    /// Has another thread do `work`, which makes the exchange. An error from it ends the job.
    pub fn exchange_in_background(
        &'static self,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (exchanger, done) = self.background.get_or_init(Default::default);
        let run = move || {
            exchanger.get_or_init(|| thread::current().id());
            work().unwrap_or_else(|error| abort(1, &error.to_string()));
            done.get_or_init(|| ());
        };
        spawn_thread(run).map(drop)
    }

    pub fn is_exchanging(&self) -> bool {
        self.background.get().is_some_and(|(_, done)| done.get().is_none())
    }

    /// Nothing is progressed.
    pub fn await_exchange(&self) {
        if let Some((exchanger, done)) = self.background.get().filter(|_| self.is_exchanging())
            && exchanger.get() != Some(&thread::current().id())
        {
            done.wait();
        }
    }

    pub fn lookup(&self, peer: Peer, key: &str) -> Result<Option<Vec<u8>>> {
        if peer.0 == self.launcher.job().rank {
            return Ok(entry(&locked(&self.own_card), key));
        }
        self.await_exchange();
        if let Some(visitor) = self.visitors().get(peer) {
            return Ok(entry(&visitor.card, key));
        }
        if let Some(local_rank) = self.local_rank(peer) {
            return Ok(entry(&self.board.card(local_rank), key));
        }
        if peer.0 == 0 {
            return Ok(entry(&self.board.first_card(), key));
        }
        let mut last_fetched = locked(&self.last_fetched);
        let card = match last_fetched.take() {
            Some((last, card)) if last == peer => card,
            _ => self.launcher.get(peer.0, &self.key_for(CARD))?,
        };
        let value = entry(&card, key);
        *last_fetched = Some((peer, card));
        Ok(value)
    }
}

fn entry(card: &[u8], key: &str) -> Option<Vec<u8>> {
    place_of(card, key).map(|value| card[value].to_vec())
}

/// Where the value of an entry lies. A key or a value comes after its length.
fn place_of(card: &[u8], key: &str) -> Option<Range<usize>> {
    let mut end = 0;
    let mut next_field = || {
        let start = end + size_of::<u32>();
        end = start + u32::from_le_bytes(*card[end..].first_chunk()?) as usize;
        (end <= card.len()).then_some(start..end)
    };
    loop {
        let (name, value) = (next_field()?, next_field()?);
        if card[name] == *key.as_bytes() {
            return Some(value);
        }
    }
}
