//! Replaces every password in clear by a hash before the write, so that none is stored and the writer never waits.

use replication::Bytes;
use schema::Dn;
use storage::{Attribute, Modification, Operation};

use super::{Action, Update};
use crate::access::{PASSWORD, is_password};
use crate::config::PasswordPolicy;
use crate::node::Node;
use crate::operation::passwords::Hashes;
use crate::operation::{Failure, Result};
use crate::password::{MAX_PASSWORD_BYTES, PasswordError, Share, is_clear};
use crate::protocol::ResultCode;

/// Each one costs a slow hash, now and in every bind that fails.
const MAX_PASSWORDS: usize = 16;

/// The share of the account that writes.
type Pool<'a> = Share<'a, &'a str>;

pub(super) async fn hash_all(node: &Node, policy: &PasswordPolicy, updates: &mut [Update]) -> Result<()> {
    for update in updates {
        hash(node, policy, update).await.map_err(|failure| failure.blaming(update.id))?;
    }
    Ok(())
}

async fn hash(node: &Node, policy: &PasswordPolicy, update: &mut Update) -> Result<()> {
    check_bounds(update)?;
    update.vet(node, policy).await?;
    let Update { dn, action, identity, .. } = update;
    let pool = node.passwords.share(identity.dn());
    match action {
        Action::Add(attributes) => {
            for value in attributes.iter_mut().flat_map(clear_values) {
                *value = new_hash(pool, value).await?;
            }
        }
        Action::Modify(changes) => {
            let mut is_first = true;
            for change in changes.iter_mut().filter(|change| is_password(&change.attribute.description)) {
                hash_change(node, pool, dn, change, std::mem::take(&mut is_first)).await?;
            }
        }
        Action::SetPassword { old, new } => {
            *action = Action::Modify(set_password(node, pool, dn, old.as_deref(), new).await?)
        }
        Action::Rename { .. } | Action::Delete => {}
    }
    Ok(())
}

/// A value that verifies becomes the stored hash, which the store can then delete, or refuse as a duplicate.
async fn hash_change(node: &Node, pool: Pool<'_>, dn: &Dn, change: &mut Modification, is_first: bool) -> Result<()> {
    let Modification { operation, attribute } = change;
    let hashes = match *operation == Operation::Delete || *operation == Operation::Add && is_first {
        true => stored(node, dn, attribute.description.text())?,
        false => Hashes::default(),
    };
    for value in clear_values(attribute) {
        match hashes.find(pool, value).await? {
            Some(hash) => *value = hash.clone(),
            None if *operation == Operation::Delete => {}
            None => *value = new_hash(pool, value).await?,
        }
    }
    Ok(())
}

async fn set_password(
    node: &Node,
    pool: Pool<'_>,
    dn: &Dn,
    old: Option<&[u8]>,
    new: &[u8],
) -> Result<Vec<Modification>> {
    let description = node.setup().store.schema.description(PASSWORD.as_bytes())?;
    let change = |operation, value| {
        let attribute = Attribute { description: description.clone(), values: vec![value] };
        Modification { operation, attribute }
    };
    let mut changes = Vec::new();
    if let Some(old) = old {
        let hashes = stored(node, dn, PASSWORD)?;
        let wrong = || Failure::unwilling("the old password is wrong; give the current one");
        // Deleting it makes the write fail if the password has changed since this check.
        changes.push(change(Operation::Delete, hashes.find(pool, old).await?.ok_or_else(wrong)?.clone()));
    }
    changes.push(change(Operation::Replace, new_hash(pool, new).await?));
    Ok(changes)
}

async fn new_hash(pool: Pool<'_>, clear: &[u8]) -> Result<Bytes> {
    Ok(pool.hash(clear).await?.as_str().into())
}

fn stored(node: &Node, dn: &Dn, description: &str) -> Result<Hashes> {
    let snapshot = node.store.snapshot()?;
    snapshot.lookup(dn)?.map_or(Ok(Hashes::default()), |entry| Hashes::under(&entry, description))
}

fn clear_values(attribute: &mut Attribute) -> Vec<&mut Bytes> {
    match is_password(&attribute.description) {
        true => attribute.values.iter_mut().filter(|value| is_clear(value)).collect(),
        false => Vec::new(),
    }
}

/// By default every user may write their own password, so it must be no place to store anything else.
fn check_bounds(update: &Update) -> Result<()> {
    let mut count = 0;
    for (operation, attribute) in update.attributes().filter(|(_, it)| is_password(&it.description)) {
        count += attribute.values.len();
        if attribute.description.text().contains(';') && !update.identity.is_admin() {
            return Err(Failure::unwilling("a password with an option could never bind; write plain `userPassword`"));
        }
        if operation != Operation::Delete && attribute.values.iter().any(|value| value.len() > MAX_PASSWORD_BYTES) {
            return Err(PasswordError::TooLong.into());
        }
    }
    check_count(count)
}

pub(super) fn check_count(passwords: usize) -> Result<()> {
    if passwords > MAX_PASSWORDS {
        let text = format_args!("a request or an entry may hold at most {MAX_PASSWORDS} passwords; use fewer");
        return Err(Failure::new(ResultCode::ADMIN_LIMIT_EXCEEDED, text));
    }
    Ok(())
}
