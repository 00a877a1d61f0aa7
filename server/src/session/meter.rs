//! Times, counts and logs one connection's operations.
//!
//! It reads the messages that come in and go out, so no operation can end without being seen, and none needs to know
//! of it. With neither `[http]` nor `log_operations`, a call costs a few loads.

use std::sync::Arc;
use std::time::Instant;

use crate::clock;
use crate::logging::operations::{self, Ending, Record};
use crate::node::Node;
use crate::origin::Origin;
use crate::protocol::outline::{self, Asked, Reply};
use crate::protocol::{MessageId, ResponseKind, ResultCode};

pub(super) struct Meter {
    node: Arc<Node>,
    origin: Origin,
    /// Oldest first, and bounded as the operations in flight are. It keeps its room between requests.
    open: Vec<Open>,
}

struct Open {
    id: MessageId,
    kind: ResponseKind,
    began: Instant,
    entries: u64,
    record: Option<Record>,
}

impl Meter {
    pub(super) fn new(node: Arc<Node>, origin: Origin) -> Self {
        Self { node, origin, open: Vec::new() }
    }

    /// Takes a whole message, and the DN that the connection is bound as.
    #[inline]
    pub(super) fn see_request(&mut self, message: &[u8], by: &str) {
        let logged = operations::are_wanted();
        if (logged || self.node.metrics.are_wanted())
            && let Some(asked) = Asked::read(message)
        {
            let record = logged.then(|| Record::new(self.origin, by, &asked));
            if self.open.capacity() == 0 {
                // Most clients send one request at a time, and a record is large.
                self.open.reserve_exact(1);
            }
            self.open.push(Open { id: asked.id, kind: asked.kind, began: Instant::now(), entries: 0, record });
        }
    }

    /// Takes the whole messages that have just been added to the output.
    #[inline]
    pub(super) fn see_replies(&mut self, messages: &[u8]) {
        if self.open.is_empty() {
            return;
        }
        for (id, reply) in outline::replies(messages) {
            match reply {
                Reply::Entry => {
                    self.open.iter_mut().filter(|open| open.id == id).take(1).for_each(|it| it.entries += 1)
                }
                Reply::Result(kind, code) => self.end(id, kind, Some(code)),
            }
        }
    }

    pub(super) fn see_abandoned_search(&mut self, id: MessageId) {
        self.end(id, ResponseKind::Search, None);
    }

    fn end(&mut self, id: MessageId, kind: ResponseKind, result: Option<ResultCode>) {
        if let Some(at) = self.open.iter().position(|open| open.id == id && open.kind == kind) {
            self.open[at].end(&self.node, result);
            self.open.drain(at..=at);
        }
    }
}

impl Open {
    fn end(&mut self, node: &Node, result: Option<ResultCode>) {
        let took = self.began.elapsed();
        if let Some(code) = result {
            node.metrics.count_operation(self.kind, code, took);
        }
        if let Some(record) = self.record.take() {
            record.log(Ending { unix_micros: clock::unix_micros(), result, entries: self.entries, took });
        }
    }
}

impl Drop for Meter {
    /// A write may take effect though its client has left, so it is logged all the same.
    fn drop(&mut self) {
        self.open.iter_mut().for_each(|open| open.end(&self.node, None));
    }
}
