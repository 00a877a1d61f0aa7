//! The one way in which a record changes: facts are merged, and all that is derived follows from the difference.

use replication::link::Holding;
use replication::{Attribute, Bucket, Csn, Digest, Head, Name, Parent, Record, Uuid, Values};
use schema::Violation;
use smallvec::SmallVec;

use super::large::{add_values, outgrows_row};
use super::row::{self, Large, Row, Stored, Untouched};
use crate::keys::{self, Id, Mark};
use crate::layer::{Slice, Table};
use crate::stream::Event;
use crate::{Result, Transaction};

/// With more attributes in a change, picking them out costs more than decoding all.
const MAX_PICKED: usize = 16;

#[derive(Default)]
pub(crate) struct Applied {
    /// The CSNs of the facts that were new here. Empty if nothing changed.
    pub(crate) new_csns: SmallVec<[Csn; 2]>,
    /// How the record now breaks the schema, if it is live.
    pub(crate) violations: Vec<Violation>,
}

/// A record as it is before a change, with at least those attributes decoded that the change can affect.
pub(crate) struct Before<'r> {
    pub(crate) id: Id,
    pub(crate) stored: Stored,
    untouched: Untouched<'r>,
    suspect: bool,
    /// No other record has named it yet.
    unnamed: bool,
}

impl<'r> Before<'r> {
    /// For a change with this head, to these attributes. `row` must be the record's current one.
    pub(crate) fn of<'n>(
        id: Id,
        row: &'r Row<'r>,
        change: &Head,
        names: impl ExactSizeIterator<Item = &'n [u8]> + Clone,
    ) -> Result<Self> {
        let all = change.rdn.is_some() || names.len() > MAX_PICKED;
        Self::picking(id, row, |head, description| {
            all || affects_all(head, change) || names.clone().any(|name| Name::same_type(name, description))
        })
    }

    pub(crate) fn whole(id: Id, row: &'r Row<'r>) -> Result<Self> {
        Self::picking(id, row, |_, _| true)
    }

    fn picking(id: Id, row: &'r Row<'r>, wanted: impl Fn(&Head, &[u8]) -> bool) -> Result<Self> {
        let (stored, untouched) = row.decode_only(wanted)?;
        Ok(Self { id, stored, untouched, suspect: row.is_suspect(), unnamed: false })
    }
}

