//! The library, its one context, and the teams that live in that.

use rustix::event::{EventfdFlags, eventfd};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;
use tutti_abi::{Error, Host};
use ucc_sys::*;

/// A collective may end here while UCC still owes a peer something, so a thread polls this often.
const TICK: Duration = Duration::from_millis(20);

pub struct Context {
    pub ucc: &'static Ucc,
    pub handle: Handle,
    library: Handle,
    /// By their ids. One that is only reserved is null.
    pub teams: RefCell<HashMap<u16, Handle>>,
    /// UCC has no descriptor to sleep on. This one is readable while anything waits for it.
    awake: OwnedFd,
    waits: Cell<usize>,
    /// Hanging up stops it.
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

/// Keeps the process from sleeping.
pub struct Awake<'a>(&'a Context);

impl Context {
    pub fn open(host: &Host, name: &str) -> Result<Self, Error> {
        // SAFETY: a UCC has those functions.
        let ucc = unsafe { Ucc::open(name) }
            .map_err(|why| format!("{why}; bcol_ucc_library can name another UCC"))?;
        let (handle, library, teams, waits, ticker) = Default::default();
        let awake = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let mut context =
            Self { ucc: Box::leak(Box::new(ucc)), handle, library, teams, awake, waits, ticker };
        context
            .create()
            .map_err(|why| why + ". Check UCC_TLS and UCX_TLS against `ucc_info -A`")?;
        let ((stop, stopped), ucc, handle) =
            (channel(), context.ucc, context.handle.expose_provenance());
        let tick = move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                // SAFETY: the context allows any thread, and outlives this one.
                unsafe {
                    (ucc.ucc_context_progress)(std::ptr::with_exposed_provenance_mut(handle))
                };
            }
        };
        context.ticker = Some((stop, tutti_quiet_thread::spawn("tutti-ucc", tick)?));
        host.watch(context.awake.as_fd());
        Ok(context)
    }

    fn create(&mut self) -> Result<(), String> {
        let (ucc, (major, minor), mut settings) = (self.ucc, API_VERSION, null_mut());
        let params = LibraryParams {
            mask: UCC_LIB_PARAM_FIELD_THREAD_MODE,
            thread_mode: UCC_THREAD_MULTIPLE,
        };
        // SAFETY: each result is used only after a success.
        unsafe {
            ucc.check(
                (ucc.ucc_lib_config_read)(null(), null(), &mut settings),
                "read its settings",
            )?;
            let status = (ucc.ucc_init_version)(
                major,
                minor,
                &Padded(params, [0; _]),
                settings,
                &mut self.library,
            );
            (ucc.ucc_lib_config_release)(settings);
            ucc.check(status, "start")?;
            ucc.check(
                (ucc.ucc_context_config_read)(self.library, null(), &mut settings),
                "read its settings",
            )?;
            let status = (ucc.ucc_context_create)(
                self.library,
                &Padded::default(),
                settings,
                &mut self.handle,
            );
            (ucc.ucc_context_config_release)(settings);
            ucc.check(status, "make a context")
        }
    }

    pub fn progress(&self) {
        // SAFETY: the context is live. A failure shows in the request that it is of.
        unsafe { (self.ucc.ucc_context_progress)(self.handle) };
    }

    pub fn stay_awake(&self) -> Awake<'_> {
        if self.waits.replace(self.waits.get() + 1) == 0 {
            let _ = rustix::io::write(&self.awake, &1u64.to_ne_bytes());
        }
        Awake(self)
    }

    /// Ends the team that has that id, and frees the id.
    pub fn release(&self, id: u16) {
        if let Some(team) = self.teams.borrow_mut().remove(&id).filter(|team| !team.is_null()) {
            // SAFETY: it was listed, and so is live.
            while unsafe { (self.ucc.ucc_team_destroy)(team) } == UCC_INPROGRESS {
                self.progress();
            }
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.ticker.take().map(|(stop, ticker)| (drop(stop), ticker.join()));
        Vec::from_iter(self.teams.get_mut().keys().copied())
            .into_iter()
            .for_each(|id| self.release(id));
        // SAFETY: each is null or live, and is forgotten.
        unsafe {
            Some(std::mem::take(&mut self.handle))
                .filter(|it| !it.is_null())
                .map(|it| (self.ucc.ucc_context_destroy)(it));
            Some(std::mem::take(&mut self.library))
                .filter(|it| !it.is_null())
                .map(|it| (self.ucc.ucc_finalize)(it));
        }
    }
}

impl Drop for Awake<'_> {
    fn drop(&mut self) {
        if self.0.waits.replace(self.0.waits.get() - 1) == 1 {
            let _ = rustix::io::read(&self.0.awake, &mut [0; 8]);
        }
    }
}
