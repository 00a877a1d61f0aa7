//! The layout of the tables. Numbers are big-endian, names are in lower case, and a value or RDN appears only in its
//! bounded form, so no key nears LMDB's limit of 511 bytes.
//!
//! | table | key | holds |
//! | --- | --- | --- |
//! | `Meta` | a word | the totals, the suffix, the list of indexes, the log's position, a follower's state |
//! | `Records` | id | a record's row |
//! | `Uuids` | [`uuid`] | its id |
//! | `Values` | [`value`] | one fact of a large attribute |
//! | `ValueChanges` | [`value_change`] | nothing: it finds a record's new `Values` rows |
//! | `Changes` | [`change`] | the UUID of a record that has a fact with this CSN |
//! | `Buckets` | bucket | the sum of its records' digests |
//! | `Nodes` | id / 16 | where those records stand in the tree |
//! | `ChildCounts` | id | the number of its children |
//! | `BoundLiterals` | [`bound_literal`] | nothing: it finds the literals that are bound to an entry |
//! | `Bin` | id | the node's running time when the record entered the recycle bin |
//! | `Stream` | a number, modulo the rows kept | the records whose view a write changed |
//! | `Tree` | [`place`], [`children`] | the records there |
//! | `Links` | [`members`], [`groups`], [`literal`] | the records at the other end |
//! | `Index` | an index's number, then a term | the records with the term |
//! | `Marked` | a [`Mark`] | the records with it |

use replication::{Bucket, Bytes, Csn, Name, Uuid, bounded};

use crate::Result;
use crate::error::damaged;

/// A record's number on this node. Ids are never reused.
pub(crate) type Id = u32;

#[derive(Clone, Copy)]
pub(crate) enum Mark {
    HasChildren,
    Glue,
    Twin,
    Displaced,
    /// May break the schema, or was changed while it was being deleted.
    Suspect,
}

impl Mark {
    pub(crate) fn key(self) -> [u8; 1] {
        [self as u8]
    }
}

pub(crate) fn id_at(bytes: &[u8], offset: usize) -> Result<Id> {
    array_at(bytes, offset).map(Id::from_be_bytes)
}

pub(crate) fn array_at<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N]> {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or_else(damaged("a key or a number"))
}

pub(crate) fn uuid(uuid: Uuid) -> Bytes {
    Bytes::concat(&[&Bucket::of(uuid).0.to_be_bytes(), uuid.as_bytes()])
}

/// With an empty `key`, the prefix of the attribute's rows.
pub(crate) fn value(id: Id, name: &Name, key: &[u8]) -> Bytes {
    Bytes::concat(&[&id.to_be_bytes(), &name.to_ascii_lowercase(), &[0], key])
}

/// The server id and the CSN, which sort each server's writes together and in order.
pub(crate) fn stamp(csn: Csn) -> Bytes {
    Bytes::concat(&[&csn.server().0.to_be_bytes(), &csn.to_bytes()])
}

pub(crate) const STAMP_BYTES: usize = 18;

pub(crate) fn change(csn: Csn, id: Id) -> Bytes {
    Bytes::concat(&[&stamp(csn), &id.to_be_bytes()])
}

/// The id, the stamp, and the rest of the key in `Values`.
pub(crate) fn value_change(csn: Csn, value_key: &[u8]) -> Bytes {
    Bytes::concat(&[&value_key[..4], &stamp(csn), &value_key[4..]])
}

pub(crate) fn bound_literal(group: Id, name: &Name, target: Uuid, literal: &[u8]) -> Bytes {
    Bytes::concat(&[&value(group, name, target.as_bytes()), literal])
}

pub(crate) fn place(above: Id, rdn_key: &[u8]) -> Bytes {
    Bytes::concat(&[b"p", &above.to_be_bytes(), &bounded(rdn_key)])
}

pub(crate) fn children(id: Id) -> Bytes {
    Bytes::concat(&[b"c", &id.to_be_bytes()])
}

pub(crate) const ALL_MEMBERS: &[u8] = b"m";

/// The entries that a live record's attribute follows.
pub(crate) fn members(group: Id, name: &Name) -> Bytes {
    Bytes::concat(&[ALL_MEMBERS, &group.to_be_bytes(), &name.to_ascii_lowercase()])
}

/// The live records whose attribute follows `target`. Without a name, the prefix for all attributes.
pub(crate) fn groups(target: Id, name: Option<&Name>) -> Bytes {
    Bytes::concat(&[b"g", &target.to_be_bytes(), &name.map(Name::to_ascii_lowercase).unwrap_or_default()])
}

/// The live records whose attribute has an unbound literal with this bounded form.
pub(crate) fn literal(name: &Name, form: &[u8]) -> Bytes {
    Bytes::concat(&[b"l", &name.to_ascii_lowercase(), &[0], form])
}
