//! The processes below this one. As a subreaper it becomes the parent of each that is orphaned.

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use std::fs;
use std::path::Path;

pub fn has_children() -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    process::waitid(WaitId::All, peek).is_ok()
}

/// Kills every descendant, a generation at a time, and waits for each.
pub fn sweep() {
    while has_children() {
        let mut doomed = children_of(process::getpid());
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

/// Parents come before their children.
pub fn descendants() -> Vec<Pid> {
    let (mut found, mut visited) = (children_of(process::getpid()), 0);
    while let Some(&next) = found.get(visited) {
        found.extend(children_of(next));
        visited += 1;
    }
    found
}

fn children_of(parent: Pid) -> Vec<Pid> {
    let pid = |text: &str| Pid::from_raw(text.parse().ok()?);
    let entries = |folder: &str| fs::read_dir(folder).into_iter().flatten().flatten();
    if Path::new("/proc/thread-self/children").exists() {
        let threads = entries(&format!("/proc/{}/task", parent.as_raw_nonzero()));
        let lists = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok());
        return lists.collect::<String>().split_whitespace().filter_map(pid).collect();
    }
    // Not every kernel keeps those lists.
    let child = |entry: fs::DirEntry| {
        let id = pid(entry.file_name().to_str()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        (pid(stat.rsplit_once(')')?.1.split_whitespace().nth(1)?)? == parent).then_some(id)
    };
    entries("/proc").filter_map(child).collect()
}
