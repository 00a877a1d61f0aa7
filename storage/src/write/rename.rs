//! Modify DN.

use replication::{Csn, Fact, Head, Parent, Rdn, Record};
use schema::Dn;

use super::Options;
use super::modify::Edit;
use super::value::rdn_fact;
use crate::keys::Id;
use crate::record::Before;
use crate::record::row::Stored;
use crate::tree::Role;
use crate::{Error, Refusal, Result, Transaction};

impl Transaction<'_> {
    /// Gives the entry at `dn`, with all below it, the DN `target`.
    pub fn rename(&self, dn: &Dn, target: &Dn, delete_old_rdn: bool, options: Options<'_>) -> Result<()> {
        let (entry, group) = self.find_in_group(dn)?;
        let (Some(old_parent), Some(new_parent)) = (dn.parent(), target.parent()) else {
            return Err(Refusal::AlreadyExists.into());
        };
        if *dn == self.settings().suffix {
            return Err(Refusal::Unwilling(
                "the suffix cannot be renamed; export the directory, edit the DNs and import it",
            )
            .into());
        }
        if new_parent.is_within(dn) {
            return Err(Refusal::Unwilling("an entry cannot move below itself; choose another new superior").into());
        }
        let parent = (new_parent != old_parent).then(|| self.parent_fact(&new_parent)).transpose()?;
        if target != dn && self.descend(target.key())?.is_ok() {
            return Err(Refusal::AlreadyExists.into());
        }
        // A rename and a move are separate facts, so that one at each of two nodes both stand.
        let rdn = rdn_fact(self.settings(), target)?;
        let only_moves = parent.is_some() && rdn.text == dn.rdn_text(0).into();
        let respells = !only_moves && rdn.text != entry.dn_parts()[0].into();
        let rdn = (rdn.key != dn.rdn_key(0).into() || respells).then_some(rdn);

        let csn = self.issue_csn();
        self.bind_literals(dn, true, csn)?;
        if target != dn {
            self.delete_twins(&group, csn, options)?;
        }
        let name = Head {
            rdn: rdn.clone().and_then(|rdn| Fact::some(csn, rdn)),
            parent: parent.and_then(|parent| Fact::some(csn, parent)),
            ..Head::default()
        };
        for id in group.into_iter().filter(|&id| id != entry.id || entry.node.role == Role::Glue) {
            // The children of a deleted record or a twin are shown under this DN, and must come along.
            if self.child_count(id)? > 0 {
                self.hold_displaced(id, &name, csn)?;
                self.apply(self.head(id)?.0, Record { head: name.clone(), ..Record::default() }, None)?;
            }
        }
        if entry.is_glue() {
            return Ok(());
        }
        self.hold_displaced(entry.id, &name, csn)?;
        let claim = Fact::some(csn, ()).filter(|_| target != dn);
        let head = Head { claim, touched: self.touched(csn, options).touched, ..name };
        self.rename_record(entry.id, head, delete_old_rdn, csn)
    }

    /// Writes `head` to a live record, with the values that go with any new RDN in it.
    pub(crate) fn rename_record(&self, id: Id, head: Head, delete_old_rdn: bool, csn: Csn) -> Result<()> {
        let row = self.row(id)?.ok_or(Error::Damaged("the tree"))?;
        let before = Before::whole(id, &row)?;
        let attributes = match &head.rdn {
            Some(rdn) => self.rdn_edit(id, &before.stored, &rdn.value, delete_old_rdn, csn)?.finish()?,
            None => Default::default(),
        };
        self.apply_checked(&row, before, Record { head, attributes })?;
        self.check_same_structure(id, &row)
    }

    fn rdn_edit<'t>(
        &'t self,
        id: Id,
        stored: &'t Stored,
        rdn: &Rdn,
        delete_old_rdn: bool,
        csn: Csn,
    ) -> Result<Edit<'t>> {
        let mut edit = Edit::new(self, id, stored, csn);
        let describe = |name: &[u8]| self.schema().description(name).map_err(Refusal::from);
        let written = |value: &replication::RdnValue| {
            let fact = stored.record.attributes.get(&value.name).and_then(|attribute| attribute.values.get(&value.key));
            fact.and_then(|fact| fact.value.clone()).unwrap_or_else(|| value.value.clone())
        };
        for old in edit.rdn_values() {
            // The old RDN may be all that shows a value, so one that stays is written again.
            match describe(&old.name) {
                Ok(description) if delete_old_rdn => edit.remove(&description, &old.value, true)?,
                Ok(description) => edit.write_again(&description, written(old))?,
                Err(_) => {}
            }
        }
        for new in &rdn.values {
            let respelled =
                delete_old_rdn && edit.rdn_values().iter().any(|old| (&old.name, &old.key) == (&new.name, &new.key));
            edit.write_again(&describe(&new.name)?, if respelled { new.value.clone() } else { written(new) })?;
        }
        Ok(edit)
    }

    /// Moving a member of a cycle would send the displaced one back under its own parent. Writing where that one is
    /// shown keeps it there.
    fn hold_displaced(&self, moved: Id, name: &Head, csn: Csn) -> Result<()> {
        let top = self.topmost(moved)?;
        if name.parent.is_none() || top == moved || !self.node(top)?.displaced {
            return Ok(());
        }
        let (uuid, head) = self.head(top)?;
        if self.ancestry(self.named_parent(&head)?)?.contains(&moved) {
            let head = Head { parent: Fact::some(csn, Parent::Suffix), ..Head::default() };
            self.apply(uuid, Record { head, ..Record::default() }, None)?;
        }
        Ok(())
    }
}
