//! `[follow]`: copies an RFC 4533 provider, live. Nothing is ever written to it.

mod link;
mod refresh;
mod step;
mod sync;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use replication::link::PeerState;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use self::link::Link;
use crate::client::{ClientError, Remote};
use crate::config::{Config, ConfigError};
use crate::node::Node;
use crate::setup::Setup;

const FIRST_REDIAL: Duration = Duration::from_millis(250);
/// A wrong password must not be tried so often that it floods the provider's log.
const LAST_REDIAL: Duration = Duration::from_secs(5);

/// The provider that a config names, and how the link to it fares.
pub struct Follow {
    remote: Remote,
    report: Mutex<Report>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Report {
    pub url: String,
    pub state: PeerState,
    /// Live links that were lost.
    pub disconnects: u64,
    /// Entries that the provider has sent, changed or not.
    pub received: u64,
    /// Entries that went into the recycle bin because the provider no longer has them.
    pub deleted: u64,
    /// The first few entries that could not be stored, each with the cause.
    pub skipped: Vec<String>,
    /// Why the last connection failed, until another is live.
    pub error: Option<String>,
}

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

impl Follow {
    pub fn load(config: &Config) -> Result<Option<Arc<Self>>, ConfigError> {
        let Some(table) = &config.follow else { return Ok(None) };
        let fault = |cause: &str| config.error_at(table.url.span(), format_args!("[follow]: {cause}"));
        if config.replication.as_ref().is_some_and(|replication| replication.read_only) {
            return Err(fault("no peer takes changes from a read-only node; move this table to a writable one"));
        }
        let remote = Remote::new(table.url.get_ref(), &table.credentials(), config.folder());
        let remote = remote.map_err(|cause| fault(&cause))?;
        if remote.is_anonymous() {
            return Err(fault(
                "an anonymous client is not sent the passwords; set `bind_dn` and `password_file`, or `certificate` \
                 and `key`",
            ));
        }
        let report = Mutex::new(Report { url: remote.url.to_string(), ..Report::default() });
        Ok(Some(Arc::new(Self { remote, report })))
    }

    /// Lets the link outlast a reload that does not concern it.
    pub fn carry_over(old: &Setup, new: &mut Setup) {
        let same_keys = old.store.keying() == new.store.keying();
        if let (Some(old), Some(new)) = (&old.follow, &mut new.follow)
            && same_keys
            && old.remote == new.remote
        {
            *new = old.clone();
        }
    }

    pub fn report(&self) -> Report {
        self.report.lock().clone()
    }

    fn update(&self, change: impl FnOnce(&mut Report)) {
        change(&mut self.report.lock());
    }

    async fn keep_up(&self, node: &Node, setup: &Setup) {
        let (mut link, mut pause) =
            (Link { node, setup, follow: self, must_reload: false, has_refreshed: false }, FIRST_REDIAL);
        loop {
            let Err(error) = link.connect().await;
            link.must_reload |= matches!(error, FollowError::Reload(_));
            self.update(|report| {
                if std::mem::replace(&mut report.state, PeerState::Down) == PeerState::Live {
                    (report.disconnects, pause) = (report.disconnects + 1, FIRST_REDIAL);
                }
                let text = error.to_string();
                if report.error.replace(text.clone()).as_ref() != Some(&text) {
                    tracing::warn!("no link to the provider {}: {text}", self.remote.url);
                }
            });
            sleep(pause).await;
            pause = LAST_REDIAL.min(pause * 2);
        }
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
                Some(follow) => follow.keep_up(&node, &setup).await,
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
