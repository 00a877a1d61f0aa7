//! Unfolds the lines of an LDIF file.

use std::io::{self, BufRead};

pub(super) struct Lines<R> {
    input: R,
    /// Physical lines read so far.
    pub(super) count: u64,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Line {
    Text,
    Blank,
    /// It was read to its end, but only its start was kept.
    TooLong,
    EndOfInput,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, count: 0 }
    }

    /// Appends the next line and its continuations, without letting `out` grow past `max_bytes`.
    pub(super) fn read(&mut self, out: &mut Vec<u8>, max_bytes: usize) -> io::Result<Line> {
        if self.peek()?.is_none() {
            return Ok(Line::EndOfInput);
        }
        let start = out.len();
        let mut whole = self.read_physical(out, max_bytes)?;
        if self.count == 1 && out[start..].starts_with("\u{feff}".as_bytes()) {
            out.drain(start..start + 3);
        }
        if whole && out.len() == start {
            return Ok(Line::Blank);
        }
        while self.peek()? == Some(b' ') {
            self.input.consume(1);
            whole &= self.read_physical(out, max_bytes)?;
        }
        Ok(if whole { Line::Text } else { Line::TooLong })
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.input.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.map(|bytes| bytes.first().copied()),
            }
        }
    }

    /// Whether all of it fitted.
    fn read_physical(&mut self, out: &mut Vec<u8>, max_bytes: usize) -> io::Result<bool> {
        self.count += 1;
        let start = out.len();
        let mut whole = true;
        loop {
            let available = match self.input.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result?,
            };
            let newline = memchr::memchr(b'\n', available);
            let length = newline.unwrap_or(available.len());
            // A lone carriage return always fits, so that a blank line is seen however full `out` is.
            whole &= out.len() + length <= max_bytes.max(start + 1);
            if whole {
                out.extend_from_slice(&available[..length]);
            }
            self.input.consume(length + usize::from(newline.is_some()));
            if newline.is_some() || length == 0 {
                break;
            }
        }
        if out[start..].ends_with(b"\r") {
            out.pop();
        }
        Ok(whole)
    }
}
