//! A BCOL in C. Its `advance` is polled as a future would be.

use crate::{Open, Opened, Own, bytes_at, entry, exported};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::c_void;
use std::future::poll_fn;
use std::pin::pin;
use std::ptr::null_mut;
use std::task::{Context, Poll, Waker};
use tutti_abi::bcol::{
    Bcol, Call, Collective, Collectives, ElementType, Ended, Offer, Operation, Shape, Team,
};
use tutti_abi::{Error, Host, Outcome, Peer, Source, Target};

const REDUCTIONS: [Collective; 5] = [
    Collective::REDUCE,
    Collective::ALLREDUCE,
    Collective::REDUCE_SCATTER,
    Collective::SCAN,
    Collective::EXSCAN,
];

#[repr(C)]
pub struct Entries {
    pub open: Open,
    pub offer: Option<unsafe extern "C" fn(Own, u32, u32) -> Collectives>,
    pub state_bytes: usize,
    pub advance: Option<unsafe extern "C" fn(Own, *mut c_void) -> Outcome>,
    pub close: Option<unsafe extern "C" fn(Own)>,
    pub attach: Option<unsafe extern "C" fn(Own, u32, u32) -> Own>,
    pub detach: Option<unsafe extern "C" fn(Own)>,
}

/// `struct tutti_call`.
#[repr(C)]
pub struct Facts {
    pub collective: Collective,
    pub rank: u32,
    pub size: u32,
    pub root: u32,
    pub operation: Operation,
    pub element_type: ElementType,
    pub is_persistent: bool,
    pub is_bracketed: bool,
    pub team: Own,
    pub state: *mut u8,
}

/// The C code sees its start.
#[repr(C)]
struct CCall<'c, 'a> {
    facts: Facts,
    call: &'c Call<'a>,
    /// The copies of scattered blocks, by whether they are received and by their index.
    packed: RefCell<HashMap<(bool, usize), Target<'a>>>,
    host: Host,
}

pub struct CBcol(Opened<Entries>, Host);

pub struct Module(Own, &'static Entries);

impl Bcol for CBcol {
    type Module = Module;

    fn open(host: Host) -> Result<Self, Error> {
        let is_whole = |it: &Entries| it.offer.and(it.advance).and(it.close).is_some();
        Ok(Self(Opened::new(host, |it: &Entries| (it.open, is_whole(it)))?, host))
    }

    fn offer(&self, shape: Shape) -> Offer {
        let all = entry!(self.0, offer(shape.size, shape.hosts));
        Offer { blocking: all, nonblocking: all }
    }

    fn attach(&self, team: &Team) -> Module {
        Module(
            entry!(self.0, attach?(team.rank() as u32, team.size() as u32)).unwrap_or_default(),
            self.0.entries,
        )
    }

    async fn perform<'a>(&'a self, module: &'a Module, call: &Call<'a>) -> Ended {
        let (collective, team) = (call.collective(), call.team());
        let reducer = REDUCTIONS.contains(&collective).then(|| call.reducer());
        let state = call.scratch(self.0.entries.state_bytes)?;
        state.write(&vec![0; state.len()]);
        let facts = Facts {
            collective,
            rank: team.rank() as u32,
            size: team.size() as u32,
            root: call.root() as u32,
            operation: reducer.map_or(Operation::OTHER, |it| it.operation()),
            element_type: reducer.map_or(ElementType::OTHER, |it| it.element_type()),
            is_persistent: call.is_persistent(),
            is_bracketed: call.is_bracketed(),
            team: module.0,
            state: state.address().unwrap_or_default(),
        };
        let mut given = CCall { facts, call, packed: RefCell::default(), host: self.1 };
        let advance = |_: &mut Context<'_>| match entry!(self.0, advance((&raw mut given).cast())) {
            Outcome::PENDING => Poll::Pending,
            outcome => Poll::Ready(outcome.into_result()),
        };
        poll_fn(advance).await?;
        let is_source = collective == Collective::BCAST && team.rank() == call.root();
        for ((_, index), copy) in given.packed.take().into_iter().filter(|it| it.0.0 && !is_source)
        {
            call.receive_block(index).copy_from(copy.source());
        }
        Ok(())
    }
}

impl Drop for CBcol {
    fn drop(&mut self) {
        entry!(self.0, close())
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the promises in the header.
        self.1.detach.inspect(|detach| unsafe { detach(self.0) });
    }
}

impl<'a> CCall<'_, 'a> {
    fn contiguous(&self, key: (bool, usize), block: Source<'a>, len: &mut usize) -> *mut u8 {
        *len = block.len();
        let pack = || {
            let no_memory =
                |_| self.host.fatal("there is no memory for a copy of a scattered block");
            let copy = self.call.scratch(block.len()).unwrap_or_else(no_memory);
            copy.copy_from(block);
            copy
        };
        block
            .address()
            .or_else(|| self.packed.borrow_mut().entry(key).or_insert_with(pack).address())
            .unwrap_or_default()
    }
}

exported! {
    fn tutti_send_block(it: &CCall<'_, '_>, index: usize, len: &mut usize) -> *const u8 {
        it.contiguous((false, index), it.call.send_block(index), len)
    }

    fn tutti_receive_block(it: &CCall<'_, '_>, index: usize, len: &mut usize) -> *mut u8 {
        it.contiguous((true, index), it.call.receive_block(index).source(), len)
    }

    fn tutti_scratch(it: &CCall<'_, '_>, len: usize) -> *mut u8 {
        it.call.scratch(len).ok().and_then(|memory| memory.address()).unwrap_or(null_mut())
    }

    fn tutti_call_peer(it: &CCall<'_, '_>, rank: u32) -> Peer {
        it.call.team().peer(rank as usize)
    }

    fn tutti_start_send(it: &CCall<'_, '_>, to: u32, data: *const u8, len: usize) {
        it.call.send(to as usize, bytes_at(data, len));
    }

    fn tutti_start_receive(it: &CCall<'_, '_>, from: u32, room: *mut u8, len: usize) {
        it.call.receive(from as usize, bytes_at(room, len));
    }

    fn tutti_test_all(it: &CCall<'_, '_>) -> Outcome {
        match pin!(it.call.wait_all()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(ended) => ended.into(),
            Poll::Pending => Outcome::PENDING,
        }
    }

    fn tutti_combine(it: &CCall<'_, '_>, left: *const u8, right: *const u8, out: *mut u8, len: usize) {
        it.call.reducer().combine(*bytes_at(left, len), *bytes_at(right, len), bytes_at(out, len))
    }
}
