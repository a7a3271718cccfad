//! The raw table of a [`Pmi`].

use super::Pmi;
use crate::boundary::{self, answer};
use crate::raw::*;
use abi_stable::std_types::{ROption, RSlice, RStr, RVec};
use std::os::fd::IntoRawFd;

/// The raw table through which the core calls `P`.
pub fn table<P: Pmi>() -> PmiTable {
    PmiTable {
        open: open::<P>,
        job: job::<P>,
        host_of: host_of::<P>,
        local_ranks: local_ranks::<P>,
        host_memory: host_memory::<P>,
        put: put::<P>,
        fence: fence::<P>,
        get: get::<P>,
        abort: abort::<P>,
        close: close::<P>,
        deaths: deaths::<P>,
        pause: pause::<P>,
    }
}

boundary::entries! {
    fn open<P: Pmi>(host: HostHandle) -> Answer<Instance> {
        boundary::open(host, P::open)
    }

    fn job<P: Pmi>(pmi: Instance) -> Job {
        pmi.get::<P>().job()
    }

    fn host_of<P: Pmi>(pmi: Instance, rank: u32) -> u32 {
        pmi.get_mut::<P>().host_of(rank)
    }

    fn local_ranks<P: Pmi>(pmi: Instance) -> RVec<u32> {
        pmi.get_mut::<P>().local_ranks().into()
    }

    fn host_memory<P: Pmi>(pmi: Instance) -> ROption<i32> {
        pmi.get_mut::<P>().host_memory().map(IntoRawFd::into_raw_fd).into()
    }

    fn put<P: Pmi>(pmi: Instance, key: RStr<'_>, value: RSlice<'_, u8>) -> Answer<()> {
        answer(pmi.get_mut::<P>().put(&key, &value))
    }

    fn fence<P: Pmi>(pmi: Instance) -> Answer<()> {
        answer(pmi.get_mut::<P>().fence())
    }

    fn get<P: Pmi>(pmi: Instance, rank: u32, key: RStr<'_>) -> Answer<RVec<u8>> {
        answer(pmi.get_mut::<P>().get(rank, &key).map(Into::into))
    }

    fn abort<P: Pmi>(pmi: Instance, status: i32, message: RStr<'_>) {
        pmi.get_mut::<P>().abort(status, &message)
    }

    fn deaths<P: Pmi>(pmi: Instance) -> Answer<i32> {
        answer(pmi.get_mut::<P>().deaths().map(IntoRawFd::into_raw_fd))
    }

    fn pause<P: Pmi>(pmi: Instance, paused: bool) -> Answer<()> {
        answer(pmi.get_mut::<P>().pause(paused))
    }

    fn close<P: Pmi>(pmi: Instance) -> Answer<()> {
        answer(pmi.into_inner::<P>().close())
    }
}
