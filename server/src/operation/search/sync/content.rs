//! A set of entries as a client knows them, in about a bit each.

use std::collections::BTreeSet;

use replication::Uuid;
use storage::stream::Ids;
use storage::{Entry, Result, Snapshot};

#[derive(Clone, Default)]
pub(super) struct Content {
    /// Known by their records' UUIDs, which outlast any delete.
    pub records: Ids,
    /// Known by UUIDs that the store does not keep, as glue is.
    pub others: BTreeSet<(u32, Uuid)>,
}

impl Content {
    /// Says whether it is new here.
    #[inline]
    pub fn insert(&mut self, entry: &Entry<'_>) -> bool {
        if entry.is_glue() { self.others.insert((entry.id(), entry.uuid())) } else { self.records.insert(entry.id()) }
    }

    pub fn ids(&self) -> Ids {
        &self.records | self.others.iter().map(|&(id, _)| id).collect::<Ids>()
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.others.is_empty()
    }

    /// The part with these ids.
    pub fn among(&self, ids: &Ids) -> Self {
        let others = self.others.iter().copied().filter(|&(id, _)| ids.contains(id)).collect();
        Self { records: &self.records & ids, others }
    }

    pub fn without(mut self, part: &Self) -> Self {
        self.records -= &part.records;
        self.others.retain(|other| !part.others.contains(other));
        self
    }

    pub fn with(mut self, part: &Self) -> Self {
        self.records |= &part.records;
        self.others.extend(&part.others);
        self
    }

    /// Takes one out, children before their parents as far as ids tell.
    pub fn pop(&mut self, snapshot: &Snapshot<'_>) -> Result<Option<(u32, Uuid)>> {
        while let Some(id) = self.records.max() {
            self.records.remove(id);
            if let Some(uuid) = snapshot.record_uuid(id)? {
                return Ok(Some((id, uuid)));
            }
        }
        Ok(self.others.pop_last())
    }

    pub fn size_bytes(&self) -> usize {
        self.records.serialized_size() + self.others.len() * size_of::<(u32, Uuid)>()
    }
}
