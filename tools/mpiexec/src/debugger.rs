//! The MPIR process acquisition interface, by which parallel debuggers find a job's processes.
//!
//! They read these variables in the process that the user started, which is the [`crate::front`]. Its
//! child hands it the table in a file.
#![allow(non_upper_case_globals, non_snake_case, reason = "the names are the interface's")]

use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};
use std::ffi::{CString, OsString, c_char};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr};

const MPIR_DEBUG_SPAWNED: i32 = 1;

#[repr(C)]
#[derive(Clone, Copy)]
struct MPIR_PROCDESC {
    host_name: *const c_char,
    executable_name: *const c_char,
    pid: i32,
}

macro_rules! variables {
    ($($name:ident: $type:ty = $value:expr;)*) => {$(
        #[used]
        #[unsafe(no_mangle)]
        static $name: $type = <$type>::new($value);
    )*};
}

variables! {
    MPIR_being_debugged: AtomicI32 = 0;
    MPIR_proctable: AtomicPtr<MPIR_PROCDESC> = ptr::null_mut();
    MPIR_proctable_size: AtomicI32 = 0;
    MPIR_debug_state: AtomicI32 = 0;
    // These two say what they do by being there.
    MPIR_i_am_starter: AtomicI32 = 1;
    MPIR_partial_attach_ok: AtomicI32 = 1;
}

#[inline(never)]
#[unsafe(no_mangle)]
extern "C" fn MPIR_Breakpoint() {
    // Or it could be merged with another function that does nothing.
    std::hint::black_box(&MPIR_debug_state);
}

/// The ranks of one host that run one program, each with its process id.
#[derive(Debug, Serialize, Deserialize)]
pub struct Processes {
    pub host: String,
    pub program: OsString,
    pub ranks: Vec<(u32, i32)>,
}

/// Whether a debugger has started the job, so that the ranks must wait for it.
pub fn is_in_charge() -> bool {
    MPIR_being_debugged.load(SeqCst) != 0
}

/// The file in which the table is handed over.
pub struct Handover(File);

impl Handover {
    pub fn new() -> io::Result<Self> {
        Ok(Self(memfd_create("tutti-processes", MemfdFlags::CLOEXEC)?.into()))
    }

    pub fn write(&self, all: &[Processes]) -> io::Result<()> {
        self.0.write_all_at(&postcard::to_allocvec(all).expect("it has only plain data"), 0)
    }

    /// Offers debuggers the table, if that has come. One that is attached has this wait until it is ready.
    pub fn publish(&self) -> Option<()> {
        let mut bytes = vec![0; self.0.metadata().ok()?.len() as usize];
        self.0.read_exact_at(&mut bytes, 0).ok()?;
        let all: Vec<Processes> = postcard::from_bytes(&bytes).ok()?;
        let kept = |bytes: Vec<u8>| CString::new(bytes).unwrap_or_default().into_raw().cast_const();
        let mut table = Vec::new();
        for Processes { host, program, ranks } in all {
            let (host_name, executable_name) = (kept(host.into()), kept(program.into_vec()));
            let entry = |(rank, pid)| (rank, MPIR_PROCDESC { host_name, executable_name, pid });
            table.extend(ranks.into_iter().map(entry));
        }
        table.sort_unstable_by_key(|(rank, _)| *rank);
        let table = Vec::from_iter(table.into_iter().map(|(_, entry)| entry)).leak();
        MPIR_proctable.store(table.as_mut_ptr(), SeqCst);
        MPIR_proctable_size.store(table.len() as i32, SeqCst);
        MPIR_debug_state.store(MPIR_DEBUG_SPAWNED, SeqCst);
        MPIR_Breakpoint();
        self.0.set_len(0).ok()
    }
}
