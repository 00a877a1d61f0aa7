//! How the links to a node's peers fare.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use replication::link::{Neighbours, PeerStatus};
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use crate::config::PeerUrl;

/// The peers that this node dials. Each has one task, which alone changes its state.
#[derive(Default)]
pub struct Peers {
    links: Mutex<BTreeMap<PeerUrl, Link>>,
    pub neighbours: Mutex<Neighbours>,
    /// Each connection on which another node pulls holds a clone.
    consumers: Arc<()>,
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

    /// Counts a consumer until the result is dropped.
    pub fn count_consumer(&self) -> Arc<()> {
        self.consumers.clone()
    }

    pub fn consumers(&self) -> usize {
        Arc::strong_count(&self.consumers) - 1
    }

    pub fn drop_all(&self) {
        self.links.lock().clear();
    }

    pub fn reports(&self) -> Vec<(PeerUrl, PeerReport)> {
        self.links.lock().iter().map(|(url, link)| (url.clone(), link.report.lock().clone())).collect()
    }
}
