//! Checks a password in clear against an entry's hashes.

use std::ops::ControlFlow;

use replication::Bytes;
use smallvec::SmallVec;
use storage::Entry;

use super::Result;
use crate::access::PASSWORD;
use crate::password::Pool;

/// Copied out of the snapshot, since checking them may take a while.
#[derive(Default)]
pub(super) struct Hashes(SmallVec<[Bytes; 2]>);

impl Hashes {
    /// Those that a bind checks.
    pub fn of(entry: &Entry<'_>) -> Result<Self> {
        Self::under(entry, PASSWORD)
    }

    /// Those stored under exactly this description.
    pub fn under(entry: &Entry<'_>, description: &str) -> Result<Self> {
        let mut hashes = Self::default();
        let _ = entry.visit_stored(|stored| stored.eq_ignore_ascii_case(description.as_bytes()), &mut |hash| {
            hashes.0.push(hash.into());
            ControlFlow::Continue(())
        })?;
        Ok(hashes)
    }

    /// The first that `clear` verifies against.
    pub async fn find(&self, pool: &Pool, clear: &[u8]) -> Result<Option<&Bytes>> {
        for hash in &self.0 {
            if pool.verify(hash, clear).await? {
                return Ok(Some(hash));
            }
        }
        Ok(None)
    }
}
