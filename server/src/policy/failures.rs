//! What one node remembers of failed binds. It is in memory, so that a bind is no write, and bounded.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;
use replication::{Bytes, Uuid};

use super::Account;
use super::account::lock_holds;
use super::recent::Recent;
use crate::config::PasswordPolicy;

/// Enough for a user who mistypes.
const FREE_FAILURES: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_millis(50);
const MAX_DELAY: Duration = Duration::from_secs(1);
/// The pause after which a DN and address start afresh. A success cannot do that, as it would have to take the lock.
const FORGIVEN_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Failures {
    /// Only entries come in here, so made-up names cannot push a count out.
    tallies: Mutex<Recent<Uuid, Tally, 100_000>>,
    /// By a keyed hash of DN and address: how many failures, and the uptime at the last.
    streaks: Mutex<Recent<u64, (u32, Duration), 50_000>>,
    hasher: RandomState,
    decoy: Mutex<Option<Bytes>>,
}

struct Tally {
    guard: u64,
    count: usize,
    /// Until the lock is in the entry, which on a read-only node it never is.
    locked_unix_seconds: Option<i64>,
}

impl Failures {
    /// Counts a wrong password, and says whether this is the one that locks the account.
    pub fn count(&self, account: &Account, policy: &PasswordPolicy, now: i64) -> bool {
        let Some(max) = policy.max_failures else { return false };
        let (guard, mut tallies) = (account.guard(), self.tallies.lock());
        let count = match tallies.get(&account.uuid).filter(|tally| tally.guard == guard) {
            Some(Tally { locked_unix_seconds: Some(since), .. }) if lock_holds(policy, *since, now) => return false,
            Some(Tally { locked_unix_seconds: None, count, .. }) => count + 1,
            _ => 1,
        };
        tallies.insert(account.uuid, Tally { guard, count, locked_unix_seconds: (count >= max).then_some(now) });
        count >= max
    }

    pub fn is_locked(&self, account: &Account, policy: &PasswordPolicy, now: impl Fn() -> i64) -> bool {
        policy.max_failures.is_some()
            && self.tallies.lock().get(&account.uuid).is_some_and(|tally| {
                tally.locked_unix_seconds.is_some_and(|since| lock_holds(policy, since, now()))
                    && tally.guard == account.guard()
            })
    }

    pub fn forget(&self, account: &Account, policy: &PasswordPolicy) {
        if policy.max_failures.is_some() {
            self.tallies.lock().remove(&account.uuid);
        }
    }

    /// Counts a refusal, and says how long to hold it back.
    pub fn delay(&self, name: &[u8], address: Option<IpAddr>, uptime: Duration) -> Duration {
        let (key, mut streaks) = (self.hasher.hash_one((name, address)), self.streaks.lock());
        let streak = streaks.get(&key).filter(|(_, last)| uptime.saturating_sub(*last) < FORGIVEN_AFTER);
        let earlier = streak.map_or(0, |(count, _)| *count);
        streaks.insert(key, (earlier.saturating_add(1), uptime));
        let doublings = earlier.checked_sub(FREE_FAILURES);
        doublings.map_or(Duration::ZERO, |doublings| MAX_DELAY.min(FIRST_DELAY * (1 << doublings.min(8))))
    }

    /// The hash that the last wrong password was checked against. A name with no password is checked against it too,
    /// so that its refusal costs what one costs in this directory.
    pub fn decoy(&self) -> Option<Bytes> {
        self.decoy.lock().clone()
    }

    pub fn set_decoy(&self, hash: &Bytes) {
        *self.decoy.lock() = Some(hash.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_to_a_second_for_one_name_and_address_and_are_forgiven() {
        let (failures, ada, bob) = (Failures::default(), *b"cn=ada", *b"cn=bob");
        let delays = [(); 10].map(|()| failures.delay(&ada, None, Duration::ZERO).as_millis());
        assert_eq!(delays, [0, 0, 0, 50, 100, 200, 400, 800, 1000, 1000]);
        assert!(failures.delay(&bob, None, Duration::ZERO).is_zero());
        assert!(failures.delay(&ada, Some([127, 0, 0, 2].into()), Duration::ZERO).is_zero());
        assert!(failures.delay(&ada, None, FORGIVEN_AFTER).is_zero());
    }
}
