//! The first pass: what must be known about the whole file before any record can be built.

use std::io::{Read, Seek};

use foldhash::HashMap;
use hashbrown::hash_table::{Entry, HashTable};
use replication::{Bucket, Csn, Uuid};
use schema::ldif;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::fault::{Cause, Fault};
use super::identity::{Identity, values_of};
use super::scratch::{Scratch, ScratchVec};
use super::{BATCH_BYTES, Import, Password};
use crate::Error;
use crate::bulk::error::Result;
use crate::bulk::input::Pass;
use crate::bulk::pipeline;
use crate::keys::Id;
use crate::tree::FIRST_ID;

pub(super) struct Survey<'a> {
    pub(super) file_hash: u64,
    pub(super) stamp: Csn,
    pub(super) clear_passwords: u64,
    /// In the order of the file, which is that of the ids.
    places: ScratchVec<'a, Place>,
    by_dn: HashTable<u32, Scratch<'a>>,
    by_uuid: HashTable<u32, Scratch<'a>>,
}

/// Forty bytes an entry, however long its DN.
pub(super) struct Place {
    dn: DnHash,
    pub(super) uuid: Uuid,
    /// The line, and in the lowest bit whether the entry is glue.
    line_and_glue: u64,
}

type DnHash = (u64, u64);

/// The parents that entries need and that have not come yet, each with the first line that does and its text.
type Needed = HashMap<DnHash, (u64, Box<str>)>;

/// What a worker finds in some entries.
#[derive(Default)]
struct Findings {
    places: Vec<Place>,
    parents: Needed,
    highest: Csn,
    clear_passwords: u64,
    faults: Vec<Fault>,
}

impl<'a> Survey<'a> {
    fn new(scratch: Scratch<'a>) -> Self {
        let (by_dn, by_uuid) = (HashTable::new_in(scratch), HashTable::new_in(scratch));
        Self { file_hash: 0, stamp: Csn::ZERO, clear_passwords: 0, places: ScratchVec::new_in(scratch), by_dn, by_uuid }
    }

    /// Adds to `faults`. Unless this is a dry run, it stops at the first entry that it cannot read.
    pub(super) fn take(
        import: &Import<'_>,
        input: &mut (impl Read + Seek + Send),
        scratch: Scratch<'a>,
        faults: &mut Vec<Fault>,
    ) -> Result<Self> {
        let mut pass = Pass::start(input, "Reading", import.on_progress)?;
        let (mut survey, mut parents, mut highest) = (Self::new(scratch), Needed::default(), Csn::ZERO);
        let weigh =
            |entry: &std::result::Result<ldif::Entry, _>| entry.as_ref().map_or(1 << 10, ldif::Entry::size_bytes);
        let batches = pipeline::batches(ldif::Reader::new(&mut pass).map(Ok), BATCH_BYTES, weigh);
        pipeline::map(
            batches,
            |entries| Ok(Findings::of(import, entries)),
            |mut found| {
                if !import.dry_run && !found.faults.is_empty() {
                    return Err(found.faults.swap_remove(0).into());
                }
                faults.append(&mut found.faults);
                for place in found.places {
                    parents.remove(&place.dn);
                    survey.add(place, faults)?;
                }
                if !import.dry_run {
                    // Only the first is reported, and a file can hold every entry twice.
                    faults.truncate(1);
                }
                for (dn, needed) in found.parents.into_iter().filter(|&(dn, _)| survey.find_hash(dn).is_none()) {
                    parents.entry(dn).or_insert(needed);
                }
                highest = highest.max(found.highest);
                survey.clear_passwords += found.clear_passwords;
                Ok(())
            },
        )?;
        survey.file_hash = pass.get_ref().hash();
        survey.stamp = Csn::import(highest.unix_micros(), survey.file_hash);
        faults.extend(parents.into_values().map(|(line, text)| Fault::at(line, Cause::MissingParent(text.into()))));
        Ok(survey)
    }

