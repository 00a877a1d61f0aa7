//! The end of a link that was dialled. It lives as long as its connection.
//!
//! Nothing queues here for a slow consumer: the caller polls only when the socket has room, and each poll reads the
//! store afresh.

use std::collections::VecDeque;
use std::time::Duration;

use uuid::Uuid;

use super::comparison::digests;
use super::refresh::Refresh;
use super::{Batch, Change, Holding, Identity, LinkError, Request, Response, Source, Summary, Timing};
use crate::{Bucket, Cookie, Digest};

/// Batches start small and double, so that even a connection that breaks early leaves a checkpoint behind.
const FIRST_BATCH_BYTES: usize = 256;
const MAX_BATCH_BYTES: usize = 256 << 10;
const COPY_RECORDS: usize = 512;

pub struct Provider {
    me: Identity,
    timing: Timing,
    peer: Option<Identity>,
    next_heartbeat: Duration,
    /// A change to either is news that should not wait for the next heartbeat.
    advertised: Option<(Holding, u64)>,
    batch_bytes: usize,
    copy: Option<FirstCopy>,
    refresh: Option<Refresh>,
    caught_up: bool,
    digests_asked: Option<Option<u8>>,
    repair: Option<Repair>,
}

struct FirstCopy {
    after: Option<Uuid>,
    began: Option<Cookie>,
}

struct Repair {
    buckets: Vec<(Bucket, Vec<(Uuid, Digest)>)>,
    differing: VecDeque<Uuid>,
}

impl Provider {
    /// Also returns the greeting, which goes out before the consumer is judged, so that it can name a mismatch too.
    pub fn new(me: Identity, timing: Timing) -> (Self, Response) {
        let greeting = Response::Hello(me.clone());
        let provider = Self {
            me,
            timing,
            peer: None,
            next_heartbeat: Duration::ZERO,
            advertised: None,
            batch_bytes: FIRST_BATCH_BYTES,
            copy: None,
            refresh: None,
            caught_up: false,
            digests_asked: None,
            repair: None,
        };
        (provider, greeting)
    }

    pub fn receive(&mut self, request: Request) -> Result<(), LinkError> {
        match request {
            Request::Hello(peer) => {
                self.me.admit(&peer)?;
                self.peer = Some(peer);
            }
            _ if self.peer.is_none() => return Err(LinkError::Malformed("a request before its greeting")),
            Request::Copy { after } => self.copy = Some(FirstCopy { after, began: None }),
            Request::Pull { cookie, skip } => self.refresh.get_or_insert_default().pull(&cookie, skip),
            Request::Digests { group } => self.digests_asked = Some(group),
            Request::Repair(buckets) => self.repair = Some(Repair { buckets, differing: VecDeque::new() }),
        }
        Ok(())
    }

    /// When to poll again, if no request and no commit comes first.
    pub fn deadline(&self) -> Option<Duration> {
        self.peer.as_ref().map(|_| self.next_heartbeat)
    }

    /// The next thing to send. Call until it gives nothing.
    pub fn poll<S: Source>(
        &mut self,
        source: &S,
        now: Duration,
        unix_millis: i64,
    ) -> Result<Option<Response>, S::Error> {
        if self.peer.is_none() {
            return Ok(None);
        }
        let summary = source.summary()?;
        let news = |(holding, mended): &(Holding, u64)| {
            std::mem::discriminant(holding) != std::mem::discriminant(&summary.holding) || *mended != summary.mended
        };
        if now >= self.next_heartbeat || self.advertised.as_ref().is_none_or(news) {
            self.next_heartbeat = now + self.timing.heartbeat;
            self.advertised = Some((summary.holding.clone(), summary.mended));
            return Ok(Some(Response::Heartbeat { summary, unix_millis }));
        }
        if let Some(group) = self.digests_asked.take() {
            return Ok(Some(Response::Digests(digests(source, group)?)));
        }
        let batch = if let Some(copy) = self.copy.take() {
            Some(self.continue_copy(copy, source, &summary)?)
        } else if let Some(repair) = self.repair.take() {
            Some(self.continue_repair(repair, source)?)
        } else if let Some(refresh) = &mut self.refresh {
            refresh.next(source, &summary, self.batch_bytes)?
        } else {
            return Ok(None);
        };
        Ok(match batch {
            Some(batch) => {
                self.batch_bytes = MAX_BATCH_BYTES.min(self.batch_bytes * 2);
                Some(Response::Batch(batch))
            }
            None => (!std::mem::replace(&mut self.caught_up, true)).then_some(Response::CaughtUp(summary)),
        })
    }

    fn continue_copy<S: Source>(&mut self, copy: FirstCopy, source: &S, summary: &Summary) -> Result<Batch, S::Error> {
        let began = copy.began.unwrap_or_else(|| summary.cookie.clone());
        let mut uuids = VecDeque::from(source.uuids_after(copy.after, COPY_RECORDS)?);
        let reaches_end = uuids.len() < COPY_RECORDS;
        let changes = self.whole_records(source, &mut uuids)?;
        let last = reaches_end && uuids.is_empty();
        if !last {
            self.copy = Some(FirstCopy { after: changes.last().map(|change| change.uuid), began: Some(began.clone()) });
        }
        // The copy's cookie may end up lower than `began`, if other providers have a part in it.
        let awaited = summary.awaited_at(&Cookie::default());
        Ok(Batch::Copy { changes, began, awaited, generation: summary.generation, last })
    }

    fn continue_repair<S: Source>(&mut self, mut repair: Repair, source: &S) -> Result<Batch, S::Error> {
        while repair.differing.len() < COPY_RECORDS
            && let Some((bucket, theirs)) = repair.buckets.pop()
        {
            let known = |uuid| theirs.binary_search_by_key(&uuid, |row| row.0).ok().map(|at| theirs[at].1);
            let ours = source.bucket(bucket)?.into_iter();
            repair.differing.extend(ours.filter(|&(uuid, digest)| known(uuid) != Some(digest)).map(|row| row.0));
        }
        let changes = self.whole_records(source, &mut repair.differing)?;
        let last = repair.buckets.is_empty() && repair.differing.is_empty();
        self.repair = (!last).then_some(repair);
        Ok(Batch::Repair { changes, last })
    }

    /// Takes one batch's worth off the front of `uuids`.
    fn whole_records<S: Source>(&self, source: &S, uuids: &mut VecDeque<Uuid>) -> Result<Vec<Change>, S::Error> {
        let (mut changes, mut bytes) = (Vec::new(), 0);
        while bytes < self.batch_bytes
            && let Some(uuid) = uuids.pop_front()
        {
            let change = source.facts(uuid, None)?;
            bytes += change.record.weight();
            changes.push(change);
        }
        Ok(changes)
    }
}
