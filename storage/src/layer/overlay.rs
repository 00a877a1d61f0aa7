//! Writes that are not in LMDB yet. Each key keeps its history, so a reader can ignore what came after its snapshot.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::{RwLock, RwLockReadGuard};
use replication::Bytes;
use smallvec::SmallVec;

use super::Table;
use super::log::Step;

#[derive(Clone, Copy, Debug)]
pub(super) enum Op<V> {
    Put(V),
    Delete,
    /// Whether the set now holds this id.
    Mark(u32, bool),
}

/// In order of sequence.
pub(super) type History = SmallVec<[(u64, Op<Arc<[u8]>>); 1]>;

#[derive(Default)]
pub(super) struct Overlay {
    tables: [RwLock<BTreeMap<Bytes, History>>; Table::ALL.len()],
    /// A bit for each table that has been written, which spares readers of the others the lock.
    used: AtomicU32,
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
        self.tables[step.table as usize].write().entry(step.key.into()).or_default().push((sequence, op));
    }

    /// Undoes the key's last push.
    pub(super) fn pop(&self, table: Table, key: &[u8]) {
        let mut rows = self.tables[table as usize].write();
        if rows.get_mut(key).is_some_and(|history| history.pop().is_some() && history.is_empty()) {
            rows.remove(key);
        }
    }

    /// Looks at the key's history up to `sequence`, if it has any.
    pub(super) fn get<T>(
        &self,
        table: Table,
        key: &[u8],
        sequence: u64,
        look: impl FnOnce(&Visible) -> T,
    ) -> Option<T> {
        self.has(table).then(|| visible(self.rows(table).get(key)?, sequence).map(look))?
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
        let mut range = rows
            .range::<[u8], _>((from, Bound::Unbounded))
            .take_while(|(key, _)| before.is_none_or(|end| ***key < *end));
        let (key, history) = range.find_map(|(key, history)| Some((key, visible(history, sequence)?)))?;
        Some((key.clone(), look(history)))
    }

    pub(super) fn rows(&self, table: Table) -> RwLockReadGuard<'_, BTreeMap<Bytes, History>> {
        self.tables[table as usize].read()
    }

    pub(super) fn copy_up_to(&self, sequence: u64) -> Self {
        let copy = |table| {
            let rows = self.rows(table);
            RwLock::new(
                rows.iter()
                    .filter_map(|(key, history)| Some((key.clone(), visible(history, sequence)?.into())))
                    .collect(),
            )
        };
        Self { tables: Table::ALL.map(copy), used: AtomicU32::new(self.used.load(Ordering::Acquire)) }
    }

    fn has(&self, table: Table) -> bool {
        self.used.load(Ordering::Acquire) & 1 << table as u32 != 0
    }
}

/// The part of a history that a reader sees; never empty.
pub(super) type Visible = [(u64, Op<Arc<[u8]>>)];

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
