//! The sockets of the links between nodes. What travels on them is decided in [`replication::link`].

mod consume;
mod provide;
pub mod survey;
mod transport;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
pub use provide::provide;
use replication::link::{LinkError, Neighbours, PeerStatus};
use tokio::task::JoinHandle;

use crate::config::PeerUrl;
use crate::node::Node;
use crate::tls::{PeerChain, TlsError};

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

/// The peers that this node dials. Each has one task, which alone changes its state.
#[derive(Default)]
pub struct Peers {
    links: Mutex<BTreeMap<PeerUrl, Link>>,
    neighbours: Mutex<Neighbours>,
    last_complaint: Mutex<Option<Instant>>,
}

struct Link {
    task: JoinHandle<()>,
    report: Arc<Mutex<Report>>,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub status: PeerStatus,
    /// Why the last connection failed, until another is established.
    pub error: Option<String>,
    pub received_bytes: u64,
}

#[derive(Debug, thiserror::Error)]
enum PeerError {
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Store(#[from] storage::Error),
    #[error("the peer closed the connection; if this goes on, see its log")]
    Closed,
    #[error("the URL leads to this node itself")]
    Itself,
}

impl Peers {
    /// Dials the peers of the node's current settings, and drops any others.
    pub fn follow_setup(node: &Arc<Node>) {
        let setup = node.setup();
        let urls = setup.config.replication.as_ref().map_or(&[][..], |replication| &replication.peers);
        let mut links = node.peers.links.lock();
        links.retain(|url, _| urls.contains(url));
        for url in urls {
            links.entry(url.clone()).or_insert_with(|| {
                let report = Arc::<Mutex<Report>>::default();
                Link { task: tokio::spawn(consume::consume(node.clone(), url.clone(), report.clone())), report }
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

    pub fn reports(&self) -> Vec<(PeerUrl, Report)> {
        self.links.lock().iter().map(|(url, link)| (url.clone(), link.report.lock().clone())).collect()
    }
}

/// Resolves once the node's settings no longer admit a peer, as after a reload that revokes it or drops its CA.
async fn until_shut_out(node: &Node, chain: PeerChain) -> PeerError {
    let mut setups = node.setups();
    loop {
        // Checked at once too, since a reload may have come during the handshake.
        let setup = setups.borrow_and_update().clone();
        if let Err(error) = setup.tls.as_ref().map_or(Err(TlsError::NoCluster), |tls| tls.still_admits(&chain)) {
            return error.into();
        }
        drop(setup);
        if setups.changed().await.is_err() {
            return PeerError::Closed;
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}
