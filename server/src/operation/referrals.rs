//! Entries that point to another server (RFC 3296). A directory that has none pays one look at an index.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_encode, utf8_percent_encode};
use schema::Dn;
use storage::{Entry, Snapshot};

use super::{Failure, Result};
use crate::access::Actor;
use crate::protocol::Scope;

pub(super) const CLASS: &str = "referral";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'=').remove(b',').remove(b'-').remove(b'.').remove(b'_');
/// RFC 4516 section 2.1. Bytes outside ASCII are always escaped.
const NEVER_IN_URLS: &AsciiSet =
    &CONTROLS.add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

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
    let lineage: Vec<Dn> = dn.up_to(&snapshot.settings().suffix).collect();
    for (levels, ancestor) in lineage.iter().enumerate().rev() {
        let Some(entry) = snapshot.lookup(ancestor)? else { break };
        if is_referral(who, &entry)? {
            let urls = urls(snapshot, &entry, dn.text_below(levels), query)?;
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
    let values = entry.values(&snapshot.schema().description(b"ref")?)?;
    Ok(values.iter().map(|value| rewrite(value, below, &own_dn, query)).collect())
}

fn rewrite(value: &[u8], below: &str, own_dn: &str, query: &str) -> String {
    // A label may follow the URL.
    let url = percent_encode(value.split(|&byte| byte == b' ').next().unwrap_or_default(), NEVER_IN_URLS).to_string();
    let is_ldap = |scheme: &str| scheme.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("ldap"));
    let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| is_ldap(scheme)) else { return url };
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let dn = path.split('?').next().filter(|dn| !dn.is_empty()).unwrap_or(own_dn);
    format!("{scheme}://{host}/{}{dn}{query}", escape(below))
}

/// A DN as it stands in a URL.
pub(super) fn escape(dn: &str) -> String {
    utf8_percent_encode(dn, ESCAPED).to_string()
}

#[cfg(test)]
mod tests {
    use super::rewrite;

    #[test]
    fn a_url_is_sent_escaped_however_it_was_stored() {
        let url = |stored: &str| rewrite(stored.as_bytes(), "cn=a b,", "o=own", "??sub");
        assert_eq!(url(r"LDAP://far/l=Tromsø\,%20N?cn label"), "LDAP://far/cn=a%20b,l=Troms%C3%B8%5C,%20N??sub");
        assert_eq!(url("ldaps://[::1]:636"), "ldaps://[::1]:636/cn=a%20b,o=own??sub");
        assert_eq!(url("https://far/ø"), "https://far/%C3%B8");
    }
}
