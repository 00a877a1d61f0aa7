//! Normalized forms: two values match if their forms are equal, and are ordered as their forms' bytes are.

use crate::prepare::{Case, prepare, retain_from};
use crate::syntax::{self, Syntax};
use crate::{Schema, ValueError, dn, names, time};

/// Separates the lines of a postal address. No prepared string holds it, so no substring spans two lines.
pub(crate) const LINE_BREAK: u8 = b'\n';

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Form {
    Bits,
    Boolean,
    Csn,
    Dn,
    Exact,
    FirstComponent,
    Folded,
    Integer,
    Lines,
    NameAndUid,
    Numeric,
    Octets,
    Oid,
    Telephone,
    Time,
    Uuid,
}

impl Form {
    /// `nesting` counts the DNs that the value is inside. Appends nothing on error.
    #[inline]
    pub(crate) fn append(
        self,
        schema: &Schema,
        value: &[u8],
        nesting: u8,
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        if self == Self::Folded {
            return prepare(value, Case::Fold, out).map(drop);
        }
        let start = out.len();
        self.append_or_fail(schema, value, nesting, out).inspect_err(|_| out.truncate(start))
    }

    fn append_or_fail(self, schema: &Schema, value: &[u8], nesting: u8, out: &mut Vec<u8>) -> Result<(), ValueError> {
        match self {
            Self::Folded => drop(prepare(value, Case::Fold, out)?),
            Self::Exact => drop(prepare(value, Case::Keep, out)?),
            Self::Octets => out.extend_from_slice(value),
            Self::Dn => dn::append_key(schema, value, nesting, out)?,
            Self::NameAndUid => {
                let (name, uid) = syntax::split_uid(value);
                dn::append_key(schema, name, nesting, out)?;
                out.extend_from_slice(uid);
            }
            Self::Oid => match schema.class(value) {
                Some(class) => out.extend_from_slice(class.normalized().as_bytes()),
                None => out.extend(value.iter().map(u8::to_ascii_lowercase)),
            },
            Self::Bits => {
                Syntax::BitString.validate(schema, value)?;
                out.extend_from_slice(value);
            }
            // 389 Directory Server writes `true`, and clients search for it.
            Self::Boolean if value.eq_ignore_ascii_case(b"TRUE") || value.eq_ignore_ascii_case(b"FALSE") => {
                out.extend(value.iter().map(u8::to_ascii_uppercase));
            }
            Self::Boolean => return Err(Syntax::Boolean.error()),
            Self::Numeric => {
                Syntax::Numeric.validate(schema, value)?;
                out.extend(value.iter().filter(|&&byte| byte != b' '));
            }
            Self::Telephone => append_telephone(value, out)?,
            Self::Lines => append_lines(value, out)?,
            Self::FirstComponent => append_first_component(schema, value, out),
            Self::Integer => append_integer(value, out).ok_or_else(|| Syntax::Integer.error())?,
            Self::Time => time::append_form(value, out).ok_or_else(|| Syntax::Time.error())?,
            Self::Csn => syntax::append_csn(value, out).ok_or_else(|| Syntax::Csn.error())?,
            Self::Uuid => out.extend(syntax::parse_uuid(value).ok_or_else(|| Syntax::Uuid.error())?),
        }
        Ok(())
    }
}

/// The count of digits, then the digits. Inverting both puts negative numbers first, the largest of them last.
fn append_integer(value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (negative, digits) = syntax::split_integer(value)?;
    let start = out.len();
    if digits.len() < 0x7f {
        out.push(0x80 + digits.len() as u8);
    } else {
        out.push(0xff);
        out.extend_from_slice(&(digits.len() as u64).to_be_bytes());
    }
    out.extend_from_slice(digits);
    if negative {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
    Some(())
}

/// RFC 4518 2.6.3: spaces and hyphens do not count.
fn append_telephone(value: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
    let start = out.len();
    prepare(value, Case::Fold, out)?;
    if !value.is_ascii() {
        // Preparation has turned the RFC's other hyphens into these or into the ASCII one.
        let text = String::from_utf8_lossy(&out[start..]).replace(['\u{58a}', '\u{2010}', '\u{2212}'], "");
        out.splice(start.., text.bytes());
    }
    retain_from(out, start, |byte| byte != b' ' && byte != b'-');
    Ok(())
}

/// RFC 4517 3.3.28: `$` ends a line, and `\24` and `\5C` stand for `$` and `\`.
fn append_lines(value: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
    for (number, line) in value.split(|&byte| byte == b'$').enumerate() {
        if number > 0 {
            out.push(LINE_BREAK);
        }
        let start = out.len();
        prepare(line, Case::Fold, out)?;
        if line.contains(&b'\\') {
            let text = String::from_utf8_lossy(&out[start..]).replace("\\24", "$").replace("\\5c", "\\");
            out.splice(start.., text.bytes());
        }
    }
    Ok(())
}

/// The OID or number that opens a definition in the subschema. An assertion may give a name in its place.
fn append_first_component(schema: &Schema, value: &[u8], out: &mut Vec<u8>) {
    let mut words = value.split(|byte| b" ()".contains(byte)).filter(|word| !word.is_empty());
    let first = words.next().unwrap_or_default();
    let oid = names::is_name(first).then(|| {
        let attribute = || schema.attribute(first).map(|kind| kind.oid.as_str());
        let class = || schema.class(first).map(|class| class.oid.as_str());
        attribute().or_else(class).or_else(|| crate::Rule::named(first).map(crate::Rule::oid))
    });
    out.extend(oid.flatten().map_or(first, str::as_bytes).iter().map(u8::to_ascii_lowercase));
}
