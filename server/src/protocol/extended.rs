//! The values of extended operations. A [`Fault`] from here is answered with protocolError.
//!
//! Who Am I and Start Transaction need no codec: their responses hold the bare identity or identifier.

use rasn::prelude::*;

use super::ber::{self, BOOLEAN, INTEGER, SEQUENCE};
use super::fields::Fields;
use super::{Control, Fault, MessageId, controls, response};

/// Password Modify (RFC 3062). It holds passwords in clear, so it has no `Debug`.
#[derive(Clone, Default, Eq, PartialEq)]
pub struct PasswordModify {
    /// Absent for the bound user.
    pub user: Option<Vec<u8>>,
    pub old: Option<Vec<u8>>,
    /// Absent when the server is to make one up.
    pub new: Option<Vec<u8>>,
}

impl PasswordModify {
    pub fn decode(value: Option<&[u8]>) -> Result<Self, Fault> {
        let Some(value) = value else { return Ok(Self::default()) };
        let mut fields = Fields::of_sequence(value)?;
        let (user, old, new) =
            (fields.optional_bytes(0x80)?, fields.optional_bytes(0x81)?, fields.optional_bytes(0x82)?);
        // Passing over a misplaced field could change the wrong account's password.
        while !fields.is_empty() {
            if matches!(fields.any()?.tag, 0x80..=0x82) {
                return Err(Fault::Invalid("Password Modify takes the user, old and new password, in that order"));
            }
        }
        Ok(Self { user, old, new })
    }
}

/// The response value that hands over a password which the server made up.
pub fn generated_password(password: &[u8]) -> Vec<u8> {
    #[derive(AsnType, Encode)]
    struct Value {
        #[rasn(tag(0))]
        password: OctetString,
    }
    controls::encode(&Value { password: password.into() })
}

/// The operation to cancel (RFC 3909).
pub fn cancel(value: Option<&[u8]>) -> Result<MessageId, Fault> {
    required(value)?.integer()
}

/// End Transaction (RFC 5805).
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct EndTransaction {
    pub commit: bool,
    pub identifier: Vec<u8>,
}

impl EndTransaction {
    pub fn decode(value: Option<&[u8]>) -> Result<Self, Fault> {
        let mut fields = required(value)?;
        Ok(Self { commit: fields.boolean_or(BOOLEAN, true)?, identifier: fields.bytes()? })
    }
}

/// Names the update that failed, or gives the response controls of each update. With neither there is no value.
pub fn end_transaction_response(failed: Option<MessageId>, updates: &[(MessageId, Vec<Control>)]) -> Option<Vec<u8>> {
    if failed.is_none() && updates.is_empty() {
        return None;
    }
    let mut value = Vec::new();
    ber::nested(&mut value, SEQUENCE, |out| {
        if let Some(id) = failed {
            ber::unsigned(out, INTEGER, id);
        }
        if !updates.is_empty() {
            ber::nested(out, SEQUENCE, |out| updates.iter().for_each(|(id, controls)| update(out, *id, controls)));
        }
    });
    Some(value)
}

fn update(out: &mut Vec<u8>, id: MessageId, controls: &[Control]) {
    ber::nested(out, SEQUENCE, |out| {
        ber::unsigned(out, INTEGER, id);
        response::control_list(out, SEQUENCE, controls);
    });
}

fn required(value: Option<&[u8]>) -> Result<Fields<'_>, Fault> {
    Fields::of_sequence(value.ok_or(Fault::Invalid("the extended operation needs a value"))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn password_modify_takes_any_of_its_fields_but_only_in_order() {
        assert!(PasswordModify::decode(Some(b"\x30\x00")) == Ok(PasswordModify::default()));
        let request = PasswordModify::decode(Some(b"\x30\x06\x80\x01u\x82\x01n")).unwrap();
        assert_eq!((request.user, request.old, request.new), (Some(b"u".into()), None, Some(b"n".into())));
        assert!(PasswordModify::decode(Some(b"\x30\x06\x82\x01n\x80\x01u")).is_err());
        assert_eq!(generated_password(b"pw"), b"\x30\x04\x80\x02pw");
    }

    #[test]
    fn a_transaction_commits_unless_told_otherwise() {
        assert!(EndTransaction::decode(Some(b"\x30\x03\x04\x01t")).unwrap().commit);
        assert!(!EndTransaction::decode(Some(b"\x30\x06\x01\x01\x00\x04\x01t")).unwrap().commit);
        assert_eq!(end_transaction_response(None, &[]), None);
        assert_eq!(end_transaction_response(Some(4), &[]).unwrap(), b"\x30\x03\x02\x01\x04");
    }

    #[test]
    fn cancel_needs_a_message_id() {
        assert_eq!(cancel(Some(b"\x30\x03\x02\x01\x09")), Ok(9));
        assert!(cancel(None).is_err());
    }
}
