//! What follows from one whole record, worked out afresh: for a store that is being filled, or checked.

use replication::link::Change;
use replication::{Attribute, Digest, Uuid};

use super::Links;
use super::large::outgrows_row;
use super::row::{self, Large, Stored};
use crate::keys::{self, Id};
use crate::layer::Table;

/// What a row holds: a value, or one member of a set.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Content<V> {
    Value(V),
    Member(Id),
}

pub(crate) type Sink<'a> = dyn FnMut(Table, &[u8], Content<&[u8]>) + 'a;

impl Stored {
    /// For a record that no store has yet.
    pub(crate) fn whole(Change { uuid, record, modified_unix_seconds }: Change) -> Self {
        let large = record.attributes.iter().filter(|(name, attribute)| outgrows_row(name, attribute));
        let large = large.map(|(name, _)| Large { name: name.clone(), texts: 0, from_rdn: Vec::new() }).collect();
        let mut stored = Self { uuid, digest: Digest::default(), modified_unix_seconds, record, large };
        stored.recount();
        stored
    }

    /// Works out what a row keeps beside its facts. Returns whether any of it was wrong.
    pub(crate) fn recount(&mut self) -> bool {
        let before = (self.digest, self.large.clone());
        self.digest = Digest::of(self.uuid, &self.record);
        let nothing = Attribute::default();
        for large in &mut self.large {
            let attribute = self.record.attributes.get(&large.name).unwrap_or(&nothing);
            large.texts = attribute.texts().count() as u64;
            large.from_rdn = row::from_rdn(&self.record.head, &large.name, attribute).cloned().collect();
        }
        before.0 != self.digest || before.1 != self.large
    }
}

pub(crate) fn derive_links(id: Id, stored: &Stored, mut id_of: impl FnMut(Uuid) -> Id, sink: &mut Sink<'_>) {
    for name in stored.large.iter().map(|large| &large.name).filter(|_| stored.record.head.is_live()) {
        let (links, members) = (Links::of(stored.record.attributes.get(name)), keys::members(id, name));
        for form in links.literals {
            sink(Table::Links, &keys::literal(name, form), Content::Member(id));
        }
        for (target, key) in links.bound {
            sink(Table::BoundLiterals, &keys::bound_literal(id, name, target, key), Content::Value(&[]));
        }
        for target in links.targets.into_iter().map(&mut id_of) {
            sink(Table::Links, &members, Content::Member(target));
            sink(Table::Links, &keys::groups(target, Some(name)), Content::Member(id));
        }
    }
}
