//! The overlays and LMDB, read as one snapshot. It must not be held while waiting on a socket.

use std::ops::{Bound, Deref};
use std::sync::Arc;

use heed::types::Bytes as Raw;
use heed::{RoRange, RoTxn, WithoutTls};
use replication::Bytes;

use super::base::Tables;
use super::order::{CACHE_LINE_BYTES, PAGE_BYTES, Prefetching};
use super::overlay::{self, Overlay, Visible};
use super::{Set, Table};
use crate::Result;

pub(crate) struct Reader<'l> {
    base: Option<(&'l Tables, RoTxn<'l, WithoutTls>)>,
    /// The newer first.
    overlays: [Option<Arc<Overlay>>; 2],
    sequence: u64,
    layer: Option<u64>,
}

/// Two readers with the same version show the same rows.
pub(crate) type Version = (u64, u64);

/// A key or a value, wherever it lies.
#[derive(Clone)]
pub(crate) enum Slice<'r> {
    Mapped(&'r [u8]),
    Shared(Arc<[u8]>),
}

impl Deref for Slice<'_> {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

impl<'l> Reader<'l> {
    pub(super) fn new(
        base: Option<(&'l Tables, RoTxn<'l, WithoutTls>)>,
        overlays: [Option<Arc<Overlay>>; 2],
        sequence: u64,
        layer: Option<u64>,
    ) -> Self {
        Self { base, overlays, sequence, layer }
    }

    pub(crate) fn version(&self) -> Option<Version> {
        self.layer.map(|layer| (layer, self.sequence))
    }

    /// Equal for readers of one layer that show the same rows, even when another process writes LMDB.
    pub(super) fn state(&self) -> (Option<usize>, u64) {
        (self.base.as_ref().map(|(_, txn)| txn.id()), self.sequence)
    }

    pub(crate) fn get(&self, table: Table, key: &[u8]) -> Result<Option<Slice<'_>>> {
        let mut overlays = self.overlays.iter().flatten();
        match overlays
            .find_map(|overlay| overlay.get(table, key, self.sequence, |history| overlay::value(history).cloned()))
        {
            Some(value) => Ok(value.map(Slice::Shared)),
            None => Ok(self.stored(table, key)?.inspect(|row| prefetch(row, 0)).map(Slice::Mapped)),
        }
    }

    pub(crate) fn set(&self, table: Table, key: &[u8]) -> Result<Set<'_>> {
        let mut count = 0;
        self.histories(table, key, |history| count += history.len());
        let stored = self.stored(table, key)?.unwrap_or_default();
        Ok(Set { reader: self, table, stored, marks: (count > 0).then(|| (key.into(), count)) })
    }

    /// The rows of a plain table whose keys start with `prefix`, from `from` on.
    pub(crate) fn rows(&self, table: Table, prefix: &[u8], from: &[u8]) -> Result<Rows<'_>> {
        Ok(Rows(Cursor::new(self, table, prefix, from)?))
    }

    /// The same for a table of sets. Some of them may be empty.
    pub(crate) fn sets(&self, table: Table, prefix: &[u8], from: &[u8]) -> Result<Sets<'_>> {
        Ok(Sets(Cursor::new(self, table, prefix, from)?))
    }

    /// The older first.
    pub(super) fn histories(&self, table: Table, key: &[u8], mut look: impl FnMut(&Visible)) {
        for overlay in self.overlays.iter().rev().flatten() {
            overlay.get(table, key, self.sequence, &mut look);
        }
    }

    fn stored(&self, table: Table, key: &[u8]) -> Result<Option<&[u8]>> {
        let Some((tables, txn)) = &self.base else { return Ok(None) };
        Ok(tables[table as usize].get(txn, key)?)
    }
}

/// Merges the three sources in key order. It holds no lock between steps, so the writer may write while it iterates.
struct Cursor<'r> {
    reader: &'r Reader<'r>,
    table: Table,
    /// The first key after those with the prefix.
    end: Option<Bytes>,
    stored: Option<RoRange<'r, Raw, Raw, Prefetching>>,
    next_stored: Option<(&'r [u8], &'r [u8])>,
    next_written: [Option<(Bytes, Written)>; 2],
}

/// What the overlays say of a key.
struct Written {
    value: Option<Arc<[u8]>>,
    count: usize,
}

struct Merged<'r> {
    key: Slice<'r>,
    stored: Option<&'r [u8]>,
    written: Option<Written>,
}

impl<'r> Cursor<'r> {
    fn new(reader: &'r Reader<'r>, table: Table, prefix: &[u8], from: &[u8]) -> Result<Self> {
        let from = from.max(prefix);
        let end =
            prefix.iter().rposition(|&byte| byte != 0xff).map(|at| Bytes::concat(&[&prefix[..at], &[prefix[at] + 1]]));
        // LMDB refuses an empty key.
        let range = (if from.is_empty() { Bound::Unbounded } else { Bound::Included(from) }, Bound::Unbounded);
        let stored = reader.base.as_ref().map(|(tables, txn)| tables[table as usize].range(txn, &range)).transpose()?;
        let mut cursor = Self { reader, table, end, stored, next_stored: None, next_written: [None, None] };
        cursor.step_stored()?;
        cursor.next_written = [0, 1].map(|index| cursor.written_from(index, Bound::Included(from)));
        Ok(cursor)
    }

