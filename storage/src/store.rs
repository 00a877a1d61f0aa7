//! Opening the store, and its background work.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use replication::Uuid;
use replication::link::Holding;

use crate::index::Catalog;
use crate::layer::{self, Access, Base, Layer, Table};
use crate::{Error, Result, Settings, Snapshot, Ticket, Transaction};

const OVERLAY_BYTES: u64 = 24 << 20;
/// After this long without a write, the overlay goes into LMDB, which makes reads cheaper and a restart quicker.
const IDLE: Duration = Duration::from_secs(1);
const SUFFIX_KEY: &[u8] = b"suffix";

pub struct Store {
    shared: Arc<Shared>,
    housekeeper: Option<JoinHandle<()>>,
    _lock: Option<File>,
}

struct Shared {
    layer: Layer,
    /// Held through each write, and from a change to the list of indexes until the catalog follows it.
    turn: Mutex<()>,
    catalog: RwLock<Arc<Catalog>>,
    /// Spares each search a look at the totals: a store that is whole stays so.
    whole: AtomicBool,
    stopping: AtomicBool,
}

impl Store {
    /// False only if the folder surely has no store. Opening reports any other fault.
    pub fn exists(folder: &Path) -> bool {
        match folder.join(layer::DATA_FILE).metadata() {
            // LMDB would make a new store of an empty file.
            Ok(file) => file.len() > 0,
            Err(error) => error.kind() != std::io::ErrorKind::NotFound,
        }
    }

    /// Locks the folder, creating it if need be, and replays its log.
    pub fn open(folder: &Path, settings: Settings) -> Result<Self> {
        let lock = lock(folder)?;
        let base = Base::open(folder, Access::Write)?;
        let layer =
            Layer::recover(base, layer::open_log_files(folder)?, Uuid::new_v4().as_u64_pair().1, OVERLAY_BYTES)?;
        let mut store = Self::on(layer, settings, Access::Write)?;
        store._lock = Some(lock);
        store.start_housekeeper()?;
        Ok(store)
    }

    /// Reads, beside the node that has the folder open, whatever it had written by its last [`Store::checkpoint`].
    pub fn open_beside(folder: &Path, settings: Settings) -> Result<Self> {
        Self::on(Layer::unlogged(Some(Base::open(folder, Access::Read)?), 0), settings, Access::Read)
    }

    /// The same beside a node that can neither write nor checkpoint, as on a full disk: it reads the log too.
    pub fn open_stuck(folder: &Path, settings: Settings) -> Result<Self> {
        let layer = Layer::replayed(Base::open(folder, Access::Read)?, &layer::open_log_files(folder)?, 0)?;
        Self::on(layer, settings, Access::Read)
    }

    /// A store with no files and no thread, for tests and the simulator.
    pub fn in_memory(settings: Settings) -> Result<Self> {
        Self::on(Layer::unlogged(None, u64::MAX), settings, Access::Write)
    }

    /// What a crash or a copy of the disk would leave of a store in memory.
    pub fn fork(&self, settings: Settings) -> Result<Self> {
        Self::on(self.shared.layer.fork(), settings, Access::Write)
    }

    pub(crate) fn on(layer: Layer, settings: Settings, access: Access) -> Result<Self> {
        let catalog = RwLock::new(Arc::new(Catalog::read(&layer.read()?, settings.clone())?));
        let shared = Shared { layer, turn: Mutex::new(()), catalog, whole: false.into(), stopping: false.into() };
        let store = Self { shared: Arc::new(shared), housekeeper: None, _lock: None };
        store.check_suffix(&settings)?;
        if access == Access::Write {
            // On a full disk it serves with the indexes that it has, until a reload or the next start.
            store
                .reconfigure(settings)
                .or_else(|error| if matches!(error, Error::DiskFull) { Ok(()) } else { Err(error) })?;
        }
        Ok(store)
    }

    fn start_housekeeper(&mut self) -> Result<()> {
        let shared = self.shared.clone();
        self.housekeeper = Some(thread::Builder::new().name("store".into()).spawn(move || shared.keep_house())?);
        Ok(())
    }

    /// Records name no suffix, so under another one they would be served as if they belonged there.
    fn check_suffix(&self, settings: &Settings) -> Result<()> {
        let snapshot = self.snapshot()?;
        match snapshot.rows.get(Table::Meta, SUFFIX_KEY)? {
            Some(stored)
                if snapshot.totals()?.summary.holding != Holding::Empty
                    && !settings.schema.parse_dn(&stored).is_ok_and(|stored| stored == settings.suffix) =>
            {
                let stored = String::from_utf8_lossy(&stored).into_owned();
                Err(Error::Suffix { stored, configured: settings.suffix.text().into() })
            }
            _ => Ok(()),
        }
    }

    /// Takes a new schema, indexes or link attributes. A new index is built in the background, and unused until whole.
    pub fn reconfigure(&self, settings: Settings) -> Result<()> {
        self.check_suffix(&settings)?;
        let suffix = settings.suffix.text().as_bytes().to_vec();
        self.shared.change_catalog(Some(settings.clone()), |txn| {
            if txn.rows.get(Table::Meta, SUFFIX_KEY)?.as_deref() != Some(&suffix) {
                txn.out.put(Table::Meta, SUFFIX_KEY, &suffix);
            }
            txn.register_indexes(&settings)
        })?;
        self.shared.layer.wake_flusher();
        Ok(())
    }

