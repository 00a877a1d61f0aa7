//! From the names that SASL, proxied authorization and Password Modify use, to identities.

use schema::{Dn, Filter};
use storage::{Entry, Everything, Scope};

use super::{Failure, Result};
use crate::access::{Actor, Identity};
use crate::node::Node;
use crate::protocol::ResultCode;
use crate::protocol::controls::AuthzId;
use crate::setup::Setup;

/// The DN for `dn:DN`, `u:UID`, a bare DN or a bare `uid`. A `uid` names an entry only if no other has it too.
pub(super) fn dn_of(node: &Node, setup: &Setup, name: &[u8]) -> Result<Option<Dn>> {
    dn_among(node, setup, name, |entry, filter| entry.matches(filter, &Everything))
}

/// The same, where a `uid` counts only if it is the client's own, or one that it may read.
pub(super) fn dn_seen_by(who: &Actor, node: &Node, setup: &Setup, name: &[u8]) -> Result<Option<Dn>> {
    dn_among(node, setup, name, |entry, filter| match &**who {
        Identity::User(own) if entry.parsed_dn().as_ref() == Some(own) => entry.matches(filter, &Everything),
        _ => entry.matches(filter, &who.view(entry)?),
    })
}

fn dn_among(
    node: &Node,
    setup: &Setup,
    name: &[u8],
    matches: impl Fn(&Entry<'_>, &Filter) -> storage::Result<bool>,
) -> Result<Option<Dn>> {
    let schema = &setup.store.schema;
    let uid = match AuthzId::parse(name) {
        Ok(AuthzId::Anonymous) => return Ok(None),
        Ok(AuthzId::Dn(dn)) => return Ok(Some(schema.parse_dn(dn.as_bytes())?)),
        Ok(AuthzId::User(uid)) => uid.as_bytes(),
        Err(_) if name.contains(&b'=') => return Ok(Some(schema.parse_dn(name)?)),
        Err(_) => name,
    };
    let (snapshot, filter) = (node.store.snapshot()?, Filter::equal(schema, b"uid", uid));
    if snapshot.lookup(&setup.store.suffix)?.is_none() {
        return Ok(None);
    }
    let mut search = snapshot.search(&setup.store.suffix, Scope::Subtree, &filter)?;
    let (mut walk, mut found) = (snapshot.walk(&mut search), None);
    while let Some(entry) = walk.next_entry()? {
        if matches(&entry, &filter)? && found.replace(entry.parsed_dn()).is_some() {
            return Ok(None);
        }
    }
    // Whoever holds the `uid` of an entry at the admin's DN is not thereby the admin.
    Ok(found.flatten().filter(|dn| *dn != setup.admin))
}

/// The admin, or the user whose entry is at `dn`.
pub(super) fn identity_at(node: &Node, setup: &Setup, dn: &Dn) -> Result<Option<Identity>> {
    if *dn == setup.admin {
        return Ok(Some(Identity::Admin(setup.admin.clone())));
    }
    let snapshot = node.store.snapshot()?;
    Ok(snapshot.lookup(dn)?.filter(|entry| !entry.is_glue()).and_then(|entry| entry.parsed_dn()).map(Identity::User))
}

/// The identity that `actor` asks to act as.
pub(super) fn assume(node: &Node, setup: &Setup, actor: &Identity, name: &[u8]) -> Result<Identity> {
    let dn = dn_of(node, setup, name)?;
    if matches!((actor, &dn), (Identity::User(own), Some(dn)) if own == dn) {
        return Ok(actor.clone());
    }
    actor.may_proxy()?;
    let identity = match dn {
        Some(dn) if dn.is_root() => Some(Identity::Anonymous),
        Some(dn) => identity_at(node, setup, &dn)?,
        None => name.is_empty().then_some(Identity::Anonymous),
    };
    let text = "no single entry has the identity to act as; name one by `dn:` and its DN";
    identity.ok_or_else(|| Failure::new(ResultCode::AUTHORIZATION_DENIED, text))
}
