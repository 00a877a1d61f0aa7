//! Tells a repair from a comparison that was only ahead of a write.
//!
//! A cookie also covers a fact that the provider had already lost to a later write, even if that write has not come
//! yet. Meanwhile a comparison with a third node can fetch the fact, and nothing is amiss. So a fetched fact is in doubt
//! for as long as a later write is [awaited](replication::link::Summary::awaited), and counts if it then still stands.
//! If an awaited write's origin is gone for good, the facts before it are mended but may never be counted.

use replication::link::Change;
use replication::{Bytes, Cookie, Csn, Uuid};

use crate::layer::Table;
use crate::{Result, Transaction, keys};

/// In [`Table::Meta`], followed by the CSN that any overwrite is above, and the record's UUID. The row holds the CSNs
/// of the facts in doubt.
const DOUBT: &[u8] = b"doubt";

/// A record that lacked facts which the cookie covered, or which no cookie carries.
#[derive(Debug)]
pub struct Repaired {
    pub uuid: Uuid,
    pub dn: Option<String>,
}

impl Transaction<'_> {
    /// Stores the records that a comparison fetched.
    pub(super) fn mend(&self, changes: Vec<Change>) -> Result<Vec<Repaired>> {
        let (cookie, mut repaired) = (self.totals.borrow().summary.cookie.clone(), Vec::new());
        for change in changes {
            let (uuid, purged) = (change.uuid, change.record.head.purged.clone());
            let new_csns = self.apply_change(change, false)?;
            self.totals.borrow_mut().summary.mended += u64::from(!new_csns.is_empty());
            // The others were only on their way.
            let (covered, early): (Vec<Csn>, _) = new_csns.into_iter().partition(|&csn| cookie.covers(csn));
            repaired.extend(self.await_writes(&early.into())?);
            // A purge yields to that of a later delete, whenever that purge was written.
            let rank = |&csn: &Csn| purged.as_ref().filter(|fact| fact.csn == csn).map_or(csn, |fact| fact.value);
            let Some(oldest) = covered.iter().map(rank).min() else { continue };
            if oldest >= self.latest_awaited() || covered.iter().any(|csn| csn.is_import()) {
                repaired.push(self.count_repair(uuid)?);
            } else {
                let key = Bytes::concat(&[DOUBT, &oldest.to_bytes(), uuid.as_bytes()]);
                self.out.put(Table::Meta, &key, &crate::encode(&covered));
            }
        }
        Ok(repaired)
    }

    /// Awaits these writes too, and none that the cookie now covers. Returns the repairs that this leaves in no doubt.
    pub(super) fn await_writes(&self, more: &Cookie) -> Result<Vec<Repaired>> {
        let before = self.latest_awaited();
        {
            let summary = &mut self.totals.borrow_mut().summary;
            summary.awaited.raise_all(more);
            summary.awaited = summary.awaited_at(&summary.cookie);
        }
        let latest = self.latest_awaited();
        if latest < before { self.settle_doubts(latest) } else { Ok(Vec::new()) }
    }

    fn latest_awaited(&self) -> Csn {
        self.totals.borrow().summary.awaited.iter().max().unwrap_or(Csn::ZERO)
    }

    fn settle_doubts(&self, from: Csn) -> Result<Vec<Repaired>> {
        let from = Bytes::concat(&[DOUBT, &from.to_bytes()]);
        let doubts: Vec<_> = self.rows.rows(Table::Meta, DOUBT, &from)?.collect::<Result<_>>()?;
        let mut repaired = Vec::new();
        for (key, csns) in doubts {
            self.out.delete(Table::Meta, &key);
            let uuid = Uuid::from_bytes(keys::array_at(&key, from.len())?);
            let Some(id) = self.id_of(uuid)? else { continue };
            for csn in crate::decode::<Vec<Csn>>(&csns, "a repair that is in doubt")? {
                // The change index has a row for as long as a fact with that CSN stands.
                if self.rows.get(Table::Changes, &keys::change(csn, id))?.is_some() {
                    repaired.push(self.count_repair(uuid)?);
                    break;
                }
            }
        }
        Ok(repaired)
    }

    fn count_repair(&self, uuid: Uuid) -> Result<Repaired> {
        self.totals.borrow_mut().repairs += 1;
        Ok(Repaired { uuid, dn: self.dn_of_uuid(uuid)? })
    }
}
