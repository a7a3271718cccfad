//! Put, get and the accumulates.

use super::command::Verb;
use super::link::Load;
use super::place::{Destination, Run};
use super::update::Update;
use super::{Remote, Window};
use crate::constants::IN_PLACE;
use crate::datatype::{Data, Names, Type};
use crate::op::Op;
use crate::request::{self, Request, SENT};
use crate::{Engine, Handle, Region, Result, Subject, fail, out_of_line};
use std::ptr::null_mut;
use std::sync::atomic::{Ordering::Acquire, fence};
use tutti_abi::Target;
use tutti_abi::raw::Buffer;
use tutti_datatype::{Basic, Op as BuiltIn};

/// The origin's bytes and the target's, if both are plain, alike and in reach of the CPU.
#[inline(always)]
fn both_direct<'a>(
    mpi: &Engine,
    origin: Region,
    at: Remote,
    window: &'a Window,
) -> Option<[Target<'a>; 2]> {
    let (address, len) = at.direct(window).filter(|_| is_like(mpi, origin, at))?;
    // SAFETY: the one was promised to `Region::new`, and the other is within the window.
    Some(
        [origin.address, address]
            .map(|it| unsafe { Target::from_raw(Buffer::contiguous(it, len)) }),
    )
}

/// Gathers a short put or get of plain data, or returns `None` for the general way to make or refuse it.
#[inline(always)]
fn gather_plain<const IS_PUT: bool>(
    mpi: &Engine,
    origin: Region,
    at: Remote,
    window: &Window,
) -> Option<()> {
    let (target, run) = at.plain(window).filter(|_| is_like(mpi, origin, at))?;
    gather_run::<IS_PUT>(window, (at.rank, target), origin.address, run)
}

#[inline(never)]
fn gather_run<const IS_PUT: bool>(
    window: &Window,
    (rank, target): (i32, &super::Target),
    origin: *mut u8,
    run: Run,
) -> Option<()> {
    let verb = if IS_PUT { Verb::Put } else { Verb::Get };
    // An epoch whose accesses are being gathered has its lock.
    let is_open = window.is_fenced.get() || !target.link.gathered.borrow().is_empty();
    (is_open && window.can_gather(verb, run) && window.prefers_message(target, run.len))
        .then_some(())?;
    window.make_room(rank, verb.operand_len(run.len));
    let data = Data { buffer: Buffer::contiguous(origin, run.len), stride: 0, datatype: None };
    match verb {
        Verb::Put => window.gather(rank, (verb, run), data.source(), None),
        _ => window.gather(rank, (verb, run), [].as_slice().into(), Some(data)),
    }
    Some(())
}

#[inline(always)]
fn is_like(mpi: &Engine, region: Region, at: Remote) -> bool {
    region.datatype == at.datatype && region.count == at.count && is_memory(mpi, region.address)
}

/// Whether the CPU can follow it with no further check.
#[inline(always)]
fn is_memory(mpi: &Engine, address: *mut u8) -> bool {
    address.addr() > IN_PLACE && !mpi.devices.are_possible()
}

/// Reports what has failed of an access so far, and finishes what it has stored.
fn settle<const N: usize>(on_devices: [Option<Data>; N]) -> Result<()> {
    on_devices.iter().flatten().map(Data::settle).fold(Ok(()), Result::and)
}

fn require_room(
    sent: usize,
    sender: &'static str,
    room: usize,
    receiver: &'static str,
) -> Result<()> {
    match sent <= room {
        true => Ok(()),
        false => Err(fail!(
            ERR_TYPE,
            "the {sender} has {sent} bytes, but the {receiver} only {room}; their counts and \
             datatypes must agree"
        )),
    }
}

#[inline(always)]
pub fn put(mpi: &Engine, origin: Region, at: Remote, window: &Window) -> Result<()> {
    if let Some([from, to]) = both_direct(mpi, origin, at, window) {
        to.copy_from(from.source());
        return Ok(());
    }
    if gather_plain::<true>(mpi, origin, at, window).is_some() {
        return Ok(());
    }
    out_of_line(move || {
        let data = origin.check(mpi)?;
        let Some(place) = at.check(mpi, window)? else { return Ok(()) };
        let (len, on_device) = (data.buffer.len, data.if_on_device());
        require_room(len, "origin", place.len, "target")?;
        match place.mapped() {
            _ if len == 0 => {}
            Some(mapped) => mapped.copy_from(data.source()),
            None => window.access_remotely((&place, len), Verb::Put, Some(Load::Lent(data)), None),
        }
        settle([on_device])
    })
}

