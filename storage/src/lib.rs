//! The durable directory: records, the tree, indexes and searches.
//!
//! Every change takes one path. A client's operation becomes facts (`write`), or a peer's arrive (`peer`); they are
//! merged (`record::apply`), which updates the tree and the indexes; and the tables commit through `layer`.

pub mod bulk;
mod error;
mod index;
mod keys;
mod layer;
mod peer;
mod read;
mod record;
mod settings;
mod store;
pub mod stream;
mod totals;
mod transaction;
mod tree;
pub mod upkeep;
mod write;

pub use error::{Error, Refusal, Result};
pub use layer::Ticket;
pub use peer::Repaired;
pub use read::{Derived, Entry, Everything, Readable, SUBSCHEMA_DN, Scope, Screen, Search, Selection, Snapshot, Walk};
pub use record::ber;
pub use settings::{IndexKind, Settings};
pub use store::Store;
pub use totals::Totals;
pub use transaction::Transaction;
pub use write::{Attribute, Modification, Note, Operation, Options};

fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("stored types have no field that postcard cannot write")
}

fn decode<'a, T: serde::Deserialize<'a>>(bytes: &'a [u8], what: &'static str) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| Error::Damaged(what))
}
