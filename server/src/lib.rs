//! A multi-master LDAP server that loses no acknowledged write.

pub mod access;
pub mod audit;
pub mod certificates;
pub mod chores;
pub mod clock;
pub mod commands;
pub mod config;
pub mod control;
pub mod daemon;
pub mod http;
pub mod listen;
pub mod logging;
pub mod metrics;
pub mod node;
pub mod operation;
pub mod order;
pub mod password;
pub mod peer;
pub mod policy;
pub mod protocol;
mod proxy_header;
pub mod session;
pub mod setup;
pub mod status;
pub mod tls;
mod wording;
