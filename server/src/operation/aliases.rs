//! Entries that stand for another entry (RFC 4512 section 2.6).

use schema::Dn;
use storage::{Entry, Snapshot};

use super::{Failure, Result};
use crate::access::Actor;
use crate::protocol::ResultCode;

pub(super) const CLASS: &str = "alias";

const POINTER: &str = "aliasedObjectName";
const MAX_HOPS: usize = 16;

/// The name that the base of a search leads to, through aliases at it or above it.
pub(super) fn resolve_base(snapshot: &Snapshot<'_>, who: &Actor, mut base: Dn) -> Result<Dn> {
    let (schema, mut first, mut hops) = (snapshot.schema(), None, 0);
    while let Some((name, alias)) = nearest_alias(snapshot, who, &base)? {
        let below = base.text_below(base.depth() - name.depth());
        let first = first.get_or_insert(name);
        match target(snapshot, &alias)? {
            Some(target) if hops < MAX_HOPS && who.lookup(snapshot, &target)?.is_some() => {
                base = schema.parse_dn([below, target.text()].concat().as_bytes())?;
            }
            _ => {
                let text = "the alias names no entry, or leads in a circle; correct its `aliasedObjectName`";
                return Err(Failure::new(ResultCode::ALIAS_PROBLEM, text).matching(first.text()));
            }
        }
        hops += 1;
    }
    Ok(base)
}

/// The lowest entry that the client sees at or above `dn`, if that is an alias.
fn nearest_alias<'s>(snapshot: &'s Snapshot<'_>, who: &Actor, dn: &Dn) -> Result<Option<(Dn, Entry<'s>)>> {
    for name in dn.up_to(&snapshot.settings().suffix) {
        if let Some(entry) = who.lookup(snapshot, &name)? {
            return Ok(is_alias(who, &entry)?.then_some((name, entry)));
        }
    }
    Ok(None)
}

fn target(snapshot: &Snapshot<'_>, alias: &Entry<'_>) -> Result<Option<Dn>> {
    let schema = snapshot.schema();
    let pointer = schema.description(POINTER.as_bytes())?;
    Ok(alias.values(&pointer)?.first().and_then(|name| schema.parse_dn(name).ok()))
}

/// One that the client cannot read as such is an ordinary entry.
pub(super) fn is_alias(who: &Actor, entry: &Entry<'_>) -> Result<bool> {
    Ok(who.sees_as(entry, CLASS, POINTER)?)
}

/// Where a chain of aliases ends, if it does.
pub(super) fn follow<'s>(snapshot: &'s Snapshot<'_>, who: &Actor, mut alias: Entry<'s>) -> Result<Option<Dn>> {
    for _ in 0..MAX_HOPS {
        let Some(dn) = target(snapshot, &alias)? else { break };
        match who.lookup(snapshot, &dn)? {
            Some(next) if is_alias(who, &next)? => alias = next,
            found => return Ok(found.map(|_| dn)),
        }
    }
    Ok(None)
}
