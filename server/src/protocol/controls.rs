//! The values of controls. A [`Fault`] from here is answered with protocolError, and the connection goes on.

use rasn::prelude::*;
use rasn_ldap::Filter;

use super::allowance::Allowance;
use super::ber::OCTET_STRING;
use super::fields::Fields;
use super::filter::FilterDecoder;
use super::{Control, Fault, ResultCode, oid, response};

impl Control {
    fn required_value(&self) -> Result<&[u8], Fault> {
        self.value.as_deref().ok_or(Fault::Invalid("the control needs a value"))
    }

    pub(super) fn fields(&self) -> Result<Fields<'_>, Fault> {
        Fields::of_sequence(self.required_value()?)
    }

    pub(super) fn response(oid: &str, value: Vec<u8>) -> Self {
        Self { oid: oid.to_owned(), critical: false, value: Some(value) }
    }
}

pub(super) fn encode(value: &impl Encode) -> Vec<u8> {
    rasn::ber::encode(value).expect("these types have no constraint that a value could break")
}

/// Paged results (RFC 2696), in both directions.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Paged {
    /// The page size in a request. In a response, an estimate of the total, or zero.
    pub size: u32,
    pub cookie: Vec<u8>,
}

impl Paged {
    pub fn decode(control: &Control) -> Result<Self, Fault> {
        let mut fields = control.fields()?;
        Ok(Self { size: fields.integer()?, cookie: fields.bytes()? })
    }

    pub fn to_control(&self) -> Control {
        #[derive(AsnType, Encode)]
        struct Value {
            size: u32,
            cookie: OctetString,
        }
        Control::response(oid::PAGED_RESULTS, encode(&Value { size: self.size, cookie: self.cookie[..].into() }))
    }
}

/// One key of a server-side sort (RFC 2891).
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct SortKey {
    pub attribute: String,
    pub ordering_rule: Option<String>,
    pub reverse: bool,
}

/// At least one key, the most significant first.
pub fn sort_keys(control: &Control) -> Result<Vec<SortKey>, Fault> {
    let keys = control.fields()?.list(&mut Allowance::names("sort keys"), |keys| {
        let mut key = keys.sequence()?;
        Ok(SortKey {
            attribute: key.string()?,
            ordering_rule: key.optional(0x80)?.map(|rule| rule.text().map(str::to_owned)).transpose()?,
            reverse: key.boolean_or(0x81, false)?,
        })
    })?;
    if keys.is_empty() { Err(Fault::Invalid("a sort needs at least one key")) } else { Ok(keys) }
}

/// `attribute` is the key at fault, if one is.
pub fn sort_response(code: ResultCode, attribute: Option<&str>) -> Control {
    #[derive(AsnType, Encode)]
    struct Value {
        code: ResultCode,
        #[rasn(tag(0))]
        attribute: Option<OctetString>,
    }
    let attribute = attribute.map(|name| name.as_bytes().into());
    Control::response(oid::SORT_RESPONSE, encode(&Value { code, attribute }))
}

/// A virtual list view: a window on a sorted result.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Vlv {
    pub before: u32,
    pub after: u32,
    pub target: VlvTarget,
    pub context: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub enum VlvTarget {
    /// Counts from 1, in a list that the client believes to hold `content_count` entries, or 0 if it has no idea.
    Offset {
        offset: u32,
        content_count: u32,
    },
    AtLeast(Vec<u8>),
}

impl Vlv {
    pub fn decode(control: &Control) -> Result<Self, Fault> {
        let mut fields = control.fields()?;
        let (before, after, target) = (fields.integer()?, fields.integer()?, fields.any()?);
        let target = match target.tag {
            0xa0 => {
                let mut position = target.fields();
                VlvTarget::Offset { offset: position.integer()?, content_count: position.integer()? }
            }
            0x81 => VlvTarget::AtLeast(target.contents.to_vec()),
            _ => return Err(Fault::Invalid("a list view's target must be an offset or a value")),
        };
        Ok(Self { before, after, target, context: fields.optional_bytes(OCTET_STRING)? })
    }
}

pub fn vlv_response(target_position: u32, content_count: u32, code: ResultCode, context: Option<&[u8]>) -> Control {
    #[derive(AsnType, Encode)]
    struct Value {
        target_position: u32,
        content_count: u32,
        code: ResultCode,
        context: Option<OctetString>,
    }
    let context = context.map(Into::into);
    Control::response(oid::VLV_RESPONSE, encode(&Value { target_position, content_count, code, context }))
}

/// The filter that the target entry must match (RFC 4528).
pub fn assertion(control: &Control, max_filter_terms: usize) -> Result<Filter, Fault> {
    FilterDecoder::new(max_filter_terms).decode(Fields(control.required_value()?).any()?)
}

/// The attributes that a pre-read or a post-read asks for (RFC 4527).
pub fn read_attributes(control: &Control) -> Result<Vec<String>, Fault> {
    control.fields()?.list(&mut Allowance::names("attribute names"), Fields::string)
}

/// Answers the pre-read or post-read named by `oid`. `attributes` is as for [`response::search_entry`].
pub fn read_response(oid: &str, dn: &[u8], attributes: impl FnOnce(&mut Vec<u8>)) -> Control {
    let mut value = Vec::new();
    response::entry(&mut value, dn, attributes);
    Control::response(oid, value)
}

