//! Indexes: sets of the live records that have a term. A hit is always tested against the entry itself.

mod catalog;
mod plan;
mod terms;

pub(crate) use catalog::Catalog;
pub(crate) use plan::is_own;
