//! The sockets of the links between nodes. What travels on them is decided in [`replication::link`].

mod consume;
mod provide;
pub mod survey;
mod transport;

use std::sync::Arc;
use std::time::Duration;

pub use provide::provide;
use replication::link::LinkError;
use tokio::time::timeout;

use crate::node::Node;
use crate::task::keep_running;
use crate::tls::{PeerChain, TlsError};

/// Timers do not follow a step of the wall clock, which certificates go by.
const RECHECK: Duration = Duration::from_secs(60 * 60);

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

/// Dials the peers of the node's current settings, and drops any others.
pub fn follow_setup(node: &Arc<Node>) {
    let setup = node.setup();
    let urls = setup.config.replication.as_ref().map_or(&[][..], |replication| &replication.peers);
    node.peers.keep(urls, |url, report| {
        let (name, node) = (format!("the link to {url}"), node.clone());
        tokio::spawn(keep_running(name, move || consume::consume(node.clone(), url.clone(), report.clone())))
    });
}

/// Resolves once a peer would no longer be admitted: its certificate has run out, or a reload has revoked it or dropped
/// its CA. TLS itself looks only at the handshake.
async fn until_shut_out(node: &Node, chain: PeerChain) -> PeerError {
    let mut setups = node.setups();
    loop {
        // Taken first, so that the certificate cannot end unseen between this and the check.
        let time_left = chain.time_left().min(RECHECK);
        // Checked at once too, since a reload may have come during the handshake.
        let setup = setups.borrow_and_update().clone();
        if let Err(error) = setup.tls.as_ref().map_or(Err(TlsError::NoCluster), |tls| tls.still_admits(&chain)) {
            return error.into();
        }
        drop(setup);
        if let Ok(Err(_)) = timeout(time_left, setups.changed()).await {
            return PeerError::Closed;
        }
    }
}
