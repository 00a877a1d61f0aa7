//! The order in which this node's view changed, for RFC 4533 clients.
//!
//! A write leaves one small row that names the records it touched, and a reader works out from the directory as it is
//! now whatever else that changed. Rows are numbered, and each takes the place of the one [`KEPT_ROWS`] before it. A
//! change that writes no rows, such as an import, skips a number, so that no reader gets past it.

mod events;
mod shapes;
#[cfg(test)]
mod tests;
mod window;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::events::{Event, Events};
pub use self::window::Window;
use crate::layer::Table;
use crate::{Result, Settings, Snapshot, Totals};

pub const KEPT_ROWS: u64 = 1 << 18;

/// [Entries' ids](crate::Entry::id).
pub type Ids = roaring::RoaringBitmap;

/// The view after so many rows.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Position {
    pub number: u64,
    /// Tells it from the same number on another node, or on a restored or copied store that has gone its own way.
    pub tag: u64,
}

/// Where the stream ends.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub(crate) struct End {
    number: u64,
    unix_micros: u64,
}

#[derive(Deserialize, Serialize)]
struct Row {
    /// The position that it leads on from.
    number: u64,
    tag: [u8; 8],
    events: Vec<Event>,
}

impl Position {
    fn of(totals: &Totals, settings: &Settings) -> Self {
        let state = (totals.stream, totals.summary.digest, settings.server);
        Self { number: totals.stream.number, tag: xxh3_64(&crate::encode(&state)) }
    }
}

fn key(number: u64) -> [u8; 4] {
    ((number % KEPT_ROWS) as u32).to_be_bytes()
}

impl Snapshot<'_> {
    pub fn stream_end(&self) -> Result<Position> {
        Ok(Position::of(&self.totals()?, self.settings()))
    }

    /// The position with this number, if the stream still leads on from there.
    pub fn stream_position(&self, number: u64) -> Result<Option<Position>> {
        match self.stream_end()? {
            end if end.number == number => Ok(Some(end)),
            _ => Ok(self.stream_row(number)?.map(|row| Position { number, tag: u64::from_be_bytes(row.tag) })),
        }
    }

    /// The time of the highest CSN that this node has issued or seen.
    pub fn clock_unix_micros(&self) -> Result<u64> {
        Ok(self.totals()?.clock.unix_micros())
    }

    /// A damaged row is as good as none: its reader starts afresh.
    fn stream_row(&self, number: u64) -> Result<Option<Row>> {
        let row = self.rows.get(Table::Stream, &key(number))?;
        Ok(row.and_then(|bytes| postcard::from_bytes::<Row>(&bytes).ok()).filter(|row| row.number == number))
    }
}
