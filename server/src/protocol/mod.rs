//! LDAPv3 on the wire (RFC 4511), with no I/O and no knowledge of the schema.
//!
//! The caller finds a whole message with [`frame`], turns it into a [`Request`] with [`decode`], and appends its
//! answers to an output buffer with the functions in [`response`]. DNs stay bytes, so that a bad one can be answered
//! with invalidDNSyntax by whoever parses it.

mod allowance;
mod ber;
pub mod controls;
mod decode;
pub mod extended;
mod fault;
mod fields;
mod filter;
mod framing;
pub mod oid;
pub mod outline;
mod request;
pub mod response;
mod result_code;
pub mod sasl;
pub mod sync;
mod tag;
#[cfg(test)]
mod tests;

pub use allowance::values_in;
pub use decode::{DecodeError, decode};
pub use fault::Fault;
pub use framing::{Frame, frame};
pub use rasn_ldap::{AttributeValueAssertion, Filter, SubstringChoice};
pub use request::{
    Add, Attribute, Authentication, Bind, Change, ChangeKind, Compare, Control, Deref, Extended, MessageId, Modify,
    ModifyDn, Operation, Request, Scope, Search,
};
pub use response::{Outcome, ResponseKind};
pub use result_code::ResultCode;
