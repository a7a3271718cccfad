//! The queue under loom, which tries the orders that the memory model allows: `make loom`.

use super::*;

/// Few enough that the queue wraps, and a slot is handed back and used again.
const GEOMETRY: Geometry = Geometry { slots: 2, ring_bytes: 0x100 };

/// It is never freed, as loom's threads cannot borrow.
fn queue() -> Queue {
    let layout = std::alloc::Layout::from_size_align(GEOMETRY.footprint(), 128).unwrap();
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
        let queue = queue();
        let start = |(seat, &attempts): (u16, &u64)| {
            loom::thread::spawn(move || {
                let mut writer = Writer::new(queue, seat, Duration::ZERO);
                (0..attempts)
                    .fold(0, |sent, _| sent + u64::from(write(&mut writer, Header(sent, 7))))
            })
        };
        let writers: Vec<_> = (0..).zip(attempts).map(start).collect();
        let (mut reader, mut received) = (Reader::new(queue), vec![0; attempts.len()]);
        let mut drain = || {
            while reader.has_entry() {
                reader.read(|seat, entry| {
                    let next = &mut received[usize::from(seat)];
                    assert!(
                        matches!(entry, Entry::Message(Header(number, 7), _) if number == *next)
                    );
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
        writer.write_short(header, &[]) || writer.write_alone(header, [][..].into(), || None)
    });
}

#[test]
fn writers_that_claim_slots() {
    check(&[2, 1], |writer, header| writer.write_sharing(header, [][..].into(), None));
}

#[test]
fn writers_that_take_turns() {
    check(&[2, 1], |writer, header| writer.write_sharing(header, [][..].into(), Some(&[])));
}
