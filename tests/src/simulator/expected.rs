//! What a set of records must look like to clients, worked out with none of the store's tables.

use std::collections::{BTreeMap, BTreeSet};

use replication::view::{Path, View};
use replication::{Head, KeyKind, Name, Record, Uuid};

use super::Attr;
use super::listing::{Listing, Shown, complete, text};
use super::node::SUFFIX;

pub(super) struct Expected<'r> {
    records: &'r BTreeMap<Uuid, Record>,
    view: View,
}

impl<'r> Expected<'r> {
    pub(super) fn of(records: &'r BTreeMap<Uuid, Record>) -> Self {
        let heads: BTreeMap<Uuid, Head> = records.iter().map(|(&uuid, record)| (uuid, record.head.clone())).collect();
        Self { records, view: View::of(&heads) }
    }

    pub(super) fn listing(&self) -> Listing {
        let shown = |uuid: Option<Uuid>| Shown {
            uuid,
            values: Attr::ALL.map(|attr| uuid.map_or(Vec::new(), |uuid| self.values(&self.records[&uuid], attr))),
            member_of: Vec::new(),
        };
        let mut listing = self.view.holders.iter().map(|(path, &holder)| (self.dn(path), shown(holder))).collect();
        complete(&mut listing);
        listing
    }

    /// Records that an admin must be told of. Where the design leaves room for doubt, a record is left out.
    pub(super) fn conflicts(&self) -> BTreeSet<Uuid> {
        let listed = |&(&uuid, path): &(&Uuid, &Path)| {
            let record = &self.records[&uuid];
            match record.head.deletion() {
                _ if record.head.settled.is_some() => false,
                Some((_, seen, _)) => record.attribute_writes().any(|csn| !seen.covers(csn)),
                None if self.view.displaced.contains(&uuid) => true,
                None => self.view.holders[path].is_some_and(|holder| {
                    let plain = |record| {
                        let mut values = [Attr::Cn, Attr::Description, Attr::Password].map(|a| self.values(record, a));
                        values.iter_mut().for_each(|values| values.sort_unstable());
                        values.iter_mut().for_each(Vec::dedup);
                        values
                    };
                    plain(record) != plain(&self.records[&holder])
                }),
            }
        };
        self.view.paths.iter().filter(listed).map(|(&uuid, _)| uuid).collect()
    }

    fn values(&self, record: &Record, attr: Attr) -> Vec<String> {
        let name = Name::new(attr.name().as_bytes());
        let rdn = record.head.rdn.iter().flat_map(|rdn| &rdn.value.values);
        let mut values: Vec<String> = rdn.filter(|value| value.name == name).map(|value| text(&value.value)).collect();
        let Some(attribute) = record.attributes.get(&name) else { return values };
        for (key, value) in attribute.values.present() {
            match attribute.target(key) {
                _ if matches!(key.kind(), KeyKind::Binding(_)) => {}
                None => values.push(text(value)),
                Some(target) => {
                    let held = |path: &&Path| self.view.holders.get(*path) == Some(&Some(target));
                    values.extend(self.view.paths.get(&target).filter(held).map(|path| self.dn(path)));
                }
            }
        }
        values
    }

    /// Clients spell each name one way, so any record with an RDN's key has its text.
    fn dn(&self, path: &Path) -> String {
        let rdns = || self.records.values().filter_map(|record| Some(&record.head.rdn.as_ref()?.value));
        let texts = path.iter().rev().filter_map(|key| rdns().find(|rdn| rdn.key == *key));
        texts.map(|rdn| text(&rdn.text) + ",").chain([SUFFIX.into()]).collect()
    }
}
