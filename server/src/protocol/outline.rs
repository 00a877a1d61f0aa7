//! A glance at messages on the wire, for metrics and the log. It allocates nothing, and yields no attribute's value.

use std::fmt::{self, Write};

use super::ber::OCTET_STRING;
use super::fields::{Element, Fields};
use super::filter::{AND, APPROXIMATE, AT_LEAST, AT_MOST, EQUAL, EXTENSIBLE, NOT, OR, PRESENT, SUBSTRINGS};
use super::{MessageId, ResponseKind, ResultCode, tag};

const SEARCH_ENTRY: u8 = 0x64;
/// The tag of each request that is answered, and its answer.
const KINDS: [(u8, ResponseKind); 8] = [
    (tag::SEARCH, ResponseKind::Search),
    (tag::BIND, ResponseKind::Bind),
    (tag::MODIFY, ResponseKind::Modify),
    (tag::ADD, ResponseKind::Add),
    (tag::DELETE, ResponseKind::Delete),
    (tag::MODIFY_DN, ResponseKind::ModifyDn),
    (tag::COMPARE, ResponseKind::Compare),
    (tag::EXTENDED, ResponseKind::Extended),
];

/// A request that is owed a result. It may yet prove malformed.
pub struct Asked<'a> {
    pub id: MessageId,
    pub kind: ResponseKind,
    body: Element<'a>,
}

pub enum Reply {
    Entry,
    Result(ResponseKind, ResultCode),
}

impl<'a> Asked<'a> {
    pub fn read(message: &'a [u8]) -> Option<Self> {
        let (id, body) = open(&mut Fields(message))?;
        KINDS.iter().find(|(tag, _)| *tag == body.tag).map(|&(_, kind)| Self { id, kind, body })
    }

    /// The DN, or an extended operation's OID.
    pub fn target(&self) -> &'a [u8] {
        let mut fields = self.body.fields();
        let target = match self.kind {
            ResponseKind::Delete => Ok(self.body),
            ResponseKind::Bind => fields.any().and_then(|_version| fields.required(OCTET_STRING)),
            ResponseKind::Extended => fields.required(0x80),
            _ => fields.required(OCTET_STRING),
        };
        target.map_or(&[], |target| target.contents)
    }

    /// A search's filter with `?` for each value. The filter is unchecked, so `out` must fail once it has had enough:
    /// that is what bounds the recursion.
    pub fn write_filter_shape(&self, out: &mut impl Write) -> fmt::Result {
        const FIELDS_BEFORE_FILTER: usize = 6;
        let filter = elements(self.body).nth(FIELDS_BEFORE_FILTER).filter(|_| self.kind == ResponseKind::Search);
        filter.map_or(Ok(()), |filter| write_shape(filter, out))
    }
}

/// The entries and results among whole messages.
pub fn replies(messages: &[u8]) -> impl Iterator<Item = (MessageId, Reply)> {
    let mut messages = Fields(messages);
    std::iter::from_fn(move || open(&mut messages)).filter_map(|(id, body)| {
        if body.tag == SEARCH_ENTRY {
            return Some((id, Reply::Entry));
        }
        let &(_, kind) = KINDS.iter().find(|&&(_, kind)| kind as u8 == body.tag)?;
        Some((id, Reply::Result(kind, ResultCode(unsigned(elements(body).next()?)))))
    })
}

fn open<'a>(messages: &mut Fields<'a>) -> Option<(MessageId, Element<'a>)> {
    let mut fields = messages.sequence().ok()?;
    Some((unsigned(fields.any().ok()?), fields.any().ok()?))
}

/// Unchecked, unlike [`Element::number`], which allocates.
fn unsigned(number: Element) -> u32 {
    number.contents.iter().fold(0, |sum, &byte| sum << 8 | u32::from(byte))
}

fn elements(parent: Element<'_>) -> impl Iterator<Item = Element<'_>> {
    parent.fields().elements()
}

fn write_shape(filter: Element, out: &mut impl Write) -> fmt::Result {
    let text = |tag| elements(filter).find(|part| part.tag == tag).and_then(|part| part.text().ok());
    // Only the first field, since the value has the same tag.
    let attribute = || elements(filter).next().and_then(|name| name.text().ok()).unwrap_or_default();
    out.write_char('(')?;
    match filter.tag {
        AND | OR | NOT => {
            out.write_char(['&', '|', '!'][usize::from(filter.tag - AND)])?;
            elements(filter).try_for_each(|part| write_shape(part, out))
        }
        PRESENT => write!(out, "{}=*", filter.text().unwrap_or_default()),
        EQUAL => write!(out, "{}=?", attribute()),
        AT_LEAST => write!(out, "{}>=?", attribute()),
        AT_MOST => write!(out, "{}<=?", attribute()),
        APPROXIMATE => write!(out, "{}~=?", attribute()),
        SUBSTRINGS => {
            write!(out, "{}=", attribute())?;
            let (mut pieces, mut open_ended) = (elements(filter).skip(1).take(1).flat_map(elements), true);
            pieces.try_for_each(|piece| {
                open_ended = piece.tag != 0x82;
                out.write_str(if piece.tag == 0x80 { "?" } else { "*?" })
            })?;
            out.write_str(if open_ended { "*" } else { "" })
        }
        EXTENSIBLE => {
            out.write_str(text(0x82).unwrap_or_default())?;
            text(0x81).iter().try_for_each(|rule| write!(out, ":{rule}"))?;
            out.write_str(":=?")
        }
        _ => Ok(()),
    }?;
    out.write_char(')')
}