    fn add(&mut self, place: Place, faults: &mut Vec<Fault>) -> Result<()> {
        let Self { places, by_dn, by_uuid, .. } = self;
        let at = u32::try_from(places.len()).ok().filter(|&at| at < Id::MAX - FIRST_ID).ok_or(Error::OutOfIds)?;
        let other = |&at: &u32| &places[at as usize];
        let same_dn = by_dn.entry(place.dn.0, |at| other(at).dn == place.dn, |at| other(at).dn.0);
        let same_uuid =
            by_uuid.entry(hash_uuid(place.uuid), |at| other(at).uuid == place.uuid, |at| hash_uuid(other(at).uuid));
        // One DN twice may also derive one UUID twice, and is a single fault.
        let cause = match (&same_dn, &same_uuid) {
            (Entry::Occupied(first), _) => Some(Cause::DuplicateDn(other(first.get()).line())),
            (_, Entry::Occupied(first)) => Some(Cause::DuplicateUuid(other(first.get()).line())),
            _ => None,
        };
        faults.extend(cause.map(|cause| Fault::at(place.line(), cause)));
        same_dn.or_insert(at);
        same_uuid.or_insert(at);
        places.push(place);
        Ok(())
    }

    pub(super) fn entries(&self) -> u64 {
        self.places.len() as u64
    }

    pub(super) fn find(&self, dn_key: &[u8]) -> Option<&Place> {
        self.find_hash(hash_dn(dn_key))
    }

    fn find_hash(&self, dn: DnHash) -> Option<&Place> {
        self.by_dn.find(dn.0, |&at| self.places[at as usize].dn == dn).map(|&at| &self.places[at as usize])
    }

    pub(super) fn id_of(&self, uuid: Uuid) -> Option<Id> {
        self.by_uuid.find(hash_uuid(uuid), |&at| self.places[at as usize].uuid == uuid).map(|at| FIRST_ID + at)
    }

    /// In the order of the store's keys.
    pub(super) fn into_ids(self) -> impl Iterator<Item = (Uuid, Id)> {
        drop((self.by_dn, self.by_uuid));
        let mut ids = ScratchVec::with_capacity_in(self.places.len(), *self.places.allocator());
        ids.extend(self.places.into_iter().zip(FIRST_ID..).map(|(place, id)| (Bucket::of(place.uuid), place.uuid, id)));
        ids.sort_unstable();
        ids.into_iter().map(|(_, uuid, id)| (uuid, id))
    }
}

impl Findings {
    fn of(import: &Import<'_>, entries: Vec<std::result::Result<ldif::Entry, ldif::Error>>) -> Self {
        let mut found = Self::default();
        for entry in entries {
            let added = entry.map_err(Fault::from).and_then(|entry| found.add(import, &entry));
            found.faults.extend(added.err());
        }
        found
    }

    fn add(&mut self, import: &Import<'_>, entry: &ldif::Entry) -> std::result::Result<(), Fault> {
        let settings = import.settings;
        let Identity { dn, uuid, is_glue } = Identity::of(settings, entry)?;
        self.places.push(Place { dn: hash_dn(dn.key()), uuid, line_and_glue: entry.line << 1 | u64::from(is_glue) });
        if dn != settings.suffix {
            let text = || dn.parent().unwrap_or_default().text().into();
            self.parents.entry(hash_dn(dn.ancestor_key(1))).or_insert_with(|| (entry.line, text()));
        }
        let csns = values_of(settings, entry, "entryCSN").chain(values_of(settings, entry, "contextCSN"));
        let csns = csns.filter_map(|csn| Csn::parse(str::from_utf8(csn.bytes).ok()?.trim()));
        self.highest = csns.fold(self.highest, Csn::max);
        let is_clear = |value: &ldif::Value<'_>| (import.passwords.classify)(value.bytes) == Ok(Password::Clear);
        self.clear_passwords += values_of(settings, entry, "userPassword").filter(is_clear).count() as u64;
        Ok(())
    }
}

impl Place {
    pub(super) fn is_glue(&self) -> bool {
        self.line_and_glue & 1 == 1
    }

    fn line(&self) -> u64 {
        self.line_and_glue >> 1
    }
}

fn hash_dn(dn_key: &[u8]) -> DnHash {
    let hash = xxh3_128(dn_key);
    ((hash >> 64) as u64, hash as u64)
}

fn hash_uuid(uuid: Uuid) -> u64 {
    xxh3_64(uuid.as_bytes())
}
