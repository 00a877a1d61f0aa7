//! Following an OpenLDAP provider, and comparing two servers.

mod both_sides;
mod copying;
mod diff;
mod link;
pub(crate) mod provider;
mod refreshes;
mod scripted;
