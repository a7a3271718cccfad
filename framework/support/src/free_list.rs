//! Things that are dear to make, so are made in batches and used again.

#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub first: usize,
    pub step: usize,
    pub most: usize,
}

pub struct FreeList<T> {
    free: Vec<T>,
    made: usize,
    growth: Growth,
}

impl<T> FreeList<T> {
    pub fn new(growth: Growth) -> Self {
        Self { free: Vec::new(), made: 0, growth }
    }

    /// The one that was given back last, which is likeliest to be in the cache.
    #[inline]
    pub fn take(&mut self) -> Option<T> {
        self.free.pop()
    }

    /// As [`Self::take`], but adds a batch of blank ones if it must and may, and tells `made` how
    /// many that was.
    #[inline]
    pub fn take_or_make(&mut self, made: impl FnOnce(usize)) -> Option<T>
    where
        T: Default,
    {
        self.take().or_else(|| {
            let count = self.next_batch();
            made(count);
            self.add((0..count).map(|_| T::default()));
            self.take()
        })
    }

    /// Never allocates.
    #[inline]
    pub fn give_back(&mut self, item: T) {
        debug_assert!(self.free.len() < self.made);
        self.free.push(item);
    }

    /// How many to make when it is empty: none once it is at its limit.
    pub fn next_batch(&self) -> usize {
        let Growth { first, step, most } = self.growth;
        (if self.made == 0 { first } else { step }).min(most - self.made)
    }

    pub fn add(&mut self, batch: impl ExactSizeIterator<Item = T>) {
        self.made += batch.len();
        self.free.reserve(self.made - self.free.len());
        self.free.extend(batch);
    }

    /// Whether more than half are out.
    #[inline]
    pub fn is_low(&self) -> bool {
        2 * self.free.len() < self.made
    }
}
