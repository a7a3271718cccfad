//! Error handlers, and the way of an error to its handler.

use crate::comm::{SELF, WORLD};
use crate::constants::{ERRORS_ABORT, ERRORS_ARE_FATAL, ERRORS_RETURN};
use crate::file::File;
use crate::handle::{Kind, Object, Table, kind};
use crate::session::Session;
use crate::tool::event::{self, Event};
use crate::window::Window;
use crate::{Comm, Engine, Error, Handle, OrNull, Result, call_program, error_code, fail};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use tutti_core::lock;
use tutti_launch_protocol::InitialErrhandler;

/// Called with an object's handle and an error code. Returns the code, which it may have changed.
pub type Callback<T> = Box<dyn Fn(Handle<T>, i32) -> i32>;

/// Where an object keeps its handler. It is empty until the program sets one.
pub(crate) type Slot = RefCell<Option<Rc<Errhandler>>>;

pub struct Errhandler {
    action: Action,
    handle: Cell<Handle<Errhandler>>,
    /// How often the program has been given the handle and not freed it.
    copies: Cell<usize>,
}

enum Action {
    EndJob,
    Return,
    OnComm(Callback<Comm>),
    OnWindow(Callback<Window>),
    OnFile(Callback<File>),
    OnSession(Callback<Session>),
}

/// The argument of a call that says where its errors go.
#[derive(Clone, Copy)]
pub enum Subject {
    Comm(Handle<Comm>),
    Window(Handle<Window>),
    File(Handle<File>),
    Session(Handle<Session>),
    /// The handler that the call is given for the object that it makes.
    Handler(Handle<Errhandler>),
}

impl Subject {
    pub const NONE: Self = Self::Comm(Handle::NULL);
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
    /// The kind of object that it was made for, unless it is predefined.
    fn made_for(&self) -> Option<&'static str> {
        match self.action {
            Action::EndJob | Action::Return => None,
            Action::OnComm(_) => Some(Comm::NOUN),
            Action::OnWindow(_) => Some(Window::NOUN),
            Action::OnFile(_) => Some(File::NOUN),
            Action::OnSession(_) => Some(Session::NOUN),
        }
    }

    /// The slot of a `T` that has this handler.
    pub(crate) fn slot_for<T: Kind>(self: &Rc<Self>) -> Result<Slot> {
        match self.made_for().filter(|&noun| noun != T::NOUN) {
            Some(noun) => {
                Err(fail!(ERR_ARG, "errhandler was made for a {noun}, not for a {}", T::NOUN))
            }
            None => Ok(RefCell::new(Some(self.clone()))),
        }
    }

    fn hand_out(self: Rc<Self>, mpi: &Engine) -> Handle<Self> {
        if self.made_for().is_some() && self.copies.replace(self.copies.get() + 1) == 0 {
            self.handle.set(mpi.errhandlers.insert_shared(self.clone()));
        }
        self.handle.get()
    }
}

/// An error's destination.
#[derive(Clone)]
pub(crate) struct Target {
    handler: Option<Rc<Errhandler>>,
    /// The number of the object's handle. Its kind is the handler's.
    object: Option<u32>,
    /// How messages name the object, if they can.
    name: String,
}

impl Target {
    fn new<T>(slot: &Slot, object: Handle<T>, name: String) -> Self {
        lock::widen();
        Self { handler: slot.borrow().clone(), object: Some(object.number()), name }
    }

    pub fn of_comm(comm: &Comm) -> Self {
        Self::new(&comm.errhandler, comm.handle, comm.name())
    }

    fn of_window(window: &Window) -> Self {
        Self::new(&window.errhandler, window.handle, window.name())
    }

    pub fn of_file(file: &File) -> Self {
        Self::new(&file.errhandler, file.handle, file.name())
    }

    /// A handle that is no open file has the default handler of files.
    fn of_any_file(mpi: &Engine, handle: Handle<File>) -> Self {
        match mpi.files.get(handle) {
            Some(file) => Self::of_file(&file),
            None => Self::new(default_of_files(mpi), Handle::<File>::NULL, String::new()),
        }
    }

    pub fn of_session(session: &Session) -> Self {
        Self::new(&session.errhandler, session.handle, String::new())
    }

