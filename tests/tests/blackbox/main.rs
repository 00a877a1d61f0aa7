//! Tests of the real binary that need nothing but Rust. They share one executable, since linking is slow.

#![expect(clippy::unwrap_used, reason = "clippy allows it in tests, but does not count their helpers as such")]

mod access;
mod access_rules;
mod access_secrecy;
mod audit;
mod backups;
mod alarms;
mod balancers;
mod growth;
mod in_sync;
mod membership;
mod reload;
mod bad_files;
mod bad_messages;
mod bad_peers;
mod commands;
mod conflicts;
mod connections;
mod crashes;
mod demo;
mod discovery;
mod harness;
mod in_flight;
mod ldif;
mod limits;
mod logs;
mod monitoring;
mod operations;
mod passwords;
mod published_failures;
mod replication;
mod sasl;
mod search_controls;
mod sessions;
mod slips;
mod unique;
mod write_controls;
