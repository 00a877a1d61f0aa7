//! Content synchronization (RFC 4533): a search that goes on from a cookie, and may never end.
//!
//! It runs in rounds. A round learns from the store's stream which entries may have changed, puts those through the
//! ordinary search, and sends them as they are now. Only then does the cookie move. An entry that changes during a
//! round is in the next one, so no snapshot outlives a slice, and nothing queues for a slow client.

mod content;
mod cookie;
mod outlook;
mod plan;
mod replica;
mod steps;

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task;
use std::time::{Duration, Instant};

use schema::Dn;
use storage::stream::Position;
use tokio::sync::watch;

use self::content::Content;
use self::cookie::Cookies;
use self::outlook::{Outlook, Question};
use self::plan::Round;
use self::steps::Step;
use super::matches::Matches;
use super::pace::Pace;
use super::running::decoded_bytes;
use super::shape::Shape;
use crate::node::Node;
use crate::operation::budget::Lease;
use crate::operation::controls::Controls;
use crate::operation::{Client, Context, Failure, Result, Started};
use crate::protocol::{Deref, MessageId, ResponseKind, ResultCode, Search, sync};
use crate::setup::Setup;

const MAX_FEEDS: usize = 16;

pub struct Feed {
    id: MessageId,
    request: Search,
    base: Dn,
    controls: Controls,
    shape: Shape,
    wants_stamps: bool,
    persists: bool,
    /// Present until the refresh stage has ended.
    refresh: Option<Refresh>,
    outlook: Outlook,
    /// The outlook has changed since the last round began.
    is_stale: bool,
    cookies: Cookies,
    /// Up to here the client has everything.
    position: Option<Position>,
    /// The number of the position in the client's cookie, which changes that do not concern it leave behind.
    told_number: u64,
    /// What the client has. Whole in the persist stage, so that it hears of no entry that it never had.
    held: Content,
    round: Round,
    steps: VecDeque<Step>,
    alarm: Alarm,
    request_bytes: usize,
    lease: Lease,
    _slot: Arc<()>,
}

/// The client's own limits. Of the server's, only `sync_total` cuts a refresh short.
struct Refresh {
    entries_left: usize,
    deadline: Option<Instant>,
    /// Whether `held` has been filled.
    is_counted: bool,
}

/// Ends the wait for something to send.
struct Alarm {
    commits: watch::Receiver<()>,
    setups: watch::Receiver<Arc<Setup>>,
    /// Present while the feed waits.
    ringing: Option<Pin<Box<dyn Future<Output = ()> + Send + Sync>>>,
}

enum Flow {
    Next,
    Pause,
    Wait,
    End,
}

impl Client {
    pub(super) fn sync(
        &mut self,
        mut context: Context<'_>,
        request: Search,
        base: Dn,
        asked: sync::Request,
    ) -> Result<Started> {
        let Context { setup, controls, identity, .. } = &context;
        if controls.paged.is_some() || controls.sort.is_some() || controls.vlv.is_some() {
            let text = "a sync search cannot be paged or sorted; leave the other control out";
            return Err(Failure::new(ResultCode::PROTOCOL_ERROR, text));
        }
        if !matches!(request.deref, Deref::Never | Deref::FindingBase) {
            let text = "a sync search cannot follow aliases below its base; set it to `never` or `finding`";
            return Err(Failure::new(ResultCode::PROTOCOL_ERROR, text));
        }
        let slots = self.searches.feeds.get_or_insert_default();
        if Arc::strong_count(slots) > MAX_FEEDS {
            let text = format_args!("this connection has {MAX_FEEDS} sync searches; cancel one, or connect again");
            return Err(Failure::new(ResultCode::ADMIN_LIMIT_EXCEEDED, text));
        }
        let (snapshot, schema) = (self.node.store.snapshot()?, &*setup.store.schema);
        Matches::new(&snapshot, identity, controls, &request, base.clone(), Some(Vec::new()))?;
        let outlook = Outlook::new(identity.clone(), Question::new(&snapshot, identity, &request, &base, controls)?);
        let cookies = Cookies::parse(&asked.cookie);
        let position = cookies.position(&snapshot, &outlook.fingerprint)?;
        let max_entries = identity.search_limits(&setup.config.limits).sync_total;
        let shape = Shape::new(schema, &request, context.controls.matched_values.take());
        let time_limit = Duration::from_secs(request.time_limit_seconds.into());
        let mut feed = Feed {
            id: context.id,
            base,
            controls: Controls { manage_referrals: context.controls.manage_referrals, ..Controls::default() },
            wants_stamps: shape.includes(schema, steps::STAMP),
            persists: asked.persists,
            refresh: Some(Refresh {
                entries_left: if request.size_limit == 0 {
                    max_entries
                } else {
                    max_entries.min(request.size_limit as usize)
                },
                deadline: Instant::now().checked_add(time_limit).filter(|_| !time_limit.is_zero()),
                is_counted: false,
            }),
            outlook,
            is_stale: false,
            cookies,
            position,
            told_number: position.map_or(0, |position| position.number),
            held: Content::default(),
            round: Round::default(),
            steps: VecDeque::new(),
            alarm: Alarm { commits: self.node.commits(), setups: self.node.setups(), ringing: None },
            request_bytes: decoded_bytes(&request, &shape, context.request_bytes),
            lease: context.account.lease(),
            _slot: slots.clone(),
            request,
            shape,
        };
        feed.charge()?;
        Ok(Started::Feed(Box::new(feed)))
    }

