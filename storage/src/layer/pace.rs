//! Slows writers evenly while LMDB is behind, instead of letting them run until they must stop for the rest of a flush.

use std::time::{Duration, Instant};

/// One write never waits longer here.
const MAX_PAUSE: Duration = Duration::from_millis(20);
/// How far an overlay may grow past its size while the one before it is still being flushed.
pub(super) const OVERSHOOT: f64 = 1.5;

#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// When the overlay that is being flushed was frozen.
    frozen_at: Option<Instant>,
    /// How long the last full one took.
    expected: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { frozen_at: None, expected: Duration::from_millis(200) }
    }
}

impl Pace {
    pub(super) fn freeze(&mut self) {
        self.frozen_at = Some(Instant::now());
    }

    pub(super) fn flushed(&mut self) {
        self.expected = self.frozen_at.take().map_or(self.expected, |at| at.elapsed());
    }

    /// What the next write should wait if this share of the active overlay is used.
    pub(super) fn pause(&self, used: f64) -> Duration {
        self.frozen_at.map_or(Duration::ZERO, |at| pause(used, at.elapsed(), self.expected))
    }
}

/// The overlay may fill along a curve that reaches its size when the flush should end, and never the overshoot.
fn pause(used: f64, elapsed: Duration, expected: Duration) -> Duration {
    let due = Duration::try_from_secs_f64(expected.as_secs_f64() * (OVERSHOOT - 1.0) * used / (OVERSHOOT - used));
    due.unwrap_or(Duration::MAX).saturating_sub(elapsed).min(MAX_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn writers_that_lmdb_keeps_up_with_never_wait() {
        assert!((0..100).all(|percent| pause(f64::from(percent) / 100.0, SECOND * percent / 100, SECOND).is_zero()));
    }

    #[test]
    fn a_flush_that_takes_ten_times_as_long_slows_writers_but_leaves_them_room() {
        let (mut elapsed, mut used) = (Duration::ZERO, 0.0);
        while elapsed < 10 * SECOND {
            elapsed += pause(used, elapsed, SECOND);
            used += 1.0 / 8000.0;
        }
        assert!((1.0..OVERSHOOT).contains(&used), "{used}");
        assert_eq!([OVERSHOOT, 9.0].map(|used| pause(used, SECOND, SECOND)), [MAX_PAUSE; 2]);
    }
}