    /// What is durable now. Drop it before waiting on anything: it keeps LMDB from reusing pages.
    pub fn snapshot(&self) -> Result<Snapshot<'_>> {
        let catalog = self.shared.catalog.read();
        Ok(Snapshot::new(self.shared.layer.read()?, catalog.clone(), &self.shared.whole))
    }

    /// Runs `work` as the only writer: all of it takes effect, or none. Its outcome, an error too, must not be shown to
    /// anyone until the ticket [is durable](Store::is_durable).
    pub fn write<T>(
        &self,
        now_unix_micros: u64,
        work: impl FnOnce(&Transaction<'_>) -> Result<T>,
    ) -> (Result<T>, Ticket) {
        let _turn = self.shared.turn.lock();
        self.shared.write(now_unix_micros, work)
    }

    /// [`Store::write`], then [`Store::sync`].
    pub fn write_now<T>(&self, now_unix_micros: u64, work: impl FnOnce(&Transaction<'_>) -> Result<T>) -> Result<T> {
        let (outcome, _) = self.write(now_unix_micros, work);
        self.sync()?;
        outcome
    }

    /// Makes every write so far durable and visible.
    pub fn sync(&self) -> Result<()> {
        self.shared.layer.sync()
    }

    pub fn is_durable(&self, ticket: Ticket) -> bool {
        self.shared.layer.is_durable(ticket)
    }

    /// Whether the next write may have to wait until LMDB has caught up.
    pub fn is_congested(&self) -> bool {
        self.shared.layer.is_congested()
    }

    /// What a writer should wait first, so that LMDB catches up without stopping anyone for long.
    pub fn pause(&self) -> Duration {
        self.shared.layer.pause()
    }

    /// Moves every write so far into LMDB.
    pub fn checkpoint(&self) -> Result<()> {
        self.shared.layer.checkpoint()
    }

    /// Why writes are being refused, if they are.
    pub fn health(&self) -> Result<()> {
        self.shared.layer.check_sound()?;
        if self.shared.layer.is_disk_full() { Err(Error::DiskFull) } else { Ok(()) }
    }

    pub(crate) fn layer(&self) -> &Layer {
        &self.shared.layer
    }

    pub fn size_bytes(&self) -> Result<u64> {
        self.shared.layer.base().map_or(Ok(0), Base::size_bytes)
    }

    /// Whether an index is being built or erased in the background.
    pub fn is_indexing(&self) -> bool {
        self.shared.catalog.read().has_work
    }

    /// Does a little of the work on indexes that are new or retired. Returns whether any is left.
    pub fn build_indexes(&self) -> Result<bool> {
        self.shared.build_indexes()
    }

    /// Leaves everything in LMDB. Later writes fail.
    pub fn close(&self) -> Result<()> {
        self.shared.stopping.store(true, Ordering::Relaxed);
        self.shared.layer.close()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Ordering::Relaxed);
        self.shared.layer.wake_flusher();
        if self.housekeeper.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the store's background thread panicked");
        }
    }
}

impl Shared {
    fn write<T>(&self, now_unix_micros: u64, work: impl FnOnce(&Transaction<'_>) -> Result<T>) -> (Result<T>, Ticket) {
        // A writer's view is not durable yet, so it must not tell readers that the store is whole.
        let whole = AtomicBool::new(self.whole.load(Ordering::Relaxed));
        let catalog = self.catalog.read().clone();
        self.layer.write(|rows, out| Transaction::run(Snapshot::new(rows, catalog, &whole), out, now_unix_micros, work))
    }

    fn change_catalog(
        &self,
        settings: Option<Settings>,
        work: impl FnOnce(&Transaction<'_>) -> Result<()>,
    ) -> Result<()> {
        let _turn = self.turn.lock();
        self.write(0, work).0?;
        self.layer.sync()?;
        let settings = settings.unwrap_or_else(|| self.catalog.read().settings.clone());
        let catalog = Catalog::read(&self.layer.read()?, settings)?;
        *self.catalog.write() = Arc::new(catalog);
        Ok(())
    }

    fn build_indexes(&self) -> Result<bool> {
        if self.catalog.read().has_work {
            self.change_catalog(None, |txn| txn.build_indexes())?;
        }
        Ok(self.catalog.read().has_work)
    }

    fn keep_house(&self) {
        let (mut last_write, mut last_error) = (self.layer.durable(), String::new());
        while !self.stopping.load(Ordering::Relaxed) {
            let woken = self.layer.await_flush_wanted(IDLE);
            let idle = std::mem::replace(&mut last_write, self.layer.durable()) == last_write && !woken;
            let error = self.tidy(idle).err().map(|error| error.to_string()).unwrap_or_default();
            if !error.is_empty() && error != last_error && !self.stopping.load(Ordering::Relaxed) {
                tracing::error!("{error}");
            }
            last_error = error;
        }
    }

    fn tidy(&self, idle: bool) -> Result<()> {
        self.layer.base().map_or(Ok(()), Base::clear_stale_readers)?;
        if self.layer.is_disk_full() {
            self.layer.probe_space()?;
        }
        if idle { self.layer.checkpoint() } else { self.layer.flush() }?;
        if self.build_indexes()? {
            self.layer.wake_flusher();
        }
        Ok(())
    }
}

/// Makes the folder, for its owner alone, and takes the lock that keeps a second process out.
pub(crate) fn lock(folder: &Path) -> Result<File> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let file =
        OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(folder.join("owner.lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::Locked),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}
