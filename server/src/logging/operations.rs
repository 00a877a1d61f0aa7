//! The optional line for each operation.
//!
//! A request only copies a record of fixed size into a queue, with no lock, allocation or system call. A thread of its
//! own writes the lines. If the log cannot keep up, lines are dropped and counted, and no client waits.

use std::fmt::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;
use tracing::Level;

use super::line::{self, Line};
use crate::metrics::name_of;
use crate::origin::Origin;
use crate::protocol::outline::Asked;
use crate::protocol::{MessageId, ResponseKind, ResultCode};

const QUEUE_LENGTH: usize = 8192;
/// The writer polls, since waking it would cost a request a lock and a system call.
const PAUSE: Duration = Duration::from_millis(10);
const EXCERPT_BYTES: usize = 200;

static WANTED: AtomicBool = AtomicBool::new(false);
static DROPPED: AtomicU64 = AtomicU64::new(0);
static QUEUE: OnceLock<(SyncSender<Record>, Mutex<Receiver<Record>>)> = OnceLock::new();

/// It has no place for an attribute's value, so no password can reach the log.
pub struct Record {
    origin: Origin,
    id: MessageId,
    kind: ResponseKind,
    by: Excerpt,
    target: Excerpt,
    filter: Excerpt,
    ending: Ending,
}

#[derive(Default)]
pub struct Ending {
    pub unix_micros: u64,
    /// Absent if the client abandoned the operation, or left before its end.
    pub result: Option<ResultCode>,
    pub entries: u64,
    pub took: Duration,
}

pub fn are_wanted() -> bool {
    WANTED.load(Relaxed)
}

pub(super) fn set_wanted(wanted: bool) -> io::Result<()> {
    if wanted && QUEUE.get().is_none() {
        thread::Builder::new().name("operation log".into()).spawn(|| {
            loop {
                if !flush() {
                    thread::sleep(PAUSE);
                }
            }
        })?;
        let (sender, receiver) = mpsc::sync_channel(QUEUE_LENGTH);
        QUEUE.get_or_init(|| (sender, Mutex::new(receiver)));
    }
    WANTED.store(wanted, Relaxed);
    Ok(())
}

/// Writes what is queued, and says whether the queue was busy enough to be looked at again at once.
pub(super) fn flush() -> bool {
    let Some((_, queue)) = QUEUE.get() else { return false };
    let (queue, mut lines) = (queue.lock(), String::new());
    let count = queue.try_iter().take(QUEUE_LENGTH).map(|record| record.write(&mut lines)).count();
    line::emit(&lines);
    let dropped = DROPPED.swap(0, Relaxed);
    if dropped > 0 {
        tracing::error!(
            "{dropped} operations were not logged; give the log a faster reader, or unset `log_operations`"
        );
    }
    count > QUEUE_LENGTH / 8
}

impl Record {
    pub fn new(origin: Origin, by: &str, asked: &Asked) -> Self {
        let mut filter = Excerpt::of(b"");
        // A filter that is too long or malformed is shown as far as it goes.
        let _ = asked.write_filter_shape(&mut filter);
        let (by, target) = (Excerpt::of(by.as_bytes()), Excerpt::of(asked.target()));
        Self { origin, id: asked.id, kind: asked.kind, by, target, filter, ending: Ending::default() }
    }

    pub fn log(self, ending: Ending) {
        if QUEUE.get().is_some_and(|(queue, _)| queue.try_send(Self { ending, ..self }).is_err()) {
            DROPPED.fetch_add(1, Relaxed);
        }
    }

    fn write(&self, out: &mut String) {
        let Ending { unix_micros, result, entries, took } = self.ending;
        let mut line = Line::begin(out, unix_micros, Level::INFO, "operation");
        line.text("client", &self.origin.to_string());
        line.number("id", self.id.into());
        line.text("operation", name_of(self.kind));
        line.text("by", &self.by.to_string());
        let target = self.target.to_string();
        if self.kind == ResponseKind::Extended {
            line.text("oid", &target);
        } else if result != Some(ResultCode::INVALID_DN_SYNTAX) && (target.is_empty() || target.contains('=')) {
            // What is not a DN may be a password that was typed into the wrong field.
            line.text("dn", &target);
        }
        if self.kind == ResponseKind::Search {
            line.text("filter", &self.filter.to_string());
            line.number("entries", entries);
        }
        if let Some(result) = result {
            line.number("result", result.0.into());
        }
        line.number("micros", took.as_micros() as u64);
        line.end();
    }
}

/// The start of a client's text.
struct Excerpt {
    bytes: [u8; EXCERPT_BYTES],
    length: usize,
    cut: bool,
}

impl Excerpt {
    fn of(text: &[u8]) -> Self {
        let mut excerpt = Self { bytes: [0; EXCERPT_BYTES], length: 0, cut: false };
        excerpt.push(text);
        excerpt
    }

    fn push(&mut self, text: &[u8]) {
        let taken = text.len().min(EXCERPT_BYTES - self.length);
        self.bytes[self.length..][..taken].copy_from_slice(&text[..taken]);
        self.length += taken;
        self.cut |= taken < text.len();
    }
}

impl Write for Excerpt {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        if self.cut { Err(fmt::Error) } else { Ok(()) }
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", String::from_utf8_lossy(&self.bytes[..self.length]), if self.cut { "..." } else { "" })
    }
}
