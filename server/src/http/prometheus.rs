//! The node's numbers in Prometheus's text format. Labels come from fixed sets or from the config, never from a client.

use std::fmt;
use std::time::{Duration, SystemTime};

use prometheus_client::collector::Collector;
pub(super) use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use replication::link::PeerState;

use crate::metrics::{Operations, Times, name_of};
use crate::node::Node;
use crate::status::{ALARM_KINDS, Peer, Status, state_name};

const STATES: [PeerState; 4] = [PeerState::Connecting, PeerState::Refreshing, PeerState::Live, PeerState::Down];

type Labels = Vec<(&'static str, String)>;
type Series = (Labels, Value);

#[derive(Debug)]
enum Value {
    Counter(u64),
    Gauge(f64),
    Histogram(Times),
}

/// One reading of every metric: its name, its help, and its series.
#[derive(Debug, Default)]
struct Reading(Vec<(&'static str, &'static str, Vec<Series>)>);

pub(super) fn text(
    status: Status,
    node: &Node,
    ready: bool,
) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
    let mut reading = Reading::default();
    reading.add_clients(node);
    reading.add_node(&status, node, ready);
    reading.add_peers(&status.peers);
    let live = status.follow.map(|link| (vec![("provider", link.url)], gauge(link.state == PeerState::Live)));
    reading.add("follow_live", "1 while the link to the followed provider is live.", live);
    let (mut registry, mut text) = (Registry::with_prefix("dirmesh"), String::new());
    registry.register_collector(Box::new(reading));
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

impl Reading {
    fn add(&mut self, name: &'static str, help: &'static str, series: impl IntoIterator<Item = Series>) {
        self.0.push((name, help, series.into_iter().collect()));
    }

    fn add_one(&mut self, name: &'static str, help: &'static str, value: Value) {
        self.add(name, help, [(Labels::new(), value)]);
    }

    fn add_clients(&mut self, node: &Node) {
        let (mut counts, mut times) = (Vec::new(), Vec::new());
        for Operations { kind, results, time } in node.metrics.operations() {
            let operation = ("operation", name_of(kind).to_owned());
            for (code, count) in results {
                counts.push((vec![operation.clone(), ("result", code.to_string())], Value::Counter(count)));
            }
            times.push((vec![operation], Value::Histogram(time)));
        }
        self.add("operations", "Operations answered, by LDAP result code.", counts);
        self.add("operation_duration_seconds", "Time from a whole request to its result.", times);
        self.add_one("open_connections", "Clients connected now.", gauge(node.metrics.open_connections()));
        self.add_one("connections", "Client connections accepted.", Value::Counter(node.metrics.opened_connections()));
    }

    fn add_node(&mut self, status: &Status, node: &Node, ready: bool) {
        let labels = vec![("server_id", status.server_id.to_string()), ("version", env!("CARGO_PKG_VERSION").into())];
        self.add("info", "Always 1.", [(labels, gauge(true))]);
        self.add_one("uptime_seconds", "Time since the node started.", gauge(node.uptime().as_secs()));
        self.add_one("ready", "1 if /health/ready says so.", gauge(ready));
        self.add_one("entries", "Entries in the directory.", gauge(status.entries));
        self.add_one("conflicts", "Conflicts that wait to be settled.", gauge(status.conflicts));
        self.add_one("repairs", "Entries mended after a comparison with a peer.", Value::Counter(status.repairs));
        self.add_one("store_size_bytes", "Size of the database file.", gauge(status.store_bytes));
        let syncs = Value::Histogram(node.metrics.syncs());
        self.add_one("sync_duration_seconds", "Time to make a group of writes durable.", syncs);

        let alarms = ALARM_KINDS.map(|kind| {
            let raised = status.alarms.iter().filter(|alarm| alarm.starts_with(kind)).count();
            (vec![("kind", kind.replace(' ', "_"))], gauge(raised as u64))
        });
        self.add("alarms", "Alarms that are raised now.", alarms);
        let end = node.setup().tls.as_ref().map(|tls| tls.expires().duration_since(SystemTime::UNIX_EPOCH));
        let end = end.map(|end| (Labels::new(), gauge(end.unwrap_or(Duration::ZERO).as_secs())));
        self.add("certificate_expiry_timestamp_seconds", "When the node's certificate or one of its CAs ends.", end);
    }

    fn add_peers(&mut self, peers: &[Peer]) {
        let label = |peer: &Peer| ("peer", peer.url.clone());
        let each = |value: fn(&Peer) -> Value| peers.iter().map(move |peer| (vec![label(peer)], value(peer)));
        let states = peers.iter().flat_map(|peer| {
            STATES.map(|state| (vec![label(peer), ("state", state_name(state))], gauge(peer.state == state)))
        });
        self.add("peer_state", "1 for the state that the link is in.", states);
        let lags = each(|peer| Value::Gauge(peer.lag_seconds));
        self.add("peer_lag_seconds", "For how long this node has lacked writes that the peer told it of.", lags);
        self.add(
            "peer_disconnects",
            "Established links that were lost.",
            each(|peer| Value::Counter(peer.disconnects)),
        );
        self.add(
            "peer_received_bytes",
            "Bytes pulled from the peer.",
            each(|peer| Value::Counter(peer.received_bytes)),
        );
    }
}

fn gauge(number: impl Into<u64>) -> Value {
    Value::Gauge(number.into() as f64)
}

impl Collector for Reading {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, help, series) in &self.0 {
            let kind = match series.first() {
                None => continue,
                Some((_, Value::Counter(_))) => MetricType::Counter,
                Some((_, Value::Gauge(_))) => MetricType::Gauge,
                Some((_, Value::Histogram(_))) => MetricType::Histogram,
            };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in series {
                if labels.is_empty() {
                    value.encode(&mut family)
                } else {
                    value.encode(&mut family.encode_family(labels)?)
                }?;
            }
        }
        Ok(())
    }
}

impl Value {
    fn encode(&self, encoder: &mut MetricEncoder) -> fmt::Result {
        match self {
            Self::Counter(count) => encoder.encode_counter::<NoLabelSet, _, u64>(count, None),
            Self::Gauge(number) => encoder.encode_gauge(number),
            Self::Histogram(times) => {
                encoder.encode_histogram::<NoLabelSet>(times.sum_seconds, times.count(), &times.buckets, None)
            }
        }
    }
}
