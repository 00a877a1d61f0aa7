//! Serves a peer that has dialled this node.

use std::net::SocketAddr;
use std::sync::Arc;

use replication::link::{Decoder, Identity, LinkError, Provider, Request};
use tokio::io::AsyncRead;
use tokio::net::TcpStream;
use tokio::task::block_in_place;
use tokio::time::sleep;
use tokio_rustls::server::TlsStream;

use super::transport::{self, Inbox, Outbox};
use super::{PeerError, until_shut_out};
use crate::clock;
use crate::node::Node;
use crate::tls::PeerChain;

/// The peer must have proved its certificate.
pub async fn provide(node: Arc<Node>, stream: TlsStream<TcpStream>, from: SocketAddr) {
    let chain = PeerChain::of(stream.get_ref().1);
    let mut decoder = Decoder::default();
    let (mut inbox, outbox) = transport::open(stream, node.setup().timing(), &mut decoder);
    let (identity, mut setups) = (node.setup().identity(node.instance), node.setups());
    let outcome = tokio::select! {
        biased;
        error = until_shut_out(&node, chain) => return tracing::warn!("ended the link from {from}: {error}"),
        () = node.stopping() => Ok(()),
        // The peer learns of a new schema by dialling again.
        () = async { drop(setups.wait_for(|new| new.identity(node.instance) != identity).await) } => Ok(()),
        outcome = serve(&node, identity.clone(), &mut inbox, &outbox) => outcome,
    };
    match outcome {
        Ok(()) => {}
        Err(error @ (PeerError::Closed | PeerError::Tls(_) | PeerError::Link(LinkError::Silent(_)))) => {
            tracing::debug!("the peer at {from} has gone: {error}");
        }
        Err(error) => node.gate.complain(from.ip(), &error),
    }
}

async fn serve<S: AsyncRead>(
    node: &Node,
    me: Identity,
    inbox: &mut Inbox<'_, S>,
    outbox: &Outbox,
) -> Result<(), PeerError> {
    let (mut provider, greeting) = Provider::new(me, node.setup().timing());
    outbox.send(&[greeting]).await?;
    let (mut commits, mut may_have_more) = (node.commits(), false);
    // The node's count of long writes when there was last nothing to send. While it stands, only small changes are due.
    let mut idle_at = None;
    let mut counted = None;
    loop {
        let heartbeat = provider.deadline().map(|deadline| deadline.saturating_sub(node.uptime()));
        tokio::select! {
            biased;
            received = inbox.receive::<Request>() => {
                for request in received?.1 {
                    idle_at = idle_at.filter(|_| matches!(request, Request::Pull { .. }));
                    let is_other_node = matches!(&request, Request::Hello(peer) if peer.instance != node.instance);
                    provider.receive(request)?;
                    if is_other_node {
                        counted.get_or_insert_with(|| node.peers.count_consumer());
                    }
                }
                may_have_more = true;
            }
            room = outbox.room(), if may_have_more => {
                commits.mark_unchanged();
                let mut poll = || provider.poll(&node.store.snapshot()?, node.uptime(), clock::unix_millis());
                let long_writes = Some(node.long_writes());
                let response = if idle_at == long_writes { poll() } else { block_in_place(poll) }?;
                may_have_more = response.is_some();
                if may_have_more {
                    room?.send(transport::encode(response.as_slice(), inbox.offer()));
                } else {
                    idle_at = long_writes;
                }
            }
            _ = commits.changed(), if !may_have_more => may_have_more = true,
            () = sleep(heartbeat.unwrap_or_default()), if !may_have_more && heartbeat.is_some() => may_have_more = true,
        }
    }
}
