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
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
}

#[repr(C)]
#[derive(Clone)]
pub(crate) struct Stack {
    frames: [usize; DEPTH],
    /// Where the function of each begins.
    starts: [usize; DEPTH],
    /// The stack pointer of each, as it was before its call.
    pointers: [usize; DEPTH],
    len: usize,
}

impl Stack {
    /// It allocates nothing, so a signal handler may call it.
    pub fn here() -> Self {
        extern "C" fn visit(frame: *mut c_void, stack: &mut Stack) -> c_int {
            // SAFETY: the unwinder has given this frame.
            (stack.frames[stack.len], stack.starts[stack.len], stack.pointers[stack.len]) = unsafe {
                (_Unwind_GetIP(frame), _Unwind_GetRegionStart(frame), _Unwind_GetCFA(frame))
            };
            stack.len += 1;
            (stack.len == stack.frames.len()).into()
        }
        let mut stack =
            Self { frames: [0; DEPTH], starts: [0; DEPTH], pointers: [0; DEPTH], len: 0 };
        // SAFETY: `visit` stops the walk when the stack is full.
        unsafe { _Unwind_Backtrace(visit, &mut stack) };
        stack
    }

    /// Innermost first.
    pub fn frames(&self) -> &[usize] {
        &self.frames[..self.len]
    }

    /// Where the address of the frame at `depth` is kept.
    pub fn return_slot(&self, depth: usize) -> Option<usize> {
        (*self.frames().get(depth)? != 0).then(|| self.pointers[depth] - size_of::<usize>())
    }

    /// The frame whose address is kept at `slot`.
    pub fn depth_at(&self, slot: usize) -> Option<usize> {
        (0..self.len).find(|&depth| self.return_slot(depth) == Some(slot))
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
        let is_binding = |address: &&usize| Origin::of(**address).is_binding();
        let callers = self.frames()[depth..].iter().skip_while(is_binding).take(CALLERS);
        Call {
            name: name.into(),
            comm: None,
            frames: callers.map(|&address| address as u64).collect(),
        }
    }
}

/// The names of the library and of the exported function that a return address is in, in lower case.
pub(crate) struct Origin {
    path: String,
    function: String,
}

impl Origin {
    pub fn of(return_address: usize) -> Self {
        // SAFETY: zeros are a valid `Dl_info`, which `dladdr` fills with nulls or strings.
        let [path, function] = unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(return_address.wrapping_sub(1) as *const _, &mut found);
            [found.dli_fname, found.dli_sname].map(|it| (!it.is_null()).then(|| CStr::from_ptr(it)))
        }
        .map(|name| name.unwrap_or_default().to_string_lossy().to_ascii_lowercase());
        Self { path, function }
    }

    /// Whether it is MPI's own, or a tool's wrapper of an MPI function.
    pub fn is_binding(&self) -> bool {
        let file = self.path.rsplit('/').next().unwrap_or_default();
        ["libmpi", "libtutti"].iter().any(|start| file.starts_with(start))
            || self.function.trim_start_matches('p').starts_with("mpi_")
    }

    pub fn is_python_binding(&self) -> bool {
        self.path.contains("/mpi4py/")
    }
}
