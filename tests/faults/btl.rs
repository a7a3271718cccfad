//! Faults to plant in the raw table of a new BTL. `$PLANTED_FAULT` says which.

use std::cell::{Cell, RefCell};
use std::sync::Mutex;
use tutti_abi::raw::*;
use tutti_abi::{Source, btl};

thread_local! {
    static SENDS: Cell<u64> = const { Cell::new(0) };
    static TOKENS: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

/// For all threads: what the progress thread holds back, the program's must send.
static HELD: Mutex<Option<(Peer, Header, Vec<u8>)>> = Mutex::new(None);

fn is(fault: &str) -> bool {
    std::env::var("PLANTED_FAULT").is_ok_and(|planted| planted == fault)
}

fn sound() -> BtlTable {
    btl::table::<crate::Datagrams>()
}

pub fn table() -> BtlTable {
    BtlTable { reach, send, send_buffer, poll, arm, register, get, ..sound() }
}

unsafe extern "C" fn reach(btl: Instance, peer: Peer) -> Answer<Limits> {
    let abilities = match () {
        () if is("reorders and says so") => Abilities::NONE,
        () if is("completes twice")
            && peer == unsafe { btl.get::<crate::Datagrams>() }.host.surroundings().me =>
        {
            Abilities::ORDERED | Abilities::GET
        }
        () => Abilities::ORDERED,
    };
    if is("panics") {
        // The component looks this peer up in a table that lacks it.
        let _ = unsafe { (sound().send)(btl, Peer::ANY, Header(0, 0), std::ptr::null(), 0) };
    }
    unsafe { (sound().reach)(btl, peer) }.map(|limits| Limits { abilities, ..limits })
}

unsafe extern "C" fn send(
    btl: Instance,
    to: Peer,
    header: Header,
    data: *const u8,
    len: usize,
) -> Outcome {
    unsafe { send_buffer(btl, to, header, &Buffer::contiguous(data.cast_mut(), len)) }
}

unsafe extern "C" fn send_buffer(
    btl: Instance,
    to: Peer,
    header: Header,
    data: *const Buffer,
) -> Outcome {
    let is_victim = SENDS.replace(SENDS.get() + 1) % 7 == 6;
    if is_victim && is("drops") {
        return Outcome::DONE;
    }
    if is_victim && (is("reorders") || is("reorders and says so")) && HELD.lock().unwrap().is_none()
    {
        *HELD.lock().unwrap() = Some((to, header, unsafe { Source::from_raw(*data) }.to_vec()));
        return Outcome::DONE;
    }
    unsafe { (sound().send_buffer)(btl, to, header, data) }
}

unsafe extern "C" fn poll(btl: Instance, sink: *const RawSink) -> bool {
    HELD.lock().unwrap().take_if(|(to, header, data)| unsafe {
        (sound().send)(btl, *to, *header, data.as_ptr(), data.len()) == Outcome::DONE
    });
    for token in TOKENS.take() {
        unsafe { ((*sink).completed)((*sink).state, token, Outcome::DONE) };
    }
    unsafe { (sound().poll)(btl, sink) }
}

unsafe extern "C" fn arm(btl: Instance) -> Sleep {
    if HELD.lock().unwrap().is_some() { Sleep::NOT_NOW } else { unsafe { (sound().arm)(btl) } }
}

unsafe extern "C" fn register(_: Instance, _: Peer, _: *mut Region) -> Outcome {
    Outcome::DONE
}

unsafe extern "C" fn get(_: Instance, _: Peer, transfer: *const Transfer) -> Outcome {
    let Transfer { local, remote, local_offset, remote_offset, len, token } = unsafe { *transfer };
    let (from, to) = (remote.address + remote_offset, local.address + local_offset);
    unsafe { std::ptr::copy(from as *const u8, to as *mut u8, len as usize) };
    TOKENS.with_borrow_mut(|tokens| tokens.extend([token, token]));
    Outcome::PENDING
}
