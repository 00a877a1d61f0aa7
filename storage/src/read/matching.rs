//! Tests an entry against a filter.

use std::ops::ControlFlow;

use replication::ValueKey;
use schema::{Filter, Item, Test, Truth};

use super::{Entry, Readable, join};
use crate::index::is_own;
use crate::record::row::Large;
use crate::{Derived, Result};

impl Entry<'_> {
    /// An item about an attribute that may not be read is undefined, whether or not the entry has it.
    pub fn matches(&self, filter: &Filter, readable: &impl Readable) -> Result<bool> {
        let mut failure = None;
        let truth = filter.evaluate(&mut |item| match &item.attribute {
            Some(attribute) if !readable.allows(attribute.text().as_bytes()) => Truth::Undefined,
            _ => self.satisfies(item, readable).map_or_else(
                |error| {
                    failure = Some(error);
                    Truth::Undefined
                },
                Truth::from,
            ),
        });
        failure.map_or(Ok(truth == Truth::True), Err)
    }

    fn satisfies(&self, item: &Item, readable: &impl Readable) -> Result<bool> {
        let snapshot = self.snapshot;
        let kind = item.attribute.as_ref().map(|attribute| &*attribute.kind);
        match (kind, kind.and_then(Derived::of), &item.test) {
            (Some(kind), _, Test::InChain { value }) => {
                return Ok(snapshot.in_chain(kind, value, readable.screen())?.contains(self.id));
            }
            (Some(kind), Some(Derived::MemberOf), Test::Equal { rule, value }) if is_own(kind, *rule) => {
                return Ok(!self.is_glue() && snapshot.members_of(value, readable.screen())?.contains(self.id));
            }
            (_, Some(derived), _) => {
                return Ok(self
                    .visit_readable(derived, readable, &mut |value| self.test_value(item, value))?
                    .is_break());
            }
            _ => {}
        }

        let wanted = |description: &[u8]| item.selects(snapshot.schema(), description) && readable.allows(description);
        for attribute in self.row.attributes().filter(|attribute| wanted(attribute.description)) {
            if attribute.values().any(|value| self.test_value(item, value).is_break()) {
                return Ok(true);
            }
        }
        for large in self.row.large()?.iter().filter(|large| wanted(&large.name)) {
            if self.large_satisfies(item, large)? {
                return Ok(true);
            }
        }
        let Some(dn) = item.dn_attributes.then(|| self.parsed_dn()).flatten() else { return Ok(false) };
        let mut avas = (0..dn.depth()).flat_map(|level| dn.avas(level));
        Ok(avas.any(|(name, value)| {
            item.selects(snapshot.schema(), name.as_bytes()) && self.test_value(item, &value).is_break()
        }))
    }

    /// Equality and presence cost the same however many values there are.
    fn large_satisfies(&self, item: &Item, large: &Large) -> Result<bool> {
        let snapshot = self.snapshot;
        match (&item.test, snapshot.schema().attribute(large.name.base())) {
            (Test::Present, _) => Ok(snapshot.count_shown(self.id, large, 1)? > 0),
            (Test::Equal { rule, value }, Some(kind)) if is_own(kind, *rule) => {
                let plain = || snapshot.value_row(self.id, &large.name, &ValueKey::plain(value));
                Ok(kind.is_dn() && snapshot.groups_showing(&large.name, value)?.contains(self.id)
                    || large.texts > 0 && plain()?.is_some_and(|(_, fact)| fact.value.is_some())
                    || large.from_rdn.iter().any(|value| self.test_value(item, value).is_break()))
            }
            (Test::OneOf { items, .. }, _) if items.len() < snapshot.estimate_values(self.id, large)? => {
                items.iter().try_fold(false, |found, item| Ok(found || self.large_satisfies(item, large)?))
            }
            _ => {
                let mut value = Vec::new();
                let test = |parts: [&[u8]; 2]| self.test_value(item, join(&mut value, parts));
                Ok(snapshot.visit_large(self.id, large, &mut snapshot.nodes(), test)?.is_break())
            }
        }
    }

    /// Breaks on a match.
    #[inline]
    fn test_value(&self, item: &Item, value: &[u8]) -> ControlFlow<()> {
        let matches = item.matches(self.snapshot.schema(), value, &mut self.snapshot.cache().scratch);
        if matches { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
