//! Windows in a GPU's memory. No rank maps one, so its server makes every access, through the host.

use super::Window;
use super::command::Verb;
use super::place::Run;
use crate::datatype::Data;
use crate::{Error, Result, device};
use tutti_abi::raw;
use tutti_datatype::{Basic, Datatype, Op};
use tutti_device::{Place, Way};

impl Window {
    /// `None` if all of `runs`, which it exposes, are the host's memory.
    #[inline]
    pub(super) fn place_of(&self, runs: &[Run]) -> Option<Place> {
        self.attached.borrow().place_of(self.facts.base.addr(), runs)
    }

    /// The data of a run that it exposes, at `place` if it has one.
    pub(super) fn data_of(&self, run: Run, place: Option<Place>) -> Data {
        // SAFETY: the program keeps what it exposes valid during an epoch.
        unsafe {
            let buffer = *run.within(self.facts.base).raw();
            match place {
                Some(place) => device::stage(place, buffer, &Datatype::predefined(Basic::Byte)),
                None => Data { buffer, stride: 0, datatype: None },
            }
        }
    }

    /// Makes a put, get or update of runs that it exposes, and returns what they were if it fetches.
    pub(super) fn access_on_device(
        &self,
        place: &Place,
        (verb, runs): (Verb, &[Run]),
        operand: &[u8],
    ) -> Result<Option<Vec<u8>>> {
        let base = self.facts.base;
        // SAFETY: the runs are exposed, and the origin has sent the operand that they call for.
        unsafe {
            let on_device =
                |run: &Run| raw::Run { address: run.within(base).raw().base, len: run.len };
            let (runs, len) =
                (Vec::from_iter(runs.iter().map(on_device)), runs.iter().map(|it| it.len).sum());
            let copy =
                |bytes: &mut [u8], way| place.copy(&runs, bytes, way).map_err(device::failure);
            if let Verb::Put = verb {
                return copy(&mut operand.to_vec(), Way::Unpack).map(|()| None);
            }
            let mut old = vec![0; len];
            copy(&mut old, Way::Pack)?;
            if let Verb::Update { update, .. } = verb
                && update.op != Some(Op::NoOp)
            {
                let mut new = old.clone();
                let bytes = (operand.as_ptr(), std::ptr::null_mut());
                update.apply_to_runs(new.as_mut_ptr(), &[Run { at: 0, len }], bytes);
                copy(&mut new, Way::Unpack)?;
            }
            Ok(verb.fetches().then_some(old))
        }
    }

    /// Keeps the first failure for the next synchronization.
    pub(super) fn note_fault(&self, error: Error) {
        self.fault.set(self.fault.take().or(Some(error)));
    }
}
