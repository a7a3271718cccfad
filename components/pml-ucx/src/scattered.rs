//! One UCX datatype for every layout. UCX is given the address of a [`Buffer`] in place of the
//! data, and asks for a piece at a time, so no message is packed whole.

use tutti_abi::raw::Buffer;
use tutti_abi::{Source, Target};
use ucx_sys::{GenericOps, Handle, Status, UCS_OK};

pub const OPS: GenericOps = GenericOps {
    start_pack: Some(start),
    start_unpack: Some(start),
    packed_size: Some(packed_size),
    pack: Some(pack),
    unpack: Some(unpack),
    finish: Some(finish),
};

extern "C" fn start(_context: Handle, buffer: Handle, _count: usize) -> Handle {
    buffer
}

extern "C" fn finish(_buffer: Handle) {}

unsafe extern "C" fn packed_size(buffer: Handle) -> usize {
    // SAFETY: it is the buffer of a pending request.
    unsafe { (*buffer.cast::<Buffer>()).len }
}

unsafe extern "C" fn pack(buffer: Handle, offset: usize, to: *mut u8, room: usize) -> usize {
    // SAFETY: it is the buffer of a pending send, and UCX has `room` bytes at `to`.
    unsafe {
        let data = Source::from_raw(*buffer.cast());
        let len = room.min(data.len() - offset);
        data.slice(offset, len).pack_to(to);
        len
    }
}

unsafe extern "C" fn unpack(buffer: Handle, offset: usize, from: *const u8, len: usize) -> Status {
    // SAFETY: it is the buffer of a pending receive, and UCX has `len` bytes at `from`.
    unsafe {
        let room = Target::from_raw(*buffer.cast());
        let offset = offset.min(room.len());
        room.slice(offset, len.min(room.len() - offset)).unpack_from(from);
    }
    UCS_OK
}
