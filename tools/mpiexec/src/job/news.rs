//! What a rank's keeper tells the `mpiexec` that the user started. It travels as a marked line on
//! stderr, which every launcher carries, so no port is opened.

use super::Verdict;
use crate::diagnosis::Frame;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::LazyLock;
use tutti_launch_protocol::diagnosis::Tidings;

const MARK: &[u8] = b"\x1etutti-news ";
/// Launchers may mix the lines of several ranks beyond a kilobyte, so news goes in pieces. After the
/// mark, each has its sender's name, and a `+` unless it is the last.
const PIECE: usize = 800;
const NAME: usize = 16;

#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    /// The rank has joined the job, for that many times now.
    Joined(usize),
    Aborted(Verdict),
    Died(Verdict),
    /// A bad status after `MPI_Finalize`, which stops no other rank.
    FailedLate(Verdict),
    Told(usize, Box<Tidings<Frame>>),
    /// The rank has ended, and its keeper has passed on all its output. That is a fault only if
    /// others join for more `rounds` than it did.
    Gone {
        rank: usize,
        rounds: usize,
        if_awaited: Verdict,
    },
}

impl News {
    pub fn send(&self) {
        let text = serde_json::to_vec(self).unwrap_or_default();
        static SENDER: LazyLock<String> =
            LazyLock::new(|| format!("{:0NAME$x}", tutti_launch_protocol::random_word()));
        for (index, piece) in text.chunks(PIECE).enumerate() {
            let more = if (index + 1) * PIECE < text.len() { b"+" } else { b" " };
            let _ = io::stderr().write_all(&[MARK, SENDER.as_bytes(), more, piece, b"\n"].concat());
        }
    }
}

/// Takes the news out of a stream.
#[derive(Default)]
pub struct Sieve {
    /// What may be the start of a marked line.
    held: Vec<u8>,
    /// The pieces so far, by sender.
    begun: HashMap<Vec<u8>, Vec<u8>>,
}

impl Sieve {
    /// Returns the news that `bytes` completes, and adds all else to `rest`.
    pub fn feed(&mut self, bytes: &[u8], rest: &mut Vec<u8>) -> Vec<News> {
        let mut found = Vec::new();
        for &byte in bytes {
            if MARK.get(self.held.len()).is_some_and(|&expected| byte != expected) {
                rest.append(&mut self.held);
                if byte != MARK[0] {
                    rest.push(byte);
                    continue;
                }
            }
            self.held.push(byte);
            if byte == b'\n' {
                match self.take_piece() {
                    Some(news) => found.extend(news),
                    None => rest.extend(&self.held),
                }
                self.held.clear();
            }
        }
        found
    }

    /// `None` if the line is no news after all.
    fn take_piece(&mut self) -> Option<Option<News>> {
        let (sender, tail) = self.held[MARK.len()..self.held.len() - 1].split_at_checked(NAME)?;
        let (&more, piece) = tail.split_first()?;
        let mut text = self.begun.remove(sender).unwrap_or_default();
        text.extend(piece);
        if more == b'+' {
            self.begun.insert(sender.to_vec(), text);
            return Some(None);
        }
        serde_json::from_slice(&text).ok().map(Some)
    }

    /// What was held back when the stream ended.
    pub fn finish(self) -> Vec<u8> {
        self.held
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    #[test]
    fn news_is_found_however_the_stream_is_cut_and_nothing_else_is_lost() {
        let stream = b"a\x1e\x1etutti-news 0123456789abcdef+{\"Joi\n\
                       \x1etutti-news 0123456789abcdef ned\":1}\nb\n\x1etutti-news ?\n\x1etut";
        for piece in 1..stream.len() {
            let (mut sieve, mut rest) = (Sieve::default(), Vec::new());
            let news: Vec<_> =
                stream.chunks(piece).flat_map(|bytes| sieve.feed(bytes, &mut rest)).collect();
            assert!(matches!(news[..], [News::Joined(1)]));
            assert_eq!([rest, sieve.finish()].concat(), b"a\x1eb\n\x1etutti-news ?\n\x1etut");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn output_that_only_resembles_news_is_kept_whole(text in "(\x1e|\x1etutti-news |0123456789abcdef x|\n|[a-z]){0,30}") {
            let (mut sieve, mut rest) = (Sieve::default(), Vec::new());
            prop_assert!(sieve.feed(text.as_bytes(), &mut rest).is_empty());
            prop_assert_eq!([rest, sieve.finish()].concat(), text.as_bytes());
        }
    }
}
