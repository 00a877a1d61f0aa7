//! Faults planted between the product's parts. Tests assert that each is caught, so that the checks cannot go blind.

use replication::link::{Batch, Response, Source};
use replication::{Cookie, Csn};

use super::link::Scene;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Saboteur {
    /// OpenLDAP ITS#10653: a refresh's deletes move the cookie, and its older adds are then "not new enough".
    Its10653,
    /// The cookie is inferred from the CSNs of the changes.
    CookieFromChanges,
    /// A checkpoint names all that the provider has, skipped servers and unsent rows too.
    EagerCheckpoint,
    /// A refresh is said to be whole when it is not.
    CaughtUpEarly,
    /// Tombstones are never sent, as if they had been reaped.
    NoTombstones,
    /// Equal cookies are trusted, and a comparison brings nothing.
    NoRepairs,
    /// A write is acknowledged before it is durable.
    AckBeforeSync,
    /// An old connection's events pass for the current one's.
    OneEpoch,
}

impl Saboteur {
    pub(super) fn tamper(self, response: &mut Response, scene: &Scene<'_>) -> storage::Result<()> {
        match (self, response) {
            (Self::Its10653, Response::Batch(Batch::Refresh { changes, .. })) => {
                let deletes: Cookie =
                    changes.iter().filter_map(|change| Some(change.record.head.deletion()?.0)).collect();
                let new_enough = |csn: Csn| !deletes.covers(csn);
                changes
                    .retain(|change| change.record.head.deletion().is_some() || change.record.csns().any(new_enough));
            }
            (Self::CookieFromChanges, Response::Batch(Batch::Refresh { changes, checkpoint, .. })) => {
                changes.iter().flat_map(|change| change.record.csns()).for_each(|csn| checkpoint.raise(csn));
            }
            (Self::EagerCheckpoint, Response::Batch(Batch::Refresh { checkpoint, .. })) => {
                *checkpoint = scene.remote.summary()?.cookie;
            }
            (Self::CaughtUpEarly, Response::CaughtUp(summary)) => *summary = scene.local.store.snapshot()?.summary()?,
            (Self::NoTombstones, Response::Batch(batch)) => {
                let (Batch::Copy { changes, .. } | Batch::Refresh { changes, .. } | Batch::Repair { changes, .. }) =
                    batch;
                changes.iter_mut().for_each(|change| change.record.head.life = None);
            }
            (Self::NoRepairs, Response::Batch(Batch::Repair { changes, .. })) => changes.clear(),
            _ => {}
        }
        Ok(())
    }
}