impl Transaction<'_> {
    /// Merges `change` into the record. An import and a first copy give the `modifyTimestamp` to keep.
    pub(crate) fn apply(&self, uuid: Uuid, change: Record, source_modified: Option<i64>) -> Result<Applied> {
        // The parent gets its id first, so that searches, which go by id, tend to return it first.
        if let Some(Parent::Entry(parent)) = change.head.parent.as_ref().map(|fact| fact.value) {
            self.id_for(parent)?;
        }
        let (id, unnamed) = self.id_for(uuid)?;
        let row = if unnamed { None } else { self.row(id)? };
        let before = match &row {
            Some(row) => Before::of(id, row, &change.head, change.attributes.keys().map(|name| &**name))?,
            None => {
                let stored = Stored { uuid, ..Stored::default() };
                Before { id, stored, untouched: Untouched::default(), suspect: false, unnamed }
            }
        };
        self.apply_to(before, change, source_modified)
    }

    pub(crate) fn apply_to(&self, before: Before<'_>, change: Record, source_modified: Option<i64>) -> Result<Applied> {
        let (uuid, Before { id, stored: mut old, untouched, suspect: was_suspect, unnamed }) =
            (before.stored.uuid, before);
        let whole = self.load_affected(id, &mut old, &change)?;

        let clock = change.csns().fold(self.totals.borrow().clock, Csn::observe);
        self.totals.borrow_mut().clock = clock;
        let mut new = old.clone();
        new.record.merge(change);
        if new.record == old.record {
            return Ok(Applied::default());
        }
        let difference = Digest::of(uuid, &new.record) - Digest::of(uuid, &old.record);
        new.digest = old.digest + difference;
        new.modified_unix_seconds = old.modified_unix_seconds.max(source_modified.unwrap_or(self.now_unix_seconds()));

        self.tell(Event::Changed(id));
        self.forget_cached();
        self.add_to_digests(uuid, difference)?;
        self.store_large(id, &old, &mut new, &whole);
        let new_csns = self.update_change_index(id, &old, &new, &untouched)?;
        self.update_indexes(id, &old, &new);
        self.update_links(id, &old, &new)?;
        self.update_bin(id, &old.record, &new.record)?;

        let mut bytes = new.encode_with(self.schema(), &untouched);
        let live = new.record.head.is_live();
        let violations = if live { self.violations(id, &Row::new(Slice::Mapped(&bytes))?)? } else { Vec::new() };
        let suspect = !violations.is_empty() || is_contested(&new.record);
        if suspect != was_suspect {
            self.mark(Mark::Suspect, id, suspect);
        }
        row::patch(&mut bytes, new.modified_unix_seconds, suspect);
        self.out.put(Table::Records, &id.to_be_bytes(), &bytes);

        let renamed = self.update_tree(id, &old.record.head, &new.record.head, unnamed)?;
        self.forget_cached();
        self.touch_groups_of(&renamed, source_modified.is_none())?;
        Ok(Applied { new_csns, violations })
    }

    /// Loads what the merge and the indexes need of the large attributes. Returns those that it loaded whole.
    fn load_affected(&self, id: Id, old: &mut Stored, change: &Record) -> Result<Vec<Name>> {
        let (head, mut whole) = (&old.record.head, Vec::new());
        let everything = affects_all(head, &change.head);
        let mut loaded = Vec::new();
        for Large { name, .. } in &old.large {
            let changed = change.attributes.get(name);
            let in_rdn = [&head.rdn, &change.head.rdn]
                .into_iter()
                .flatten()
                .flat_map(|rdn| &rdn.value.values)
                .any(|value| value.name == *name);
            if everything
                || in_rdn
                || changed.is_some_and(|changed| changed.cleared.is_some())
                || self.shares_terms(name, old, change)
            {
                loaded.push((name, self.value_rows(id, name, &[])?.collect::<Result<_>>()?));
                whole.push(name.clone());
            } else if let Some(changed) = changed {
                loaded.push((name, self.rows_named_by(id, name, changed)?));
            }
        }
        loaded.into_iter().for_each(|(name, rows)| add_values(&mut old.record, name, rows));
        Ok(whole)
    }

    /// Whether `change` may take away an index term that an unloaded value of this large attribute also has.
    fn shares_terms(&self, name: &Name, old: &Stored, change: &Record) -> bool {
        let Some(indexed) = self.catalog.indexed(name.base()) else { return false };
        let related = |other: &Name| Name::same_type(name, other);
        let removes = |attribute: &Attribute| {
            attribute.cleared.is_some() || attribute.values.present().count() < attribute.values.len()
        };
        let names = old
            .record
            .attributes
            .keys()
            .chain(old.large.iter().map(|large| &large.name))
            .chain(change.attributes.keys());
        let has_siblings = names.filter(|other| related(other)).any(|other| other != name);
        (indexed.has_shared_terms() || has_siblings)
            && change.attributes.iter().any(|(other, changed)| related(other) && removes(changed))
    }

    fn store_large(&self, id: Id, old: &Stored, new: &mut Stored, whole: &[Name]) {
        for (name, attribute) in &new.record.attributes {
            if outgrows_row(name, attribute) && !old.is_large(name) {
                new.large.push(Large { name: name.clone(), texts: 0, from_rdn: Vec::new() });
            }
        }
        let nothing = Attribute { cleared: None, values: Values::default() };
        new.large.retain_mut(|large| {
            let name = &large.name;
            let before = old.record.attributes.get(name).filter(|_| old.is_large(name)).unwrap_or(&nothing);
            let after = new.record.attributes.get(name).unwrap_or(&nothing);
            self.write_value_rows(id, name, &before.values, &after.values);
            large.texts = (large.texts + after.texts().count() as u64).saturating_sub(before.texts().count() as u64);
            large.from_rdn = row::from_rdn(&new.record.head, name, after).cloned().collect();
            !(after.values.is_empty() && whole.contains(name))
        });
    }

    /// Keeps a row for each CSN that the record still has a fact of. Returns the CSNs of the new facts.
    fn update_change_index(
        &self,
        id: Id,
        old: &Stored,
        new: &Stored,
        untouched: &Untouched<'_>,
    ) -> Result<SmallVec<[Csn; 2]>> {
        let [before, after] = [old, new].map(|stored| {
            let mut csns = untouched.csns.clone();
            stored.record.csns().for_each(|csn| csns.extend((csns.last() != Some(&csn)).then_some(csn)));
            csns.sort_unstable();
            csns.dedup();
            csns
        });
        for &csn in before.iter().filter(|csn| !csn.is_import() && after.binary_search(csn).is_err()) {
            if new.large.is_empty() || !self.has_value_change(id, csn)? {
                self.out.delete(Table::Changes, &keys::change(csn, id));
            }
        }
        let added: SmallVec<[Csn; 2]> = after.into_iter().filter(|csn| before.binary_search(csn).is_err()).collect();
        for &csn in added.iter().filter(|csn| !csn.is_import()) {
            self.out.put(Table::Changes, &keys::change(csn, id), new.uuid.as_bytes());
        }
        // Facts can also be new under a CSN that the record had, when a clone issued the same one.
        Ok(if added.is_empty() { before.last().copied().into_iter().collect() } else { added })
    }

    fn add_to_digests(&self, uuid: Uuid, difference: Digest) -> Result<()> {
        let key = Bucket::of(uuid).0.to_be_bytes();
        let sum = self.rows.get(Table::Buckets, &key)?.map_or(Ok([0; 16]), |sum| keys::array_at(&sum, 0))?;
        self.out.put(Table::Buckets, &key, &<[u8; 16]>::from(Digest::from(sum) + difference));
        let summary = &mut self.totals.borrow_mut().summary;
        summary.digest = summary.digest + difference;
        if summary.holding == Holding::Empty {
            summary.holding = Holding::Whole;
        }
        Ok(())
    }

    fn update_bin(&self, id: Id, old: &Record, new: &Record) -> Result<()> {
        match (binned_by(old), binned_by(new)) {
            (before, after) if before == after => {}
            (_, None) => self.out.delete(Table::Bin, &id.to_be_bytes()),
            (_, Some(_)) => {
                self.out.put(Table::Bin, &id.to_be_bytes(), &self.totals.borrow().running_seconds.to_be_bytes())
            }
        }
        Ok(())
    }
}

/// Whether the change may void any fact of the record, or alter what any of them contributes.
fn affects_all(head: &Head, change: &Head) -> bool {
    change.created.is_some() || change.life.is_some() || change.purged.is_some() || !head.is_live()
}

/// A deleted record is in the bin for as long as it has data to erase. Returns the CSN of its delete.
pub(crate) fn binned_by(record: &Record) -> Option<Csn> {
    record.head.deletion().filter(|_| !record.attributes.is_empty()).map(|(csn, ..)| csn)
}

/// Whether the record is in the bin, and holds a write that the deleter had not seen. It must be loaded whole.
pub(crate) fn is_contested(record: &Record) -> bool {
    unseen_writes(record).next().is_some()
}

/// The CSNs of such writes, with repeats.
pub(crate) fn unseen_writes(record: &Record) -> impl Iterator<Item = Csn> + '_ {
    binned_by(record).and(record.head.deletion()).into_iter().flat_map(|(_, seen, _)| {
        let claim = record.head.claim.as_ref().map(|fact| fact.csn);
        claim.into_iter().chain(record.attribute_writes()).filter(|&csn| !seen.covers(csn))
    })
}
