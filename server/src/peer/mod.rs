//! The sockets of the links between nodes. What travels on them is decided in [`replication::link`].

mod consume;
mod provide;
pub mod survey;
mod transport;

use std::sync::Arc;

pub use provide::provide;
use replication::link::LinkError;

use crate::node::Node;
use crate::tls::{PeerChain, TlsError};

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
    node.peers.keep(urls, |url, report| tokio::spawn(consume::consume(node.clone(), url, report)));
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
