use super::*;

const GEOMETRY: Geometry = Geometry { slots: 8, ring_bytes: 4096 };
const EACH: u64 = 70_000; // Enough for the stamp to wrap.
/// Just below the wrap of both counts.
const START: Position = Position { slot: u32::MAX - 100, byte: 0_u32.wrapping_sub(999 * LINE) };

fn payload(geometry: Geometry, local_rank: u16, number: u64) -> Vec<u8> {
    let most = geometry.max_payload() as u64;
    let len = [0, 1, 40, 41, 64, 400, 1000, most - 1, most][(number * 31 % 9) as usize];
    (0..len).map(|index| (index + number + u64::from(local_rank)) as u8).collect()
}

/// Makes an unused queue look as if all before `start` had been written and read.
fn skip_to(queue: Queue, start: Position) {
    for word in [&queue.control().released, &queue.control().claimed] {
        word.0.store(start.to_word(), Relaxed);
    }
}

fn arrive_whole_and_in_order(
    geometry: Geometry,
    writers: u16,
    write: fn(&mut Writer, Header, Source<'_>) -> bool,
) {
    let mut memory: Vec<_> =
        (0..geometry.footprint() / size_of::<Word>()).map(|_| Word(0.into())).collect();
    let address = memory.as_mut_ptr().expose_provenance();
    // SAFETY: the memory is aligned and zeroed, and outlives the threads.
    let queue = || unsafe { Queue::at(std::ptr::with_exposed_provenance_mut(address), geometry) };
    skip_to(queue(), START);
    std::thread::scope(|scope| {
        for local_rank in 0..writers {
            scope.spawn(move || {
                let mut writer = Writer::new(queue(), local_rank, Duration::ZERO);
                (writer.next, writer.released) = (START, START);
                for number in 0..EACH {
                    let bytes = payload(geometry, local_rank, number);
                    while !write(&mut writer, Header(number, 7), bytes.as_slice().into()) {
                        std::thread::yield_now();
                    }
                }
            });
        }
        let (mut reader, mut expected) =
            (Reader::starting_at(queue(), START), vec![0; writers.into()]);
        for _ in 0..EACH * u64::from(writers) {
            while !reader.has_entry() {
                std::thread::yield_now();
            }
            reader.read(|local_rank, entry| {
                let Entry::Message(header, bytes) = entry else { panic!("a notice") };
                let number = &mut expected[usize::from(local_rank)];
                assert_eq!(
                    (header, bytes),
                    (Header(*number, 7), &*payload(geometry, local_rank, *number))
                );
                *number += 1;
            });
        }
    });
}

#[test]
fn from_one_writer() {
    arrive_whole_and_in_order(GEOMETRY, 1, |writer, header, data| {
        writer.write_alone(header, data, || None)
    });
}

#[test]
fn with_gaps_that_come_and_go_in_the_least_ring_that_can_spare_them() {
    arrive_whole_and_in_order(
        Geometry { slots: 8, ring_bytes: 16 << 10 },
        1,
        |writer, header, data| {
            assert!(writer.queue.can_spare_gaps());
            writer.spaced = header.0 % 50 < 40;
            writer.write_alone(header, data, || None)
        },
    );
}

#[test]
fn gaps_are_left_for_a_far_reader_that_is_close_behind() {
    let geometry = Geometry { slots: 64, ring_bytes: 128 << 10 };
    for (far_from, lag, is_spaced) in
        [(Duration::ZERO, 1, true), (Duration::ZERO, 60, false), (Duration::MAX, 1, false)]
    {
        let mut memory: Vec<_> =
            (0..geometry.footprint() / size_of::<Word>()).map(|_| Word(0.into())).collect();
        // SAFETY: the memory is aligned and zeroed, and outlives its use.
        let queue = unsafe { Queue::at(memory.as_mut_ptr().cast(), geometry) };
        let (mut writer, mut reader) = (Writer::new(queue, 0, far_from), Reader::new(queue));
        for number in 0..500 {
            let is_sent = writer.write_alone(Header(0, 0), [1; 600][..].into(), || None);
            if (number >= lag || !is_sent) && reader.has_entry() {
                reader.read(|_, _| ());
            }
        }
        assert_eq!(writer.spaced, is_spaced, "{far_from:?}, {lag} behind");
    }
}

#[test]
fn from_many_writers() {
    arrive_whole_and_in_order(GEOMETRY, 3, |writer, header, data| {
        writer.write_sharing(header, data, None)
    });
}

#[test]
fn from_writers_that_take_turns() {
    arrive_whole_and_in_order(GEOMETRY, 3, |it, header, data| {
        it.write_sharing(header, data, Some(&[]))
    });
}

#[test]
fn a_writer_that_dies_in_its_turn_holds_nobody_up() {
    for has_filled in [false, true] {
        let mut memory: Vec<_> =
            (0..GEOMETRY.footprint() / size_of::<Word>()).map(|_| Word(0.into())).collect();
        // SAFETY: the memory is aligned and zeroed, and outlives its use.
        let queue = unsafe { Queue::at(memory.as_mut_ptr().cast(), GEOMETRY) };
        let [mut victim, mut other] = [4, 5].map(|it| Writer::new(queue, it, Duration::ZERO));
        queue.control().turn.0.store(4 + 1, Relaxed);
        if has_filled {
            victim.write_alone(Header(0, 0), [4; 100][..].into(), || None);
        }
        assert!(!other.write_sharing(Header(0, 0), [5; 100][..].into(), Some(&[])));
        assert!(other.write_sharing(Header(0, 0), [5; 100][..].into(), Some(&[4])));
        let mut reader = Reader::new(queue);
        for expected in if has_filled { 4..6 } else { 5..6 } {
            let is_whole =
                |it: Entry<'_>| matches!(it, Entry::Message(_, bytes) if bytes == [expected; 100]);
            assert!(reader.read(|_, entry| is_whole(entry)));
        }
    }
}
