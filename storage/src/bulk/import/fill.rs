//! Turns a file's records into the rows of a new store, with no lookup and no row written twice.
//!
//! A sound file has no twin and no cycle, so each live entry simply holds its DN under its parent. The few records
//! whose place takes more thought, glue and the suffix, go in last by the way of any other change.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use replication::link::{Change, Holding};
use replication::{Bucket, Bytes, Digest, Parent};

use super::scratch::{Scratch, ScratchVec};
use super::sorter::{Key, Members, Merged, Run, Sorter};
use super::survey::Survey;
use crate::bulk::error::{BulkError, Result};
use crate::bulk::pipeline;
use crate::index::Catalog;
use crate::keys::{self, Id, Mark};
use crate::layer::{Loader, Table, encode_set};
use crate::record::row::{self, Stored};
use crate::record::{Content, derive_links};
use crate::tree::{FIRST_ID, Node, PER_ROW, Role, SUFFIX, TOP, encode_nodes};
use crate::{Error, Store};

/// For all workers together.
const SORT_BYTES: usize = 64 << 20;
const MEMBERS_PER_JOB: usize = 32 << 10;

/// A record, and whether it may break the schema.
pub(super) type Built = (Change, bool);

/// Rows in one buffer, on their way to the thread that has LMDB's transaction.
#[derive(Default)]
struct Rows {
    bytes: Vec<u8>,
    /// With the lengths of key and value.
    rows: Vec<(Table, usize, usize)>,
}

impl Rows {
    fn push(&mut self, table: Table, key: &[u8], value: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.rows.push((table, key.len(), value.len()));
    }

    fn load(&self, loader: &mut Loader<'_>) -> crate::Result<()> {
        let mut rest = &self.bytes[..];
        self.rows.iter().try_for_each(|&(table, key_bytes, value_bytes)| {
            let row;
            (row, rest) = rest.split_at(key_bytes + value_bytes);
            loader.put(table, &row[..key_bytes], &row[key_bytes..])
        })
    }
}

/// What a worker makes of some records.
#[derive(Default)]
pub(super) struct Part {
    rows: Rows,
    placed: Vec<Placed>,
    put_off: Vec<Change>,
}

struct Placed {
    id: Id,
    above: Id,
    rdn: Bytes,
    bucket: Bucket,
    digest: Digest,
}

/// One worker's share: all that follows from a record alone.
pub(super) struct Encoder<'a> {
    catalog: &'a Catalog,
    survey: &'a Survey<'a>,
    sets: Sorter,
}

impl<'a> Encoder<'a> {
    pub(super) fn new(catalog: &'a Catalog, survey: &'a Survey<'a>, folder: &Path) -> Result<Self> {
        Ok(Self { catalog, survey, sets: Sorter::new(folder, SORT_BYTES / pipeline::worker_count()).map_err(disk)? })
    }

    pub(super) fn encode(&mut self, (change, suspect): Built, part: &mut Part) -> Result<()> {
        let (survey, sets, head) = (self.survey, &mut self.sets, &change.record.head);
        let above = match head.parent.as_ref().map(|fact| fact.value).filter(|_| head.is_live()) {
            Some(Parent::Suffix) => SUFFIX,
            Some(Parent::Entry(parent)) => survey.id_of(parent).ok_or(BulkError::Changed)?,
            Some(Parent::None) | None => {
                part.put_off.push(change);
                return Ok(());
            }
        };
        let id = survey.id_of(change.uuid).ok_or(BulkError::Changed)?;
        let stored = Stored::whole(change);
        let mut bytes = stored.encode(&self.catalog.settings.schema);
        row::patch(&mut bytes, stored.modified_unix_seconds, suspect);
        part.rows.push(Table::Records, &id.to_be_bytes(), &bytes);
        for (name, attribute) in stored.record.attributes.iter().filter(|(name, _)| stored.is_large(name)) {
            for (key, fact) in attribute.values.iter() {
                part.rows.push(Table::Values, &keys::value(id, name, key), &crate::encode(fact));
            }
        }

        self.catalog.visit_terms(id, &stored, |term| sets.add(Table::Index, term, id));
        // Only what the survey knows resolves to a link.
        derive_links(
            id,
            &stored,
            |target| survey.id_of(target).unwrap_or(id),
            &mut |table, key, content| match content {
                Content::Member(member) => sets.add(table, key, member),
                Content::Value(value) => part.rows.push(table, key, value),
            },
        );
        if suspect {
            sets.add(Table::Marked, &Mark::Suspect.key(), id);
        }
        let rdn = stored.record.head.rdn.map(|fact| fact.value).unwrap_or_default();
        link(sets, id, above, &rdn.key);
        part.placed.push(Placed { id, above, rdn: rdn.text, bucket: Bucket::of(stored.uuid), digest: stored.digest });
        sets.spill_if_full().map_err(disk)
    }

    pub(super) fn finish(self) -> Result<Vec<Run>> {
        self.sets.finish().map_err(disk)
    }
}

fn link(sets: &mut Sorter, id: Id, above: Id, rdn_key: &[u8]) {
    sets.add(Table::Tree, &keys::place(above, rdn_key), id);
    sets.add(Table::Tree, &keys::children(above), id);
}

