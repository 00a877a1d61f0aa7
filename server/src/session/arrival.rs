//! Charges a large message to the memory budget, from its header until its operation ends.

use crate::operation::{Client, Lease, Result};
use crate::protocol::values_in;

/// A message up to this size is not charged, and so takes no lock.
const SMALL_BYTES: usize = 4 << 10;

/// The charge for the message at the head of the input.
#[derive(Default)]
pub(super) struct Arrival {
    lease: Option<Lease>,
    /// Counted once, however often the charge is tried.
    values: Option<usize>,
}

impl Arrival {
    /// `input` starts with the message, which may not all be there yet.
    #[inline]
    pub fn cover(&mut self, client: &Client, input: &[u8], total_bytes: usize) -> Result<()> {
        if total_bytes <= SMALL_BYTES {
            return Ok(());
        }
        let count =
            |message| *self.values.get_or_insert_with(|| super::requests::sized(total_bytes, || values_in(message)));
        let values = input.get(..total_bytes).map_or(0, count);
        self.lease.get_or_insert_with(|| client.lease()).cover_message(total_bytes, values)
    }

    /// Makes way for the next message.
    #[inline]
    pub fn end(&mut self) -> Option<Lease> {
        std::mem::take(self).lease
    }
}
