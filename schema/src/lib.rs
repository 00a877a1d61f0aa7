//! Names, attribute types, matching rules, filters and LDIF.
//!
//! Everything here is pure, and no input causes a panic. Normalized forms (of values and of DNs) end up in
//! indexes, so a change to any of them must raise `FORMS_VERSION`, which [`Schema::fingerprint`] covers.

mod attribute;
mod check;
mod class;
mod dn;
mod filter;
mod form;
pub mod ldif;
mod load;
mod names;
mod prepare;
mod publish;
mod rule;
mod schema;
mod secret;
mod syntax;
#[cfg(test)]
mod testing;
mod time;

pub use attribute::{AttributeType, Description, DescriptionError, MAX_DESCRIPTION_BYTES, Usage};
pub use check::Violation;
pub use class::{ClassKind, ObjectClass};
pub use dn::{Dn, DnError, escape_dn_value};
pub use filter::{Filter, FilterError, Item, Pattern, Test, Truth, escape_filter_value};
pub use load::{SchemaBuilder, SchemaCause, SchemaError};
pub use publish::Published;
pub use rule::Rule;
pub use schema::Schema;
pub use syntax::ValueError;
pub use time::{format_time, parse_time, time_form};

const FORMS_VERSION: u32 = 2;
