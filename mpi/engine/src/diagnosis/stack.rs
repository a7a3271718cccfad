//! This thread's return addresses, and the MPI call among them.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use tutti_launch_protocol::diagnosis::Call;

/// Callers beyond the first help where that is a wrapper with no line numbers.
const CALLERS: usize = 3;
const DEPTH: usize = 48;

type Namer = fn(usize) -> Option<&'static str>;
static NAMER: OnceLock<Namer> = OnceLock::new();

/// `namer` says which MPI function, if any, has its code at an address.
pub fn name_calls_with(namer: Namer) {
    NAMER.get_or_init(|| namer);
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, &mut Stack) -> c_int,
        stack: &mut Stack,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
}

#[repr(C)]
#[derive(Clone)]
pub(crate) struct Stack {
    frames: [usize; DEPTH],
    /// Where the function of each begins.
    starts: [usize; DEPTH],
    len: usize,
}

impl Stack {
    /// It allocates nothing, so a signal handler may call it.
    pub fn here() -> Self {
        extern "C" fn visit(frame: *mut c_void, stack: &mut Stack) -> c_int {
            // SAFETY: the unwinder has given this frame.
            (stack.frames[stack.len], stack.starts[stack.len]) =
                unsafe { (_Unwind_GetIP(frame), _Unwind_GetRegionStart(frame)) };
            stack.len += 1;
            (stack.len == stack.frames.len()).into()
        }
        let mut stack = Self { frames: [0; DEPTH], starts: [0; DEPTH], len: 0 };
        // SAFETY: `visit` stops the walk when the stack is full.
        unsafe { _Unwind_Backtrace(visit, &mut stack) };
        stack
    }

    /// Innermost first.
    pub fn frames(&self) -> &[usize] {
        &self.frames[..self.len]
    }

    /// The depth and the name of the innermost MPI function. It allocates nothing.
    pub fn entry(&self) -> Option<(usize, &'static str)> {
        let name_of = NAMER.get()?;
        let mut starts = self.starts[..self.len].iter().enumerate();
        starts.find_map(|(depth, &start)| Some((depth, name_of(start)?)))
    }

    /// The innermost MPI function, and its callers.
    pub fn call(&self) -> Call<u64> {
        let (depth, name) = self.entry().map_or((self.len, "an MPI call"), |it| (it.0 + 1, it.1));
        let is_binding = |address: &&usize| {
            let name = exported_name(**address).unwrap_or_default().to_ascii_lowercase();
            name.trim_start_matches('p').starts_with("mpi_")
        };
        let callers = self.frames()[depth..].iter().skip_while(is_binding).take(CALLERS);
        Call {
            name: name.into(),
            comm: None,
            frames: callers.map(|&address| address as u64).collect(),
        }
    }
}

fn exported_name(return_address: usize) -> Option<String> {
    // SAFETY: zeros are a valid `Dl_info`, which `dladdr` fills with null or a string.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(return_address.wrapping_sub(1) as *const _, &mut found);
        let name = (!found.dli_sname.is_null()).then(|| CStr::from_ptr(found.dli_sname))?;
        Some(name.to_string_lossy().into_owned())
    }
}
