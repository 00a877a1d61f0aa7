//! Groups lines into entries.

use std::io::BufRead;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};

use super::lines::{Line, Lines};
use super::{Cause, Entry, Error, Field, MAX_ENTRY_BYTES};
use crate::names::excerpt;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireCanonical),
);

/// After an error it goes on with the next entry, so that one run can report many. A failure to read ends it.
pub struct Reader<R> {
    lines: Lines<R>,
    pub(super) max_entry_bytes: usize,
    /// The entry so far. Each finished one gets a copy of exactly its size.
    buffer: Vec<u8>,
    fields: Vec<Field>,
    decoded: Vec<u8>,
    /// No blank line has ended the current record yet.
    in_record: bool,
    finished: bool,
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<Entry, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.finished {
            return None;
        }
        let result = self.skip_record().and_then(|()| self.entry());
        self.finished |= matches!(result, Err(Error { cause: Cause::Io(_) | Cause::Utf16, .. }));
        result.transpose()
    }
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R) -> Self {
        Self {
            lines: Lines::new(input),
            max_entry_bytes: MAX_ENTRY_BYTES,
            buffer: Vec::new(),
            fields: Vec::new(),
            decoded: Vec::new(),
            in_record: false,
            finished: false,
        }
    }

    /// Passes over what is left of a record that had an error.
    fn skip_record(&mut self) -> Result<(), Error> {
        while self.in_record {
            self.buffer.clear();
            self.read_line(0)?;
        }
        Ok(())
    }

    fn entry(&mut self) -> Result<Option<Entry>, Error> {
        let Some(first) = self.find_dn()? else { return Ok(None) };
        let dn = self.buffer[first.value].to_vec();
        self.buffer.clear();
        self.fields.clear();
        // `changeType` is also an attribute of change log entries, so it is a keyword only right after the DN.
        let mut after_dn = true;
        while let Some(field) = self.field()? {
            let (name, value) = self.parts(&field);
            let fail = |cause| Err(Error { line: field.line, cause });
            if name.eq_ignore_ascii_case(b"dn") {
                return fail(Cause::SecondDn);
            }
            if std::mem::take(&mut after_dn) {
                if name.eq_ignore_ascii_case(b"control") {
                    return fail(Cause::ChangeRecord("control".into()));
                }
                if name.eq_ignore_ascii_case(b"changetype") {
                    if value.trim_ascii().eq_ignore_ascii_case(b"add") {
                        continue;
                    }
                    return fail(Cause::ChangeRecord(format!("changetype: {}", excerpt(value))));
                }
            }
            self.fields.push(field);
        }
        Ok(Some(Entry { line: first.line, dn, buffer: self.buffer.clone(), fields: self.fields.clone() }))
    }

    /// Reads up to the next `dn`, past the version and what ldapsearch prints about the search itself.
    fn find_dn(&mut self) -> Result<Option<Field>, Error> {
        let mut in_trailer = false;
        while !self.finished {
            self.buffer.clear();
            self.fields.clear();
            let Some(field) = self.field()? else {
                in_trailer = false;
                continue;
            };
            let (name, value) = self.parts(&field);
            let value = value.trim_ascii();
            let is = |keyword: &str| name.eq_ignore_ascii_case(keyword.as_bytes());
            let fail = |cause| Err(Error { line: field.line, cause });
            if is("dn") {
                return Ok(Some(field));
            } else if is("version") {
                if value != b"1" {
                    return fail(Cause::Version(excerpt(value)));
                }
            } else if is("result") && value != b"0" && !value.starts_with(b"0 ") {
                return fail(Cause::SearchFailed(excerpt(value)));
            } else if is("search") || is("result") || is("ref") {
                in_trailer = true;
            } else if !in_trailer {
                return fail(Cause::NoDn(excerpt(name)));
            }
        }
        Ok(None)
    }

    /// The next line that is not a comment, or `None` at the end of the record.
    fn field(&mut self) -> Result<Option<Field>, Error> {
        let start = self.buffer.len();
        // The list of fields counts too: short lines take more room there than in the buffer.
        let room = self.max_entry_bytes.saturating_sub(self.fields.len() * size_of::<Field>());
        loop {
            let line = self.lines.count + 1;
            match self.read_line(room)? {
                Line::Blank | Line::EndOfInput => return Ok(None),
                Line::TooLong => return Err(Error { line, cause: Cause::TooLarge }),
                Line::Text => match self.buffer[start..].trim_ascii_end() {
                    [] | [b'#', ..] => self.buffer.truncate(start),
                    _ => return self.parse(line, start).map(Some).map_err(|cause| Error { line, cause }),
                },
            }
        }
    }

    fn read_line(&mut self, max_bytes: usize) -> Result<Line, Error> {
        let line = self.lines.count + 1;
        let read = self.lines.read(&mut self.buffer, max_bytes).map_err(|error| Error { line, cause: error.into() })?;
        self.in_record = matches!(read, Line::Text | Line::TooLong);
        self.finished = read == Line::EndOfInput;
        // Such a file is all one line, and an error about its DN could quote a password.
        if line == 1 && self.buffer.trim_ascii_end().contains(&b'\r') {
            return Err(Error { line, cause: Cause::CarriageReturns });
        }
        Ok(read)
    }

    /// Parses the line that ends the buffer, decoding base64 in place.
    fn parse(&mut self, line: u64, start: usize) -> Result<Field, Cause> {
        let text = &self.buffer[start..];
        let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b';' | b'.' | b'_');
        let (name, rest) = text.split_at(text.iter().take_while(|byte| in_name(byte)).count());
        let description = start..start + name.len();
        let value_start = match (name, rest) {
            ([_, ..], [b':', b'<', ..]) => return Err(Cause::Url(excerpt(name))),
            ([_, ..], [b':', b':', encoded @ ..]) => {
                self.decoded.clear();
                BASE64
                    .decode_vec(encoded.trim_ascii(), &mut self.decoded)
                    .map_err(|_| Cause::NotBase64(excerpt(name)))?;
                self.buffer.truncate(description.end);
                self.buffer.extend_from_slice(&self.decoded);
                description.end
            }
            ([_, ..], [b':', value @ ..]) if value.is_ascii() || str::from_utf8(value).is_ok() => {
                description.end + 1 + value.iter().take_while(|&&byte| byte == b' ').count()
            }
            ([_, ..], [b':', ..]) => return Err(Cause::NotUtf8(excerpt(name))),
            ([], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) if line == 1 => return Err(Cause::Utf16),
            ([], [b' ', ..]) => return Err(Cause::StrayContinuation),
            _ if rest.contains(&b':') => return Err(Cause::BadDescription),
            _ => return Err(Cause::NoColon),
        };
        Ok(Field { line, description, value: value_start..self.buffer.len() })
    }

    fn parts(&self, field: &Field) -> (&[u8], &[u8]) {
        (&self.buffer[field.description.clone()], &self.buffer[field.value.clone()])
    }
}
