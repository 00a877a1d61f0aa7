//! The operations of one connection that have started and not yet ended.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use tokio::task::{JoinError, JoinSet};

use crate::config::Limits;
use crate::operation::{Client, Running, Started};
use crate::protocol::MessageId;

#[derive(Default)]
pub(super) struct Flight {
    /// They take turns, a slice each.
    searches: VecDeque<Box<Running>>,
    tasks: JoinSet<(MessageId, Vec<u8>)>,
    /// The tasks' requests, with their sizes.
    requests: VecDeque<(MessageId, usize)>,
}

impl Flight {
    pub fn add(&mut self, id: MessageId, request_bytes: usize, started: Started) {
        match started {
            Started::Done => {}
            Started::Search(search) => self.searches.push_back(search),
            Started::Task(task) => {
                self.requests.push_back((id, request_bytes));
                self.tasks.spawn(async move { (id, task.await) });
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.searches.is_empty() && self.requests.is_empty()
    }

    pub fn is_full(&self, limits: &Limits) -> bool {
        let searches = self.searches.iter().map(|search| search.request_bytes());
        self.searches.len() + self.requests.len() >= limits.operations_in_flight
            || searches.chain(self.requests.iter().map(|&(_, bytes)| bytes)).sum::<usize>() >= limits.message_bytes
    }

    pub fn has_searches(&self) -> bool {
        !self.searches.is_empty()
    }

    pub fn has_task(&self, id: MessageId) -> bool {
        self.requests.iter().any(|&(other, _)| other == id)
    }

    pub fn resume_search(&mut self, client: &mut Client, out: &mut Vec<u8>) {
        let unfinished = self.searches.pop_front().and_then(|search| client.resume(search, out));
        self.searches.extend(unfinished);
    }

    /// Says whether there was such a search.
    pub fn stop_search(&mut self, id: MessageId) -> bool {
        let at = self.searches.iter().position(|search| search.id() == id);
        at.and_then(|at| self.searches.remove(at)).is_some()
    }

    pub fn stop_searches(&mut self) {
        self.searches.clear();
    }

    /// Appends the replies of the tasks that have ended, and says whether there were any.
    pub fn collect(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Result<bool, JoinError> {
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