/// Takes the parts in the order of the file.
pub(super) struct Filler<'a> {
    store: &'a Store,
    folder: &'a Path,
    loader: Loader<'a>,
    /// The row of nodes that is being filled, and its number.
    nodes: Option<(Id, [(Node, Bytes); PER_ROW])>,
    /// By id.
    child_counts: ScratchVec<'a, u32>,
    buckets: BTreeMap<Bucket, Digest>,
    entries: u64,
    put_off: Vec<Change>,
}

impl<'a> Filler<'a> {
    pub(super) fn new(store: &'a Store, survey: &Survey<'_>, folder: &'a Path) -> Result<Self> {
        let (loader, nodes) = (store.layer().loader()?, None);
        let (buckets, entries, put_off) = Default::default();
        let mut child_counts = ScratchVec::new_in(Scratch(folder));
        child_counts.resize(FIRST_ID as usize + survey.entries() as usize, 0);
        Ok(Self { store, folder, loader, nodes, child_counts, buckets, entries, put_off })
    }

    pub(super) fn take(&mut self, part: Part) -> Result<()> {
        part.rows.load(&mut self.loader)?;
        for Placed { id, above, rdn, bucket, digest } in part.placed {
            self.place(id, Node { role: Role::Holder, above, ..Node::default() }, rdn)?;
            let sum = self.buckets.entry(bucket).or_default();
            *sum = *sum + digest;
        }
        self.put_off.extend(part.put_off);
        Ok(())
    }

    fn place(&mut self, id: Id, node: Node, rdn: Bytes) -> crate::Result<()> {
        let number = id / PER_ROW as Id;
        if self.nodes.as_ref().is_some_and(|(current, _)| *current != number) {
            self.put_nodes()?;
        }
        self.nodes.get_or_insert_with(|| (number, Default::default())).1[id as usize % PER_ROW] = (node, rdn);
        self.child_counts[node.above as usize] += 1;
        self.entries += 1;
        Ok(())
    }

    fn put_nodes(&mut self) -> crate::Result<()> {
        let Some((number, slots)) = self.nodes.take() else { return Ok(()) };
        let row = encode_nodes(slots.each_ref().map(|(node, rdn)| (*node, &**rdn)));
        self.loader.put(Table::Nodes, &number.to_be_bytes(), &row)
    }

    pub(super) fn finish(mut self, survey: Survey<'_>, mut runs: Vec<Run>) -> Result<()> {
        let mut sets = Sorter::new(self.folder, SORT_BYTES).map_err(disk)?;
        if self.child_counts[SUFFIX as usize] > 0 {
            // Until the suffix entry is in, what its children stand under is glue.
            self.place(SUFFIX, Node { role: Role::Glue, above: TOP, ..Node::default() }, Bytes::default())?;
            link(&mut sets, SUFFIX, TOP, &[]);
            sets.add(Table::Marked, &Mark::Glue.key(), SUFFIX);
        }
        self.put_nodes()?;
        let Self { store, folder, mut loader, child_counts, buckets, entries, put_off, .. } = self;
        for (id, count) in (0..Id::MAX).zip(child_counts).filter(|&(_, count)| count > 0) {
            loader.put(Table::ChildCounts, &id.to_be_bytes(), &count.to_be_bytes())?;
            sets.add(Table::Marked, &Mark::HasChildren.key(), id);
            sets.spill_if_full().map_err(disk)?;
        }
        for (bucket, &sum) in &buckets {
            loader.put(Table::Buckets, &bucket.0.to_be_bytes(), &<[u8; 16]>::from(sum))?;
        }
        let (stamp, ids_used) = (survey.stamp, survey.entries() as Id);
        for (uuid, id) in survey.into_ids() {
            loader.put(Table::Uuids, &keys::uuid(uuid), &id.to_be_bytes())?;
        }
        runs.extend(sets.finish().map_err(disk)?);
        let sets = Merged::new(runs, Scratch(folder)).map_err(disk)?.map(|set| set.map_err(disk));
        let jobs = pipeline::batches(sets, MEMBERS_PER_JOB, |(_, members)| 8 + members.len());
        pipeline::map(jobs, encode_sets, |rows| Ok(rows.load(&mut loader)?))?;
        loader.commit()?;

        Ok(store.write_now(0, |txn| {
            let mut totals = txn.totals.borrow_mut();
            (totals.entries, totals.ids_used, totals.clock) = (entries, ids_used, totals.clock.observe(stamp));
            (totals.summary.digest, totals.summary.holding) = (buckets.into_values().sum(), Holding::Whole);
            drop(totals);
            let apply = |change: Change| txn.apply(change.uuid, change.record, Some(change.modified_unix_seconds));
            put_off.into_iter().map(apply).try_for_each(|applied| applied.map(drop))
        })?)
    }
}

fn encode_sets(sets: Vec<(Key, Members<'_>)>) -> Result<Rows> {
    let (mut rows, mut encoded) = (Rows::default(), Vec::new());
    for (key, mut members) in sets {
        encode_set(members.sorted(), &mut encoded)?;
        rows.push(Table::ALL[usize::from(key[0])], &key[1..], &encoded);
    }
    Ok(rows)
}

fn disk(error: io::Error) -> BulkError {
    Error::from(error).into()
}
