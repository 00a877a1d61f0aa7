//! The changes of one write, on their way into the overlay and the log.

use std::cell::RefCell;
use std::sync::Arc;

use super::Table;
use super::log;
use super::overlay::{Op, Overlay, Step};

/// Makes the changes of one write. The reader that comes with it sees them at once.
pub(crate) struct Writer {
    pub(super) overlay: Arc<Overlay>,
    pub(super) sequence: u64,
    /// What goes into the log, and what is undone if the write does not get that far.
    pub(super) steps: RefCell<Vec<u8>>,
}

impl Writer {
    pub(crate) fn put(&self, table: Table, key: &[u8], value: &[u8]) {
        self.step(Step { table, key, op: Op::Put(value) });
    }

    pub(crate) fn delete(&self, table: Table, key: &[u8]) {
        self.step(Step { table, key, op: Op::Delete });
    }

    /// Puts `id` into the set, or takes it out.
    pub(crate) fn mark(&self, table: Table, key: &[u8], id: u32, member: bool) {
        self.step(Step { table, key, op: Op::Mark(id, member) });
    }

    fn step(&self, step: Step<'_>) {
        step.encode(&mut self.steps.borrow_mut());
        self.overlay.push(self.sequence, step);
    }
}

/// Undoing here covers a panic too.
impl Drop for Writer {
    fn drop(&mut self) {
        let steps: Vec<_> = log::steps(self.steps.get_mut()).collect();
        steps.into_iter().rev().for_each(|step| self.overlay.pop(step));
    }
}
