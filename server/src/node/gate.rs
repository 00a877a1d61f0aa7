//! Counts connections, in total and per address, from before their TLS handshake to their end.
//!
//! One that is over a limit is let into a small lobby. There it can finish its handshake, and so learn why it is
//! refused, or turn out to be a peer, which no number of clients keeps out.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::config::Connections;
use crate::logging::Seldom;
use crate::origin::Origin;

/// For the store, the logs, peers, commands, the HTTP listener and the lobby.
const SPARE_FILES: usize = 512;
const LOBBY_PER_ADDRESS: usize = 16;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

pub struct Gate {
    /// How many connections the limit on open files leaves room for.
    room: usize,
    lobby_room: usize,
    served: Arc<Mutex<Tally>>,
    lobby: Arc<Mutex<Tally>>,
    warnings: Seldom,
    complaints: Seldom,
}

/// One connection's place in a count, given back when dropped.
pub struct Pass {
    tally: Arc<Mutex<Tally>>,
    address: Option<IpAddr>,
    pub refusal: Option<Refusal>,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("this node has its limit of {0} connections; use another node, or raise `limits.connections`")]
    Total(usize),
    #[error("this node has files for only {0} connections; use another node, or raise its hard limit on open files")]
    Files(usize),
    #[error("this address has its limit of {0} connections; close some, or raise `limits.connections_per_address`")]
    Address(usize),
}

#[derive(Default)]
struct Tally {
    total: usize,
    by_address: HashMap<IpAddr, usize>,
}

impl Gate {
    /// Raises the process's soft limit on open files, which is 1024 by custom, to its hard limit.
    pub fn open() -> Self {
        let maximum = getrlimit(Resource::Nofile).maximum;
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
            tracing::warn!("cannot raise the limit on open files: {error}; raise it before starting the node");
        }
        let files = getrlimit(Resource::Nofile).current.and_then(|files| files.try_into().ok()).unwrap_or(usize::MAX);
        let spare = SPARE_FILES.min(files / 2);
        let (served, lobby) = Default::default();
        let (warnings, complaints) = (Seldom::every(WARNING_INTERVAL), Seldom::every(COMPLAINT_INTERVAL));
        Self { room: files - spare, lobby_room: spare / 4, served, lobby, warnings, complaints }
    }

    /// `None` if even the lobby is full, and the connection is to be closed without a word.
    pub fn admit(&self, origin: Origin, limits: &Connections) -> Option<Pass> {
        let address = match origin {
            Origin::Tcp(from) => Some(from.ip().to_canonical()).filter(|address| !address.is_loopback()),
            Origin::Unix { .. } => None,
        };
        let refusal = match Pass::take(&self.served, address, limits.total.min(self.room), limits.per_address) {
            Ok(pass) => return Some(pass),
            Err(Refusal::Total(total)) if total < limits.total => Refusal::Files(total),
            Err(refusal) => refusal,
        };
        if self.warnings.is_due() {
            tracing::warn!("refusing connections, such as one from {origin}: {refusal}");
        }
        let mut pass = Pass::take(&self.lobby, address, self.lobby_room, LOBBY_PER_ADDRESS).ok()?;
        pass.refusal = Some(refusal);
        Some(pass)
    }

    /// Logs why a connection failed before it was served. A node that is refused redials several times a second.
    pub fn complain(&self, from: IpAddr, error: &impl Display) {
        if self.complaints.is_due() {
            tracing::warn!("refused a connection from {from}: {error}");
        }
    }
}

impl Pass {
    fn take(tally: &Arc<Mutex<Tally>>, address: Option<IpAddr>, total: usize, each: usize) -> Result<Self, Refusal> {
        let mut counts = tally.lock();
        if counts.total >= total {
            return Err(Refusal::Total(total));
        }
        if let Some(address) = address {
            let count = counts.by_address.entry(address).or_default();
            if *count >= each {
                return Err(Refusal::Address(each));
            }
            *count += 1;
        }
        counts.total += 1;
        Ok(Self { tally: tally.clone(), address, refusal: None })
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut counts = self.tally.lock();
        counts.total -= 1;
        if let Some(Entry::Occupied(mut count)) = self.address.map(|address| counts.by_address.entry(address)) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}
