//! Syntaxes (RFC 4517 3.3): which bytes an attribute may hold.

use crate::{DnError, Schema, dn, names, time};

/// Never quotes a value that could be a secret.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum ValueError {
    #[error("the value is empty; give it at least one character, or leave the attribute out")]
    Empty,
    #[error("the value is not UTF-8; convert it to UTF-8")]
    NotUtf8,
    #[error("the value has the wrong form; write {0}")]
    Expected(&'static str),
    #[error("the value is not a DN: {0}")]
    Dn(#[from] DnError),
    #[error("`{0}` is not a known object class; check its spelling, or add its schema to `schema.files`")]
    UnknownClass(String),
}

/// Syntaxes that are checked alike share a variant.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Syntax {
    BitString,
    Boolean,
    Country,
    Csn,
    /// Certificates and their kin, which travel with `;binary` (RFC 4522).
    Der,
    DeliveryMethod,
    Directory,
    Dn,
    Ia5,
    Integer,
    NameAndUid,
    Numeric,
    Octets,
    Oid,
    Postal,
    Printable,
    /// Printable strings with `$` between them: a fax or telex number.
    Printables,
    /// Text with an inner structure that the server has no use for.
    Structured,
    Telephone,
    Time,
    UtcTime,
    Uuid,
}

impl Syntax {
    pub(crate) fn validate(self, schema: &Schema, value: &[u8]) -> Result<(), ValueError> {
        let valid = match self {
            Self::Octets => true,
            Self::Directory | Self::Structured if value.is_empty() => return Err(ValueError::Empty),
            Self::Directory | Self::Structured => value.is_ascii() || str::from_utf8(value).is_ok(),
            Self::Postal => Self::Directory.validate(schema, value).map(|()| has_only_postal_escapes(value))?,
            Self::DeliveryMethod => parts(value).all(|part| is_delivery_method(part.trim_ascii())),
            Self::Printables => parts(value).all(is_printable),
            Self::UtcTime => is_utc_time(value),
            Self::Dn => return Ok(dn::append_key(schema, value, 0, &mut Vec::with_capacity(value.len() + 8))?),
            Self::NameAndUid => return Self::Dn.validate(schema, split_uid(value).0),
            Self::BitString => is_bit_string(value),
            Self::Boolean => matches!(value, b"TRUE" | b"FALSE"),
            Self::Country => value.len() == 2 && is_printable(value),
            Self::Csn => append_csn(value, &mut Vec::with_capacity(36)).is_some(),
            Self::Der => matches!(ber_element(value), Some((0x30, _))),
            Self::Ia5 => value.is_ascii(),
            Self::Integer => split_integer(value).is_some(),
            Self::Numeric => !value.is_empty() && value.iter().all(|&byte| byte.is_ascii_digit() || byte == b' '),
            Self::Oid => names::is_name_or_oid(value),
            Self::Printable | Self::Telephone => is_printable(value),
            Self::Time => time::parse_time(value).is_some(),
            Self::Uuid => parse_uuid(value).is_some(),
        };
        if valid { Ok(()) } else { Err(self.error()) }
    }

    pub(crate) fn error(self) -> ValueError {
        ValueError::Expected(match self {
            Self::Directory | Self::Structured | Self::Octets => return ValueError::NotUtf8,
            Self::BitString => "bits such as '0101'B",
            Self::Boolean => "TRUE or FALSE",
            Self::Country => "a two-letter country code such as NO",
            Self::Csn => "a CSN such as 20240612083000.120394Z#000000#001#000000",
            Self::DeliveryMethod => "methods such as `telephone $ physical`, or `any`",
            Self::Postal => "lines with `$` between them, and `\\24` and `\\5C` for `$` and `\\` within a line",
            Self::Printables => "ASCII letters, digits, spaces and '()+,-./:=? only, with `$` between any parts",
            Self::UtcTime => "a time such as 240612083000Z",
            Self::Der => "DER bytes, not PEM text",
            Self::Dn | Self::NameAndUid => "a DN such as uid=ada,dc=example,dc=com",
            Self::Ia5 => "ASCII characters only",
            Self::Integer => "a whole number with no spaces, plus sign or leading zeros",
            Self::Numeric => "digits and spaces only",
            Self::Oid => "a name, or an OID such as 2.5.4.3",
            Self::Printable | Self::Telephone => "ASCII letters, digits, spaces and '()+,-./:=? only",
            Self::Time => "a time such as 20240612083000Z",
            Self::Uuid => "a UUID such as 5f0c2a10-7b1e-103c-8d4a-3be1c09a77d0",
        })
    }
}

fn is_printable(value: &[u8]) -> bool {
    let printable = |byte: &u8| {
        byte.is_ascii_alphanumeric() || matches!(byte, b' ' | b'\''..=b')' | b'+'..=b'/' | b':' | b'=' | b'?')
    };
    !value.is_empty() && value.iter().all(printable)
}

