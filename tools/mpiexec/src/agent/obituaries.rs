//! Tells the ranks of a job that tolerates faults which of them have died.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;

#[derive(Default)]
pub struct Obituaries {
    /// A rank asks once it is past start-up, in which the others could not have done without it.
    readers: BTreeMap<usize, UnixStream>,
    dead: Vec<u32>,
}

impl Obituaries {
    /// Returns the rank's end, which begins with the deaths so far.
    pub fn subscribe(&mut self, rank: usize) -> io::Result<UnixStream> {
        let (mut ours, theirs) = UnixStream::pair()?;
        self.dead.iter().try_for_each(|dead| ours.write_all(&dead.to_ne_bytes()))?;
        self.readers.insert(rank, ours);
        Ok(theirs)
    }

    /// Returns whether the job can go on without `rank`. It may be repeated.
    pub fn announce(&mut self, rank: usize) -> bool {
        if self.readers.remove(&rank).is_some() {
            self.dead.push(rank as u32);
            for reader in self.readers.values_mut() {
                // One that has ended does not need to know.
                let _ = reader.write_all(&(rank as u32).to_ne_bytes());
            }
        }
        self.dead.contains(&(rank as u32))
    }
}
