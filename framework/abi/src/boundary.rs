//! What every entry of a component passes through: panics stop here, and logs go to the core.

use crate::host::service;
use crate::raw::{Answer, HostHandle, Instance, Outcome};
use crate::{Error, Host};
use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, OnceLock};
use tracing::{Level, span};

struct Logger {
    host: Host,
    verbosity: i32,
}

// SAFETY: the entries that a logger uses, `log` and `fatal`, may be called from any thread.
unsafe impl Send for Logger {}
// SAFETY: as for `Send`.
unsafe impl Sync for Logger {}

static LOGGER: OnceLock<Logger> = OnceLock::new();
static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

/// Aligns the library's thread-local block. AddressSanitizer's leak check in GCC 12 misreads a
/// block that starts 16 bytes into a page, and crashes.
#[repr(align(32))]
struct Aligned(#[expect(dead_code)] std::cell::Cell<u8>);
thread_local!(static ALIGNED: Aligned = const { Aligned(std::cell::Cell::new(0)) });

/// The body of every `open` entry.
///
/// # Safety
/// The handle came from the core.
pub(crate) unsafe fn open<T>(
    handle: HostHandle,
    open: impl FnOnce(Host) -> Result<T, Error>,
) -> Answer<Instance> {
    // SAFETY: the caller's promise.
    let host = unsafe { Host::from_raw(handle) };
    if LOGGER.set(Logger { host, verbosity: service!(host, verbosity()) }).is_ok() {
        ALIGNED.with(|aligned| _ = std::hint::black_box(aligned));
        // Each library has its own copy of these two globals, so only this component is affected.
        std::panic::set_hook(Box::new(|panic| {
            if let Ok(mut last) = LAST_PANIC.lock() {
                *last = panic.to_string().replace('\n', " ");
            }
        }));
        let _ = tracing::subscriber::set_global_default(Forwarder);
    }
    let opened = catch_unwind(AssertUnwindSafe(|| open(host)));
    answer(opened.unwrap_or_else(|_| Err(last_panic().into())).map(Instance::new))
}

/// The body of a `close` entry that is repeated until `step` says that it is done.
///
/// # Safety
/// The instance is a `T` from [`open`].
pub(crate) unsafe fn close<T>(instance: Instance, step: impl FnOnce(&mut T) -> bool) -> Outcome {
    // SAFETY: the caller's promise; the core does not use an instance that has answered "done".
    unsafe {
        if !step(instance.get_mut()) {
            return Outcome::PENDING;
        }
        drop(instance.into_inner::<T>());
    }
    Outcome::DONE
}

/// Declares a table's entries: `extern "C"`, guarded against panics, and relying on the table's
/// contract for their arguments.
macro_rules! entries {
    ($(
        fn $name:ident$(<$generic:ident: $bound:path>)?($($argument:ident: $kind:ty),* $(,)?)
        $(-> $result:ty)? $body:block
    )*) => {$(
        unsafe extern "C" fn $name$(<$generic: $bound>)?($($argument: $kind),*) $(-> $result)? {
            // SAFETY: the instance is of the type that the table was made for and is in no other
            // call, and every pointer is as the raw interface describes it.
            $crate::boundary::guard(#[inline(always)] move || unsafe { $body })
        }
    )*};
}
pub(crate) use entries;

pub(crate) fn answer<T>(result: Result<T, Error>) -> Answer<T> {
    result.map_err(|error| error.to_string().into()).into()
}

/// Runs the body of an entry, and ends the job if it panics.
#[inline(always)]
pub fn guard<T>(body: impl FnOnce() -> T) -> T {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(value) => value,
        Err(payload) => {
            std::mem::forget(payload);
            panicked()
        }
    }
}

#[cold]
fn panicked() -> ! {
    match LOGGER.get() {
        Some(logger) => logger.host.fatal(&last_panic()),
        None => std::process::abort(),
    }
}

fn last_panic() -> String {
    let last = LAST_PANIC.lock().map(|last| last.clone()).unwrap_or_default();
    format!("{last}. This is a fault in the component: report it to its makers")
}

/// The least `<framework>_base_verbose` that shows events of `level`.
fn verbosity_of(level: Level) -> i32 {
    match level {
        Level::ERROR | Level::WARN => 0,
        Level::INFO => 10,
        Level::DEBUG => 40,
        Level::TRACE => 60,
    }
}

/// Hands this library's `tracing` events to the core. Spans are not kept.
struct Forwarder;

impl tracing::Subscriber for Forwarder {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        let wanted = |logger: &Logger| verbosity_of(*metadata.level()) <= logger.verbosity;
        metadata.is_event() && LOGGER.get().is_some_and(wanted)
    }

    fn event(&self, event: &tracing::Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(line, "{value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        if let Some(logger) = LOGGER.get() {
            let verbosity = verbosity_of(*event.metadata().level());
            service!(logger.host, log(verbosity, line.trim_start().into()));
        }
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
