//! Memberships as clients see them. A link shows as its target's current DN, and only while the target holds that DN.
//! A literal that is not bound shows as written, and matches by name.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::rc::Rc;

use replication::{Bytes, KeyKind, Name, Uuid, ValueKey, bounded};
use roaring::RoaringBitmap;
use schema::{AttributeType, Description, Dn, Filter};

use super::screen::mark;
use super::{Entry, Everything, Screen, Snapshot};
use crate::keys::{self, Id};
use crate::layer::Table;
use crate::record::row::Large;
use crate::tree::{Nodes, PER_ROW, Path, Role};
use crate::{Derived, Result};

const FIRST_ROWS: usize = 16;

/// The attributes that make an entry a `memberOf` another.
const MEMBER_ATTRIBUTES: [&[u8]; 2] = [b"member", b"uniqueMember"];

pub(crate) fn is_membership(name: &Name) -> bool {
    MEMBER_ATTRIBUTES.iter().any(|member| name.eq_ignore_ascii_case(member))
}

impl Snapshot<'_> {
    /// Shows `visit` each value of a live record's large attribute, once, in two parts, until it breaks.
    pub(crate) fn visit_large(
        &self,
        id: Id,
        large: &Large,
        nodes: &mut Nodes<'_>,
        mut visit: impl FnMut([&[u8]; 2]) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let members = self.rows.set(Table::Links, &keys::members(id, &large.name))?.load()?;
        let mut shown_literals = BTreeSet::new();
        if large.from_rdn.iter().try_for_each(|value| visit([value, &[]])).is_break() {
            return Ok(ControlFlow::Break(()));
        }
        for text in self.texts(id, large)? {
            let (key, text) = text?;
            let repeated = match key.kind() {
                KeyKind::Literal(form) => {
                    !shown_literals.insert(Bytes::from(form))
                        || self.holder_named(&text)?.is_some_and(|id| members.contains(id))
                }
                _ => false,
            };
            if !repeated && visit([&text, &[]]).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        self.visit_dns(&members, nodes, visit)
    }

    /// No less than the number of a large attribute's values.
    pub(crate) fn estimate_values(&self, id: Id, large: &Large) -> Result<usize> {
        Ok((large.texts + self.rows.set(Table::Links, &keys::members(id, &large.name))?.estimate()) as usize)
    }

    /// The plain values and the unbound literals.
    fn texts(&self, id: Id, large: &Large) -> Result<impl Iterator<Item = Result<(ValueKey, Bytes)>>> {
        let rows = (large.texts > 0).then(|| self.value_rows(id, &large.name, &[])).transpose()?.into_iter().flatten();
        let texts = rows.filter_map(move |row| {
            let text = |(key, fact): crate::record::large::ValueRow| match (key.kind(), fact.value) {
                (KeyKind::Plain(_), Some(text)) => Ok(Some((key, text))),
                (KeyKind::Literal(_), Some(text)) if self.bound_to(id, &large.name, &key)?.is_none() => {
                    Ok(Some((key, text)))
                }
                _ => Ok(None),
            };
            row.and_then(text).transpose()
        });
        Ok(texts.take(large.texts as usize))
    }

    fn bound_to(&self, id: Id, name: &Name, literal: &ValueKey) -> Result<Option<Uuid>> {
        let binding = self.value_row(id, name, &literal.binding())?;
        Ok(binding.and_then(|(_, fact)| Uuid::from_slice(&fact.value?).ok()))
    }

    /// How many values a large attribute shows, up to `limit`. It stops there, so a huge group costs no more than a
    /// small one.
    pub(crate) fn count_shown(&self, id: Id, large: &Large, limit: usize) -> Result<usize> {
        let texts = large.texts as usize + large.from_rdn.len();
        let mut targets = BTreeSet::new();
        if texts >= limit {
            return Ok(limit);
        }
        // Nearly always the first rows settle it. The set costs more to load, but has no removed values to pass over.
        for (seen, row) in self.value_rows(id, &large.name, &[])?.enumerate() {
            if seen == FIRST_ROWS {
                let (members, mut count) =
                    (self.rows.set(Table::Links, &keys::members(id, &large.name))?.load()?, texts);
                let _ = self.visit_dns(&members, &mut self.nodes(), |_| {
                    count += 1;
                    if count < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                })?;
                return Ok(count);
            }
            let (key, fact) = row?;
            let target = match key.kind() {
                KeyKind::Link(target) if fact.value.is_some() => Some(target),
                KeyKind::Literal(_) if fact.value.is_some() => self.bound_to(id, &large.name, &key)?,
                _ => None,
            };
            if let Some(target) = target.map(|uuid| self.id_of(uuid)).transpose()?.flatten()
                && self.is_holder(target)?
                && targets.insert(target)
                && texts + targets.len() >= limit
            {
                break;
            }
        }
        Ok(texts + targets.len())
    }

    pub(crate) fn is_holder(&self, id: Id) -> Result<bool> {
        let node = self.node(id)?;
        Ok(node.role == Role::Holder && self.path(node.above)?.is_some())
    }

    pub(crate) fn holder_named(&self, dn: &[u8]) -> Result<Option<Id>> {
        self.schema().parse_dn(dn).map_or(Ok(None), |dn| self.holder(dn.key()))
    }

    /// Shows `visit` the DN of each of these records that holds one, in two parts, until it breaks.
    #[inline]
    pub(crate) fn visit_dns(
        &self,
        ids: &RoaringBitmap,
        nodes: &mut Nodes<'_>,
        mut visit: impl FnMut([&[u8]; 2]) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let (mut above, mut path): (Option<Id>, Option<Rc<Path>>) = (None, None);
        // By ranges, since roaring 0.12.0's `next_many` skips a run that fills a whole container.
        let mut ids = ids.iter();
        while let Some(range) = ids.next_range() {
            for number in range.start() / PER_ROW as Id..=range.end() / PER_ROW as Id {
                let first = number * PER_ROW as Id;
                let Some(row) = nodes.row_of(first)? else { continue };
                // No id is the highest number.
                for id in first.max(*range.start())..(first + (PER_ROW as Id - 1)).min(*range.end()) + 1 {
                    let Some((parent, rdn)) = row.holder(id)? else { continue };
                    if above.replace(parent) != Some(parent) {
                        path = self.path(parent)?;
                    }
                    if path.as_ref().is_some_and(|path| visit([rdn, &path.tail]).is_break()) {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The live records whose attribute shows the DN with this key as a membership.
    pub(crate) fn groups_showing(&self, name: &Name, dn_key: &[u8]) -> Result<Rc<RoaringBitmap>> {
        self.remembered(&[b"g", name, &[0], dn_key], || {
            let mut groups = RoaringBitmap::new();
            self.add_groups(name, self.holder(dn_key)?, Some(dn_key), &mut groups).map(|()| groups)
        })
    }

    fn add_groups(
        &self,
        name: &Name,
        holder: Option<Id>,
        dn_key: Option<&[u8]>,
        groups: &mut RoaringBitmap,
    ) -> Result<()> {
        let keys =
            [holder.map(|id| keys::groups(id, Some(name))), dn_key.map(|key| keys::literal(name, &bounded(key)))];
        keys.iter().flatten().try_for_each(|key| self.rows.set(Table::Links, key)?.add_to(groups))
    }

    /// The live records that have the entry as a member. Some may be twins.
    pub(super) fn groups_of(&self, entry: &Entry<'_>, screen: Option<&dyn Screen>) -> Result<RoaringBitmap> {
        let (dn, mut groups) = (entry.parsed_dn(), RoaringBitmap::new());
        for name in MEMBER_ATTRIBUTES {
            let mut found = RoaringBitmap::new();
            self.add_groups(&Name::new(name), Some(entry.id), dn.as_ref().map(|dn| dn.key()), &mut found)?;
            groups |= self.passing(screen, found, name)?;
        }
        Ok(groups)
    }

    /// The records that are members of the group with this DN key. Some may be hidden.
    pub(crate) fn members_of(&self, dn_key: &[u8], screen: Option<&dyn Screen>) -> Result<Rc<RoaringBitmap>> {
        self.remembered(&[b"m", mark(screen), &[0], dn_key], || {
            self.holder(dn_key)?.map_or_else(|| Ok(RoaringBitmap::new()), |id| self.members(id, screen))
        })
    }

    fn members(&self, group: Id, screen: Option<&dyn Screen>) -> Result<RoaringBitmap> {
        let mut members = RoaringBitmap::new();
        let large = self.row(group)?.map(|row| row.large()).transpose()?.unwrap_or_default();
        for large in large.iter().filter(|large| is_membership(&large.name)) {
            if !self.passes(screen, group, Some(&large.name))? {
                continue;
            }
            self.rows.set(Table::Links, &keys::members(group, &large.name))?.add_to(&mut members)?;
            for text in self.texts(group, large)? {
                members.extend(self.holder_named(&text?.1)?);
            }
        }
        Ok(members)
    }

    /// The entries from which a chain of this attribute's values leads to the DN with this key. Cycles do no harm.
    pub(crate) fn in_chain(
        &self,
        kind: &AttributeType,
        dn_key: &[u8],
        screen: Option<&dyn Screen>,
    ) -> Result<Rc<RoaringBitmap>> {
        self.remembered(&[b"c", mark(screen), &[0], kind.name.as_bytes(), &[0], dn_key], || {
            let mut reached = RoaringBitmap::new();
            let mut pending = vec![(self.holder(dn_key)?, Some(dn_key.to_vec()))];
            while let Some((holder, key)) = pending.pop() {
                let next = match (Derived::of(kind), holder) {
                    (Some(Derived::MemberOf), Some(group)) => self.members(group, screen)?,
                    (Some(_), _) => RoaringBitmap::new(),
                    (None, _) => self.naming(kind, key.as_deref().unwrap_or_default())?,
                };
                for id in self.passing(screen, next - &reached, kind.name.as_bytes())? {
                    if self.is_holder(id)? {
                        reached.insert(id);
                        let dn = if kind.operational { None } else { self.dn_of(id)? };
                        pending
                            .push((Some(id), dn.and_then(|dn| Some(self.schema().parse_dn(&dn).ok()?.key().to_vec()))));
                    }
                }
            }
            Ok(reached)
        })
    }

    /// The records with a value of this DN-valued attribute that is the DN with this key.
    fn naming(&self, kind: &AttributeType, dn_key: &[u8]) -> Result<RoaringBitmap> {
        let name = kind.name.as_bytes();
        let mut found = RoaringBitmap::clone(&*self.groups_showing(&Name::new(name), dn_key)?);
        if let (false, Ok(attribute), Some(rule)) =
            (self.settings().is_link(name), self.schema().description(name), kind.equality)
        {
            found |= self.matching_dn(attribute, rule, dn_key)?;
        }
        Ok(found)
    }

    fn matching_dn(&self, attribute: Description, rule: schema::Rule, dn_key: &[u8]) -> Result<RoaringBitmap> {
        let test = schema::Test::Equal { rule, value: dn_key.into() };
        let filter = Filter::Item(schema::Item { attribute: Some(attribute), test, dn_attributes: false });
        let mut search = self.search(&self.settings().suffix, super::Scope::Subtree, &filter)?;
        let (mut walk, mut found) = (self.walk(&mut search), RoaringBitmap::new());
        while let Some(entry) = walk.next_entry()? {
            if entry.matches(&filter, &Everything)? {
                found.insert(entry.id);
            }
        }
        Ok(found)
    }

    /// Whether the group has this very class, and `member` itself among the values of this attribute.
    pub fn is_listed_in(&self, member: &Dn, group: &Dn, class: &str, attribute: &AttributeType) -> Result<bool> {
        let (schema, name) = (self.schema(), attribute.name.as_bytes());
        let is_class = |own: &[u8]| schema.class(own).is_some_and(|own| own.name == class);
        match self.lookup(group)?.filter(|group| group.classes().any(is_class)) {
            None => Ok(false),
            Some(group) if self.settings().is_link(name) => {
                Ok(self.groups_showing(&Name::new(name), member.key())?.contains(group.id))
            }
            Some(group) => group.matches(&Filter::equal(schema, name, member.text().as_bytes()), &Everything),
        }
    }

    /// For each group, whether `member` is in it, directly or through other groups. The walk goes upward, so a huge
    /// group costs no more than a small one.
    pub fn is_nested_in<'g>(&self, member: &Dn, groups: impl Iterator<Item = &'g Dn>) -> Result<Vec<bool>> {
        let (mut reached, mut pending) =
            (RoaringBitmap::new(), vec![(self.holder(member.key())?, Some(member.clone()))]);
        while let Some((holder, dn)) = pending.pop() {
            let mut above = RoaringBitmap::new();
            for name in MEMBER_ATTRIBUTES {
                self.add_groups(&Name::new(name), holder, dn.as_ref().map(Dn::key), &mut above)?;
            }
            for id in above - &reached {
                if let Some(group) = self.entry_in(&[id])?.filter(|group| !group.is_glue()) {
                    reached.insert(id);
                    pending.push((Some(id), group.parsed_dn()));
                }
            }
        }
        groups.map(|group| Ok(self.holder(group.key())?.is_some_and(|id| reached.contains(id)))).collect()
    }

    fn remembered(&self, key: &[&[u8]], work: impl FnOnce() -> Result<RoaringBitmap>) -> Result<Rc<RoaringBitmap>> {
        let key = Bytes::concat(key);
        if let Some(ids) = self.cache().memberships.get(&key) {
            return Ok(ids.clone());
        }
        let ids = Rc::new(work()?);
        self.cache().memberships.insert(key, ids.clone());
        Ok(ids)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use replication::ServerId;
    use schema::Schema;

    use super::*;
    use crate::tree::{Node, SUFFIX, encode_nodes};
    use crate::{Settings, Store};

    #[test]
    fn every_member_is_shown_however_the_set_holds_them() {
        const IDS: Id = 200_000;
        let schema = Arc::new(Schema::builtin());
        let store = Store::in_memory(Settings::new(ServerId(1), schema.parse_dn(b"dc=x").unwrap(), schema)).unwrap();
        let holder = Node { role: Role::Holder, above: SUFFIX, ..Node::default() };
        let fill = |txn: &crate::Transaction<'_>| {
            for number in 1..IDS / PER_ROW as Id {
                let rdns: [_; PER_ROW] = std::array::from_fn(|at| (number * PER_ROW as Id + at as Id).to_be_bytes());
                let row = encode_nodes(rdns.each_ref().map(|rdn| (holder, &rdn[..])));
                txn.out.put(Table::Nodes, &number.to_be_bytes(), &row);
            }
            Ok(())
        };
        store.write_now(1, fill).unwrap();

        // One run, short runs, a bitmap and a list.
        for (kept, of) in [(1, 1), (40, 50), (2, 3), (1, 100)] {
            let expected: Vec<Id> = (19..IDS).filter(|id| id % of < kept).collect();
            let (mut members, mut shown) = (RoaringBitmap::from_iter(&expected), Vec::new());
            members.optimize();
            let show = |[rdn, _]: [&[u8]; 2]| {
                shown.push(keys::id_at(rdn, 0).unwrap());
                ControlFlow::Continue(())
            };
            let snapshot = store.snapshot().unwrap();
            let _ = snapshot.visit_dns(&members, &mut snapshot.nodes(), show).unwrap();
            assert!(shown == expected, "{} of {} members are shown", shown.len(), expected.len());
        }
    }
}
