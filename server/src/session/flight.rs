//! The operations of one connection that have started and not yet ended.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use tokio::task::{JoinError, JoinSet};

use crate::config::Limits;
use crate::operation::{Client, Failure, Feed, Running, Started};
use crate::protocol::{MessageId, ResponseKind};

#[derive(Default)]
pub(super) struct Flight {
    /// They take turns, a slice each.
    searches: VecDeque<Box<Running>>,
    /// Sync searches. They have a limit of their own, since one that never ends must not keep a Cancel out.
    feeds: VecDeque<Box<Feed>>,
    tasks: JoinSet<(MessageId, Vec<u8>)>,
    /// The tasks' requests, with their sizes.
    requests: VecDeque<(MessageId, usize)>,
}

impl Flight {
    pub fn add(&mut self, id: MessageId, request_bytes: usize, started: Started) {
        match started {
            Started::Done => {}
            Started::Search(search) => self.searches.push_back(search),
            Started::Feed(feed) => self.feeds.push_back(feed),
            Started::Task(task) => {
                self.requests.push_back((id, request_bytes));
                self.tasks.spawn(async move { (id, task.await) });
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.searches.is_empty() && self.feeds.is_empty() && self.requests.is_empty()
    }

    pub fn is_full(&self, limits: &Limits) -> bool {
        let searches = self.searches.iter().map(|search| search.request_bytes());
        self.searches.len() + self.requests.len() >= limits.operations_in_flight
            || searches.chain(self.requests.iter().map(|&(_, bytes)| bytes)).sum::<usize>() >= limits.message_bytes
    }

    /// Whether any operation will end by itself.
    pub fn will_shrink(&self) -> bool {
        !self.searches.is_empty() || !self.requests.is_empty()
    }

    pub fn has_searches(&self) -> bool {
        !self.searches.is_empty() || self.feeds.iter().any(|feed| feed.is_awake())
    }

    pub fn has_task(&self, id: MessageId) -> bool {
        self.requests.iter().any(|&(other, _)| other == id)
    }

    pub fn resume_search(&mut self, client: &mut Client, out: &mut Vec<u8>) {
        let unfinished = self.searches.pop_front().and_then(|search| client.resume(search, out));
        self.searches.extend(unfinished);
        let awake = self.feeds.iter().position(|feed| feed.is_awake()).and_then(|at| self.feeds.remove(at));
        self.feeds.extend(awake.and_then(|feed| client.resume_feed(feed, out)));
    }

    /// Says whether there was such a search.
    pub fn stop_search(&mut self, id: MessageId) -> bool {
        let at = self.searches.iter().position(|search| search.id() == id);
        at.and_then(|at| self.searches.remove(at)).is_some()
            || self.feeds.iter().position(|feed| feed.id() == id).and_then(|at| self.feeds.remove(at)).is_some()
    }

    pub fn stop_searches(&mut self) {
        self.searches.clear();
        self.feeds.clear();
    }

    /// Ends the searches that would never end by themselves.
    pub fn end_persistent(&mut self, cause: impl Fn() -> Failure, out: &mut Vec<u8>) {
        let persistent = self.feeds.iter().filter(|feed| feed.persists());
        persistent.for_each(|feed| cause().write(out, feed.id(), ResponseKind::Search));
        self.feeds.retain(|feed| !feed.persists());
    }

    /// Appends the replies of the tasks that have ended, and says whether there were any. Wakes the feeds that are due.
    pub fn collect(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Result<bool, JoinError> {
        self.feeds.iter_mut().for_each(|feed| feed.poll(cx));
        let mut any = false;
        while !self.requests.is_empty()
            && let Poll::Ready(Some(ended)) = self.tasks.poll_join_next(cx)
        {
            let (id, reply) = ended?;
            self.requests.iter().position(|&(other, _)| other == id).and_then(|at| self.requests.remove(at));
            out.extend_from_slice(&reply);
            any = true;
        }
        Ok(any)
    }

    /// Waits for the tasks, and drops their replies.
    pub async fn settle(&mut self) {
        while self.tasks.join_next().await.is_some() {}
    }
}

impl Drop for Flight {
    /// A write is never cut short: others may be waiting for the sync that it has begun.
    fn drop(&mut self) {
        self.tasks.detach_all();
    }
}
