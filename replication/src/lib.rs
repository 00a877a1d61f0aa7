//! Facts, their merge, and the links that carry them.
//!
//! Nothing here does I/O or reads a clock. The caller supplies messages, the time and a [`link::Source`], and carries
//! out what is returned, so the server and the simulator run the same code.

mod cookie;
mod csn;
mod digest;
pub mod link;
mod record;
pub mod view;

pub use cookie::Cookie;
pub use csn::{Csn, ServerId};
pub use digest::{Bucket, Digest};
pub use record::{
    Attribute, Author, Bytes, Fact, Head, KeyKind, Life, Name, Parent, Rdn, RdnValue, Record, ValueKey, Values,
    bounded, ordered_part,
};
pub use uuid::Uuid;
