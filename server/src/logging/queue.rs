//! Events wait here for a thread that writes them, so that a log whose reader has stalled holds up no task.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use std::{mem, thread};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tracing::Level;

use super::line::{self, Line};
use crate::clock;

const MAX_BYTES: usize = 1 << 20;

static IS_USED: AtomicBool = AtomicBool::new(false);
static QUEUE: Mutex<Queue> = Mutex::new(Queue { lines: String::new(), dropped: 0, is_written: true });
static CHANGED: Condvar = Condvar::new();

struct Queue {
    lines: String,
    dropped: u64,
    /// Whether the thread has nothing left, here or in hand.
    is_written: bool,
}

/// A plain file has no reader to wait for. It is written at once, so that not even a kill loses a line.
pub(super) fn start() -> io::Result<()> {
    let stderr = io::stderr().as_fd().try_clone_to_owned().and_then(|stderr| File::from(stderr).metadata());
    if !stderr.is_ok_and(|stderr| stderr.is_file()) {
        thread::Builder::new().name("log".into()).spawn(keep_writing)?;
        IS_USED.store(true, Relaxed);
    }
    Ok(())
}

pub(super) fn push(line: &str) {
    if !IS_USED.load(Relaxed) {
        return line::emit(line);
    }
    let mut queue = QUEUE.lock();
    if queue.lines.len() < MAX_BYTES {
        queue.lines.push_str(line);
    } else {
        queue.dropped += 1;
    }
    queue.is_written = false;
    CHANGED.notify_all();
}

pub(super) fn wait_until_written(deadline: Instant) {
    CHANGED.wait_while_until(&mut QUEUE.lock(), |queue| !queue.is_written, deadline);
}

fn keep_writing() {
    let mut queue = QUEUE.lock();
    loop {
        CHANGED.wait_while(&mut queue, |queue| queue.lines.is_empty());
        let (mut lines, dropped) = (mem::take(&mut queue.lines), mem::take(&mut queue.dropped));
        if dropped > 0 {
            let text = format!("{dropped} lines were not logged; give the log a faster reader");
            Line::begin(&mut lines, clock::unix_micros(), Level::ERROR, &text).end();
        }
        MutexGuard::unlocked(&mut queue, || line::emit(&lines));
        queue.is_written = queue.lines.is_empty();
        CHANGED.notify_all();
    }
}
