//! Ordered tables that are durable after one sync: a log and an overlay in front of LMDB.
//!
//! A write goes into the active overlay under a new sequence number, which readers ignore until [`Layer::sync`] has put
//! it in the log. A full overlay is frozen, and [`Layer::flush`] moves it into LMDB in one sorted commit, while writes
//! go on into a new overlay and the other log file. A log file is reused only after its overlay is in LMDB.

mod base;
mod length;
mod load;
mod log;
mod order;
mod overlay;
mod pace;
mod reader;
mod set;
mod table;
#[cfg(test)]
mod tests;
mod writer;

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub(crate) use base::{Access, Base, DATA_FILE};
pub(crate) use load::Loader;
use log::Log;
pub(crate) use log::{LogFile, open_log_files};
use overlay::Overlay;
use pace::{OVERSHOOT, Pace};
use parking_lot::{Condvar, Mutex, RwLock};
pub(crate) use reader::{Reader, Seeker, Slice, Version};
pub(crate) use set::{Set, encode_set};
pub(crate) use table::Table;
pub(crate) use writer::Writer;

use crate::{Error, Result};

/// Small rows take many times their bytes in memory, and fill an overlay at this multiple of its size in the log.
const MEMORY_PER_LOG_BYTE: u64 = 2;

/// Names a write, so that its caller can wait until it is durable.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Ticket(u64);

pub(crate) struct Layer {
    base: Option<Base>,
    log: Option<Log>,
    /// Tells the layer from any other in this process, if all changes to its content come through it.
    number: Option<u64>,
    /// An overlay is frozen once its writes have taken this much of the log.
    overlay_bytes: u64,
    // Locks are taken in the order of these fields.
    writer: Mutex<Position>,
    flushing: Mutex<()>,
    syncing: Mutex<()>,
    unsynced: Mutex<Unsynced>,
    overlays: RwLock<Overlays>,
    durable: AtomicU64,
    /// What the active overlay's writes have taken of the log, or its worth in memory if that is more.
    used_bytes: AtomicU64,
    /// Set by a failed sync, which may have lost data and so is never retried.
    failure: OnceLock<String>,
    disk_full: AtomicBool,
    /// The log still holds an earlier run's writes, and LMDB does not name this run's seed.
    recovering: AtomicBool,
    flush_wanted: (Mutex<bool>, Condvar),
}

/// Where the next write goes.
#[derive(Clone, Copy, Default)]
struct Position {
    last_sequence: u64,
    file: usize,
    offset: u64,
}

#[derive(Default)]
struct Unsynced {
    bytes: Vec<u8>,
    end: Position,
}

#[derive(Default)]
struct Overlays {
    active: Arc<Overlay>,
    /// With the sequence of its last write.
    frozen: Option<(Arc<Overlay>, u64)>,
    pace: Pace,
}

impl Layer {
    /// Replays the log into an overlay, which is read at once and must be flushed before the first write. `seed` must
    /// be random: it keeps records of earlier runs, and text that a client made to look like one, from passing the
    /// checksum.
    pub(crate) fn recover(base: Base, files: [Box<dyn LogFile>; 2], seed: u64, overlay_bytes: u64) -> Result<Self> {
        // A process that was killed may have left records that are only in the page cache.
        files.iter().try_for_each(|file| file.sync())?;
        let mut layer = Self::replayed(base, &files, overlay_bytes)?;
        (layer.log, layer.number) = (Some(Log::new(files, seed)), Some(next_number()));
        layer.recovering = true.into();
        Ok(layer)
    }

    /// Shows what the log holds beyond LMDB, and changes neither.
    pub(crate) fn replayed(base: Base, files: &[Box<dyn LogFile>; 2], overlay_bytes: u64) -> Result<Self> {
        let ((applied, seed), overlay) = (base.log_state()?, Overlay::default());
        let last = log::replay(files, applied, seed, |sequence, step| overlay.push(sequence, step))?;
        let layer = Self::new(Some(base), None, last, overlay_bytes);
        layer.overlays.write().frozen = Some((Arc::new(overlay), last));
        Ok(layer)
    }

