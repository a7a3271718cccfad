//! What a rank's keeper tells the `mpiexec` that the user started. It travels as a marked line on
//! stderr, which every launcher carries, so no port is opened.

use super::Verdict;
use serde::{Deserialize, Serialize};
use std::io::{self, Write};

const MARK: &[u8] = b"\x1etutti-news ";

#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    /// The rank has called `MPI_Init`.
    Joined,
    /// It ended well without doing so, which is a fault only if others have.
    NeverJoined(Verdict),
    Aborted(Verdict),
    Died(Verdict),
    /// A bad status after `MPI_Finalize`, which stops no other rank.
    FailedLate(Verdict),
    /// The rank has ended, and its keeper has passed on all its output.
    Gone,
}

impl News {
    pub fn send(&self) {
        let text = serde_json::to_vec(self).unwrap_or_default();
        let _ = io::stderr().write_all(&[MARK, &text, b"\n"].concat());
    }
}

/// Takes the news out of a stream.
#[derive(Default)]
pub struct Sieve {
    /// What may be the start of a marked line.
    held: Vec<u8>,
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
                match serde_json::from_slice(&self.held[MARK.len()..]) {
                    Ok(news) => found.push(news),
                    Err(_) => rest.extend(&self.held),
                }
                self.held.clear();
            }
        }
        found
    }

    /// What was held back when the stream ended.
    pub fn finish(self) -> Vec<u8> {
        self.held
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn news_is_found_however_the_stream_is_cut_and_nothing_else_is_lost() {
        let stream = b"a\x1e\x1etutti-news \"Joined\"\nb\n\x1etutti-news ?\n\x1etut";
        for piece in 1..stream.len() {
            let (mut sieve, mut rest) = (Sieve::default(), Vec::new());
            let news: Vec<_> =
                stream.chunks(piece).flat_map(|bytes| sieve.feed(bytes, &mut rest)).collect();
            assert!(matches!(news[..], [News::Joined]));
            assert_eq!([rest, sieve.finish()].concat(), b"a\x1eb\n\x1etutti-news ?\n\x1etut");
        }
    }
}
