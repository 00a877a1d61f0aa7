//! The provider in `[follow]`.

use std::sync::Arc;

use parking_lot::Mutex;
use replication::link::PeerState;
use serde::{Deserialize, Serialize};

use crate::client::Remote;
use crate::config::{Config, ConfigError};
use crate::tls::pem::Files;

/// The provider that a config names, and how the link to it fares.
pub struct Follow {
    pub remote: Remote,
    report: Mutex<FollowReport>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct FollowReport {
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

impl Follow {
    pub(super) fn load(config: &Config) -> Result<Option<Arc<Self>>, ConfigError> {
        let Some(table) = &config.follow else { return Ok(None) };
        let fault = |cause: &str| config.error_at(table.url.span(), format_args!("[follow]: {cause}"));
        if config.replication.as_ref().is_some_and(|replication| replication.read_only) {
            return Err(fault("no peer takes changes from a read-only node; move this table to a writable one"));
        }
        let remote = Remote::new(table.url.get_ref(), &table.credentials(), &mut Files::at(config.folder()));
        let remote = remote.map_err(|cause| fault(&cause))?;
        if remote.is_anonymous() {
            return Err(fault(
                "an anonymous client is not sent the passwords; set `bind_dn` and `password_file`, or `certificate` \
                 and `key`",
            ));
        }
        let report = Mutex::new(FollowReport { url: remote.url.to_string(), ..FollowReport::default() });
        Ok(Some(Arc::new(Self { remote, report })))
    }

    pub fn report(&self) -> FollowReport {
        self.report.lock().clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut FollowReport)) {
        change(&mut self.report.lock());
    }
}
