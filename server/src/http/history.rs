//! The last minutes of operations and lag, for the status page to plot.

use std::collections::VecDeque;
use std::time::Duration;

use replication::link::PeerState;

use crate::metrics::Operations;
use crate::protocol::ResponseKind;
use crate::status::Peer;

pub(super) const INTERVAL: Duration = Duration::from_secs(1);
pub(super) const SAMPLES: usize = 180;
pub(super) const GROUPS: [&str; 3] = ["reads", "writes", "binds and others"];

#[derive(Default)]
pub(super) struct History {
    /// Oldest first.
    samples: VecDeque<Sample>,
    /// The time and the totals of the last sample.
    last: Option<(Duration, [u64; GROUPS.len()])>,
}

struct Sample {
    per_second: [f64; GROUPS.len()],
    /// By URL. Lag is unknown while a link is not established, so such a peer is left out.
    lag_seconds: Vec<(String, f64)>,
}

impl History {
    pub(super) fn record(&mut self, now: Duration, operations: &[Operations], peers: &[Peer]) {
        let mut totals = [0; GROUPS.len()];
        for Operations { kind, time, .. } in operations {
            totals[group_of(*kind)] += time.count();
        }
        let (then, before) = self.last.replace((now, totals)).unwrap_or((now, totals));
        let seconds = now.saturating_sub(then).max(INTERVAL).as_secs_f64();
        let linked = peers.iter().filter(|peer| is_linked(peer));
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(Sample {
            per_second: std::array::from_fn(|group| totals[group].saturating_sub(before[group]) as f64 / seconds),
            lag_seconds: linked.map(|peer| (peer.url.clone(), peer.lag_seconds)).collect(),
        });
    }

    /// Of the group with that place in [`GROUPS`].
    pub(super) fn rates(&self, group: usize) -> Vec<Option<f64>> {
        self.samples.iter().map(|sample| sample.per_second.get(group).copied()).collect()
    }

    pub(super) fn lags(&self, peer: &Peer) -> Vec<Option<f64>> {
        let lag = |sample: &Sample| sample.lag_seconds.iter().find(|(url, _)| *url == peer.url).map(|&(_, lag)| lag);
        self.samples.iter().map(lag).collect()
    }
}

pub(super) fn is_linked(peer: &Peer) -> bool {
    matches!(peer.state, PeerState::Live | PeerState::Refreshing)
}

fn group_of(kind: ResponseKind) -> usize {
    match kind {
        ResponseKind::Search | ResponseKind::Compare => 0,
        ResponseKind::Add | ResponseKind::Modify | ResponseKind::ModifyDn | ResponseKind::Delete => 1,
        ResponseKind::Bind | ResponseKind::Extended => 2,
    }
}
