//! Attributes that are stored value by value, so that a change costs what it changes: any with memberships, and any
//! with many values.

use std::collections::BTreeSet;

use replication::{Attribute, Bytes, Cookie, Csn, Fact, KeyKind, Name, Record, ValueKey, Values};

use super::row::{Row, Stored};
use crate::keys::{self, Id};
use crate::layer::Table;
use crate::{Error, Result, Snapshot, Transaction};

const MAX_INLINE_VALUES: usize = 64;

pub(crate) type ValueRow = (ValueKey, Fact<Option<Bytes>>);

/// Which attributes must leave the row. One that has left does not come back while it has a value fact.
pub(super) fn outgrows_row(name: &Name, attribute: &Attribute) -> bool {
    let many = attribute.values.len() > MAX_INLINE_VALUES && !name.eq_ignore_ascii_case(b"objectClass");
    many || attribute.values.iter().any(|(key, _)| !matches!(key.kind(), KeyKind::Plain(_)))
}

impl Snapshot<'_> {
    pub(crate) fn row(&self, id: Id) -> Result<Option<Row<'_>>> {
        self.rows.get(Table::Records, &id.to_be_bytes())?.map(Row::new).transpose()
    }

    /// The record with every value of its large attributes.
    pub(crate) fn load_whole(&self, id: Id, row: &Row<'_>) -> Result<Stored> {
        let mut stored = row.decode()?;
        for large in &stored.large {
            add_values(&mut stored.record, &large.name, self.value_rows(id, &large.name, &[])?.collect::<Result<_>>()?);
        }
        Ok(stored)
    }

    /// The facts whose keys start with `prefix`.
    pub(crate) fn value_rows(
        &self,
        id: Id,
        name: &Name,
        prefix: &[u8],
    ) -> Result<impl Iterator<Item = Result<ValueRow>> + use<'_>> {
        let start = keys::value(id, name, prefix);
        let key_at = start.len() - prefix.len();
        Ok(self
            .rows
            .rows(Table::Values, &start, &[])?
            .map(move |row| row.and_then(|(key, fact)| decode(&key[key_at..], &fact))))
    }

    pub(crate) fn value_row(&self, id: Id, name: &Name, key: &[u8]) -> Result<Option<ValueRow>> {
        self.rows.get(Table::Values, &keys::value(id, name, key))?.map(|fact| decode(key, &fact)).transpose()
    }

    /// The literals with this bounded form, and their bindings. Neither kind means anything without the other.
    pub(crate) fn literal_rows(&self, id: Id, name: &Name, form: &[u8], rows: &mut Vec<ValueRow>) -> Result<()> {
        for prefix in ValueKey::literal_prefixes(form) {
            for row in self.value_rows(id, name, &prefix)? {
                let (key, fact) = row?;
                if matches!(key.kind(), KeyKind::Literal(found) | KeyKind::Binding(found) if found == form) {
                    rows.push((key, fact));
                }
            }
        }
        Ok(())
    }

    /// The facts that `change` could overwrite, or give another meaning.
    pub(super) fn rows_named_by(&self, id: Id, name: &Name, change: &Attribute) -> Result<Vec<ValueRow>> {
        let (mut rows, mut forms) = (Vec::new(), BTreeSet::new());
        for (key, _) in change.values.iter() {
            match key.kind() {
                KeyKind::Plain(_) | KeyKind::Link(_) => rows.extend(self.value_row(id, name, key)?),
                KeyKind::Literal(form) | KeyKind::Binding(form) if forms.insert(form) => {
                    self.literal_rows(id, name, form, &mut rows)?
                }
                KeyKind::Literal(_) | KeyKind::Binding(_) => {}
            }
        }
        Ok(rows)
    }

    /// Adds to `stored` the facts of its large attributes that `cookie` does not cover, at the cost of just those.
    pub(crate) fn load_uncovered(&self, id: Id, stored: &mut Stored, cookie: &Cookie) -> Result<()> {
        let (prefix, mut found) = (id.to_be_bytes(), vec![Vec::new(); stored.large.len()]);
        let mut rows = self.rows.rows(Table::ValueChanges, &prefix, &[])?;
        while let Some((key, _)) = rows.next().transpose()? {
            let csn = Csn::from(keys::array_at(&key, 6)?);
            if cookie.covers(csn) {
                let past = Bytes::concat(&[&prefix, &keys::stamp(cookie.of(csn.server())), &[0xff]]);
                rows = self.rows.rows(Table::ValueChanges, &prefix, &past)?;
                continue;
            }
            let mut parts = key[4 + keys::STAMP_BYTES..].splitn(2, |&byte| byte == 0);
            let (name, value_key) = (Name::new(parts.next().unwrap_or_default()), parts.next().unwrap_or_default());
            let at =
                stored.large.iter().position(|large| large.name == name).ok_or(Error::Damaged("the change index"))?;
            found[at].extend(self.value_row(id, &name, value_key)?);
        }
        stored.large.iter().zip(found).for_each(|(large, rows)| add_values(&mut stored.record, &large.name, rows));
        Ok(())
    }

    /// Whether any large attribute of the record has a fact with this CSN.
    pub(super) fn has_value_change(&self, id: Id, csn: Csn) -> Result<bool> {
        let prefix = keys::value_change(csn, &id.to_be_bytes());
        Ok(self.rows.rows(Table::ValueChanges, &prefix, &[])?.next().transpose()?.is_some())
    }
}

pub(super) fn add_values(record: &mut Record, name: &Name, rows: Vec<ValueRow>) {
    if !rows.is_empty() {
        record.attributes.entry(name.clone()).or_default().values = rows.into();
    }
}

fn decode(key: &[u8], fact: &[u8]) -> Result<ValueRow> {
    let key = ValueKey::try_from(Bytes::from(key)).map_err(|_| Error::Damaged("a value's key"))?;
    Ok((key, crate::decode(fact, "a value")?))
}

impl Transaction<'_> {
    /// Replaces the rows of `old` with those of `new`.
    pub(super) fn write_value_rows(&self, id: Id, name: &Name, old: &Values, new: &Values) {
        for (key, fact) in old.iter().filter(|&(key, fact)| new.get(key) != Some(fact)) {
            let row_key = keys::value(id, name, key);
            if !fact.csn.is_import() {
                self.out.delete(Table::ValueChanges, &keys::value_change(fact.csn, &row_key));
            }
            if new.get(key).is_none() {
                self.out.delete(Table::Values, &row_key);
            }
        }
        for (key, fact) in new.iter().filter(|&(key, fact)| old.get(key) != Some(fact)) {
            let row_key = keys::value(id, name, key);
            if !fact.csn.is_import() {
                self.out.put(Table::ValueChanges, &keys::value_change(fact.csn, &row_key), &[]);
            }
            self.out.put(Table::Values, &row_key, &crate::encode(fact));
        }
    }
}
