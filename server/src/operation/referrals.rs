//! Entries that point to another server (RFC 3296). A directory that has none pays one look at an index.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schema::Dn;
use storage::{Entry, Snapshot};

use super::{Failure, Result};
use crate::access::Actor;
use crate::protocol::Scope;

pub(super) const CLASS: &str = "referral";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'=').remove(b',').remove(b'-').remove(b'.').remove(b'_');

/// Fails with a referral if `dn` is at or below a referral entry. Says whether there may be any elsewhere.
pub(super) fn check(snapshot: &Snapshot<'_>, who: &Actor, dn: &Dn) -> Result<bool> {
    refer(snapshot, who, dn, "")
}

/// The same for the base of a search, whose URLs must state the scope (RFC 3296 section 5.3).
pub(super) fn check_base(snapshot: &Snapshot<'_>, who: &Actor, base: &Dn, scope: Scope) -> Result<bool> {
    let query = match scope {
        Scope::Base => "??base",
        Scope::OneLevel => "??one",
        Scope::Subtree => "??sub",
        Scope::Children => "??subordinate",
    };
    refer(snapshot, who, base, query)
}

fn refer(snapshot: &Snapshot<'_>, who: &Actor, dn: &Dn, query: &str) -> Result<bool> {
    if !snapshot.may_have_class(CLASS)? {
        return Ok(false);
    }
    let suffix = &snapshot.settings().suffix;
    let lineage: Vec<Dn> = std::iter::successors(Some(dn.clone()), Dn::parent).collect();
    for (levels, ancestor) in lineage.iter().enumerate().rev().filter(|(_, dn)| dn.is_within(suffix)) {
        let Some(entry) = snapshot.lookup(ancestor)? else { break };
        if is_referral(who, &entry)? {
            let below: String = (0..levels).flat_map(|level| [dn.rdn_text(level), ","]).collect();
            let urls = urls(snapshot, &entry, &below, query)?;
            if !urls.is_empty() {
                return Err(Failure::referral(urls, "another server holds this entry").matching(ancestor.text()));
            }
        }
    }
    Ok(true)
}

/// One that the client cannot read as such is an ordinary entry.
pub(super) fn is_referral(who: &Actor, entry: &Entry<'_>) -> Result<bool> {
    Ok(who.sees_as(entry, CLASS, "ref")?)
}

/// The entry's `ref` values, with `below` before each one's DN and `query` after it.
pub(super) fn urls(snapshot: &Snapshot<'_>, entry: &Entry<'_>, below: &str, query: &str) -> Result<Vec<String>> {
    let own_dn = escape(&String::from_utf8_lossy(&entry.dn()));
    let rewrite = |value: &str| {
        // A label may follow the URL.
        let url = value.split(' ').next().unwrap_or_default();
        let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| scheme.starts_with("ldap")) else {
            return url.to_owned();
        };
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let dn = path.split('?').next().filter(|dn| !dn.is_empty()).unwrap_or(&own_dn);
        format!("{scheme}://{host}/{}{dn}{query}", escape(below))
    };
    let values = entry.values(&snapshot.schema().description(b"ref")?)?;
    Ok(values.iter().map(|value| rewrite(&String::from_utf8_lossy(value))).collect())
}

/// A DN as it stands in a URL.
pub(super) fn escape(dn: &str) -> String {
    utf8_percent_encode(dn, ESCAPED).to_string()
}
