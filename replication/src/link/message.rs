//! What the two ends of a link say. A change to any type here is a new version of the protocol.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Bucket, Bytes, Cookie, Digest, Record, ServerId};

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Identity {
    pub server: ServerId,
    /// Random, and new at each start: it tells a node itself from a clone with the same server id.
    pub instance: Uuid,
    pub suffix: String,
    pub suffix_key: Bytes,
    pub schema_fingerprint: u64,
}

/// A node's data, in brief.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Summary {
    pub holding: Holding,
    /// Changes when the whole cluster is rolled back, so that a forgotten node cannot undo that.
    pub generation: Uuid,
    pub cookie: Cookie,
    /// The latest writes beyond the cookie that the node knows of. One of them, or an earlier one of the same server,
    /// may have overwritten a fact that the cookie covers and that was therefore never sent here.
    pub awaited: Cookie,
    pub digest: Digest,
    /// Grows whenever a comparison changes the node, which tells its consumers to compare too.
    pub mended: u64,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub enum Holding {
    #[default]
    Empty,
    /// The node was empty when it learned that a peer has data, and its first copy is not yet whole.
    Copying {
        /// The last record copied.
        after: Option<Uuid>,
        /// What every provider so far had when its part of the copy began.
        floor: Cookie,
    },
    Whole,
}

/// Facts of one entry, which apply together.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Change {
    pub uuid: Uuid,
    pub record: Record,
    /// The provider's `modifyTimestamp`, which a first copy keeps.
    pub modified_unix_seconds: i64,
}

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Request {
    Hello(Identity),
    /// Send every record, from the one after `after`.
    Copy {
        after: Option<Uuid>,
    },
    /// Send, now and from now on, what `cookie` does not cover, but for these servers' writes. It is repeated at each
    /// heartbeat, and replaces the one before.
    Pull {
        cookie: Cookie,
        skip: Vec<ServerId>,
    },
    /// Send the digests of all groups of buckets, or of the buckets in one group.
    Digests {
        group: Option<u8>,
    },
    /// Send the records in these buckets whose digests are not the listed ones.
    Repair(Vec<(Bucket, Vec<(Uuid, Digest)>)>),
}

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Response {
    Hello(Identity),
    /// The wall clock's time is here only for the alarm about skew.
    Heartbeat {
        summary: Summary,
        unix_millis: i64,
    },
    /// All that the first `Pull` asked for has been sent.
    CaughtUp(Summary),
    Digests(Vec<Digest>),
    Batch(Batch),
}

/// What a consumer stores in one transaction. Whatever moves its cookie also adds to [`Summary::awaited`].
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Batch {
    /// Part of a first copy. `began` is the provider's cookie when it started on this connection.
    Copy { changes: Vec<Change>, began: Cookie, awaited: Cookie, generation: Uuid, last: bool },
    /// "With these, you have everything up to `checkpoint`." Nothing else moves a cookie that is in use.
    Refresh { changes: Vec<Change>, checkpoint: Cookie, awaited: Cookie },
    /// Whole records whose digests differed.
    Repair { changes: Vec<Change>, last: bool },
}

impl Summary {
    /// What a consumer with this node's facts up to `position` has still to await.
    pub fn awaited_at(&self, position: &Cookie) -> Cookie {
        self.cookie.iter().chain(self.awaited.iter()).filter(|&csn| !position.covers(csn)).collect()
    }
}

impl Batch {
    pub fn changes(&self) -> &[Change] {
        let (Self::Copy { changes, .. } | Self::Refresh { changes, .. } | Self::Repair { changes, .. }) = self;
        changes
    }
}
