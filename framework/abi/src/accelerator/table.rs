//! The raw table of an [`Accelerator`], and the way back from a table to its calls.

use super::Accelerator;
use crate::boundary::{self, answer};
use crate::raw::*;
use abi_stable::std_types::{ROption, RSlice, RStr};

/// An open accelerator. Each method is the [`Accelerator`] method of the same name, under the same terms.
#[derive(Clone, Copy)]
pub struct Driver(AcceleratorRef, Instance);

// SAFETY: an accelerator may be called from any thread, and from several at once.
unsafe impl Send for Driver {}
// SAFETY: as for `Send`.
unsafe impl Sync for Driver {}

impl Driver {
    /// # Safety
    /// The instance came from that table's `open`.
    pub unsafe fn new(table: AcceleratorRef, instance: Instance) -> Self {
        Self(table, instance)
    }
}

/// Gives each entry's arguments, and its result in Rust's form and in the table's.
macro_rules! calls {
    ($($name:ident($($argument:ident: $kind:ty => $raw:ty),*) -> $result:ty => $raw_result:ty;)*) => {
        /// The raw table through which the core calls `A`.
        pub fn table<A: Accelerator>() -> AcceleratorTable {
            AcceleratorTable { open: open::<A>, $($name: $name::<A>),* }
        }

        boundary::entries! {
            fn open<A: Accelerator>(host: HostHandle) -> Answer<Instance> {
                boundary::open(host, A::open)
            }
            $(fn $name<A: Accelerator>(it: Instance, $($argument: $raw),*) -> Answer<$raw_result> {
                answer(it.get::<A>().$name($($argument.into()),*).map(Into::into))
            })*
        }

        #[allow(missing_docs, clippy::missing_safety_doc)]
        impl Driver {
            $(pub unsafe fn $name(&self, $($argument: $kind),*) -> Result<$result, String> {
                // SAFETY: the caller's promise.
                let answer = unsafe { self.0.$name()(self.1, $($argument.into()),*) };
                answer.into_result().map(Into::into).map_err(String::from)
            })*
        }
    };
}

calls! {
    locate(address: *mut u8 => *mut u8) -> Option<Residence> => ROption<Residence>;
    create_stream(context: Context => Context, is_apart: bool => bool) -> Stream => Stream;
    copy(
        context: Context => Context, stream: Stream => Stream,
        copies: &[Copy2D] => RSlice<'_, Copy2D>, waits: bool => bool
    ) -> () => ();
    allocate_pinned(context: Context => Context, len: usize => usize) -> *mut u8 => *mut u8;
    free_pinned(context: Context => Context, address: *mut u8 => *mut u8) -> () => ();
    allocate_as_program(len: usize => usize) -> *mut u8 => *mut u8;
    load_kernels(context: Context => Context) -> Instance => Instance;
    copy_in_kernel(
        context: Context => Context, stream: Stream => Stream, kernels: Instance => Instance,
        copies: &[Copy2D] => RSlice<'_, Copy2D>
    ) -> () => ();
    export(context: Context => Context, len: usize => usize) -> Exported => Exported;
    import(context: Context => Context, handle: IpcHandle => IpcHandle) -> *mut u8 => *mut u8;
    close_import(context: Context => Context, address: *mut u8 => *mut u8) -> () => ();
    context_of_stream(type_name: &str => RStr<'_>, stream: Stream => Stream)
        -> Option<Context> => ROption<Context>;
    holds_default_stream(context: Context => Context, stream: Stream => Stream) -> bool => bool;
    write_word(
        context: Context => Context, stream: Stream => Stream, word: *mut u32 => *mut u32,
        value: u32 => u32
    ) -> () => ();
    await_word(
        context: Context => Context, stream: Stream => Stream, word: *mut u32 => *mut u32,
        value: u32 => u32
    ) -> () => ();
}
