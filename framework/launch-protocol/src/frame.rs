//! Places in a process's code.

use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// A place in the code, which means the same on any host that has the file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub file: PathBuf,
    pub offset: u64,
}

/// Where a process has its files, read when that is first asked.
pub struct Maps {
    process: Pid,
    text: Option<String>,
}

impl Maps {
    pub fn of(process: Pid) -> Self {
        Self { process, text: None }
    }

    pub fn of_this_process() -> Self {
        Self::of(rustix::process::getpid())
    }

    pub fn find(&mut self, address: u64) -> Option<Frame> {
        let mapping = self.code().find(|mapping| mapping.addresses.contains(&address))?;
        Some(Frame {
            file: mapping.file.into(),
            offset: mapping.offset + address - mapping.addresses.start,
        })
    }

    /// The mappings that can be executed.
    pub fn code(&mut self) -> impl Iterator<Item = Mapping<'_>> {
        let read = || fs::read(format!("/proc/{}/maps", self.process.as_raw_nonzero()));
        let text = self
            .text
            .get_or_insert_with(|| String::from_utf8_lossy(&read().unwrap_or_default()).into());
        let number = |text| u64::from_str_radix(text, 16).ok();
        text.lines().filter_map(move |line| {
            let [range, permissions, offset, _, _, file] =
                line.splitn(6, ' ').collect::<Vec<_>>().try_into().ok()?;
            let (start, end) = range.split_once('-').filter(|_| permissions.contains('x'))?;
            let (addresses, file) = (number(start)?..number(end)?, Path::new(file.trim_start()));
            Some(Mapping { addresses, file, offset: number(offset)? })
        })
    }
}

pub struct Mapping<'a> {
    pub addresses: Range<u64>,
    pub file: &'a Path,
    pub offset: u64,
}
