//! The LMDB environment under the overlay.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use heed::types::Bytes as Raw;
use heed::{CommitOrAbort, Database, Env, EnvFlags, EnvOpenOptions, PutFlags, RoTxn, WithoutTls};

use super::order::Prefetching;
use super::overlay::{self, Overlay};
use super::{Table, length, set};
use crate::{Error, Result};

pub(crate) const DATA_FILE: &str = "data.mdb";
const FORMAT_VERSION: u32 = 1;
/// Address space only. The file grows as it is used.
const MAP_BYTES: usize = 1 << 40;
const MIN_MAP_BYTES: usize = 1 << 30;
const NO_ROOM_BYTES: u64 = 4 << 20;
const MAX_READERS: u32 = 2048;
/// The layer's own rows in [`Table::Meta`].
pub(super) const VERSION_KEY: &[u8] = b"\0version";
pub(super) const LOG_STATE_KEY: &[u8] = b"\0log";

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Access {
    Write,
    /// Beside the process that writes.
    Read,
}

pub(crate) struct Base {
    pub(super) env: Env<WithoutTls>,
    pub(super) tables: Tables,
}

pub(super) type Tables = [Database<'static, Raw, Raw, Prefetching>; Table::ALL.len()];

impl Base {
    pub(crate) fn open(folder: &Path, access: Access) -> Result<Self> {
        let env = open_env(folder, access)?;
        // A reader comes after a writer, which has checked, and which may be changing the file now.
        if access == Access::Write {
            length::check(&File::open(folder.join(DATA_FILE))?)?;
        }

        let name = |table: Table| format!("{table:?}");
        let whole = |tables: Vec<_>| tables.try_into().map_err(|_| Error::Damaged("the list of tables"));
        let tables = match access {
            Access::Write => env.create_databases_and_commit(env.write_txn()?, |opener, txn| -> Result<_> {
                let meta = opener.create_database::<Raw, Raw>(txn, Some(&name(Table::Meta)))?;
                match meta.get(txn, VERSION_KEY)? {
                    Some(version) => check_version(version)?,
                    None => {
                        sync_path(env.path())?;
                        meta.put(txn, VERSION_KEY, &FORMAT_VERSION.to_be_bytes())?;
                    }
                }
                let options = || opener.database_options().types::<Raw, Raw>().key_comparator::<Prefetching>();
                let tables = Table::ALL.iter().map(|&table| options().name(&name(table)).create(txn));
                let tables: [_; Table::ALL.len()] = whole(tables.collect::<heed::Result<_>>()?)?;
                Ok(CommitOrAbort::<_, ()>::Commit(tables))
            })?,
            Access::Read => env.open_databases_and_commit(env.read_txn()?, |opener, txn| -> Result<_> {
                let options = || opener.database_options().types::<Raw, Raw>().key_comparator::<Prefetching>();
                let tables = Table::ALL.iter().filter_map(|&table| options().name(&name(table)).open(txn).transpose());
                let tables: Vec<_> = tables.collect::<heed::Result<_>>()?;
                check_version(
                    tables.first().map(|meta| meta.get(txn, VERSION_KEY)).transpose()?.flatten().unwrap_or_default(),
                )?;
                let tables: [_; Table::ALL.len()] = whole(tables)?;
                Ok(CommitOrAbort::<_, ()>::Commit(tables))
            })?,
        };
        Ok(Self { tables: tables.unwrap_commit(), env })
    }

    pub(super) fn read(&self) -> Result<(&Tables, RoTxn<'_, WithoutTls>)> {
        Ok((&self.tables, self.env.read_txn()?))
    }

    /// The sequence of the last write applied, and the seed of the checksums of the log's later ones.
    pub(super) fn log_state(&self) -> Result<(u64, u64)> {
        let txn = self.env.read_txn()?;
        let state = self.tables[Table::Meta as usize].get(&txn, LOG_STATE_KEY)?;
        state.map_or(Ok((0, 0)), |bytes| crate::decode(bytes, "the log's position"))
    }

    /// One fully synced transaction, in key order.
    pub(super) fn commit(&self, overlay: &Overlay, last_sequence: u64, log_seed: u64) -> Result<()> {
        self.try_commit(overlay, last_sequence, log_seed).map_err(|error| self.explain(error))
    }

    /// LMDB reports a write that the disk's end cut short as an I/O error. It has overwritten no live page, and the
    /// next attempt writes every page again.
    pub(super) fn explain(&self, error: Error) -> Error {
        if matches!(error, Error::Io(_)) && self.cannot_grow() { Error::DiskFull } else { error }
    }

    fn cannot_grow(&self) -> bool {
        // A quota, or a limit on the size of files, shows only when a write meets it.
        let probe = || Ok(tempfile::tempfile_in(self.env.path())?.write_all_at(&[0; 4096], self.size_bytes()?)?);
        rustix::fs::statvfs(self.env.path()).is_ok_and(|disk| disk.f_bavail * disk.f_frsize < NO_ROOM_BYTES)
            || matches!(probe(), Result::<()>::Err(Error::DiskFull))
    }

    fn try_commit(&self, overlay: &Overlay, last_sequence: u64, log_seed: u64) -> Result<()> {
        let mut txn = self.env.write_txn()?;
        let mut encoded = Vec::new();
        for table in Table::ALL {
            let database = self.tables[table as usize];
            let last_key = database.last(&txn)?.map(|(key, _)| key.to_vec()).unwrap_or_default();
            for (key, history) in overlay.rows(table).sorted() {
                // Appending is faster, and fills each page.
                let beyond = *key > *last_key;
                let value = if table.holds_sets() {
                    let old = if beyond { None } else { database.get(&txn, key)? };
                    set::rewrite(old, history, &mut encoded)?;
                    Some(&encoded[..]).filter(|encoded| !encoded.is_empty())
                } else {
                    overlay::value(history).map(|value| &value[..])
                };
                match value {
                    Some(value) if beyond => database.put_with_flags(&mut txn, PutFlags::APPEND, key, value)?,
                    Some(value) => database.put(&mut txn, key, value)?,
                    None if beyond => {}
                    None => drop(database.delete(&mut txn, key)?),
                }
            }
        }
        self.tables[Table::Meta as usize].put(&mut txn, LOG_STATE_KEY, &crate::encode(&(last_sequence, log_seed)))?;
        Ok(txn.commit()?)
    }

    pub(super) fn row_count(&self) -> Result<u64> {
        let (tables, txn) = self.read()?;
        Ok(tables.iter().map(|table| table.len(&txn)).sum::<heed::Result<u64>>()?)
    }

    /// A command that died while reading would otherwise stop page reuse for good.
    pub(crate) fn clear_stale_readers(&self) -> Result<()> {
        Ok(self.env.clear_stale_readers().map(drop)?)
    }

    #[cfg(test)]
    pub(super) fn raw(&self) -> (&Env<WithoutTls>, Database<'static, Raw, Raw, Prefetching>) {
        (&self.env, self.tables[Table::Records as usize])
    }

    pub(crate) fn size_bytes(&self) -> Result<u64> {
        Ok(self.env.real_disk_size()?)
    }
}

/// Where the processor or `ulimit -v` gives less address space, the map is smaller, and so is the largest store.
fn open_env(folder: &Path, access: Access) -> Result<Env<WithoutTls>> {
    // A command reads whole tables, but a node reads here and there, and read-ahead makes its writes dearer.
    let flags = if access == Access::Read { EnvFlags::READ_ONLY } else { EnvFlags::NO_READ_AHEAD };
    let mut map_bytes = MAP_BYTES;
    loop {
        let mut options = EnvOpenOptions::new().read_txn_without_tls();
        options.map_size(map_bytes).max_readers(MAX_READERS).max_dbs(Table::ALL.len() as u32);
        // SAFETY: neither flag weakens locking or syncing, and only LMDB, under its own lock file, writes the map's file.
        #[allow(unsafe_code)]
        match unsafe { options.flags(flags).open(folder) } {
            Err(heed::Error::Io(error)) if error.kind() == io::ErrorKind::OutOfMemory && map_bytes > MIN_MAP_BYTES => {
                map_bytes /= 4;
            }
            opened => return Ok(opened?),
        }
    }
}

/// Syncing a file does not save its name, nor those of the folders that were made for it.
fn sync_path(folder: &Path) -> io::Result<()> {
    let device = folder.metadata()?.dev();
    // A folder that this user cannot read, or that is on another disk, was not made for the store.
    let ancestors = folder.ancestors().map_while(|path| File::open(path).ok());
    ancestors.take_while(|file| file.metadata().is_ok_and(|found| found.dev() == device)).try_for_each(|file| {
        // Nor was one that a sandbox shows as read-only.
        file.sync_all()
            .or_else(|error| if error.kind() == io::ErrorKind::ReadOnlyFilesystem { Ok(()) } else { Err(error) })
    })
}

pub(super) fn check_version(stamp: &[u8]) -> Result<()> {
    match stamp.try_into().map(u32::from_be_bytes) {
        Ok(FORMAT_VERSION) => Ok(()),
        Ok(found) => Err(Error::Version { found, known: FORMAT_VERSION }),
        Err(_) => Err(Error::Damaged("the format's version")),
    }
}