    fn of(mpi: &Engine, subject: Subject) -> Option<Self> {
        match subject {
            Subject::Comm(comm) => mpi.comms.get(comm).map(|it| Self::of_comm(&it)),
            Subject::Window(window) => mpi.windows.get(window).map(|it| Self::of_window(&it)),
            Subject::File(file) => Some(Self::of_any_file(mpi, file)),
            Subject::Session(session) => mpi.sessions.get(session).map(|it| Self::of_session(&it)),
            Subject::Handler(handler) => {
                let handler = mpi.object(handler, "errhandler").ok()?;
                Some(Self { handler: Some(handler), object: None, name: String::new() })
            }
        }
    }

    /// An error that has no object belongs to `MPI_COMM_SELF`. Before MPI-4 it belonged to
    /// `MPI_COMM_WORLD`, whose handler is the only one that older programs set.
    fn fallback(mpi: &Engine) -> Self {
        let comms = [SELF, WORLD].into_iter().filter_map(|handle| mpi.comms.get(handle));
        let found = comms.map(|comm| Self::of_comm(&comm)).find(|it| it.handler.is_some());
        let unset = || Self { handler: initial(mpi), object: None, name: String::new() };
        Self { name: String::new(), ..found.unwrap_or_else(unset) }
    }

    /// Returns the code that the call is to return.
    fn invoke(&self, call: &str, error: &Error) -> i32 {
        fn call_back<T: Kind>(callback: &Callback<T>, object: Option<u32>, error: &Error) -> i32 {
            call_program(|| callback(object.map_or(Handle::NULL, Handle::new), error.code()))
        }
        match self.handler.as_ref().map_or(&Action::EndJob, |handler| &handler.action) {
            Action::Return => error.code(),
            Action::OnComm(callback) => call_back(callback, self.object, error),
            Action::OnWindow(callback) => call_back(callback, self.object, error),
            Action::OnFile(callback) => call_back(callback, self.object, error),
            Action::OnSession(callback) => call_back(callback, self.object, error),
            Action::EndJob => {
                let why = error_code::describe(error);
                tutti_core::abort(error.code(), &format!("{call}: {why}"))
            }
        }
    }

    /// What the `_call_errhandler` functions do.
    fn raise_code(&self, mpi: &Engine, call: &str, code: i32) -> Result<()> {
        let text = error_code::text(mpi, code).unwrap_or_default();
        let message = || format!("the program raised \"{}\"", text.escape_ascii());
        self.invoke(call, &Error::new(code, message));
        Ok(())
    }
}

/// What the predefined communicators start with, and what serves while there are none.
pub(crate) fn initial(mpi: &Engine) -> Option<Rc<Errhandler>> {
    let number = match InitialErrhandler::of_this_process() {
        InitialErrhandler::Fatal => return None,
        InitialErrhandler::Abort => ERRORS_ABORT,
        InitialErrhandler::Return => ERRORS_RETURN,
    };
    mpi.object(Handle::new(number), "errhandler").ok()
}

/// The handler of `MPI_FILE_NULL`, with which files are opened.
pub(crate) fn default_of_files(mpi: &Engine) -> &Slot {
    if mpi.file_errhandler.borrow().is_none() {
        mpi.file_errhandler.replace(mpi.object(Handle::new(ERRORS_RETURN), "errhandler").ok());
    }
    &mpi.file_errhandler
}

fn destination(mpi: &Engine, subject: Subject, error: &Error) -> Target {
    // The communicator inside a window or a file is not the program's, and has no handler.
    let own = error.target().filter(|it| it.object != Some(Handle::<Comm>::NULL.number()));
    own.or_else(|| Target::of(mpi, subject)).unwrap_or_else(|| Target::fallback(mpi))
}

pub(crate) fn would_end_job(mpi: &Engine, subject: Subject, error: &Error) -> bool {
    destination(mpi, subject, error).handler.is_none_or(|it| matches!(it.action, Action::EndJob))
}

/// Hands the error of `call` to its handler, and returns the call's result if that returns.
#[cold]
#[inline(never)]
pub fn raise(mpi: &Engine, call: &str, subject: Subject, error: Error) -> i32 {
    lock::widen();
    let target = destination(mpi, subject, &error);
    let name = &target.name;
    let call = if name.is_empty() { call.to_owned() } else { format!("{call} on {name}") };
    let code = error_code::remember(mpi, &call, &error);
    event::raise(mpi, Event::ErrorRaised, &[code.into()]);
    target.invoke(&call, &error)
}

