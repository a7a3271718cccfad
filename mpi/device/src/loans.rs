//! Copies from device to device, between the processes of a host.
//!
//! A sender packs into device memory that Tutti owns, and the receiver unpacks from there. That memory is
//! never freed, so no handle goes stale, and it does not matter how the program's own was allocated.

use crate::Device;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::LazyLock;
use tutti_abi::Loan;
use tutti_abi::accelerator::{Exported, IpcHandle};

/// The memory is divided into so many units, of which one loan takes at most [`MOST_UNITS`].
const UNITS: usize = u64::BITS as usize;
const MOST_UNITS: usize = 8;
/// Of a unit, for kernels that copy whole words.
const ALIGNMENT: usize = 256;
/// Only processes that come and go could outnumber these.
const MOST_IMPORTS: usize = 256;

/// A process cannot import its own memory, and knows it by this.
static THIS_PROCESS: LazyLock<u64> = LazyLock::new(tutti_core::random_word);

pub(crate) struct Lender {
    memory: Exported,
    unit: usize,
    /// A bit for each unit.
    lent: Mutex<u64>,
}

/// Least recently used first. The address is absent where the driver has refused.
pub(crate) type Imports = VecDeque<(IpcHandle, Option<*mut u8>)>;

/// [`Loan::place`].
struct Whereabouts {
    handle: IpcHandle,
    process: u64,
    /// Of the memory, in that process.
    address: u64,
    offset: u64,
}

impl Whereabouts {
    fn of(loan: Loan) -> Self {
        let [handle @ .., process, address, offset] = loan.place;
        Self { handle: IpcHandle(handle), process, address, offset }
    }

    fn words(self) -> [u64; 11] {
        let [a, b, c, d, e, f, g, h] = self.handle.0;
        [a, b, c, d, e, f, g, h, self.process, self.address, self.offset]
    }
}

impl Lender {
    fn mask(&self, len: usize) -> u64 {
        (1 << len.div_ceil(self.unit)) - 1
    }
}

impl Device {
    fn lender(&self) -> Option<&Lender> {
        let unit = self.settings.ipc_bytes / UNITS / ALIGNMENT * ALIGNMENT;
        // SAFETY: the context is the component's.
        let export = || unsafe { self.driver.export(self.context, unit * UNITS) }.ok();
        let make = || Some(Lender { memory: (unit > 0).then(export)??, unit, lent: 0.into() });
        self.lender.get_or_init(make).as_ref()
    }

    /// Room for the first of `len` bytes, and its address.
    pub(crate) fn lend(&self, len: usize) -> Option<(Loan, *mut u8)> {
        let lender = self.lender().filter(|_| len > 0)?;
        let (len, mut lent) = (len.min(MOST_UNITS * lender.unit), lender.lent.lock());
        let mask = lender.mask(len);
        let first = (0..=mask.leading_zeros()).find(|first| *lent & mask << first == 0)?;
        *lent |= mask << first;
        let (Exported { address, handle }, offset) = (lender.memory, first as usize * lender.unit);
        let (process, start) = (*THIS_PROCESS, address.expose_provenance() as u64);
        let place = Whereabouts { handle, process, address: start, offset: offset as u64 }.words();
        Some((Loan { len: len as u64, place }, address.wrapping_add(offset)))
    }

    pub(crate) fn reclaim(&self, loan: Loan) {
        let lender = self.lender().expect("it has made the loan");
        let first = Whereabouts::of(loan).offset as usize / lender.unit;
        *lender.lent.lock() &= !(lender.mask(loan.len as usize) << first);
    }

    /// Calls `copy` with the address of any process's loan, unless that is out of reach.
    pub(crate) fn with_loan<T>(&self, loan: Loan, copy: impl FnOnce(*mut u8) -> T) -> Option<T> {
        let Whereabouts { handle, process, address, offset } = Whereabouts::of(loan);
        if process == *THIS_PROCESS {
            return Some(copy(std::ptr::with_exposed_provenance_mut((address + offset) as usize)));
        }
        // Held during the copy, so that no other thread closes the memory.
        let mut imports = self.imports.lock();
        let known = imports.iter().rposition(|it| it.0 == handle).and_then(|at| imports.remove(at));
        // SAFETY: the context is the component's, and no copy uses what is closed.
        let (_, start) = known.unwrap_or_else(|| unsafe {
            if imports.len() == MOST_IMPORTS
                && let Some((_, Some(oldest))) = imports.pop_front()
            {
                _ = self.driver.close_import(self.context, oldest);
            }
            (handle, self.driver.import(self.context, handle).ok())
        });
        imports.push_back((handle, start));
        start.map(|start| copy(start.wrapping_add(offset as usize)))
    }
}
