//! The two log files.
//!
//! A record is a checksum (XXH3 of the rest), a sequence number and a length, each 8 bytes, and then the write's steps.
//! Files are filled with zeros ahead of use, because a sync that need not record a new length takes half as long, and
//! because a full disk then shows before a write is taken.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Table;
use super::overlay::{Op, Step};
use crate::{Error, Result};

const HEADER_BYTES: usize = 24;
const GROWTH_BYTES: u64 = 256 << 10;
/// Zeros go in a page at a time. A larger write makes the kernel cache the file in large folios, and each later sync
/// then handles a whole one.
const ZEROS: &[u8] = &[0; 4096];

/// A file, or the tests' model of one that can lose what was not synced.
pub(crate) trait LogFile: Send + Sync {
    fn read_all(&self) -> io::Result<Vec<u8>>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn clear(&self) -> io::Result<()>;
}

impl LogFile for File {
    fn read_all(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut &*self, &mut bytes).map(|_| bytes)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn clear(&self) -> io::Result<()> {
        self.set_len(0)
    }
}

pub(crate) fn open_log_files(folder: &Path) -> io::Result<[Box<dyn LogFile>; 2]> {
    let open = |name| {
        OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(folder.join(name))
    };
    let files: [Box<dyn LogFile>; 2] = [Box::new(open("log.0")?), Box::new(open("log.1")?)];
    // A synced record is of no use if the file's name is lost.
    File::open(folder)?.sync_all()?;
    Ok(files)
}

pub(super) struct Log {
    files: [Box<dyn LogFile>; 2],
    reserved: [AtomicU64; 2],
    seed: u64,
}

impl Log {
    /// What the files hold must be in LMDB before anything is written to them.
    pub(super) fn new(files: [Box<dyn LogFile>; 2], seed: u64) -> Self {
        Self { files, reserved: Default::default(), seed }
    }

    pub(super) fn seed(&self) -> u64 {
        self.seed
    }

    /// Makes sure that the file has room up to `end`. Only the writer may call it.
    pub(super) fn reserve(&self, file: usize, end: u64) -> Result<()> {
        while self.reserved[file].load(Ordering::Relaxed) < end {
            self.extend(file)?;
        }
        Ok(())
    }

    pub(super) fn extend(&self, file: usize) -> Result<()> {
        let start = self.reserved[file].load(Ordering::Relaxed);
        for offset in (start..start + GROWTH_BYTES).step_by(ZEROS.len()) {
            self.files[file].write_at(ZEROS, offset)?;
        }
        self.reserved[file].store(start + GROWTH_BYTES, Ordering::Relaxed);
        Ok(())
    }

    pub(super) fn frame(&self, sequence: u64, steps: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        for field in [0, sequence, steps.len() as u64] {
            out.extend(field.to_le_bytes());
        }
        out.extend_from_slice(steps);
        let (checksum, rest) = out[start..].split_at_mut(8);
        checksum.copy_from_slice(&xxh3_64_with_seed(rest, self.seed).to_le_bytes());
    }

    /// A failure is final, so it never passes for a full disk, even where reserved space can run out (btrfs, ZFS, NFS).
    pub(super) fn write(&self, file: usize, offset: u64, records: &[u8]) -> io::Result<()> {
        let written = self.files[file].write_at(records, offset).and_then(|()| self.files[file].sync());
        written.map_err(|error| io::Error::other(format!("writing its log failed with \"{error}\"")))
    }

    pub(super) fn clear(&self) -> io::Result<()> {
        self.files.iter().try_for_each(|file| file.clear())
    }
}

pub(super) fn record_bytes(steps: &[u8]) -> u64 {
    (HEADER_BYTES + steps.len()) as u64
}

/// Passes on the steps of the records after `applied`, in order, and returns the last sequence number.
pub(super) fn replay(
    files: &[Box<dyn LogFile>; 2],
    applied: u64,
    seed: u64,
    mut apply: impl FnMut(u64, Step<'_>),
) -> Result<u64> {
    let contents = [files[0].read_all()?, files[1].read_all()?];
    let mut found: Vec<_> =
        contents.iter().flat_map(|bytes| records(bytes, seed)).filter(|&(at, _)| at > applied).collect();
    found.sort_unstable_by_key(|&(sequence, _)| sequence);
    let mut last = applied;
    for (sequence, payload) in found {
        // A torn record is the last of its file, and the other file is not written until this one is synced.
        if sequence != last + 1 {
            return Err(Error::Damaged("the log"));
        }
        steps(payload).for_each(|step| apply(sequence, step));
        last = sequence;
    }
    Ok(last)
}

/// The records from the start of a file, up to the first that is not whole.
fn records(mut bytes: &[u8], seed: u64) -> impl Iterator<Item = (u64, &[u8])> {
    std::iter::from_fn(move || {
        let field = |index: usize| Some(u64::from_le_bytes(*bytes.get(index * 8..)?.first_chunk()?));
        let (checksum, sequence, length) = (field(0)?, field(1)?, usize::try_from(field(2)?).ok()?);
        let (record, rest) = bytes.split_at_checked(HEADER_BYTES.checked_add(length)?)?;
        bytes = rest;
        (xxh3_64_with_seed(&record[8..], seed) == checksum).then_some((sequence, &record[HEADER_BYTES..]))
    })
}

impl Step<'_> {
    /// The table, the kind of change, the key's length in 2 bytes, the key, and then a value behind its length in 4
    /// bytes, or an id.
    pub(super) fn encode(self, out: &mut Vec<u8>) {
        let (kind, number, value) = match self.op {
            Op::Put(value) => (0, value.len() as u32, value),
            Op::Delete => (1, 0, &[][..]),
            Op::Mark(id, member) => (2 + u8::from(member), id, &[][..]),
        };
        out.extend([self.table as u8, kind]);
        out.extend((self.key.len() as u16).to_le_bytes());
        out.extend_from_slice(self.key);
        out.extend(number.to_le_bytes());
        out.extend_from_slice(value);
    }
}

pub(super) fn steps(mut bytes: &[u8]) -> impl Iterator<Item = Step<'_>> {
    std::iter::from_fn(move || {
        let (&[table, kind, low, high], rest) = bytes.split_first_chunk()?;
        let (key, rest) = rest.split_at_checked(usize::from(u16::from_le_bytes([low, high])))?;
        let (number, rest) = rest.split_first_chunk().map(|(number, rest)| (u32::from_le_bytes(*number), rest))?;
        let (value, rest) = rest.split_at_checked(if kind == 0 { number as usize } else { 0 })?;
        bytes = rest;
        let op = match kind {
            0 => Op::Put(value),
            1 => Op::Delete,
            _ => Op::Mark(number, kind == 3),
        };
        Some(Step { table: *Table::ALL.get(usize::from(table))?, key, op })
    })
}
