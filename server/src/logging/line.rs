//! One line of the log. Whatever its text holds, it stays one line and sends no command to a terminal.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing::Level;

use crate::clock::Timestamp;
use crate::config::LogFormat;
use crate::wording::is_unsafe;

static JSON: AtomicBool = AtomicBool::new(false);

pub(super) fn set_format(format: LogFormat) {
    JSON.store(format == LogFormat::Json, Relaxed);
}

/// A log that cannot be written must not stop the node, and there is nowhere else to tell of it.
pub(super) fn emit(lines: &str) {
    let _ = io::stderr().write_all(lines.as_bytes());
}

pub(super) struct Line<'a> {
    out: &'a mut String,
    json: bool,
}

impl<'a> Line<'a> {
    pub(super) fn begin(out: &'a mut String, unix_micros: u64, level: Level, message: &str) -> Self {
        let (mut line, time) = (Self { out, json: JSON.load(Relaxed) }, Timestamp(unix_micros));
        if line.json {
            line.push(format_args!(r#"{{"time":"{time}","level":"{level}""#));
            line.text("message", message);
        } else {
            line.push(format_args!("{time} {level:>5} "));
            line.push_escaped(message, false);
        }
        line
    }

    pub(super) fn text(&mut self, name: &'static str, value: &str) {
        self.push_name(name);
        self.out.push('"');
        self.push_escaped(value, true);
        self.out.push('"');
    }

    pub(super) fn number(&mut self, name: &'static str, value: u64) {
        self.push_name(name);
        self.push(format_args!("{value}"));
    }

    pub(super) fn end(self) {
        self.out.push_str(if self.json { "}\n" } else { "\n" });
    }

    fn push_name(&mut self, name: &str) {
        self.out.extend(if self.json { [",\"", name, "\":"] } else { [" ", name, "="] });
    }

    /// By JSON's rules in both formats. Beyond those, it escapes what breaks a line or turns it around on a screen.
    fn push_escaped(&mut self, text: &str, quoted: bool) {
        for character in text.chars() {
            match character {
                '"' | '\\' if quoted => self.out.extend(['\\', character]),
                '\n' => self.out.push_str("\\n"),
                _ if is_unsafe(character) => self.push(format_args!("\\u{:04x}", u32::from(character))),
                _ => self.out.push(character),
            }
        }
    }

    fn push(&mut self, text: fmt::Arguments) {
        // Writing to a string cannot fail.
        let _ = self.out.write_fmt(text);
    }
}
