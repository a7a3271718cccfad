//! Error handlers, and the way of an error to its handler.

use crate::comm::{SELF, WORLD};
use crate::constants::{ERRORS_ABORT, ERRORS_ARE_FATAL, ERRORS_RETURN};
use crate::handle::{Object, Table, kind};
use crate::window::Window;
use crate::{Comm, Engine, Error, Handle, Result, error_code};
use std::cell::Cell;
use std::rc::Rc;
use tutti_core::lock;

/// Called with an object's handle and an error code.
pub type Callback = Box<dyn Fn(u32, i32)>;

pub struct Errhandler {
    action: Action,
    handle: Cell<Handle<Errhandler>>,
    /// How often the program has been given the handle and not freed it.
    copies: Cell<usize>,
}

enum Action {
    EndJob,
    Return,
    Call(Callback),
}

kind!(Errhandler, Errhandler, ERRHANDLER_NULL + 4, "error handler", ERR_ERRHANDLER);

impl Object for Errhandler {
    fn table(mpi: &Engine) -> &Table<Self> {
        &mpi.errhandlers
    }

    fn predefined(handle: Handle<Self>) -> Option<Self> {
        let action = match handle.number() {
            ERRORS_ARE_FATAL | ERRORS_ABORT => Action::EndJob,
            ERRORS_RETURN => Action::Return,
            _ => return None,
        };
        Some(Self { action, handle: handle.into(), copies: Cell::new(0) })
    }
}

impl Errhandler {
    fn hand_out(self: Rc<Self>, mpi: &Engine) -> Handle<Self> {
        if matches!(self.action, Action::Call(_)) && self.copies.replace(self.copies.get() + 1) == 0
        {
            self.handle.set(mpi.errhandlers.insert_shared(self.clone()));
        }
        self.handle.get()
    }
}

/// Hands the error of `call` to its handler, and returns the call's result if that returns.
#[cold]
#[inline(never)]
pub fn raise(mpi: &Engine, call: &str, subject: Handle<Comm>, error: Error) -> i32 {
    // A call on a window passes that as its subject. No two kinds of handle have the same numbers.
    if let Some(window) = mpi.windows.get(Handle::new(subject.number())) {
        let name = window.name();
        let call = if name.is_empty() { call.to_owned() } else { format!("{call} on {name}") };
        let code = error_code::remember(mpi, &call, &error);
        invoke_for_window(&window, &call, &error);
        return code;
    }
    let comm = error.comm().or_else(|| mpi.comms.get(subject));
    let name = comm.as_ref().map(|comm| comm.name()).filter(|name| !name.is_empty());
    let call = name.map_or_else(|| call.to_owned(), |name| format!("{call} on {name}"));
    let code = error_code::remember(mpi, &call, &error);
    // An error that has no communicator belongs to MPI_COMM_SELF. Before MPI-4 it belonged to
    // MPI_COMM_WORLD, whose handler is the only one that older programs set.
    let with_handler = |handle| mpi.comms.get(handle).filter(|it| it.errhandler.borrow().is_some());
    invoke(
        comm.or_else(|| with_handler(SELF)).or_else(|| with_handler(WORLD)).as_deref(),
        &call,
        &error,
    );
    code
}

fn invoke(comm: Option<&Comm>, call: &str, error: &Error) {
    let handler = comm.and_then(|comm| comm.errhandler.borrow().clone());
    act(handler, comm.map(|comm| comm.handle.number()), call, error);
}

fn invoke_for_window(window: &Window, call: &str, error: &Error) {
    let handler = window.errhandler.borrow().clone();
    act(handler, Some(window.handle.number()), call, error);
}

fn act(handler: Option<Rc<Errhandler>>, object: Option<u32>, call: &str, error: &Error) {
    match handler.as_ref().map(|handler| &handler.action).zip(object) {
        Some((Action::Return, _)) => {}
        Some((Action::Call(callback), object)) => lock::released(|| callback(object, error.code())),
        Some((Action::EndJob, _)) | None => {
            tutti_core::abort(error.code(), &format!("{call}: {}", error_code::describe(error)))
        }
    }
}

/// Ends the job, since the engine's state cannot be trusted after a panic.
#[cold]
pub fn panicked(call: &str) -> ! {
    tutti_core::abort(1, &format!("{call}: Tutti itself failed; please report this"))
}

pub fn create(mpi: &Engine, callback: Callback) -> Result<Handle<Errhandler>> {
    let (action, handle) = (Action::Call(callback), Cell::new(Handle::NULL));
    Ok(Rc::new(Errhandler { action, handle, copies: Cell::new(0) }).hand_out(mpi))
}

pub fn set(_: &Engine, comm: &Comm, handler: &Rc<Errhandler>) -> Result<()> {
    comm.errhandler.replace(Some(handler.clone()));
    Ok(())
}

pub fn get(mpi: &Engine, comm: &Comm) -> Result<Handle<Errhandler>> {
    let handler = comm.errhandler.borrow().clone();
    Ok(handler.map_or(Handle::new(ERRORS_ARE_FATAL), |handler| handler.hand_out(mpi)))
}

pub fn call(mpi: &Engine, comm: &Comm, code: i32) -> Result<()> {
    let text = error_code::text(mpi, code).unwrap_or_default();
    let error = Error::new(code, || format!("the program raised \"{}\"", text.escape_ascii()));
    invoke(Some(comm), "MPI_Comm_call_errhandler", &error);
    Ok(())
}

pub fn win_set(_: &Engine, window: &Window, handler: &Rc<Errhandler>) -> Result<()> {
    window.errhandler.replace(Some(handler.clone()));
    Ok(())
}

pub fn win_get(mpi: &Engine, window: &Window) -> Result<Handle<Errhandler>> {
    let handler = window.errhandler.borrow().clone();
    Ok(handler.map_or(Handle::new(ERRORS_ARE_FATAL), |handler| handler.hand_out(mpi)))
}

pub fn win_call(mpi: &Engine, window: &Window, code: i32) -> Result<()> {
    let text = error_code::text(mpi, code).unwrap_or_default();
    let error = Error::new(code, || format!("the program raised \"{}\"", text.escape_ascii()));
    invoke_for_window(window, "MPI_Win_call_errhandler", &error);
    Ok(())
}

pub fn free(mpi: &Engine, handle: &mut Handle<Errhandler>) -> Result<()> {
    let handler = mpi.object(*handle, "errhandler")?;
    handler.copies.update(|copies| copies.saturating_sub(1));
    if handler.copies.get() == 0 {
        mpi.errhandlers.remove(handle);
    }
    *handle = Handle::NULL;
    Ok(())
}