fn parts(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|&byte| byte == b'$')
}

fn is_delivery_method(name: &[u8]) -> bool {
    const METHODS: [&str; 10] =
        ["any", "mhs", "physical", "telex", "teletex", "g3fax", "g4fax", "ia5", "videotex", "telephone"];
    METHODS.iter().any(|method| name.eq_ignore_ascii_case(method.as_bytes()))
}

fn has_only_postal_escapes(value: &[u8]) -> bool {
    memchr::memchr_iter(b'\\', value).all(|at| matches!(names::hex_pair(&value[at + 1..]), Some(b'$' | b'\\')))
}

/// A Generalized Time with minutes and without its century or a fraction. The zone may be left out.
fn is_utc_time(value: &[u8]) -> bool {
    let (digits, zone) = value.split_at(value.iter().take_while(|byte| byte.is_ascii_digit()).count());
    matches!((digits.len(), zone), (10 | 12, [] | [b'Z'] | [b'+' | b'-', _, _, _, _]))
        && time::parse_time(&[&b"20"[..], digits, if zone.is_empty() { b"Z" } else { zone }].concat()).is_some()
}

fn is_bit_string(value: &[u8]) -> bool {
    matches!(value, [b'\'', bits @ .., b'\'', b'B'] if bits.iter().all(|bit| matches!(bit, b'0' | b'1')))
}

/// The DN, and the UID with its `#` (empty if there is none).
pub(crate) fn split_uid(value: &[u8]) -> (&[u8], &[u8]) {
    if value.ends_with(b"'B")
        && let Some(at) = memchr::memrchr(b'#', value)
        && is_bit_string(&value[at + 1..])
        && value[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0
    {
        return value.split_at(at);
    }
    (value, &[])
}

/// Whether the number is negative, and its digits.
pub(crate) fn split_integer(value: &[u8]) -> Option<(bool, &[u8])> {
    let digits = value.strip_prefix(b"-").unwrap_or(value);
    let valid = value == b"0" || matches!(digits, [b'1'..=b'9', rest @ ..] if rest.iter().all(u8::is_ascii_digit));
    valid.then_some((digits.len() < value.len(), digits))
}

pub(crate) fn parse_uuid(value: &[u8]) -> Option<[u8; 16]> {
    const PAIRS: [usize; 16] = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];
    if value.len() != 36 || [8, 13, 18, 23].iter().any(|&at| value[at] != b'-') {
        return None;
    }
    let mut uuid = [0; 16];
    for (byte, at) in uuid.iter_mut().zip(PAIRS) {
        *byte = names::hex_pair(&value[at..])?;
    }
    Some(uuid)
}

/// A time and three hex counters. Their widths differ between servers, so they are compared as numbers.
pub(crate) fn append_csn(value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let mut fields = value.split(|&byte| byte == b'#');
    time::append_form(fields.next()?, out)?;
    for _ in 0..3 {
        let digits = fields.next().filter(|digits| (1..=16).contains(&digits.len()))?;
        let number =
            digits.iter().try_fold(0, |sum, &digit| Some(sum << 4 | u64::from(char::from(digit).to_digit(16)?)))?;
        out.extend_from_slice(&number.to_be_bytes());
    }
    fields.next().is_none().then_some(())
}

/// The tag and content, if `bytes` is exactly one element of definite length.
pub(crate) fn ber_element(bytes: &[u8]) -> Option<(u8, &[u8])> {
    let (tag, length, content) = match bytes {
        [tag, length @ 0..=0x7f, content @ ..] => (*tag, usize::from(*length), content),
        [tag, width @ 0x81..=0x84, rest @ ..] => {
            let (length, content) = rest.split_at_checked(usize::from(width & 0x7f))?;
            (*tag, length.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)), content)
        }
        _ => return None,
    };
    (length == content.len()).then_some((tag, content))
}

/// The OID of a syntax under the arc that RFC 4517 uses.
macro_rules! standard {
    ($number:literal) => {
        concat!("1.3.6.1.4.1.1466.115.121.1.", $number)
    };
}
pub(crate) use standard;

