//! Ends a connection whose client keeps it waiting for too long.
//!
//! No request sets a timer or reads a clock for this. One slow timer per connection looks at what the session is
//! waiting for, and finds it stuck if that has stayed the same. So a limit never strikes early, and at most a quarter
//! late.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use humantime::format_duration;
use tokio::time::{Instant, Sleep, sleep};

use crate::config::Connections;
use crate::node::Node;

/// What a session waits for. Each count changes when its client makes progress.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Wait {
    Request {
        messages: u64,
        sent_bytes: u64,
    },
    RestOfMessage {
        messages: u64,
    },
    Reader {
        sent_bytes: u64,
    },
    /// The server itself.
    Operation,
}

pub(super) struct Watchdog {
    timer: Pin<Box<Sleep>>,
    seen: Wait,
    since: Instant,
}

impl Watchdog {
    pub fn new(limits: &Connections) -> Self {
        Self { timer: Box::pin(sleep(interval(limits))), seen: Wait::Operation, since: Instant::now() }
    }

    /// Ready, with the cause, once the connection is to end.
    #[inline]
    pub fn poll(&mut self, cx: &mut Context<'_>, node: &Node, wait: Wait) -> Poll<String> {
        loop {
            ready!(self.timer.as_mut().poll(cx));
            if let Some(cause) = self.look(&node.setup().config.connections, wait) {
                return Poll::Ready(cause);
            }
        }
    }

    #[cold]
    fn look(&mut self, limits: &Connections, wait: Wait) -> Option<String> {
        let now = Instant::now();
        if wait != self.seen {
            (self.seen, self.since) = (wait, now);
        }
        let (limit, fault, mend, key) = match wait {
            Wait::Request { .. } => (limits.idle_time, "no request came for", "connect again", "idle_time"),
            Wait::RestOfMessage { .. } => {
                (limits.message_time, "a message was unfinished after", "send it faster", "message_time")
            }
            Wait::Reader { .. } => (limits.stall_time, "no reply was read for", "keep reading", "stall_time"),
            Wait::Operation => (Duration::MAX, "", "", ""),
        };
        let left = limit.saturating_sub(now - self.since);
        self.timer.as_mut().reset(now + left.min(interval(limits)));
        left.is_zero().then(|| format!("{fault} {}; {mend}, or raise `limits.{key}`", format_duration(limit)))
    }
}

fn interval(limits: &Connections) -> Duration {
    limits.idle_time.min(limits.message_time).min(limits.stall_time) / 4
}
