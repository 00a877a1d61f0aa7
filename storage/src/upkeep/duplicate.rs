//! Values of unique attributes that several entries have, after a partition or an import.

use replication::{Bytes, Uuid, bounded};
use schema::AttributeType;

use crate::layer::Table;
use crate::tree::Role;
use crate::{IndexKind, Refusal, Result, Snapshot};

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Duplicate {
    pub value: String,
    /// Two or more, each with its DN, in an order that is the same on every node.
    pub entries: Vec<(String, Uuid)>,
}

impl Snapshot<'_> {
    /// None while the attribute's index is being built. This walks all of that index, which is why duplicates are no
    /// part of [`Snapshot::conflict_count`].
    pub fn duplicates(&self, kind: &AttributeType) -> Result<Option<Vec<Duplicate>>> {
        let index = self.catalog.indexed(kind.name.as_bytes()).and_then(|indexed| indexed.whole(IndexKind::Equality));
        let (Some(number), mut found) = (index, Vec::new()) else { return Ok(None) };
        for set in self.rows.sets(Table::Index, &number, &[])? {
            let (term, set) = set?;
            if set.estimate() < 2 {
                continue;
            }
            let mut entries = Vec::new();
            for id in set.load()? {
                if let (Role::Holder, Some(row), Some(dn)) = (self.node(id)?.role, self.row(id)?, self.dn_of(id)?) {
                    entries.push((String::from_utf8_lossy(&dn).into_owned(), row.uuid()));
                }
            }
            entries.sort();
            if let [(_, first), _, ..] = entries[..] {
                let value = self.value_with_form(first, kind, term.get(number.len()..).unwrap_or_default())?;
                found.push(Duplicate { value: String::from_utf8_lossy(&value).into_owned(), entries });
            }
        }
        Ok(Some(found))
    }

    fn value_with_form(&self, uuid: Uuid, kind: &AttributeType, wanted: &[u8]) -> Result<Bytes> {
        let description = self.schema().description(kind.name.as_bytes()).map_err(Refusal::from)?;
        let values = self.lookup_uuid(uuid)?.map(|entry| entry.values(&description)).transpose()?;
        let found = values.into_iter().flatten().find(|value| {
            let mut form = Vec::new();
            self.schema().normalize(kind, value, &mut form).is_ok() && *bounded(&form) == *wanted
        });
        Ok(found.unwrap_or_default())
    }
}
