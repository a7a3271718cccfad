//! The processes below this one. As a subreaper it becomes the parent of each that is orphaned.

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use std::fs;

pub fn has_children() -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    process::waitid(WaitId::All, peek).is_ok()
}

/// Kills every descendant, a generation at a time, and waits for each.
pub fn sweep() {
    while has_children() {
        let mut doomed = children();
        doomed.retain(|&child| process::kill_process(child, Signal::KILL).is_ok());
        if doomed.is_empty() {
            // What is left cannot be seen, or has become another user's.
            return;
        }
        for child in doomed {
            let _ = process::waitpid(Some(child), WaitOptions::empty());
        }
    }
}

fn children() -> Vec<Pid> {
    let pid = |text: &str| Pid::from_raw(text.parse().ok()?);
    if let Ok(list) = fs::read_to_string("/proc/thread-self/children") {
        return list.split_whitespace().filter_map(pid).collect();
    }
    // Not every kernel keeps that list.
    let me = process::getpid();
    let child = |entry: fs::DirEntry| {
        let id = pid(entry.file_name().to_str()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let parent = stat.rsplit_once(')')?.1.split_whitespace().nth(1)?;
        (pid(parent)? == me).then_some(id)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
