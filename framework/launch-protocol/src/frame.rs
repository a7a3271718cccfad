//! Places in a process's code.

use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::PathBuf;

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
        let read = || fs::read(format!("/proc/{}/maps", self.process.as_raw_nonzero()));
        let text = self
            .text
            .get_or_insert_with(|| String::from_utf8_lossy(&read().unwrap_or_default()).into());
        let number = |text| u64::from_str_radix(text, 16).ok();
        text.lines().find_map(|line| {
            let [range, _, offset, _, _, file] =
                line.splitn(6, ' ').collect::<Vec<_>>().try_into().ok()?;
            let (start, end) = range.split_once('-')?;
            let within =
                address.checked_sub(number(start)?).filter(|_| Some(address) < number(end))?;
            Some(Frame { file: file.trim_start().into(), offset: number(offset)? + within })
        })
    }
}
