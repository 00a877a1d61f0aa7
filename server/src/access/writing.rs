//! Whether an actor may make a change. It is asked three times: by the request alone, so that most refusals cost the
//! writer nothing; then, inside the writer's transaction, of the entry as it is; and of a new name, as it has become.

use schema::{Dn, Filter};
use storage::{Attribute, Modification, Scope, Snapshot};

use super::actor::Actor;
use super::rule::Right;
use super::target::{Content, Target};
use super::{Denied, PASSWORD};

type Result<T> = std::result::Result<T, Barred>;

/// Why a write may not go ahead.
#[derive(Debug, thiserror::Error)]
pub enum Barred {
    #[error(transparent)]
    Denied(#[from] Denied),
    /// Also for an entry that is missing or hidden.
    #[error(transparent)]
    Store(#[from] storage::Error),
}

/// What a write would do to its entry.
#[derive(Clone, Copy)]
pub enum Intent<'a> {
    Add(&'a [Attribute]),
    Modify(&'a [Modification]),
    SetPassword,
    /// To this DN.
    Rename(&'a Dn),
    Delete {
        subtree: bool,
    },
}

impl Actor {
    /// Refuses what no content of the directory could allow.
    pub fn may_ask(&self, dn: &Dn, intent: Intent<'_>) -> Result<()> {
        self.may_write_at_all()?;
        if self.is_admin() || self.may(dn, intent, Content::Unknown)? { Ok(()) } else { Err(Denied::Write.into()) }
    }

    /// Comes before anything else that could fail, so that a forbidden write learns nothing from how it fails.
    pub fn may_write(&self, snapshot: &Snapshot<'_>, dn: &Dn, intent: Intent<'_>) -> Result<()> {
        if self.is_admin() {
            return Ok(());
        }
        self.may_write_at_all()?;
        if let Intent::Add(attributes) = intent {
            require(self.may(dn, intent, Content::Draft(attributes))?)?;
            return self.check_parent(snapshot, dn);
        }
        let Some(entry) = snapshot.lookup(dn)? else { return Err(self.missing(snapshot, dn).into()) };
        if !self.may(dn, intent, Content::Stored(&entry))? {
            self.find(snapshot, dn)?;
            return Err(Denied::Write.into());
        }
        match intent {
            Intent::Rename(target) => {
                self.may_throughout(snapshot, dn, Right::Rename, Scope::Children)?;
                self.check_parent(snapshot, target)
            }
            Intent::Delete { subtree: true } => self.may_throughout(snapshot, dn, Right::Delete, Scope::Children),
            _ => Ok(()),
        }
    }

    /// After an add or a rename, which the caller must undo if this fails.
    pub fn may_keep(&self, snapshot: &Snapshot<'_>, dn: &Dn, right: Right) -> Result<()> {
        let scope = if right == Right::Add { Scope::Base } else { Scope::Subtree };
        if self.is_admin() { Ok(()) } else { self.may_throughout(snapshot, dn, right, scope) }
    }

    fn may(&self, dn: &Dn, intent: Intent<'_>, content: Content<'_>) -> Result<bool> {
        let has = |right, dn, attributes: &mut dyn Iterator<Item = &str>| -> Result<bool> {
            let reaching = self.reaching(right, &Target::at(dn, content))?;
            let permits = |attribute| self.rules.permit(reaching, right, attribute);
            Ok(permits(None) && attributes.map(|name| Some(name.as_bytes())).all(permits))
        };
        // A name's values are stored as attributes too.
        let naming = |dn: &Dn| dn.avas(0).into_iter().map(|(name, _)| name).collect::<Vec<_>>();
        match intent {
            Intent::Add(attributes) => {
                let (given, naming) = (attributes.iter().map(|it| it.description.text()), naming(dn));
                has(Right::Add, dn, &mut given.chain(naming.iter().map(String::as_str)))
            }
            Intent::Modify([]) => Ok(false),
            Intent::Modify(changes) => {
                has(Right::Write, dn, &mut changes.iter().map(|change| change.attribute.description.text()))
            }
            Intent::SetPassword => has(Right::Write, dn, &mut [PASSWORD].into_iter()),
            Intent::Rename(target) => Ok(has(Right::Rename, dn, &mut naming(dn).iter().map(String::as_str))?
                && has(Right::Rename, target, &mut naming(target).iter().map(String::as_str))?),
            Intent::Delete { .. } => has(Right::Delete, dn, &mut std::iter::empty()),
        }
    }

    /// Otherwise a move of their parent would take entries out from under the rule that guards them.
    fn may_throughout(&self, snapshot: &Snapshot<'_>, top: &Dn, right: Right, scope: Scope) -> Result<()> {
        let mut search = snapshot.search(top, scope, &Filter::present(snapshot.schema(), b"objectClass"))?;
        let mut walk = snapshot.walk(&mut search);
        while let Some(entry) = walk.next_entry()? {
            require(self.rules.permit(self.reaching(right, &Target::stored(&entry))?, right, None))?;
        }
        Ok(())
    }

    /// The store's own refusal could name a hidden entry as the matched DN.
    fn check_parent(&self, snapshot: &Snapshot<'_>, dn: &Dn) -> Result<()> {
        match dn.parent().filter(|parent| parent.is_within(&self.rules.suffix)) {
            Some(parent) if snapshot.lookup(&parent)?.is_none() => Err(self.missing(snapshot, &parent).into()),
            _ => Ok(()),
        }
    }
}

fn require(is_allowed: bool) -> Result<()> {
    if is_allowed { Ok(()) } else { Err(Denied::Write.into()) }
}
