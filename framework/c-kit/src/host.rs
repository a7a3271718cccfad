//! The core's services.

use crate::{bytes_at, exported, slice_at, text_at};
use std::cell::{RefCell, RefMut};
use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int};
use std::os::fd::BorrowedFd;
use tutti_abi::btl::Transports;
use tutti_abi::tracing::{debug, info, trace, warn};
use tutti_abi::{CounterKind, Host, Peer};

pub struct CHost {
    host: Host,
    /// The parameters' values that have been lent, by name.
    texts: RefCell<HashMap<String, CString>>,
    transports: RefCell<Option<Transports>>,
}

impl CHost {
    pub fn new(host: Host) -> Self {
        Self { host, texts: RefCell::default(), transports: RefCell::default() }
    }

    pub fn transports(&self) -> RefMut<'_, Transports> {
        let transports = self.transports.try_borrow_mut().expect("`deliver` must not call a BTL");
        RefMut::map(transports, |it| it.get_or_insert_with(|| Transports::new(self.host)))
    }
}

exported! {
    fn tutti_param_number(it: &CHost, name: *const c_char) -> i64 {
        match &*it.host.param::<String>(&text_at(name)) {
            flag @ ("true" | "false") => (flag == "true").into(),
            text => text.parse().unwrap_or_else(|_| panic!("{} = {text} is no number", text_at(name))),
        }
    }

    fn tutti_param_text(it: &CHost, name: *const c_char) -> *const c_char {
        let read = |name: &String| CString::new(it.host.param::<String>(name)).unwrap_or_default();
        it.texts.borrow_mut().entry(text_at(name)).or_insert_with_key(read).as_ptr()
    }

    fn tutti_counter(it: &CHost, name: *const c_char, help: *const c_char) -> *mut u64 {
        it.host.counter(&text_at(name), CounterKind::TOTAL, &text_at(help)).as_ptr()
    }

    fn tutti_log_text(level: c_int, text: *const c_char) {
        match level {
            0 => warn!("{}", text_at(text)),
            1 => info!("{}", text_at(text)),
            2 => debug!("{}", text_at(text)),
            _ => trace!("{}", text_at(text)),
        }
    }

    fn tutti_fatal(it: &CHost, message: *const c_char) {
        it.host.fatal(&text_at(message))
    }

    fn tutti_peer_failed(it: &CHost, peer: Peer, reason: *const c_char) {
        it.host.peer_failed(peer, &text_at(reason))
    }

    fn tutti_me(it: &CHost) -> Peer {
        it.host.surroundings().me
    }

    fn tutti_ranks(it: &CHost) -> u32 {
        it.host.surroundings().ranks
    }

    fn tutti_is_local(it: &CHost, peer: Peer) -> bool {
        it.host.is_local(peer)
    }

    fn tutti_identity(it: &CHost, peer: Peer) -> u64 {
        it.host.identity(peer)
    }

    fn tutti_peer_with_identity(it: &CHost, identity: u64) -> Peer {
        it.host.peer_with_identity(identity).unwrap_or(Peer::ANY)
    }

    fn tutti_publish(it: &CHost, address: *const u8, len: usize) {
        it.host.publish(slice_at(address, len))
    }

    fn tutti_lookup(it: &CHost, peer: Peer, room: *mut u8, len: usize) -> isize {
        let Some(address) = it.host.lookup(peer) else { return -1 };
        let len = len.min(address.len());
        bytes_at(room, len).write(&address[..len]);
        address.len() as isize
    }

    fn tutti_watch(it: &CHost, descriptor: c_int) {
        it.host.watch(BorrowedFd::borrow_raw(descriptor))
    }

    fn tutti_poll_soon(it: &CHost) {
        it.host.poll_soon()
    }

    fn tutti_keep_polling(it: &CHost, is_busy: bool) {
        it.host.keep_polling(is_busy)
    }
}
