//! Credit flow control. Grants are running totals, so one may come late, twice or not at all.

/// Where totals start: just below the wrap of their low half, so that every busy link crosses it.
pub const FIRST_TOTAL: u64 = (1 << 32) - 100;

/// The sender's side: what it may still send.
pub struct Credit {
    granted: u64,
    spent: u64,
}

impl Default for Credit {
    fn default() -> Self {
        Self { granted: FIRST_TOTAL, spent: FIRST_TOTAL }
    }
}

impl Credit {
    #[inline]
    pub fn is_left(&self) -> bool {
        self.spent < self.granted
    }

    /// Uses one, and returns the total before it.
    #[inline]
    pub fn spend(&mut self) -> u64 {
        debug_assert!(self.is_left());
        self.spent += 1;
        self.spent - 1
    }

    #[inline]
    pub fn grant(&mut self, total: u64) {
        self.granted = self.granted.max(total);
    }

    /// As [`Self::grant`], given only the low half of the total.
    #[inline]
    pub fn grant_low(&mut self, low: u32) {
        self.granted += (low.wrapping_sub(self.granted as u32) as i32).max(0) as u64;
    }
}

/// Credits that their holder gets back by itself, such as the entries of a completion queue.
pub struct Budget {
    most: usize,
    taken: usize,
}

impl Budget {
    pub fn new(most: usize) -> Self {
        Self { most, taken: 0 }
    }

    #[inline]
    pub fn has(&self, count: usize) -> bool {
        count <= self.most - self.taken
    }

    #[inline]
    pub fn take(&mut self, count: usize) {
        debug_assert!(self.has(count));
        self.taken += count;
    }

    #[inline]
    pub fn give_back(&mut self, count: usize) {
        self.taken -= count;
    }

    #[inline]
    pub fn taken(&self) -> usize {
        self.taken
    }

    /// Whether one more would make it more than half.
    #[inline]
    pub fn is_low(&self) -> bool {
        2 * (self.taken + 1) > self.most
    }
}

/// The sizes of a [`Window`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WindowPlan {
    pub first: usize,
    pub most: usize,
    /// At full size, receives are posted again once this few are left.
    pub low_mark: usize,
    /// Credits that are worth a message of their own.
    pub batch: usize,
}

/// The receiver's side: receives that are posted, and how many of them the sender knows of.
pub struct Window {
    plan: WindowPlan,
    size: usize,
    low_mark: usize,
    posted: usize,
    granted: u64,
    told: u64,
}

impl Window {
    pub fn new(plan: WindowPlan) -> Self {
        let mut window =
            Self { plan, size: 0, low_mark: 0, posted: 0, granted: FIRST_TOTAL, told: FIRST_TOTAL };
        window.resize(plan.first);
        window
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn posted(&self) -> usize {
        self.posted
    }

    /// Doubles it. Returns whether it grew.
    pub fn grow(&mut self) -> bool {
        let before = self.size;
        self.resize(2 * before);
        self.size > before
    }

    /// Receives to post now.
    #[inline]
    pub fn shortfall(&self) -> usize {
        if self.posted <= self.low_mark { self.size - self.posted } else { 0 }
    }

    #[inline]
    pub fn note_posted(&mut self) {
        self.posted += 1;
        self.granted += 1;
    }

    #[inline]
    pub fn note_used(&mut self) {
        self.posted -= 1;
    }

    /// Receives that the sender has not been told of.
    #[inline]
    pub fn owed(&self) -> usize {
        (self.granted - self.told) as usize
    }

    /// Whether credit should go now, with no traffic to ride on. A sender that has run dry is owed
    /// all that is posted, so this holds for it whatever the batch.
    #[inline]
    pub fn is_owing(&self) -> bool {
        let owed = self.owed();
        owed > 0 && (owed >= self.plan.batch || 2 * owed >= self.posted)
    }

    /// The total to send, which counts as told from now on.
    #[inline]
    pub fn tell(&mut self) -> u64 {
        self.told = self.granted;
        self.told
    }

    fn resize(&mut self, size: usize) {
        self.size = size.clamp(1, self.plan.most);
        self.low_mark = self.plan.low_mark * self.size / self.plan.most;
    }
}
