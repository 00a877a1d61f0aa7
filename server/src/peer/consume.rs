//! Dials one peer, again and again, and stores what it sends.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use replication::Uuid;
use replication::link::{Batch, Consumer, Decoder, Epoch, LinkError, PeerState, Response, Step};
use tokio::time::{Instant, sleep_until, timeout};

use super::transport::{self, Outbox};
use super::{PeerError, until_shut_out};
use crate::clock;
use crate::config::PeerUrl;
use crate::node::{Node, PeerReport};
use crate::tls::{PeerChain, TlsError};

const REDIAL: Duration = Duration::from_millis(250);
/// A URL that led to this node may be a load balancer's, and lead to another next time.
const REDIAL_ITSELF: Duration = Duration::from_secs(5);
/// Changes that took more than this on the wire are stored off the reactor.
const SHORT_BYTES: usize = 16 << 10;
/// Repairs named in the log per batch. A node that lacked a whole import would otherwise flood it.
const LOGGED_REPAIRS: usize = 20;

struct Link {
    node: Arc<Node>,
    url: PeerUrl,
    consumer: Consumer,
    epoch: Epoch,
    report: Arc<Mutex<PeerReport>>,
}

pub(super) async fn consume(node: Arc<Node>, url: PeerUrl, report: Arc<Mutex<PeerReport>>) {
    let setup = node.setup();
    let consumer = Consumer::new(Uuid::new_v4().as_u64_pair().1, setup.identity(node.instance), setup.timing());
    let mut link = Link { node, url, consumer, epoch: Epoch::default(), report };
    let mut decoder = Decoder::default();
    loop {
        let dialled = Instant::now();
        let Err(error) = link.connect(&mut decoder).await;
        link.close();
        let text = error.to_string();
        let itself = matches!(error, PeerError::Itself);
        if link.report.lock().error.replace(text.clone()).as_ref() != Some(&text) && !itself {
            tracing::warn!("no link to {}: {text}", link.url);
        }
        sleep_until(dialled + if itself { REDIAL_ITSELF } else { REDIAL }).await;
    }
}

impl Link {
    async fn connect(&mut self, decoder: &mut Decoder) -> Result<std::convert::Infallible, PeerError> {
        let setup = self.node.setup();
        let (tls, timing) = (setup.tls.as_ref().ok_or(TlsError::NoCluster)?, setup.timing());
        let stream =
            timeout(timing.timeout, tls.dial(&self.url)).await.map_err(|_| LinkError::Silent(timing.timeout))??;
        let node = self.node.clone();
        let mut shut_out = std::pin::pin!(until_shut_out(&node, PeerChain::of(stream.get_ref().1)));
        let (mut inbox, outbox) = transport::open(stream, timing, decoder);
        let greeting;
        (self.epoch, greeting) = self.consumer.connected(&mut self.node.peers.neighbours.lock());
        outbox.send(&[greeting]).await?;

        let (mut commits, mut unstored_bytes) = (self.node.commits(), 0);
        loop {
            // Until then, what arrives over other links can change this one's state.
            let settled =
                self.consumer.status().state == PeerState::Live && self.consumer.status().behind_since.is_none();
            tokio::select! {
                biased;
                error = &mut shut_out => return Err(error),
                received = inbox.receive() => {
                    let (bytes, responses) = received?;
                    self.report.lock().received_bytes += bytes as u64;
                    unstored_bytes += bytes;
                    if responses.is_empty() {
                        continue;
                    }
                    self.store(responses, std::mem::take(&mut unstored_bytes)).await?;
                }
                _ = commits.changed(), if !settled => {}
            }
            commits.mark_unchanged();
            self.advance(&outbox).await?;
        }
    }

    async fn store(&mut self, responses: Vec<Response>, bytes: usize) -> Result<(), PeerError> {
        let mut batches: Vec<Batch> = Vec::new();
        for response in responses {
            let itself = matches!(&response, Response::Hello(peer) if peer.instance == self.node.instance);
            batches.extend(self.consumer.receive(self.epoch, response, self.node.uptime(), clock::unix_millis())?);
            if itself {
                return Err(PeerError::Itself);
            }
        }
        if batches.is_empty() {
            return Ok(());
        }
        let setup = self.node.setup();
        let long = bytes > SHORT_BYTES
            || batches.iter().flat_map(Batch::changes).any(|change| setup.store.may_reach_far(&change.record));
        let work = |txn: &storage::Transaction<'_>| {
            batches.into_iter().map(|batch| txn.receive(batch)).collect::<Result<Vec<_>, _>>()
        };
        let repaired = if long { self.node.write_long(work).await } else { self.node.write(work).await }?;
        let mut repaired = repaired.into_iter().flatten();
        for record in repaired.by_ref().take(LOGGED_REPAIRS) {
            tracing::warn!("repaired {:?} ({})", record.dn.unwrap_or_default(), record.uuid);
        }
        if let more @ 1.. = repaired.count() {
            tracing::warn!("repaired {more} more entries");
        }
        Ok(())
    }

    async fn advance(&mut self, outbox: &Outbox) -> Result<(), PeerError> {
        loop {
            let step = self.consumer.poll(
                &self.node.store.snapshot()?,
                &mut self.node.peers.neighbours.lock(),
                self.node.uptime(),
            )?;
            match step {
                Step::Close(error) => return Err(error.into()),
                Step::AwaitCopy => {
                    tracing::info!("this node is empty and {} has data: making a first copy", self.url);
                    let work = |txn: &storage::Transaction<'_>| {
                        txn.await_copy();
                        Ok(())
                    };
                    self.node.write(work).await?;
                }
                Step::Send(requests) => {
                    self.publish();
                    return outbox.send(&requests).await;
                }
            }
        }
    }

    fn close(&mut self) {
        self.consumer.closed(self.epoch, &mut self.node.peers.neighbours.lock());
        self.consumer.unreachable();
        self.publish();
    }

    fn publish(&self) {
        let (status, mut report) = (self.consumer.status(), self.report.lock());
        if status.state == PeerState::Live && report.status.state != PeerState::Live {
            tracing::info!("the link to {} is live", self.url);
        }
        if matches!(status.state, PeerState::Refreshing | PeerState::Live) && self.node.store.health().is_ok() {
            report.error = None;
        }
        report.status.clone_from(status);
    }
}

/// A peer that a reload has removed must not go on counting as heard, or as the source of a first copy.
impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}
