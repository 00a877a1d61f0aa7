//! Sorts more items than fit in memory, through a file that has no name and goes with the process.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Seek, Write};
use std::marker::PhantomData;
use std::ops::Range;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

const RUN_BYTES: usize = 8 << 20;
/// What an item costs in memory besides its bytes.
const OVERHEAD_BYTES: usize = 64;
/// The lengths of the key and of the item.
const HEADER_BYTES: usize = 16;

pub struct Spool<T> {
    file: BufWriter<File>,
    /// The parts of the file, each in order.
    runs: Vec<Range<u64>>,
    held: Vec<(Vec<u8>, Vec<u8>)>,
    held_bytes: usize,
    items: PhantomData<fn(T)>,
}

/// The items with their keys, in order of key and then of arrival.
pub struct Sorted<T> {
    file: File,
    runs: Vec<Range<u64>>,
    /// Each run's next key, the run's number, and the length of that item.
    heads: BinaryHeap<Reverse<(Vec<u8>, usize, u64)>>,
    items: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let file = tempfile::tempfile_in(folder)?;
        file.set_permissions(Permissions::from_mode(0o600))?;
        Ok(Self { file: BufWriter::new(file), runs: Vec::new(), held: Vec::new(), held_bytes: 0, items: PhantomData })
    }

    pub fn push(&mut self, key: &[u8], item: &T) -> io::Result<()> {
        let item = postcard::to_stdvec(item).map_err(io::Error::other)?;
        self.held_bytes += key.len() + item.capacity() + OVERHEAD_BYTES;
        self.held.push((key.to_vec(), item));
        if self.held_bytes >= RUN_BYTES { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        self.held.sort_by(|a, b| a.0.cmp(&b.0));
        let start = self.file.stream_position()?;
        for (key, item) in self.held.drain(..) {
            let lengths = [key.len(), item.len()].map(|length| (length as u64).to_le_bytes());
            [lengths.as_flattened(), &key, &item].into_iter().try_for_each(|part| self.file.write_all(part))?;
        }
        self.held_bytes = 0;
        self.runs.push(start..self.file.stream_position()?);
        Ok(())
    }

    pub fn sorted(mut self) -> io::Result<Sorted<T>> {
        self.spill()?;
        let mut sorted =
            Sorted { file: self.file.into_inner()?, runs: self.runs, heads: BinaryHeap::new(), items: PhantomData };
        (0..sorted.runs.len()).try_for_each(|run| sorted.read_head(run))?;
        Ok(sorted)
    }
}

impl<T: DeserializeOwned> Sorted<T> {
    pub fn next_key(&self) -> Option<&[u8]> {
        self.heads.peek().map(|Reverse((key, ..))| &key[..])
    }

    pub fn pop(&mut self) -> io::Result<Option<(Vec<u8>, T)>> {
        let Some(Reverse((key, run, length))) = self.heads.pop() else { return Ok(None) };
        let item = postcard::from_bytes(&self.read(run, length)?).map_err(io::Error::other)?;
        self.read_head(run)?;
        Ok(Some((key, item)))
    }

    fn read_head(&mut self, run: usize) -> io::Result<()> {
        if !self.runs[run].is_empty() {
            let header = self.read(run, HEADER_BYTES as u64)?;
            let [key_length, length] = [0, 1].map(|at| u64::from_le_bytes(header.as_chunks().0[at]));
            let key = self.read(run, key_length)?;
            self.heads.push(Reverse((key, run, length)));
        }
        Ok(())
    }

    fn read(&mut self, run: usize, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, self.runs[run].start)?;
        self.runs[run].start += length;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_from_several_runs_come_in_order_of_key_and_then_of_arrival() {
        let mut spool = Spool::new(&std::env::temp_dir()).unwrap();
        let mut expected: Vec<(u8, u32)> = (0..300).map(|number| (fastrand::u8(..20), number)).collect();
        for &(key, number) in &expected {
            spool.push(&[key], &(number, "x".repeat(100_000))).unwrap();
        }
        assert!(spool.runs.len() > 2);
        let mut sorted = spool.sorted().unwrap();
        let found = std::iter::from_fn(|| sorted.pop().unwrap()).map(|(key, (number, _))| (key[0], number));
        expected.sort_unstable();
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }
}
