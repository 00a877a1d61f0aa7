//! A node's view of itself and of its peers.

use std::time::{Duration, SystemTime};

use replication::link::{Holding, PeerState};
use serde::{Deserialize, Serialize};

use crate::config::PeerUrl;
use crate::node::{Node, PeerReport};
use crate::setup::FollowReport;

/// A peer's write that has been owed for longer than this is not merely on its way.
const MAX_LAG_SECONDS: f64 = 5.0;
/// Well above the time that a heartbeat can spend on a link that is not down.
const MAX_SKEW: Duration = Duration::from_secs(30);
const CERTIFICATE_WARNING: Duration = Duration::from_secs(14 * 24 * 60 * 60);

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Status {
    pub server_id: u16,
    pub suffix: String,
    pub read_only: bool,
    /// False while a first copy is under way.
    pub ready: bool,
    /// True while an index is being built or erased in the background.
    pub indexing: bool,
    pub entries: u64,
    pub digest: String,
    pub cookie: Vec<String>,
    pub conflicts: u64,
    pub repairs: u64,
    pub store_bytes: u64,
    /// Each starts with its kind and a colon.
    pub alarms: Vec<String>,
    pub peers: Vec<Peer>,
    /// The links on which other nodes pull from this one.
    pub consumers: usize,
    /// The link to the provider in `[follow]`.
    pub follow: Option<FollowReport>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Peer {
    pub url: String,
    pub server_id: Option<u16>,
    pub state: PeerState,
    /// For how long this node has lacked writes that the peer has told it of.
    pub lag_seconds: f64,
    pub disconnects: u64,
    /// As of the peer's last heartbeat.
    pub digest: Option<String>,
    pub received_bytes: u64,
    pub error: Option<String>,
}

impl Status {
    pub fn of(node: &Node) -> storage::Result<Self> {
        let (setup, snapshot) = (node.setup(), node.store.snapshot()?);
        let totals = snapshot.totals()?;
        Ok(Self {
            server_id: setup.config.server_id,
            suffix: setup.store.suffix.text().into(),
            read_only: setup.is_read_only(),
            ready: !matches!(totals.summary.holding, Holding::Copying { .. }),
            indexing: node.store.is_indexing(),
            entries: totals.entries,
            digest: totals.summary.digest.to_string(),
            cookie: totals.summary.cookie.iter().map(|csn| csn.to_string()).collect(),
            conflicts: snapshot.conflict_count()? as u64,
            repairs: totals.repairs,
            store_bytes: node.store.size_bytes()?,
            alarms: alarms(node),
            peers: peers(node),
            consumers: node.peers.consumers(),
            follow: setup.follow.as_ref().map(|follow| follow.report()),
        })
    }
}

impl Peer {
    fn of(url: &PeerUrl, PeerReport { status, error, received_bytes }: PeerReport, now: Duration) -> Self {
        Self {
            url: url.to_string(),
            server_id: status.identity.map(|peer| peer.server.0),
            state: status.state,
            lag_seconds: status.behind_since.map_or(0.0, |since| now.saturating_sub(since).as_millis() as f64 / 1000.0),
            disconnects: status.disconnects,
            digest: status.digest.map(|digest| digest.to_string()),
            received_bytes,
            error,
        }
    }
}

pub fn peers(node: &Node) -> Vec<Peer> {
    node.other_nodes().into_iter().map(|(url, report)| Peer::of(&url, report, node.uptime())).collect()
}

/// Why the node is not in sync, if it is not.
pub fn trouble(status: &Status) -> Option<String> {
    if !status.ready {
        return Some("its first copy is under way".into());
    }
    if let Some(follow) = &status.follow {
        if follow.state != PeerState::Live {
            return Some(format!("the link to the provider {} is {}", follow.url, state_name(follow.state)));
        }
        if !follow.skipped.is_empty() {
            return Some(format!("some entries of the provider {} could not be copied", follow.url));
        }
    }
    let with_a_link = status.peers.iter().find_map(|peer| match peer.state {
        PeerState::Live if peer.lag_seconds <= MAX_LAG_SECONDS => None,
        PeerState::Live => Some(format!("it is {:.0} s behind {}", peer.lag_seconds, peer.url)),
        state => Some(format!("the link to {} is {}", peer.url, state_name(state))),
    });
    let is_unheard = status.consumers == 0 && !status.read_only && !status.peers.is_empty();
    let unheard = "no peer pulls from it, so its writes reach nobody; list it in their `replication.peers`, \
                   and see `dirmesh status` there";
    with_a_link.or(is_unheard.then(|| unheard.into()))
}

pub fn state_name(state: PeerState) -> String {
    format!("{state:?}").to_lowercase()
}

/// Completes "Server 1 ...".
pub fn verdict(status: &Status) -> String {
    verdict_given(trouble(status), status)
}

pub fn verdict_given(trouble: Option<String>, status: &Status) -> String {
    match trouble {
        Some(trouble) => format!("is NOT in sync: {trouble}"),
        None if status.peers.is_empty() && status.follow.is_none() => "runs alone".into(),
        None => "is in sync".into(),
    }
}

/// Every alarm starts with one of these.
pub const ALARM_KINDS: [&str; 6] =
    ["full disk", "disk failure", "certificate expiry", "clock skew", "schema mismatch", "duplicate server id"];

/// What needs an admin. None of it stops replication.
pub fn alarms(node: &Node) -> Vec<String> {
    let setup = node.setup();
    let mut alarms = Vec::new();
    match node.store.health() {
        Ok(()) => {}
        Err(error @ storage::Error::DiskFull) => alarms.push(format!("full disk: {error}")),
        Err(error) => alarms.push(format!("disk failure: {error}")),
    }
    if let Some(end) =
        setup.tls.as_ref().map(|tls| tls.expires()).filter(|&end| end < SystemTime::now() + CERTIFICATE_WARNING)
    {
        let end = humantime::format_rfc3339_seconds(end.max(SystemTime::UNIX_EPOCH));
        alarms.push(format!(
            "certificate expiry: this node's certificate or one of its CAs is valid only until {end}; renew it"
        ));
    }

    let me = setup.identity(node.instance);
    let peers = node.other_nodes();
    let mut known = vec![("this node".to_owned(), &me)];
    for (url, PeerReport { status, .. }) in peers.iter().filter(|(_, report)| report.status.state != PeerState::Down) {
        let Some(peer) = &status.identity else { continue };
        if status.skew_millis.unsigned_abs() > MAX_SKEW.as_millis() as u64 {
            let way = if status.skew_millis > 0 { "ahead of" } else { "behind" };
            let skew = humantime::format_duration(Duration::from_secs(
                (status.skew_millis.unsigned_abs() + 5_000) / 10_000 * 10,
            ));
            alarms.push(format!("clock skew: {url} is about {skew} {way} this node; set both clocks by NTP"));
        }
        if peer.schema_fingerprint != me.schema_fingerprint {
            alarms.push(format!(
                "schema mismatch: {url} has another schema than this node; give both the same `[schema]`"
            ));
        }
        if let Some((other, _)) =
            known.iter().find(|(_, other)| other.server == peer.server && other.instance != peer.instance)
        {
            alarms.push(format!(
                "duplicate server id: {url} and {other} are both server {}; give one another `server_id`",
                peer.server
            ));
        }
        known.push((url.to_string(), peer));
    }
    alarms
}
