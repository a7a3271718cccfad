//! The notices by which processes revoke and agree. They have a context of their own, and are read
//! during any progress, whatever the program is doing.

use super::agreement::Word;
use crate::comm::{decode, encode, fault_context};
use serde::{Deserialize, Serialize};
use tutti_abi::Peer;
use tutti_core::{Mailbox, Runtime};

#[derive(Serialize, Deserialize)]
pub struct Notice {
    /// The receiver's context for the communicator.
    pub context: u32,
    pub news: News,
}

#[derive(Serialize, Deserialize)]
pub enum News {
    Revoked,
    Agreement { number: u64, member: usize, word: Word },
}

pub struct Post(Mailbox);

impl Post {
    pub const fn new() -> Self {
        Self(Mailbox::new())
    }

    pub fn send(&self, runtime: &Runtime, to: Peer, notice: &Notice) {
        self.0.send(&runtime.channels()[0], to, (fault_context(runtime), 0), encode(notice));
    }

    /// Those that have come from the living.
    pub fn collect(&self, runtime: &Runtime) -> Vec<Notice> {
        let mail = self.0.collect(&runtime.channels()[0], (fault_context(runtime), 0));
        let heard = mail.iter().filter(|(from, _)| !runtime.has_failed(*from));
        heard.filter_map(|(_, bytes)| decode(bytes).ok()).collect()
    }
}
