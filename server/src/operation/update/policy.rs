//! The password policy's part in a write: it vets new passwords while they are in clear, and notes the change.

use replication::Bytes;
use schema::Dn;
use storage::{Attribute, Operation, Transaction};

use super::hashing::check_count;
use super::{Action, Update};
use crate::access::{Identity, is_password};
use crate::clock;
use crate::config::PasswordPolicy;
use crate::node::Node;
use crate::operation::login::advised;
use crate::operation::passwords::find;
use crate::operation::{Failure, Result};
use crate::password::is_clear;
use crate::policy::{Account, CHANGED_TIME, Change, LOCKED_TIME, RESET, earlier_hashes};
use crate::protocol::ResultCode;
use crate::protocol::controls::PolicyError;

/// What is left to write once an update has been applied.
pub(super) enum Sequel {
    None,
    Change(Dn, Box<Change>),
    Unlock(Dn),
}

impl Update {
    /// The admin may set any password.
    pub(super) async fn vet(&self, node: &Node, policy: &PasswordPolicy) -> Result<()> {
        if policy.min_length.is_none() && policy.history.is_none() || self.identity.is_admin() {
            return Ok(());
        }
        let refuse = |error, text: &str| {
            Err(advised(Failure::new(ResultCode::CONSTRAINT_VIOLATION, text), error, self.controls.password_policy))
        };
        let (hashed, mut clear): (Vec<_>, Vec<_>) = self.new_passwords().partition(|value| !is_clear(value));
        if let Action::SetPassword { new, .. } = &self.action {
            clear.push(new);
        }
        if !hashed.is_empty() && self.is_own() {
            let text = "a hash cannot be checked against the password policy; send the password itself";
            return refuse(PolicyError::InsufficientPasswordQuality, text);
        }
        let min = policy.min_length.unwrap_or(0);
        if clear.iter().any(|clear| String::from_utf8_lossy(clear).chars().count() < min) {
            let text = format!("the password is too short; choose one of at least {min} characters");
            return refuse(PolicyError::PasswordTooShort, &text);
        }
        // Only for its owner: anyone else would learn the passwords that the owner has used.
        if let Some(count) = policy.history.filter(|_| !clear.is_empty() && self.is_own()) {
            let earlier = self.earlier_hashes(node, count)?;
            for clear in clear {
                if find(&earlier, node.passwords.share(self.identity.dn()), clear).await?.is_some() {
                    return refuse(PolicyError::PasswordInHistory, "this password was used recently; choose another");
                }
            }
        }
        Ok(())
    }

    fn earlier_hashes(&self, node: &Node, count: usize) -> storage::Result<Vec<Bytes>> {
        let snapshot = node.store.snapshot()?;
        snapshot.lookup(&self.dn)?.map_or(Ok(Vec::new()), |entry| earlier_hashes(&entry, count))
    }

    /// Just before the update is applied, in the same transaction.
    pub(super) fn sequel(&mut self, txn: &Transaction<'_>, policy: &PasswordPolicy) -> Result<Sequel> {
        let is_add = matches!(self.action, Action::Add(_));
        if is_add && policy.max_age.is_none() {
            return Ok(Sequel::None);
        }
        let gives = |name: &str| self.attributes().any(|(_, attribute)| attribute.description.kind.name == name);
        let sets_password = self.attributes().any(|(_, attribute)| is_password(&attribute.description));
        let gives_lock = gives(LOCKED_TIME);
        if !sets_password && !gives_lock {
            return Ok(Sequel::None);
        }
        let before = txn.lookup(&self.dn)?.filter(|_| !is_add).map(|entry| Account::of(&entry)).transpose()?;
        let (gives_time, gives_reset) = (gives(CHANGED_TIME), gives(RESET));
        let unlocks = before.as_ref().is_some_and(|account| account.unlock().next().is_some()) && self.clear_lock();
        let change = Change { before, is_own: self.is_own(), gives_time, gives_reset, gives_lock };
        Ok(match (sets_password, unlocks) {
            (true, _) => Sequel::Change(self.dn.clone(), Box::new(change)),
            (false, true) => Sequel::Unlock(self.dn.clone()),
            (false, false) => Sequel::None,
        })
    }

    /// Tools made for OpenLDAP unlock by deleting `pwdAccountLockedTime`, which a lock for failed binds does not set.
    /// Says whether this is such a request, and keeps it from failing for the lack of that attribute.
    fn clear_lock(&mut self) -> bool {
        let Action::Modify(changes) = &mut self.action else { return false };
        let clearing = changes.iter_mut().find(|change| {
            change.attribute.description.kind.name == LOCKED_TIME
                && change.attribute.values.is_empty()
                && matches!(change.operation, Operation::Delete | Operation::Replace)
        });
        clearing.map(|change| change.operation = Operation::Replace).is_some()
    }

    pub(super) fn attributes(&self) -> impl Iterator<Item = (Operation, &Attribute)> {
        let (added, changed) = match &self.action {
            Action::Add(attributes) => (&attributes[..], &[][..]),
            Action::Modify(changes) => (&[][..], &changes[..]),
            _ => (&[][..], &[][..]),
        };
        let added = added.iter().map(|attribute| (Operation::Add, attribute));
        added.chain(changed.iter().map(|change| (change.operation, &change.attribute)))
    }

    fn new_passwords(&self) -> impl Iterator<Item = &[u8]> {
        self.attributes()
            .filter(|(operation, attribute)| *operation != Operation::Delete && is_password(&attribute.description))
            .flat_map(|(_, attribute)| attribute.values.iter().map(|value| &value[..]))
    }

    fn is_own(&self) -> bool {
        matches!(&**self.identity, Identity::User(own) if *own == self.dn)
    }
}

impl Sequel {
    pub(super) fn write(self, txn: &Transaction<'_>, policy: &PasswordPolicy) -> storage::Result<()> {
        match self {
            Self::None => Ok(()),
            Self::Change(dn, change) => {
                let entry = txn.find(&dn)?;
                let (before, after) = (change.before.as_ref().map_or(0, |it| it.hashes.len()), Account::of(&entry)?);
                // An import or a merge may have left more, and removing some of those must work.
                if after.hashes.len() > before {
                    check_count(after.hashes.len())?;
                }
                txn.note(&dn, change.notes(&entry, policy, clock::unix_micros())?)
            }
            Self::Unlock(dn) => txn.note(&dn, Account::of(&txn.find(&dn)?)?.unlock().collect()),
        }
    }
}
