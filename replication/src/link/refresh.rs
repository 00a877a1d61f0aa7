//! The provider's walk through its change index, which serves both refresh and persist.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::{Batch, Source, Summary};
use crate::{Cookie, Csn, ServerId};

/// Rows read per server for one batch.
const ROWS: usize = 256;
/// An entry that took more bytes than this is remembered, so that its facts are not sent again.
const LARGE_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Refresh {
    /// The consumer has all of this, or will once it has read what was sent.
    position: Cookie,
    skip: Vec<ServerId>,
    /// The provider's cookie when it last sent each large entry. An entry's first row sends all of its later facts too;
    /// without this, a group with n new members would cost n².
    sent: BTreeMap<Uuid, Cookie>,
}

impl Refresh {
    pub(super) fn pull(&mut self, cookie: &Cookie, skip: Vec<ServerId>) {
        self.position.raise_all(cookie);
        self.skip = skip;
    }

    /// The next batch of about `budget_bytes`, or nothing if the consumer has all that it asked for.
    pub(super) fn next<S: Source>(
        &mut self,
        source: &S,
        summary: &Summary,
        budget_bytes: usize,
    ) -> Result<Option<Batch>, S::Error> {
        let ours = &summary.cookie;
        let mut rows: Vec<(Csn, Option<Uuid>)> = Vec::new();
        for end in ours.iter().filter(|&end| !self.position.covers(end) && !self.skip.contains(&end.server())) {
            let found = source.changes(end.server(), self.position.of(end.server()), ROWS)?;
            // Rows above our own cookie may have gaps before them, so a checkpoint must not pass it.
            let reaches_end = found.len() < ROWS || found.last().is_some_and(|&(csn, _)| csn >= end);
            rows.extend(found.into_iter().filter(|&(csn, _)| csn <= end).map(|(csn, uuid)| (csn, Some(uuid))));
            rows.extend(reaches_end.then_some((end, None)));
        }
        if rows.is_empty() {
            return Ok(None);
        }
        // CSN order brings parents before children, though nothing depends on that.
        rows.sort_unstable();

        let (mut changes, mut checkpoint, mut taken, mut bytes) = (Vec::new(), Cookie::default(), BTreeSet::new(), 0);
        for write in rows.chunk_by(|a, b| a.0 == b.0) {
            for uuid in write.iter().filter_map(|row| row.1).filter(|&uuid| taken.insert(uuid)) {
                let mut known = self.sent.get(&uuid).cloned();
                known.iter_mut().for_each(|known| known.raise_all(&self.position));
                let change = source.facts(uuid, Some(known.as_ref().unwrap_or(&self.position)))?;
                let weight = change.record.weight();
                if known.is_some() || weight > LARGE_BYTES {
                    self.sent.insert(uuid, ours.clone());
                }
                bytes += weight;
                changes.extend((!change.record.is_empty()).then_some(change));
            }
            checkpoint.raise(write[0].0);
            if bytes >= budget_bytes {
                break;
            }
        }
        self.position.raise_all(&checkpoint);
        self.sent.retain(|_, known| !self.position.covers_all(known));
        Ok(Some(Batch::Refresh { changes, checkpoint, awaited: summary.awaited_at(&self.position) }))
    }
}
