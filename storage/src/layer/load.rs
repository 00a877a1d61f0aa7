//! Fills an environment that nothing else uses yet, past the overlay and the log.

use heed::{MdbError, PutFlags, RwTxn};

use super::base::{VERSION_KEY, check_version};
use super::{Base, Table};
use crate::Result;

/// LMDB keeps a transaction's pages in memory until it commits.
const COMMIT_BYTES: usize = 16 << 20;

/// Rows that come in each table's order are appended, which is quickest, fills each page and frees none.
pub(crate) struct Loader<'b> {
    base: &'b Base,
    txn: Option<RwTxn<'b>>,
    uncommitted_bytes: usize,
}

impl<'b> Loader<'b> {
    pub(crate) fn new(base: &'b Base) -> Self {
        Self { base, txn: None, uncommitted_bytes: 0 }
    }

    /// The value of a set is as [`super::encode_set`] makes it.
    pub(crate) fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        self.try_put(table, key, value).map_err(|error| self.base.explain(error))
    }

    fn try_put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        if table == Table::Meta && key == VERSION_KEY {
            check_version(value)?;
        }
        let txn = match &mut self.txn {
            Some(txn) => txn,
            none => none.insert(self.base.env.write_txn()?),
        };
        let database = self.base.tables[table as usize];
        match database.put_with_flags(txn, PutFlags::APPEND, key, value) {
            Err(heed::Error::Mdb(MdbError::KeyExist)) => database.put(txn, key, value)?,
            appended => appended?,
        }
        self.uncommitted_bytes += key.len() + value.len();
        if self.uncommitted_bytes >= COMMIT_BYTES { self.commit() } else { Ok(()) }
    }

    /// Makes all rows so far durable.
    pub(crate) fn commit(&mut self) -> Result<()> {
        self.uncommitted_bytes = 0;
        self.txn.take().map_or(Ok(()), RwTxn::commit).map_err(|error| self.base.explain(error.into()))
    }
}
