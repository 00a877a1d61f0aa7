//! Filters as text (RFC 4515), as they appear in the config and in URLs.

use std::fmt::Write;

use super::Filter;
use super::assertion::unescape;
use crate::Schema;
use crate::names::{excerpt, is_name_or_oid};

const MAX_FILTER_DEPTH: usize = 64;

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum FilterError {
    #[error(
        "the filter lacks a `{wanted}` after {offset} bytes; balance its parentheses, and write `\\28` and `\\29` for those in values"
    )]
    Parenthesis { wanted: char, offset: usize },
    #[error("the filter is followed by `{0}`; join several filters as (&(..)(..)) or (|(..)(..))")]
    Trailing(String),
    #[error("`{0}` is not a comparison; write one such as uid=ada, uidNumber>=1000 or cn:caseExactMatch:=Ada")]
    NotAComparison(String),
    #[error("the value compared with `{0}` has a stray `\\` or `*`; write them as `\\5c` and `\\2a`")]
    BadValue(String),
    #[error("the filter is nested over {MAX_FILTER_DEPTH} deep; flatten it")]
    TooDeep,
}

impl Filter {
    /// Like the common tools, allows spaces between filters, and a lone comparison without parentheses.
    pub fn parse(schema: &Schema, text: &str) -> Result<Filter, FilterError> {
        if !text.trim_start().starts_with('(') {
            return comparison(schema, text.trim_start());
        }
        let mut parser = Parser { schema, rest: text, length: text.len() };
        let filter = parser.filter(1)?;
        match parser.rest.trim() {
            "" => Ok(filter),
            rest => Err(FilterError::Trailing(excerpt(rest.as_bytes()))),
        }
    }
}

/// Escapes a value for use after `type=`.
pub fn escape_filter_value(value: &[u8]) -> String {
    let mut text = String::with_capacity(value.len());
    for &byte in value {
        match byte {
            b'(' | b')' | b'*' | b'\\' | ..b' ' | 0x7f.. => write!(text, "\\{byte:02x}").unwrap_or_default(),
            _ => text.push(char::from(byte)),
        }
    }
    text
}

struct Parser<'a> {
    schema: &'a Schema,
    rest: &'a str,
    length: usize,
}

impl Parser<'_> {
    fn filter(&mut self, depth: usize) -> Result<Filter, FilterError> {
        if depth > MAX_FILTER_DEPTH {
            return Err(FilterError::TooDeep);
        }
        self.require('(')?;
        let filter = if self.take('&') {
            Filter::And(self.list(depth)?)
        } else if self.take('|') {
            Filter::Or(self.list(depth)?)
        } else if self.take('!') {
            Filter::Not(Box::new(self.filter(depth + 1)?))
        } else {
            let text;
            (text, self.rest) = self.rest.split_at(self.rest.find(['(', ')']).unwrap_or(self.rest.len()));
            comparison(self.schema, text)?
        };
        self.require(')')?;
        Ok(filter)
    }

    fn list(&mut self, depth: usize) -> Result<Vec<Filter>, FilterError> {
        let mut parts = Vec::new();
        while self.rest.trim_start().starts_with('(') {
            parts.push(self.filter(depth + 1)?);
        }
        Ok(parts)
    }

    fn take(&mut self, wanted: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, wanted: char) -> Result<(), FilterError> {
        if self.take(wanted) {
            Ok(())
        } else {
            Err(FilterError::Parenthesis { wanted, offset: self.length - self.rest.len() })
        }
    }
}

fn comparison(schema: &Schema, text: &str) -> Result<Filter, FilterError> {
    let malformed = || FilterError::NotAComparison(excerpt(text.as_bytes()));
    let (left, right) = text.split_once('=').filter(|_| !text.contains(['(', ')'])).ok_or_else(malformed)?;
    let attr = left.strip_suffix(['>', '<', '~', ':']).unwrap_or(left);
    let operator = &left[attr.len()..];
    let bad_value = || FilterError::BadValue(excerpt(attr.as_bytes()));
    let parts =
        right.split('*').map(|part| unescape(part.as_bytes())).collect::<Option<Vec<_>>>().ok_or_else(bad_value)?;
    let parts: Vec<&[u8]> = parts.iter().map(Vec::as_slice).collect();
    if operator != ":" && !is_description(attr) {
        return Err(malformed());
    }
    Ok(match (operator, &parts[..]) {
        (":", [value]) => extensible(schema, attr, value).ok_or_else(malformed)?,
        (">", [value]) => Filter::at_least(schema, attr.as_bytes(), value),
        ("<", [value]) => Filter::at_most(schema, attr.as_bytes(), value),
        ("~", [value]) => Filter::approximate(schema, attr.as_bytes(), value),
        ("", [value]) => Filter::equal(schema, attr.as_bytes(), value),
        ("", [[], []]) => Filter::present(schema, attr.as_bytes()),
        ("", [initial, any @ .., last]) => Filter::substrings(schema, attr.as_bytes(), Some(initial), any, Some(last)),
        _ => return Err(bad_value()),
    })
}

/// `left` is `[type][:dn][:rule]`.
fn extensible(schema: &Schema, left: &str, value: &[u8]) -> Option<Filter> {
    let mut fields = left.split(':').peekable();
    let attr = fields.next().filter(|attr| !attr.is_empty());
    let dn_attributes = fields.next_if(|field| field.eq_ignore_ascii_case("dn")).is_some();
    let rule = fields.next().map(str::as_bytes);
    let valid =
        fields.next().is_none() && rule.is_none_or(is_name_or_oid) && attr.map_or(rule.is_some(), is_description);
    valid.then(|| Filter::extensible(schema, rule, attr.map(str::as_bytes), value, dn_attributes))
}

fn is_description(text: &str) -> bool {
    text.split(';').all(|part| is_name_or_oid(part.as_bytes()))
}
