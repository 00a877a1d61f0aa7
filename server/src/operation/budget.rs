//! Bounds the memory that paged searches, sorts and transactions hold, over all connections of the process.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Failure, Result};
use crate::protocol::ResultCode;

const TOTAL_BYTES: usize = 1 << 30;
/// Keeps one operation from shutting out all others.
const EACH_BYTES: usize = TOTAL_BYTES / 4;
/// Leases grow by this much, so it also bounds their number.
const STEP_BYTES: usize = 64 << 10;

static LEASED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// A share of the budget, given back when dropped.
#[derive(Default)]
pub(super) struct Lease {
    bytes: usize,
}

impl Lease {
    /// Grows the share to at least `bytes`.
    pub fn cover(&mut self, bytes: usize) -> Result<()> {
        if bytes <= self.bytes {
            return Ok(());
        }
        if bytes > EACH_BYTES {
            let text = "this would hold too much memory; narrow the search, or split the transaction";
            return Err(Failure::new(ResultCode::ADMIN_LIMIT_EXCEEDED, text));
        }
        let more = bytes.next_multiple_of(STEP_BYTES) - self.bytes;
        let within = |leased| Some(leased + more).filter(|&total| total <= TOTAL_BYTES);
        LEASED_BYTES.try_update(Ordering::Relaxed, Ordering::Relaxed, within).map_err(|_| {
            Failure::new(
                ResultCode::BUSY,
                "too many paged searches, sorts and transactions are open; try again shortly",
            )
        })?;
        self.bytes += more;
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.bytes > 0 {
            LEASED_BYTES.fetch_sub(self.bytes, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_is_shared_and_comes_back() {
        assert!(Lease::default().cover(EACH_BYTES + 1).is_err());
        let mut leases: [Lease; 4] = Default::default();
        leases.iter_mut().for_each(|lease| lease.cover(EACH_BYTES).unwrap());
        assert_eq!(Lease::default().cover(1).unwrap_err().outcome().code, ResultCode::BUSY);
        drop(leases);
        Lease::default().cover(1).unwrap();
    }
}
