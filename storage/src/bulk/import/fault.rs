//! What can be wrong with an LDIF file.

use schema::{DescriptionError, DnError, Violation, ldif};

use crate::Error;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Fault {
    pub line: u64,
    pub cause: Cause,
}

/// Never quotes a value, which could be a password.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Ldif(ldif::Cause),
    #[error("the DN is not valid: {0}")]
    Dn(#[from] DnError),
    #[error("the DN is outside the suffix {0:?}; remove the entry, or change `suffix` in the config")]
    OutsideSuffix(String),
    #[error("the DN is already there, on line {0}; merge the two entries, or remove one")]
    DuplicateDn(u64),
    #[error("the entry on line {0} has the same entryUUID; remove it from one of them")]
    DuplicateUuid(u64),
    #[error("the parent {0:?} is missing, or could not be read; add its entry anywhere in the file")]
    MissingParent(String),
    #[error("the value of `{0}` has the wrong form; write it like {1}, or remove the line")]
    Malformed(&'static str, &'static str),
    #[error(transparent)]
    Description(#[from] DescriptionError),
    #[error(transparent)]
    Schema(#[from] Violation),
    #[error(transparent)]
    Refused(#[from] Error),
    #[error("{0}")]
    Password(String),
}

impl Fault {
    pub(super) fn at(line: u64, cause: impl Into<Cause>) -> Self {
        Self { line, cause: cause.into() }
    }
}

impl From<ldif::Error> for Fault {
    fn from(error: ldif::Error) -> Self {
        Self { line: error.line, cause: Cause::Ldif(error.cause) }
    }
}
