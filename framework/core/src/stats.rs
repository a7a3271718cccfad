//! `mpiexec --stats`: the components' counters, summed over the job by one reduction.

use crate::counters::Counters;
use crate::team::Team;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::slice;
use tutti_abi::raw::{Blocks, Buffer, Collective, RawCall, Reduction};
use tutti_abi::{CounterKind, Outcome};
use tutti_sync::lock;

/// Room for about 500 counters that are not zero.
const ROOM: usize = 24 << 10;

#[derive(Default, Serialize, Deserialize)]
struct Summary {
    /// By name.
    figures: BTreeMap<String, Figures>,
    is_cut: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Figures {
    sum: u64,
    highest: u64,
    is_peak: bool,
}

impl Summary {
    fn read(bytes: &[u8]) -> Self {
        postcard::from_bytes(bytes).unwrap_or_default()
    }

    fn write(mut self, room: &mut [u8]) {
        while postcard::to_slice(&self, room).is_err() {
            self.is_cut = self.figures.pop_last().is_some();
        }
    }

    fn add(mut self, other: Self) -> Self {
        for (name, Figures { sum, highest, is_peak }) in other.figures {
            let own = self.figures.entry(name).or_default();
            *own = Figures {
                sum: own.sum.wrapping_add(sum),
                highest: own.highest.max(highest),
                is_peak,
            };
        }
        Self { is_cut: self.is_cut || other.is_cut, ..self }
    }
}

static ADDITION: Reduction = {
    unsafe extern "C" fn combine(
        _: *const Reduction,
        left: *const u8,
        right: *const u8,
        out: *mut u8,
        len: usize,
    ) {
        if len == ROOM {
            // SAFETY: all three have `len` bytes, and both operands are read before `out` is written.
            unsafe {
                let [left, right] =
                    [left, right].map(|it| Summary::read(slice::from_raw_parts(it, len)));
                left.add(right).write(slice::from_raw_parts_mut(out, len));
            }
        }
    }
    Reduction {
        combine,
        element_bytes: ROOM,
        commutative: true,
        user_defined: false,
        reserved: [0; 2],
    }
};

/// Collective over `world`. Only rank 0 gets the figures.
pub fn table(counters: &Counters, world: &Team, ranks: u32) -> Result<String, Outcome> {
    let figures = counters.all().into_iter().filter_map(|it| {
        let (value, is_peak) = (it.value(&lock::enter()), it.kind == CounterKind::PEAK);
        (value > 0).then(|| (it.name.clone(), Figures { sum: value, highest: value, is_peak }))
    });
    let (mut own, mut all) = (vec![0; ROOM], vec![0; ROOM]);
    Summary { figures: figures.collect(), is_cut: false }.write(&mut own);
    let block = |bytes: &mut [u8]| Blocks::one(Buffer::contiguous(bytes.as_mut_ptr(), ROOM));
    let call = RawCall::new(Collective::REDUCE, block(&mut own), block(&mut all));
    // SAFETY: both blocks outlive the call.
    unsafe { world.run(&mut RawCall { reduction: &ADDITION, ..call }) }.into_result()?;
    Ok(tabulate(Summary::read(&all), ranks))
}

fn tabulate(summary: Summary, ranks: u32) -> String {
    let mut table = format!("tutti: counters of {ranks} ranks, those at zero left out\n");
    let _ = writeln!(table, "  {:<44}{:>16}{:>16}", "", "job", "highest rank");
    for (name, Figures { sum, highest, is_peak }) in summary.figures {
        let job = if is_peak { highest } else { sum };
        let _ = writeln!(table, "  {name:<44}{job:>16}{highest:>16}");
    }
    table + if summary.is_cut { "  and more, for which there was no room\n" } else { "" }
}
