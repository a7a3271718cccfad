//! Getting the rank's record into the profile's folder, however the job ends.

use super::recorder::snapshot;
use super::{IS_ON, RECORDER, recorder};
use parking_lot::Mutex;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tutti_core::{Runtime, abort, installation, mutex, spawn_thread, warn};
use tutti_launch_protocol::profile::{AWAIT_FLAG, FOLDER_VARIABLE, REPORT_FLAG, Record};

/// A rank that is killed loses at most this part of its time, or the shortest pause. So a job of an hour
/// saves about 150 times.
const LOST_PART: u32 = 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONG_CALL: Duration = Duration::from_millis(50);

/// A child that is forked from it has no profile.
static PROCESS: OnceLock<u32> = OnceLock::new();
/// Held while a record is written. Whether the last has been.
static IS_FINISHED: Mutex<bool> = Mutex::new(false);

/// `None` unless a profile is to begin. One that could not be saved ends the job.
pub fn folder(runtime: &Runtime) -> Option<PathBuf> {
    let named = runtime.params().profile_folder().filter(|_| PROCESS.get().is_none())?;
    let folder = std::env::var_os(FOLDER_VARIABLE).map_or(named, PathBuf::from);
    let folder = std::path::absolute(&folder).unwrap_or(folder);
    Record::prepare(&folder).unwrap_or_else(|why| abort(1, &why));
    Some(folder)
}

pub fn begin() {
    PROCESS.get_or_init(std::process::id);
    let start = Instant::now();
    let keep_saving = move || {
        mutex::prepare_to_share();
        while !*IS_FINISHED.lock() {
            std::thread::sleep(SHORTEST_PAUSE.max(start.elapsed() / LOST_PART));
            save();
        }
    };
    if let Err(why) = spawn_thread(keep_saving) {
        warn(&format!("the profile will be saved only at the end: {why}"));
    }
    extern "C" fn at_exit() {
        finish()
    }
    // The child lacks the thread that may have held the recorder.
    extern "C" fn in_child() {
        IS_ON.store(false, Relaxed);
    }
    // SAFETY: this library is never unloaded.
    unsafe {
        libc::atexit(at_exit);
        libc::pthread_atfork(None, None, Some(in_child));
    }
}

/// A failure is left for [`finish`] to report.
pub fn save() {
    if let Some((folder, record)) = snapshot(LONG_CALL.as_nanos() as u64)
        && let Some(_writing) = Some(IS_FINISHED.lock()).filter(|is_finished| !**is_finished)
    {
        _ = record.save(&folder);
    }
}

/// Under another launcher, rank 0 then has the report made.
pub fn finish() {
    if PROCESS.get() != Some(&std::process::id()) {
        return;
    }
    IS_ON.store(false, Relaxed);
    recorder().into_iter().for_each(|mut recorder| recorder.finish());
    let Some((folder, record)) = snapshot(u64::MAX) else { return };
    RECORDER.lock().and_then(|mut recorder| recorder.take());
    let mut is_finished = IS_FINISHED.lock();
    *is_finished = true;
    let (is_first, record) = (record.rank == 0, Record { is_final: true, ..record });
    if let Err(why) = record.save(&folder) {
        return warn(&format!("cannot save the profile in {}: {why}", folder.display()));
    }
    drop(is_finished);
    if is_first && std::env::var_os(FOLDER_VARIABLE).is_none() {
        let mut reporter = Command::new(installation().join("bin/mpiexec"));
        let reporter = reporter.arg(REPORT_FLAG).arg(&folder).arg(AWAIT_FLAG).stdin(Stdio::null());
        if let Err(why) = reporter.spawn().map(|mut child| child.wait()) {
            warn(&format!(
                "no report was made ({why}); run `mpiexec {REPORT_FLAG} {}`",
                folder.display()
            ));
        }
    }
}
