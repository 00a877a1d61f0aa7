//! How many items the lists of one request may hold. An item of two bytes on the wire takes some eighty in memory.

use super::fault::{Excess, Fault};
use super::fields::{Element, Fields};
use super::tag;

const MAX_NAMES: usize = 10_000;
const MAX_VALUES: usize = 2_000_000;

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
    fn check(&self, list: &[u8]) -> Result<(), Fault> {
        const MIN_ITEM_BYTES: usize = 2;
        let is_over = list.len() / MIN_ITEM_BYTES > self.left && Fields(list).elements().nth(self.left).is_some();
        if is_over { Err(Fault::TooMany(self.excess)) } else { Ok(()) }
    }
}

impl Fields<'_> {
    /// Reads all that is left as a SEQUENCE OF or SET OF, in the order sent.
    pub(super) fn list<T>(
        mut self,
        allowance: &mut Allowance,
        mut item: impl FnMut(&mut Self) -> Result<T, Fault>,
    ) -> Result<Vec<T>, Fault> {
        allowance.check(self.0)?;
        let mut items = Vec::new();
        while !self.is_empty() {
            items.push(item(&mut self)?);
        }
        allowance.left = allowance.left.saturating_sub(items.len());
        Ok(items)
    }
}

/// The most values that decoding this message can allocate. Counting them allocates nothing.
pub fn values_in(frame: &[u8]) -> usize {
    let list = match field(frame, 0).and_then(|message| field(message.contents, 1)) {
        Some(body) if matches!(body.tag, tag::MODIFY | tag::ADD) => {
            field(body.contents, 1).map(|list| (body.tag, list))
        }
        _ => None,
    };
    let Some((tag, list)) = list else { return 0 };
    let items = list.fields().elements().take(MAX_NAMES);
    let attributes = items.filter_map(|item| if tag == tag::MODIFY { field(item.contents, 1) } else { Some(item) });
    let sets = attributes.filter_map(|attribute| field(attribute.contents, 1));
    sets.flat_map(|set| set.fields().elements()).take(MAX_VALUES).count()
}

fn field(fields: &[u8], at: usize) -> Option<Element<'_>> {
    Fields(fields).elements().nth(at)
}
