//! The order of LMDB's keys. It is LMDB's own, byte by byte, so a file reads the same with or without this.

use std::cell::Cell;
use std::cmp::Ordering;

use prefetch_index::prefetch_index;

pub(super) const PAGE_BYTES: usize = 4096;
pub(super) const CACHE_LINE_BYTES: usize = 64;

/// A search within a page would wait for memory at each step, so its first comparison fetches all of the page.
pub(super) enum Prefetching {}

thread_local! {
    static LAST_PAGE: Cell<usize> = const { Cell::new(0) };
}

impl heed::Comparator for Prefetching {
    #[inline]
    fn compare(sought: &[u8], stored: &[u8]) -> Ordering {
        let address = stored.as_ptr().addr();
        if LAST_PAGE.replace(address / PAGE_BYTES) != address / PAGE_BYTES {
            for line in (0..PAGE_BYTES).step_by(CACHE_LINE_BYTES) {
                prefetch_index(stored, line.wrapping_sub(address % PAGE_BYTES));
            }
        }
        // Keys differ within a few bytes, sooner than a call of `memcmp` pays.
        sought.iter().cmp(stored)
    }
}
