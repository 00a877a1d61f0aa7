//! The writer's turn.

use std::cell::RefCell;
use std::ops::Deref;

use replication::{Csn, Uuid};

use crate::keys::{self, Id, Mark};
use crate::layer::{Table, Writer};
use crate::stream::Events;
use crate::{Error, Result, Snapshot, Totals};

/// Reads like a [`Snapshot`] that includes its own changes. Once one of its methods has failed, the error must be
/// passed on, since only that undoes what the method had begun.
pub struct Transaction<'a> {
    snapshot: Snapshot<'a>,
    pub(crate) out: &'a Writer,
    pub(crate) totals: RefCell<Totals>,
    pub(crate) events: RefCell<Events>,
    now_unix_micros: u64,
}

impl<'a> Deref for Transaction<'a> {
    type Target = Snapshot<'a>;
    fn deref(&self) -> &Snapshot<'a> {
        &self.snapshot
    }
}

impl<'a> Transaction<'a> {
    pub(crate) fn run<T>(
        snapshot: Snapshot<'a>,
        out: &'a Writer,
        now_unix_micros: u64,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let before = snapshot.totals()?;
        let events = RefCell::new(Events::new(&before, now_unix_micros));
        let txn = Self { snapshot, out, totals: RefCell::new(before.clone()), events, now_unix_micros };
        let outcome = work(&txn)?;
        txn.write_stream(&before, now_unix_micros);
        let after = txn.totals.into_inner();
        if after != before {
            after.write(out);
        }
        Ok(outcome)
    }

    pub fn now_unix_seconds(&self) -> i64 {
        (self.now_unix_micros / 1_000_000).cast_signed()
    }

    /// The CSN of the last write that this node issued, in this transaction or before it.
    pub fn last_csn(&self) -> Csn {
        self.totals.borrow().summary.cookie.of(self.settings().server)
    }

    /// The CSN for one client write. The cookie covers it from the same commit on.
    pub(crate) fn issue_csn(&self) -> Csn {
        let mut totals = self.totals.borrow_mut();
        let csn = totals.clock.next(self.now_unix_micros, self.settings().server);
        totals.clock = csn;
        totals.summary.cookie.raise(csn);
        csn
    }

    /// Also for a record that has only been named so far, as a parent or a member. Says whether the id is new.
    pub(crate) fn id_for(&self, uuid: Uuid) -> Result<(Id, bool)> {
        if let Some(id) = self.id_of(uuid)? {
            return Ok((id, false));
        }
        let mut totals = self.totals.borrow_mut();
        let id = Some(totals.next_id()).filter(|&id| id < Id::MAX).ok_or(Error::OutOfIds)?;
        totals.ids_used += 1;
        self.out.put(Table::Uuids, &keys::uuid(uuid), &id.to_be_bytes());
        Ok((id, true))
    }

    pub(crate) fn mark(&self, mark: Mark, id: Id, marked: bool) {
        self.out.mark(Table::Marked, &mark.key(), id, marked);
    }
}
