//! A multi-master LDAP server that loses no acknowledged write.

pub mod access;
pub mod audit;
pub mod certificates;
pub mod commands;
pub mod config;
pub mod operation;
pub mod password;
pub mod policy;
pub mod protocol;
mod proxy_header;
pub mod tls;
pub mod chores;
pub mod clock;
pub mod control;
pub mod daemon;
pub mod logging;
pub mod http;
pub mod listen;
pub mod metrics;
pub mod node;
pub mod order;
pub mod peer;
pub mod session;
pub mod setup;
pub mod status;
mod wording;
