//! Appends responses to a connection's output buffer. Nothing here allocates, beyond growing that buffer.

use super::ber::{self, BOOLEAN, ENUMERATED, INTEGER, OCTET_STRING, SEQUENCE, SET};
use super::{Control, MessageId, ResultCode, oid};

/// The response that ends an operation. Each discriminant is its tag.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[repr(u8)]
pub enum ResponseKind {
    Bind = 0x61,
    Search = 0x65,
    Modify = 0x67,
    Add = 0x69,
    Delete = 0x6b,
    ModifyDn = 0x6d,
    Compare = 0x6f,
    Extended = 0x78,
}

/// An LDAPResult, and the controls that go with it.
#[derive(Clone, Copy, Debug)]
pub struct Outcome<'a> {
    pub code: ResultCode,
    pub matched_dn: &'a str,
    pub text: &'a str,
    pub referrals: &'a [String],
    pub controls: &'a [Control],
}

impl<'a> Outcome<'a> {
    pub const SUCCESS: Self = Self::new(ResultCode::SUCCESS, "");

    pub const fn new(code: ResultCode, text: &'a str) -> Self {
        Self { code, matched_dn: "", text, referrals: &[], controls: &[] }
    }
}

pub fn result(out: &mut Vec<u8>, id: MessageId, kind: ResponseKind, outcome: &Outcome) {
    message(out, id, kind as u8, outcome.controls, |out| result_fields(out, outcome));
}

pub fn extended(out: &mut Vec<u8>, id: MessageId, outcome: &Outcome, name: Option<&str>, value: Option<&[u8]>) {
    message(out, id, ResponseKind::Extended as u8, outcome.controls, |out| {
        result_fields(out, outcome);
        optional(out, 0x8a, name.map(str::as_bytes));
        optional(out, 0x8b, value);
    });
}

pub fn intermediate(out: &mut Vec<u8>, id: MessageId, name: Option<&str>, value: Option<&[u8]>) {
    message(out, id, 0x79, &[], |out| {
        optional(out, 0x80, name.map(str::as_bytes));
        optional(out, 0x81, value);
    });
}

/// The last message on a connection that the server is about to close (RFC 4511 section 4.4.1).
pub fn notice_of_disconnection(out: &mut Vec<u8>, code: ResultCode, text: &str) {
    extended(out, 0, &Outcome::new(code, text), Some(oid::NOTICE_OF_DISCONNECTION), None);
}

/// `controls` is as for [`search_entry`].
pub fn search_reference(out: &mut Vec<u8>, id: MessageId, urls: &[String], controls: impl FnOnce(&mut Vec<u8>)) {
    ber::nested(out, SEQUENCE, |out| {
        ber::unsigned(out, INTEGER, id);
        ber::nested(out, 0x73, |out| strings(out, urls));
        controls(out);
    });
}

/// `attributes` appends whole PartialAttributes, and leaves what is already in the buffer alone. What it returns is
/// passed on; if that is a failure, the caller truncates the buffer to where it was. `controls` appends their list, if any.
#[inline]
pub fn search_entry<T>(
    out: &mut Vec<u8>,
    id: MessageId,
    dn: &[u8],
    attributes: impl FnOnce(&mut Vec<u8>) -> T,
    controls: impl FnOnce(&mut Vec<u8>),
) -> T {
    ber::nested_long(out, SEQUENCE, |out| {
        ber::unsigned(out, INTEGER, id);
        let written = entry(out, dn, attributes);
        controls(out);
        written
    })
}

/// One PartialAttribute, for values that are not stored ready-made.
pub fn attribute(out: &mut Vec<u8>, description: &str, values: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    ber::nested(out, SEQUENCE, |out| {
        ber::primitive(out, OCTET_STRING, description.as_bytes());
        ber::nested(out, SET, |out| strings(out, values));
    });
}

#[inline]
pub(super) fn entry<T>(out: &mut Vec<u8>, dn: &[u8], attributes: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    ber::nested_long(out, 0x64, |out| {
        ber::primitive(out, OCTET_STRING, dn);
        ber::nested_long(out, SEQUENCE, attributes)
    })
}

pub(super) fn control_list(out: &mut Vec<u8>, tag: u8, controls: &[Control]) {
    ber::nested(out, tag, |out| {
        for control in controls {
            ber::nested(out, SEQUENCE, |out| {
                ber::primitive(out, OCTET_STRING, control.oid.as_bytes());
                optional(out, BOOLEAN, control.critical.then_some(&[0xff]));
                optional(out, OCTET_STRING, control.value.as_deref());
            });
        }
    });
}

fn message(out: &mut Vec<u8>, id: MessageId, tag: u8, controls: &[Control], body: impl FnOnce(&mut Vec<u8>)) {
    ber::nested(out, SEQUENCE, |out| {
        ber::unsigned(out, INTEGER, id);
        ber::nested(out, tag, body);
        if !controls.is_empty() {
            control_list(out, 0xa0, controls);
        }
    });
}

fn result_fields(out: &mut Vec<u8>, outcome: &Outcome) {
    ber::unsigned(out, ENUMERATED, outcome.code.0);
    ber::primitive(out, OCTET_STRING, outcome.matched_dn.as_bytes());
    ber::primitive(out, OCTET_STRING, outcome.text.as_bytes());
    if !outcome.referrals.is_empty() {
        ber::nested(out, 0xa3, |out| strings(out, outcome.referrals));
    }
}

fn strings(out: &mut Vec<u8>, strings: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    for string in strings {
        ber::primitive(out, OCTET_STRING, string.as_ref());
    }
}

pub(super) fn optional(out: &mut Vec<u8>, tag: u8, contents: Option<&[u8]>) {
    if let Some(contents) = contents {
        ber::primitive(out, tag, contents);
    }
}
