//! Checks everything that is derived against the records, and rewrites what differs.
//!
//! The rows that should exist are worked out afresh but not kept: their hashes are summed into slices of the key space,
//! and the stored rows' hashes are taken off. Only where something is left over does a second pass collect the rows.

mod derive;
mod finding;
mod ids;
mod places;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use finding::Finding;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::keys::{self, Mark};
use crate::layer::Table;
use crate::record::row::{self, Row};
use crate::record::{Content, is_contested};
use crate::{Error, Result, Snapshot, Store, Transaction};

const MAX_FINDINGS: usize = 100;
const SLICES_PER_TABLE: usize = 256;
/// Bounds the memory of the second pass, and the size of one repair.
const ROWS_PER_ROUND: u64 = 4_000_000;

/// Field order puts what must go before what must come, for the same key.
#[derive(Debug, Eq, Ord, PartialEq, PartialOrd)]
struct Difference {
    table: Table,
    key: Vec<u8>,
    missing: bool,
    content: Content<Vec<u8>>,
}

impl Snapshot<'_> {
    /// Empty if the store is sound; otherwise the first faults. A record that cannot be read at all is an error.
    pub fn verify(&self) -> Result<Vec<Finding>> {
        self.differences()?.iter().take(MAX_FINDINGS).map(|difference| self.finding(difference)).collect()
    }

    /// Not all of them, if there are very many.
    fn differences(&self) -> Result<BTreeSet<Difference>> {
        let slice = |table: Table, key: &[u8]| {
            let hash = xxh3_64(key);
            (table as usize * SLICES_PER_TABLE + hash as usize % SLICES_PER_TABLE, hash)
        };
        let mut sums = vec![(0u64, 0u64); Table::ALL.len() * SLICES_PER_TABLE];
        self.both_sides(|derived, table, key, content| {
            let (slice, seed) = slice(table, key);
            let hash = match content {
                Content::Value(value) => xxh3_64_with_seed(value, seed),
                Content::Member(id) => xxh3_64_with_seed(&id.to_le_bytes(), seed),
            };
            let (sum, rows) = sums[slice];
            sums[slice] = (sum.wrapping_add(if derived { hash } else { hash.wrapping_neg() }), rows + 1);
        })?;
        if sums.iter().all(|&(sum, _)| sum == 0) {
            // This reads the tree, so it must wait until the tree is known to be sound.
            return self.unmarked_suspects();
        }

        let mut taken = 0;
        let mut take = |&(sum, rows): &(u64, u64)| {
            let wanted = sum != 0 && taken < ROWS_PER_ROUND;
            taken += if wanted { rows } else { 0 };
            wanted
        };
        let wanted: Vec<bool> = sums.iter().map(&mut take).collect();
        let mut unmatched = BTreeMap::new();
        self.both_sides(|derived, table, key, content| {
            if wanted[slice(table, key).0] {
                let content = match content {
                    Content::Value(value) => Content::Value(value.to_vec()),
                    Content::Member(id) => Content::Member(id),
                };
                let row = (table, key.to_vec(), content);
                if unmatched.remove(&row).is_none() {
                    unmatched.insert(row, derived);
                }
            }
        })?;
        let difference = |((table, key, content), missing)| Difference { table, key, missing, content };
        Ok(unmatched.into_iter().map(difference).collect())
    }

    /// Visits each row that should exist, with `true`, and each that does, with `false`.
    fn both_sides(&self, mut visit: impl FnMut(bool, Table, &[u8], Content<&[u8]>)) -> Result<()> {
        // An index that is being built or erased is right in any state, and no search uses it.
        let whole_indexes = self.catalog.whole_numbers();
        let mut visit = |derived, table, key: &[u8], content: Content<&[u8]>| {
            let unused = match (table, content) {
                (Table::Index, _) => !key.first_chunk().is_some_and(|number| whole_indexes.contains(number)),
                (Table::Nodes, Content::Value(row)) => places::is_blank(key, row),
                _ => false,
            };
            if !unused {
                visit(derived, table, key, content);
            }
        };
        self.derive(&mut |table, key, content| visit(true, table, key, content))?;
        visit(false, Table::Meta, crate::totals::KEY, Content::Value(&crate::encode(&self.totals()?)));
        for table in Table::ALL {
            if table.holds_sets() {
                for set in self.rows.sets(table, &[], &[])? {
                    let (key, set) = set?;
                    match set.load_few() {
                        Ok(ids) => ids.into_iter().for_each(|id| visit(false, table, &key, Content::Member(id))),
                        Err(_) => visit(false, table, &key, Content::Value(&[])),
                    }
                }
            } else if is_derived(table) {
                for row in self.rows.rows(table, &[], &[])? {
                    let (key, value) = row?;
                    visit(false, table, &key, Content::Value(&value));
                }
            }
        }
        Ok(())
    }

    /// A needless mark does no harm, but a missing one hides a conflict.
    fn unmarked_suspects(&self) -> Result<BTreeSet<Difference>> {
        let mut differences = BTreeSet::new();
        for stored in self.rows.rows(Table::Records, &[], &[])? {
            let (key, bytes) = stored?;
            let (id, row) = (keys::id_at(&key, 0)?, Row::new(bytes)?);
            let suspect = match self.node(id)?.role.is_live() {
                _ if row.is_suspect() => continue,
                true => !self.violations(id, &row)?.is_empty(),
                false => is_contested(&self.load_whole(id, &row)?.record),
            };
            if suspect {
                let mut bytes = row.bytes().to_vec();
                row::patch(&mut bytes, row.modified_unix_seconds(), true);
                let missing =
                    |table, key: &[u8], content| Difference { table, key: key.into(), missing: true, content };
                differences.insert(missing(Table::Records, &key, Content::Value(bytes)));
                differences.insert(missing(Table::Marked, &Mark::Suspect.key(), Content::Member(id)));
            }
        }
        Ok(differences)
    }
}

/// Whether all its rows follow from the records. The stream is history, and its readers check what they read.
fn is_derived(table: Table) -> bool {
    !matches!(table, Table::Meta | Table::Records | Table::Values | Table::Stream)
}

impl Store {
    /// Rewrites whatever [`Snapshot::verify`] finds wrong, and returns the number of rows. No fact changes, and neither
    /// does the cookie, the generation or any `modifyTimestamp`. RFC 4533 clients are reloaded.
    pub fn repair(&self) -> Result<usize> {
        let mut rewritten = 0;
        // Each round mends at least one slice.
        for _ in 0..=Table::ALL.len() * SLICES_PER_TABLE {
            match self.write_now(0, |txn| txn.repair_some())? {
                0 => return Ok(rewritten),
                rows => rewritten += rows,
            }
        }
        Err(Error::Damaged("a way that a repair cannot mend"))
    }
}

impl Transaction<'_> {
    fn repair_some(&self) -> Result<usize> {
        let differences = self.differences()?;
        for Difference { table, key, missing, content } in &differences {
            match (content, missing) {
                (Content::Member(id), _) => self.out.mark(*table, key, *id, *missing),
                (Content::Value(value), true) => self.out.put(*table, key, value),
                (Content::Value(_), false) => self.out.delete(*table, key),
            }
        }
        if !differences.is_empty() {
            // The totals may be among the rows just mended.
            self.totals.replace(self.totals()?);
            self.break_stream();
        }
        Ok(differences.len())
    }
}
