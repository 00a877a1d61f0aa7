//! Checks a filter's bytes, then has rasn decode them.
//!
//! Two bytes on the wire can become 88 in memory, so terms are counted before anything is allocated.

use rasn_ldap::Filter;

use super::ber::{self, OCTET_STRING};
use super::fault::{Excess, Fault};
use super::fields::{Element, Fields};

/// rasn stops at 63 nested `and`s. Staying below that gives a clear message.
const MAX_DEPTH: usize = 60;

pub(super) const AND: u8 = 0xa0;
pub(super) const OR: u8 = 0xa1;
pub(super) const NOT: u8 = 0xa2;
pub(super) const EQUAL: u8 = 0xa3;
pub(super) const SUBSTRINGS: u8 = 0xa4;
pub(super) const AT_LEAST: u8 = 0xa5;
pub(super) const AT_MOST: u8 = 0xa6;
pub(super) const PRESENT: u8 = 0x87;
pub(super) const APPROXIMATE: u8 = 0xa8;
pub(super) const EXTENSIBLE: u8 = 0xa9;

/// Decodes filters that share one budget of terms. Every operator, item and further substring is a term.
pub(super) struct FilterDecoder {
    max_terms: usize,
    terms: usize,
    has_unknown_parts: bool,
}

impl FilterDecoder {
    pub(super) fn new(max_terms: usize) -> Self {
        Self { max_terms, terms: 0, has_unknown_parts: false }
    }

    pub(super) fn decode(&mut self, filter: Element) -> Result<Filter, Fault> {
        self.check(filter, 0)?;
        let decoded = if self.has_unknown_parts {
            let mut trimmed = Vec::with_capacity(filter.whole.len());
            trim(filter, &mut trimmed)?;
            rasn::ber::decode(&trimmed)
        } else {
            rasn::ber::decode(filter.whole)
        };
        decoded.map_err(|_| Fault::Invalid("the filter cannot be decoded; attribute and rule names must be UTF-8"))
    }

    pub(super) fn terms(&self) -> usize {
        self.terms
    }

    fn check(&mut self, filter: Element, depth: usize) -> Result<(), Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault::TooDeep(MAX_DEPTH));
        }
        self.count(1)?;
        let mut fields = filter.fields();
        match filter.tag {
            AND | OR => {
                while !fields.is_empty() {
                    self.check(fields.any()?, depth + 1)?;
                }
            }
            NOT => {
                self.check(fields.any()?, depth + 1)?;
                if !fields.is_empty() {
                    return Err(Fault::Invalid("a `not` filter holds more than one filter"));
                }
            }
            PRESENT => {}
            tag if is_future_kind(tag) => self.has_unknown_parts = true,
            tag => {
                self.count(check_item(tag, &mut fields)?)?;
                self.has_unknown_parts |= !fields.is_empty();
                fields.finish()?;
            }
        }
        Ok(())
    }

    fn count(&mut self, terms: usize) -> Result<(), Fault> {
        self.terms += terms;
        if self.terms > self.max_terms { Err(Fault::TooMany(Excess::Filter(self.max_terms))) } else { Ok(()) }
    }
}

/// A choice that a later standard may add. RFC 4511 section 4.5.1.7 makes it Undefined.
fn is_future_kind(tag: u8) -> bool {
    matches!(tag, 0x8a..=0x9e | 0xaa..=0xbe)
}

/// Reads the known fields of an item, and says how many terms it counts for beyond the first.
fn check_item(tag: u8, fields: &mut Fields) -> Result<usize, Fault> {
    match tag {
        EQUAL | AT_LEAST | AT_MOST | APPROXIMATE => {
            fields.required(OCTET_STRING)?;
            fields.required(OCTET_STRING)?;
            Ok(0)
        }
        SUBSTRINGS => {
            fields.required(OCTET_STRING)?;
            check_substrings(fields.sequence()?)
        }
        EXTENSIBLE => {
            let (rule, attribute) = (fields.optional(0x81)?, fields.optional(0x82)?);
            fields.required(0x83)?;
            fields.boolean_or(0x84, false)?;
            rule.or(attribute).map(|_| 0).ok_or(Fault::Invalid("an extensible match needs an attribute or a rule"))
        }
        _ => Err(Fault::Invalid("the filter is of a kind that RFC 4511 does not define")),
    }
}

fn check_substrings(mut pieces: Fields) -> Result<usize, Fault> {
    let mut count = 0usize;
    while !pieces.is_empty() {
        match pieces.any()?.tag {
            0x80 if count == 0 => {}
            0x81 => {}
            0x82 if pieces.is_empty() => {}
            _ => return Err(Fault::Invalid("substrings must come in the order initial, any, final")),
        }
        count += 1;
    }
    count.checked_sub(1).ok_or(Fault::Invalid("a substring filter needs at least one substring"))
}

/// Copies a filter without its unknown parts. It was checked, which bounds the recursion.
fn trim(filter: Element, out: &mut Vec<u8>) -> Result<(), Fault> {
    let mut fields = filter.fields();
    match filter.tag {
        AND | OR | NOT => ber::nested(out, filter.tag, |out| {
            while !fields.is_empty() {
                trim(fields.any()?, out)?;
            }
            Ok(())
        })?,
        PRESENT => out.extend_from_slice(filter.whole),
        // No attribute has an empty name, so this is Undefined too.
        tag if is_future_kind(tag) => ber::primitive(out, PRESENT, b""),
        tag => {
            check_item(tag, &mut fields)?;
            ber::primitive(out, tag, &filter.contents[..filter.contents.len() - fields.0.len()]);
        }
    }
    Ok(())
}
