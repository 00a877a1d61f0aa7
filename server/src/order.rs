//! What a command can ask a node to write.

use serde::{Deserialize, Serialize};
use storage::Transaction;

#[derive(Debug, Deserialize, Serialize)]
pub enum Order {}

impl Order {
    /// Returns what to tell the admin.
    pub fn carry_out(self, _txn: &Transaction<'_>, _by: &str) -> storage::Result<String> {
        match self {}
    }
}