    #[inline]
    fn next(&mut self) -> Result<Option<Merged<'r>>> {
        let stored = self.next_stored;
        let first_written = self.next_written.iter().flatten().map(|(key, _)| &**key).min();
        let Some(key) = first_written.filter(|&key| stored.is_none_or(|(stored_key, _)| key <= stored_key)) else {
            self.step_stored()?;
            return Ok(stored.map(|(key, value)| Merged {
                key: Slice::Mapped(key),
                stored: Some(value),
                written: None,
            }));
        };
        let key = Slice::Shared(key.into());
        let stored = stored.filter(|&(stored_key, _)| *stored_key == *key).map(|(_, value)| value);
        if stored.is_some() {
            self.step_stored()?;
        }
        let mut written: Option<Written> = None;
        for index in [0, 1] {
            if let Some((_, found)) = self.next_written[index].take_if(|(other, _)| **other == *key) {
                written.get_or_insert(Written { value: found.value, count: 0 }).count += found.count;
                self.next_written[index] = self.written_from(index, Bound::Excluded(&key));
            }
        }
        Ok(Some(Merged { key, stored, written }))
    }

    #[inline]
    fn step_stored(&mut self) -> Result<()> {
        let row = self.stored.as_mut().and_then(Iterator::next).transpose()?;
        self.next_stored = row.filter(|&(key, _)| self.end.as_deref().is_none_or(|end| key < end));
        if self.next_stored.is_none() {
            self.stored = None;
        }
        Ok(())
    }

    fn written_from(&self, index: usize, from: Bound<&[u8]>) -> Option<(Bytes, Written)> {
        let look = |history: &Visible| Written { value: overlay::value(history).cloned(), count: history.len() };
        self.reader.overlays[index].as_ref()?.first(self.table, (from, self.end.as_deref()), self.reader.sequence, look)
    }
}

pub(crate) struct Rows<'r>(Cursor<'r>);

impl<'r> Iterator for Rows<'r> {
    type Item = Result<(Slice<'r>, Slice<'r>)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let Merged { key, stored, written } = match self.0.next() {
                Ok(merged) => merged?,
                Err(error) => return Some(Err(error)),
            };
            if let Some(value) = written.map_or(stored.map(Slice::Mapped), |written| written.value.map(Slice::Shared)) {
                return Some(Ok((key, value)));
            }
        }
    }
}

pub(crate) struct Sets<'r>(Cursor<'r>);

impl<'r> Iterator for Sets<'r> {
    type Item = Result<(Slice<'r>, Set<'r>)>;

    fn next(&mut self) -> Option<Self::Item> {
        let (reader, table) = (self.0.reader, self.0.table);
        let merged = self.0.next().transpose()?;
        Some(merged.map(|Merged { key, stored, written }| {
            let marks = written.map(|written| ((*key).into(), written.count));
            (key, Set { reader, table, stored: stored.unwrap_or_default(), marks })
        }))
    }
}

/// Reading a row follows a chain of lengths, and would wait for each cache line in turn.
#[inline]
fn prefetch(row: &[u8], offset: usize) {
    (0..(row.len() + CACHE_LINE_BYTES).min(PAGE_BYTES / 2))
        .step_by(CACHE_LINE_BYTES)
        .for_each(|at| prefetch_index::prefetch_index(row, offset + at));
}

/// Looks up rows by a number. When the numbers rise in small steps it walks a cursor, at a twentieth of the cost.
pub(crate) struct Seeker<'r> {
    reader: &'r Reader<'r>,
    table: Table,
    asked: Option<u32>,
    rows: Option<Rows<'r>>,
    /// The first row at or after the number last asked for, or without a cursor, just that row.
    row: Option<(u32, Slice<'r>)>,
}

impl<'r> Seeker<'r> {
    const NEAR: u32 = 12;

    pub(crate) fn new(reader: &'r Reader<'r>, table: Table) -> Self {
        Self { reader, table, asked: None, rows: None, row: None }
    }

    #[inline]
    pub(crate) fn get(&mut self, number: u32) -> Result<Option<&Slice<'r>>> {
        if self.asked != Some(number) {
            self.seek(number)?;
        }
        Ok(self.row.as_ref().filter(|&&(at, _)| at == number).map(|(_, value)| value))
    }

    fn seek(&mut self, number: u32) -> Result<()> {
        let key = number.to_be_bytes();
        if self.asked.replace(number).is_none_or(|asked| number.wrapping_sub(asked) > Self::NEAR || number < asked) {
            (self.rows, self.row) = (None, self.reader.get(self.table, &key)?.map(|value| (number, value)));
            return Ok(());
        }
        let rows = match &mut self.rows {
            Some(rows) => rows,
            none => none.insert(self.reader.rows(self.table, &[], &key)?),
        };
        while self.row.as_ref().is_none_or(|&(at, _)| at < number) {
            let Some((key, value)) = rows.next().transpose()? else { break };
            // Rows that were written in order lie in order, so this fetches one that is two pages on.
            prefetch(&value, 2 * PAGE_BYTES);
            self.row = Some((crate::keys::id_at(&key, 0)?, value));
        }
        Ok(())
    }
}
