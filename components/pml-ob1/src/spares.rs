//! Buffers for unexpected messages, kept by size so that a steady state allocates nothing.

use tutti_abi::Counter;

pub struct Spares {
    /// By the logarithm of their capacity.
    shelves: [Vec<Vec<u8>>; usize::BITS as usize],
    bytes: usize,
    most_bytes: usize,
    level: Counter,
    allocations: Counter,
}

impl Spares {
    pub fn new(most_bytes: usize, level: Counter, allocations: Counter) -> Self {
        Self {
            shelves: std::array::from_fn(|_| Vec::new()),
            bytes: 0,
            most_bytes,
            level,
            allocations,
        }
    }

    /// An empty buffer with room for `len` bytes. `None` if memory has run out.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<Vec<u8>> {
        let capacity = len.next_power_of_two();
        if let Some(buffer) = self.shelves[capacity.ilog2() as usize].pop() {
            self.bytes -= buffer.capacity();
            self.level.set(self.bytes);
            return Some(buffer);
        }
        self.allocations.add(1);
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(capacity).ok().map(|()| buffer)
    }

    #[inline]
    pub fn give_back(&mut self, mut buffer: Vec<u8>) {
        if self.bytes + buffer.capacity() <= self.most_bytes {
            self.bytes += buffer.capacity();
            self.level.set(self.bytes);
            buffer.clear();
            self.shelves[buffer.capacity().ilog2() as usize].push(buffer);
        }
    }
}
