//! Tests of the real binary that need nothing but Rust. They share one executable, since linking is slow.

#![expect(clippy::unwrap_used, reason = "clippy allows it in tests, but does not count their helpers as such")]

mod access;
mod access_rules;
mod access_secrecy;
mod alarms;
mod audit;
mod backups;
mod bad_files;
mod bad_messages;
mod bad_peers;
mod balancers;
mod commands;
mod conflicts;
mod connections;
mod crashes;
mod demo;
mod discovery;
mod fairness;
mod fixed_limits;
mod formats;
mod growth;
mod harness;
mod in_flight;
mod in_sync;
mod large_requests;
mod ldif;
mod limits;
mod logs;
mod membership;
mod monitoring;
mod operations;
mod passwords;
mod peer_limits;
mod published_failures;
mod reload;
mod replication;
mod sasl;
mod search_controls;
mod sessions;
mod slips;
mod unique;
mod write_controls;
