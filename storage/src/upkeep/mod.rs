//! What an admin does to a store: conflicts, the recycle bin, and checking what is derived.

mod bin;
mod conflict;
mod duplicate;
mod resolve;
mod verify;

pub use bin::Deleted;
pub(crate) use bin::is_purged;
pub use conflict::{Act, Conflict, ConflictKind, Write};
pub use duplicate::Duplicate;
pub use resolve::Resolution;
pub use verify::Finding;

pub use crate::write::follow::{Attributes, Strays};
