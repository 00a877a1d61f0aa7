//! What a client that keeps a tree of its own must be told about this one.

use replication::Uuid;

use super::Ids;
use crate::keys::Mark;
use crate::tree::{Role, TOP};
use crate::{Entry, Result, Snapshot};

impl Snapshot<'_> {
    /// The UUID of any record, shown or not. As glue it shows another.
    pub fn record_uuid(&self, id: u32) -> Result<Option<Uuid>> {
        Ok(self.row(id)?.map(|row| row.uuid()))
    }

    /// The DN that a record has, or would have if it were shown.
    pub fn record_dn(&self, id: u32) -> Result<Option<Vec<u8>>> {
        Ok(self.dn_of(id)?.map(|dn| dn.to_vec()))
    }

    /// The records that have children.
    pub fn parents(&self) -> Result<Ids> {
        self.marked(Mark::HasChildren)
    }

    pub fn below(&self, tops: &Ids) -> Result<Ids> {
        Ok(self.descendants(&Vec::from_iter(tops & self.parents()?))?.1)
    }

    /// In an order that has each entry after its ancestors.
    pub fn parents_first(&self, ids: &Ids) -> Result<Vec<u32>> {
        if ids.len() < 2 {
            return Ok(ids.iter().collect());
        }
        let (with_children, mut nodes) = (self.parents()?, self.nodes());
        let (mut inner, mut leaves) = (Vec::new(), Vec::new());
        for id in ids {
            match nodes.get(id)?.0 {
                node if node.above == TOP => inner.push((0, id)),
                // The children at a shared DN may stand under another record.
                node if node.shared || with_children.contains(id) => inner.push((self.ancestry(id)?.len(), id)),
                _ => leaves.push(id),
            }
        }
        inner.sort_unstable();
        Ok(inner.into_iter().map(|(_, id)| id).chain(leaves).collect())
    }
}

impl Entry<'_> {
    pub fn is_suffix(&self) -> bool {
        self.node.above == TOP
    }

    /// Whether it has been renamed or moved since it was made.
    pub fn was_renamed(&self) -> Result<bool> {
        let head = self.row.head()?;
        let created = head.created.map(|fact| fact.csn);
        Ok(head.rdn.map(|fact| fact.csn) != created || head.parent.map(|fact| fact.csn) != created)
    }

    /// Whether no other entry depends on it: no child, and no glue above it.
    pub fn stands_alone(&self) -> Result<bool> {
        let snapshot = self.snapshot;
        let parent = snapshot.shown_in(&snapshot.group_of(self.node.above)?)?;
        let is_under_glue = parent.is_some_and(|(_, role)| role == Role::Glue);
        Ok(!is_under_glue && !snapshot.has_children(&snapshot.group_of(self.id)?)?)
    }
}
