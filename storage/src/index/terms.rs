//! The terms of a record, and keeping the indexes in step with them.
//!
//! After the index's number, an equality term is the value's bounded form and a presence term is empty. A substring
//! term is a segment number and up to four bytes of the form, from each position but the last.

use replication::{Bytes, KeyKind, Name};
use schema::time_form;

use super::catalog::{Catalog, Indexed};
use crate::keys::Id;
use crate::layer::Table;
use crate::record::row::Stored;
use crate::{Derived, IndexKind, Transaction};

pub(super) const GRAM_BYTES: usize = 4;
pub(super) const MIN_GRAM_BYTES: usize = 2;

/// An entry has dozens of substring terms, all over the key space. With the ids' segment first in the key, new entries
/// touch the same few pages however large the store is.
pub(super) fn segment(id: Id) -> u16 {
    (id >> 17) as u16
}

#[inline(always)]
pub(super) fn gram_term(number: [u8; 2], segment: u16, gram: &[u8]) -> Bytes {
    Bytes::concat(&[&number, &segment.to_be_bytes(), gram])
}

impl Transaction<'_> {
    pub(crate) fn update_indexes(&self, id: Id, old: &Stored, new: &Stored) {
        self.catalog.for_each_term_change(id, old, new, |term, has| self.out.mark(Table::Index, term, id, has));
    }

    /// For a live record whose `modifyTimestamp` alone has changed.
    pub(crate) fn update_modified_term(&self, id: Id, old_unix_seconds: i64, new_unix_seconds: i64) {
        let Some(indexed) = self.catalog.indexed(Derived::ModifyTimestamp.name().as_bytes()) else { return };
        for (time, has) in [(old_unix_seconds, false), (new_unix_seconds, true)] {
            if let Some(term) = self.catalog.time_term(indexed, time) {
                self.out.mark(Table::Index, &term, id, has);
            }
        }
    }
}

impl Catalog {
    /// Calls `change` with each term that only one of the two has, and whether that is `new`.
    pub(crate) fn for_each_term_change(&self, id: Id, old: &Stored, new: &Stored, mut change: impl FnMut(&[u8], bool)) {
        let [old_head, new_head] = [old, new].map(|stored| &stored.record.head);
        let everything = old_head.is_live() != new_head.is_live()
            || old_head.rdn != new_head.rdn
            || old_head.created != new_head.created;
        let differing = |a: &'_ Stored, b: &'_ Stored| -> Vec<Name> {
            let names = a
                .record
                .attributes
                .iter()
                .filter(|&(name, attribute)| b.record.attributes.get(name) != Some(attribute));
            names.map(|(name, _)| name.clone()).collect()
        };
        let changed = if everything { Vec::new() } else { [differing(old, new), differing(new, old)].concat() };

        let (mut before, mut after, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
        for indexed in self.all_indexed() {
            let name = indexed.kind.name.as_bytes();
            let restamped = old.modified_unix_seconds != new.modified_unix_seconds && indexed.kind.operational;
            if everything || restamped || changed.iter().any(|other| other.base().eq_ignore_ascii_case(name)) {
                self.terms(id, old, indexed, &mut before, &mut scratch);
                self.terms(id, new, indexed, &mut after, &mut scratch);
                before.iter().filter(|term| after.binary_search(term).is_err()).for_each(|term| change(term, false));
                after.iter().filter(|term| before.binary_search(term).is_err()).for_each(|term| change(term, true));
            }
        }
    }

    /// Shows `visit` each term of the record, some of them more than once.
    pub(crate) fn visit_terms(&self, id: Id, stored: &Stored, mut visit: impl FnMut(&[u8])) {
        let mut scratch = Vec::with_capacity(256);
        self.all_indexed().iter().for_each(|indexed| self.visit_type(id, stored, indexed, &mut scratch, &mut visit));
    }

    /// Sets `terms` to those of one attribute type, in order.
    fn terms(&self, id: Id, stored: &Stored, indexed: &Indexed, terms: &mut Vec<Bytes>, scratch: &mut Vec<u8>) {
        terms.clear();
        self.visit_type(id, stored, indexed, scratch, &mut |term| terms.push(term.into()));
        terms.sort_unstable();
        terms.dedup();
    }

    /// Memberships have sets of their own.
    fn visit_type(
        &self,
        id: Id,
        stored: &Stored,
        indexed: &Indexed,
        scratch: &mut Vec<u8>,
        visit: &mut impl FnMut(&[u8]),
    ) {
        let head = &stored.record.head;
        if !head.is_live() {
            return;
        }
        let time = match Derived::of(&indexed.kind) {
            Some(Derived::ModifyTimestamp) => Some(stored.modified_unix_seconds),
            Some(Derived::CreateTimestamp) => head.created.as_ref().map(|fact| fact.value.unix_seconds),
            _ => None,
        };
        if let Some(time) = time {
            return self.time_term(indexed, time).iter().for_each(|term| visit(term));
        }
        let base = indexed.kind.name.as_bytes();
        let of_type = |name: &Name| {
            name.len() >= base.len() && name[..base.len()].eq_ignore_ascii_case(base) && name.base().len() == base.len()
        };
        let written = stored
            .record
            .attributes
            .iter()
            .filter(|(name, _)| of_type(name))
            .flat_map(|(_, attribute)| attribute.values.present());
        let in_rdn = head.rdn.iter().flat_map(|rdn| &rdn.value.values).filter(|value| of_type(&value.name));
        let only_in_rdn = in_rdn.filter(|value| {
            let fact = stored.record.attributes.get(&value.name).and_then(|attribute| attribute.values.get(&value.key));
            fact.is_none_or(|fact| fact.value.as_ref() != Some(&value.value))
        });
        for (key, value) in written.chain(only_in_rdn.map(|value| (&value.key, &value.value))) {
            let KeyKind::Plain(form) = key.kind() else { continue };
            if let Some(number) = indexed.kept(IndexKind::Equality) {
                scratch.clear();
                scratch.extend_from_slice(&number);
                scratch.extend_from_slice(form);
                visit(scratch);
            }
            indexed.kept(IndexKind::Presence).iter().for_each(|number| visit(number));
            scratch.clear();
            if let (Some(number), Some(rule)) = (indexed.kept(IndexKind::Substring), indexed.kind.substrings)
                && rule.normalize(&self.settings.schema, value, scratch).is_ok()
            {
                let grams = scratch.array_windows::<GRAM_BYTES>();
                grams.for_each(|gram| visit(&gram_term(number, segment(id), gram)));
                let ends = (MIN_GRAM_BYTES..GRAM_BYTES).filter_map(|length| scratch.len().checked_sub(length));
                ends.for_each(|at| visit(&gram_term(number, segment(id), &scratch[at..])));
            }
        }
    }

    fn time_term(&self, indexed: &Indexed, unix_seconds: i64) -> Option<Bytes> {
        Some(Bytes::concat(&[&indexed.kept(IndexKind::Equality)?, &time_form(unix_seconds)]))
    }
}