#[inline(always)]
pub fn get(mpi: &Engine, origin: Region, at: Remote, window: &Window) -> Result<()> {
    if let Some([to, from]) = both_direct(mpi, origin, at, window) {
        to.copy_from(from.source());
        return Ok(());
    }
    if gather_plain::<false>(mpi, origin, at, window).is_some() {
        return Ok(());
    }
    out_of_line(move || {
        let mut room = origin.check(mpi)?;
        let Some(place) = at.check(mpi, window)? else { return Ok(()) };
        require_room(place.len, "target", room.buffer.len, "origin")?;
        room.buffer.len = place.len;
        let on_device = room.if_on_device();
        match place.mapped() {
            _ if place.len == 0 => {}
            Some(mapped) => room.target().copy_from(mapped.source()),
            None => window.access_remotely((&place, place.len), Verb::Get, None, Some(room)),
        }
        settle([on_device])
    })
}

#[inline(always)]
fn predefined(op: &Op) -> Result<BuiltIn> {
    match *op {
        Op::BuiltIn(op) => Ok(op),
        Op::User { .. } => Err(fail!(ERR_OP, "op is the program's own; use a predefined one")),
    }
}

#[inline(always)]
fn checked_update(op: BuiltIn, basic: Basic) -> Result<Update> {
    if !matches!(op, BuiltIn::Replace | BuiltIn::NoOp) {
        op.on(basic)?;
    }
    Ok(Update { op: Some(op), basic })
}

/// Checks a buffer whose elements must be of the target's type.
fn alike(mpi: &Engine, region: Region, basic: Option<Basic>) -> Result<Data> {
    let (data, name) = (region.check(mpi)?, region.names.all[usize::from(region.names.datatype)]);
    let own = mpi.object(region.datatype, name)?.inner.uniform();
    match basic.filter(|_| data.buffer.len > 0 && own != basic).map(Basic::name) {
        None => Ok(data),
        Some(basic) => Err(fail!(ERR_TYPE, "{name} must be made of {basic}, as the target's is")),
    }
}

/// Updates plain data in the segment, or returns `None` for the general way to do it or refuse it.
/// `operand` and `old` have been checked to be null, or memory of the target's count and type.
#[inline(never)]
fn update_mapped(
    update: Update,
    (operand, old): (*const u8, *mut u8),
    at: Remote,
    window: &Window,
) -> Option<()> {
    let (address, len) = at.direct(window)?;
    let target = window.targets.get(at.rank as usize).filter(|it| it.shared.is_some())?;
    (operand.addr().abs_diff(old.addr()) >= len).then_some(())?;
    let run = Run { at: address.addr() - target.mapped.addr(), len };
    let shared = (!target.is_held_alone()).then_some(target);
    // SAFETY: the run is within the segment, and the buffers are the program's word, and apart.
    unsafe { window.update(update, shared, (target.mapped, &[run]), (operand, old)) };
    Some(())
}

#[inline(always)]
fn combine(
    mpi: &Engine,
    (origin, result): (Region, Option<Region>),
    at: Remote,
    op: BuiltIn,
    window: &Window,
) -> Result<()> {
    if let Some(basic) = at.datatype.basic()
        && (op == BuiltIn::NoOp || is_like(mpi, origin, at))
        && result.is_none_or(|result| is_like(mpi, result, at))
        && let Ok(update) = checked_update(op, basic)
    {
        let buffers = (origin.address.cast_const(), result.map_or(null_mut(), |it| it.address));
        if update_mapped(update, buffers, at, window).is_some() {
            return Ok(());
        }
    }
    out_of_line(move || combine_any(mpi, (origin, result), at, op, window))
}