    /// Runs one more slice, and gives the feed back unless that was its last.
    pub fn resume_feed(&self, mut feed: Box<Feed>, out: &mut Vec<u8>) -> Option<Box<Feed>> {
        match feed.slice(&self.node, out) {
            Ok(Flow::End) => return None,
            Ok(Flow::Wait) => feed.alarm.set(),
            Ok(Flow::Next | Flow::Pause) => {}
            Err(failure) => {
                failure.write(out, feed.id, ResponseKind::Search);
                return None;
            }
        }
        Some(feed)
    }
}

impl Feed {
    pub fn id(&self) -> MessageId {
        self.id
    }

    pub fn persists(&self) -> bool {
        self.persists
    }

    pub fn is_awake(&self) -> bool {
        self.alarm.ringing.is_none()
    }

    /// Wakes it if there may be something to send, and otherwise has the task woken once there is.
    pub fn poll(&mut self, cx: &mut task::Context<'_>) {
        self.alarm.ringing.take_if(|ringing| ringing.as_mut().poll(cx).is_ready());
    }

    fn slice(&mut self, node: &Node, out: &mut Vec<u8>) -> Result<Flow> {
        let mut pace = Pace::begin(out);
        if self.refresh.as_ref().and_then(|refresh| refresh.deadline).is_some_and(|deadline| pace.started >= deadline) {
            let text = "the refresh ran out of time; raise the time limit of the search";
            return Err(Failure::new(ResultCode::TIME_LIMIT_EXCEEDED, text));
        }
        // Before the snapshot is taken, so that whatever it lacks rings the alarm.
        self.alarm.commits.mark_unchanged();
        let setup = self.alarm.setups.borrow_and_update().clone();
        let snapshot = node.store.snapshot()?;
        self.is_stale |= self.outlook.renew(&setup, &snapshot)?;
        self.note_late_moves(&snapshot)?;
        loop {
            let flow = match self.steps.pop_front() {
                Some(step) => self.take(step, &snapshot, &mut pace, out)?,
                None => self.begin_round(&snapshot, out)?,
            };
            if !matches!(flow, Flow::Next) {
                return self.charge().map(|()| flow);
            }
        }
    }

    fn charge(&mut self) -> Result<()> {
        let steps: usize = self.steps.iter().map(Step::size_bytes).sum();
        self.lease.cover(self.request_bytes + self.held.size_bytes() + self.round.size_bytes() + steps)
    }
}

impl Alarm {
    fn set(&mut self) {
        let (mut commits, mut setups) = (self.commits.clone(), self.setups.clone());
        // The node outlives its sessions, so neither can fail.
        self.ringing = Some(Box::pin(async move {
            tokio::select! {
                _ = commits.changed() => {}
                _ = setups.changed() => {}
            }
        }));
    }
}
