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
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_interrupted: &mut c_int) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    #[cfg(target_arch = "aarch64")]
    fn _Unwind_GetGR(frame: *mut c_void, register: c_int) -> usize;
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
    /// The frame pointer of each, if its function keeps one.
    #[cfg(target_arch = "aarch64")]
    records: [usize; DEPTH],
    len: usize,
    /// The depth of the innermost frame that a signal has interrupted, or 0 if there is none.
    interrupted: usize,
}

/// Where a call returns to.
#[derive(Clone, Copy)]
pub struct Return {
    pub address: usize,
    /// The stack pointer, as it was before the call.
    pub stack: *const usize,
}

/// From a [`Return`] into a function to that function's own, in words up the stack.
#[derive(Clone, Copy)]
pub(crate) struct FrameShape {
    words: u32,
    return_address_at: u32,
}

impl Return {
    /// # Safety
    /// The call is in progress on this thread, and the function that made it has such a frame.
    #[inline(always)]
    pub(crate) unsafe fn past(self, frame: FrameShape) -> Self {
        // SAFETY: the caller's promise.
        let saved = unsafe { *self.stack.wrapping_add(frame.return_address_at as usize) };
        Self { address: unsigned(saved), stack: self.stack.wrapping_add(frame.words as usize) }
    }
}

/// A saved return address, less the code with which Arm's pointer authentication may have signed it.
#[inline(always)]
fn unsigned(address: usize) -> usize {
    #[cfg(target_arch = "aarch64")]
    // SAFETY: this is XPACLRI, which changes only that register, and on older processors nothing.
    unsafe {
        let mut address = address;
        std::arch::asm!("hint #7", inout("x30") address, options(pure, nomem, nostack));
        address
    }
    #[cfg(not(target_arch = "aarch64"))]
    address
}

impl Stack {
    /// It allocates nothing, so a signal handler may call it.
    pub fn here() -> Self {
        extern "C" fn visit(frame: *mut c_void, stack: &mut Stack) -> c_int {
            let mut is_interrupted = 0;
            // SAFETY: the unwinder has given this frame.
            (stack.frames[stack.len], stack.starts[stack.len], stack.pointers[stack.len]) = unsafe {
                let address = _Unwind_GetIPInfo(frame, &mut is_interrupted);
                (address, _Unwind_GetRegionStart(frame), _Unwind_GetCFA(frame))
            };
            if is_interrupted != 0 && stack.interrupted == 0 {
                stack.interrupted = stack.len;
            }
            #[cfg(target_arch = "aarch64")]
            // SAFETY: as above, and the unwinder restores x29 in every frame.
            unsafe {
                stack.records[stack.len] = _Unwind_GetGR(frame, 29)
            };
            stack.len += 1;
            (stack.len == stack.frames.len()).into()
        }
        let mut stack = Self {
            frames: [0; DEPTH],
            starts: [0; DEPTH],
            pointers: [0; DEPTH],
            #[cfg(target_arch = "aarch64")]
            records: [0; DEPTH],
            len: 0,
            interrupted: 0,
        };
        // SAFETY: `visit` stops the walk when the stack is full.
        unsafe { _Unwind_Backtrace(visit, &mut stack) };
        stack
    }

    /// Innermost first.
    pub fn frames(&self) -> &[usize] {
        &self.frames[..self.len]
    }

    /// In a signal's handler: the frames without the handler's own.
    pub fn interrupted_frames(&self) -> &[usize] {
        &self.frames()[self.interrupted..]
    }

    /// The frame that `call` returns to.
    pub fn depth_of(&self, call: Return) -> Option<usize> {
        let is_it =
            |&depth: &usize| self.pointers[depth] == call.stack.addr() && self.frames[depth] != 0;
        (0..self.len).find(is_it)
    }

    /// The shape of the frame at `depth`, if it has a caller whose address can be found.
    ///
    /// # Safety
    /// That frame is still on this thread's stack.
    pub unsafe fn shape_at(&self, depth: usize) -> Option<FrameShape> {
        const WORD: usize = size_of::<usize>();
        let caller = *self.frames().get(depth + 1).filter(|&&address| address != 0)?;
        let (start, end) = (self.pointers[depth], self.pointers[depth + 1]);
        #[cfg(target_arch = "x86_64")]
        let slot = end.wrapping_sub(WORD);
        // A frame record is the caller's frame pointer, and then the return address.
        #[cfg(target_arch = "aarch64")]
        let slot = self.records[depth].wrapping_add(WORD);
        // SAFETY: the word is aligned, and within the frame.
        let saved = || unsafe { *std::ptr::with_exposed_provenance::<usize>(slot) };
        let is_right =
            (start..end).contains(&slot) && slot % WORD == 0 && unsigned(saved()) == caller;
        let words_to = |address: usize| u32::try_from((address - start) / WORD).ok();
        is_right.then_some(())?;
        Some(FrameShape { words: words_to(end)?, return_address_at: words_to(slot)? })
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
