//! How records are stored, and the one way in which they change.

mod apply;
pub mod ber;
mod derive;
mod facts;
pub(crate) mod large;
mod links;
pub(crate) mod row;

pub(crate) use apply::{Applied, Before, binned_by, is_contested, unseen_writes};
pub(crate) use derive::{Content, Sink, derive_links};
use links::Links;
