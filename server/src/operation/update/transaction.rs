//! Transactions (RFC 5805). Updates wait in memory, and take no lock, until the commit applies them as one write.

use storage::{Attribute, Modification};

use super::{Action, Update, Updates};
use crate::operation::budget::{Lease, VALUE_BYTES};
use crate::operation::{Client, Context, Failure, Result, Started};
use crate::protocol::extended::{EndTransaction, end_transaction_response};
use crate::protocol::{Outcome, ResultCode, response};
use crate::setup::Setup;

const MAX_UPDATES: usize = 10_000;

/// A connection has at most one.
pub(super) struct Open {
    identifier: Vec<u8>,
    updates: Vec<Update>,
    request_bytes: usize,
    held_bytes: usize,
    lease: Lease,
}

impl Client {
    pub(in crate::operation) fn start_transaction(
        &mut self,
        context: &Context<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Started> {
        context.identity.may_write_at_all()?;
        if self.updates.transaction.is_some() {
            return Err(Failure::unwilling("this connection already has a transaction; commit or abort it first"));
        }
        let (identifier, mut lease) = (context.id.to_string().into_bytes(), context.account.lease());
        lease.cover(size_of::<Open>())?;
        response::extended(out, context.id, &Outcome::SUCCESS, None, Some(&identifier));
        self.updates.transaction =
            Some(Box::new(Open { identifier, updates: Vec::new(), request_bytes: 0, held_bytes: 0, lease }));
        Ok(Started::Done)
    }

    pub(in crate::operation) fn end_transaction(
        &mut self,
        context: &Context<'_>,
        value: Option<&[u8]>,
        out: &mut Vec<u8>,
    ) -> Result<Started> {
        let (id, EndTransaction { commit, identifier }) = (context.id, EndTransaction::decode(value)?);
        let Open { updates, lease, .. } = *self.updates.take_transaction(&identifier)?;
        if !commit {
            response::extended(out, id, &Outcome::SUCCESS, None, None);
            return Ok(Started::Done);
        }
        let done = self.commit(updates);
        Ok(Started::Task(Box::pin(async move {
            let (result, mut out) = (done.await, Vec::new());
            drop(lease);
            let (outcome, value) = match &result {
                Ok(reads) => (Outcome::SUCCESS, end_transaction_response(None, reads)),
                Err(failure) => (failure.outcome(), end_transaction_response(failure.culprit(), &[])),
            };
            response::extended(&mut out, id, &outcome, None, value.as_deref());
            out
        })))
    }
}

impl Updates {
    /// A transaction that outgrows its bounds is dropped, so that no commit can apply just a part of it.
    pub(super) fn enqueue(&mut self, setup: &Setup, identifier: &[u8], update: Update) -> Result<()> {
        let mut open = self.take_transaction(identifier)?;
        open.request_bytes += update.request_bytes;
        if open.updates.len() == MAX_UPDATES || open.request_bytes > setup.config.limits.message_bytes {
            let text = format_args!(
                "the transaction is aborted, as it exceeds {MAX_UPDATES} updates or `limits.message_size`; split it"
            );
            return Err(Failure::new(ResultCode::ADMIN_LIMIT_EXCEEDED, text));
        }
        open.held_bytes += update.held_bytes();
        open.lease.cover(open.held_bytes)?;
        open.updates.push(update);
        self.transaction = Some(open);
        Ok(())
    }

    fn take_transaction(&mut self, identifier: &[u8]) -> Result<Box<Open>> {
        let open = self.transaction.take_if(|open| open.identifier == identifier);
        open.ok_or_else(|| Failure::unwilling("this connection has no such transaction; start one"))
    }
}

impl Update {
    /// What it takes while it waits. An empty value is two bytes of a request, but far more once decoded.
    fn held_bytes(&self) -> usize {
        let bytes = |attribute: &Attribute| size_of::<Modification>() + attribute.values.len() * VALUE_BYTES;
        let decoded_bytes = match &self.action {
            Action::Add(attributes) => attributes.iter().map(bytes).sum(),
            Action::Modify(changes) => changes.iter().map(|change| bytes(&change.attribute)).sum(),
            Action::SetPassword { .. } | Action::Rename { .. } | Action::Delete => 0,
        };
        size_of::<Self>() + 2 * self.request_bytes + decoded_bytes
    }
}
