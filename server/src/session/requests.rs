//! Takes requests off the input, and carries out those that concern the connection itself.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::{End, Session, Stream};
use crate::audit::Trail;
use crate::operation::{Client, Failure, Result};
use crate::protocol::outline::{self, Reply};
use crate::protocol::{
    DecodeError, Frame, MessageId, Operation, Outcome, Request, ResponseKind, ResultCode, decode, extended, frame, oid,
    response,
};
use crate::setup::Setup;
use crate::tls::Tls;

/// After so many requests, other connections get a turn.
const BATCH: usize = 32;
/// A longer message is decoded while another thread serves the other connections.
const LONG_BYTES: usize = 1 << 20;

/// What must happen before another request can be taken.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Intake {
    NeedsInput,
    /// The client must read some of its replies.
    NeedsRoom,
    /// An operation in flight must end.
    NeedsTurn,
    HasMore,
}

impl Session {
    pub(super) async fn take_requests(&mut self) -> std::result::Result<Intake, End> {
        let setup = self.node.setup();
        let limits = &setup.config.limits;
        for _ in 0..BATCH {
            if !self.flight.is_empty() && (self.held.is_some() || self.flight.is_full(limits)) {
                return Ok(Intake::NeedsTurn);
            }
            if !self.has_room() {
                return Ok(Intake::NeedsRoom);
            }
            let mark = self.wire.output.len();
            let (request, bytes) = match self.held.take() {
                Some(request) => (*request, 0),
                None => {
                    let bytes = match self.next_frame(&setup)? {
                        ControlFlow::Continue(bytes) => bytes,
                        ControlFlow::Break(intake) => return Ok(intake),
                    };
                    self.meter.see_request(&self.wire.unread()[..bytes], self.client.dn());
                    let Some(request) = self.decode(bytes, limits.filter_terms)? else {
                        self.arrival.end();
                        self.meter.see_replies(&self.wire.output[mark..]);
                        continue;
                    };
                    (request, bytes)
                }
            };
            let is_start_tls = matches!(&request.operation, Operation::Extended(it) if it.oid == oid::START_TLS);
            match &request.operation {
                // RFC 4511 section 4.2.1.
                operation if !self.flight.is_empty() && (is_start_tls || matches!(operation, Operation::Bind(_))) => {
                    let text = "a bind or StartTLS ends a persistent search; start it again";
                    self.flight.end_persistent(|| Failure::new(ResultCode::CANCELED, text), &mut self.wire.output);
                    self.held = Some(Box::new(request));
                }
                Operation::Bind(_) => self.bind(&setup, &request).await,
                Operation::Unbind => return Err(End::Unbind),
                // A write cannot be taken back, so it is answered all the same.
                Operation::Abandon(id) => {
                    if Client::check_controls(&setup, &request).is_ok() && self.flight.stop_search(*id) {
                        self.meter.see_abandoned_search(*id);
                    }
                }
                Operation::Extended(it) if is_start_tls => {
                    let allowed = Client::check_controls(&setup, &request);
                    let tls = allowed.and_then(|()| self.start_tls(&setup, it.value.is_some()));
                    self.answer(request.id, &tls, Some(oid::START_TLS));
                    if let Ok(tls) = tls {
                        self.meter.see_replies(&self.wire.output[mark..]);
                        self.arrival.end();
                        return Err(End::StartTls(tls));
                    }
                }
                Operation::Extended(it) if it.oid == oid::CANCEL => {
                    let allowed = Client::check_controls(&setup, &request);
                    let canceled = allowed.and_then(|()| self.cancel(request.id, it.value.as_deref()));
                    self.answer(request.id, &canceled, None);
                }
                _ => self.start(&setup, request, bytes),
            }
            if self.held.is_none() {
                self.arrival.end();
            }
            self.meter.see_replies(&self.wire.output[mark..]);
        }
        Ok(Intake::HasMore)
    }

    /// The length of the next message, once all of it is here and the budget covers it.
    fn next_frame(&mut self, setup: &Setup) -> std::result::Result<ControlFlow<Intake, usize>, End> {
        let (max_bytes, mend) = match self.client.is_bound() {
            true => (setup.config.limits.message_bytes, "split it, or raise `limits.message_size`"),
            false => (setup.config.limits.message_bytes_before_bind, "bind first"),
        };
        let (bytes, next) = match frame(self.wire.unread(), max_bytes) {
            Frame::Whole(bytes) => (bytes, ControlFlow::Continue(bytes)),
            Frame::Incomplete { total_bytes } => (total_bytes, ControlFlow::Break(Intake::NeedsInput)),
            Frame::Malformed(cause) => return Err(End::BadMessage(cause.into())),
            Frame::TooLarge { total_bytes } => {
                return Err(End::BadMessage(format!(
                    "a message of {total_bytes} bytes is over the limit of {max_bytes}; {mend}"
                )));
            }
        };
        match self.arrival.cover(&self.client, self.wire.unread(), bytes) {
            Ok(()) => Ok(next),
            Err(_) if self.flight.will_shrink() => Ok(ControlFlow::Break(Intake::NeedsTurn)),
            Err(failure) => Err(End::OverBudget(failure)),
        }
    }

