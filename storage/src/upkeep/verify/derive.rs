//! The rows that the records call for.

use std::collections::{BTreeMap, BTreeSet};

use replication::{Bucket, Csn, Digest};

use super::ids::Ids;
use super::places::Places;
use crate::keys::{self, Id, Mark};
use crate::layer::Table;
use crate::record::row::{self, Row, Stored};
use crate::record::{Content, Sink, binned_by, derive_links};
use crate::tree::FIRST_ID;
use crate::{Result, Snapshot};

impl Snapshot<'_> {
    /// Gives each row once. Of `Records` it gives only those that must be rewritten, and of `Meta` only the totals.
    pub(super) fn derive(&self, sink: &mut Sink<'_>) -> Result<()> {
        let (mut ids, mut totals) = (Ids::read(self)?, self.totals()?);
        let (mut places, mut buckets) = (Places::default(), BTreeMap::<Bucket, Digest>::new());
        for row in self.rows.rows(Table::Records, &[], &[])? {
            let (key, bytes) = row?;
            let (id, row) = (keys::id_at(&key, 0)?, Row::new(bytes)?);
            let mut stored = self.load_whole(id, &row)?;
            if stored.recount() {
                let mut bytes = stored.encode(self.schema());
                row::patch(&mut bytes, stored.modified_unix_seconds, row.is_suspect());
                sink(Table::Records, &key, Content::Value(&bytes));
            }
            if row.is_suspect() {
                sink(Table::Marked, &Mark::Suspect.key(), Content::Member(id));
            }
            if binned_by(&stored.record).is_some() {
                let entered = self.rows.get(Table::Bin, &key)?.and_then(|entered| keys::array_at(&entered, 0).ok());
                sink(Table::Bin, &key, Content::Value(&entered.unwrap_or(totals.running_seconds.to_be_bytes())));
            }
            self.catalog.for_each_term_change(id, &Stored::default(), &stored, |term, _| {
                sink(Table::Index, term, Content::Member(id))
            });
            derive_changes(id, &stored, sink);
            derive_links(id, &stored, |uuid| ids.of(uuid), sink);
            let sum = buckets.entry(Bucket::of(stored.uuid)).or_default();
            *sum = *sum + stored.digest;
            totals.clock = stored.record.csns().fold(totals.clock, Csn::observe);
            places.add(stored.uuid, stored.record.head);
        }

        totals.entries = places.derive(&mut ids, sink);
        totals.ids_used = ids.next - FIRST_ID;
        totals.summary.digest = buckets.values().copied().sum();
        sink(Table::Meta, crate::totals::KEY, Content::Value(&crate::encode(&totals)));
        for (bucket, sum) in buckets {
            sink(Table::Buckets, &bucket.0.to_be_bytes(), Content::Value(&<[u8; 16]>::from(sum)));
        }
        for (uuid, id) in ids.by_uuid {
            sink(Table::Uuids, &keys::uuid(uuid), Content::Value(&id.to_be_bytes()));
        }
        Ok(())
    }
}

fn derive_changes(id: Id, stored: &Stored, sink: &mut Sink<'_>) {
    for csn in stored.record.csns().filter(|csn| !csn.is_import()).collect::<BTreeSet<_>>() {
        sink(Table::Changes, &keys::change(csn, id), Content::Value(stored.uuid.as_bytes()));
    }
    for (name, attribute) in stored.record.attributes.iter().filter(|(name, _)| stored.is_large(name)) {
        for (key, fact) in attribute.values.iter().filter(|(_, fact)| !fact.csn.is_import()) {
            sink(Table::ValueChanges, &keys::value_change(fact.csn, &keys::value(id, name, key)), Content::Value(&[]));
        }
    }
}
