//! Tells the admin, once, which index a slow search lacks.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use schema::{Filter, Item, Test};
use storage::{Derived, IndexKind, Settings};

const SLOW: Duration = Duration::from_millis(20);
const MANY_REJECTED: u64 = 1000;

/// Bounded by the schema, since it holds only its attributes' names.
static ADVISED: Mutex<BTreeSet<(String, &str)>> = Mutex::new(BTreeSet::new());

/// What a search has spent on slices with entries that did not match.
#[derive(Default)]
pub(super) struct Effort {
    time: Duration,
    rejected: u64,
    has_advised: bool,
}

impl Effort {
    pub fn add(&mut self, time: Duration, rejected: u64, filter: &Filter, settings: &Settings) {
        self.time += time;
        self.rejected += rejected;
        if self.time >= SLOW && self.rejected >= MANY_REJECTED && !std::mem::replace(&mut self.has_advised, true) {
            advise(filter, settings);
        }
    }
}

fn advise(filter: &Filter, settings: &Settings) {
    match filter {
        Filter::And(parts) | Filter::Or(parts) => parts.iter().for_each(|part| advise(part, settings)),
        Filter::Item(item) => {
            let Some((name, list)) = missing_index(item, settings) else { return };
            if ADVISED.lock().unwrap_or_else(PoisonError::into_inner).insert((name.to_owned(), list)) {
                tracing::warn!("a search was slow for lack of an index; add \"{name}\" to `indexes.{list}` and reload");
            }
        }
        // No index finds the entries that lack something.
        Filter::Not(_) | Filter::Undefined => {}
    }
}

/// The attribute, and the list in the config that it belongs in.
fn missing_index<'a>(item: &'a Item, settings: &Settings) -> Option<(&'a str, &'static str)> {
    let attribute = &item.attribute.as_ref()?.kind;
    if item.dn_attributes || attribute.is_object_class() || Derived::of(attribute).is_some() {
        return None;
    }
    let (kind, list) = match item.test {
        Test::Equal { .. } | Test::OneOf { .. } => (IndexKind::Equality, "equality"),
        Test::AtLeast { .. } | Test::AtMost { .. } | Test::Less { .. } => (IndexKind::Equality, "ordering"),
        Test::Substrings { .. } => (IndexKind::Substring, "substring"),
        Test::Present if !attribute.is_dn() => (IndexKind::Presence, "presence"),
        _ => return None,
    };
    let exists = settings.indexes.iter().any(|(indexed, has)| indexed.name == attribute.name && *has == kind);
    (!exists).then_some((&attribute.name, list))
}
