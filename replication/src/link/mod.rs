//! The two ends of a link between nodes. The end that dials is the [`Consumer`], and pulls from the [`Provider`].
//!
//! Times are durations since any fixed moment, from a clock that never steps.

mod comparison;
mod consumer;
mod message;
mod provider;
mod refresh;
mod wire;

use std::ops::Range;
use std::time::Duration;

pub use consumer::{Consumer, Epoch, Neighbours, PeerState, PeerStatus, Step};
pub use message::{Batch, Change, Holding, Identity, Request, Response, Summary};
pub use provider::Provider;
use uuid::Uuid;
pub use wire::{Decoder, KEEPALIVE, Offer, encode};

use crate::{Bucket, Cookie, Csn, Digest, ServerId};

/// One consistent snapshot of a node's durable records.
pub trait Source {
    type Error;

    fn summary(&self) -> Result<Summary, Self::Error>;

    /// Rows of the change index for `server`, above `after`, in order: at least `count` of them if there are as many,
    /// and never only some of those with one CSN.
    fn changes(&self, server: ServerId, after: Csn, count: usize) -> Result<Vec<(Csn, Uuid)>, Self::Error>;

    /// The record's facts that `cookie` does not cover; without a cookie, all of them.
    fn facts(&self, uuid: Uuid, cookie: Option<&Cookie>) -> Result<Change, Self::Error>;

    /// Up to `count` UUIDs, in an order that is the same on every node.
    fn uuids_after(&self, after: Option<Uuid>, count: usize) -> Result<Vec<Uuid>, Self::Error>;

    /// The digests of the buckets in this range. Empty buckets may be left out.
    fn buckets(&self, range: Range<u16>) -> Result<Vec<(Bucket, Digest)>, Self::Error>;

    /// The digest of each record in the bucket, in UUID order.
    fn bucket(&self, bucket: Bucket) -> Result<Vec<(Uuid, Digest)>, Self::Error>;
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Timing {
    pub heartbeat: Duration,
    /// A link that is silent for this long is down.
    pub timeout: Duration,
    pub compare_every: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self { heartbeat: seconds(1), timeout: seconds(10), compare_every: seconds(30) }
    }
}

/// Why a connection ends. The node goes on, and so does redialling.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum LinkError {
    #[error("the peer does not speak dirmesh's replication protocol; check its URL in `replication.peers`")]
    NotAPeer,
    #[error(
        "the peer speaks version {theirs} of the replication protocol, but this node speaks version {ours}; \
         run the same release of dirmesh on both"
    )]
    Version { theirs: u32, ours: u32 },
    #[error(
        "the peer serves {theirs:?}, but this node serves {ours:?}; \
         give both the same `suffix`, or remove it from `replication.peers`"
    )]
    Suffix { theirs: String, ours: String },
    #[error(
        "the peer belongs to another generation of the cluster, as after `restore --new-cluster`; \
         empty the `data_dir` of the node that holds the unwanted data"
    )]
    Generation,
    #[error("the peer sent {0}; check that both run the same release of dirmesh")]
    Malformed(&'static str),
    #[error("the peer has been silent for {0:?}; check the network between the nodes")]
    Silent(Duration),
}

impl Identity {
    pub fn admit(&self, peer: &Self) -> Result<(), LinkError> {
        if peer.suffix_key == self.suffix_key {
            return Ok(());
        }
        Err(LinkError::Suffix { theirs: peer.suffix.clone(), ours: self.suffix.clone() })
    }
}
