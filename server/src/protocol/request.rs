//! What a client can ask for. Values keep the order and the duplicates that they were sent with.

use std::fmt;

use rasn_ldap::Filter;

use super::ResponseKind;

/// From 1 to 2^31 - 1 in a request. Zero marks a notice that nobody asked for.
pub type MessageId = u32;

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub id: MessageId,
    pub operation: Operation,
    pub controls: Vec<Control>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Bind(Bind),
    Unbind,
    Search(Search),
    Modify(Modify),
    Add(Add),
    Delete { dn: Vec<u8> },
    ModifyDn(ModifyDn),
    Compare(Compare),
    Abandon(MessageId),
    Extended(Extended),
}

impl Operation {
    /// The response that ends this operation. Unbind and abandon have none.
    pub fn response_kind(&self) -> Option<ResponseKind> {
        Some(match self {
            Self::Bind(_) => ResponseKind::Bind,
            Self::Search(_) => ResponseKind::Search,
            Self::Modify(_) => ResponseKind::Modify,
            Self::Add(_) => ResponseKind::Add,
            Self::Delete { .. } => ResponseKind::Delete,
            Self::ModifyDn(_) => ResponseKind::ModifyDn,
            Self::Compare(_) => ResponseKind::Compare,
            Self::Extended(_) => ResponseKind::Extended,
            Self::Unbind | Self::Abandon(_) => return None,
        })
    }
}

/// A control on a request or on a response.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Control {
    pub oid: String,
    pub critical: bool,
    pub value: Option<Vec<u8>>,
}

/// An LDAPv3 bind. Other versions are refused while decoding.
#[derive(Clone, Debug, PartialEq)]
pub struct Bind {
    pub dn: Vec<u8>,
    pub authentication: Authentication,
}

#[derive(Clone, PartialEq)]
pub enum Authentication {
    Simple(Vec<u8>),
    Sasl {
        mechanism: String,
        credentials: Option<Vec<u8>>,
    },
    /// To be answered with authMethodNotSupported.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub base: Vec<u8>,
    pub scope: Scope,
    pub deref: Deref,
    /// Zero asks for no limit, here and in the time limit.
    pub size_limit: u32,
    pub time_limit_seconds: u32,
    pub types_only: bool,
    pub filter: Filter,
    /// Its operators, items and further substrings.
    pub filter_terms: usize,
    pub attributes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Scope {
    Base,
    OneLevel,
    Subtree,
    /// The subtree without its base.
    Children,
}

/// When aliases are followed.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Deref {
    Never,
    InSearching,
    FindingBase,
    Always,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Modify {
    pub dn: Vec<u8>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub kind: ChangeKind,
    pub attribute: Attribute,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ChangeKind {
    /// Comes with at least one value.
    Add,
    Delete,
    Replace,
    /// Comes with exactly one value (RFC 4525).
    Increment,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Add {
    pub dn: Vec<u8>,
    /// Each has at least one value.
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, PartialEq)]
pub struct Attribute {
    pub description: String,
    pub values: Vec<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ModifyDn {
    pub dn: Vec<u8>,
    pub new_rdn: Vec<u8>,
    pub delete_old_rdn: bool,
    pub new_superior: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq)]
pub struct Compare {
    pub dn: Vec<u8>,
    pub attribute: String,
    pub value: Vec<u8>,
}

#[derive(Clone, PartialEq)]
pub struct Extended {
    pub oid: String,
    pub value: Option<Vec<u8>>,
}

// These four can hold a password in clear, which must not reach a log by way of `{:?}`.

impl fmt::Debug for Authentication {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Simple(_) => f.write_str("Simple"),
            Self::Sasl { mechanism, .. } => write!(f, "Sasl({mechanism:?})"),
            Self::Other => f.write_str("Other"),
        }
    }
}

impl fmt::Debug for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} ({} values)", self.description, self.values.len())
    }
}

impl fmt::Debug for Compare {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Compare").field("dn", &self.dn).field("attribute", &self.attribute).finish_non_exhaustive()
    }
}

impl fmt::Debug for Extended {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Extended").field("oid", &self.oid).finish_non_exhaustive()
    }
}
