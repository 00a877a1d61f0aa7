//! One client's connection.
//!
//! One task reads requests, answers the quick ones on the spot, and sends all that it has with one write. Long searches
//! take turns with new requests, and advance only while the client keeps up. Writes and slow hashes run as tasks of
//! their own. Input, output and the number of operations in flight are all bounded, and so is
//! the time for which a client can keep its session waiting.

mod arrival;
mod flight;
mod meter;
mod requests;
mod watchdog;
mod wire;

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::timeout;

use self::arrival::Arrival;
use self::flight::Flight;
use self::meter::Meter;
use self::requests::Intake;
use self::watchdog::{Wait, Watchdog};
pub use self::wire::Stream;
use self::wire::Wire;
use crate::node::{Node, Pass, Refusal};
use crate::operation::{Channel, Client, Credential, Failure, SLICE_BYTES};
use crate::origin::Origin;
use crate::protocol::{Request, ResultCode, response};
use crate::tls::Tls;

/// How long a connection that is ending waits for a client that does not read.
const FAREWELL: Duration = Duration::from_secs(3);
const LINGER: Duration = Duration::from_millis(500);

struct Session {
    node: Arc<Node>,
    origin: Origin,
    wire: Wire,
    arrival: Arrival,
    client: Client,
    flight: Flight,
    meter: Meter,
    watchdog: Watchdog,
    /// A bind or StartTLS that waits for the operations before it. Nothing behind it is read meanwhile.
    held: Option<Box<Request>>,
}

/// Why a session takes no more requests.
enum End {
    /// The client has unbound, and expects nothing more.
    Unbind,
    /// It has sent its last request, but may still be reading.
    NoMoreInput,
    Broken(io::Error),
    /// The cause, for a notice of disconnection.
    BadMessage(String),
    /// The same, for a client that has kept the session waiting.
    Overdue(String),
    /// The memory budget has no room for its next message.
    OverBudget(Failure),
    Refused(Refusal),
    Stopping,
    StartTls(Tls),
}

/// Returns once the connection is closed and its writes have ended.
pub async fn serve(node: Arc<Node>, stream: Stream, origin: Origin, pass: Pass) {
    // It is polled once, and that poll must not be turned away because the task has used up its budget.
    let mut stopping = pin!(tokio::task::unconstrained(node.stopping()));
    let client = Client::new(node.clone(), channel(&node, &stream, origin));
    let (wire, flight) = (Wire::new(stream), Flight::default());
    let (_open, meter) = (node.metrics.count_connection(), Meter::new(node.clone(), origin));
    let watchdog = Watchdog::new(&node.setup().config.connections);
    let (arrival, held) = Default::default();
    let mut session = Session { node: node.clone(), origin, wire, arrival, client, flight, meter, watchdog, held };
    if let Some(refusal) = pass.refusal {
        return Box::pin(session.close(End::Refused(refusal))).await;
    }
    loop {
        // The rare paths are boxed, or their futures would set the size of every connection's task.
        match session.run(stopping.as_mut()).await {
            End::StartTls(tls) => match Box::pin(session.secure(tls)).await {
                Some(secured) => session = secured,
                None => return,
            },
            end => return Box::pin(session.close(end)).await,
        }
    }
}

impl Session {
    async fn run(&mut self, mut stopping: Pin<&mut impl Future>) -> End {
        // A stop wakes this task from now on. Polling for it takes a lock that all connections share.
        if poll_fn(|cx| Poll::Ready(stopping.as_mut().poll(cx).is_ready())).await {
            return End::Stopping;
        }
        let mut intake = Intake::NeedsInput;
        loop {
            let waited = poll_fn(|cx| match self.node.is_stopping() {
                true => Poll::Ready(Err(End::Stopping)),
                false => self.poll_work(cx, intake),
            });
            let taken = match waited.await {
                Ok(()) => self.take_requests().await,
                Err(end) => Err(end),
            };
            intake = match taken {
                Ok(intake) => intake,
                Err(end) => return end,
            };
            if self.advance_search() || intake == Intake::HasMore {
                if let Err(end) = self.make_way().await {
                    return end;
                }
                // That slice may have ended the search that a request was waiting for.
                if intake == Intake::NeedsTurn {
                    intake = Intake::HasMore;
                }
            }
        }
    }

    /// Sends what it can, and is ready once there may be something to do.
    fn poll_work(&mut self, cx: &mut Context<'_>, intake: Intake) -> Poll<Result<(), End>> {
        let mark = self.wire.output.len();
        let mut has_work = self.flight.collect(cx, &mut self.wire.output).map_err(|error| End::Broken(error.into()))?;
        self.meter.see_replies(&self.wire.output[mark..]);
        let _ = self.wire.poll_send(cx).map_err(End::Broken)?;
        has_work |= match intake {
            Intake::NeedsInput => match self.wire.poll_read(cx) {
                Poll::Ready(Ok(0)) => return Poll::Ready(Err(End::NoMoreInput)),
                read => read.map_err(End::Broken)?.is_ready(),
            },
            Intake::HasMore => true,
            Intake::NeedsRoom => self.has_room(),
            Intake::NeedsTurn => false,
        };
        if has_work || self.can_search() {
            return Poll::Ready(Ok(()));
        }
        self.wire.shrink();
        let wait = self.wait(intake);
        self.watchdog.poll(cx, &self.node, wait).map(|cause| Err(End::Overdue(cause)))
    }

