//! The log's recovery, and backups.
//!
//! Unless the first byte is [`AS_IT_IS`], the target puts the checksums right. Otherwise the fuzzer would test nothing
//! but them.

use std::fs;
use std::io::Cursor;

use storage::Store;
use storage::bulk::{self, Restore};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::sample;

const AS_IT_IS: u8 = 0;
const MENDED: u8 = 1;
/// A checksum, a sequence number and a length.
const RECORD_HEADER_BYTES: usize = 24;
const BACKUP_HEADER: &[u8] = b"dirmesh backup\n\0\0\0\x01";

pub fn log(input: &[u8]) {
    let Some((&mode, input)) = input.split_first() else { return };
    let (folder, mut log) = (TempDir::new().unwrap(), input.to_vec());
    let last_record = if mode == AS_IT_IS { 0 } else { seal(&mut log) };
    let (first, second) = log.split_at(last_record);
    fs::write(folder.path().join("log.0"), first).unwrap();
    fs::write(folder.path().join("log.1"), second).unwrap();
    open(&folder);
}

/// Gives each record the checksum that a store without a data file expects. Returns where the last one starts.
fn seal(log: &mut [u8]) -> usize {
    let (mut start, mut last) = (0, 0);
    while let Some(record) = record_bytes(&log[start..]).and_then(|bytes| log[start..].get_mut(..bytes)) {
        let checksum = xxh3_64_with_seed(&record[8..], 0);
        record[..8].copy_from_slice(&checksum.to_le_bytes());
        (last, start) = (start, start + record.len());
    }
    last
}

fn record_bytes(log: &[u8]) -> Option<usize> {
    let length = usize::from_le_bytes(*log.get(..RECORD_HEADER_BYTES)?.last_chunk()?);
    length.checked_add(RECORD_HEADER_BYTES).filter(|_| length > 0)
}

pub fn log_seeds() -> Vec<Vec<u8>> {
    let (folder, _store) = on_disk();
    let mut log = fs::read(folder.path().join("log.0")).unwrap();
    let last = seal(&mut log);
    log.truncate(last + record_bytes(&log[last..]).unwrap());
    [AS_IT_IS, MENDED].map(|mode| [&[mode], &log[..]].concat()).into()
}

pub fn backup(input: &[u8]) {
    let Some((&mode, input)) = input.split_first() else { return };
    let file =
        if mode == AS_IT_IS { input.to_vec() } else { [BACKUP_HEADER, &zstd::encode_all(input, 1).unwrap()].concat() };
    let folder = TempDir::new().unwrap();
    if Restore::default().run(&mut Cursor::new(file), folder.path(), &sample::settings(1), &|_| {}).is_ok() {
        open(&folder);
    }
}

pub fn backup_seeds() -> Vec<Vec<u8>> {
    let ((_folder, store), mut file) = (on_disk(), Vec::new());
    bulk::backup(&store, &mut file, &|_| {}).unwrap();
    let rows = zstd::decode_all(file.strip_prefix(BACKUP_HEADER).unwrap()).unwrap();
    vec![[vec![AS_IT_IS], file].concat(), [vec![MENDED], rows].concat()]
}

fn on_disk() -> (TempDir, Store) {
    let folder = TempDir::new().unwrap();
    let store = sample::filled(Store::open(folder.path(), sample::settings(1)).unwrap());
    (folder, store)
}

fn open(folder: &TempDir) {
    if let Ok(store) = Store::open(folder.path(), sample::settings(1)) {
        sample::use_store(&store);
    }
}
