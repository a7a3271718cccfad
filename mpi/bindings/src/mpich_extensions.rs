//! The `MPIX_` functions that only MPICH has. Libraries bind them at load whether or not they call
//! them, so each is exported, and those that Tutti lacks raise an error that says so.
//!
//! # Safety
//! Each entry trusts the pointers that MPICH's manual tells the program to pass.

use crate::abi::facts::{self, Code, Comm};
use crate::abi::{self, CHandle, Family, Form};
use crate::enter::enter;
use crate::output::Out;
use std::ffi::c_int;
use tutti_engine::{Handle, Result, Subject, errhandler, fail, op, request};

/// Exports `body` as `MPIX_name` and `PMPIX_name`.
macro_rules! export {
    ($name:ident($($parameter:tt: $kind:ty),*) -> $result:ty $body:block) => {
        const _: () = {
            #[unsafe(export_name = concat!("MPIX_", stringify!($name)))]
            unsafe extern "C" fn plain($($parameter: $kind),*) -> $result $body
            #[unsafe(export_name = concat!("PMPIX_", stringify!($name)))]
            unsafe extern "C" fn profiled($($parameter: $kind),*) -> $result $body
        };
    };
}

/// Each becomes an entry point whose errors go to the handler of the communicator after `on`.
macro_rules! entries {
    ($($name:ident($($parameter:tt: $kind:ty),*) $(on $comm:ident)? = |$mpi:tt| $body:expr;)*) => {$(
        export!($name($($parameter: $kind),*) -> c_int {
            let subject = None$(.or(Some(Subject::Comm(abi::handle($comm)))))?;
            enter(concat!("MPIX_", stringify!($name)), subject.unwrap_or(Subject::NONE), &mut |$mpi| $body)
        });
    )*};
}

/// `comm` marks those whose first argument is a communicator.
macro_rules! absent {
    ($($feature:literal: $($name:ident($($comm:ident)?))*;)*) => {$($(
        entries!($name($($comm: Comm)?) $(on $comm)? = |_| lacks($feature););
    )*)*};
}

fn lacks(feature: &'static str) -> Result<()> {
    Err(fail!(
        ERR_UNSUPPORTED_OPERATION,
        "this extension of MPICH's is not implemented, as Tutti has no {feature}. Use the \
         standard's calls, or run the program with MPICH"
    ))
}

absent! {
    "threads that a program starts for progress": Start_progress_thread() Stop_progress_thread();
    "thread communicators":
        Threadcomm_init(comm) Threadcomm_start(comm) Threadcomm_finish(comm) Threadcomm_free();
    "progress hooks":
        Async_start() Async_spawn()
        Grequest_start() Grequest_class_create() Grequest_class_allocate();
    "lists of a datatype's segments": Type_iov() Type_iov_len();
}

export!(Async_get_state() -> *mut u8 {
    enter("MPIX_Async_get_state", Subject::NONE, &mut |_| lacks("progress hooks"));
    std::ptr::null_mut()
});

// Its result is the flag. It makes no progress.
export!(Request_is_complete(handle: facts::Request) -> c_int {
    let mut is_complete = false;
    enter("MPIX_Request_is_complete", Subject::NONE, &mut |mpi| {
        request::is_complete(mpi, abi::handle(handle)).map(|found| is_complete = found)
    });
    is_complete.into()
});

entries! {
    Comm_test_threadcomm(comm: Comm, flag: *mut c_int) on comm = |mpi| {
        mpi.object(abi::handle::<tutti_engine::Comm>(comm), "comm")?;
        // SAFETY: the program's word.
        unsafe { Out::new(flag, "flag") }?.put(0)
    };
    Op_create_x(function: Option<UserFunction>, destructor: Destructor, commute: c_int, state: *mut u8, op: *mut facts::Op) = |mpi| {
        let function = function.ok_or_else(|| fail!(ERR_ARG, "user_fn_x is a null pointer"))?;
        // SAFETY: the program's word.
        let (op, state) = (unsafe { Out::new(op, "op") }?, ExtraState(state, destructor));
        let apply = move |input, inout, count, datatype: Handle<_>| {
            function(input, inout, count as i64, CHandle::of(datatype.number()), state.address())
        };
        op.put(op::create(mpi, Box::new(apply), commute != 0)?)
    };
}

type UserFunction = extern "C" fn(*const u8, *mut u8, i64, facts::Datatype, *mut u8);
type Handler<F> = extern "C" fn(CHandle<F>, c_int, *mut u8);
type Destructor = Option<extern "C" fn(*mut u8)>;

/// What the `_x` calls pass to their callbacks. It is destroyed with the last use of the callback.
struct ExtraState(*mut u8, Destructor);

impl ExtraState {
    fn address(&self) -> *mut u8 {
        self.0
    }
}

impl Drop for ExtraState {
    fn drop(&mut self) {
        self.1.inspect(|destroy| destroy(self.0));
    }
}

fn with_state<T, F: Form + 'static>(
    handler: Handler<F>,
    state: ExtraState,
) -> errhandler::Callback<T> {
    Box::new(move |object, code| {
        handler(CHandle::of(object.number()), Code::to_c(code), state.address());
        code
    })
}

macro_rules! errhandlers {
    ($($name:ident = $create:path;)*) => {entries! {$(
        $name(handler: Option<Handler<abi::interface::Word>>, destructor: Destructor, state: *mut u8, made: *mut facts::Errhandler) = |mpi| {
            let handler = handler.ok_or_else(|| fail!(ERR_ARG, "the function is a null pointer"))?;
            // SAFETY: the program's word.
            let made = unsafe { Out::new(made, "errhandler") }?;
            made.put($create(mpi, with_state(handler, ExtraState(state, destructor)))?)
        };
    )*}};
}

errhandlers! {
    Comm_create_errhandler_x = errhandler::create;
    Win_create_errhandler_x = errhandler::win_create;
    File_create_errhandler_x = errhandler::file_create;
    Session_create_errhandler_x = errhandler::session_create;
}
