//! Whole directories in and out: import, export, backup and restore.

mod backup;
mod error;
mod export;
mod import;
mod incoming;
mod input;
mod pipeline;

pub use backup::{MAGIC as BACKUP_MAGIC, Restore, backup};
pub use error::BulkError;
pub use export::export;
pub use import::{Cause, Fault, Import, Password, Passwords, Report, Salt};

/// The line by which an export marks an entry that breaks the schema, so that import accepts it.
const SCHEMA_MARK: &[u8] = b"dirmeshSchemaViolation";

/// How far one stage of the work is, in a unit of its own.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub stage: &'static str,
    pub done: u64,
    pub total: u64,
}

pub type OnProgress<'a> = &'a (dyn Fn(Progress) + Sync);

#[cfg(test)]
mod tests;
