//! A store that is built beside a stopped node's own, and takes its place whole or not at all.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use replication::Uuid;

use crate::layer::{self, Access, Base, DATA_FILE, Layer, Table};
use crate::{Result, Settings, Store, store};

const FOLDER: &str = "incoming";
/// All but a few rows go past the overlay.
const OVERLAY_BYTES: u64 = u64::MAX;

/// Dropping it removes whatever was not installed.
pub(super) struct Incoming {
    data_dir: PathBuf,
    folder: PathBuf,
    _lock: File,
}

impl Incoming {
    pub(super) fn begin(data_dir: &Path) -> Result<Self> {
        let lock = store::lock(data_dir)?;
        let folder = data_dir.join(FOLDER);
        // Under the lock, one that exists is what a killed command left.
        or_missing(fs::remove_dir_all(&folder))?;
        DirBuilder::new().mode(0o700).create(&folder)?;
        Ok(Self { data_dir: data_dir.into(), folder, _lock: lock })
    }

    /// Whether the node's own store has records, even if only in its log or as tombstones.
    pub(super) fn would_overwrite(&self) -> Result<bool> {
        if !self.data_dir.join(DATA_FILE).try_exists()? {
            return Ok(false);
        }
        let (base, log) = (Base::open(&self.data_dir, Access::Write)?, layer::open_log_files(&self.data_dir)?);
        let layer = Layer::recover(base, log, Uuid::new_v4().as_u64_pair().1, OVERLAY_BYTES)?;
        let rows = layer.read()?;
        Ok(rows.rows(Table::Records, &[], &[])?.next().transpose()?.is_some())
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn base(&self) -> Result<Base> {
        Base::open(&self.folder, Access::Write)
    }

    /// It needs no log: after a crash, all of it is thrown away.
    pub(super) fn store(base: Base, settings: &Settings) -> Result<Store> {
        Store::on(Layer::unlogged(Some(base), OVERLAY_BYTES), settings.clone(), Access::Write)
    }

    /// The old log stays, and is never replayed: its checksums have a seed that the new data file does not name.
    pub(super) fn install(self, store: Store) -> Result<()> {
        store.close()?;
        drop(store);
        // LMDB's lock file names the last transaction of the old data file, which a reader may still have open.
        or_missing(fs::remove_file(self.data_dir.join("lock.mdb")))?;
        fs::rename(self.folder.join(DATA_FILE), self.data_dir.join(DATA_FILE))?;
        Ok(File::open(&self.data_dir)?.sync_all()?)
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        // If this fails, the next import or restore removes it.
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn or_missing(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
