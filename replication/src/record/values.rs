//! The value facts of one attribute.

use serde::{Deserialize, Serialize};

use super::{Bytes, Fact, ValueKey};

/// `None` says that the value was removed.
type ValueFact = Fact<Option<Bytes>>;

/// At most one fact per key, in key order. A sorted vector, since most attributes have one value.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(from = "Vec<(ValueKey, ValueFact)>")]
pub struct Values(Vec<(ValueKey, ValueFact)>);

impl Values {
    pub fn get(&self, key: &[u8]) -> Option<&ValueFact> {
        self.0.binary_search_by(|(other, _)| (**other).cmp(key)).ok().map(|at| &self.0[at].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ValueKey, &ValueFact)> + Clone {
        self.0.iter().map(|(key, fact)| (key, fact))
    }

    /// The values that are not removed.
    pub fn present(&self) -> impl Iterator<Item = (&ValueKey, &Bytes)> + Clone {
        self.iter().filter_map(|(key, fact)| Some((key, fact.value.as_ref()?)))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(&ValueKey, &ValueFact) -> bool) {
        self.0.retain(|(key, fact)| keep(key, fact));
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
        *self = std::mem::take(&mut self.0).into();
    }
}

/// Where a key stands twice, its highest fact stays.
impl From<Vec<(ValueKey, ValueFact)>> for Values {
    fn from(mut facts: Vec<(ValueKey, ValueFact)>) -> Self {
        if facts.len() > 1 {
            facts.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| b.1.cmp(&a.1)));
            facts.dedup_by(|later, first| later.0 == first.0);
        }
        Self(facts)
    }
}

impl FromIterator<(ValueKey, ValueFact)> for Values {
    fn from_iter<I: IntoIterator<Item = (ValueKey, ValueFact)>>(facts: I) -> Self {
        Vec::from_iter(facts).into()
    }
}