/// Filter items, never `and`, `or` or `not`. A value is returned if any of them matches it (RFC 3876).
pub fn matched_values(control: &Control, max_filter_terms: usize) -> Result<Vec<Filter>, Fault> {
    let mut decoder = FilterDecoder::new(max_filter_terms);
    control.fields()?.list(&mut Allowance::unlimited(), |items| match decoder.decode(items.any()?)? {
        Filter::And(_) | Filter::Or(_) | Filter::Not(_) => {
            Err(Fault::Invalid("a matched values filter lists simple items, with no `and`, `or` or `not`"))
        }
        item => Ok(item),
    })
}

/// An authorization identity (RFC 4513 section 5.2.1.8).
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum AuthzId<'a> {
    Anonymous,
    Dn(&'a str),
    User(&'a str),
}

impl<'a> AuthzId<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Self, Fault> {
        let text = str::from_utf8(text).map_err(|_| Fault::Invalid("the authorization identity is not UTF-8"))?;
        match text.split_once(':') {
            None if text.is_empty() => Ok(Self::Anonymous),
            Some((kind, dn)) if kind.eq_ignore_ascii_case("dn") => Ok(Self::Dn(dn)),
            Some((kind, user)) if kind.eq_ignore_ascii_case("u") => Ok(Self::User(user)),
            _ => Err(Fault::Invalid("an authorization identity starts with `dn:` or `u:`")),
        }
    }
}

/// Whom to act as (RFC 4370).
pub fn proxied_authorization(control: &Control) -> Result<AuthzId<'_>, Fault> {
    if !control.critical {
        return Err(Fault::Invalid("the proxied authorization control must be marked critical"));
    }
    AuthzId::parse(control.required_value()?)
}

/// The identifier of the transaction that an update belongs to (RFC 5805).
pub fn transaction(control: &Control) -> Result<&[u8], Fault> {
    if !control.critical {
        return Err(Fault::Invalid("the transaction control must be marked critical"));
    }
    control.required_value()
}

#[derive(AsnType, Encode, Clone, Copy, Debug, Eq, PartialEq)]
#[rasn(choice)]
pub enum PolicyWarning {
    #[rasn(tag(0))]
    SecondsBeforeExpiry(u32),
}

#[derive(AsnType, Encode, Clone, Copy, Debug, Eq, PartialEq)]
#[rasn(enumerated)]
pub enum PolicyError {
    PasswordExpired = 0,
    AccountLocked = 1,
    ChangeAfterReset = 2,
    PasswordModNotAllowed = 3,
    MustSupplyOldPassword = 4,
    InsufficientPasswordQuality = 5,
    PasswordTooShort = 6,
    PasswordTooYoung = 7,
    PasswordInHistory = 8,
    PasswordTooLong = 9,
}

pub fn password_policy_response(warning: Option<PolicyWarning>, error: Option<PolicyError>) -> Control {
    #[derive(AsnType, Encode)]
    struct Value {
        #[rasn(tag(explicit(0)))]
        warning: Option<PolicyWarning>,
        #[rasn(tag(1))]
        error: Option<PolicyError>,
    }
    Control::response(oid::PASSWORD_POLICY, encode(&Value { warning, error }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn control(value: &[u8]) -> Control {
        Control { oid: String::new(), critical: true, value: Some(value.to_vec()) }
    }

    #[test]
    fn requests_decode() {
        let page = Paged { size: 500, cookie: b"next".to_vec() };
        assert_eq!(Paged::decode(&page.to_control()), Ok(page));
        assert_eq!(
            sort_keys(&control(b"\x30\x0c\x30\x0a\x04\x02sn\x80\x01r\x81\x01\xff")),
            Ok(vec![SortKey { attribute: "sn".into(), ordering_rule: Some("r".into()), reverse: true }])
        );
        assert_eq!(
            Vlv::decode(&control(b"\x30\x0e\x02\x01\x01\x02\x01\x02\xa0\x06\x02\x01\x03\x02\x01\x04")),
            Ok(Vlv { before: 1, after: 2, target: VlvTarget::Offset { offset: 3, content_count: 4 }, context: None })
        );
        assert_eq!(assertion(&control(b"\x87\x02cn"), 1), Ok(Filter::Present("cn".into())));
        assert_eq!(read_attributes(&control(b"\x30\x04\x04\x02cn")), Ok(vec!["cn".into()]));
        assert_eq!(proxied_authorization(&control(b"DN:cn=a:b")), Ok(AuthzId::Dn("cn=a:b")));
    }

    #[test]
    fn matched_values_are_simple_items_that_share_one_budget() {
        let two = control(b"\x30\x08\x87\x02cn\x87\x02sn");
        assert_eq!(matched_values(&two, 2).unwrap().len(), 2);
        assert_eq!(matched_values(&two, 1), Err(Fault::TooMany(crate::protocol::fault::Excess::Filter(1))));
        assert!(matched_values(&control(b"\x30\x02\xa0\x00"), 9).is_err());
    }

    #[test]
    fn responses_encode() {
        let value = |control: Control| control.value.unwrap();
        assert_eq!(value(sort_response(ResultCode(16), Some("x"))), b"\x30\x06\x0a\x01\x10\x80\x01x");
        assert_eq!(value(vlv_response(1, 2, ResultCode(61), None)), b"\x30\x09\x02\x01\x01\x02\x01\x02\x0a\x01\x3d");
        assert_eq!(value(password_policy_response(None, None)), b"\x30\x00");
        assert_eq!(
            value(password_policy_response(
                Some(PolicyWarning::SecondsBeforeExpiry(2)),
                Some(PolicyError::AccountLocked)
            )),
            b"\x30\x08\xa0\x03\x80\x01\x02\x81\x01\x01"
        );
    }
}
