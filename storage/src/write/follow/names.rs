//! The provider's tree, kept beside this node's own.
//!
//! The provider names parents and members by its own DNs, which clients may since have changed here or given to other
//! entries. So its DNs are looked up in its tree. As here, a name stands under its parent's UUID, and renaming a
//! subtree changes one row.

use replication::{Author, Bytes, Cookie, Fact, Head, Life, Parent, Rdn, Record, Uuid, bounded};
use schema::Dn;
use serde::{Deserialize, Serialize};

use super::copy::{LastCopy, Place, WHAT};
use crate::layer::Table;
use crate::read::derived_uuid;
use crate::write::rdn_fact;
use crate::{Result, Transaction};

const NAMES: &[u8] = b"follow/n";
const FORMER_NAMES: &[u8] = b"follow/f";

#[derive(Clone, Copy, Deserialize, Serialize)]
struct Named {
    uuid: Uuid,
    /// The entry has gone, and only keeps the way to what is left below it.
    is_glue: bool,
}

impl Transaction<'_> {
    /// Makes glue for each ancestor of `dn` that the provider has not sent, as when it has lost that entry itself.
    pub fn follow_glue(&self, dn: &Dn) -> Result<()> {
        let Some(dn) = dn.parent().filter(|parent| parent.depth() > self.settings().suffix.depth()) else {
            return Ok(());
        };
        self.follow_glue(&dn)?;
        let Some(parent) = self.parent_in_copy(&dn)? else { return Ok(()) };
        let (rdn, key) = (self.rdn_as_sent(&dn), name_key(parent, dn.rdn_key(0)));
        if self.named(&key)?.is_none() {
            let (uuid, csn) = (derived_uuid(b"followed glue", &key), self.issue_csn());
            let head = Head {
                created: Fact::some(csn, Author::default()),
                rdn: Fact::some(csn, rdn),
                parent: Fact::some(csn, parent),
                life: Fact::some(csn, Life::Deleted { seen: Cookie::default(), by: Author::default() }),
                ..Head::default()
            };
            self.apply(uuid, Record { head, ..Record::default() }, None)?;
            self.put_name(&key, Named { uuid, is_glue: true });
        }
        Ok(())
    }

    pub fn follows_parent_of(&self, dn: &Dn) -> Result<bool> {
        Ok(self.parent_in_copy(dn)?.is_some())
    }

    pub(super) fn parent_in_copy(&self, dn: &Dn) -> Result<Option<Parent>> {
        Ok(match dn.depth().saturating_sub(self.settings().suffix.depth()) {
            0 => Some(Parent::None),
            1 => Some(Parent::Suffix),
            _ => self.find_in_copy(dn.ancestor_key(1))?.map(|parent| Parent::Entry(parent.uuid)),
        })
    }

    /// The entry that has the DN with this key at the provider.
    pub(super) fn member_in_copy(&self, dn_key: &[u8]) -> Result<Option<Uuid>> {
        Ok(self.find_in_copy(dn_key)?.filter(|found| !found.is_glue).map(|found| found.uuid))
    }

    /// The entry that had the DN before it or an ancestor was renamed.
    pub(super) fn former_member(&self, dn_key: &[u8]) -> Result<Option<Uuid>> {
        let now_or_before = |key: &[u8]| self.named(key)?.map_or_else(|| self.named(&former(key)), |it| Ok(Some(it)));
        Ok(self.walk_names(dn_key, now_or_before)?.map(|found| found.uuid))
    }

    fn find_in_copy(&self, dn_key: &[u8]) -> Result<Option<Named>> {
        self.walk_names(dn_key, |key| self.named(key))
    }

    fn walk_names(&self, dn_key: &[u8], look_up: impl Fn(&[u8]) -> Result<Option<Named>>) -> Result<Option<Named>> {
        let rdn_keys = match dn_key.strip_prefix(self.settings().suffix.key()) {
            Some([]) => return look_up(&name_key(Parent::None, &[])),
            Some([rdn_keys @ .., 0]) => rdn_keys,
            _ => return Ok(None),
        };
        let mut found: Option<Named> = None;
        for rdn_key in rdn_keys.split(|&byte| byte == 0) {
            found = look_up(&name_key(found.map_or(Parent::Suffix, |above| Parent::Entry(above.uuid)), rdn_key))?;
            if found.is_none() {
                break;
            }
        }
        Ok(found)
    }

    /// An RDN that no client could give here still names its entry, whose attributes hold the values anyway.
    pub(super) fn rdn_as_sent(&self, dn: &Dn) -> Rdn {
        rdn_fact(self.settings(), dn).unwrap_or_else(|_| match *dn == self.settings().suffix {
            true => Rdn::default(),
            false => Rdn { text: dn.rdn_text(0).into(), key: dn.rdn_key(0).into(), values: Vec::new() },
        })
    }

    /// Writes a rename and a move each only if the provider made one, so that the other may have been made here.
    pub(super) fn rename_copy(&self, uuid: Uuid, copy: &mut LastCopy, parent: Parent, rdn: &Rdn) -> Result<()> {
        let old = std::mem::replace(&mut copy.place, Place::new(parent, rdn));
        let (moved, renamed) = (old.parent != parent, old.rdn_key != rdn.key);
        let rdn = Some(rdn).filter(|_| renamed || old.rdn_text != rdn.text);
        if !moved && rdn.is_none() {
            return Ok(());
        }
        let Some(stored) = self.created(uuid)? else { return Ok(()) };
        let csn = self.issue_for(copy, &stored.record);
        self.bind_literals_naming(uuid, true, csn)?;
        let head = Head {
            rdn: rdn.and_then(|rdn| Fact::some(csn, rdn.clone())),
            parent: Fact::some(csn, parent).filter(|_| moved),
            claim: Fact::some(csn, ()).filter(|_| moved || renamed),
            ..Head::default()
        };
        // The provider's timestamp comes with the entry's values.
        self.apply(uuid, Record { head, ..Record::default() }, Some(stored.modified_unix_seconds)).map(drop)
    }

    pub(super) fn take_name(&self, uuid: Uuid, place: &Place, before: Option<&Place>) -> Result<()> {
        if let Some(key) = before.map(|before| self.own_name(uuid, before)).transpose()?.flatten() {
            self.out.delete(Table::Meta, &key);
            self.put_name(&former(&key), Named { uuid, is_glue: false });
        }
        let key = name_key(place.parent, &place.rdn_key);
        if let Some(glue) = self.named(&key)?.filter(|other| other.is_glue && other.uuid != uuid) {
            self.adopt(glue.uuid, uuid)?;
        }
        self.put_name(&key, Named { uuid, is_glue: false });
        Ok(())
    }

    pub(super) fn leave_name(&self, uuid: Uuid, place: &Place) -> Result<()> {
        if let Some(key) = self.own_name(uuid, place)? {
            match self.rows.rows(Table::Meta, &name_key(Parent::Entry(uuid), &[]), &[])?.next().transpose()? {
                Some(_) => self.put_name(&key, Named { uuid, is_glue: true }),
                None => self.out.delete(Table::Meta, &key),
            }
        }
        Ok(())
    }

    /// An entry that takes the place of glue takes its children too, or a later rename would leave them behind.
    fn adopt(&self, glue: Uuid, heir: Uuid) -> Result<()> {
        let (old, new) = (Parent::Entry(glue), Parent::Entry(heir));
        let prefix = name_key(old, &[]);
        let children = self.rows.rows(Table::Meta, &prefix, &[])?.map(|row| {
            let (key, child) = row?;
            Ok((Bytes::from(&key[..]), crate::decode::<Named>(&child, WHAT)?))
        });
        for (key, child) in children.collect::<Result<Vec<_>>>()?.into_iter().filter(|(_, child)| child.uuid != heir) {
            self.out.delete(Table::Meta, &key);
            self.put_name(&Bytes::concat(&[&name_key(new, &[]), &key[prefix.len()..]]), child);
            if let Some(mut copy) = self.last_copy(child.uuid)? {
                copy.place.parent = new;
                self.put_copy(child.uuid, &copy);
            }
            let is_below = |head: &Head| head.parent.as_ref().is_some_and(|parent| parent.value == old);
            if let Some(stored) = self.created(child.uuid)?.filter(|stored| is_below(&stored.record.head)) {
                let csn = self.issue_csn();
                let head = Head { parent: Fact::some(csn, new), ..Head::default() };
                self.apply(child.uuid, Record { head, ..Record::default() }, Some(stored.modified_unix_seconds))?;
            }
        }
        Ok(())
    }

    /// None if another entry has taken the name since.
    fn own_name(&self, uuid: Uuid, place: &Place) -> Result<Option<Bytes>> {
        let key = name_key(place.parent, &place.rdn_key);
        Ok(self.named(&key)?.is_some_and(|named| named.uuid == uuid).then_some(key))
    }

    fn named(&self, key: &[u8]) -> Result<Option<Named>> {
        self.rows.get(Table::Meta, key)?.map(|named| crate::decode(&named, WHAT)).transpose()
    }

    fn put_name(&self, key: &[u8], named: Named) {
        self.out.put(Table::Meta, key, &crate::encode(&named));
    }
}

/// With an empty `rdn_key`, the prefix of the parent's children.
fn name_key(parent: Parent, rdn_key: &[u8]) -> Bytes {
    Bytes::concat(&[NAMES, &crate::encode(&parent), &bounded(rdn_key)])
}

fn former(name_key: &[u8]) -> Bytes {
    Bytes::concat(&[FORMER_NAMES, &name_key[NAMES.len()..]])
}
