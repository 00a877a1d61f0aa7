//! What can go wrong, and whose fault it is.

use std::io;

use heed::MdbError;
use schema::{DescriptionError, ValueError, Violation};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is at fault, and nothing has changed.
    #[error(transparent)]
    Refused(Box<Refusal>),
    #[error("the disk that holds `data_dir` is full; free some space, and writes resume by themselves")]
    DiskFull,
    #[error("the store takes no more writes: {0}; check the disk, then restart the node")]
    Halted(String),
    #[error("the store is damaged in {0}; run `dirmesh check`, or empty `data_dir` and let the node copy from a peer")]
    Damaged(&'static str),
    #[error(
        "the store has format version {found}, but this dirmesh knows only version {known}; run the release that wrote it"
    )]
    Version { found: u32, known: u32 },
    #[error("the store holds {stored:?}, but `suffix` is {configured:?}; change it back, or use another `data_dir`")]
    Suffix { stored: String, configured: String },
    #[error("another dirmesh process is using this `data_dir`; stop it first")]
    Locked,
    #[error("the store already holds entries; use ldapadd on the running node, or empty `data_dir` first")]
    NotEmpty,
    #[error("the store has used all four billion entry ids; empty `data_dir` and let the node copy from a peer")]
    OutOfIds,
    #[error("LMDB failed: {0}; {mend}", mend = lmdb_mend(.0))]
    Lmdb(Box<heed::Error>),
    #[error(transparent)]
    Io(io::Error),
}

/// Never quotes a value, which could be a password.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("no entry has this DN")]
    NoSuchObject { matched: String },
    #[error("this node is still making its first copy of the directory; try another node, or try again soon")]
    Unavailable,
    #[error("an entry already has this DN; choose another name")]
    AlreadyExists,
    #[error("the entry has children; delete or move them first")]
    NotLeaf,
    #[error("an alias can have no children; use the DN of the entry that it names")]
    BelowAlias,
    #[error("the entry has no `{0}`")]
    NoSuchAttribute(String),
    #[error("`{0}` has no such value")]
    NoSuchValue(String),
    #[error("`{0}` already has this value, or the request gives it twice")]
    ValueExists(String),
    #[error("another entry has this value of `{0}`, which must be unique; choose another, or change that entry")]
    NotUnique(String),
    #[error("a value of `{attribute}` is not valid: {cause}")]
    Syntax { attribute: String, cause: ValueError },
    #[error(transparent)]
    Description(#[from] DescriptionError),
    #[error("the server keeps `{0}` itself; leave it out")]
    NotModifiable(String),
    #[error("only an integer attribute can be incremented, by one integer, and `{0}` is not such a case")]
    NotIncrementable(String),
    #[error(transparent)]
    Schema(#[from] Violation),
    #[error("an entry's structural class cannot change; delete the entry and add it again")]
    StructuralClass,
    #[error("this value of `{0}` names the entry; rename the entry instead")]
    RdnValue(String),
    #[error("`{0}` cannot name an entry; use another attribute in the RDN")]
    RdnAttribute(String),
    #[error("{0}")]
    Unwilling(&'static str),
    /// An admin's command that cannot be carried out as it was given.
    #[error("{0}")]
    Order(String),
    /// The caller's own reason for undoing its transaction.
    #[error(transparent)]
    Caller(Box<dyn std::error::Error + Send + Sync>),
}

/// For hot paths, where building and dropping an unused error shows in a profile.
pub(crate) fn damaged(what: &'static str) -> impl FnOnce() -> Error {
    move || Error::Damaged(what)
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => Self::DiskFull,
            _ => Self::Io(error),
        }
    }
}

impl From<heed::Error> for Error {
    fn from(error: heed::Error) -> Self {
        match error {
            heed::Error::Io(error) => error.into(),
            heed::Error::Mdb(MdbError::Invalid | MdbError::Corrupted | MdbError::PageNotFound) => {
                Self::Damaged("data.mdb")
            }
            // LMDB refuses reads too from then on.
            heed::Error::Mdb(MdbError::Panic) => Self::Halted("LMDB could not write the head of data.mdb".into()),
            other => Self::Lmdb(Box::new(other)),
        }
    }
}

fn lmdb_mend(error: &heed::Error) -> &'static str {
    match error {
        heed::Error::Mdb(MdbError::MapFull | MdbError::MapResized) => {
            "a store can reach 1 TiB, but less under a limit on address space, so lift any `ulimit -v`"
        }
        heed::Error::Mdb(MdbError::ReadersFull) => "too many commands are reading the store, so let some of them end",
        _ => "restart the node, and run `dirmesh check`",
    }
}
