//! One update inside the writer's transaction, where its assertion and its reads are atomic with it.

use replication::Uuid;
use schema::Dn;
use storage::{Options, Selection, Transaction};

use super::{Action, Update};
use crate::access::{Actor, Barred, Right};
use crate::operation::{Failure, Result, referrals};
use crate::protocol::controls::read_response;
use crate::protocol::{Control, ResultCode, oid};

impl Update {
    /// Gives the response controls. After a failure, the caller must undo the transaction.
    pub(super) fn apply(self, txn: &Transaction<'_>) -> Result<Vec<Control>> {
        let Self { mut dn, action, identity, controls, .. } = self;
        let may_refer = !controls.manage_referrals && referrals::check(txn, &identity, &dn)?;
        identity.may_write(txn, &dn, action.intent(&controls))?;
        let is_add = matches!(action, Action::Add(_));
        if !is_add {
            controls.check_assertion(&identity, || txn.find(&dn))?;
        }
        let mut reads = Vec::new();
        if let Some(selection) = &controls.pre_read {
            reads.push(read(txn, oid::PRE_READ, &dn, selection, &identity)?);
        }

        let options = Options { by: identity.dn(), permissive: controls.permissive, relax: controls.relax };
        match action {
            Action::Add(attributes) => txn.add(&dn, attributes, Uuid::new_v4(), options)?,
            Action::Modify(changes) => txn.modify(&dn, changes, options)?,
            Action::Delete if controls.subtree => txn.delete_subtree(&dn, options)?,
            Action::Delete => txn.delete(&dn, options)?,
            Action::Rename { target, delete_old_rdn } => {
                if may_refer && target.parent().is_some_and(|parent| referrals::check(txn, &identity, &parent).is_err())
                {
                    let text = "another server holds the new superior; add the entry there, and delete it here";
                    return Err(Failure::new(ResultCode::AFFECTS_MULTIPLE_DSAS, text));
                }
                txn.rename(&dn, &target, delete_old_rdn, options)?;
                identity.may_keep(txn, &target, Right::Rename)?;
                dn = target;
            }
            Action::SetPassword { .. } => return Err(Failure::new(ResultCode::OTHER, "the password was not hashed")),
        }

        if is_add {
            identity.may_keep(txn, &dn, Right::Add)?;
            controls.check_assertion(&identity, || txn.find(&dn))?;
        }
        if let Some(selection) = &controls.post_read {
            reads.push(read(txn, oid::POST_READ, &dn, selection, &identity)?);
        }
        Ok(reads)
    }
}

/// RFC 4527.
fn read(txn: &Transaction<'_>, oid: &str, dn: &Dn, selection: &Selection, who: &Actor) -> Result<Control> {
    let (entry, mut attributes) = (txn.find(dn)?, Vec::new());
    entry.write_attributes(selection, &who.view(&entry)?, &mut attributes)?;
    Ok(read_response(oid, &entry.dn(), |out| out.append(&mut attributes)))
}

impl From<Barred> for Failure {
    fn from(barred: Barred) -> Self {
        match barred {
            Barred::Denied(denied) => denied.into(),
            Barred::Store(error) => error.into(),
        }
    }
}
