//! The one row that every write updates.

use replication::Csn;
use replication::link::Summary;
use serde::{Deserialize, Serialize};

use crate::keys::Id;
use crate::layer::{Reader, Table, Writer};
use crate::{Result, stream, tree};

pub(crate) const KEY: &[u8] = b"totals";

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Totals {
    pub summary: Summary,
    /// Entries that hold a DN, glue included.
    pub entries: u64,
    /// Records that a comparison found wanting although the cookie covered the missing facts.
    pub repairs: u64,
    /// How long this store has been served, which no step of the clock changes.
    pub running_seconds: u64,
    /// The highest CSN issued or seen.
    pub(crate) clock: Csn,
    pub(crate) ids_used: Id,
    pub(crate) stream: stream::End,
}

impl Totals {
    pub(crate) fn read(rows: &Reader<'_>) -> Result<Self> {
        rows.get(Table::Meta, KEY)?.map_or(Ok(Self::default()), |bytes| crate::decode(&bytes, "the totals"))
    }

    pub(crate) fn write(&self, out: &Writer) {
        out.put(Table::Meta, KEY, &crate::encode(self));
    }

    pub(crate) fn next_id(&self) -> Id {
        tree::FIRST_ID.saturating_add(self.ids_used)
    }
}
