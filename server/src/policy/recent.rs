//! A map that forgets what has not been used for longest.

use std::collections::HashMap;
use std::hash::Hash;

/// Holds at most twice `GENERATION` keys, and at least the `GENERATION` that were used last.
pub(super) struct Recent<K, V, const GENERATION: usize> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
}

impl<K: Eq + Hash, V, const GENERATION: usize> Recent<K, V, GENERATION> {
    pub(super) fn get(&self, key: &K) -> Option<&V> {
        self.young.get(key).or_else(|| self.old.get(key))
    }

    pub(super) fn remove(&mut self, key: &K) -> Option<V> {
        self.young.remove(key).or_else(|| self.old.remove(key))
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        self.remove(&key);
        if self.young.len() >= GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, value);
    }
}

impl<K, V, const GENERATION: usize> Default for Recent<K, V, GENERATION> {
    fn default() -> Self {
        Self { young: HashMap::new(), old: HashMap::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_keys_is_bounded_and_spares_one_in_use() {
        let mut recent = Recent::<u32, (), 4>::default();
        for key in 1..100 {
            recent.insert(0, ());
            recent.insert(key, ());
            assert!(recent.young.len() + recent.old.len() <= 8 && recent.get(&0).is_some());
        }
        assert!(recent.get(&1).is_none());
    }
}
