//! Whether an account may bind. It is both the client and the entry that the rules are tested on.

use std::sync::Arc;

use schema::Dn;
use storage::{Result, Store};

use super::rule::{Right, Rules};
use super::target::{Content, Target};
use super::{Actor, Identity, Route};

impl Rules {
    /// `attribute` is the one that proves the identity, if any does.
    #[inline]
    pub fn lets_bind(self: &Arc<Self>, store: &Store, dn: &Dn, route: Route, attribute: Option<&str>) -> Result<bool> {
        if !self.refuses_binds {
            return Ok(true);
        }
        let snapshot = store.snapshot()?;
        let Some(entry) = snapshot.lookup(dn)? else { return Ok(false) };
        let actor = Actor::new(self, &Arc::new(Identity::User(dn.clone())), route, &snapshot)?;
        let reaching = actor.reaching(Right::Bind, &Target::at(dn, Content::Stored(&entry)))?;
        Ok(self.permit(reaching, Right::Bind, attribute.map(str::as_bytes)))
    }
}
