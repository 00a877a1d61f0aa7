//! Compares this node's data with each peer's as it is now, over connections of its own.
//!
//! Two digests that were read a moment apart differ whenever a write falls in between. So a difference counts as
//! divergence only if both nodes claim the same writes and neither changes for a while.

use std::sync::Arc;
use std::time::Duration;

use replication::link::{Decoder, Holding, Identity, LinkError, Request, Response, Summary};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::{PeerError, transport};
use crate::config::PeerUrl;
use crate::node::Node;
use crate::tls::TlsError;

/// How long a peer has to answer, and a write to arrive.
const PATIENCE: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_millis(200);
/// For how many samples nothing must change before a difference is divergence.
const QUIET_SAMPLES: usize = 5;

#[derive(Debug, Deserialize, Serialize)]
pub struct Finding {
    pub url: String,
    pub server_id: Option<u16>,
    pub verdict: Verdict,
    pub digest: Option<String>,
    pub error: Option<String>,
}

/// How a peer stands to this node.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Same,
    /// Each got what the other had, but newer writes kept the digests from being compared.
    InFlight,
    /// The peer lacks writes that this node has had for a while.
    Behind,
    Ahead,
    /// Each lacks writes of the other.
    Apart,
    Diverged,
    Copying,
    Unreachable,
}

impl Finding {
    fn unreachable(url: &PeerUrl, error: Option<String>) -> Self {
        Self { url: url.to_string(), server_id: None, verdict: Verdict::Unreachable, digest: None, error }
    }
}

/// This node's summary and the peer's, at about the same moment.
type Sample = [Summary; 2];

pub async fn survey(node: &Arc<Node>) -> Vec<Finding> {
    let urls = node.peers.reports().into_iter().map(|(url, _)| url);
    let tasks: Vec<_> = urls.map(|url| (url.clone(), tokio::spawn(examine(node.clone(), url)))).collect();
    let mut findings = Vec::new();
    for (url, task) in tasks {
        findings.extend(task.await.unwrap_or_else(|error| Some(Finding::unreachable(&url, Some(error.to_string())))));
    }
    findings
}

/// Gives nothing for a URL that leads to this node.
async fn examine(node: Arc<Node>, url: PeerUrl) -> Option<Finding> {
    let mut finding = Finding::unreachable(&url, None);
    let (deadline, mut samples) = (Instant::now() + PATIENCE, Vec::new());
    loop {
        let sampled = timeout(PATIENCE, sample(&node, &url)).await;
        match sampled.unwrap_or(Err(LinkError::Silent(PATIENCE).into())) {
            Ok((peer, sample)) => {
                (finding.server_id, finding.digest) = (Some(peer.server.0), Some(sample[1].digest.to_string()));
                samples.push(sample);
            }
            Err(PeerError::Itself) if samples.is_empty() => return None,
            // A load balancer's URL, which has led to another node before.
            Err(PeerError::Itself) => {}
            Err(error) => {
                return Some(Finding { verdict: Verdict::Unreachable, error: Some(error.to_string()), ..finding });
            }
        }
        finding.verdict = judge(&samples);
        if finding.verdict == Verdict::Same || Instant::now() >= deadline {
            return Some(finding);
        }
        sleep(INTERVAL).await;
    }
}

/// A provider answers a greeting with a heartbeat at once, made from a new snapshot.
async fn sample(node: &Node, url: &PeerUrl) -> Result<(Identity, Sample), PeerError> {
    let setup = node.setup();
    let stream = setup.tls.as_ref().ok_or(TlsError::NoCluster)?.dial(url).await?;
    let mut decoder = Decoder::default();
    let (mut inbox, outbox) = transport::open(stream, setup.timing(), &mut decoder);
    let (me, mut greeted) = (setup.identity(node.instance), None);
    outbox.send(&[Request::Hello(me.clone())]).await?;
    loop {
        for response in inbox.receive().await?.1 {
            match (response, greeted.take()) {
                (Response::Hello(peer), _) if peer.instance == node.instance => return Err(PeerError::Itself),
                (Response::Hello(peer), _) => greeted = Some(me.admit(&peer).map(|()| peer)?),
                (Response::Heartbeat { summary, .. }, Some(peer)) => {
                    return Ok((peer, [node.store.snapshot()?.totals()?.summary, summary]));
                }
                _ => return Err(LinkError::Malformed("a message out of turn").into()),
            }
        }
    }
}

fn judge(samples: &[Sample]) -> Verdict {
    let (Some(first), Some(last @ [ours, theirs])) = (samples.first(), samples.last()) else {
        return Verdict::Unreachable;
    };
    if last.iter().any(|summary| matches!(summary.holding, Holding::Copying { .. })) {
        return Verdict::Copying;
    }
    if ours.digest == theirs.digest {
        return Verdict::Same;
    }
    let quiet = samples.iter().rev().take(QUIET_SAMPLES).all(|sample| sample == last);
    match (theirs.cookie.covers_all(&first[0].cookie), ours.cookie.covers_all(&first[1].cookie)) {
        (true, true) if quiet && ours.cookie == theirs.cookie => Verdict::Diverged,
        (true, true) => Verdict::InFlight,
        (false, true) => Verdict::Behind,
        (true, false) => Verdict::Ahead,
        (false, false) => Verdict::Apart,
    }
}
