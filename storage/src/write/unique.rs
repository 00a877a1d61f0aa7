//! Attributes whose values no two entries may share. Only this node's own writes are refused: a merge never is.

use std::collections::BTreeMap;
use std::sync::Arc;

use replication::{Attribute, KeyKind, Name, Uuid};
use schema::{AttributeType, Filter};

use crate::{Everything, Refusal, Result, Scope, Transaction};

impl Transaction<'_> {
    /// Before `change` is applied. A value that the entry already shows passes, so that a duplicate from a partition
    /// does not block other writes to it.
    pub(super) fn check_added_unique(&self, uuid: Uuid, change: &BTreeMap<Name, Attribute>) -> Result<()> {
        self.check_unique(change, |owners| owners.is_empty() || owners.contains(&uuid))
    }

    /// After an entry has come back with all of its values.
    pub(crate) fn check_all_unique(&self, uuid: Uuid, attributes: &BTreeMap<Name, Attribute>) -> Result<()> {
        self.check_unique(attributes, |owners| owners.iter().all(|owner| *owner == uuid))
    }

    fn check_unique(&self, attributes: &BTreeMap<Name, Attribute>, allowed: impl Fn(&[Uuid]) -> bool) -> Result<()> {
        for kind in &self.settings().unique {
            let of_kind = attributes.iter().filter(|(name, _)| name.base().eq_ignore_ascii_case(kind.name.as_bytes()));
            for (key, value) in of_kind.flat_map(|(_, attribute)| attribute.values.present()) {
                if matches!(key.kind(), KeyKind::Plain(_)) && !allowed(&self.owners(kind, value)?) {
                    return Err(Refusal::NotUnique(kind.name.clone()).into());
                }
            }
        }
        Ok(())
    }

    /// An ordinary search, so the answer is right while the index is still being built too.
    fn owners(&self, kind: &Arc<AttributeType>, value: &[u8]) -> Result<Vec<Uuid>> {
        let (suffix, mut owners) = (&self.settings().suffix, Vec::new());
        if self.lookup(suffix)?.is_none() {
            return Ok(owners);
        }
        let filter = Filter::equal(self.schema(), kind.name.as_bytes(), value);
        let mut search = self.search(suffix, Scope::Subtree, &filter)?;
        let mut walk = self.walk(&mut search);
        while let Some(entry) = walk.next_entry()? {
            if !entry.is_glue() && entry.matches(&filter, &Everything)? {
                owners.push(entry.uuid());
            }
        }
        Ok(owners)
    }
}
