//! Bounds the memory that large messages, paged searches, sorts and transactions hold, over all connections.
//!
//! No account may hold more of the budget than it leaves free, so one takes half at most, however many connections it
//! opens. And each connection has a little outside the budget, so ordinary paging works whatever others hold.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::{Failure, Result};
use crate::access::Identity;
use crate::protocol::ResultCode;

const TOTAL_BYTES: usize = 1 << 30;
const CONNECTION_BYTES: usize = TOTAL_BYTES / 4;
/// What a connection holds outside the budget. It is less than its buffers may take.
const OWN_BYTES: usize = 256 << 10;
/// Leases grow by this much, so that few updates of a transaction or rows of a sort take the lock.
const STEP_BYTES: usize = 16 << 10;
/// What a decoded value takes, besides its bytes.
pub(super) const VALUE_BYTES: usize = 80;

static BUDGET: Mutex<Budget> = Mutex::new(Budget { free_bytes: TOTAL_BYTES, by_dn: BTreeMap::new() });

struct Budget {
    free_bytes: usize,
    by_dn: BTreeMap<String, usize>,
}

/// What one connection's leases hold together. Anonymous clients count as one account.
#[derive(Clone, Default)]
pub(super) struct Account(Arc<Holding>);

#[derive(Default)]
struct Holding {
    identity: Option<Arc<Identity>>,
    /// Changed only under the budget's lock.
    bytes: AtomicUsize,
}

impl Account {
    pub fn of(identity: &Arc<Identity>) -> Self {
        Self(Arc::new(Holding { identity: Some(identity.clone()), bytes: AtomicUsize::new(0) }))
    }

    pub fn lease(&self) -> Lease {
        Lease { account: self.clone(), bytes: 0 }
    }

    /// For a lease that goes from one size to another. Shrinking never fails.
    fn resize(&self, from_bytes: usize, to_bytes: usize) -> Result<()> {
        let mut budget = BUDGET.lock();
        let before = self.0.bytes.load(Relaxed);
        let after = before - from_bytes + to_bytes;
        if after > CONNECTION_BYTES {
            let text = "this connection would hold too much memory; \
                        narrow the search, finish its other paged searches, or split the request or transaction";
            return Err(Failure::new(ResultCode::ADMIN_LIMIT_EXCEEDED, text));
        }
        let (was_due, due) = (before.saturating_sub(OWN_BYTES), after.saturating_sub(OWN_BYTES));
        if due != was_due {
            budget.resize(self.0.identity.as_deref().map_or("", Identity::dn), was_due, due)?;
        }
        self.0.bytes.store(after, Relaxed);
        Ok(())
    }
}

impl Budget {
    fn resize(&mut self, dn: &str, from_bytes: usize, to_bytes: usize) -> Result<()> {
        let held = self.by_dn.get(dn).copied().unwrap_or(0) - from_bytes + to_bytes;
        let free = (self.free_bytes + from_bytes).checked_sub(to_bytes);
        self.free_bytes = free.filter(|&free| to_bytes < from_bytes || held <= free).ok_or_else(|| {
            let text = "this account has its share of the memory for large messages, paged searches, sorts and \
                        transactions; finish some, or try again shortly";
            Failure::new(ResultCode::BUSY, text)
        })?;
        match held {
            0 => self.by_dn.remove(dn),
            _ => self.by_dn.insert(dn.to_owned(), held),
        };
        Ok(())
    }
}

/// A share of the budget, given back when dropped.
pub struct Lease {
    account: Account,
    bytes: usize,
}

impl Lease {
    /// For a message and the values decoded from it. The charge stops at what a connection may hold, so that a raised
    /// `limits.message_size` can be used.
    pub fn cover_message(&mut self, bytes: usize, values: usize) -> Result<()> {
        self.cover((bytes + values * VALUE_BYTES).min(CONNECTION_BYTES - OWN_BYTES))
    }

    /// Grows the share to at least `bytes`.
    pub fn cover(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.bytes {
            let bytes = bytes.next_multiple_of(STEP_BYTES);
            self.account.resize(self.bytes, bytes)?;
            self.bytes = bytes;
        }
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let _ = self.account.resize(self.bytes, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn connection(uid: usize) -> Account {
        let dn = schema::Schema::builtin().parse_dn(format!("uid={uid}").as_bytes()).unwrap();
        Account::of(&Arc::new(Identity::User(dn)))
    }

    fn hold(account: &Account, bytes: usize) -> std::result::Result<Lease, ResultCode> {
        let mut lease = account.lease();
        lease.cover(bytes).map(|()| lease).map_err(|failure| failure.outcome().code)
    }

    #[test]
    fn the_budget_is_shared_fairly_and_comes_back() {
        let first = connection(0);
        let mut leases = vec![hold(&first, CONNECTION_BYTES).unwrap()];
        assert_eq!(hold(&first, 1).err(), Some(ResultCode::ADMIN_LIMIT_EXCEEDED));

        leases.extend([CONNECTION_BYTES, 3 * OWN_BYTES].map(|bytes| hold(&connection(0), bytes).unwrap()));
        assert_eq!(hold(&connection(0), OWN_BYTES + 1).err(), Some(ResultCode::BUSY));
        leases.push(hold(&connection(1), CONNECTION_BYTES).unwrap());

        leases.extend((2..30).filter_map(|uid| hold(&connection(uid), CONNECTION_BYTES >> (uid - 1)).ok()));
        assert_eq!(hold(&connection(30), 4 << 20).err(), Some(ResultCode::BUSY));
        hold(&connection(0), OWN_BYTES).unwrap();

        drop(leases);
        let budget = BUDGET.lock();
        assert!(budget.free_bytes == TOTAL_BYTES && budget.by_dn.is_empty());
    }
}
