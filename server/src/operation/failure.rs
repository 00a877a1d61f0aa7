//! Why an operation did not succeed. Errors from elsewhere get their result codes here.

use std::fmt;

use schema::{DescriptionError, DnError, Violation};
use storage::Refusal;

use crate::access::Denied;
use crate::password::PasswordError;
use crate::protocol::{Control, Fault, MessageId, Outcome, ResponseKind, ResultCode as Code, response};

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.text)]
pub struct Failure(Box<Details>);

#[derive(Debug)]
struct Details {
    code: Code,
    text: String,
    matched: String,
    referrals: Vec<String>,
    controls: Vec<Control>,
    /// The update at fault, in a transaction.
    culprit: Option<MessageId>,
}

impl Failure {
    #[cold]
    pub fn new(code: Code, text: impl fmt::Display) -> Self {
        let (matched, referrals, controls) = Default::default();
        Self(Box::new(Details { code, text: text.to_string(), matched, referrals, controls, culprit: None }))
    }

    pub fn unwilling(text: impl fmt::Display) -> Self {
        Self::new(Code::UNWILLING_TO_PERFORM, text)
    }

    pub fn referral(urls: Vec<String>, text: &str) -> Self {
        let mut failure = Self::new(Code::REFERRAL, text);
        failure.0.referrals = urls;
        failure
    }

    pub fn matching(mut self, dn: &str) -> Self {
        dn.clone_into(&mut self.0.matched);
        self
    }

    pub fn with(mut self, control: Control) -> Self {
        self.0.controls.push(control);
        self
    }

    pub fn blaming(mut self, update: MessageId) -> Self {
        self.0.culprit = Some(update);
        self
    }

    pub fn culprit(&self) -> Option<MessageId> {
        self.0.culprit
    }

    pub fn outcome(&self) -> Outcome<'_> {
        let Details { code, text, matched, referrals, controls, .. } = &*self.0;
        Outcome { code: *code, matched_dn: matched, text, referrals, controls }
    }

    pub fn write(&self, out: &mut Vec<u8>, id: MessageId, kind: ResponseKind) {
        response::result(out, id, kind, &self.outcome());
    }
}

/// How a failure leaves the writer's transaction, undoing it.
impl From<Failure> for storage::Error {
    fn from(failure: Failure) -> Self {
        Refusal::Caller(Box::new(failure)).into()
    }
}

impl From<storage::Error> for Failure {
    fn from(error: storage::Error) -> Self {
        match error {
            storage::Error::Refused(refusal) => (*refusal).into(),
            // The store has logged these, and `status` shows them.
            storage::Error::DiskFull | storage::Error::Halted(_) => Self::new(Code::UNAVAILABLE, error),
            _ => {
                tracing::error!("an operation failed: {error}");
                Self::new(Code::OTHER, error)
            }
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::Caller(cause) => {
                return cause.downcast().map_or_else(|other| Self::new(Code::OTHER, other), |failure| *failure);
            }
            Refusal::NoSuchObject { ref matched } => {
                return Self::new(Code::NO_SUCH_OBJECT, &refusal).matching(matched);
            }
            Refusal::Unavailable => Code::UNAVAILABLE,
            Refusal::AlreadyExists => Code::ENTRY_ALREADY_EXISTS,
            Refusal::NotLeaf => Code::NOT_ALLOWED_ON_NON_LEAF,
            Refusal::BelowAlias => Code::ALIAS_PROBLEM,
            Refusal::NoSuchAttribute(_) | Refusal::NoSuchValue(_) => Code::NO_SUCH_ATTRIBUTE,
            Refusal::ValueExists(_) => Code::ATTRIBUTE_OR_VALUE_EXISTS,
            Refusal::Syntax { .. } => Code::INVALID_ATTRIBUTE_SYNTAX,
            Refusal::Description(_) | Refusal::Schema(Violation::UnknownAttribute(_)) => Code::UNDEFINED_ATTRIBUTE_TYPE,
            Refusal::NotModifiable(_) | Refusal::NotIncrementable(_) | Refusal::Schema(Violation::SingleValue(_)) => {
                Code::CONSTRAINT_VIOLATION
            }
            Refusal::NotUnique(_) => Code::CONSTRAINT_VIOLATION,
            Refusal::Schema(_) => Code::OBJECT_CLASS_VIOLATION,
            Refusal::StructuralClass => Code::OBJECT_CLASS_MODS_PROHIBITED,
            Refusal::RdnValue(_) => Code::NOT_ALLOWED_ON_RDN,
            Refusal::RdnAttribute(_) => Code::NAMING_VIOLATION,
            Refusal::Unwilling(_) | Refusal::Order(_) => Code::UNWILLING_TO_PERFORM,
        };
        Self::new(code, refusal)
    }
}

impl From<Denied> for Failure {
    fn from(denied: Denied) -> Self {
        let code = match denied {
            Denied::AnonymousWrite => Code::STRONGER_AUTH_REQUIRED,
            Denied::Proxy => Code::AUTHORIZATION_DENIED,
            Denied::AnonymousRead | Denied::Read | Denied::Write | Denied::Relax => Code::INSUFFICIENT_ACCESS_RIGHTS,
        };
        Self::new(code, denied)
    }
}

impl From<PasswordError> for Failure {
    fn from(error: PasswordError) -> Self {
        let code = match error {
            PasswordError::TooLong => Code::CONSTRAINT_VIOLATION,
            PasswordError::Busy => Code::BUSY,
            PasswordError::Random(_) | PasswordError::Failed(_) => Code::OTHER,
        };
        Self::new(code, error)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::new(fault.code(), fault)
    }
}

impl From<DnError> for Failure {
    fn from(error: DnError) -> Self {
        Self::new(Code::INVALID_DN_SYNTAX, error)
    }
}

impl From<DescriptionError> for Failure {
    fn from(error: DescriptionError) -> Self {
        Refusal::from(error).into()
    }
}