    /// `None` for a request that is refused on sight.
    fn decode(&mut self, bytes: usize, max_filter_terms: usize) -> std::result::Result<Option<Request>, End> {
        let decoded = sized(bytes, || decode(&self.wire.unread()[..bytes], max_filter_terms));
        self.wire.consume(bytes);
        match decoded {
            Ok(request) => Ok(Some(request)),
            Err(DecodeError::Disconnect(fault)) => Err(End::BadMessage(fault.to_string())),
            Err(DecodeError::Answer { id, kind, fault }) => {
                if kind == ResponseKind::Bind {
                    self.client.forget();
                }
                Failure::from(fault).write(&mut self.wire.output, id, kind);
                Ok(None)
            }
        }
    }

    async fn bind(&mut self, setup: &Arc<Setup>, request: &Request) {
        let (mark, trail) = (self.wire.output.len(), self.trail(setup, request));
        self.client.bind(setup, request, &mut self.wire.output).await;
        self.audit_failure(trail, mark);
    }

    fn start(&mut self, setup: &Arc<Setup>, request: Request, bytes: usize) {
        let (id, mark, trail) = (request.id, self.wire.output.len(), self.trail(setup, &request));
        let started = sized(bytes, || self.client.start(setup, request, bytes, trail.clone(), &mut self.wire.output));
        let started = match self.arrival.end() {
            Some(lease) => started.holding(lease),
            None => started,
        };
        self.flight.add(id, bytes, started);
        self.audit_failure(trail, mark);
    }

    #[inline]
    fn trail(&self, setup: &Setup, request: &Request) -> Option<Trail> {
        Trail::begin(&self.node.audit, &setup.store.schema, self.origin, self.client.dn(), &request.operation)
    }

    /// Goes by the reply behind `mark`, so that no refusal is missed. A write that was not refused ends its own trail.
    #[inline]
    fn audit_failure(&self, trail: Option<Trail>, mark: usize) {
        if let Some(trail) = trail
            && let Some((_, Reply::Result(_, code))) = outline::replies(&self.wire.output[mark..]).next()
            && ![ResultCode::SUCCESS, ResultCode::SASL_BIND_IN_PROGRESS].contains(&code)
        {
            trail.end(code);
        }
    }

    fn start_tls(&self, setup: &Setup, has_value: bool) -> Result<Tls> {
        let (code, text) = match (&self.wire.stream, &setup.tls) {
            _ if has_value => (ResultCode::PROTOCOL_ERROR, "StartTLS takes no value; leave it out"),
            (Stream::Plain(_), Some(tls)) => return Ok(tls.clone()),
            (Stream::Plain(_), None) => (ResultCode::PROTOCOL_ERROR, "this node has no TLS; add [tls] to its config"),
            _ => (ResultCode::OPERATIONS_ERROR, "this connection is already private; leave StartTLS out"),
        };
        Err(Failure::new(code, text))
    }

    /// RFC 3909.
    fn cancel(&mut self, own_id: MessageId, value: Option<&[u8]>) -> Result<()> {
        let id = extended::cancel(value)?;
        if self.flight.stop_search(id) {
            Failure::new(ResultCode::CANCELED, "").write(&mut self.wire.output, id, ResponseKind::Search);
            Ok(())
        } else if id == own_id || self.flight.has_task(id) {
            Err(Failure::new(ResultCode::CANNOT_CANCEL, "only a search can be canceled; wait for the result"))
        } else {
            Err(Failure::new(ResultCode::NO_SUCH_OPERATION, "no operation with this message ID is running"))
        }
    }

    fn answer<T>(&mut self, id: MessageId, result: &Result<T>, name: Option<&str>) {
        let outcome = result.as_ref().map_or_else(Failure::outcome, |_| Outcome::SUCCESS);
        response::extended(&mut self.wire.output, id, &outcome, name, None);
    }
}

#[inline]
pub(super) fn sized<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > LONG_BYTES { tokio::task::block_in_place(work) } else { work() }
}
