//! LDIF (RFC 2849), as export tools and editors really write it.

mod lines;
mod reader;

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

pub use self::reader::Reader;

const MAX_ENTRY_BYTES: usize = 1 << 30;

#[derive(Clone, Debug)]
pub struct Entry {
    /// Of the `dn`, counted from 1.
    pub line: u64,
    pub dn: Vec<u8>,
    buffer: Vec<u8>,
    fields: Vec<Field>,
}

/// One unfolded, decoded line, as places in the entry's buffer.
#[derive(Clone, Debug)]
struct Field {
    line: u64,
    description: Range<usize>,
    value: Range<usize>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Value<'a> {
    pub line: u64,
    /// As written.
    pub description: &'a [u8],
    /// With any trailing spaces.
    pub bytes: &'a [u8],
}

impl Entry {
    /// About what it takes in memory.
    pub fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.dn.len() + self.buffer.len() + size_of_val(&self.fields[..])
    }

    /// In the order of the file, where the values of one attribute need not be together.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value<'_>> + Clone {
        self.fields.iter().map(|field| Value {
            line: field.line,
            description: &self.buffer[field.description.clone()],
            bytes: &self.buffer[field.value.clone()],
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    pub line: u64,
    pub cause: Cause,
}

/// Never quotes a value, which could be a password.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("the line has no colon; write `name: value`, or start it with a space if it continues the line above")]
    NoColon,
    #[error(
        "the text before the colon is not an attribute name; start the line with a space if it continues the one above"
    )]
    BadDescription,
    #[error("the line starts with a space but has no line to continue; remove the space, or the blank line above")]
    StrayContinuation,
    #[error("the value of `{0}` is not base64; use a single colon for plain text")]
    NotBase64(String),
    #[error(
        "the value of `{0}` is not UTF-8; convert the file (`iconv -f latin1 -t utf-8`), or write binary values in base64 after `::`"
    )]
    NotUtf8(String),
    #[error("the file is UTF-16, not UTF-8; convert it (`iconv -f utf-16 -t utf-8`)")]
    Utf16,
    #[error("lines end in a carriage return alone; convert the file (`tr '\\r' '\\n'`)")]
    CarriageReturns,
    #[error("the value of `{0}` is a URL to fetch, which import does not do; write the value in base64 after `::`")]
    Url(String),
    #[error("the entry starts with `{0}`, not with `dn`; add its `dn` line, or remove the blank line above")]
    NoDn(String),
    #[error("a second `dn` in one entry; put a blank line before it")]
    SecondDn,
    #[error("this is a change record (`{0}`), but import takes only entries; apply it with ldapmodify")]
    ChangeRecord(String),
    #[error("LDIF version `{0}` is unknown; only version 1 exists")]
    Version(String),
    #[error("the search ended with code {0}, so entries may be missing; export again, with no size or time limit")]
    SearchFailed(String),
    #[error("the entry is over {MAX_ENTRY_BYTES} bytes long; split it, or check that the file is LDIF")]
    TooLarge,
    #[error("reading failed: {0}")]
    Io(#[from] std::io::Error),
}

/// Appends one line, unfolded. The value is in base64 unless it is printable ASCII that would read back unchanged.
pub fn write_value(out: &mut Vec<u8>, description: &[u8], value: &[u8]) {
    let plain = value.iter().fold(true, |plain, byte| plain & (b' '..=b'~').contains(byte))
        && !matches!(value, [b' ' | b':' | b'<', ..] | [.., b' ']);
    out.extend_from_slice(description);
    if value.is_empty() {
        out.push(b':');
    } else if plain {
        out.extend_from_slice(b": ");
        out.extend_from_slice(value);
    } else {
        out.extend_from_slice(b":: ");
        let start = out.len();
        out.resize(start + value.len().div_ceil(3) * 4, 0);
        BASE64_STANDARD.encode_slice(value, &mut out[start..]).expect("the room was just made");
    }
    out.push(b'\n');
}

#[cfg(test)]
mod tests;
