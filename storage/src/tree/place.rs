//! Moves a record in the tree, and settles who holds each DN that this affects.
//!
//! The `above` links never form a cycle, at any step.

use std::collections::BTreeSet;

use replication::{Bytes, Head, Parent};
use roaring::RoaringBitmap;
use smallvec::smallvec;

use super::{Group, NOWHERE, Node, Role, SUFFIX, TOP};
use crate::keys::{self, Id, Mark};
use crate::layer::Table;
use crate::stream::Event;
use crate::{Result, Transaction};

impl Transaction<'_> {
    /// Follows a change to a record's head; its row must be written already. `unnamed` says that no other record has
    /// named this one yet. Returns the records that clients now see at another DN, or have begun or ceased to see.
    pub(crate) fn update_tree(&self, id: Id, old: &Head, new: &Head, unnamed: bool) -> Result<RoaringBitmap> {
        let mut tree = Tree { txn: self, renamed: RoaringBitmap::new() };
        let created = |head: &Head| head.is_created();
        let moved = created(old) != created(new) || old.parent != new.parent;
        if !moved && (old.is_live(), &old.rdn, &old.claim) == (new.is_live(), &new.rdn, &new.claim)
            || !created(old) && !created(new)
        {
            return Ok(tree.renamed);
        }

        let mut node = self.node(id)?;
        let topmost = if moved && created(old) { self.topmost(id)? } else { id };
        tree.leave(id, old)?;
        if moved {
            if created(old) {
                tree.stand(id, NOWHERE, false, None)?;
                tree.restore_if_freed(topmost)?;
            }
            (node.above, node.displaced) = tree.break_cycle(id, new)?;
        }
        let text = new.rdn.as_ref().filter(|_| node.above != TOP).map_or(&[][..], |rdn| &rdn.value.text);
        tree.stand(id, node.above, node.displaced, Some(text))?;
        tree.enter(id, new)?;
        if unnamed {
            tree.renamed.remove(id);
        } else if (moved || old.rdn != new.rdn) && self.child_count(id)? > 0 {
            tree.carry(id)?;
        }
        Ok(tree.renamed)
    }

    /// The id that a record's own fact names as its parent.
    pub(crate) fn named_parent(&self, head: &Head) -> Result<Id> {
        Ok(match head.parent.as_ref().filter(|_| head.is_created()).map(|fact| fact.value) {
            None => NOWHERE,
            Some(Parent::None) => TOP,
            Some(Parent::Suffix) => SUFFIX,
            Some(Parent::Entry(uuid)) => self.id_for(uuid)?.0,
        })
    }
}

struct Tree<'t> {
    txn: &'t Transaction<'t>,
    renamed: RoaringBitmap,
}