fn combine_any(
    mpi: &Engine,
    (origin, result): (Region, Option<Region>),
    at: Remote,
    op: BuiltIn,
    window: &Window,
) -> Result<()> {
    let place = at.check(mpi, window)?;
    let basic = place.as_ref().filter(|it| it.len > 0).and_then(|it| it.datatype.uniform());
    let operand = (op != BuiltIn::NoOp).then(|| alike(mpi, origin, basic)).transpose()?;
    let result = result.map(|result| alike(mpi, result, basic)).transpose()?;
    let Some(place) = place else { return Ok(()) };
    let len = operand.as_ref().map_or(place.len, |operand| operand.buffer.len);
    require_room(len, "origin", place.len, "target")?;
    if let Some(result) = &result {
        require_room(place.len, "target", len, "origin")?;
        require_room(place.len, "target", result.buffer.len, "result")?;
    }
    if len == 0 {
        return Ok(());
    }
    let basic = basic
        .ok_or_else(|| fail!(ERR_TYPE, "target_datatype must be made of one predefined type"))?;
    let on_devices = [&operand, &result].map(|it| it.as_ref()?.if_on_device());
    perform(window, (&place, len), checked_update(op, basic)?, operand.map(Load::Lent), result);
    settle(on_devices)
}

/// Updates the first `len` bytes of `place`, which `result` has room for.
fn perform(
    window: &Window,
    (place, len): (&Destination, usize),
    update: Update,
    operand: Option<Load>,
    mut result: Option<Data>,
) {
    let (fetches, alone) = (result.is_some(), place.target.is_held_alone());
    if place.target.shared.is_none() {
        result.iter_mut().for_each(|result| result.buffer.len = len);
        let verb = Verb::Update { update, fetches, alone };
        return window.access_remotely((place, len), verb, operand, result);
    }
    let operand = operand.as_ref().map_or([].as_slice().into(), Load::source);
    assert_eq!(operand.len(), update.operand_len(len));
    let (shared, base) = ((!alone).then_some(place.target), place.target.mapped);
    place.for_each_piece(len, update.basic.size(), |piece, runs| {
        let given = operand.slice(update.operand_len(piece.start), update.operand_len(piece.len()));
        let packed = if given.address().is_none() { given.to_vec() } else { Vec::new() };
        let first = given.address().map_or(packed.as_ptr(), <*mut u8>::cast_const);
        // SAFETY: the place was checked, and the operand is as long as the piece calls for.
        let old = unsafe { window.update_fetching(update, shared, (base, runs), first, fetches) };
        if let Some((result, old)) = result.as_ref().zip(old) {
            result.target().slice(piece.start, piece.len()).write(&old);
        }
    });
}

#[inline(always)]
pub fn accumulate(
    mpi: &Engine,
    origin: Region,
    at: Remote,
    op: &Op,
    window: &Window,
) -> Result<()> {
    match predefined(op)? {
        BuiltIn::NoOp => Err(fail!(ERR_OP, "op is MPI_NO_OP, which is for the calls that fetch")),
        op => combine(mpi, (origin, None), at, op, window),
    }
}

#[inline(always)]
pub fn get_accumulate(
    mpi: &Engine,
    origin: Region,
    result: Region,
    at: Remote,
    op: &Op,
    window: &Window,
) -> Result<()> {
    combine(mpi, (origin, Some(result)), at, predefined(op)?, window)
}

/// One element at `address`. `names` are those of the address and the datatype.
fn element(
    (address, datatype): (*mut u8, Handle<Type>),
    names: &'static [&'static str; 2],
    window: &Window,
) -> Region {
    let names = Names { all: names, address: 0, count: 1, datatype: 1 };
    Region { address, count: 1, datatype, names, subject: Subject::Window(window.handle) }
}

#[inline(always)]
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
#[expect(clippy::not_unsafe_ptr_arg_deref, reason = "the bindings pass the program's buffers")]
pub fn fetch_and_op(
    mpi: &Engine,
    origin: *mut u8,
    result: *mut u8,
    datatype: &Type,
    rank: i32,
    displacement: i64,
    op: &Op,
    window: &Window,
) -> Result<()> {
    let (op, datatype) = (predefined(op)?, datatype.handle);
    let at = Remote { rank, displacement, count: 1, datatype };
    if let Some(((address, _), basic)) = at.direct(window).zip(datatype.basic()) {
        let update = checked_update(op, basic)?;
        let has_buffers = is_memory(mpi, result) && (is_memory(mpi, origin) || op == BuiltIn::NoOp);
        if has_buffers && update.suits_cpu(address) && window.targets[rank as usize].is_lockless() {
            // SAFETY: the element is within the segment, and the buffers are the program's word.
            unsafe { update.apply_atomically(address, origin, result) };
            return Ok(());
        }
    }
    out_of_line(move || {
        let origin = element((origin, datatype), &["origin_addr", "datatype"], window);
        let result = element((result, datatype), &["result_addr", "datatype"], window);
        combine(mpi, (origin, Some(result)), at, op, window)
    })
}

