//! What a node remembers of the server that it follows. The rows are in `Meta`.
//!
//! | key | holds |
//! | --- | --- |
//! | `follow` | the [`Progress`] |
//! | `follow/c`, a UUID | that entry's [`LastCopy`] |
//! | `follow/n`, a parent, an RDN | which entry has that name at the provider |
//! | `follow/f`, a parent, an RDN | which entry last gave that name up for another |

use replication::{Bytes, Cookie, Csn, Head, Parent, Rdn, Record, Uuid};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::values::Marks;
use crate::layer::Table;
use crate::read::classes;
use crate::record::row::Row;
use crate::{Result, Settings, Snapshot, Transaction, keys};

const PROGRESS: &[u8] = b"follow";
const COPIES: &[u8] = b"follow/c";
pub(super) const WHAT: &str = "the last copies of followed entries";

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Progress {
    /// Whether it is for the first refresh that the store answers `unavailable`.
    pub(super) withholds: bool,
    /// With the [`Settings::keying`] that the values it covers were stored under.
    pub(super) cookie: Option<(u64, Bytes)>,
}

/// Imported entries that a provider lacks.
#[derive(Default)]
pub struct Strays {
    pub uuids: Vec<Uuid>,
    /// Whether it has any other imported entry. If not, the file was no dump of it.
    pub is_of_provider: bool,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(super) struct LastCopy {
    /// Set once the provider no longer has the entry, to the CSN of the delete if that needed one. It comes first, so
    /// that it can be decoded alone.
    pub(super) gone: Option<Csn>,
    pub(super) place: Place,
    /// Up to this CSN, only the provider's changes were written to the record.
    pub(super) undisturbed_until: Csn,
    /// None while only the name has come.
    pub(super) values: Option<Marks>,
}

/// Where an entry stands at the provider, which need not be where it stands here.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(super) struct Place {
    pub(super) parent: Parent,
    pub(super) rdn_text: Bytes,
    pub(super) rdn_key: Bytes,
}

impl Place {
    pub(super) fn new(parent: Parent, rdn: &Rdn) -> Self {
        Self { parent, rdn_text: rdn.text.clone(), rdn_key: rdn.key.clone() }
    }
}

impl LastCopy {
    /// For an entry that was never copied. If its record is here all the same, as after an import, the facts that it
    /// was created with stand for the last copy. Where a client has overwritten those, the provider counts as unchanged.
    pub(super) fn first(existing: Option<&Head>, parent: Parent, rdn: &Rdn) -> Self {
        let created = existing.and_then(|head| head.created.as_ref()).map(|fact| fact.csn);
        let old_parent = existing.and_then(|head| head.parent.as_ref()).filter(|fact| Some(fact.csn) == created);
        let old_rdn = existing.and_then(|head| head.rdn.as_ref()).filter(|fact| Some(fact.csn) == created);
        let place = Place::new(old_parent.map_or(parent, |fact| fact.value), old_rdn.map_or(rdn, |fact| &fact.value));
        Self { gone: None, place, undisturbed_until: Csn::ZERO, values: None }
    }

    /// For a live entry that an import created, and so stands for a copy. Not if someone has undeleted it here.
    pub(super) fn imported(head: &Head) -> Option<Self> {
        let (parent, rdn) = (head.parent.as_ref()?, head.rdn.as_ref()?);
        (is_imported(head) && head.life.is_none()).then(|| Self::first(Some(head), parent.value, &rdn.value))
    }

    /// The writes to the record that the provider knows of.
    pub(super) fn seen(&self, record: &Record) -> Cookie {
        let created = record.head.created.iter().map(|fact| fact.csn);
        created.chain(Some(self.undisturbed_until).filter(|&csn| csn != Csn::ZERO)).collect()
    }
}

impl Settings {
    /// Stands for all that decides which keys values get.
    pub fn keying(&self) -> u64 {
        self.link_attributes.iter().fold(self.schema.fingerprint(), |sum, name| xxh3_64_with_seed(name, sum))
    }
}

impl Snapshot<'_> {
    /// The cookie of the last whole refresh. There is none after a change of schema, so that a full refresh stores each
    /// value as the new schema has it.
    pub fn follow_cookie(&self) -> Result<Option<Bytes>> {
        Ok(self.progress()?.cookie.filter(|(keying, _)| *keying == self.settings().keying()).map(|(_, cookie)| cookie))
    }

    /// Whether the entry has been copied, and was still at the provider when last heard of.
    pub fn is_followed(&self, uuid: Uuid) -> Result<bool> {
        self.rows.get(Table::Meta, &copy_key(uuid))?.map_or(Ok(false), |copy| is_at_provider(&copy))
    }

    /// Those of such entries that pass `wanted`.
    pub fn followed(&self, wanted: impl Fn(Uuid) -> bool) -> Result<Vec<Uuid>> {
        let mut found = Vec::new();
        for row in self.rows.rows(Table::Meta, COPIES, &[])? {
            let (key, copy) = row?;
            let uuid = Uuid::from_bytes(keys::array_at(&key, COPIES.len())?);
            if wanted(uuid) && is_at_provider(&copy)? {
                found.push(uuid);
            }
        }
        Ok(found)
    }

    /// The live entries that an import created, which were never copied, and which the provider has not `named`.
    pub fn imported_strays(&self, named: impl Fn(Uuid) -> bool) -> Result<Strays> {
        let mut strays = Strays::default();
        for row in self.rows.rows(Table::Records, &[], &[])? {
            let row = Row::new(row?.1)?;
            let uuid = row.uuid();
            if named(uuid) {
                strays.is_of_provider = strays.is_of_provider || is_imported(&row.head()?);
            } else if LastCopy::imported(&row.head()?).is_some()
                && !is_subentry(&row)
                && self.last_copy(uuid)?.is_none()
            {
                strays.uuids.push(uuid);
            }
        }
        Ok(strays)
    }

    pub(super) fn progress(&self) -> Result<Progress> {
        self.rows.get(Table::Meta, PROGRESS)?.map_or(Ok(Progress::default()), |bytes| crate::decode(&bytes, WHAT))
    }

    pub(super) fn last_copy(&self, uuid: Uuid) -> Result<Option<LastCopy>> {
        self.rows.get(Table::Meta, &copy_key(uuid))?.map(|bytes| crate::decode(&bytes, WHAT)).transpose()
    }
}

impl Transaction<'_> {
    pub(super) fn put_progress(&self, progress: &Progress) {
        self.out.put(Table::Meta, PROGRESS, &crate::encode(progress));
    }

    pub(super) fn put_copy(&self, uuid: Uuid, copy: &LastCopy) {
        self.out.put(Table::Meta, &copy_key(uuid), &crate::encode(copy));
    }
}

fn copy_key(uuid: Uuid) -> Bytes {
    Bytes::concat(&[COPIES, uuid.as_bytes()])
}

fn is_at_provider(copy: &[u8]) -> Result<bool> {
    Ok(crate::decode::<Option<Csn>>(copy, WHAT)?.is_none())
}

fn is_imported(head: &Head) -> bool {
    head.created.as_ref().is_some_and(|created| created.csn.is_import())
}

/// A dump has these, but a search of the subtree leaves them out (RFC 3672 section 3), so their absence says nothing.
fn is_subentry(row: &Row<'_>) -> bool {
    classes(row).any(|class| class.eq_ignore_ascii_case(b"subentry") || class.eq_ignore_ascii_case(b"ldapSubEntry"))
}
