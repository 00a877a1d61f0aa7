//! Who may do what. Every such decision is made here, and nowhere else.
//!
//! Something is allowed if a rule allows it and none denies it, whatever their order. The admin does anything, and
//! anyone reads the root DSE and the subschema. An entry that a client may not read is treated as one that is missing.

mod actor;
mod binding;
mod dependence;
mod explain;
mod group;
mod load;
mod raise;
mod reading;
mod rule;
mod sight;
mod standing;
mod target;
mod writing;

use schema::{Description, Dn};

pub use self::actor::Actor;
pub use self::dependence::is_nonlocal;
pub use self::reading::View;
pub use self::rule::{Right, Rules};
pub use self::standing::Route;
pub use self::writing::{Barred, Intent};

/// Whom an operation acts for.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Identity {
    Anonymous,
    User(Dn),
    Admin(Dn),
}

/// No refusal names a rule, since which one applies may depend on hidden data.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Denied {
    #[error("anonymous clients may read only the root DSE and the subschema; bind first")]
    AnonymousRead,
    #[error("anonymous clients may not write; bind first")]
    AnonymousWrite,
    #[error("the access rules do not let you read this; bind as someone who may (`dirmesh explain` tells why)")]
    Read,
    #[error("the access rules do not let you make this change; bind as someone who may (`dirmesh explain` tells why)")]
    Write,
    #[error("only the admin may relax the rules; bind as the admin, or leave the control out")]
    Relax,
    #[error("only the admin may act as someone else; bind as that user instead")]
    Proxy,
}

impl Identity {
    /// Empty for an anonymous client.
    pub fn dn(&self) -> &str {
        match self {
            Self::Anonymous => "",
            Self::User(dn) | Self::Admin(dn) => dn.text(),
        }
    }

    pub fn may_write_at_all(&self) -> Result<(), Denied> {
        if matches!(self, Self::Anonymous) { Err(Denied::AnonymousWrite) } else { Ok(()) }
    }

    pub fn may_relax(&self) -> Result<(), Denied> {
        if self.is_admin() { Ok(()) } else { Err(Denied::Relax) }
    }

    pub fn may_proxy(&self) -> Result<(), Denied> {
        if self.is_admin() { Ok(()) } else { Err(Denied::Proxy) }
    }

    pub fn is_admin(&self) -> bool {
        matches!(self, Self::Admin(_))
    }

    fn user(&self) -> Option<&Dn> {
        if let Self::User(dn) = self { Some(dn) } else { None }
    }
}

/// The attribute that a bind checks.
pub const PASSWORD: &str = "userPassword";

pub fn is_password(description: &Description) -> bool {
    description.kind.name == PASSWORD
}
