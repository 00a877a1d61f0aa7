//! The end of a link that dials, and the only owner of what a node knows about that peer.
//!
//! The caller stores each [`Batch`] that [`Consumer::receive`] returns, in order, and ends the connection if it cannot.
//! It calls [`Consumer::poll`] once those are durable, and at least at each heartbeat. It also ends a connection that
//! has been silent for [`Timing::timeout`]; only it can tell silence from being too busy to listen.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::comparison::Comparison;
use super::{Batch, Holding, Identity, LinkError, Request, Response, Source, Summary, Timing};
use crate::{Cookie, Digest, ServerId};

/// Adverts kept to measure lag by. Later ones are not needed, since the oldest gives the lag.
const MAX_ADVERTS: usize = 64;

pub struct Consumer {
    /// Tells this link from the node's others in [`Neighbours`].
    link: u64,
    me: Identity,
    timing: Timing,
    epoch: Epoch,
    connection: Option<Connection>,
    status: PeerStatus,
    /// Cookies that the peer advertised and this node does not cover yet, oldest first.
    owed: VecDeque<(Duration, Cookie)>,
}

/// Numbers a link's connections. It only grows, and whatever belongs to an older one is dropped.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Epoch(u64);

/// What the consumers of one node must agree on.
#[derive(Default)]
pub struct Neighbours {
    /// The servers whose writes arrive straight from them.
    direct: BTreeMap<u64, ServerId>,
    /// One link at a time carries the first copy.
    copier: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PeerStatus {
    pub state: PeerState,
    pub identity: Option<Identity>,
    /// Established connections that were lost.
    pub disconnects: u64,
    /// Since when this node has lacked writes that the peer advertised.
    pub behind_since: Option<Duration>,
    /// How far the peer's wall clock is ahead of this node's.
    pub skew_millis: i64,
    pub digest: Option<Digest>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PeerState {
    #[default]
    Connecting,
    Refreshing,
    Live,
    Down,
}

/// What a poll asks of the caller.
#[derive(Debug, Eq, PartialEq)]
pub enum Step {
    Send(Vec<Request>),
    /// Record that this empty node now awaits a first copy, then poll again.
    AwaitCopy,
    Close(LinkError),
}

#[derive(Default)]
struct Connection {
    greeted: bool,
    theirs: Option<Summary>,
    /// The cookies of the last two heartbeats, older first.
    adverts: [Cookie; 2],
    phase: Phase,
}

#[derive(Default)]
enum Phase {
    /// One of the two has nothing whole to compare with.
    #[default]
    Waiting,
    Copying,
    Following(Following),
}

#[derive(Default)]
struct Following {
    /// What the last `Pull` skipped; `None` if another is due.
    skip: Option<Vec<ServerId>>,
    /// The provider's cookie when the refresh ended.
    target: Option<Cookie>,
    comparison: Option<Comparison>,
    last_comparison: Option<Box<Compared>>,
    live: bool,
}

struct Compared {
    at: Duration,
    mended: u64,
    digests: [Digest; 2],
}

impl Consumer {
    pub fn new(link: u64, me: Identity, timing: Timing) -> Self {
        let (epoch, status, owed) = Default::default();
        Self { link, me, timing, epoch, connection: None, status, owed }
    }

    pub fn status(&self) -> &PeerStatus {
        &self.status
    }

    /// Starts a new connection in place of any other. Returns its epoch, and the greeting to send on it.
    pub fn connected(&mut self, neighbours: &mut Neighbours) -> (Epoch, Request) {
        if self.connection.is_some() {
            self.closed(self.epoch, neighbours);
        }
        self.epoch.0 += 1;
        self.connection = Some(Connection::default());
        (self.epoch, Request::Hello(self.me.clone()))
    }

    pub fn closed(&mut self, epoch: Epoch, neighbours: &mut Neighbours) {
        if epoch != self.epoch {
            return;
        }
        if self.connection.take().is_some_and(|connection| connection.theirs.is_some()) {
            self.status.disconnects += 1;
        }
        self.status.state = PeerState::Down;
        neighbours.direct.remove(&self.link);
        neighbours.copier.take_if(|link| *link == self.link);
    }

    /// Notes that dialling failed.
    pub fn unreachable(&mut self) {
        if self.connection.is_none() {
            self.status.state = PeerState::Down;
        }
    }

    pub fn receive(
        &mut self,
        epoch: Epoch,
        response: Response,
        now: Duration,
        unix_millis: i64,
    ) -> Result<Option<Batch>, LinkError> {
        let Some(connection) = self.connection.as_mut().filter(|_| epoch == self.epoch) else { return Ok(None) };
        match (response, &mut connection.phase) {
            (Response::Hello(peer), _) => {
                let admitted = self.me.admit(&peer);
                self.status.identity = Some(peer);
                admitted?;
                connection.greeted = true;
            }
            _ if !connection.greeted => return Err(LinkError::Malformed("a message before its greeting")),
            (Response::Heartbeat { summary, unix_millis: theirs }, phase) => {
                if let Phase::Following(following) = phase {
                    following.skip = None;
                }
                // A peer that was emptied or put back will never send what it no longer has.
                self.owed.retain(|(_, cookie)| summary.cookie.covers_all(cookie));
                if self.owed.len() < MAX_ADVERTS {
                    self.owed.push_back((now, summary.cookie.clone()));
                }
                self.status.skew_millis = theirs.saturating_sub(unix_millis);
                self.status.digest = Some(summary.digest);
                connection.adverts = [std::mem::take(&mut connection.adverts[1]), summary.cookie.clone()];
                connection.theirs = Some(summary);
            }
            (Response::CaughtUp(summary), Phase::Following(following)) => {
                following.target = Some(summary.cookie.clone());
                connection.theirs = Some(summary);
            }
            (Response::Digests(digests), Phase::Following(Following { comparison: Some(comparison), .. })) => {
                if !comparison.answered(digests) {
                    return Err(LinkError::Malformed("digests that were not asked for"));
                }
            }
            (Response::Batch(batch), phase) => {
                match (&batch, phase) {
                    (Batch::Copy { last: false, .. }, Phase::Copying)
                    | (Batch::Refresh { .. }, Phase::Following(_)) => {}
                    (Batch::Copy { .. }, phase @ Phase::Copying) => *phase = Phase::Waiting,
                    (Batch::Repair { last, .. }, Phase::Following(Following { comparison: Some(comparison), .. })) => {
                        if *last {
                            comparison.repaired();
                        }
                    }
                    _ => return Err(LinkError::Malformed("changes that were not asked for")),
                }
                return Ok(Some(batch));
            }
            _ => return Err(LinkError::Malformed("a message out of turn")),
        }
        Ok(None)
    }

    pub fn poll<S: Source>(&mut self, local: &S, neighbours: &mut Neighbours, now: Duration) -> Result<Step, S::Error> {
        let ours = local.summary()?;
        self.owed.retain(|(_, cookie)| !ours.cookie.covers_all(cookie));
        self.status.behind_since = self.owed.front().map(|&(since, _)| since);
        let mut requests = Vec::new();
        let (Some(Connection { theirs: Some(theirs), adverts, phase, .. }), Some(peer)) =
            (&mut self.connection, &self.status.identity)
        else {
            return Ok(Step::Send(requests));
        };
        let has_records =
            |summary: &Summary| !matches!(summary.holding, Holding::Empty | Holding::Copying { after: None, .. });
        if has_records(&ours) && has_records(theirs) && ours.generation != theirs.generation {
            // Another generation's writes are never to come.
            self.owed.clear();
            self.status.behind_since = None;
            return Ok(Step::Close(LinkError::Generation));
        }

        if let Phase::Waiting = phase {
            neighbours.copier.take_if(|link| *link == self.link);
            match (&ours.holding, &theirs.holding) {
                (Holding::Whole, Holding::Whole) => {
                    neighbours.direct.insert(self.link, peer.server);
                    *phase = Phase::Following(Following::default());
                }
                (Holding::Empty, Holding::Whole | Holding::Copying { .. }) => return Ok(Step::AwaitCopy),
                (Holding::Copying { after, .. }, Holding::Whole) if neighbours.copier.is_none() => {
                    neighbours.copier = Some(self.link);
                    requests.push(Request::Copy { after: *after });
                    *phase = Phase::Copying;
                }
                _ => {}
            }
        }

        let live = if let Phase::Following(following) = phase {
            // Skipping is only a delay: a server still behind what was advertised a heartbeat ago is asked for here.
            let heard_elsewhere =
                |server: &ServerId| *server != self.me.server && ours.cookie.covers(adverts[0].of(*server));
            // Or else each peer would send this node's writes back to it. They are never on their way here, so if the
            // peer has more of them, this node was put back, and asks at once.
            let own = Some(self.me.server).filter(|&own| ours.cookie.covers(theirs.cookie.of(own)));
            let others = neighbours.direct.values().copied().filter(heard_elsewhere);
            let skip: Vec<ServerId> = others.chain(own).filter(|&server| server != peer.server).collect();
            if following.skip.as_ref() != Some(&skip) {
                requests.push(Request::Pull { cookie: ours.cookie.clone(), skip: skip.clone() });
                following.skip = Some(skip);
            }
            following.compare(local, [&ours, theirs], now, self.timing, &mut requests)?;
            following.live
        } else {
            theirs.holding == Holding::Empty && !matches!(ours.holding, Holding::Copying { .. })
        };
        self.status.state = if live { PeerState::Live } else { PeerState::Refreshing };
        Ok(Step::Send(requests))
    }
}

impl Following {
    /// Equal cookies are checked, not trusted: the link is live only once the refresh is whole and has been compared.
    fn compare<S: Source>(
        &mut self,
        local: &S,
        [ours, theirs]: [&Summary; 2],
        now: Duration,
        timing: Timing,
        requests: &mut Vec<Request>,
    ) -> Result<(), S::Error> {
        if !self.target.as_ref().is_some_and(|target| ours.cookie.covers_all(target)) {
            return Ok(());
        }
        let digests = [ours.digest, theirs.digest];
        let due = self.last_comparison.as_ref().is_none_or(|last| {
            let unexplained = ours.cookie == theirs.cookie && digests != last.digests;
            now >= last.at + timing.compare_every || theirs.mended != last.mended || unexplained
        });
        if due && self.comparison.is_none() {
            self.last_comparison = Some(Box::new(Compared { at: now, mended: theirs.mended, digests }));
            self.comparison = (ours.digest != theirs.digest).then(Comparison::default);
        }
        if let Some(comparison) = &mut self.comparison
            && comparison.advance(local, requests)?
        {
            self.comparison = None;
        }
        self.live |= self.comparison.is_none();
        Ok(())
    }
}
