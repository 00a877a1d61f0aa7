//! Virtual list view: a window on a sorted result. Each request sorts anew, so nothing is kept between them.

use std::ops::Range;

use schema::Schema;

use super::key::Key;
use crate::operation::{Failure, Result};
use crate::protocol::controls::{Vlv, VlvTarget, vlv_response};
use crate::protocol::{Control, ResultCode};

/// A target value in it is encoded as the first sort key is.
pub(super) struct Window(Vlv);

impl Window {
    pub fn new(schema: &Schema, mut view: Vlv, key: &Key) -> Result<Self> {
        if let VlvTarget::AtLeast(value) = &mut view.target {
            let mut form = Vec::new();
            if !value.is_empty() && key.rule.normalize(schema, value, &mut form).is_err() {
                let text = "the list view's target is not valid for the first sort key; check its syntax";
                return Err(refusal(ResultCode::INAPPROPRIATE_MATCHING, 0, text));
            }
            value.clear();
            key.encode(Some(&form), value);
        }
        Ok(Self(view))
    }

    pub fn needs_sort() -> Failure {
        refusal(ResultCode::SORT_CONTROL_MISSING, 0, "a list view needs an order; send the sort control too")
    }

    /// The rows to send, and the control that says where they are. `count_below` counts the rows less than a key.
    pub fn place(&self, rows: usize, count_below: impl FnOnce(&[u8]) -> usize) -> Result<(Range<usize>, Control)> {
        // Positions count from 1, and one past the end means that no row is at or after the target.
        let position = match self.0.target {
            VlvTarget::AtLeast(ref key) => count_below(key) + 1,
            VlvTarget::Offset { offset: 0, content_count: 0 } => rows,
            VlvTarget::Offset { offset, content_count: 0 } => (offset as usize).min(rows + 1),
            VlvTarget::Offset { offset, content_count } if offset == 0 || offset > content_count => {
                let text = "the list view's offset is outside the list; count from 1 to the content count";
                return Err(refusal(ResultCode::OFFSET_RANGE_ERROR, rows, text));
            }
            VlvTarget::Offset { offset: 1, .. } => 1,
            VlvTarget::Offset { offset, content_count } => {
                (rows as u64 * u64::from(offset)).div_ceil(content_count.into()) as usize
            }
        };
        let start = position.saturating_sub(1).saturating_sub(self.0.before as usize);
        let end = position.saturating_add(self.0.after as usize).min(rows);
        let position = if rows == 0 { 0 } else { position };
        Ok((start..end, vlv_response(position as u32, rows as u32, ResultCode::SUCCESS, None)))
    }
}

fn refusal(code: ResultCode, rows: usize, text: &str) -> Failure {
    Failure::new(ResultCode::VIRTUAL_LIST_VIEW_ERROR, text).with(vlv_response(0, rows as u32, code, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows_at(offset: u32, content_count: u32, rows: usize) -> Option<Range<usize>> {
        let target = VlvTarget::Offset { offset, content_count };
        Window(Vlv { before: 1, after: 1, target, context: None }).place(rows, |_| 0).ok().map(|(range, _)| range)
    }

    #[test]
    fn offsets_scale_to_the_list_and_stay_inside_it() {
        assert_eq!(rows_at(1, 2, 100), Some(0..2));
        assert_eq!(rows_at(5, 10, 100), Some(48..51));
        assert_eq!(rows_at(10, 10, 100), Some(98..100));
        assert_eq!(rows_at(u32::MAX, 0, 100), Some(99..100));
        assert_eq!((rows_at(0, 5, 100), rows_at(6, 5, 100)), (None, None));
        for (offset, content_count) in [(0, 0), (1, 0), (9, 0), (1, 1), (3, 5)] {
            assert_eq!(rows_at(offset, content_count, 0), Some(0..0));
        }
    }
}