    fn wait(&self, intake: Intake) -> Wait {
        let (messages, sent_bytes) = (self.wire.messages_taken, self.wire.total_sent_bytes);
        if self.wire.is_sending() {
            Wait::Reader { sent_bytes }
        } else if intake == Intake::NeedsInput && !self.wire.unread().is_empty() {
            Wait::RestOfMessage { messages }
        } else if self.flight.is_empty() {
            Wait::Request { messages, sent_bytes }
        } else {
            Wait::Operation
        }
    }

    fn can_search(&self) -> bool {
        self.flight.has_searches() && self.wire.unsent_bytes() < SLICE_BYTES / 2
    }

    /// There is room for requests long after there is none for searches, so that an abandon gets through.
    fn has_room(&self) -> bool {
        self.wire.unsent_bytes() < 4 * SLICE_BYTES
    }

    fn advance_search(&mut self) -> bool {
        let can_search = self.can_search();
        if can_search {
            let mark = self.wire.output.len();
            self.flight.resume_search(&mut self.client, &mut self.wire.output);
            self.meter.see_replies(&self.wire.output[mark..]);
        }
        can_search
    }

    /// Sends what the socket takes at once, then lets other connections run.
    async fn make_way(&mut self) -> Result<(), End> {
        let _ = poll_fn(|cx| Poll::Ready(self.wire.poll_send(cx))).await.map_err(End::Broken)?;
        tokio::task::yield_now().await;
        Ok(())
    }

    /// The input buffer is left behind, so that nothing sent in clear is read as if it had come through TLS.
    async fn secure(mut self, tls: Tls) -> Option<Self> {
        let handshake_time = self.node.setup().config.limits.handshake_time;
        timeout(handshake_time, self.wire.send()).await.ok()?.ok()?;
        let Stream::Plain(socket) = self.wire.stream else { return None };
        let secured = timeout(handshake_time, tls.start_tls(socket)).await.ok()?;
        let secured = secured.inspect_err(|error| tracing::info!("StartTLS from {} failed: {error}", self.origin));
        let stream = Stream::Tls(Box::new(secured.ok()?));
        self.client.channel = channel(&self.node, &stream, self.origin);
        self.wire = Wire::new(stream);
        Some(self)
    }

    async fn close(mut self, end: End) {
        let notice = match &end {
            End::BadMessage(cause) => {
                tracing::info!("closing the connection from {}: {cause}", self.origin);
                self.flight.stop_searches();
                Some((ResultCode::PROTOCOL_ERROR, cause.clone()))
            }
            End::Overdue(cause) => {
                tracing::debug!("closing the connection from {}: {cause}", self.origin);
                self.flight.stop_searches();
                Some((ResultCode::ADMIN_LIMIT_EXCEEDED, cause.clone()))
            }
            End::OverBudget(failure) => {
                tracing::info!("closing the connection from {}: {failure}", self.origin);
                self.flight.stop_searches();
                Some((failure.outcome().code, failure.to_string()))
            }
            End::Refused(refusal) => Some((ResultCode::BUSY, refusal.to_string())),
            End::Stopping => Some((ResultCode::UNAVAILABLE, "the server is stopping; connect to another node".into())),
            End::Broken(error) => {
                tracing::debug!("the connection from {} broke: {error}", self.origin);
                return self.flight.settle().await;
            }
            End::Unbind => {
                self.flight.stop_searches();
                None
            }
            End::NoMoreInput | End::StartTls(_) => None,
        };
        let (mark, text) = (self.wire.output.len(), "the connection is closing; resume from the last cookie");
        self.flight.end_persistent(|| Failure::new(ResultCode::UNAVAILABLE, text), &mut self.wire.output);
        self.meter.see_replies(&self.wire.output[mark..]);
        // Whatever has not ended by then goes unanswered.
        let _ = timeout(FAREWELL, self.finish()).await;
        if let Some((code, text)) = notice {
            response::notice_of_disconnection(&mut self.wire.output, code, &text);
        }
        if let Ok(Ok(())) = timeout(FAREWELL, self.wire.close()).await
            && matches!(end, End::BadMessage(_) | End::Overdue(_) | End::OverBudget(_) | End::Refused(_))
        {
            let _ = timeout(LINGER, self.wire.discard_input()).await;
        }
        self.flight.settle().await;
    }

    /// Answers what is in flight.
    async fn finish(&mut self) -> Result<(), End> {
        while !self.flight.is_empty() {
            poll_fn(|cx| self.poll_work(cx, Intake::NeedsTurn)).await?;
            if self.advance_search() {
                self.make_way().await?;
            }
        }
        Ok(())
    }
}

fn channel(node: &Node, stream: &Stream, origin: Origin) -> Channel {
    let credential = match (stream, origin) {
        (Stream::Tls(tls), _) => {
            let chain = tls.get_ref().1.peer_certificates();
            chain.and_then(|chain| node.setup().tls.as_ref()?.client_subject(chain)).map(Credential::Subject)
        }
        (_, Origin::Unix { uid }) => Some(Credential::Unix { uid }),
        _ => None,
    };
    Channel {
        is_private: !matches!(stream, Stream::Plain(_)),
        is_loopback: matches!(origin, Origin::Tcp(address) if address.ip().to_canonical().is_loopback()),
        address: match origin {
            Origin::Tcp(address) => Some(address.ip().to_canonical()),
            Origin::Unix { .. } => None,
        },
        credential,
    }
}
