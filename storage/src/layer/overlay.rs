//! Writes that are not in LMDB yet. Each key keeps its history, so a reader can ignore what came after its snapshot.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Bound;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use hashbrown::hash_table::{Entry, HashTable};
use parking_lot::{RwLock, RwLockReadGuard};
use replication::Bytes;
use smallvec::SmallVec;

use super::Table;

/// What a key takes in the list, the hash table and the tree, besides its own bytes.
const KEY_BYTES: usize = 128;

/// One change to one key.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub(super) table: Table,
    pub(super) key: &'a [u8],
    pub(super) op: Op<&'a [u8]>,
}

impl Step<'_> {
    fn held_bytes(self, with_key: bool) -> u64 {
        let key_bytes = if with_key { KEY_BYTES + 2 * self.key.len() } else { 0 };
        let value_bytes = if let Op::Put(value) = self.op { value.len() } else { 0 };
        (size_of::<Version>() + key_bytes + value_bytes) as u64
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Op<V> {
    Put(V),
    Delete,
    /// Whether the set now holds this id.
    Mark(u32, bool),
}

/// In order of sequence.
type History = SmallVec<[Version; 1]>;
type Version = (u64, Op<Arc<[u8]>>);

#[derive(Default)]
pub(super) struct Overlay {
    tables: [RwLock<Rows>; Table::ALL.len()],
    /// A bit for each table that has been written, which spares readers of the others the lock.
    used: AtomicU32,
    held_bytes: AtomicU64,
}

/// Most accesses are to a key that is known or absent, and those need only its hash.
#[derive(Clone, Default)]
pub(super) struct Rows {
    /// Keys and histories, in the order of their first write.
    rows: Vec<(Bytes, History)>,
    by_hash: HashTable<u32>,
    /// Made when the table is first read by range, and kept up from then on.
    by_key: OnceLock<BTreeMap<Bytes, u32>>,
    hasher: RandomState,
}

impl Rows {
    fn position(&self, key: &[u8]) -> Option<usize> {
        self.by_hash.find(self.hasher.hash_one(key), |&at| *self.rows[at as usize].0 == *key).map(|&at| at as usize)
    }

    /// Returns whether the key is new.
    fn push(&mut self, key: &[u8], version: Version) -> bool {
        let Self { rows, by_hash, by_key, hasher } = self;
        let key_at = |&at: &u32| &*rows[at as usize].0;
        let before = rows.len();
        match by_hash.entry(hasher.hash_one(key), |at| key_at(at) == key, |at| hasher.hash_one(key_at(at))) {
            Entry::Occupied(found) => rows[*found.get() as usize].1.push(version),
            Entry::Vacant(slot) => {
                slot.insert(rows.len() as u32);
                if let Some(by_key) = by_key.get_mut() {
                    by_key.insert(key.into(), rows.len() as u32);
                }
                rows.push((key.into(), SmallVec::from_buf([version])));
            }
        }
        rows.len() > before
    }

    /// Drops the key too if it is the newest and has no history left. Returns whether it did.
    fn pop(&mut self, key: &[u8]) -> bool {
        let Some(at) = self.position(key) else { return false };
        self.rows[at].1.pop();
        if self.rows.pop_if(|(last, history)| history.is_empty() && **last == *key).is_none() {
            return false;
        }
        if let Ok(found) = self.by_hash.find_entry(self.hasher.hash_one(key), |&other| other as usize == at) {
            found.remove();
        }
        if let Some(by_key) = self.by_key.get_mut() {
            by_key.remove(key);
        }
        true
    }

    fn by_key(&self) -> &BTreeMap<Bytes, u32> {
        self.by_key.get_or_init(|| (0..).zip(&self.rows).map(|(at, (key, _))| (key.clone(), at)).collect())
    }

    /// Every key that has a history, in order.
    pub(super) fn sorted(&self) -> Vec<(&[u8], &Visible)> {
        let rows = self.rows.iter().filter(|(_, history)| !history.is_empty());
        let mut sorted: Vec<_> = rows.map(|(key, history)| (&**key, &history[..])).collect();
        sorted.sort_unstable_by_key(|&(key, _)| key);
        sorted
    }
}

impl Overlay {
    pub(super) fn is_empty(&self) -> bool {
        self.used.load(Ordering::Acquire) == 0
    }

    pub(super) fn push(&self, sequence: u64, step: Step<'_>) {
        let op = match step.op {
            Op::Put(value) => Op::Put(value.into()),
            Op::Delete => Op::Delete,
            Op::Mark(id, member) => Op::Mark(id, member),
        };
        if !self.has(step.table) {
            self.used.fetch_or(1 << step.table as u32, Ordering::Release);
        }
        let is_new = self.tables[step.table as usize].write().push(step.key, (sequence, op));
        // There is only one writer.
        self.held_bytes.store(self.held_bytes() + step.held_bytes(is_new), Ordering::Relaxed);
    }

    /// Roughly the memory that it takes.
    pub(super) fn held_bytes(&self) -> u64 {
        self.held_bytes.load(Ordering::Relaxed)
    }

    /// Undoes the last push that still stands, which must have been of this step.
    pub(super) fn pop(&self, step: Step<'_>) {
        let was_new = self.tables[step.table as usize].write().pop(step.key);
        self.held_bytes.store(self.held_bytes().saturating_sub(step.held_bytes(was_new)), Ordering::Relaxed);
    }

    /// Looks at the key's history up to `sequence`, if it has any.
    #[inline]
    pub(super) fn get<T>(
        &self,
        table: Table,
        key: &[u8],
        sequence: u64,
        look: impl FnOnce(&Visible) -> T,
    ) -> Option<T> {
        let rows = self.has(table).then(|| self.rows(table))?;
        visible(&rows.rows[rows.position(key)?].1, sequence).map(look)
    }

    /// The same for the first such key in a range.
    pub(super) fn first<T>(
        &self,
        table: Table,
        (from, before): (Bound<&[u8]>, Option<&[u8]>),
        sequence: u64,
        look: impl FnOnce(&Visible) -> T,
    ) -> Option<(Bytes, T)> {
        let rows = self.has(table).then(|| self.rows(table))?;
        let range = rows.by_key().range::<[u8], _>((from, Bound::Unbounded));
        let mut range = range.take_while(|(key, _)| before.is_none_or(|end| ***key < *end));
        let (key, history) = range.find_map(|(key, &at)| Some((key, visible(&rows.rows[at as usize].1, sequence)?)))?;
        Some((key.clone(), look(history)))
    }

    pub(super) fn rows(&self, table: Table) -> RwLockReadGuard<'_, Rows> {
        self.tables[table as usize].read()
    }

    pub(super) fn copy_up_to(&self, sequence: u64) -> Self {
        let copy = |table| {
            let mut copy = self.rows(table).clone();
            copy.rows.iter_mut().for_each(|(_, history)| history.retain(|(at, _)| *at <= sequence));
            RwLock::new(copy)
        };
        let (used, held_bytes) = (self.used.load(Ordering::Acquire).into(), self.held_bytes().into());
        Self { tables: Table::ALL.map(copy), used, held_bytes }
    }

    fn has(&self, table: Table) -> bool {
        self.used.load(Ordering::Acquire) & 1 << table as u32 != 0
    }
}

/// The part of a history that a reader sees; never empty.
pub(super) type Visible = [Version];

fn visible(history: &History, sequence: u64) -> Option<&Visible> {
    history.iter().rposition(|&(at, _)| at <= sequence).map(|last| &history[..=last])
}

/// The value that a plain row's history leaves.
pub(super) fn value(history: &Visible) -> Option<&Arc<[u8]>> {
    match history.last() {
        Some((_, Op::Put(value))) => Some(value),
        _ => None,
    }
}
