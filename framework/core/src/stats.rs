//! `mpiexec --stats`: the components' counters, summed over the job.

use crate::counters::{Counter, Counters};
use crate::team::Team;
use std::collections::BTreeMap;
use std::fmt::Write;
use tutti_abi::raw::{Blocks, Buffer, Collective, RawCall};
use tutti_abi::{CounterKind, Outcome};
use tutti_sync::lock;

/// Collective over `world`, of `size` ranks. Rank 0 gets the table; the others, nothing.
pub fn table(
    counters: &Counters,
    world: &Team,
    is_root: bool,
    size: usize,
) -> Result<String, Outcome> {
    let line = |it: &Counter| format!("{} {} {}\n", it.name, it.kind.0, it.value(&lock::enter()));
    let own: String = counters.all().into_iter().map(line).collect();
    let all = gather(world, own.into_bytes(), if is_root { size } else { 0 })?;
    Ok(if is_root { tabulate(&String::from_utf8_lossy(&all), size) } else { String::new() })
}

/// Each rank's bytes, end to end, at rank 0, which alone gives the number of `senders`.
fn gather(world: &Team, mut own: Vec<u8>, senders: usize) -> Result<Vec<u8>, Outcome> {
    let run = |collective, send: Buffer, receive| {
        let mut call = RawCall::new(collective, Blocks::one(send), receive);
        // SAFETY: the buffers below are of the stated lengths, and outlive the call.
        unsafe { world.run(&mut call) }.into_result()
    };
    let word = |at: *mut usize| Buffer::contiguous(at.cast(), size_of::<usize>());
    let (mut len, mut lens) = (own.len(), vec![0; senders]);
    let each_len = Blocks::strided(word(lens.as_mut_ptr()), size_of::<usize>() as isize, senders);
    run(Collective::GATHER, word(&raw mut len), each_len)?;

    let mut all = vec![0; lens.iter().sum()];
    let mut next = all.as_mut_ptr();
    let place = |&len| {
        let start = next;
        next = next.wrapping_add(len);
        Buffer::contiguous(start, len)
    };
    let places: Vec<_> = lens.iter().map(place).collect();
    run(Collective::GATHERV, Buffer::contiguous(own.as_mut_ptr(), len), Blocks::listed(&places))?;
    Ok(all)
}

fn tabulate(lines: &str, ranks: usize) -> String {
    let mut figures = BTreeMap::<&str, (u64, u64)>::new();
    for line in lines.lines() {
        let fields: Vec<_> = line.split(' ').collect();
        let [name, kind, value] = fields[..] else { continue };
        let value = value.parse().unwrap_or(0);
        let (job, highest) = figures.entry(name).or_default();
        *highest = value.max(*highest);
        *job = if kind.parse() == Ok(CounterKind::PEAK.0) { *highest } else { *job + value };
    }
    let mut table = format!("tutti: counters of {ranks} ranks, those at zero left out\n");
    let _ = writeln!(table, "  {:<44}{:>16}{:>16}", "", "job", "highest rank");
    for (name, (job, highest)) in figures.into_iter().filter(|(_, (job, _))| *job > 0) {
        let _ = writeln!(table, "  {name:<44}{job:>16}{highest:>16}");
    }
    table
}
