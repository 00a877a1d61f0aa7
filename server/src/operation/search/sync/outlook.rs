//! All that decides a client's content, apart from the entries themselves. A cookie holds only under the same outlook.

use std::collections::BTreeSet;
use std::sync::Arc;

use replication::Bytes;
use schema::{Dn, Filter, Test};
use sha2::{Digest, Sha256};
use storage::{Derived, Snapshot};

use crate::access::{Actor, Right};
use crate::operation::controls::Controls;
use crate::operation::{Result, filter};
use crate::protocol::Search;
use crate::setup::Setup;

const IN_CHAIN: &str = "1.2.840.113556.1.4.1941";

pub(super) type Fingerprint = [u8; 32];

pub(super) struct Outlook {
    pub actor: Arc<Actor>,
    pub fingerprint: Fingerprint,
    /// A change to a group can hide it, and so change its members' `memberOf`.
    pub groups_may_hide: bool,
    /// A change to one entry can move any other into the content, or out of it.
    pub is_nonlocal: bool,
    question: Question,
}

/// What stays the same for as long as one search runs.
#[derive(Clone, Copy)]
pub(super) struct Question {
    hash: Fingerprint,
    is_nonlocal: bool,
}

impl Question {
    pub fn new(setup: &Setup, request: &Search, base: &Dn, controls: &Controls) -> Self {
        let Search { scope, deref, types_only, filter, attributes, .. } = request;
        let shaping = (controls.manage_referrals, &controls.matched_values);
        let text = format!("{:?}", (base.key(), scope, deref, types_only, filter, attributes, shaping));
        let is_nonlocal = is_nonlocal(&filter::resolve(&setup.store.schema, filter));
        Self { hash: Sha256::digest(text).into(), is_nonlocal }
    }
}

impl Outlook {
    pub fn new(setup: &Setup, snapshot: &Snapshot<'_>, actor: Arc<Actor>, question: Question) -> Result<Self> {
        let rules = if actor.is_admin() { String::new() } else { rules_text(setup) };
        // For an entry that does not exist, this tells which rules concern the client and its connection at all.
        let standing = actor.explain(snapshot, Right::Read, &Dn::root(), None)?.replace(char::is_numeric, "");
        let groups = if rules.contains("group:") { groups_of(snapshot, actor.dn())? } else { BTreeSet::new() };
        let text = format!("{:?}", (question.hash, actor.dn(), &rules, standing, groups));
        let mentions = |words: [&str; 2]| actor.is_screened() && words.iter().any(|word| rules.contains(word));
        Ok(Self {
            fingerprint: Sha256::digest(text).into(),
            groups_may_hide: mentions(["filter: some", "attribute:"]),
            is_nonlocal: question.is_nonlocal || mentions([IN_CHAIN, "hassubordinates"]),
            actor,
            question,
        })
    }

    /// Takes up the present rules and memberships. Says whether they are other than they were.
    pub fn renew(&mut self, setup: &Setup, snapshot: &Snapshot<'_>) -> Result<bool> {
        let actor = self.actor.clone().renewed(&setup.access, snapshot)?;
        if Arc::ptr_eq(&actor, &self.actor) {
            return Ok(false);
        }
        actor.may_read()?;
        let old = std::mem::replace(self, Self::new(setup, snapshot, actor, self.question)?);
        Ok(old.fingerprint != self.fingerprint)
    }
}

/// In lower case, and without the rules' places in the file, so that an edit elsewhere reloads no client.
fn rules_text(setup: &Setup) -> String {
    let text = format!("{:?}", setup.config.access).to_lowercase();
    text.split("span: ").map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.')).collect()
}

/// Through any depth of nesting.
fn groups_of(snapshot: &Snapshot<'_>, member: &str) -> Result<BTreeSet<Bytes>> {
    let (schema, mut groups) = (snapshot.schema(), BTreeSet::new());
    let (member_of, mut pending) = (schema.description(b"memberOf")?, vec![Bytes::from(member.as_bytes())]);
    while let Some(dn) = pending.pop() {
        if let Ok(dn) = schema.parse_dn(&dn)
            && let Some(entry) = snapshot.lookup(&dn)?
        {
            pending.extend(entry.values(&member_of)?.into_iter().filter(|group| groups.insert(group.clone())));
        }
    }
    Ok(groups)
}

/// The decoder has bounded the depth.
fn is_nonlocal(filter: &Filter) -> bool {
    match filter {
        Filter::And(parts) | Filter::Or(parts) => parts.iter().any(is_nonlocal),
        Filter::Not(inner) => is_nonlocal(inner),
        Filter::Item(item) => {
            let derived = item.attribute.as_ref().and_then(|attribute| Derived::of(&attribute.kind));
            matches!(item.test, Test::InChain { .. })
                || matches!(derived, Some(Derived::HasSubordinates | Derived::ContextCsn))
        }
        Filter::Undefined => false,
    }
}
