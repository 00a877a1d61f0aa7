//! The store's side of a link: reading what a consumer lacks, and storing what a provider sends.

mod repairs;

use std::ops::Range;

use replication::link::{Batch, Change, Holding, Source, Summary};
use replication::{Bucket, Bytes, Cookie, Csn, Digest, Record, ServerId, Uuid};

pub use self::repairs::Repaired;
use crate::layer::{Slice, Table};
use crate::{Error, Result, Snapshot, Transaction, keys};

impl Source for Snapshot<'_> {
    type Error = Error;

    fn summary(&self) -> Result<Summary> {
        Ok(self.totals()?.summary)
    }

    fn changes(&self, server: ServerId, after: Csn, count: usize) -> Result<Vec<(Csn, Uuid)>> {
        let prefix = server.0.to_be_bytes();
        let from = Bytes::concat(&[&prefix, &after.to_bytes(), &[0xff; 5]]);
        let mut found: Vec<(Csn, Uuid)> = Vec::new();
        for row in self.rows.rows(Table::Changes, &prefix, &from)? {
            let (key, uuid) = row?;
            let csn = Csn::from(keys::array_at(&key, 2)?);
            if found.len() >= count && found.last().is_some_and(|&(last, _)| last != csn) {
                break;
            }
            found.push((csn, Uuid::from_bytes(keys::array_at(&uuid, 0)?)));
        }
        Ok(found)
    }

    fn facts(&self, uuid: Uuid, cookie: Option<&Cookie>) -> Result<Change> {
        let id = self.id_of(uuid)?;
        let (Some(id), Some(row)) = (id, id.map(|id| self.row(id)).transpose()?.flatten()) else {
            return Ok(Change { uuid, record: Record::default(), modified_unix_seconds: 0 });
        };
        let stored = match cookie {
            None => self.load_whole(id, &row)?,
            Some(cookie) => {
                let mut stored = row.decode()?;
                if !stored.large.is_empty() {
                    self.load_uncovered(id, &mut stored, cookie)?;
                }
                stored.record.retain(|csn| !cookie.covers(csn));
                stored
            }
        };
        Ok(Change { uuid, record: stored.record, modified_unix_seconds: stored.modified_unix_seconds })
    }

    fn uuids_after(&self, after: Option<Uuid>, count: usize) -> Result<Vec<Uuid>> {
        let from = after.map(|uuid| Bytes::concat(&[&keys::uuid(uuid), &[0]])).unwrap_or_default();
        self.rows
            .rows(Table::Uuids, &[], &from)?
            .take(count)
            .map(|row| Ok(Uuid::from_bytes(keys::array_at(&row?.0, 2)?)))
            .collect()
    }

    fn buckets(&self, range: Range<u16>) -> Result<Vec<(Bucket, Digest)>> {
        let bucket = |(key, sum): (Slice<'_>, Slice<'_>)| {
            Ok((Bucket(u16::from_be_bytes(keys::array_at(&key, 0)?)), keys::array_at(&sum, 0)?.into()))
        };
        let rows = self.rows.rows(Table::Buckets, &[], &range.start.to_be_bytes())?.map(|row| row.and_then(bucket));
        rows.take_while(|row| row.as_ref().map_or(true, |(bucket, _)| bucket.0 < range.end)).collect()
    }

    fn bucket(&self, bucket: Bucket) -> Result<Vec<(Uuid, Digest)>> {
        let mut records = Vec::new();
        for row in self.rows.rows(Table::Uuids, &bucket.0.to_be_bytes(), &[])? {
            records.extend(self.row(keys::id_at(&row?.1, 0)?)?.map(|row| (row.uuid(), row.digest())));
        }
        Ok(records)
    }
}

impl Transaction<'_> {
    /// If the store is still empty, it now answers `unavailable` until its first copy is whole.
    pub fn await_copy(&self) {
        let holding = &mut self.totals.borrow_mut().summary.holding;
        if *holding == Holding::Empty {
            *holding = Holding::Copying { after: None, floor: Cookie::default() };
        }
    }

    /// Stores a batch, and with it the move of the cookie that it allows. Returns the repairs that are now certain,
    /// which may be an earlier batch's.
    pub fn receive(&self, batch: Batch) -> Result<Vec<Repaired>> {
        match batch {
            Batch::Refresh { changes, checkpoint, awaited } => {
                changes.into_iter().try_for_each(|change| self.apply_change(change, false).map(drop))?;
                self.raise_cookie(&checkpoint);
                self.await_writes(&awaited)
            }
            Batch::Copy { changes, began, awaited, generation, last } => {
                let reached = changes.last().map(|change| change.uuid);
                changes.into_iter().try_for_each(|change| self.apply_change(change, true).map(drop))?;
                self.advance_copy(reached, began, generation, last);
                self.await_writes(&awaited)
            }
            Batch::Repair { changes, .. } => self.mend(changes),
        }
    }

    fn apply_change(&self, change: Change, keep_modified: bool) -> Result<Vec<Csn>> {
        if change.record.is_empty() {
            return Ok(Vec::new());
        }
        let modified = keep_modified.then_some(change.modified_unix_seconds);
        Ok(self.apply(change.uuid, change.record, modified)?.new_csns.into_vec())
    }

    fn advance_copy(&self, reached: Option<Uuid>, began: Cookie, generation: Uuid, last: bool) {
        let Holding::Copying { after, floor } = self.totals.borrow().summary.holding.clone() else { return };
        // The copy may have come from several providers, and is sure to hold only what all of them had.
        let floor = if after.is_some() { floor.common(&began) } else { began };
        if last {
            self.raise_cookie(&floor);
        }
        let summary = &mut self.totals.borrow_mut().summary;
        summary.generation = generation;
        summary.holding = if last { Holding::Whole } else { Holding::Copying { after: reached.or(after), floor } };
    }

    fn raise_cookie(&self, checkpoint: &Cookie) {
        let mut totals = self.totals.borrow_mut();
        totals.summary.cookie.raise_all(checkpoint);
        // The facts with these CSNs may all have been overwritten, but this node must still never issue one again.
        totals.clock = checkpoint.iter().fold(totals.clock, Csn::observe);
    }
}