/// Ends the job, since the engine's state cannot be trusted after a panic.
#[cold]
pub fn panicked(call: &str) -> ! {
    tutti_core::abort(1, &format!("{call}: Tutti itself failed; please report this"))
}

fn create_with(mpi: &Engine, action: Action) -> Result<Handle<Errhandler>> {
    let (handle, copies) = (Cell::new(Handle::NULL), Cell::new(0));
    Ok(Rc::new(Errhandler { action, handle, copies }).hand_out(mpi))
}

fn put<T: Kind>(slot: &Slot, handler: &Rc<Errhandler>) -> Result<()> {
    handler.slot_for::<T>().map(|new| slot.swap(&new))
}

fn hand_out(mpi: &Engine, target: Target) -> Result<Handle<Errhandler>> {
    Ok(target.handler.map_or(Handle::new(ERRORS_ARE_FATAL), |handler| handler.hand_out(mpi)))
}

pub fn create(mpi: &Engine, callback: Callback<Comm>) -> Result<Handle<Errhandler>> {
    create_with(mpi, Action::OnComm(callback))
}

/// mpi4py sets the handler of a duplicate as soon as `MPI_Comm_idup` returns.
pub fn set(mpi: &Engine, comm: OrNull<Comm>, handler: &Rc<Errhandler>) -> Result<()> {
    if let Some(slot) = mpi.early_errhandlers.borrow().get(&comm.0.number()) {
        return put::<Comm>(slot, handler);
    }
    let comm = mpi.object(comm.0, "comm")?;
    put::<Comm>(&comm.errhandler, handler)
}

pub fn get(mpi: &Engine, comm: &Comm) -> Result<Handle<Errhandler>> {
    hand_out(mpi, Target::of_comm(comm))
}

pub fn call(mpi: &Engine, comm: &Comm, code: i32) -> Result<()> {
    Target::of_comm(comm).raise_code(mpi, "MPI_Comm_call_errhandler", code)
}

pub fn win_create(mpi: &Engine, callback: Callback<Window>) -> Result<Handle<Errhandler>> {
    create_with(mpi, Action::OnWindow(callback))
}

pub fn win_set(_: &Engine, window: &Window, handler: &Rc<Errhandler>) -> Result<()> {
    put::<Window>(&window.errhandler, handler)
}

pub fn win_get(mpi: &Engine, window: &Window) -> Result<Handle<Errhandler>> {
    hand_out(mpi, Target::of_window(window))
}

pub fn win_call(mpi: &Engine, window: &Window, code: i32) -> Result<()> {
    Target::of_window(window).raise_code(mpi, "MPI_Win_call_errhandler", code)
}

pub fn file_create(mpi: &Engine, callback: Callback<File>) -> Result<Handle<Errhandler>> {
    create_with(mpi, Action::OnFile(callback))
}

pub fn file_set(mpi: &Engine, handle: Handle<File>, handler: &Rc<Errhandler>) -> Result<()> {
    let file = mpi.object_or_null(handle, "file")?;
    put::<File>(file.as_ref().map_or(default_of_files(mpi), |file| &file.errhandler), handler)
}

pub fn file_get(mpi: &Engine, handle: Handle<File>) -> Result<Handle<Errhandler>> {
    mpi.object_or_null(handle, "file").and_then(|_| hand_out(mpi, Target::of_any_file(mpi, handle)))
}

pub fn file_call(mpi: &Engine, handle: Handle<File>, code: i32) -> Result<()> {
    mpi.object_or_null(handle, "file")?;
    Target::of_any_file(mpi, handle).raise_code(mpi, "MPI_File_call_errhandler", code)
}

pub fn session_create(mpi: &Engine, callback: Callback<Session>) -> Result<Handle<Errhandler>> {
    create_with(mpi, Action::OnSession(callback))
}

pub fn session_set(_: &Engine, session: &Session, handler: &Rc<Errhandler>) -> Result<()> {
    put::<Session>(&session.errhandler, handler)
}

pub fn session_get(mpi: &Engine, session: &Session) -> Result<Handle<Errhandler>> {
    hand_out(mpi, Target::of_session(session))
}

pub fn session_call(mpi: &Engine, session: &Session, code: i32) -> Result<()> {
    Target::of_session(session).raise_code(mpi, "MPI_Session_call_errhandler", code)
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
