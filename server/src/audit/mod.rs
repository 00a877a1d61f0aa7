//! The audit log: a line of JSON for each write and each failed bind.
//!
//! A line is in the file before its client has the result, and a write's line comes after the write is durable. So a
//! node that is killed loses no line of a write that it has acknowledged, but may keep a write that has no line. The file
//! is not synced, so a loss of power can cost any recent line. While there is none, a request pays one load.

mod command;
mod event;
mod trail;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

pub use self::command::Command;
use self::event::Event;
pub use self::trail::Trail;
use crate::clock::{self, Timestamp};
use crate::config::{Config, ConfigError};
use crate::protocol::ResultCode;

#[derive(Default)]
pub struct Log {
    is_on: AtomicBool,
    sink: Mutex<Option<Sink>>,
}

/// A file that is open and not yet in use, so that a reload which fails changes nothing.
pub struct Sink {
    file: File,
    /// Since the last line that was written whole.
    lost_lines: u64,
    /// A failed write or a loss of power may have left half a line, which must not spoil the next.
    may_be_torn: bool,
}

impl Sink {
    pub fn open(config: &Config) -> Result<Option<Self>, ConfigError> {
        let Some(written) = &config.audit_log else { return Ok(None) };
        let path = written.get_ref();
        let file = match fs::metadata(path) {
            // A pipe's reader could hold up every client.
            Ok(found) if !found.is_file() => Err(io::Error::other("it is not a regular file")),
            _ => File::options().append(true).create(true).mode(0o600).open(path),
        };
        file.map(|file| Some(Self { file, lost_lines: 0, may_be_torn: is_torn(path).unwrap_or(false) })).map_err(
            |error| {
                let mend = "name a file in a folder that the node may write to";
                config.error_at(written.span(), format_args!("cannot open {}: {error}; {mend}", path.display()))
            },
        )
    }
}

/// Whether the file ends within a line. It fails for one that is empty, or that the node may only append to.
fn is_torn(path: &Path) -> io::Result<bool> {
    let (mut file, mut last) = (File::open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last != *b"\n")
}

impl Log {
    pub fn switch_to(&self, sink: Option<Sink>) {
        self.is_on.store(sink.is_some(), Relaxed);
        *self.sink.lock() = sink;
    }

    #[inline]
    fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// A log that cannot be written does not stop logins or writes.
    fn append(&self, mut event: Event, result: ResultCode) {
        if result != ResultCode::SUCCESS {
            // A later update of its transaction may have undone it.
            event.csn = None;
            event.drop_values();
        }
        (event.time, event.result) = (Timestamp(clock::unix_micros()).to_string(), result.0);
        let mut line = vec![b'\n'];
        let encoded = serde_json::to_writer(&mut line, &event).map_err(io::Error::from);
        line.push(b'\n');
        let Some(sink) = &mut *self.sink.lock() else { return };
        let written = encoded.and_then(|()| sink.file.write_all(&line[usize::from(!sink.may_be_torn)..]));
        sink.may_be_torn = written.is_err();
        match (written, sink.lost_lines) {
            (Ok(()), 0) => {}
            (Ok(()), lost) => {
                tracing::error!("the audit log is written again, but lacks {lost} lines");
                sink.lost_lines = 0;
            }
            (Err(error), lost) => {
                if lost == 0 {
                    tracing::error!("cannot write the audit log: {error}; make room, or change `audit_log`");
                }
                sink.lost_lines += 1;
            }
        }
    }
}
