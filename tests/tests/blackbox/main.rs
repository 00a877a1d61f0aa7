//! Tests of the real binary that need nothing but Rust. They share one executable, since linking is slow.

#![expect(clippy::unwrap_used, reason = "clippy allows it in tests, but does not count their helpers as such")]

mod access;
mod bad_files;
mod bad_messages;
mod bad_peers;
mod commands;
mod crashes;
mod discovery;
mod harness;
mod operations;
mod published_failures;
mod replication;
mod sessions;
