//! Tests that need other programs, and fail without them. `tests/run` gets them all.

#![expect(clippy::unwrap_used, reason = "clippy allows it in tests, but does not count their helpers as such")]

mod apache;
mod clocks;
mod convert;
mod debian;
mod differential;
mod durability;
mod follow;
mod full_disk;
mod host;
mod ldap_utils;
mod libraries;
mod migration;
mod monitoring;
mod office;
mod sync_provider;
mod trace;
mod unix_logins;
