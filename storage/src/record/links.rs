//! Keeps the sets that say who is a member of what, in both directions. They cover live records only.

use std::collections::BTreeSet;

use replication::{Attribute, KeyKind, Name, Uuid, ValueKey};
use roaring::RoaringBitmap;

use super::row::{self, Row, Stored};
use crate::keys::{self, Id, Mark};
use crate::layer::Table;
use crate::{Result, Snapshot, Transaction};

const SUSPECTS_PER_TURN: usize = 256;
const MANY_TARGETS: u64 = 64;
/// Reading this many ids of a set costs about as much as looking one set up.
const IDS_PER_LOOKUP: u64 = 64;

/// What the loaded values of one attribute contribute.
#[derive(Default)]
pub(crate) struct Links<'a> {
    pub(crate) targets: BTreeSet<Uuid>,
    pub(crate) bound: BTreeSet<(Uuid, &'a ValueKey)>,
    pub(crate) literals: BTreeSet<&'a [u8]>,
}

impl<'a> Links<'a> {
    pub(crate) fn of(attribute: Option<&'a Attribute>) -> Self {
        let mut links = Self::default();
        for (attribute, key) in attribute.iter().flat_map(|&all| all.values.present().map(move |(key, _)| (all, key))) {
            let target = attribute.target(key);
            links.targets.extend(target);
            match (key.kind(), target) {
                (KeyKind::Literal(_), Some(target)) => drop(links.bound.insert((target, key))),
                (KeyKind::Literal(form), None) => drop(links.literals.insert(form)),
                _ => {}
            }
        }
        links
    }
}

impl Snapshot<'_> {
    /// The live records that follow `target`, each with the attribute that does.
    pub(crate) fn links_to(&self, target: Id) -> Result<Vec<(Name, Id)>> {
        let (prefix, mut links) = (keys::groups(target, None), Vec::new());
        for set in self.rows.sets(Table::Links, &prefix, &[])? {
            let (key, groups) = set?;
            // The key has the name in lower case, and a new fact must have it as the schema spells it.
            let name = &key[prefix.len()..];
            let name = Name::new(self.schema().attribute(name).map_or(name, |kind| kind.name.as_bytes()));
            links.extend(groups.load_few()?.into_iter().map(|group| (name.clone(), group)));
        }
        Ok(links)
    }

    /// The live records that follow any of these.
    pub(crate) fn followers(&self, targets: &RoaringBitmap) -> Result<RoaringBitmap> {
        if targets.len() >= MANY_TARGETS
            && let Some(groups) = self.followers_among_all(targets)?
        {
            return Ok(groups);
        }
        let mut groups = RoaringBitmap::new();
        for target in targets {
            for set in self.rows.sets(Table::Links, &keys::groups(target, None), &[])? {
                set?.1.add_to(&mut groups)?;
            }
        }
        Ok(groups)
    }

    /// The same by a look at every group. Gives up once it has read as much as asking each target would.
    fn followers_among_all(&self, targets: &RoaringBitmap) -> Result<Option<RoaringBitmap>> {
        let (mut groups, mut allowance) = (RoaringBitmap::new(), targets.len());
        for set in self.rows.sets(Table::Links, keys::ALL_MEMBERS, &[])? {
            let (key, members) = set?;
            let Some(left) = allowance.checked_sub(1 + members.estimate() / IDS_PER_LOOKUP) else { return Ok(None) };
            allowance = left;
            if !members.load()?.is_disjoint(targets) {
                groups.insert(keys::id_at(&key, keys::ALL_MEMBERS.len())?);
            }
        }
        Ok(Some(groups))
    }
}

