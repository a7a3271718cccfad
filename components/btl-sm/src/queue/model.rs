//! The queue under loom, which tries the orders that the memory model allows: `make loom`.

use super::*;
use std::cell::RefCell;
use std::collections::HashMap;

thread_local! {
    /// Stands for each cache line that has held a payload. Loom's threads are all this one.
    static LINES: RefCell<HashMap<usize, cell::UnsafeCell<()>>> = RefCell::default();
}

pub fn note_use(place: *const u8, len: usize, is_write: bool) {
    for line in (place.addr()..place.addr() + len).step_by(LINE as usize) {
        LINES.with_borrow_mut(|lines| {
            let line = lines.entry(line).or_insert_with(|| cell::UnsafeCell::new(()));
            if is_write { line.with_mut(|_| ()) } else { line.with(|_| ()) }
        });
    }
}

/// Short ones and ones for the ring, with which that wraps by the third.
fn payload(Header(number, _): Header) -> Vec<u8> {
    vec![number as u8 + 1; [60, 8, 64, 41][number as usize % 4]]
}

/// Few enough that the queue wraps, and a slot is handed back and used again.
const GEOMETRY: Geometry = Geometry { slots: 2, ring_bytes: 0x80 };

/// It is never freed, as loom's threads cannot borrow.
fn queue() -> Queue {
    let layout =
        std::alloc::Layout::from_size_align(GEOMETRY.footprint(), align_of::<Word>()).unwrap();
    // SAFETY: the memory is fresh and aligned, and each of loom's objects is made in its place.
    unsafe {
        let queue = Queue::at(std::alloc::alloc_zeroed(layout), GEOMETRY);
        let word = || Word(AtomicU64::new(0));
        queue.base.cast::<Control>().write(Control {
            released: word(),
            claimed: word(),
            turn: word(),
        });
        for number in 0..GEOMETRY.slots {
            let header = Plain(cell::UnsafeCell::new(Header(0, 0)));
            queue.slot(number).write(Slot { label: AtomicU64::new(0), header, payload: [0; _] });
        }
        queue
    }
}

/// Each attempt is made once or twice and may find no room, so that no thread spins.
fn check(attempts: &'static [u64], write: fn(&mut Writer, Header) -> bool) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        LINES.take();
        let queue = queue();
        let start = |(local_rank, &attempts): (u16, &u64)| {
            loom::thread::spawn(move || {
                let mut writer = Writer::new(queue, local_rank, Duration::ZERO);
                (0..attempts)
                    .fold(0, |sent, _| sent + u64::from(write(&mut writer, Header(sent, 7))))
            })
        };
        let writers: Vec<_> = (0..).zip(attempts).map(start).collect();
        let (mut reader, mut received) = (Reader::new(queue), vec![0; attempts.len()]);
        let mut drain = || {
            while reader.has_entry() {
                reader.read(|local_rank, entry| {
                    let next = &mut received[usize::from(local_rank)];
                    let Entry::Message(header, bytes) = entry else { panic!("it is no message") };
                    assert_eq!((header.0, header.1, bytes), (*next, 7, &payload(header)[..]));
                    *next += 1;
                });
            }
        };
        drain();
        let sent: Vec<_> = writers.into_iter().map(|writer| writer.join().unwrap()).collect();
        drain();
        assert!(received == sent && sent.iter().sum::<u64>() > 0);
    });
}

#[test]
fn one_writer() {
    check(&[4], |writer, header| {
        let bytes = payload(header);
        writer.write_short(header, &bytes, false)
            || writer.write_alone(header, bytes[..].into(), || None)
    });
}

#[test]
fn writers_that_claim_slots() {
    check(&[2, 1], |writer, header| writer.write_sharing(header, payload(header)[..].into(), None));
}

#[test]
fn writers_that_take_turns() {
    check(&[2, 1], |writer, header| {
        writer.write_sharing(header, payload(header)[..].into(), Some(&[]))
    });
}
