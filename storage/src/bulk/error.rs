//! Why a whole directory could not go in or out.

use std::io;

use super::Fault;
use crate::Error;

pub(super) type Result<T> = std::result::Result<T, BulkError>;

#[derive(Debug, thiserror::Error)]
pub enum BulkError {
    #[error(transparent)]
    Store(Error),
    #[error("the disk that holds `data_dir` is full; free some space, and run the command again")]
    DiskFull,
    #[error("{0}")]
    Fault(#[from] Fault),
    #[error("reading failed: {0}; check the path and the disk")]
    Read(io::Error),
    #[error("writing failed: {0}; check the path and the free space")]
    Write(io::Error),
    #[error("the file holds no entries; check the command that wrote it")]
    NoEntries,
    #[error("the file changed while it was being read; try again once it is complete")]
    Changed,
    #[error("this is not a backup; give a file that `dirmesh backup` wrote, or use `dirmesh import` for LDIF")]
    NotBackup,
    #[error("the backup has format version {0}, which this dirmesh does not know; run the release that wrote it")]
    BackupVersion(u32),
    #[error("the backup is damaged or cut off ({0}); copy it again, or use another one")]
    DamagedBackup(io::Error),
    #[error("the backup holds {stored:?}, but `suffix` is {configured:?}; use the config of the node that it is from")]
    BackupSuffix { stored: String, configured: String },
    #[error("the store already holds entries; give --force to replace them with the backup")]
    WouldOverwrite,
}

impl From<Error> for BulkError {
    fn from(error: Error) -> Self {
        match error {
            // Unlike a node, a command does not resume.
            Error::DiskFull => Self::DiskFull,
            error => Self::Store(error),
        }
    }
}
