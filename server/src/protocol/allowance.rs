//! How many items the lists of one request may hold. An item of two bytes on the wire takes some eighty in memory.

use super::fields::{Element, Fault, Fields};

const MAX_NAMES: usize = 10_000;
const MAX_VALUES: usize = 2_000_000;

/// What a request has too many of, with the limit.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Excess {
    #[error("the filter has more than {0} terms; split the search, or raise `limits.filter_terms`")]
    Filter(usize),
    #[error("the request has more than {0} {1}; split it")]
    List(usize, &'static str),
}

/// Lists that share one are counted together.
pub(super) struct Allowance {
    left: usize,
    excess: Excess,
}

impl Allowance {
    pub(super) fn values() -> Self {
        Self::new(MAX_VALUES, "values")
    }

    /// For anything but values. `what` is a plural.
    pub(super) fn names(what: &'static str) -> Self {
        Self::new(MAX_NAMES, what)
    }

    /// For a list whose items are counted as they are read.
    pub(super) fn unlimited() -> Self {
        Self::new(usize::MAX, "items")
    }

    fn new(max: usize, what: &'static str) -> Self {
        Self { left: max, excess: Excess::List(max, what) }
    }

    /// Refuses a list before any of it is allocated. One too short to go over is not walked.
    #[inline]
    pub(super) fn check(&self, list: &[u8]) -> Result<(), Fault> {
        const MIN_ITEM_BYTES: usize = 2;
        let is_over = list.len() / MIN_ITEM_BYTES > self.left && elements(list).nth(self.left).is_some();
        if is_over { Err(Fault::TooManyTerms(self.excess)) } else { Ok(()) }
    }

    pub(super) fn spend(&mut self, items: usize) {
        self.left = self.left.saturating_sub(items);
    }
}

/// The most values that decoding this message can allocate. Counting them allocates nothing.
pub fn values_in(frame: &[u8]) -> usize {
    let list = match field(frame, 0).and_then(|message| field(message.contents, 1)) {
        Some(body) if matches!(body.tag, 0x66 | 0x68) => field(body.contents, 1).map(|list| (body.tag, list)),
        _ => None,
    };
    let Some((tag, list)) = list else { return 0 };
    let items = elements(list.contents).take(MAX_NAMES);
    let attributes = items.filter_map(|item| if tag == 0x66 { field(item.contents, 1) } else { Some(item) });
    let sets = attributes.filter_map(|attribute| field(attribute.contents, 1));
    sets.flat_map(|set| elements(set.contents)).take(MAX_VALUES).count()
}

fn field(fields: &[u8], at: usize) -> Option<Element<'_>> {
    elements(fields).nth(at)
}

/// Stops at the first that is malformed.
fn elements(fields: &[u8]) -> impl Iterator<Item = Element<'_>> {
    let mut fields = Fields(fields);
    std::iter::from_fn(move || fields.any().ok())
}