impl Transaction<'_> {
    /// The value rows must be written already.
    pub(super) fn update_links(&self, id: Id, old: &Stored, new: &Stored) -> Result<()> {
        let names: BTreeSet<&Name> = old.large.iter().chain(&new.large).map(|large| &large.name).collect();
        for name in names {
            let [before, after] = [old, new]
                .map(|stored| Links::of(stored.record.attributes.get(name).filter(|_| stored.record.head.is_live())));
            let forms = &before.literals ^ &after.literals;
            for form in &forms {
                self.out.mark(Table::Links, &keys::literal(name, form), id, after.literals.contains(form));
            }
            self.tell_literals(name, &forms, [old, new])?;
            for &(target, key) in before.bound.difference(&after.bound) {
                self.out.delete(Table::BoundLiterals, &keys::bound_literal(id, name, target, key));
            }
            for &(target, key) in after.bound.difference(&before.bound) {
                self.out.put(Table::BoundLiterals, &keys::bound_literal(id, name, target, key), &[]);
            }
            let members = keys::members(id, name);
            for &target in before.targets.symmetric_difference(&after.targets) {
                // A link and any number of bound literals can name one entry, and not all of them are loaded.
                let linked = after.targets.contains(&target)
                    || new.record.head.is_live() && !self.keys_following(id, name, target)?.is_empty();
                let (target, _) = self.id_for(target)?;
                self.out.mark(Table::Links, &members, target, linked);
                self.out.mark(Table::Links, &keys::groups(target, Some(name)), id, linked);
                self.tell_link(name, target);
            }
        }
        Ok(())
    }

    /// The keys of a live record's values that follow `target`.
    pub(crate) fn keys_following(&self, id: Id, name: &Name, target: Uuid) -> Result<Vec<ValueKey>> {
        let link = self.value_row(id, name, &ValueKey::link(target))?;
        let mut found: Vec<_> = link.filter(|(_, fact)| fact.value.is_some()).map(|(key, _)| key).into_iter().collect();
        let prefix = keys::bound_literal(id, name, target, &[]);
        for row in self.rows.rows(Table::BoundLiterals, &prefix, &[])? {
            found.extend(self.value_row(id, name, &row?.0[prefix.len()..])?.map(|(key, _)| key));
        }
        Ok(found)
    }

    /// These entries have a new DN, or have appeared or gone, so their groups show other values now. A group may have
    /// lost its last member, and clients that poll by `modifyTimestamp` must look at it again.
    pub(super) fn touch_groups_of(&self, members: &RoaringBitmap, raise_timestamp: bool) -> Result<()> {
        for id in self.followers(members)? {
            let Some(old) = self.row(id)? else { continue };
            let before = old.modified_unix_seconds();
            let modified = if raise_timestamp { before.max(self.now_unix_seconds()) } else { before };
            // Whether it does break the schema is left to whoever asks, or deleting n members would cost n².
            if modified != before || !old.is_suspect() {
                self.patch_row(id, &old, modified, true);
                self.update_modified_term(id, before, modified);
            }
        }
        Ok(())
    }

    /// Takes the mark from some of the live suspects from `first` on that turn out to be sound, which keeps listing
    /// conflicts cheap. Returns where to go on.
    pub fn acquit_suspects(&self, first: u32) -> Result<Option<u32>> {
        let suspects = self.marked(Mark::Suspect)?;
        let mut suspects = suspects.range(first..);
        for id in suspects.by_ref().take(SUSPECTS_PER_TURN) {
            if let Some(row) = self.row(id)?
                && self.node(id)?.role.is_live()
                && self.violations(id, &row)?.is_empty()
            {
                self.patch_row(id, &row, row.modified_unix_seconds(), false);
            }
        }
        Ok(suspects.next())
    }

    fn patch_row(&self, id: Id, old: &Row<'_>, modified_unix_seconds: i64, suspect: bool) {
        let mut bytes = old.bytes().to_vec();
        row::patch(&mut bytes, modified_unix_seconds, suspect);
        self.out.put(Table::Records, &id.to_be_bytes(), &bytes);
        self.mark(Mark::Suspect, id, suspect);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use replication::ServerId;
    use schema::Schema;

    use super::*;
    use crate::{Settings, Store};

    #[test]
    fn the_same_groups_are_found_from_either_end() {
        let schema = Arc::new(Schema::builtin());
        let store = Store::in_memory(Settings::new(ServerId(1), schema.parse_dn(b"dc=x").unwrap(), schema)).unwrap();
        let (name, members) = (Name::new(b"member"), |group: Id| group * 10..group * 10 + 15);
        let link_all = |txn: &Transaction<'_>| {
            for (group, member) in (0..100).flat_map(|group| members(group).map(move |member| (group, member))) {
                txn.out.mark(Table::Links, &keys::members(group, &name), member, true);
                txn.out.mark(Table::Links, &keys::groups(member, Some(&name)), group, true);
            }
            Ok(())
        };
        store.write_now(1, link_all).unwrap();
        let snapshot = store.snapshot().unwrap();
        for (targets, by_groups) in [(203..210, false), (203..283, false), (203..603, true)] {
            let targets = RoaringBitmap::from_iter(targets);
            let expected = (0..100).filter(|&group| members(group).any(|member| targets.contains(member))).collect();
            assert_eq!(snapshot.followers(&targets).unwrap(), expected);
            assert_eq!(snapshot.followers_among_all(&targets).unwrap(), by_groups.then_some(expected));
        }
    }
}
