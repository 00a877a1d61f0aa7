//! The controls and messages of content synchronization (RFC 4533), on the provider's side.

use replication::Uuid;

use super::ber::{self, BOOLEAN, ENUMERATED, OCTET_STRING, SEQUENCE, SET};
use super::{Control, Fault, MessageId, oid, response};

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Request {
    pub persists: bool,
    pub cookie: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum State {
    Add = 1,
    Modify = 2,
    Delete = 3,
}

/// Whether a refresh names the entries that are still there, or those that have gone.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Phase {
    Present,
    Delete,
}

pub enum Info<'a> {
    NewCookie(&'a str),
    PhaseEnd { phase: Phase, cookie: Option<&'a str>, ends_refresh: bool },
    IdSet { phase: Phase, cookie: Option<&'a str>, uuids: &'a [Uuid] },
}

impl Request {
    /// The reload hint is not read: a client that needs a reload always gets one.
    pub fn decode(control: &Control) -> Result<Self, Fault> {
        let mut fields = control.fields()?;
        let persists = match fields.enumerated()? {
            1 => false,
            3 => true,
            _ => return Err(Fault::Invalid("the sync mode must be refreshOnly (1) or refreshAndPersist (3)")),
        };
        Ok(Self { persists, cookie: fields.optional_bytes(OCTET_STRING)?.unwrap_or_default() })
    }
}

impl State {
    /// Appends the controls of an entry or a reference.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>, uuid: Uuid) {
        ber::nested(out, 0xa0, |out| {
            ber::nested(out, SEQUENCE, |out| {
                ber::primitive(out, OCTET_STRING, oid::SYNC_STATE.as_bytes());
                ber::nested(out, OCTET_STRING, |out| {
                    ber::nested(out, SEQUENCE, |out| {
                        ber::primitive(out, ENUMERATED, &[self as u8]);
                        ber::primitive(out, OCTET_STRING, uuid.as_bytes());
                    });
                });
            });
        });
    }
}

impl Info<'_> {
    pub fn write(&self, out: &mut Vec<u8>, id: MessageId) {
        let mut value = Vec::new();
        match *self {
            Self::NewCookie(cookie) => ber::primitive(&mut value, 0x80, cookie.as_bytes()),
            Self::PhaseEnd { phase, cookie, ends_refresh } => {
                let tag = if phase == Phase::Delete { 0xa1 } else { 0xa2 };
                ber::nested(&mut value, tag, |out| cookie_and_flag(out, cookie, (!ends_refresh).then_some(false)));
            }
            Self::IdSet { phase, cookie, uuids } => ber::nested(&mut value, 0xa3, |out| {
                // Without the flag slapd goes by that of the last set, and would delete the entries that are present.
                cookie_and_flag(out, cookie, Some(phase == Phase::Delete));
                ber::nested(out, SET, |out| {
                    uuids.iter().for_each(|uuid| ber::primitive(out, OCTET_STRING, uuid.as_bytes()));
                });
            }),
        }
        response::intermediate(out, id, Some(oid::SYNC_INFO), Some(&value));
    }
}

pub fn done(phase: Phase, cookie: &str) -> Control {
    let mut value = Vec::new();
    ber::nested(&mut value, SEQUENCE, |out| {
        cookie_and_flag(out, Some(cookie), (phase == Phase::Delete).then_some(true));
    });
    Control::response(oid::SYNC_DONE, value)
}

fn cookie_and_flag(out: &mut Vec<u8>, cookie: Option<&str>, flag: Option<bool>) {
    response::optional(out, OCTET_STRING, cookie.map(str::as_bytes));
    response::optional(out, BOOLEAN, flag.map(|flag| if flag { &[0xff][..] } else { &[0] }));
}