#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
#[expect(clippy::not_unsafe_ptr_arg_deref, reason = "the bindings pass the program's buffers")]
pub fn compare_and_swap(
    mpi: &Engine,
    origin: *mut u8,
    compare: *mut u8,
    result: *mut u8,
    datatype: &Type,
    rank: i32,
    displacement: i64,
    window: &Window,
) -> Result<()> {
    let is_comparable = |&basic: &Basic| {
        let is_integral = BuiltIn::Band.on(basic).is_ok() || BuiltIn::Land.on(basic).is_ok();
        (is_integral || basic.size() == 1) && basic.size() == datatype.inner.size()
    };
    let basic = datatype.inner.uniform().filter(is_comparable).ok_or_else(|| {
        fail!(ERR_TYPE, "datatype must be a predefined integer, logical or byte type")
    })?;
    let (datatype, update) = (datatype.handle, Update { op: None, basic });
    let at = Remote { rank, displacement, count: 1, datatype };
    let (mut both, size) = ([0_u8; 16], basic.size());
    if 2 * size <= both.len() && [origin, compare, result].into_iter().all(|it| is_memory(mpi, it))
    {
        // SAFETY: the buffers are the program's word, and there is room for two elements.
        unsafe {
            both.as_mut_ptr().copy_from_nonoverlapping(origin, size);
            both.as_mut_ptr().add(size).copy_from_nonoverlapping(compare, size);
        }
        if update_mapped(update, (both.as_ptr(), result), at, window).is_some() {
            return Ok(());
        }
    }
    let origin = element((origin, datatype), &["origin_addr", "datatype"], window).check(mpi)?;
    let compare = element((compare, datatype), &["compare_addr", "datatype"], window).check(mpi)?;
    let result = element((result, datatype), &["result_addr", "datatype"], window).check(mpi)?;
    let Some(place) = at.check(mpi, window)? else { return Ok(()) };
    let (operand, on_device) =
        ([origin.copy(mpi)?, compare.copy(mpi)?].concat(), result.if_on_device());
    perform(window, (&place, place.len), update, Some(Load::Own(operand)), Some(result));
    settle([on_device])
}

/// A request that is complete when the buffers of `access` are free again.
fn with_request(
    mpi: &Engine,
    at: Remote,
    window: &Window,
    access: impl FnOnce() -> Result<()>,
) -> Result<Handle<Request>> {
    let link = window.targets.get(at.rank as usize).map(|target| &target.link);
    let marked = link.map(|link| (link, link.issued()));
    access()?;
    link.inspect(|_| window.send_gathered(at.rank, false));
    match marked.filter(|&(link, mark)| link.issued() != mark) {
        Some((link, mark)) => {
            window.send_held_accesses(at.rank);
            request::spawn(mpi, None, link.done_since(mark, window.comm.clone()))
        }
        None => {
            window.progress_now_and_then();
            // A get from mapped memory is a load, which later ones must not pass.
            fence(Acquire);
            Ok(SENT)
        }
    }
}

pub fn rput(mpi: &Engine, origin: Region, at: Remote, window: &Window) -> Result<Handle<Request>> {
    with_request(mpi, at, window, || put(mpi, origin, at, window))
}

pub fn rget(mpi: &Engine, origin: Region, at: Remote, window: &Window) -> Result<Handle<Request>> {
    with_request(mpi, at, window, || get(mpi, origin, at, window))
}

pub fn raccumulate(
    mpi: &Engine,
    origin: Region,
    at: Remote,
    op: &Op,
    window: &Window,
) -> Result<Handle<Request>> {
    with_request(mpi, at, window, || accumulate(mpi, origin, at, op, window))
}

pub fn rget_accumulate(
    mpi: &Engine,
    origin: Region,
    result: Region,
    at: Remote,
    op: &Op,
    window: &Window,
) -> Result<Handle<Request>> {
    with_request(mpi, at, window, || get_accumulate(mpi, origin, result, at, op, window))
}
