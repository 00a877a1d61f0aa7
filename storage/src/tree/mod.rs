//! The incremental form of [`replication::view`]: where each record stands, and which one clients see at each DN.
//!
//! A record stands under its parent's id, so renaming a subtree rewrites no descendant. It is *present* if it is live
//! or has a present child, and only present records are in the `Tree` table, so tombstones cost lookups nothing.
//! Several records can be present at one DN, even under different parents; together they are that DN's *group*.

mod lookup;
mod node;
mod place;

pub(crate) use lookup::{Group, Path};
pub(crate) use node::{Node, Nodes, PER_ROW, Role, encode_nodes};

use crate::keys::Id;

/// What a record stands under until its creation has arrived.
pub(crate) const NOWHERE: Id = 0;
/// What suffix entries stand under.
pub(crate) const TOP: Id = 1;
/// What the suffix's children stand under. It acts as a deleted record at the suffix, so it is glue if need be.
pub(crate) const SUFFIX: Id = 2;
pub(crate) const FIRST_ID: Id = 16;
