//! `[follow]`: copies an RFC 4533 provider, live. Nothing is ever written to it.

mod link;
mod refresh;
mod step;
mod sync;

use std::sync::Arc;
use std::time::Duration;

use replication::link::PeerState;
use tokio::time::sleep;

use self::link::Link;
use crate::client::ClientError;
use crate::node::Node;
use crate::setup::{Follow, Setup};

const FIRST_REDIAL: Duration = Duration::from_millis(250);
/// A wrong password must not be tried so often that it floods the provider's log.
const LAST_REDIAL: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
enum FollowError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Store(#[from] storage::Error),
    #[error("cannot keep the refresh in a temporary file ({0}); free some space in `data_dir`")]
    Spool(#[from] std::io::Error),
    #[error("{0}, so all entries are read again")]
    Reload(&'static str),
    #[error("the provider shows no entry at all, so nothing is deleted here; check `follow.url`, and its access rules")]
    Emptied,
    #[error("the provider has over {} entries; load them with `dirmesh import`", refresh::MAX_ENTRIES)]
    TooMany,
}

async fn keep_up(follow: &Follow, node: &Node, setup: &Setup) {
    let (mut link, mut pause) = (Link { node, setup, follow, must_reload: false, has_refreshed: false }, FIRST_REDIAL);
    loop {
        let Err(error) = link.connect().await;
        link.must_reload |= matches!(error, FollowError::Reload(_));
        follow.update(|report| {
            if std::mem::replace(&mut report.state, PeerState::Down) == PeerState::Live {
                (report.disconnects, pause) = (report.disconnects + 1, FIRST_REDIAL);
            }
            let text = error.to_string();
            if report.error.replace(text.clone()).as_ref() != Some(&text) {
                tracing::warn!("no link to the provider {}: {text}", follow.remote.url);
            }
        });
        sleep(pause).await;
        pause = LAST_REDIAL.min(pause * 2);
    }
}

/// Makes an empty node that follows a provider answer `unavailable`, or ends that if it no longer does.
pub async fn prepare(node: &Node) {
    let follows = node.setup().follow.is_some();
    if let Err(error) = node.write(|txn| if follows { txn.begin_following() } else { txn.stop_withholding() }).await {
        tracing::warn!("cannot record whether this node awaits a provider: {error}");
    }
}

/// Follows whichever provider the node's settings name, until the node stops.
pub async fn run(node: Arc<Node>) {
    let mut setups = node.setups();
    loop {
        let setup = setups.borrow_and_update().clone();
        let is_other =
            |new: &Arc<Setup>| new.follow.as_ref().map(Arc::as_ptr) != setup.follow.as_ref().map(Arc::as_ptr);
        let work = async {
            prepare(&node).await;
            match &setup.follow {
                Some(follow) => keep_up(follow, &node, &setup).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = node.stopping() => return,
            () = async { drop(setups.wait_for(is_other).await) } => {}
            () = work => {}
        }
    }
}
