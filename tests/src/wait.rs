//! Waiting for a condition. Tests never wait for a length of time.

use std::thread;
use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it can be generous to a busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// `what` completes the sentence "gave up waiting until ...".
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || if holds() { Ok(()) } else { Err(String::new()) });
}

/// Repeats `attempt` until it succeeds. At the deadline, its last error explains the failure.
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(why) if start.elapsed() > PATIENCE => panic!("gave up waiting until {what}\n{why}"),
            // Backing off keeps a short wait exact, and a long one from starving the servers.
            Err(_) => thread::sleep((start.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(500))),
        }
    }
}
