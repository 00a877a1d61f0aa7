//! What a change of password leaves in its entry besides the hash.

use std::ops::ControlFlow;

use replication::Bytes;
use schema::format_time;
use storage::{Entry, Note};

use super::{Account, CHANGED_TIME, HISTORY, RESET, time_value};
use crate::config::PasswordPolicy;

/// The syntax of `userPassword`, which each value of the history names.
const OCTET_STRING: &str = "1.3.6.1.4.1.1466.115.121.1.40";

/// A write to `userPassword`. What the request itself wrote to the policy's attributes stands.
pub struct Change {
    /// As it was before the write; none for a new entry.
    pub before: Option<Account>,
    pub is_own: bool,
    pub gives_time: bool,
    pub gives_reset: bool,
    pub gives_lock: bool,
}

impl Change {
    /// For `entry` as the write left it.
    pub fn notes(
        &self,
        entry: &Entry<'_>,
        policy: &PasswordPolicy,
        now_unix_micros: u64,
    ) -> storage::Result<Vec<Note>> {
        let (after, mut notes) = (Account::of(entry)?, Vec::new());
        // A user who keeps an old password beside a new one, or only removes one, has renewed nothing.
        let keeps_old = |before: &Account| after.hashes.iter().any(|hash| before.hashes.contains(hash));
        let renews = !self.is_own || !after.hashes.is_empty() && !self.before.as_ref().is_some_and(keeps_old);
        let needs_time = policy.max_age.is_some() || policy.max_failures.is_some() || after.changed.is_some();
        if renews && needs_time && !self.gives_time {
            notes.push(Note::Set(CHANGED_TIME, time_value((now_unix_micros / 1_000_000).cast_signed())));
        }
        let Some(before) = &self.before else { return Ok(notes) };
        notes.extend(after.unlock());
        // A user who is still bound must not get out of an admin's lock.
        if !self.is_own && !self.gives_lock {
            notes.extend(after.unlock_foreign());
        }
        if !self.gives_reset && self.is_own && renews {
            notes.extend(after.reset.clone().map(|value| Note::Retract(RESET, value)));
        } else if !self.gives_reset && !self.is_own && policy.must_change {
            notes.push(Note::Set(RESET, "TRUE".into()));
        }
        if let Some(keep) = policy.history {
            let retired = before.hashes.iter().filter(|hash| !after.hashes.contains(hash));
            let added: Vec<_> = retired.take(keep).map(|hash| history_value(hash, now_unix_micros)).collect();
            let surplus = history(entry)?.into_iter().skip(keep - added.len());
            notes.extend(surplus.map(|value| Note::Retract(HISTORY, value)));
            notes.extend(added.into_iter().map(|value| Note::Add(HISTORY, value)));
        }
        Ok(notes)
    }
}

/// The hashes of the current password, and of the `count` before it.
pub fn earlier_hashes(entry: &Entry<'_>, count: usize) -> storage::Result<Vec<Bytes>> {
    let history = history(entry)?;
    let earlier = history.iter().take(count).filter_map(|value| value.splitn(4, |&byte| byte == b'#').nth(3));
    Ok(Account::of(entry)?.hashes.into_iter().chain(earlier.map(Bytes::from)).collect())
}

/// The newest first.
fn history(entry: &Entry<'_>) -> storage::Result<Vec<Bytes>> {
    let mut values = Vec::<Bytes>::new();
    let _ = entry.visit_stored(|stored| stored.eq_ignore_ascii_case(HISTORY.as_bytes()), &mut |value| {
        values.push(value.into());
        ControlFlow::Continue(())
    })?;
    values.sort_by(|a, b| b[..].cmp(&a[..]));
    Ok(values)
}

/// `time#syntax#length#hash`, as OpenLDAP has it. The fraction orders changes within one second.
fn history_value(hash: &[u8], unix_micros: u64) -> Bytes {
    let time = format_time((unix_micros / 1_000_000).cast_signed());
    let head = format!("{}.{:06}Z#{OCTET_STRING}#{}#", time.trim_end_matches('Z'), unix_micros % 1_000_000, hash.len());
    Bytes::concat(&[head.as_bytes(), hash])
}
