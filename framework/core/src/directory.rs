//! Who the peers are, where they run, and what they have published.
//!
//! A process publishes one *card*. Those of its host read it from the board; the rest ask the
//! launcher when they first need it, so start-up does not grow with the job.

use crate::host::Board;
use crate::launcher::Launcher;
use std::cell::RefCell;
use tutti_abi::{Peer, Place};

const CARD_KEY: &str = "card";
const HOST_NAME: &str = "host";

pub struct Directory {
    launcher: &'static Launcher,
    board: &'static Board,
    /// By seat.
    local_ranks: Vec<u32>,
    own_card: RefCell<Vec<u8>>,
    /// Several components ask about one peer in a row.
    last_fetched: RefCell<Option<(Peer, Vec<u8>)>>,
}

impl Directory {
    pub fn new(launcher: &'static Launcher, board: &'static Board, local_ranks: Vec<u32>) -> Self {
        let (own_card, last_fetched) = Default::default();
        let directory = Self { launcher, board, local_ranks, own_card, last_fetched };
        directory.publish(HOST_NAME, crate::report::host_name().as_bytes());
        directory
    }

    pub fn local_ranks(&self) -> &[u32] {
        &self.local_ranks
    }

    pub fn seat(&self, peer: Peer) -> Option<usize> {
        self.local_ranks.binary_search(&peer.0).ok()
    }

    pub fn place(&self, peer: Peer) -> Place {
        let seat = self.seat(peer).map_or(u32::MAX, |seat| seat as u32);
        Place { host: self.launcher.host_of(peer.0), seat }
    }

    pub fn describe(&self, peer: Peer) -> String {
        match self.lookup(peer, HOST_NAME) {
            Ok(Some(host)) => format!("rank {} on {}", peer.0, String::from_utf8_lossy(&host)),
            _ => format!("rank {}", peer.0),
        }
    }

    /// Adds to this process's card, until [`Self::exchange`].
    pub fn publish(&self, key: &str, value: &[u8]) {
        let mut card = self.own_card.borrow_mut();
        for field in [key.as_bytes(), value] {
            card.extend((field.len() as u32).to_le_bytes());
            card.extend(field);
        }
    }

    /// Returns once every process's card can be looked up.
    pub fn exchange(&self) -> Result<(), String> {
        let card = self.own_card.take();
        self.board.post_card(&card)?;
        if self.launcher.job().hosts > 1 {
            self.launcher.put(CARD_KEY, &card)?;
            self.launcher.fence()?;
        }
        self.board.meet();
        Ok(())
    }

    pub fn lookup(&self, peer: Peer, key: &str) -> Result<Option<Vec<u8>>, String> {
        if let Some(seat) = self.seat(peer) {
            return Ok(entry(&self.board.card(seat), key));
        }
        let card = match self.last_fetched.take() {
            Some((last, card)) if last == peer => card,
            _ => self.launcher.get(peer.0, CARD_KEY)?,
        };
        let value = entry(&card, key);
        self.last_fetched.replace(Some((peer, card)));
        Ok(value)
    }
}

fn entry(mut card: &[u8], key: &str) -> Option<Vec<u8>> {
    let mut next_field = || {
        let (len, rest) = card.split_first_chunk()?;
        let field;
        (field, card) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        Some(field)
    };
    loop {
        let (name, value) = (next_field()?, next_field()?);
        if name == key.as_bytes() {
            return Some(value.to_vec());
        }
    }
}
