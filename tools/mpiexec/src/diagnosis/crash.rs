//! The backtrace of a rank that is dying of a signal.

use super::symbols::{Frame, Spot, Symbols};
use tutti_launch_protocol::diagnosis::Crash;

/// Indented lines, from the fault out to `main`.
pub fn backtrace(crash: &Crash<Frame>) -> String {
    let file_at = |depth: usize| Some(&crash.frames.get(depth)?.as_ref()?.file);
    let entry =
        crash.entry.map(|(depth, name)| (depth, String::from_utf8_lossy(&name).trim().to_owned()));
    // The caller's own code above the call is a callback, and the fault then not in a buffer.
    let is_called_back = |entry| (0..entry).any(|depth| file_at(depth) == file_at(entry + 1));
    let (first, mut lines) = match (crash.address, &entry) {
        (Some(address), Some((depth, call))) if !is_called_back(*depth) => {
            let cause = format!(
                "{call} could not use the memory at {address:#x}. Check its buffers, counts and \
                 datatypes, and those of pending requests. If it is a GPU's, see that `accelerator` \
                 and mpi_assert_memory_alloc_kinds allow that"
            );
            (*depth, vec![cause])
        }
        (Some(address), _) => (0, vec![format!("it could not use the memory at {address:#x}")]),
        (None, _) => (0, Vec::new()),
    };
    let (mut symbols, mut frames) = (Symbols::default(), Vec::new());
    for (depth, frame) in crash.frames.iter().enumerate().skip(first) {
        let Some(frame) = frame else { continue };
        let Spot { function, line } = symbols.look_up(frame, depth > 0);
        let call = entry.as_ref().filter(|entry| entry.0 == depth).map(|entry| entry.1.as_str());
        let function = call.or(function.as_deref()).unwrap_or("?");
        let file = || frame.file.file_name().unwrap_or_default().display().to_string();
        frames.push(format!("in {function} ({})", line.unwrap_or_else(file)));
        if function == "main" {
            break;
        }
    }
    lines.extend(frames.chunk_by(|a, b| a == b).map(|run| match run.len() {
        1 => run[0].clone(),
        times => format!("{}, {times} times", run[0]),
    }));
    lines.iter().map(|line| format!("  {line}\n")).collect()
}