    /// Without a log, nothing is durable before a flush. Without a base too, everything stays in memory.
    pub(crate) fn unlogged(base: Option<Base>, overlay_bytes: u64) -> Self {
        Self::new(base, None, 0, overlay_bytes)
    }

    fn new(base: Option<Base>, log: Option<Log>, last_sequence: u64, overlay_bytes: u64) -> Self {
        let position = Position { last_sequence, ..Position::default() };
        Self {
            number: base.is_none().then(next_number),
            base,
            log,
            overlay_bytes,
            writer: Mutex::new(position),
            flushing: Mutex::default(),
            syncing: Mutex::default(),
            unsynced: Mutex::new(Unsynced { bytes: Vec::new(), end: position }),
            overlays: RwLock::default(),
            durable: AtomicU64::new(last_sequence),
            used_bytes: AtomicU64::new(0),
            failure: OnceLock::new(),
            disk_full: AtomicBool::new(false),
            recovering: AtomicBool::new(false),
            flush_wanted: Default::default(),
        }
    }

    /// A copy in memory of what is durable in a layer that is all in memory.
    pub(crate) fn fork(&self) -> Self {
        let durable = self.durable.load(Ordering::Acquire);
        let copy = Self::new(None, None, durable, self.overlay_bytes);
        copy.overlays.write().active = Arc::new(self.overlays.read().active.copy_up_to(durable));
        copy
    }

    pub(crate) fn base(&self) -> Option<&Base> {
        self.base.as_ref()
    }

