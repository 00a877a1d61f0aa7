//! What an entry says of its account, and whether that lets it bind. Every `now` is in Unix seconds.

use std::cell::Cell;
use std::ops::ControlFlow;

use replication::{Bytes, Uuid};
use schema::{format_time, parse_time};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;
use storage::{Entry, Note};

use super::{CHANGED_TIME, FAILURE_LOCK, LAST_SUCCESS, LOCKED_TIME, RESET, UNLOCK_TIME, seconds, time_value};
use crate::access::PASSWORD;
use crate::config::PasswordPolicy;

const DAY_SECONDS: i64 = 86_400;

/// Copied out of the snapshot, since checking a password may take a while.
#[derive(Default)]
pub struct Account {
    pub uuid: Uuid,
    pub hashes: SmallVec<[Bytes; 2]>,
    pub(super) changed: Option<i64>,
    pub(super) reset: Option<Bytes>,
    last_success: Option<i64>,
    /// Empty for most, and then it allocates nothing.
    bars: Vec<(Bar, Bytes)>,
}

/// An attribute that can keep an account from binding.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Bar {
    Failures,
    Locked,
    LockedUntil,
    Disabled,
    Role,
    Start,
    End,
}

/// What the right password gets.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Standing {
    Good,
    Expiring { seconds_left: u32 },
    MustChange,
    Expired,
}

#[derive(Clone, Copy)]
enum Field {
    Password,
    Changed,
    Reset,
    LastSuccess,
    Bar(Bar),
}

const FIELDS: [(&str, Field); 11] = [
    (PASSWORD, Field::Password),
    (CHANGED_TIME, Field::Changed),
    (RESET, Field::Reset),
    (LAST_SUCCESS, Field::LastSuccess),
    (FAILURE_LOCK, Field::Bar(Bar::Failures)),
    (LOCKED_TIME, Field::Bar(Bar::Locked)),
    (UNLOCK_TIME, Field::Bar(Bar::LockedUntil)),
    ("nsAccountLock", Field::Bar(Bar::Disabled)),
    ("nsRoleDN", Field::Bar(Bar::Role)),
    ("pwdStartTime", Field::Bar(Bar::Start)),
    ("pwdEndTime", Field::Bar(Bar::End)),
];

impl Account {
    /// In one pass over the entry, since every bind comes here.
    pub fn of(entry: &Entry<'_>) -> storage::Result<Self> {
        let (mut account, field) = (Self { uuid: entry.uuid(), ..Self::default() }, Cell::new(None));
        let wanted = |stored: &[u8]| {
            field.set(FIELDS.iter().find(|(name, _)| stored.eq_ignore_ascii_case(name.as_bytes())).map(|it| it.1));
            field.get().is_some()
        };
        let _ = entry.visit_stored(wanted, &mut |value| {
            match field.get() {
                Some(Field::Password) => account.hashes.push(value.into()),
                Some(Field::Changed) => account.changed = parse_time(value),
                Some(Field::Reset) => account.reset = (value == b"TRUE").then(|| value.into()),
                Some(Field::LastSuccess) => account.last_success = parse_time(value),
                Some(Field::Bar(bar)) => account.bars.push((bar, value.into())),
                None => {}
            }
            ControlFlow::Continue(())
        })?;
        Ok(account)
    }

    /// Names the current password. Setting the same hash again gives another name, by the time of the change.
    pub(super) fn guard(&self) -> u64 {
        let name = |hash: &Bytes| {
            let digest = Sha256::new().chain_update(&hash[..]).chain_update(self.changed.unwrap_or(0).to_be_bytes());
            digest.finalize().first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
        };
        self.hashes.iter().map(name).fold(0, u64::wrapping_add)
    }

