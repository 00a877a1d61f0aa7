//! What a server sends. `rasn_ldap`'s own types refuse result codes that extensions added, such as RFC 4533's.

use std::fmt;

use rasn::prelude::*;
use rasn_ldap::Control;
use replication::Bytes;
use serde::{Deserialize, Serialize};
use storage::upkeep::Attributes;

use super::ClientError;
use crate::protocol::ResultCode;
use crate::wording::printable;

const MAX_TEXT_BYTES: usize = 300;

#[derive(AsnType, Decode)]
pub struct Message {
    pub id: u32,
    pub reply: Reply,
    #[rasn(tag(0))]
    controls: Option<Vec<Control>>,
}

#[derive(AsnType, Decode)]
#[rasn(choice)]
pub enum Reply {
    #[rasn(tag(application, 4))]
    Entry(Found),
    #[rasn(tag(application, 1))]
    Bound(Outcome),
    #[rasn(tag(application, 5))]
    Done(Outcome),
    #[rasn(tag(application, 19))]
    Reference(#[expect(dead_code, reason = "referrals are never followed")] Vec<OctetString>),
    #[rasn(tag(application, 24))]
    Extended(Outcome),
    #[rasn(tag(application, 25))]
    Intermediate(Intermediate),
}

#[derive(AsnType, Decode)]
pub struct Found {
    dn: OctetString,
    attributes: Vec<Attribute>,
}

#[derive(AsnType, Decode)]
struct Attribute {
    description: OctetString,
    #[rasn(tag(universal, 17))]
    values: Vec<OctetString>,
}

#[derive(AsnType, Decode)]
pub struct Intermediate {
    #[rasn(tag(0))]
    pub name: Option<OctetString>,
    #[rasn(tag(1))]
    pub value: Option<OctetString>,
}

/// An LDAPResult, with the fields that a bind's and an extended operation's add.
#[derive(AsnType, Debug, Decode)]
pub struct Outcome {
    #[rasn(tag(universal, 10))]
    code: u32,
    _matched: OctetString,
    text: OctetString,
    #[rasn(tag(3))]
    _referrals: Option<Vec<OctetString>>,
    #[rasn(tag(7))]
    _sasl: Option<OctetString>,
    #[rasn(tag(10))]
    _name: Option<OctetString>,
    #[rasn(tag(11))]
    _value: Option<OctetString>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Entry {
    pub dn: Bytes,
    pub attributes: Attributes,
}

/// Reads all of `bytes` as one value. `what` names it in the error.
pub fn decode<T: Decode>(bytes: &[u8], what: &'static str) -> Result<T, ClientError> {
    match rasn::ber::decode_with_remainder(bytes) {
        Ok((value, [])) => Ok(value),
        _ => Err(ClientError::Malformed(what)),
    }
}

impl Message {
    /// The value of the control with this OID, if the message has one.
    pub fn control<T: Decode>(&self, oid: &str) -> Result<Option<T>, ClientError> {
        let control = self.controls.iter().flatten().find(|control| *control.control_type == *oid.as_bytes());
        control.map(|control| decode(control.control_value.as_deref().unwrap_or_default(), "a control")).transpose()
    }
}

impl Outcome {
    pub fn code(&self) -> ResultCode {
        ResultCode(self.code)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "result {}", self.code)?;
        match &self.text[..self.text.len().min(MAX_TEXT_BYTES)] {
            [] => Ok(()),
            text => write!(f, " ({})", printable(&String::from_utf8_lossy(text))),
        }
    }
}

impl From<Found> for Entry {
    fn from(found: Found) -> Self {
        let bytes = |text: &OctetString| Bytes::from(&text[..]);
        let attribute = |it: &Attribute| (bytes(&it.description), it.values.iter().map(bytes).collect());
        Self { dn: bytes(&found.dn), attributes: found.attributes.iter().map(attribute).collect() }
    }
}

impl Entry {
    pub fn values(&self, name: &str) -> impl Iterator<Item = &Bytes> {
        let named = self.attributes.iter().filter(move |(other, _)| other.eq_ignore_ascii_case(name.as_bytes()));
        named.flat_map(|(_, values)| values)
    }

    /// Glue only keeps the name of a missing entry that has children.
    pub fn is_glue(&self) -> bool {
        self.values("objectClass").any(|class| class.eq_ignore_ascii_case(b"glue"))
    }

    pub fn printable_dn(&self) -> String {
        printable(&String::from_utf8_lossy(&self.dn))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{self, response};

    fn entry_message() -> Vec<u8> {
        b"\x30\x1b\x02\x01\x02\x64\x16\x04\x04cn=a\x30\x0e\x30\x0c\x04\x02cn\x31\x06\x04\x01b\x04\x01a".into()
    }

    #[test]
    fn an_entry_and_a_result_code_of_an_extension_are_read() {
        let Reply::Entry(found) = decode::<Message>(&entry_message(), "").unwrap().reply else { panic!() };
        assert_eq!(Vec::from_iter(Entry::from(found).values("CN")), [&"b".into(), &"a".into()]);

        let (mut bytes, stale) = (Vec::new(), protocol::Outcome::new(ResultCode(4096), "stale\n"));
        response::result(&mut bytes, 2, protocol::ResponseKind::Search, &stale);
        let Reply::Done(outcome) = decode::<Message>(&bytes, "").unwrap().reply else { panic!() };
        assert_eq!(outcome.to_string(), r"result 4096 (stale\0a)");
    }

    #[test]
    fn a_value_that_cannot_be_read_fails_its_entry_rather_than_going_missing() {
        let mut bytes = entry_message();
        let last_tag = bytes.len() - 3;
        bytes[last_tag] = 0x02;
        assert!(decode::<Message>(&bytes, "").is_err());
    }

    #[test]
    fn no_damage_and_no_depth_of_nesting_causes_a_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut bytes = entry_message();
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
            bytes.truncate(random.usize(at..bytes.len() * 2));
            drop(decode::<Message>(&bytes, ""));
        }
        let nested = [&b"\x30\x80\x02\x01\x02\x64\x80"[..], &b"\x24\x80".repeat(200_000)].concat();
        assert!(decode::<Message>(&nested, "").is_err());
    }
}
