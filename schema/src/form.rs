//! Normalized forms: two values match if their forms are equal, and are ordered as their forms' bytes are.

use crate::prepare::{Case, prepare, retain_from};
use crate::syntax::{self, Syntax};
use crate::{Schema, ValueError, dn, time};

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
                None => append_oid(schema, value, out),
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
    append_oid(schema, words.next().unwrap_or_default(), out);
}

fn append_oid(schema: &Schema, name: &[u8], out: &mut Vec<u8>) {
    out.extend(schema.oid_of(name).map_or(name, str::as_bytes).iter().map(u8::to_ascii_lowercase));
}

#[cfg(test)]
mod tests {
    use crate::Rule::{self, *};
    use crate::rule::RULES;
    use crate::testing::{SCHEMA, damage, for_seeds, form, jumble};

    const CSN: &str = "20240612083000.120394Z#000000#001#000000";

    #[test]
    fn spellings_of_one_value_match() {
        for (rule, a, b) in [
            (CaseIgnore, "  aDA \t Quill ", "ada quill"),
            (CaseIgnore, "Großheim", "GROSSHEIM"),
            (CaseIgnore, "CLE\u{301}O", "cléo"),
            (CaseIgnore, "ａｄａ\u{ad}\u{a0}℡", "ada tel"),
            (CaseIgnore, "ΟΔΟΣ 🙂", "οδος 🙂"),
            (CaseExact, "E\u{301}  a", "É a"),
            (TelephoneNumber, "+1 555\u{2011}010-1001", "+15550101001"),
            (NumericString, "12 34", "1234"),
            (CaseIgnoreList, "1 Heron Lane $ A\\5Cb", "1 heron lane$a\\b"),
            (ObjectIdentifier, "newPilotPerson", "0.9.2342.19200300.100.4.4"),
            (ObjectIdentifier, "commonName", "2.5.4.3"),
            (UniqueMember, "UID=Ada, DC=x#'01'B", "uid=ada,dc=x#'01'B"),
            (ObjectIdentifierFirstComponent, "( 2.5.4.3 NAME 'cn' )", "commonName"),
        ] {
            assert_eq!(form(rule, a), form(rule, b), "{a}");
        }
    }

    #[test]
    fn different_values_do_not() {
        for (rule, a, b) in [
            (CaseIgnore, "a b", "ab"),
            (CaseIgnore, "é", "e"),
            (CaseIgnore, "ı", "i"),
            (CaseExact, "A", "a"),
            (CaseIgnoreList, "a$b", "a\\24b"),
            (UniqueMember, "uid=ada#'01'B", "uid=ada"),
        ] {
            assert_ne!(form(rule, a), form(rule, b), "{a}");
        }
    }

    #[test]
    fn indexes_can_rely_on_these_forms() {
        assert_eq!(form(CaseIgnore, "ada"), b"ada");
        assert_eq!(form(ObjectIdentifier, "2.5.6.9"), b"groupofnames");
        assert_eq!(form(UniqueMember, "UID=Ada, DC=x"), b"dc=x\0uid=ada\0");
        assert_eq!(form(Uuid, "00000000-0000-0000-0000-0000000001Ff"), 511u128.to_be_bytes());
    }

    #[test]
    fn forms_sort_as_their_values_do() {
        let ascending =
            |rule: Rule, values: &[&str]| assert!(values.is_sorted_by(|a, b| form(rule, a) < form(rule, b)));
        let [long, longer, longest] = [126, 127, 300].map(|digits| "1".repeat(digits));
        ascending(
            Integer,
            &[&format!("-{longest}"), &format!("-{longer}"), &format!("-{long}"), "-1", "0", &long, &longer, &longest],
        );
        ascending(GeneralizedTime, &["1969010100Z", "2000010101+02", "2000010100Z", "20000101000000.01Z"]);
        ascending(Csn, &["20240612083000.1Z#ffffff#001#000000", CSN, "20240612083000.120394Z#000000#1000#000000"]);
        for_seeds(2000, |rng| {
            let [a, b] = [(); 2].map(|()| rng.i128(..) >> rng.u32(..128));
            assert_eq!(form(Integer, &a.to_string()).cmp(&form(Integer, &b.to_string())), a.cmp(&b));
        });
    }

    #[test]
    fn the_ascii_path_agrees_with_the_unicode_one_and_preparing_twice_changes_nothing() {
        for_seeds(2000, |rng| {
            let text = jumble(rng, &["a", "B", " ", " ", "ẞ", "İ", "\u{301}", "ǅ", "¨", "\n"], 6);
            for rule in [CaseIgnore, CaseExact] {
                let once = form(rule, &text);
                assert_eq!(form(rule, &format!("{text}\u{ad}")), once);
                assert_eq!(form(rule, str::from_utf8(&once).unwrap()), once);
            }
        });
    }

    #[test]
    fn any_bytes_leave_earlier_output_alone_and_valid_values_have_a_form() {
        let samples = [
            CSN,
            "5f0c2a10-7b1e-103c-8d4a-3be1c09a77d0",
            "cn=é+l=\\2b,dc=x#'1'B",
            "-120",
            "2024061208.5+0130",
            "a\\24$b",
        ];
        for_seeds(600, |rng| {
            let sample = rng.choice(samples).unwrap();
            let value = damage(rng, sample);
            for rule in RULES {
                let mut out = b"Kept  ".to_vec();
                let result = rule.normalize(&SCHEMA, &value, &mut out);
                assert!(out.starts_with(b"Kept  ") && (result.is_ok() || out.len() == 6));
            }
            for kind in SCHEMA.attributes().filter(|kind| SCHEMA.validate(kind, &value).is_ok()) {
                assert_eq!(SCHEMA.normalize(kind, &value, &mut Vec::new()), Ok(()), "{}", kind.name);
            }
        });
    }
}
