//! All that decides a client's content, apart from the entries themselves. A cookie holds only under the same outlook.

use std::sync::Arc;

use schema::Dn;
use sha2::{Digest, Sha256};
use storage::Snapshot;

use crate::access::{Actor, is_nonlocal};
use crate::operation::controls::Controls;
use crate::operation::{Result, aliases, filter};
use crate::protocol::{Deref, Search};
use crate::setup::Setup;

pub(super) type Fingerprint = [u8; 32];

pub(super) struct Outlook {
    pub actor: Arc<Actor>,
    pub fingerprint: Fingerprint,
    question: Question,
}

/// What stays the same for as long as one search runs.
#[derive(Clone, Copy)]
pub(super) struct Question {
    hash: Fingerprint,
    is_nonlocal: bool,
}

impl Question {
    pub fn new(
        snapshot: &Snapshot<'_>,
        actor: &Actor,
        request: &Search,
        base: &Dn,
        controls: &Controls,
    ) -> Result<Self> {
        let Search { scope, deref, types_only, filter, attributes, .. } = request;
        // An alias can be pointed elsewhere, with no change to the entries at either end.
        let is_aliased = *deref != Deref::Never && aliases::resolve_base(snapshot, actor, base.clone())? != *base;
        let shaping = (controls.manage_referrals, &controls.matched_values);
        let text = format!("{:?}", (base.key(), is_aliased, scope, deref, types_only, filter, attributes, shaping));
        let is_nonlocal = is_aliased || is_nonlocal(&filter::resolve(snapshot.schema(), filter));
        Ok(Self { hash: Sha256::digest(text).into(), is_nonlocal })
    }
}

impl Outlook {
    pub fn new(actor: Arc<Actor>, question: Question) -> Self {
        let hash = Sha256::new_with_prefix(question.hash).chain_update(actor.reading_fingerprint());
        Self { fingerprint: hash.finalize().into(), actor, question }
    }

    /// Whether a change to one entry can move any other into the content, or out of it.
    pub fn is_nonlocal(&self) -> bool {
        self.question.is_nonlocal || self.actor.sees_nonlocally()
    }

    /// Takes up the present rules and memberships. Says whether they are other than they were.
    pub fn renew(&mut self, setup: &Setup, snapshot: &Snapshot<'_>) -> Result<bool> {
        let actor = self.actor.clone().renewed(&setup.access, snapshot)?;
        if Arc::ptr_eq(&actor, &self.actor) {
            return Ok(false);
        }
        actor.may_read()?;
        let old = std::mem::replace(self, Self::new(actor, self.question));
        Ok(old.fingerprint != self.fingerprint)
    }
}
