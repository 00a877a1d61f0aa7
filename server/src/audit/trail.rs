//! Follows one request to its result, gathering what its line will say.

use std::sync::Arc;

use parking_lot::Mutex;
use replication::Csn;
use schema::{Dn, Schema};

use super::Log;
use super::event::{Event, shown_dn};
use crate::origin::Origin;
use crate::protocol::{Operation, ResultCode};

/// Its clones share one line, which the first to [end](Trail::end) writes. One that none ends is never written, as for
/// the updates of a transaction that is given up.
#[derive(Clone)]
pub struct Trail(Arc<(Arc<Log>, Mutex<Option<Event>>)>);

impl Trail {
    /// `None` unless the log is on, and the operation a write or a bind. `by` is the DN that the connection is bound as.
    #[inline]
    pub fn begin(log: &Arc<Log>, schema: &Schema, origin: Origin, by: &str, operation: &Operation) -> Option<Self> {
        if !log.is_on() {
            return None;
        }
        let mut event = Event::of(schema, operation)?;
        (event.client, event.by) = (origin.to_string(), by.to_owned());
        Some(Self(Arc::new((log.clone(), Mutex::new(Some(event))))))
    }

    /// Notes what the request need not spell out: its entry, and whom it acts for.
    pub fn resolve(&self, schema: &Schema, dn: &Dn, acting_as: &str) {
        self.amend(|event| {
            event.dn = event.dn.take().or_else(|| shown_dn(schema, dn.text().as_bytes()));
            event.acting_as = (acting_as != event.by).then(|| acting_as.to_owned());
        });
    }

    pub fn stamp(&self, csn: Csn) {
        self.amend(|event| event.csn = Some(csn.to_string()));
    }

    pub fn end(&self, result: ResultCode) {
        let (log, event) = &*self.0;
        if let Some(event) = event.lock().take() {
            log.append(event, result);
        }
    }

    fn amend(&self, change: impl FnOnce(&mut Event)) {
        self.0.1.lock().as_mut().map(change);
    }
}
