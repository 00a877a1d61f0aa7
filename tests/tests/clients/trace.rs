//! Reads strace's account of a process's writes and syncs.

use std::collections::HashMap;

/// `-D` leaves the server as the harness's own child, and `-xx` leaves no punctuation inside strings.
pub const OPTIONS: [&str; 8] = [
    "-D",
    "-f",
    "-y",
    "-xx",
    "-s",
    "65536",
    "-e",
    "trace=pwrite64,pwritev,pwritev2,write,writev,sendto,sendmsg,fdatasync,fsync",
];

#[derive(Debug)]
pub struct Call {
    name: String,
    /// The path of the first argument, or `socket:[inode]`.
    pub file: String,
    pub bytes: Vec<u8>,
    pub succeeded: bool,
    /// Line numbers. A thread stays stopped while strace reports on it, so their order is the order of events.
    pub began: usize,
    pub ended: usize,
}

impl Call {
    pub fn is_sync(&self) -> bool {
        self.name == "fdatasync" || self.name == "fsync"
    }
}

/// The calls in the order in which they began.
pub fn parse(text: &str) -> Vec<Call> {
    let mut calls: Vec<Call> = Vec::new();
    // A call that another thread's interrupts is split over two lines.
    let mut latest_of_thread = HashMap::new();
    for (number, (thread, event)) in events(text).enumerate() {
        if let Some(call) = begin(event, number) {
            latest_of_thread.insert(thread, calls.len());
            calls.push(call);
        } else if !event.starts_with("<...") {
            continue;
        }
        if let (Some((_, result)), Some(&index)) = (event.rsplit_once(" = "), latest_of_thread.get(thread)) {
            calls[index].ended = number;
            calls[index].succeeded = result.starts_with(|first: char| first.is_ascii_digit());
        }
    }
    calls
}

pub fn has_exit_of(text: &str, pid: u32) -> bool {
    events(text).any(|(thread, event)| thread.parse() == Ok(pid) && event.starts_with("+++ exited"))
}

fn events(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split_once(' ')).map(|(thread, event)| (thread, event.trim_start()))
}

fn begin(event: &str, line: usize) -> Option<Call> {
    let (name, arguments) = event.split_once('(').filter(|(name, _)| name.chars().all(char::is_alphanumeric))?;
    let file = arguments.split(['<', '>']).nth(1).unwrap_or_default();
    Some(Call {
        name: name.to_owned(),
        file: String::from_utf8_lossy(&unescape(file)).into_owned(),
        bytes: arguments.split('"').skip(1).step_by(2).flat_map(unescape).collect(),
        succeeded: false,
        began: line,
        ended: usize::MAX,
    })
}

/// Some versions of strace escape paths, and some do not.
fn unescape(text: &str) -> Vec<u8> {
    match text.strip_prefix("\\x") {
        Some(escaped) => escaped.split("\\x").map(|hex| u8::from_str_radix(hex, 16).expect("two hex digits")).collect(),
        None => text.into(),
    }
}
