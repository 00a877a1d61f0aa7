//! Substring assertions, matched against normalized values.
//!
//! RFC 4518 2.6.1 pads a value with spaces and doubles its inner ones, so that a space at the edge of a part means
//! "a word ends here". Our forms are not padded, so such a space becomes a flag on the part instead.

use crate::form::{Form, LINE_BREAK};
use crate::prepare::{Case, Trimmed, prepare};
use crate::{Rule, Schema};

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Pattern {
    /// An absent initial or final part is an empty one.
    initial: Part,
    any: Vec<Part>,
    last: Part,
}

#[derive(Clone, Debug, Default, Eq, PartialEq)]
struct Part {
    bytes: Vec<u8>,
    word_edges: Trimmed,
}

impl Pattern {
    pub(super) fn new(
        schema: &Schema,
        rule: Rule,
        initial: Option<&[u8]>,
        any: &[&[u8]],
        last: Option<&[u8]>,
    ) -> Option<Self> {
        let part = |text: &[u8]| Part::new(schema, rule, text);
        let mut inner = Vec::with_capacity(any.len());
        for text in any {
            let part = part(text)?;
            if !part.bytes.is_empty() {
                inner.push(part);
            } else if part.word_edges.before {
                // By the RFC, `* *` matches every value. Whoever writes it wants those with several words.
                inner.push(Part { bytes: vec![b' '], ..Part::default() });
            }
        }
        Some(Self { initial: part(initial.unwrap_or_default())?, any: inner, last: part(last.unwrap_or_default())? })
    }

    /// The normalized form of every matching value starts with these bytes, which may be none.
    pub fn prefix(&self) -> &[u8] {
        &self.initial.bytes
    }

    /// Each of these occurs in the normalized form of every matching value. None is empty.
    pub fn fragments(&self) -> impl Iterator<Item = &[u8]> {
        let parts = [&self.initial].into_iter().chain(&self.any).chain([&self.last]);
        parts.map(|part| &part.bytes[..]).filter(|bytes| !bytes.is_empty())
    }

    /// `form` is a value normalized by the assertion's rule.
    pub fn matches(&self, form: &[u8]) -> bool {
        let mut start = self.initial.bytes.len();
        let Some(end) = form.len().checked_sub(self.last.bytes.len()).filter(|&end| end >= start) else { return false };
        if !self.initial.is_at(form, 0) || !self.last.is_at(form, end) {
            return false;
        }
        self.any.iter().all(|part| part.find(form, start, end).map(|at| start = at + part.bytes.len()).is_some())
    }
}

impl Part {
    fn new(schema: &Schema, rule: Rule, text: &[u8]) -> Option<Self> {
        let mut part = Self::default();
        match rule.form() {
            _ if text.is_empty() => {}
            _ if matches!(rule, Rule::CaseIgnoreIa5Substrings | Rule::CaseExactIa5Substrings) && !text.is_ascii() => {
                return None;
            }
            Form::Folded | Form::Lines => part.word_edges = prepare(text, Case::Fold, &mut part.bytes).ok()?,
            Form::Exact => part.word_edges = prepare(text, Case::Keep, &mut part.bytes).ok()?,
            _ => rule.normalize(schema, text, &mut part.bytes).ok()?,
        }
        Some(part)
    }

    fn is_at(&self, form: &[u8], at: usize) -> bool {
        self.bytes.is_empty() || (form[at..].starts_with(&self.bytes) && self.has_edges(form, at))
    }

    fn has_edges(&self, form: &[u8], at: usize) -> bool {
        let is_gap = |byte: Option<&u8>| matches!(byte, None | Some(&(b' ' | LINE_BREAK)));
        (!self.word_edges.before || is_gap(form[..at].last()))
            && (!self.word_edges.after || is_gap(form.get(at + self.bytes.len())))
    }

    /// The first place within `start..end`, which leaves the most room for the parts that follow.
    fn find(&self, form: &[u8], mut start: usize, end: usize) -> Option<usize> {
        loop {
            let at = start + memchr::memmem::find(form.get(start..end)?, &self.bytes)?;
            if self.has_edges(form, at) {
                return Some(at);
            }
            // A part that opens a word can next be found after a gap, which keeps a long word from costing its square.
            let skipped = if self.word_edges.before { memchr::memchr2(b' ', LINE_BREAK, &form[at..end])? } else { 0 };
            start = at + skipped + 1;
        }
    }
}
