//! When a slice of a search must give way.

use std::time::{Duration, Instant};

/// A slice ends once it has written this much.
pub const SLICE_BYTES: usize = 128 << 10;
/// Or once it has kept other connections waiting this long.
const SLICE_TIME: Duration = Duration::from_micros(250);
const STEPS_PER_CLOCK_READ: u32 = 16;

pub(super) struct Pace {
    pub started: Instant,
    full_bytes: usize,
    steps: u32,
}

impl Pace {
    pub fn begin(out: &[u8]) -> Self {
        Self { started: Instant::now(), full_bytes: out.len() + SLICE_BYTES, steps: 0 }
    }

    #[inline]
    pub fn is_full(&self, out: &[u8]) -> bool {
        out.len() >= self.full_bytes
    }

    #[inline]
    pub fn is_overdue(&self) -> bool {
        self.started.elapsed() >= SLICE_TIME
    }

    /// To be asked after each candidate.
    #[inline]
    pub fn is_spent(&mut self, out: &[u8]) -> bool {
        self.steps += 1;
        self.is_full(out) || self.steps.is_multiple_of(STEPS_PER_CLOCK_READ) && self.is_overdue()
    }
}

/// For work that cannot pause. If it is long, another thread serves the other connections meanwhile.
pub(super) fn aside<T>(is_long: bool, work: impl FnOnce() -> T) -> T {
    if is_long { tokio::task::block_in_place(work) } else { work() }
}
