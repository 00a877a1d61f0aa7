//! Checks a password in clear against an entry's hashes.

use std::hash::Hash;
use std::ops::ControlFlow;

use replication::Bytes;
use smallvec::SmallVec;
use storage::Entry;

use super::Result;
use crate::password::Share;

/// Copied out of the snapshot, since checking them may take a while.
#[derive(Default)]
pub(super) struct Hashes(SmallVec<[Bytes; 2]>);

impl Hashes {
    /// Those stored under exactly this description.
    pub fn under(entry: &Entry<'_>, description: &str) -> Result<Self> {
        let mut hashes = Self::default();
        let _ = entry.visit_stored(|stored| stored.eq_ignore_ascii_case(description.as_bytes()), &mut |hash| {
            hashes.0.push(hash.into());
            ControlFlow::Continue(())
        })?;
        Ok(hashes)
    }

    pub async fn find(&self, pool: Share<'_, impl Hash>, clear: &[u8]) -> Result<Option<&Bytes>> {
        find(&self.0, pool, clear).await
    }
}

/// The first that `clear` verifies against.
pub(super) async fn find<'h>(
    hashes: &'h [Bytes],
    pool: Share<'_, impl Hash>,
    clear: &[u8],
) -> Result<Option<&'h Bytes>> {
    for hash in hashes {
        if pool.verify(hash, clear).await? {
            return Ok(Some(hash));
        }
    }
    Ok(None)
}
