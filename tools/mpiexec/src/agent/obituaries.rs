//! Tells the ranks of a job that tolerates faults which of them have died.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::os::unix::net::UnixStream;

#[derive(Default)]
pub struct Obituaries {
    /// A rank asks once it is past start-up, in which the others could not have done without it.
    readers: BTreeMap<usize, UnixStream>,
    /// How many have asked, the dead among them.
    pub subscribers: usize,
    dead: BTreeSet<u32>,
}

impl Obituaries {
    /// Returns the rank's end, which begins with the deaths so far.
    pub fn subscribe(&mut self, rank: usize) -> io::Result<UnixStream> {
        let (mut ours, theirs) = UnixStream::pair()?;
        ours.write_all(&Vec::from_iter(self.dead.iter().flat_map(|dead| dead.to_ne_bytes())))?;
        self.readers.insert(rank, ours);
        self.subscribers += 1;
        Ok(theirs)
    }

    /// For a rank of this host. Returns whether that is news, and the job can go on without it.
    pub fn announce(&mut self, rank: usize) -> bool {
        self.readers.remove(&rank).map(|_| self.pass_on(&[rank as u32])).is_some()
    }

    pub fn pass_on(&mut self, ranks: &[u32]) {
        let news = ranks.iter().filter(|&&rank| self.dead.insert(rank));
        let news = Vec::from_iter(news.flat_map(|rank| rank.to_ne_bytes()));
        // One that has ended does not need to know.
        self.readers.values_mut().for_each(|reader| _ = reader.write_all(&news));
    }

    pub fn includes(&self, rank: usize) -> bool {
        self.dead.contains(&(rank as u32))
    }
}
