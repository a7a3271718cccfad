//! A fault to plant in the raw table of a new BCOL: a blocking broadcast leaves out its last byte.

use tutti_abi::raw::*;

fn sound() -> BcolTable {
    tutti_abi::bcol::table::<crate::Star>()
}

pub fn table() -> BcolTable {
    BcolTable { run, ..sound() }
}

unsafe extern "C" fn run(module: Instance, call: *const RawCall) -> Outcome {
    let mut call = unsafe { *call };
    if call.collective == Collective::BCAST {
        let whole = unsafe { call.receive.get(0) };
        call.receive = Blocks::one(Buffer { len: whole.len.saturating_sub(1), ..whole });
    }
    unsafe { (sound().run)(module, &call) }
}