    /// The clock is read only if it matters.
    pub fn is_locked(&self, policy: &PasswordPolicy, now: impl Fn() -> i64) -> bool {
        let holds = |lock: &Bytes| self.lock_time(lock).is_some_and(|since| lock_holds(policy, since, now()));
        self.is_disabled(&now) || self.bars.iter().any(|(bar, value)| *bar == Bar::Failures && holds(value))
    }

    /// By an admin or by another server, which needs no policy.
    pub fn is_disabled(&self, now: impl Fn() -> i64) -> bool {
        self.bars.iter().any(|(bar, value)| match bar {
            Bar::Failures => false,
            Bar::Locked => true,
            // 389 writes the epoch for a lock that has no end.
            Bar::LockedUntil => parse_time(value).is_none_or(|until| until == 0 || now() < until),
            Bar::Disabled => value.trim_ascii().eq_ignore_ascii_case(b"true"),
            Bar::Role => value.to_ascii_lowercase().starts_with(b"cn=nsmanageddisabledrole,"),
            Bar::Start => parse_time(value).is_none_or(|start| now() < start),
            Bar::End => parse_time(value).is_none_or(|end| now() >= end),
        })
    }

    /// None for a lock that guards another password.
    fn lock_time(&self, lock: &[u8]) -> Option<i64> {
        let (time, guard) = str::from_utf8(lock).ok()?.split_once(' ')?;
        parse_time(time.as_bytes()).filter(|_| u64::from_str_radix(guard, 16) == Ok(self.guard()))
    }

    pub fn standing(&self, policy: &PasswordPolicy, now: impl Fn() -> i64) -> Standing {
        let left = policy.max_age.zip(self.changed).map(|(max_age, changed)| changed + seconds(max_age) - now());
        match left {
            Some(left) if left + policy.grace.map_or(0, seconds) <= 0 => Standing::Expired,
            Some(..=0) => Standing::MustChange,
            _ if policy.must_change && self.reset.is_some() => Standing::MustChange,
            Some(left) if left <= policy.expiry_warning.map_or(0, seconds) => {
                Standing::Expiring { seconds_left: left.min(i32::MAX.into()) as u32 }
            }
            _ => Standing::Good,
        }
    }

    /// Locks the password that `failed` had, which may no longer be this account's.
    pub fn lock(&self, failed: &Self, now: i64) -> Vec<Note> {
        if self.guard() != failed.guard() {
            return Vec::new();
        }
        let lock = format!("{} {:016x}", format_time(now), self.guard());
        self.unlock().chain([Note::Add(FAILURE_LOCK, lock.as_str().into())]).collect()
    }

    /// Lifts the locks for failed binds.
    pub fn unlock(&self) -> impl Iterator<Item = Note> {
        let locks = self.bars.iter().filter(|(bar, _)| *bar == Bar::Failures);
        locks.map(|(_, value)| Note::Retract(FAILURE_LOCK, value.clone()))
    }

    /// Lifts the locks that other servers write for failed binds. OpenLDAP's time in the year 0 disables an account,
    /// and stays.
    pub(super) fn unlock_foreign(&self) -> impl Iterator<Item = Note> {
        self.bars.iter().filter_map(|(bar, value)| match bar {
            Bar::Locked if !value.starts_with(b"0000") => Some(Note::Retract(LOCKED_TIME, value.clone())),
            Bar::LockedUntil => Some(Note::Retract(UNLOCK_TIME, value.clone())),
            _ => None,
        })
    }

    /// Nothing, if a login of the last day is on record.
    pub fn login(&self, now: i64) -> Option<Note> {
        self.last_success.is_none_or(|last| now - last >= DAY_SECONDS).then(|| Note::Set(LAST_SUCCESS, time_value(now)))
    }
}

/// Times are rounded down, so the last second counts too: a lock is never shorter than `lockout`.
pub(super) fn lock_holds(policy: &PasswordPolicy, since: i64, now: i64) -> bool {
    policy.lockout.is_none_or(|lockout| now <= since + seconds(lockout))
}
