//! Who may do what. Every such decision is made here, and nowhere else.
//!
//! Anyone reads the root DSE and the subschema. A bound user reads everything but secrets, and changes only their own
//! password. The admin does anything.

use std::time::Duration;

use schema::{Description, Dn};
use storage::{Entry, Readable};

use crate::config::Limits;

/// Whom an operation acts for.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Identity {
    Anonymous,
    User(Dn),
    Admin(Dn),
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Denied {
    #[error("anonymous clients may read only the root DSE and the subschema; bind first")]
    AnonymousRead,
    #[error("anonymous clients may not write; bind first")]
    AnonymousWrite,
    #[error("only the admin may read this attribute; to check a password, bind with it")]
    Secret,
    #[error("a user may change only their own password; bind as the admin")]
    Write,
    #[error("only the admin may relax the rules; bind as the admin, or leave the control out")]
    Relax,
    #[error("only the admin may act as someone else; bind as that user instead")]
    Proxy,
}

/// What a write would do to its entry.
pub enum Intent<'a> {
    Add,
    Modify(&'a mut dyn Iterator<Item = &'a Description>),
    SetPassword,
    Rename,
    Delete,
}

/// The attributes of one entry that an identity may read.
#[derive(Clone, Copy)]
pub struct View {
    secrets: bool,
}

impl Identity {
    /// Empty for an anonymous client.
    pub fn dn(&self) -> &str {
        match self {
            Self::Anonymous => "",
            Self::User(dn) | Self::Admin(dn) => dn.text(),
        }
    }

    /// Asked before the entry is looked up, so that a refusal does not tell whether it exists.
    pub fn may_read(&self, _base: &Dn) -> Result<(), Denied> {
        if matches!(self, Self::Anonymous) { Err(Denied::AnonymousRead) } else { Ok(()) }
    }

    #[inline]
    pub fn view(&self, _entry: &Entry<'_>) -> View {
        View { secrets: self.is_admin() }
    }

    pub fn may_write_at_all(&self) -> Result<(), Denied> {
        if matches!(self, Self::Anonymous) { Err(Denied::AnonymousWrite) } else { Ok(()) }
    }

    pub fn may_write(&self, dn: &Dn, intent: Intent<'_>) -> Result<(), Denied> {
        let Self::User(own) = self else { return self.may_write_at_all() };
        let only_password = match intent {
            Intent::SetPassword => true,
            Intent::Modify(attributes) => {
                let mut attributes = attributes.peekable();
                attributes.peek().is_some() && attributes.all(is_password)
            }
            Intent::Add | Intent::Rename | Intent::Delete => false,
        };
        if only_password && own == dn { Ok(()) } else { Err(Denied::Write) }
    }

    pub fn may_relax(&self) -> Result<(), Denied> {
        if self.is_admin() { Ok(()) } else { Err(Denied::Relax) }
    }

    pub fn may_proxy(&self) -> Result<(), Denied> {
        if self.is_admin() { Ok(()) } else { Err(Denied::Proxy) }
    }

    /// The entries and the time that one search, or one page of it, may take.
    pub fn search_limits(&self, limits: &Limits) -> (usize, Duration) {
        if self.is_admin() { (usize::MAX, Duration::MAX) } else { (limits.search_size, limits.search_time) }
    }

    fn is_admin(&self) -> bool {
        matches!(self, Self::Admin(_))
    }
}

impl Readable for View {
    #[inline]
    fn allows(&self, description: &[u8]) -> bool {
        self.secrets || !storage::is_secret(description)
    }

    fn allows_all_plain(&self) -> bool {
        true
    }
}

/// The attribute that a bind checks.
pub const PASSWORD: &str = "userPassword";

pub fn is_password(description: &Description) -> bool {
    description.kind.name == PASSWORD
}
