//! Splits the text of a DN into types and values, borrowing all that needs no unescaping.

use smallvec::SmallVec;

use super::{DnError, MAX_DN_BYTES, MAX_DN_DEPTH, write_escaped};
use crate::names::{excerpt, hex_pair, is_name_or_oid};
use crate::{AttributeType, Schema, syntax};

/// One `type=value`.
pub(super) struct Ava<'a> {
    written_name: &'a str,
    pub(super) kind: Option<&'a AttributeType>,
    value: Value<'a>,
    /// The value is printable ASCII with no space and nothing to escape.
    pub(super) is_word: bool,
    /// It follows a `+`.
    pub(super) continues_rdn: bool,
}

enum Value<'a> {
    /// Needs no escaping when it is written back.
    Plain(&'a str),
    Unescaped(Vec<u8>),
}

impl Ava<'_> {
    pub(super) fn name(&self) -> &str {
        self.kind.map_or(self.written_name, |kind| &kind.name)
    }

    pub(super) fn value(&self) -> &[u8] {
        match &self.value {
            Value::Plain(text) => text.as_bytes(),
            Value::Unescaped(bytes) => bytes,
        }
    }

    pub(super) fn write_value(&self, out: &mut String) {
        match &self.value {
            Value::Plain(text) => out.push_str(text),
            Value::Unescaped(bytes) => write_escaped(bytes, out),
        }
    }
}

pub(super) fn split<'a>(
    text: &'a [u8],
    schema: Option<&'a Schema>,
    avas: &mut SmallVec<[Ava<'a>; 8]>,
) -> Result<(), DnError> {
    if text.len() > MAX_DN_BYTES {
        return Err(DnError::TooLong);
    }
    let mut rest = skip_spaces(str::from_utf8(text).map_err(|_| DnError::NotUtf8)?);
    if rest.is_empty() {
        return Ok(());
    }
    let (mut depth, mut continues_rdn) = (0, false);
    loop {
        depth += usize::from(!continues_rdn);
        if depth > MAX_DN_DEPTH {
            return Err(DnError::TooDeep);
        }
        let equals = rest.bytes().position(|byte| byte == b'=').ok_or_else(|| no_type(rest))?;
        let written_name = rest[..equals].trim_ascii_end();
        let kind = schema.and_then(|schema| schema.attribute(written_name.as_bytes())).map(|kind| &**kind);
        if kind.is_none() && !is_name_or_oid(written_name.as_bytes()) {
            return Err(no_type(rest));
        }
        rest = skip_spaces(&rest[equals + 1..]);
        let (value, is_word) = take_value(&mut rest)?;
        let ava = Ava { written_name, kind, value, is_word, continues_rdn };
        if ava.value().is_empty() {
            return Err(DnError::EmptyValue(excerpt(written_name.as_bytes())));
        }
        avas.push(ava);
        continues_rdn = match rest.as_bytes().first() {
            None => return Ok(()),
            Some(b',' | b';') => false,
            Some(b'+') => true,
            Some(_) => return Err(DnError::Unescaped('"')),
        };
        rest = skip_spaces(&rest[1..]);
    }
}

fn no_type(rest: &str) -> DnError {
    match rest.split([',', ';', '+']).next().unwrap_or_default() {
        "" => DnError::EmptyRdn,
        part => DnError::NoType(excerpt(part.as_bytes())),
    }
}

fn skip_spaces(text: &str) -> &str {
    &text[text.bytes().take_while(|&byte| byte == b' ').count()..]
}

const WORD: u8 = 0;
const TEXT: u8 = 1;
const SPECIAL: u8 = 2;

static BYTE_KINDS: [u8; 256] = {
    let mut kinds = [WORD; 256];
    let mut byte = 0;
    while byte < 256 {
        kinds[byte] = match byte as u8 {
            0..0x20 | 0x7f | b'"' | b'+' | b',' | b';' | b'<' | b'>' | b'\\' => SPECIAL,
            b' ' | 0x80.. => TEXT,
            _ => WORD,
        };
        byte += 1;
    }
    kinds
};

/// Leaves `rest` at the separator after the value. Also says whether the value is a word.
fn take_value<'a>(rest: &mut &'a str) -> Result<(Value<'a>, bool), DnError> {
    let bytes = rest.as_bytes();
    let (mut end, mut seen) = (0, WORD);
    while let Some(kind) = bytes.get(end).map(|&byte| BYTE_KINDS[usize::from(byte)]).filter(|&kind| kind != SPECIAL) {
        seen |= kind;
        end += 1;
    }
    if !matches!(bytes.get(end), None | Some(b',' | b';' | b'+')) {
        return Ok((Value::Unescaped(take_escaped(rest)?), false));
    }
    let text = rest[..end].trim_ascii_end();
    *rest = &rest[end..];
    match text.strip_prefix('#') {
        Some(hex) => Ok((Value::Unescaped(decode_ber_string(hex.as_bytes()).ok_or(DnError::BadHex)?), false)),
        None => Ok((Value::Plain(text), seen == WORD)),
    }
}

fn take_escaped(rest: &mut &str) -> Result<Vec<u8>, DnError> {
    let bytes = rest.as_bytes();
    if bytes.starts_with(b"#") {
        return Err(DnError::BadHex);
    }
    let quoted = bytes.starts_with(b"\"");
    let mut at = usize::from(quoted);
    let mut value = Vec::new();
    // The length without the bare spaces at the end.
    let mut kept = 0;
    loop {
        match bytes.get(at) {
            Some(b'"') if quoted => {
                *rest = skip_spaces(&rest[at + 1..]);
                return Ok(value);
            }
            None if quoted => return Err(DnError::Unescaped('"')),
            None => break,
            Some(b',' | b';' | b'+') if !quoted => break,
            Some(&byte @ (0 | b'"' | b'<' | b'>')) if !quoted => return Err(DnError::Unescaped(char::from(byte))),
            Some(b'\\') => {
                let (byte, width) = match bytes.get(at + 1) {
                    Some(byte) if b" \"#+,;<=>\\".contains(byte) => (*byte, 2),
                    _ => (hex_pair(&bytes[at + 1..]).ok_or(DnError::BadEscape)?, 3),
                };
                value.push(byte);
                kept = value.len();
                at += width;
            }
            Some(&byte) => {
                value.push(byte);
                if byte != b' ' {
                    kept = value.len();
                }
                at += 1;
            }
        }
    }
    value.truncate(kept);
    *rest = &rest[at..];
    Ok(value)
}

/// RFC 4514 2.4. Java writes the e-mail address in a certificate's subject this way.
fn decode_ber_string(hex: &[u8]) -> Option<Vec<u8>> {
    let bytes = hex.chunks(2).map(hex_pair).collect::<Option<Vec<u8>>>()?;
    let (tag, content) = syntax::ber_element(&bytes)?;
    // Octet, UTF-8, numeric, printable, teletex, IA5 and visible strings.
    matches!(tag, 0x04 | 0x0c | 0x12..=0x14 | 0x16 | 0x1a).then(|| content.to_vec())
}