    /// For a store that is being made. Nothing else may write until the loader has committed.
    pub(crate) fn loader(&self) -> Result<Loader<'_>> {
        self.checkpoint()?;
        self.base().map(Loader::new).ok_or(Error::Damaged("a store with no file"))
    }

    /// Snapshots that all show the same rows, for threads that share a job.
    pub(crate) fn read_alike(&self, count: usize) -> Result<Vec<Reader<'_>>> {
        loop {
            let readers = (0..count).map(|_| self.read()).collect::<Result<Vec<_>>>()?;
            if readers.array_windows().all(|[one, next]| one.state() == next.state()) {
                return Ok(readers);
            }
        }
    }

    /// Shows `visit` every row of one snapshot as LMDB would hold it, in order, with about the number of rows. The log's
    /// position is left out, so that no log is ever replayed onto a copy.
    pub(crate) fn dump<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Table, &[u8], &[u8], u64) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let (total, reader, mut encoded) = (self.base().map_or(Ok(0), Base::row_count)?, self.read()?, Vec::new());
        for table in Table::ALL {
            if table.holds_sets() {
                for set in reader.sets(table, &[], &[])? {
                    let (key, set) = set?;
                    if let bytes @ [_, ..] = set.encode(&mut encoded)? {
                        visit(table, &key, bytes, total)?;
                    }
                }
                continue;
            }
            for row in reader.rows(table, &[], &[])? {
                let (key, value) = row?;
                if (table, &*key) != (Table::Meta, base::LOG_STATE_KEY) {
                    visit(table, &key, &value, total)?;
                }
            }
        }
        Ok(())
    }

    /// A snapshot of what is durable.
    pub(crate) fn read(&self) -> Result<Reader<'_>> {
        self.reader(|| self.durable.load(Ordering::Acquire), false)
    }

    fn reader(&self, sequence: impl FnOnce() -> u64, writing: bool) -> Result<Reader<'_>> {
        // While this lock is held, the active overlay cannot be frozen, so LMDB holds nothing newer than the overlays.
        let overlays = self.overlays.read();
        let sequence = sequence();
        let active = (writing || !overlays.active.is_empty()).then(|| overlays.active.clone());
        let frozen = overlays.frozen.as_ref().map(|(overlay, _)| overlay.clone());
        // The writer's view changes under it, and so does LMDB when another process has the log.
        let layer = self.number.filter(|_| !writing);
        Ok(Reader::new(self.base.as_ref().map(Base::read).transpose()?, [active, frozen], sequence, layer))
    }

    /// Runs `work` as the only writer. If it fails, it leaves no trace. Either way, its outcome may rest on writes that
    /// are not durable yet, and must not be shown before the ticket is.
    pub(crate) fn write<T>(&self, work: impl FnOnce(Reader<'_>, &Writer) -> Result<T>) -> (Result<T>, Ticket) {
        let mut position = self.writer.lock();
        let outcome = self.write_at(&mut position, work);
        (outcome, Ticket(position.last_sequence))
    }

    fn write_at<T>(&self, position: &mut Position, work: impl FnOnce(Reader<'_>, &Writer) -> Result<T>) -> Result<T> {
        self.check_sound()?;
        if self.disk_full.load(Ordering::Relaxed) && self.overlays.read().frozen.is_some() {
            return Err(Error::DiskFull);
        }
        if self.must_rotate() {
            self.rotate(position)?;
        }
        let sequence = position.last_sequence + 1;
        let overlay = self.overlays.read().active.clone();
        let mut writer = Writer { overlay, sequence, steps: RefCell::new(Vec::with_capacity(4096)) };
        let outcome = work(self.reader(|| sequence, true)?, &writer)?;
        let steps = writer.steps.get_mut();
        if steps.is_empty() {
            return Ok(outcome);
        }
        let end = Position { last_sequence: sequence, offset: position.offset + log::record_bytes(steps), ..*position };
        if let Some(log) = &self.log {
            if self.recovering.load(Ordering::Acquire) {
                self.flush()?;
            }
            self.note_space(log.reserve(end.file, end.offset))?;
        }
        let mut unsynced = self.unsynced.lock();
        if let Some(log) = &self.log {
            log.frame(sequence, steps, &mut unsynced.bytes);
        }
        (unsynced.end, *position) = (end, end);
        self.used_bytes.store(end.offset.max(writer.overlay.held_bytes() / MEMORY_PER_LOG_BYTE), Ordering::Relaxed);
        steps.clear();
        Ok(outcome)
    }

    fn must_rotate(&self) -> bool {
        self.is_full() && (self.overlays.read().frozen.is_none() || self.used() >= OVERSHOOT)
    }

    /// Whether the next write may have to wait for the disk.
    pub(crate) fn is_congested(&self) -> bool {
        self.is_full() || self.recovering.load(Ordering::Relaxed)
    }

    fn is_full(&self) -> bool {
        self.used() >= 1.0
    }

    /// What a writer should wait before the next write.
    pub(crate) fn pause(&self) -> std::time::Duration {
        self.overlays.read().pace.pause(self.used())
    }

    fn used(&self) -> f64 {
        self.used_bytes.load(Ordering::Relaxed) as f64 / self.overlay_bytes as f64
    }

    pub(crate) fn is_durable(&self, ticket: Ticket) -> bool {
        self.durable.load(Ordering::Acquire) >= ticket.0
    }

    /// The last durable write.
    pub(crate) fn durable(&self) -> Ticket {
        Ticket(self.durable.load(Ordering::Acquire))
    }

    /// Makes every write so far durable, with one sync, and then shows it to readers.
    pub(crate) fn sync(&self) -> Result<()> {
        let _syncing = self.syncing.lock();
        self.check_sound()?;
        let (bytes, end) = {
            let mut unsynced = self.unsynced.lock();
            (std::mem::take(&mut unsynced.bytes), unsynced.end)
        };
        if let Some(log) = self.log.as_ref().filter(|_| !bytes.is_empty()) {
            log.write(end.file, end.offset - bytes.len() as u64, &bytes).map_err(|error| self.fail(&error.into()))?;
        }
        self.durable.store(end.last_sequence, Ordering::Release);
        Ok(())
    }

    /// Freezes the active overlay. If the one before it is not in LMDB yet, this is where writers wait.
    fn rotate(&self, position: &mut Position) -> Result<()> {
        self.sync()?;
        self.flush()?;
        let mut overlays = self.overlays.write();
        overlays.frozen = Some((std::mem::take(&mut overlays.active), position.last_sequence));
        if self.is_full() {
            overlays.pace.freeze();
        }
        drop(overlays);
        *position = Position { file: 1 - position.file, offset: 0, ..*position };
        self.used_bytes.store(0, Ordering::Relaxed);
        self.wake_flusher();
        Ok(())
    }

    /// Moves the frozen overlay, if there is one, into LMDB.
    pub(crate) fn flush(&self) -> Result<()> {
        let flushing = self.flushing.lock();
        self.check_sound()?;
        let (Some(base), Some((overlay, last))) = (&self.base, self.overlays.read().frozen.clone()) else {
            return Ok(());
        };
        self.note_space(base.commit(&overlay, last, self.log.as_ref().map_or(0, Log::seed)))?;
        if let Some(log) = self.log.as_ref().filter(|_| self.recovering.load(Ordering::Acquire)) {
            log.clear().map_err(|error| self.fail(&error.into()))?;
            self.recovering.store(false, Ordering::Release);
        }
        let mut overlays = self.overlays.write();
        overlays.frozen = None;
        overlays.pace.flushed();
        // Freeing the overlay takes a while, and must keep no one waiting.
        drop((overlays, flushing));
        Ok(())
    }

    /// Moves every write so far into LMDB.
    pub(crate) fn checkpoint(&self) -> Result<()> {
        self.flush()?;
        let mut position = self.writer.lock();
        if position.offset > 0 && self.base.is_some() {
            self.rotate(&mut position)?;
        }
        drop(position);
        self.flush()
    }

    /// Finds out whether a disk that was full has room again.
    pub(crate) fn probe_space(&self) -> Result<()> {
        self.flush()?;
        let position = self.writer.lock();
        match &self.log {
            Some(log) => self.note_space(log.extend(position.file)),
            None => Ok(()),
        }
    }

    /// Leaves everything in LMDB, and the log empty. Later writes fail.
    pub(crate) fn close(&self) -> Result<()> {
        let mut position = self.writer.lock();
        if position.offset > 0 {
            self.rotate(&mut position)?;
        }
        self.flush()?;
        self.failure.get_or_init(|| "the node is stopping".into());
        Ok(self.log.as_ref().map_or(Ok(()), Log::clear)?)
    }

    pub(crate) fn wake_flusher(&self) {
        *self.flush_wanted.0.lock() = true;
        self.flush_wanted.1.notify_one();
    }

    /// Returns whether it was woken before the time was up.
    pub(crate) fn await_flush_wanted(&self, patience: std::time::Duration) -> bool {
        let mut wanted = self.flush_wanted.0.lock();
        if !*wanted {
            self.flush_wanted.1.wait_for(&mut wanted, patience);
        }
        std::mem::take(&mut wanted)
    }

    pub(crate) fn is_disk_full(&self) -> bool {
        self.disk_full.load(Ordering::Relaxed)
    }

    pub(crate) fn check_sound(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(Error::Halted(cause.clone())))
    }

    /// A lack of space has overwritten nothing, and can be tried again. Any other fault of the disk is final.
    fn note_space(&self, outcome: Result<()>) -> Result<()> {
        let full = matches!(outcome, Err(Error::DiskFull));
        if self.disk_full.load(Ordering::Relaxed) != full {
            self.disk_full.store(full, Ordering::Relaxed);
        }
        outcome.map_err(|error| if full { error } else { self.fail(&error) })
    }

    fn fail(&self, cause: &Error) -> Error {
        Error::Halted(self.failure.get_or_init(|| cause.to_string()).clone())
    }
}

fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