/// OID, published name and check. Those that RFC 4517 retired are still named by schema files.
pub(crate) const SYNTAXES: &[(&str, &str, Syntax)] = &[
    (standard!(1), "ACI Item", Syntax::Octets),
    (standard!(2), "Access Point", Syntax::Structured),
    (standard!(3), "Attribute Type Description", Syntax::Structured),
    (standard!(4), "Audio", Syntax::Octets),
    (standard!(5), "Binary", Syntax::Octets),
    (standard!(6), "Bit String", Syntax::BitString),
    (standard!(7), "Boolean", Syntax::Boolean),
    (standard!(8), "Certificate", Syntax::Der),
    (standard!(9), "Certificate List", Syntax::Der),
    (standard!(10), "Certificate Pair", Syntax::Der),
    (standard!(11), "Country String", Syntax::Country),
    (standard!(12), "DN", Syntax::Dn),
    (standard!(13), "Data Quality", Syntax::Structured),
    (standard!(14), "Delivery Method", Syntax::DeliveryMethod),
    (standard!(15), "Directory String", Syntax::Directory),
    (standard!(16), "DIT Content Rule Description", Syntax::Structured),
    (standard!(17), "DIT Structure Rule Description", Syntax::Structured),
    (standard!(19), "DSA Quality", Syntax::Structured),
    (standard!(21), "Enhanced Guide", Syntax::Structured),
    (standard!(22), "Facsimile Telephone Number", Syntax::Printables),
    (standard!(23), "Fax", Syntax::Octets),
    (standard!(24), "Generalized Time", Syntax::Time),
    (standard!(25), "Guide", Syntax::Structured),
    (standard!(26), "IA5 String", Syntax::Ia5),
    (standard!(27), "INTEGER", Syntax::Integer),
    (standard!(28), "JPEG", Syntax::Octets),
    (standard!(30), "Matching Rule Description", Syntax::Structured),
    (standard!(31), "Matching Rule Use Description", Syntax::Structured),
    (standard!(32), "Mail Preference", Syntax::Structured),
    (standard!(33), "MHS OR Address", Syntax::Structured),
    (standard!(34), "Name And Optional UID", Syntax::NameAndUid),
    (standard!(35), "Name Form Description", Syntax::Structured),
    (standard!(36), "Numeric String", Syntax::Numeric),
    (standard!(37), "Object Class Description", Syntax::Structured),
    (standard!(38), "OID", Syntax::Oid),
    (standard!(39), "Other Mailbox", Syntax::Structured),
    (standard!(40), "Octet String", Syntax::Octets),
    (standard!(41), "Postal Address", Syntax::Postal),
    (standard!(42), "Protocol Information", Syntax::Structured),
    (standard!(43), "Presentation Address", Syntax::Structured),
    (standard!(44), "Printable String", Syntax::Printable),
    (standard!(45), "Subtree Specification", Syntax::Structured),
    (standard!(49), "Supported Algorithm", Syntax::Der),
    (standard!(50), "Telephone Number", Syntax::Telephone),
    (standard!(51), "Teletex Terminal Identifier", Syntax::Octets),
    (standard!(52), "Telex Number", Syntax::Printables),
    (standard!(53), "UTC Time", Syntax::UtcTime),
    (standard!(54), "LDAP Syntax Description", Syntax::Structured),
    (standard!(58), "Substring Assertion", Syntax::Structured),
    ("1.3.6.1.1.1.0.0", "NIS Netgroup Triple", Syntax::Structured),
    ("1.3.6.1.1.1.0.1", "Boot Parameter", Syntax::Structured),
    ("1.3.6.1.1.16.1", "UUID", Syntax::Uuid),
    ("1.3.6.1.4.1.4203.666.11.2.1", "CSN", Syntax::Csn),
    ("1.3.6.1.4.1.4203.666.2.7", "Authorization Rule", Syntax::Structured),
    ("1.3.6.1.4.1.4203.666.11.10.2.1", "Attribute Certificate", Syntax::Der),
];

#[cfg(test)]
mod tests {
    use crate::testing::SCHEMA;

    #[test]
    fn values_are_held_to_their_syntax() {
        for (name, good, bad) in [
            ("gidNumber", &["0", "-1", "4294967296"][..], &["12a", "007", "-0", "", "1 ", "+1"][..]),
            ("mail", &["a@example.com"], &["zoë@example.com"]),
            ("title", &[" ", "é"], &[""]),
            ("manager", &["", "cn=a"], &["ada"]),
            ("c", &["NO"], &["Norway"]),
            ("objectClass", &["TOP", "2.5.6.6"], &["top ", "noSuchClass"]),
            ("pwdReset", &["TRUE"], &["true"]),
            ("telephoneNumber", &["+1 (555) 010-1001"], &["", "5*5"]),
            ("fax", &["+47 22 00 00 00", "+47 1$fineResolution"], &["", "1$", "５５５"]),
            ("preferredDeliveryMethod", &["any", "Telephone $ mhs"], &["", "pigeon", "any$"]),
            ("postalAddress", &["1 Vei$Tromsø", r"\241 a\5cb"], &["", r"a\b", "a\\"]),
            ("userCertificate", &["0\x01a"], &["0\x02a", "-----BEGIN"]),
        ] {
            let valid =
                |value: &&str| SCHEMA.validate(SCHEMA.attribute(name.as_bytes()).unwrap(), value.as_bytes()).is_ok();
            assert!(good.iter().all(valid) && !bad.iter().any(valid), "{name}");
        }
        let times = ["2406120830Z", "240612083000+0130", "2406120830", "soon", "2413120830Z", "24061208Z"];
        assert_eq!(times.map(|time| super::is_utc_time(time.as_bytes())), [true, true, true, false, false, false]);
    }
}
