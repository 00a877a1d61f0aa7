//! The first pass: what must be known about the whole file before any record can be built.

use std::io::{Read, Seek};

use foldhash::HashMap;
use replication::{Csn, Uuid};
use schema::ldif;
use xxhash_rust::xxh3::xxh3_128;

use super::fault::{Cause, Fault};
use super::identity::{Identity, values_of};
use super::{Import, Password};
use crate::bulk::error::Result;
use crate::bulk::input::Pass;

pub(super) struct Survey {
    pub(super) file_hash: u64,
    pub(super) stamp: Csn,
    pub(super) clear_passwords: u64,
    /// In order of `dn`.
    places: Vec<Place>,
}

/// Forty bytes an entry, however long its DN.
pub(super) struct Place {
    dn: DnHash,
    pub(super) uuid: Uuid,
    /// The line, and in the lowest bit whether the entry is glue.
    line_and_glue: u64,
}

type DnHash = (u64, u64);

/// A parent that some entry needs.
struct Needed {
    line: u64,
    text: Box<str>,
}

impl Survey {
    /// Adds to `faults`. Unless this is a dry run, it stops at the first entry that it cannot read.
    pub(super) fn take(import: &Import<'_>, input: &mut (impl Read + Seek), faults: &mut Vec<Fault>) -> Result<Self> {
        let settings = import.settings;
        let mut pass = Pass::start(input, "Reading", import.on_progress)?;
        let (mut places, mut parents) = (Vec::new(), HashMap::<DnHash, Needed>::default());
        let (mut highest, mut clear_passwords) = (Csn::ZERO, 0);
        for entry in ldif::Reader::new(&mut pass) {
            let read = entry.map_err(Fault::from).and_then(|entry| Ok((Identity::of(settings, &entry)?, entry)));
            let (Identity { dn, uuid, is_glue }, entry) = match read {
                Ok(read) => read,
                Err(fault) if import.dry_run => {
                    faults.push(fault);
                    continue;
                }
                Err(fault) => return Err(fault.into()),
            };
            places.push(Place { dn: hash(dn.key()), uuid, line_and_glue: entry.line << 1 | u64::from(is_glue) });
            if dn != settings.suffix {
                let text = || dn.parent().unwrap_or_default().text().into();
                parents.entry(hash(dn.ancestor_key(1))).or_insert_with(|| Needed { line: entry.line, text: text() });
            }
            let csns = values_of(settings, &entry, "entryCSN").chain(values_of(settings, &entry, "contextCSN"));
            highest = csns.filter_map(|csn| Csn::parse(str::from_utf8(csn.bytes).ok()?.trim())).fold(highest, Csn::max);
            let is_clear = |value: &ldif::Value<'_>| (import.passwords.classify)(value.bytes) == Ok(Password::Clear);
            clear_passwords += values_of(settings, &entry, "userPassword").filter(is_clear).count() as u64;
        }

        faults.extend(sort_finding_duplicates(&mut places));
        let file_hash = pass.get_ref().hash();
        let survey = Self { file_hash, stamp: Csn::import(highest.unix_micros(), file_hash), clear_passwords, places };
        let missing = parents.into_iter().filter(|(dn, _)| survey.find_hash(*dn).is_none());
        faults.extend(missing.map(|(_, needed)| Fault::at(needed.line, Cause::MissingParent(needed.text.into()))));
        Ok(survey)
    }

    pub(super) fn entries(&self) -> u64 {
        self.places.len() as u64
    }

    pub(super) fn find(&self, dn_key: &[u8]) -> Option<&Place> {
        self.find_hash(hash(dn_key))
    }

    fn find_hash(&self, dn: DnHash) -> Option<&Place> {
        self.places.get(self.places.binary_search_by_key(&dn, |place| place.dn).ok()?)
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

/// Leaves the places in order of DN.
fn sort_finding_duplicates(places: &mut [Place]) -> Vec<Fault> {
    places.sort_unstable_by_key(|place| (place.uuid.as_u128(), place.line_and_glue));
    // One DN twice may also derive one UUID twice, and is a single fault.
    let same_uuid = places.array_windows().filter(|[first, second]| first.uuid == second.uuid && first.dn != second.dn);
    let mut faults: Vec<_> =
        same_uuid.map(|[first, second]| Fault::at(second.line(), Cause::DuplicateUuid(first.line()))).collect();
    places.sort_unstable_by_key(|place| (place.dn, place.line_and_glue));
    let same_dn = places.array_windows().filter(|[first, second]| first.dn == second.dn);
    faults.extend(same_dn.map(|[first, second]| Fault::at(second.line(), Cause::DuplicateDn(first.line()))));
    faults
}

fn hash(dn_key: &[u8]) -> DnHash {
    let hash = xxh3_128(dn_key);
    ((hash >> 64) as u64, hash as u64)
}
