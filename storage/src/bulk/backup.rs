//! A copy of every row of one snapshot, so that a restore only appends and works nothing out again.
//!
//! The file is [`MAGIC`], the version in four bytes, and one zstd frame with a checksum. The frame holds the rows in
//! order, each as its table's number, the lengths of key and value in four bytes each, the key and the value.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use replication::Uuid;

use super::error::{BulkError, Result};
use super::incoming::Incoming;
use super::input::Pass;
use super::{OnProgress, Progress};
use crate::layer::{Loader, Table};
use crate::{Error, Settings, Store};

/// The first line of every backup.
pub const MAGIC: &[u8; 15] = b"dirmesh backup\n";
const VERSION: u32 = 1;
/// Rows repeat so much that higher levels gain little.
const ZSTD_LEVEL: i32 = 1;
const BUFFER_BYTES: usize = 128 << 10;
const ROWS_PER_REPORT: u64 = 4096;

#[derive(Clone, Copy, Debug, Default)]
pub struct Restore {
    /// Replaces a store that has records, or that cannot be read.
    pub force: bool,
    /// Starts a generation that the nodes of the old one cannot join.
    pub new_cluster: bool,
}

pub fn backup(store: &Store, mut out: impl Write, on_progress: OnProgress<'_>) -> Result<()> {
    store.snapshot()?.check_available()?;
    out.write_all(&[&MAGIC[..], &VERSION.to_be_bytes()].concat()).map_err(BulkError::Write)?;
    let mut encoder = zstd::Encoder::new(out, ZSTD_LEVEL).map_err(BulkError::Write)?;
    encoder.include_checksum(true).map_err(BulkError::Write)?;
    let (mut rows, mut done) = (BufWriter::with_capacity(BUFFER_BYTES, encoder), 0);
    store.layer().dump(|table, key, value, total| {
        done += 1;
        if done % ROWS_PER_REPORT == 0 {
            on_progress(Progress { stage: "Backing up", done, total: total.max(done) });
        }
        write_row(&mut rows, table, key, value).map_err(BulkError::Write)
    })?;
    rows.into_inner().map_err(io::Error::from).and_then(|encoder| encoder.finish()?.flush()).map_err(BulkError::Write)
}

impl Restore {
    /// Returns the number of entries.
    pub fn run(
        self,
        input: &mut (impl Read + Seek),
        data_dir: &Path,
        settings: &Settings,
        on_progress: OnProgress<'_>,
    ) -> Result<u64> {
        let mut rows = open(Pass::start(input, "Verifying", on_progress)?)?;
        io::copy(&mut rows, &mut io::sink()).map_err(BulkError::DamagedBackup)?;
        drop(rows);

        let incoming = Incoming::begin(data_dir)?;
        if !self.force && incoming.would_overwrite()? {
            return Err(BulkError::WouldOverwrite);
        }
        let (base, mut rows) = (incoming.base()?, open(Pass::start(input, "Restoring", on_progress)?)?);
        let (mut loader, mut row) = (Loader::new(&base), [Vec::new(), Vec::new()]);
        while let Some(table) = read_row(&mut rows, &mut row).map_err(BulkError::DamagedBackup)? {
            loader.put(table, &row[0], &row[1])?;
        }
        loader.commit()?;
        drop(loader);
        let store = Incoming::store(base, settings).map_err(|error| match error {
            Error::Suffix { stored, configured } => BulkError::BackupSuffix { stored, configured },
            error => error.into(),
        })?;
        let entries = store.write_now(0, |txn| {
            let mut totals = txn.totals.borrow_mut();
            if self.new_cluster {
                totals.summary.generation = Uuid::new_v4();
                // The old generation's writes never come, and waiting for them would keep repairs from being counted.
                totals.summary.awaited = Default::default();
            }
            Ok(totals.entries)
        })?;
        incoming.install(store)?;
        Ok(entries)
    }
}

/// The rows. They fail, instead of ending, unless the frame is whole and its checksum right.
fn open(mut input: impl BufRead) -> Result<impl BufRead> {
    let mut magic = Vec::new();
    input.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic).map_err(BulkError::Read)?;
    if !MAGIC.starts_with(&magic) {
        return Err(BulkError::NotBackup);
    }
    match read_number(&mut input).map_err(BulkError::DamagedBackup)? {
        VERSION => {}
        other => return Err(BulkError::BackupVersion(other)),
    }
    Ok(BufReader::with_capacity(BUFFER_BYTES, zstd::Decoder::with_buffer(input).map_err(BulkError::Read)?))
}

fn write_row(out: &mut impl Write, table: Table, key: &[u8], value: &[u8]) -> io::Result<()> {
    out.write_all(&[table as u8])?;
    for part in [key, value] {
        out.write_all(&u32::try_from(part.len()).map_err(io::Error::other)?.to_be_bytes())?;
    }
    out.write_all(key)?;
    out.write_all(value)
}

/// Leaves its key and value in `row`, and returns its table, unless the rows have ended.
fn read_row(input: &mut impl BufRead, row: &mut [Vec<u8>; 2]) -> io::Result<Option<Table>> {
    let Some(&table) = input.fill_buf()?.first() else { return Ok(None) };
    input.consume(1);
    let table = *Table::ALL.get(usize::from(table)).ok_or_else(|| io::Error::other("a row is of no known table"))?;
    let lengths = [read_number(input)?, read_number(input)?];
    for (part, length) in row.iter_mut().zip(lengths) {
        part.clear();
        // The buffer grows with what arrives, not with what the length says.
        if input.by_ref().take(length.into()).read_to_end(part)? < length as usize {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(Some(table))
}

fn read_number(input: &mut impl Read) -> io::Result<u32> {
    let mut bytes = [0; 4];
    input.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes))
}
