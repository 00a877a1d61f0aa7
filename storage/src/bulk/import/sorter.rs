//! Gathers the members of sets in any order, and gives the sets in the order of their keys, in bounded memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use smallvec::SmallVec;

use super::scratch::{Scratch, ScratchVec};
use crate::keys::Id;
use crate::layer::Table;

/// The table's number and the start of the key. A substring term fits, and most members belong to those.
const HEAD_BYTES: usize = 11;
const LONG: u8 = u8::MAX;
const BUFFER_BYTES: usize = 32 << 10;
const MAX_FEW_MEMBERS: usize = if cfg!(test) { 100 } else { 1 << 20 };

/// A table's number and then a key, so that it sorts as the store does.
pub(super) type Key = SmallVec<[u8; 40]>;

pub(super) struct Sorter {
    /// From the top: the head, padded with zeros; its length, or [`LONG`]; the id, or a place in `tails`. Numbers sort
    /// several times as fast as strings.
    members: Vec<u128>,
    /// For each long key the id, the length of its rest in two bytes, and that rest.
    tails: Vec<u8>,
    max_bytes: usize,
    /// Sorted runs, one after another. Each set is its key's length and its size in four bytes each, the key, the ids.
    file: File,
    run_ends: Vec<u64>,
}

impl Sorter {
    pub(super) fn new(folder: &Path, max_bytes: usize) -> io::Result<Self> {
        let file = tempfile::tempfile_in(folder)?;
        Ok(Self { members: Vec::new(), tails: Vec::new(), max_bytes, file, run_ends: Vec::new() })
    }

    #[inline]
    pub(super) fn add(&mut self, table: Table, key: &[u8], id: Id) {
        let mut member = [0; 16];
        member[0] = table as u8;
        let (length, number) = match key.split_first_chunk::<{ HEAD_BYTES - 1 }>() {
            Some((head, tail)) => {
                member[1..HEAD_BYTES].copy_from_slice(head);
                let at = self.tails.len() as u32;
                self.tails.extend(id.to_le_bytes());
                self.tails.extend((tail.len() as u16).to_le_bytes());
                self.tails.extend_from_slice(tail);
                (LONG, at)
            }
            None => {
                member[1..=key.len()].copy_from_slice(key);
                (1 + key.len() as u8, id)
            }
        };
        self.members.push(u128::from_be_bytes(member) | u128::from(length) << 32 | u128::from(number));
    }

    /// To be called between entries.
    pub(super) fn spill_if_full(&mut self) -> io::Result<()> {
        if size_of_val(&self.members[..]) + self.tails.len() < self.max_bytes { Ok(()) } else { self.spill() }
    }

    fn spill(&mut self) -> io::Result<()> {
        self.members.sort_unstable();
        let mut out = BufWriter::with_capacity(4 * BUFFER_BYTES, &self.file);
        let mut long = Vec::new();
        for alike in self.members.chunk_by(|a, b| a >> 32 == b >> 32) {
            let (head, length) = (alike[0].to_be_bytes(), (alike[0] >> 32) as u8);
            if length != LONG {
                write_set(&mut out, [&head[..length.into()], &[]], alike.iter().map(|&member| member as Id))?;
                continue;
            }
            long.clear();
            long.extend(alike.iter().filter_map(|&member| read_tail(&self.tails[member as u32 as usize..])));
            long.sort_unstable();
            for set in long.chunk_by(|a, b| a.0 == b.0) {
                write_set(&mut out, [&head[..HEAD_BYTES], set[0].0], set.iter().map(|&(_, id)| id))?;
            }
        }
        self.run_ends.push(out.stream_position()?);
        self.members.clear();
        self.tails.clear();
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<Vec<Run>> {
        self.spill()?;
        let (file, mut start) = (Arc::new(self.file), 0);
        let run = |end| {
            let at = std::mem::replace(&mut start, end);
            Run(BufReader::with_capacity(BUFFER_BYTES, Cursor { file: file.clone(), at }.take(end - at)))
        };
        Ok(self.run_ends.into_iter().map(run).collect())
    }
}

fn read_tail(bytes: &[u8]) -> Option<(&[u8], Id)> {
    let (id, rest) = bytes.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    Some((rest.get(..u16::from_le_bytes(*length).into())?, Id::from_le_bytes(*id)))
}

fn write_set(out: &mut impl Write, key: [&[u8]; 2], mut ids: impl ExactSizeIterator<Item = Id>) -> io::Result<()> {
    for number in [key[0].len() + key[1].len(), ids.len()] {
        out.write_all(&(number as u32).to_le_bytes())?;
    }
    key.iter().try_for_each(|part| out.write_all(part))?;
    ids.try_for_each(|id| out.write_all(&id.to_le_bytes()))
}

pub(super) struct Run(BufReader<io::Take<Cursor>>);

/// The runs of one sorter share a descriptor.
struct Cursor {
    file: Arc<File>,
    at: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.at).inspect(|&count| self.at += count as u64)
    }
}

