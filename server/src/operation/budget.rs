//! Bounds the memory that paged searches, sorts and transactions hold, over all connections of the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Failure, Result};
use crate::protocol::ResultCode;

const TOTAL_BYTES: usize = 1 << 30;
/// Keeps one connection from shutting out all others.
const CONNECTION_BYTES: usize = TOTAL_BYTES / 4;
/// Leases grow by this much, so it also bounds their number.
const STEP_BYTES: usize = 64 << 10;

static LEASED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// What one connection's leases hold together.
#[derive(Clone, Default)]
pub(super) struct Account(Arc<AtomicUsize>);

impl Account {
    pub fn lease(&self) -> Lease {
        Lease { account: self.clone(), bytes: 0 }
    }
}

/// A share of the budget, given back when dropped.
pub(super) struct Lease {
    account: Account,
    bytes: usize,
}

impl Lease {
    /// Grows the share to at least `bytes`.
    pub fn cover(&mut self, bytes: usize) -> Result<()> {
        if bytes <= self.bytes {
            return Ok(());
        }
        let more = bytes.next_multiple_of(STEP_BYTES) - self.bytes;
        let take = |held: &AtomicUsize, limit| {
            let within = |held| Some(held + more).filter(|&total| total <= limit);
            held.try_update(Ordering::Relaxed, Ordering::Relaxed, within).is_ok()
        };
        if !take(&self.account.0, CONNECTION_BYTES) {
            let text = "this connection would hold too much memory; \
                        narrow the search, finish its other paged searches, or split the transaction";
            return Err(Failure::new(ResultCode::ADMIN_LIMIT_EXCEEDED, text));
        }
        if !take(&LEASED_BYTES, TOTAL_BYTES) {
            self.account.0.fetch_sub(more, Ordering::Relaxed);
            let text = "too many paged searches, sorts and transactions are open; try again shortly";
            return Err(Failure::new(ResultCode::BUSY, text));
        }
        self.bytes += more;
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.account.0.fetch_sub(self.bytes, Ordering::Relaxed);
            LEASED_BYTES.fetch_sub(self.bytes, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_is_shared_and_comes_back() {
        let refusal = |account: &Account, bytes| account.lease().cover(bytes).unwrap_err().outcome().code;
        let (accounts, other): ([Account; 4], Account) = Default::default();
        assert_eq!(refusal(&other, CONNECTION_BYTES + 1), ResultCode::ADMIN_LIMIT_EXCEEDED);
        let mut leases = accounts.each_ref().map(Account::lease);
        leases[0].cover(CONNECTION_BYTES).unwrap();
        assert_eq!(refusal(&accounts[0], 1), ResultCode::ADMIN_LIMIT_EXCEEDED);
        other.lease().cover(1).unwrap();

        leases.iter_mut().for_each(|lease| lease.cover(CONNECTION_BYTES).unwrap());
        assert_eq!(refusal(&other, 1), ResultCode::BUSY);
        drop(leases);
        other.lease().cover(CONNECTION_BYTES).unwrap();
        accounts[0].lease().cover(CONNECTION_BYTES).unwrap();
    }
}
