//! Sessions.

use crate::errhandler::Slot;
use crate::handle::{Object, Table, kind};
use crate::{Engine, Handle};

pub struct Session {
    pub(crate) handle: Handle<Session>,
    pub(crate) errhandler: Slot,
}

kind!(Session, Session, SESSION_NULL + 1, "session", ERR_SESSION);

impl Object for Session {
    fn table(mpi: &Engine) -> &Table<Self> {
        &mpi.sessions
    }
}
