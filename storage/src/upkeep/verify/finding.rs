//! A wrong row, in an admin's words.

use std::fmt;

use replication::Uuid;

use super::{Content, Difference};
use crate::keys;
use crate::layer::Table;
use crate::{Result, Snapshot};

/// Never quotes a key, which could hold a secret value.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Finding {
    part: &'static str,
    missing: bool,
    /// By UUID, since a DN would have to come from a tree that may be what is wrong.
    entry: Option<Uuid>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.missing {
            true => write!(f, "{}: a row that the records call for is missing or different", self.part)?,
            false => write!(f, "{}: a row does not follow from the records", self.part)?,
        }
        self.entry.map_or(Ok(()), |uuid| write!(f, " (entry {uuid})"))
    }
}

impl Snapshot<'_> {
    pub(super) fn finding(&self, difference: &Difference) -> Result<Finding> {
        let (part, id_at) = match difference.table {
            Table::Meta => ("the totals", None),
            Table::Records | Table::Values => ("a record's digest, counts and flags", Some(0)),
            Table::Uuids => ("the table of UUIDs", None),
            Table::ValueChanges => ("the change index of large attributes", Some(0)),
            Table::Changes => ("the change index", Some(keys::STAMP_BYTES)),
            Table::Buckets => ("the digests", None),
            Table::Nodes => ("the entries' places and roles", None),
            Table::ChildCounts => ("the counts of children", Some(0)),
            Table::Tree => ("the tree", None),
            Table::BoundLiterals | Table::Links => ("the memberships", None),
            Table::Bin => ("the recycle bin", Some(0)),
            Table::Stream => ("the stream for RFC 4533 clients", None),
            Table::Index => ("the search indexes", None),
            Table::Marked => ("the lists of parents, glue and conflicts", None),
        };
        let id = match difference.content {
            Content::Member(id) => Some(id),
            Content::Value(_) => id_at.and_then(|at| keys::id_at(&difference.key, at).ok()),
        };
        let entry = id.map(|id| self.row(id)).transpose()?.flatten().map(|row| row.uuid());
        Ok(Finding { part, missing: difference.missing, entry })
    }
}
