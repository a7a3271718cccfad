//! Sessions, and the process sets that they offer.
//!
//! Sessions share the process's one part in the job, which [`crate::lifetime`] looks after.

use crate::constants::THREAD_MULTIPLE;
use crate::errhandler::{Errhandler, Slot, Target};
use crate::group::Group;
use crate::handle::{Object, Table, kind};
use crate::info::{Hints, Info};
use crate::p2p::SendBuffer;
use crate::{Engine, Handle, Result, Text, environment, fail, lifetime};
use std::rc::Rc;
use tutti_abi::Peer;
use tutti_core::{Members, Runtime};

/// Its groups and communicators hold it, for the sake of its buffer.
pub struct Session {
    pub(crate) handle: Handle<Session>,
    pub(crate) errhandler: Slot,
    pub(crate) send_buffer: SendBuffer,
    thread_level: &'static str,
    /// Those that the program has asked for.
    pub(crate) memory_kinds: Option<String>,
}

kind!(Session, Session, SESSION_NULL + 1, "session", ERR_SESSION);

impl Object for Session {
    fn table(mpi: &Engine) -> &Table<Self> {
        &mpi.sessions
    }
}

const SETS: [&str; 3] = ["mpi://WORLD", "mpi://SELF", "tutti://HOST"];

/// The members of a process set, whose name may be in any case.
pub(crate) fn set_named(runtime: &Runtime, name: &[u8]) -> Result<Members> {
    let (size, me) = (runtime.job().size, runtime.me());
    match SETS.iter().position(|known| known.as_bytes().eq_ignore_ascii_case(name)) {
        Some(0) => Ok(Members::range(size as usize)),
        Some(1) => Ok([me].into_iter().collect()),
        Some(_) => Ok(runtime.host_ranks().iter().copied().map(Peer).collect()),
        None => Err(fail!(
            ERR_ARG,
            "pset_name is \"{}\"; the process sets are {}",
            name.escape_ascii(),
            SETS.join(", ")
        )),
    }
}

pub fn init(mpi: &Engine, hints: Hints, handler: &Rc<Errhandler>) -> Result<Handle<Session>> {
    let errhandler = handler.slot_for::<Session>()?;
    let memory_kinds = hints.as_ref().and_then(|hints| hints.parsed("mpi_memory_alloc_kinds"));
    let wanted = hints.and_then(|hints| hints.parsed::<String>("thread_level"));
    let mut levels = environment::THREAD_LEVELS.into_iter();
    let is_wanted =
        |&(level, name): &_| wanted.as_deref() == Some(name) || level == THREAD_MULTIPLE;
    let (level, thread_level) = levels.find(is_wanted).expect("the last level will do");
    lifetime::begin(mpi, lifetime::User::Session, level == THREAD_MULTIPLE)?;
    let (handle, send_buffer) = (mpi.sessions.reserve(), SendBuffer::new());
    let session = Session { handle, errhandler, send_buffer, thread_level, memory_kinds };
    mpi.sessions.replace(handle, Some(Rc::new(session)));
    Ok(handle)
}

pub fn finalize(mpi: &Engine, handle: &mut Handle<Session>) -> Result<()> {
    let session = mpi.object(*handle, "session")?;
    let flushed = session.send_buffer.detach(mpi);
    mpi.sessions.remove(handle);
    let ended = lifetime::end(mpi, lifetime::User::Session);
    flushed.and(ended).map_err(|error| error.to(Target::of_session(&session)))
}

pub fn get_info(mpi: &Engine, session: &Session) -> Result<Handle<Info>> {
    let info = Info::default();
    crate::device::report_kinds(&info, Some(session));
    info.put("thread_level", session.thread_level);
    Ok(mpi.infos.insert(info))
}

pub fn set_count(_: &Engine, _: &Session, _: Hints) -> Result<usize> {
    Ok(SETS.len())
}

/// `room` counts the terminator. If it is zero, it comes back as what the name needs.
pub fn nth_set(
    _: &Engine,
    _: &Session,
    _: Hints,
    n: i32,
    room: &mut i64,
    text: Text,
) -> Result<()> {
    let unknown = || fail!(ERR_ARG, "n is {n}, but there are {} process sets", SETS.len());
    let name = SETS.get(n as usize).ok_or_else(unknown)?;
    match *room {
        given @ ..0 => return Err(fail!(ERR_ARG, "pset_len is {given}; it cannot be negative")),
        0 => {}
        given => _ = text.at_most(given as usize - 1).write(name)?,
    }
    *room = name.len() as i64 + 1;
    Ok(())
}

pub fn set_info(mpi: &Engine, _: &Session, name: &[u8]) -> Result<Handle<Info>> {
    let info = Info::default();
    info.put("mpi_size", set_named(mpi.runtime()?, name)?.len());
    Ok(mpi.infos.insert(info))
}

pub fn group(mpi: &Engine, session: &Rc<Session>, name: &[u8]) -> Result<Handle<Group>> {
    Ok(Group::publish(mpi, Some(session), set_named(mpi.runtime()?, name)?))
}
