//! Delete.

use replication::{Csn, Fact, Head, Life, Record};
use schema::Dn;

use super::Options;
use crate::keys::Id;
use crate::tree::Role;
use crate::{Error, Refusal, Result, Transaction};

impl Transaction<'_> {
    /// Also deletes the twins at the DN, so that none surfaces with a working password.
    pub fn delete(&self, dn: &Dn, options: Options<'_>) -> Result<()> {
        let group = self.group_at(dn)?;
        if self.has_children(&group)? {
            return Err(Refusal::NotLeaf.into());
        }
        let csn = self.issue_csn();
        self.bind_literals(dn, false, csn)?;
        self.delete_twins(&group, csn, options)?;
        self.shown_in(&group)?.map_or(Ok(()), |(holder, _)| self.delete_record(holder, csn, options))
    }

    /// Deletes the entry and all below it, as one write.
    pub fn delete_subtree(&self, dn: &Dn, options: Options<'_>) -> Result<()> {
        let group = self.group_at(dn)?;
        let csn = self.issue_csn();
        self.bind_literals(dn, true, csn)?;
        let (inner, all) = self.descendants(&group)?;
        let leaves = &all - roaring::RoaringBitmap::from_iter(&inner);
        for id in leaves.into_iter().chain(inner.into_iter().rev()).chain(group) {
            if matches!(self.node(id)?.role, Role::Holder | Role::Twin) {
                self.delete_record(id, csn, options)?;
            }
        }
        Ok(())
    }

    pub(super) fn delete_twins(&self, group: &[Id], csn: Csn, options: Options<'_>) -> Result<()> {
        for &id in group {
            if self.node(id)?.role == Role::Twin {
                self.delete_record(id, csn, options)?;
            }
        }
        Ok(())
    }

    pub(crate) fn delete_record(&self, id: Id, csn: Csn, options: Options<'_>) -> Result<()> {
        let stored = self.load_whole(id, &self.row(id)?.ok_or(Error::Damaged("the tree"))?)?;
        let life = Life::Deleted { seen: stored.record.csns().collect(), by: self.author(options) };
        let head = Head { life: Fact::some(csn, life), ..Head::default() };
        self.apply(stored.uuid, Record { head, ..Record::default() }, None).map(drop)
    }
}
