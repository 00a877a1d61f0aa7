//! Tags and lengths in the subset of BER that LDAP allows (RFC 4511 section 5.1).
//!
//! rasn can neither append to a buffer nor take in ready-made bytes, so responses are written with these.

pub(super) const BOOLEAN: u8 = 0x01;
pub(super) const INTEGER: u8 = 0x02;
pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const ENUMERATED: u8 = 0x0a;
pub(super) const SEQUENCE: u8 = 0x30;
pub(super) const SET: u8 = 0x31;

const LONG_FORM: u8 = 0x80;

pub(super) struct Header {
    pub(super) tag: u8,
    pub(super) header_bytes: usize,
    content_bytes: usize,
}

impl Header {
    pub(super) fn total_bytes(&self) -> usize {
        self.header_bytes.saturating_add(self.content_bytes)
    }
}

pub(super) enum HeaderError {
    Short,
    Malformed(&'static str),
}

#[inline]
pub(super) fn header(input: &[u8]) -> Result<Header, HeaderError> {
    let &[tag, first, ref rest @ ..] = input else { return Err(HeaderError::Short) };
    if tag & 0x1f == 0x1f {
        return Err(HeaderError::Malformed("a tag number is above 30, which LDAP never uses"));
    }
    match first {
        ..LONG_FORM => Ok(Header { tag, header_bytes: 2, content_bytes: first.into() }),
        LONG_FORM => Err(HeaderError::Malformed("a length is indefinite; LDAP allows definite lengths only")),
        0x81..=0x88 => {
            let digits = rest.get(..usize::from(first - LONG_FORM)).ok_or(HeaderError::Short)?;
            let length = digits.iter().fold(0, |length, &digit| length << 8 | u64::from(digit));
            Ok(Header { tag, header_bytes: 2 + digits.len(), content_bytes: length.try_into().unwrap_or(usize::MAX) })
        }
        _ => Err(HeaderError::Malformed("a length takes more than eight bytes")),
    }
}

#[inline]
pub(super) fn primitive(out: &mut Vec<u8>, tag: u8, contents: &[u8]) {
    match u8::try_from(contents.len()) {
        Ok(length @ ..LONG_FORM) => out.extend_from_slice(&[tag, length]),
        _ => {
            let (digits, skip) = length_digits(contents.len());
            out.extend_from_slice(&[tag, LONG_FORM | (8 - skip) as u8]);
            out.extend_from_slice(&digits[skip..]);
        }
    }
    out.extend_from_slice(contents);
}

#[inline]
pub(super) fn unsigned(out: &mut Vec<u8>, tag: u8, value: u32) {
    // One bit more than the value needs, since a set top bit would make it negative.
    let count = (u32::BITS - value.leading_zeros()) as usize / 8 + 1;
    primitive(out, tag, &u64::from(value).to_be_bytes()[8 - count..]);
}

/// An element with the shortest length. Contents of 128 bytes or more are moved once.
#[inline]
pub(super) fn nested<T>(out: &mut Vec<u8>, tag: u8, contents: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.extend_from_slice(&[tag, 0]);
    let start = out.len();
    let value = contents(out);
    match u8::try_from(out.len() - start) {
        Ok(length @ ..LONG_FORM) => out[start - 1] = length,
        _ => widen(out, start, 0),
    }
    value
}

/// An element with a four-byte length, so that large contents are never moved.
#[inline]
pub(super) fn nested_long<T>(out: &mut Vec<u8>, tag: u8, contents: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.extend_from_slice(&[tag, LONG_FORM | 4, 0, 0, 0, 0]);
    let start = out.len();
    let value = contents(out);
    match u32::try_from(out.len() - start) {
        Ok(length) => out[start - 4..start].copy_from_slice(&length.to_be_bytes()),
        Err(_) => widen(out, start, 4),
    }
    value
}

/// Writes the length of the contents at `start`, for which the `reserved` digits before them are too few.
fn widen(out: &mut Vec<u8>, start: usize, reserved: usize) {
    let (digits, skip) = length_digits(out.len() - start);
    out[start - reserved - 1] = LONG_FORM | (8 - skip) as u8;
    out.splice(start - reserved..start, digits[skip..].iter().copied());
}

/// Big-endian digits, and how many leading ones are zero.
fn length_digits(length: usize) -> ([u8; 8], usize) {
    let length = length as u64;
    (length.to_be_bytes(), length.leading_zeros() as usize / 8)
}
