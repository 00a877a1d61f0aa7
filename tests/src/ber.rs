//! Just enough BER to write requests and to check replies without decoding them.
//!
//! It shares nothing with the server's codec, so that one mistake cannot be made on both sides.

pub const BOOLEAN: u8 = 0x01;
pub const INTEGER: u8 = 0x02;
pub const OCTET_STRING: u8 = 0x04;
pub const ENUMERATED: u8 = 0x0a;
pub const SEQUENCE: u8 = 0x30;
pub const SET: u8 = 0x31;

pub const BIND_RESPONSE: u8 = 0x61;
pub const SEARCH_ENTRY: u8 = 0x64;
pub const SEARCH_DONE: u8 = 0x65;
pub const MODIFY_RESPONSE: u8 = 0x67;
pub const ADD_RESPONSE: u8 = 0x69;
pub const EXTENDED_RESPONSE: u8 = 0x78;
pub const INTERMEDIATE_RESPONSE: u8 = 0x79;

pub fn element(tag: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(content.len() + 6);
    bytes.push(tag);
    if content.len() < 0x80 {
        bytes.push(content.len() as u8);
    } else {
        let digits = &content.len().to_be_bytes()[content.len().leading_zeros() as usize / 8..];
        bytes.push(0x80 | digits.len() as u8);
        bytes.extend_from_slice(digits);
    }
    bytes.extend_from_slice(content);
    bytes
}

pub fn constructed(tag: u8, parts: &[Vec<u8>]) -> Vec<u8> {
    element(tag, &parts.concat())
}

pub fn string(text: &str) -> Vec<u8> {
    element(OCTET_STRING, text.as_bytes())
}

pub fn integer(tag: u8, value: u32) -> Vec<u8> {
    // One spare bit, since a leading 1 would make the number negative.
    let length = (32 - value.leading_zeros() as usize) / 8 + 1;
    element(tag, &u64::from(value).to_be_bytes()[8 - length..])
}

/// Takes the first element off `bytes` and returns its tag and content, or nothing if it is not all there.
pub fn take<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let ([tag, first], rest) = bytes.split_first_chunk()?;
    let (length, rest) = match usize::from(*first) {
        short @ ..0x80 => (short, rest),
        long => rest.split_at_checked(long & 0x7f).map(|(digits, rest)| (number(digits) as usize, rest))?,
    };
    let (content, rest) = rest.split_at_checked(length)?;
    *bytes = rest;
    Some((*tag, content))
}

fn number(digits: &[u8]) -> u32 {
    digits.iter().fold(0, |value, digit| (value << 8) | u32::from(*digit))
}

/// An LDAPMessage, opened only as far as its operation.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    pub id: u32,
    pub tag: u8,
    pub body: &'a [u8],
    /// One after another; empty if there are none.
    pub controls: &'a [u8],
}

impl<'a> Message<'a> {
    /// `content` is that of the message's outer sequence.
    pub fn parse(mut content: &'a [u8]) -> Option<Self> {
        let (INTEGER, id) = take(&mut content)? else { return None };
        let (tag, body) = take(&mut content)?;
        let controls = take(&mut content).unwrap_or_default().1;
        Some(Self { id: number(id), tag, body, controls })
    }

    /// Whether it ends its operation.
    pub fn is_result(self) -> bool {
        !matches!(self.tag, SEARCH_ENTRY | INTERMEDIATE_RESPONSE)
    }

    /// The result code, if this is a result.
    pub fn code(mut self) -> Option<u32> {
        take(&mut self.body).filter(|(tag, _)| *tag == ENUMERATED).map(|(_, digits)| number(digits))
    }

    /// The DN, if this is an entry.
    pub fn dn(mut self) -> Option<&'a [u8]> {
        take(&mut self.body).filter(|(tag, _)| *tag == OCTET_STRING).map(|(_, dn)| dn)
    }
}
