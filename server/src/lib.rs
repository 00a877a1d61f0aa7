//! A multi-master LDAP server that loses no acknowledged write.

pub mod certificates;
pub mod commands;
pub mod config;
pub mod password;
pub mod protocol;
pub mod tls;
