//! Entries that stand for another entry (RFC 4512 section 2.6).

use schema::Dn;
use storage::{Entry, Snapshot};

use super::{Failure, Result};
use crate::access::Actor;
use crate::protocol::ResultCode;

pub(super) const CLASS: &str = "alias";

const POINTER: &str = "aliasedObjectName";
const MAX_HOPS: usize = 16;

/// The entry that the base of a search leads to.
pub(super) fn resolve_base(snapshot: &Snapshot<'_>, who: &Actor, base: Dn) -> Result<Dn> {
    match snapshot.lookup(&base)? {
        Some(entry) if is_alias(who, &entry)? => follow(snapshot, who, entry)?.ok_or_else(|| {
            let text = "the alias names no entry, or leads in a circle; correct its `aliasedObjectName`";
            Failure::new(ResultCode::ALIAS_PROBLEM, text).matching(base.text())
        }),
        _ => Ok(base),
    }
}

/// One that the client cannot read as such is an ordinary entry.
pub(super) fn is_alias(who: &Actor, entry: &Entry<'_>) -> Result<bool> {
    Ok(who.sees_as(entry, CLASS, POINTER)?)
}

/// Where a chain of aliases ends, if it does.
pub(super) fn follow<'s>(snapshot: &'s Snapshot<'_>, who: &Actor, mut alias: Entry<'s>) -> Result<Option<Dn>> {
    let schema = snapshot.schema();
    let pointer = schema.description(POINTER.as_bytes())?;
    for _ in 0..MAX_HOPS {
        let Some(dn) = alias.values(&pointer)?.first().and_then(|name| schema.parse_dn(name).ok()) else { break };
        match who.lookup(snapshot, &dn)? {
            Some(next) if is_alias(who, &next)? => alias = next,
            found => return Ok(found.map(|_| dn)),
        }
    }
    Ok(None)
}
