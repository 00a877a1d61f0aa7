//! From a DN to its records, and back.

use std::rc::Rc;

use replication::{Bytes, Head, Uuid};
use roaring::RoaringBitmap;
use smallvec::{SmallVec, smallvec};

use super::{NOWHERE, Role, SUFFIX, TOP};
use crate::keys::{self, Id, Mark};
use crate::layer::Table;
use crate::{Error, Result, Snapshot};

/// The records that are present at one DN.
pub(crate) type Group = SmallVec<[Id; 4]>;

/// Where the children of one record are.
pub(crate) struct Path {
    /// What follows a child's RDN in its DN: a comma, and the record's DN.
    pub(crate) tail: Vec<u8>,
    /// The record, then its ancestors up to [`SUFFIX`].
    pub(crate) ids: SmallVec<[Id; 8]>,
}

impl Snapshot<'_> {
    pub(crate) fn id_of(&self, uuid: Uuid) -> Result<Option<Id>> {
        self.rows.get(Table::Uuids, &keys::uuid(uuid))?.map(|id| keys::id_at(&id, 0)).transpose()
    }

    /// The UUID and head of a record that the tree names.
    pub(crate) fn head(&self, id: Id) -> Result<(Uuid, Head)> {
        if id == SUFFIX {
            return Ok(Default::default());
        }
        let row = self.row(id)?.ok_or(Error::Damaged("the tree"))?;
        Ok((row.uuid(), row.head()?))
    }

    /// The group at the DN with this key, or if there is none, the deepest one above it as the error.
    pub(crate) fn descend(&self, dn_key: &[u8]) -> Result<std::result::Result<Group, Group>> {
        let Some(below) = dn_key.strip_prefix(self.settings().suffix.key()) else { return Ok(Err(Group::new())) };
        let mut group: Group = smallvec![SUFFIX];
        let mut rdn_keys =
            below.strip_suffix(&[0]).into_iter().flat_map(|rdns| rdns.split(|&byte| byte == 0)).peekable();
        while let Some(rdn_key) = rdn_keys.next() {
            let next = match group[..] {
                [parent] if rdn_keys.peek().is_some() => self.landmark(parent, rdn_key)?,
                _ => self.present_under(&group, rdn_key)?,
            };
            if next.is_empty() {
                return Ok(Err(if group[0] == SUFFIX { self.landmark(TOP, &[])? } else { group }));
            }
            group = next;
        }
        if group[0] == SUFFIX {
            group = self.landmark(TOP, &[])?;
        }
        // What follows the last RDN of a key is a `uniqueMember`'s UID, and such a value names no entry.
        Ok(if group.is_empty() || !below.is_empty() && !below.ends_with(&[0]) { Err(Group::new()) } else { Ok(group) })
    }

    /// [`Self::present_under`] for a place that many lookups pass through.
    fn landmark(&self, parent: Id, rdn_key: &[u8]) -> Result<Group> {
        let key = keys::place(parent, rdn_key);
        if let Some(group) = self.cache().landmarks.get(&key) {
            return Ok(group.clone());
        }
        let group = self.present_under(&[parent], rdn_key)?;
        self.cache().landmarks.insert(key, group.clone());
        Ok(group)
    }

    pub(crate) fn present_under(&self, parents: &[Id], rdn_key: &[u8]) -> Result<Group> {
        let mut group = Group::new();
        for &parent in parents {
            group.extend(self.rows.set(Table::Tree, &keys::place(parent, rdn_key))?.load_few()?);
        }
        Ok(group)
    }

    /// The group's holder, or its glue.
    pub(crate) fn shown_in(&self, group: &[Id]) -> Result<Option<(Id, Role)>> {
        for &id in group {
            let role = self.node(id)?.role;
            if role.is_shown() {
                return Ok(Some((id, role)));
            }
        }
        Ok(None)
    }

    /// The live record that holds the DN with this key.
    pub(crate) fn holder(&self, dn_key: &[u8]) -> Result<Option<Id>> {
        let shown = self.shown_in(&self.descend(dn_key)?.unwrap_or_default())?;
        Ok(shown.filter(|&(_, role)| role == Role::Holder).map(|(id, _)| id))
    }

    /// `None` while the creation of the record or of an ancestor has not arrived, which holds back all below it.
    pub(crate) fn path(&self, id: Id) -> Result<Option<Rc<Path>>> {
        if let Some(path) = self.cache().paths.get(&id) {
            return Ok(path.clone());
        }
        let (mut path, mut at, mut nodes) =
            (Path { tail: Vec::with_capacity(64), ids: SmallVec::new() }, id, self.nodes());
        while at > SUFFIX {
            let (node, rdn) = nodes.get(at)?;
            if !rdn.is_empty() {
                path.tail.push(b',');
                path.tail.extend_from_slice(rdn);
            }
            path.ids.push(std::mem::replace(&mut at, node.above));
        }
        if id != TOP {
            path.tail.push(b',');
            path.ids.push(SUFFIX);
        }
        path.tail.extend_from_slice(self.settings().suffix.text().as_bytes());
        let path = (at != NOWHERE).then(|| Rc::new(path));
        self.cache().paths.insert(id, path.clone());
        Ok(path)
    }

    /// The DN of any record that is not held back, deleted ones too.
    pub(crate) fn dn_of(&self, id: Id) -> Result<Option<Bytes>> {
        let mut nodes = self.nodes();
        let (node, rdn) = nodes.get(id)?;
        Ok(self.path(node.above)?.map(|path| Bytes::concat(&[rdn, &path.tail])))
    }

    pub(crate) fn child_count(&self, id: Id) -> Result<u32> {
        self.rows.get(Table::ChildCounts, &id.to_be_bytes())?.map_or(Ok(0), |count| keys::id_at(&count, 0))
    }

    pub(crate) fn has_children(&self, group: &[Id]) -> Result<bool> {
        group.iter().try_fold(false, |found, &id| Ok(found || self.child_count(id)? > 0))
    }

    pub(crate) fn children(&self, parents: &[Id]) -> Result<RoaringBitmap> {
        let mut children = RoaringBitmap::new();
        parents.iter().try_for_each(|&id| self.rows.set(Table::Tree, &keys::children(id))?.add_to(&mut children))?;
        Ok(children)
    }

    /// The present records below these: those with children, parents first, and then all of them.
    pub(crate) fn descendants(&self, tops: &[Id]) -> Result<(Vec<Id>, RoaringBitmap)> {
        let with_children = self.marked(Mark::HasChildren)?;
        let (mut inner, mut all, mut level) = (Vec::new(), RoaringBitmap::new(), self.children(tops)?);
        while !level.is_empty() {
            let start = inner.len();
            inner.extend(&level & &with_children);
            all |= level;
            level = self.children(&inner[start..])?;
        }
        Ok((inner, all))
    }

    pub(crate) fn marked(&self, mark: Mark) -> Result<RoaringBitmap> {
        self.rows.set(Table::Marked, &mark.key())?.load()
    }

    /// The group that a present record belongs to. For any other, just itself.
    pub(crate) fn group_of(&self, id: Id) -> Result<Group> {
        // Records can share a DN through their ancestors, so start from the lowest ancestor that is alone at its DN.
        let (mut rdn_keys, mut at) = (Vec::new(), id);
        while at > SUFFIX
            && let node = self.node(at)?
            && node.shared
        {
            rdn_keys
                .push(self.head(at)?.1.rdn.map(|rdn| rdn.value.key).filter(|_| node.above != TOP).unwrap_or_default());
            at = node.above;
        }
        rdn_keys.iter().rev().try_fold(smallvec![at], |parents: Group, key| self.present_under(&parents, key))
    }

    /// The ancestor, or the record itself, that stands directly under the suffix or under nothing.
    pub(crate) fn topmost(&self, id: Id) -> Result<Id> {
        Ok(self.ancestry(id)?.last().copied().unwrap_or(id))
    }

    /// The record and its ancestors, as far as they have arrived.
    pub(crate) fn ancestry(&self, id: Id) -> Result<Vec<Id>> {
        let (mut ids, mut at) = (Vec::new(), id);
        while at > SUFFIX {
            ids.push(at);
            at = self.node(at)?.above;
        }
        Ok(ids)
    }
}