impl Tree<'_> {
    /// If `id` was displaced by a cycle that no longer closes, it goes back under its own parent.
    fn restore_if_freed(&mut self, id: Id) -> Result<()> {
        if self.txn.node(id)?.displaced {
            let (_, head) = self.txn.head(id)?;
            let parent = self.txn.named_parent(&head)?;
            if self.txn.topmost(parent)? != id {
                self.relocate(id, &head, parent, false)?;
            }
        }
        Ok(())
    }

    /// For a record that stands nowhere: what it goes under, and whether that displaces it. If its parent is below it,
    /// the member of that cycle with the latest move goes under the suffix.
    fn break_cycle(&mut self, id: Id, head: &Head) -> Result<(Id, bool)> {
        let parent = self.txn.named_parent(head)?;
        let cycle = self.txn.ancestry(parent)?;
        if cycle.last() != Some(&id) {
            return Ok((parent, false));
        }
        let heads = cycle.into_iter().map(|member| Ok((member, self.txn.head(member)?))).collect::<Result<Vec<_>>>()?;
        match heads.into_iter().max_by_key(|(_, (uuid, head))| (head.parent.as_ref().map(|fact| fact.csn), *uuid)) {
            Some((latest, (_, head))) if latest != id => {
                self.relocate(latest, &head, SUFFIX, true).map(|()| (parent, false))
            }
            _ => Ok((SUFFIX, true)),
        }
    }

    fn relocate(&mut self, id: Id, head: &Head, above: Id, displaced: bool) -> Result<()> {
        self.leave(id, head)?;
        self.stand(id, above, displaced, None)?;
        self.carry(id)?;
        self.enter(id, head)
    }

    /// All below the record have new DNs.
    fn carry(&mut self, id: Id) -> Result<()> {
        self.txn.tell(Event::Carried(id));
        self.renamed |= self.txn.descendants(&[id])?.1;
        Ok(())
    }

    /// For a record that is not present.
    fn stand(&self, id: Id, above: Id, displaced: bool, rdn: Option<&[u8]>) -> Result<()> {
        if self.txn.node(id)?.displaced != displaced {
            self.txn.mark(Mark::Displaced, id, displaced);
        }
        self.txn.write_node(id, Node { above, displaced, ..Node::default() }, rdn)
    }

    /// Makes the record present if it should be, and with it any deleted ancestors.
    fn enter(&mut self, mut id: Id, head: &Head) -> Result<()> {
        if !(head.is_live() || head.is_created() && self.txn.child_count(id)? > 0) {
            return Ok(());
        }
        let mut ancestor;
        let mut head = head;
        loop {
            let above = self.txn.node(id)?.above;
            let key = rdn_key(head, above);
            let others = self.txn.present_under(&self.txn.group_of(above)?, key)?;
            let siblings = self.link(id, above, key, true)?;
            if others.is_empty() {
                self.set_role(id, if head.is_live() { Role::Holder } else { Role::Glue }, false)?;
            }
            self.for_each_overlap(id, others, |tree, ours, theirs| tree.settle(&[ours, theirs].concat()))?;

            let parent = self.txn.node(above)?;
            if siblings > 0 || above == TOP || parent.role != Role::Absent || parent.above == NOWHERE {
                return Ok(());
            }
            (id, ancestor) = (above, self.txn.head(above)?.1);
            head = &ancestor;
        }
    }

    /// Makes the record absent, and with it any deleted ancestors that were present only for its sake. `head` is the
    /// one that it entered with.
    fn leave(&mut self, mut id: Id, head: &Head) -> Result<()> {
        if self.txn.node(id)?.role == Role::Absent {
            return Ok(());
        }
        let mut ancestor;
        let mut head = head;
        loop {
            let above = self.txn.node(id)?.above;
            let key = rdn_key(head, above);
            let siblings = self.link(id, above, key, false)?;
            self.set_role(id, Role::Absent, false)?;
            let others = self.txn.present_under(&self.txn.group_of(above)?, key)?;
            self.for_each_overlap(id, others, |tree, ours, theirs| {
                if ours != [id] {
                    tree.settle(ours)?;
                }
                tree.settle(theirs)
            })?;

            if siblings > 0 || !matches!(self.txn.node(above)?.role, Role::Glue | Role::Behind) {
                return Ok(());
            }
            (id, ancestor) = (above, self.txn.head(above)?.1);
            head = &ancestor;
        }
    }

    /// Puts the record among its parent's children, or takes it out. Returns how many others there are.
    fn link(&self, id: Id, above: Id, rdn_key: &[u8], present: bool) -> Result<u32> {
        let out = self.txn.out;
        out.mark(Table::Tree, &keys::place(above, rdn_key), id, present);
        out.mark(Table::Tree, &keys::children(above), id, present);
        let siblings = self.txn.child_count(above)?.saturating_sub(u32::from(!present));
        match siblings + u32::from(present) {
            0 => out.delete(Table::ChildCounts, &above.to_be_bytes()),
            count => out.put(Table::ChildCounts, &above.to_be_bytes(), &count.to_be_bytes()),
        }
        if siblings == 0 {
            self.txn.mark(Mark::HasChildren, above, present);
        }
        Ok(siblings)
    }

    /// Visits each DN at which the subtree of `id` and those of `others` both have records, from the top. Only there
    /// can joining or parting them change a role, so the cost is that of the overlap, which is nearly always nothing.
    fn for_each_overlap(
        &mut self,
        id: Id,
        others: Group,
        visit: impl Fn(&mut Self, &[Id], &[Id]) -> Result<()>,
    ) -> Result<()> {
        if others.is_empty() {
            return Ok(());
        }
        let mut pending: Vec<(Group, Group)> = vec![(smallvec![id], others)];
        while let Some((ours, theirs)) = pending.pop() {
            visit(self, &ours, &theirs)?;
            let count =
                |group: &Group| group.iter().map(|&id| self.txn.child_count(id).map(u64::from)).sum::<Result<u64>>();
            let fewer = if count(&ours)? <= count(&theirs)? { &ours } else { &theirs };
            let mut rdn_keys = BTreeSet::<Bytes>::new();
            for child in self.txn.children(fewer)? {
                rdn_keys.extend(self.txn.head(child)?.1.rdn.map(|rdn| rdn.value.key));
            }
            for key in rdn_keys {
                let pair = (self.txn.present_under(&ours, &key)?, self.txn.present_under(&theirs, &key)?);
                pending.extend(Some(pair).filter(|(ours, theirs)| !ours.is_empty() && !theirs.is_empty()));
            }
        }
        Ok(())
    }

    /// Gives each record of a group its role: the live one with the oldest claim holds the DN.
    fn settle(&mut self, group: &[Id]) -> Result<()> {
        let mut ranked = Vec::with_capacity(group.len());
        for &id in group {
            let (uuid, head) = self.txn.head(id)?;
            ranked.push((!head.is_live(), head.rank(uuid), id));
        }
        ranked.sort_unstable();
        for (position, &(deleted, _, id)) in ranked.iter().enumerate() {
            let role = match (deleted, position) {
                (false, 0) => Role::Holder,
                (false, _) => Role::Twin,
                (true, 0) => Role::Glue,
                (true, _) => Role::Behind,
            };
            self.set_role(id, role, group.len() > 1)?;
        }
        Ok(())
    }

    fn set_role(&mut self, id: Id, role: Role, shared: bool) -> Result<()> {
        let old = self.txn.node(id)?;
        if (old.role, old.shared) == (role, shared) {
            return Ok(());
        }
        for (mark, marked) in [(Mark::Twin, Role::Twin), (Mark::Glue, Role::Glue)] {
            if (old.role == marked) != (role == marked) {
                self.txn.mark(mark, id, role == marked);
            }
        }
        if (old.role == Role::Holder) != (role == Role::Holder) {
            self.renamed.insert(id);
        }
        self.txn.tell_role(id, old, role);
        let entries = &mut self.txn.totals.borrow_mut().entries;
        *entries = (*entries + u64::from(role.is_shown())).saturating_sub(old.role.is_shown().into());
        self.txn.write_node(id, Node { role, shared, ..old }, None)
    }
}

/// All suffix entries are at one DN, whatever their facts say.
fn rdn_key(head: &Head, above: Id) -> &[u8] {
    head.rdn.as_ref().filter(|_| above != TOP).map_or(&[], |rdn| &rdn.value.key)
}
