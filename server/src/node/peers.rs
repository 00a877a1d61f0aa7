//! How the links to a node's peers fare.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use replication::link::{Neighbours, PeerStatus};
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use crate::config::PeerUrl;

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

/// The peers that this node dials. Each has one task, which alone changes its state.
#[derive(Default)]
pub struct Peers {
    links: Mutex<BTreeMap<PeerUrl, Link>>,
    pub neighbours: Mutex<Neighbours>,
    last_complaint: Mutex<Option<Instant>>,
}

struct Link {
    _task: AbortOnDropHandle<()>,
    report: Arc<Mutex<PeerReport>>,
}

#[derive(Clone, Debug, Default)]
pub struct PeerReport {
    pub status: PeerStatus,
    /// Why the last connection failed, until another is established.
    pub error: Option<String>,
    pub received_bytes: u64,
}

impl Peers {
    /// Ends the links that `urls` does not list, and has `dial` start a task for each that is new.
    pub fn keep(&self, urls: &[PeerUrl], dial: impl Fn(PeerUrl, Arc<Mutex<PeerReport>>) -> JoinHandle<()>) {
        let mut links = self.links.lock();
        links.retain(|url, _| urls.contains(url));
        for url in urls {
            links.entry(url.clone()).or_insert_with(|| {
                let report = Arc::<Mutex<PeerReport>>::default();
                Link { _task: AbortOnDropHandle::new(dial(url.clone(), report.clone())), report }
            });
        }
    }

    /// Logs why a node that dialled this one was refused; seldom, since it redials several times a second.
    pub fn complain(&self, from: IpAddr, error: &impl Display) {
        let mut last = self.last_complaint.lock();
        if last.is_none_or(|last| last.elapsed() >= COMPLAINT_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!("refused a connection from {from}: {error}");
        }
    }

    pub fn drop_all(&self) {
        self.links.lock().clear();
    }

    pub fn reports(&self) -> Vec<(PeerUrl, PeerReport)> {
        self.links.lock().iter().map(|(url, link)| (url.clone(), link.report.lock().clone())).collect()
    }
}