impl Run {
    /// Returns the set's size, unless the run has ended.
    fn read_key(&mut self, key: &mut Key) -> io::Result<Option<u32>> {
        if self.0.fill_buf()?.is_empty() {
            return Ok(None);
        }
        key.resize(self.read_number()? as usize, 0);
        let size = self.read_number()?;
        self.0.read_exact(key).map(|()| Some(size))
    }

    #[inline]
    fn read_number(&mut self) -> io::Result<u32> {
        let mut bytes = [0; 4];
        self.0.read_exact(&mut bytes).map(|()| u32::from_le_bytes(bytes))
    }
}

/// In no order, and they may repeat.
pub(super) enum Members<'a> {
    Few(SmallVec<[Id; 4]>),
    /// A set can hold every entry.
    Many(Box<ScratchVec<'a, Id>>),
}

impl<'a> Members<'a> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Few(ids) => ids.len(),
            Self::Many(ids) => ids.len(),
        }
    }

    /// In order, and each once.
    pub(super) fn sorted(&mut self) -> &[Id] {
        match self {
            Self::Few(ids) => {
                // They are a few sorted runs, which this sort only has to merge, but on the heap.
                ids.sort();
                ids.dedup();
                ids
            }
            Self::Many(ids) => {
                ids.sort_unstable();
                ids.dedup();
                ids
            }
        }
    }

    fn read(&mut self, run: &mut Run, count: usize, scratch: Scratch<'a>) -> io::Result<()> {
        match self {
            Self::Few(ids) if ids.len() + count > MAX_FEW_MEMBERS => {
                let mut many = ScratchVec::new_in(scratch);
                many.extend_from_slice(ids);
                *self = Self::Many(Box::new(many));
                self.read(run, count, scratch)
            }
            Self::Few(ids) => {
                ids.reserve(count);
                (0..count).try_for_each(|_| run.read_number().map(|id| ids.push(id)))
            }
            Self::Many(ids) => (0..count).try_for_each(|_| run.read_number().map(|id| ids.push(id))),
        }
    }
}

/// Each key once.
pub(super) struct Merged<'a> {
    scratch: Scratch<'a>,
    runs: Vec<Run>,
    /// Each run's next key, the run's place, and the size of the set there.
    next: BinaryHeap<Reverse<(Key, usize, u32)>>,
}

impl<'a> Merged<'a> {
    pub(super) fn new(mut runs: Vec<Run>, scratch: Scratch<'a>) -> io::Result<Self> {
        let mut next = BinaryHeap::new();
        for (at, run) in runs.iter_mut().enumerate() {
            let mut key = Key::new();
            next.extend(run.read_key(&mut key)?.map(|size| Reverse((key, at, size))));
        }
        Ok(Self { scratch, runs, next })
    }

    fn take_members(&mut self, wanted: &Key) -> io::Result<Members<'a>> {
        let mut members = Members::Few(SmallVec::new());
        while let Some(mut first) = self.next.peek_mut().filter(|first| first.0.0 == *wanted) {
            let Reverse((key, at, size)) = &mut *first;
            let run = &mut self.runs[*at];
            members.read(run, *size as usize, self.scratch)?;
            match run.read_key(key)? {
                Some(next_size) => *size = next_size,
                None => drop(PeekMut::pop(first)),
            }
        }
        Ok(members)
    }
}

impl<'a> Iterator for Merged<'a> {
    type Item = io::Result<(Key, Members<'a>)>;

    fn next(&mut self) -> Option<Self::Item> {
        let key = Key::from_slice(&self.next.peek()?.0.0);
        Some(self.take_members(&key).map(|members| (key, members)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    #[test]
    fn sets_come_out_as_an_ordered_map_has_them() {
        let (mut random, folder) = (fastrand::Rng::with_seed(1), tempfile::tempdir().unwrap());
        let mut sorters = [100, 5000, 1 << 20].map(|max_bytes| Sorter::new(folder.path(), max_bytes).unwrap());
        let mut model = BTreeMap::<Vec<u8>, BTreeSet<Id>>::new();
        for _ in 0..20_000 {
            // Mostly zeros, which are also the padding, and lengths on both sides of the head's.
            let key: Vec<u8> = (0..random.usize(..16)).map(|_| [0, 0, 0, 0, 0, 1, 255][random.usize(..7)]).collect();
            let (table, id) = (if random.bool() { Table::Tree } else { Table::Index }, random.u32(..));
            model.entry([&[table as u8], &key[..]].concat()).or_default().insert(id);
            let sorter = &mut sorters[random.usize(..3)];
            sorter.add(table, &key, id);
            sorter.spill_if_full().unwrap();
        }
        let runs = sorters.into_iter().flat_map(|sorter| sorter.finish().unwrap()).collect();
        let merged = Merged::new(runs, Scratch(folder.path())).unwrap().map(Result::unwrap);
        let model = model.into_iter().map(|(key, ids)| (key, Vec::from_iter(ids)));
        assert!(merged.map(|(key, mut ids)| (key.to_vec(), ids.sorted().to_vec())).eq(model));
    }
}
