//! Runs real servers on loopback, breaks the links between them, and checks what their clients see.
//!
//! A test starts from [`Node::single`] or [`Cluster::mesh`]. The harness panics on whatever a test did not ask for,
//! and a node that is dropped by a failing test prints the end of its log.
//!
//! | variable | effect |
//! | --- | --- |
//! | `DIRMESH` | The binary to test. Without it, cargo builds one. |
//! | `SLAPD` | The slapd binary, if it is not on the path or in `/usr/sbin`. |
//! | `TEST_SERVER=slapd` | Plays the tests against OpenLDAP, to see which of them it fails. |

pub mod ber;
pub mod code;
pub mod entry;
pub mod request;
pub mod simulator;

mod admin;
mod certificates;
mod client;
mod cluster;
mod demo;
mod http;
mod ledger;
mod load;
mod node;
mod port;
mod process;
mod proxy;
mod server;
mod wait;
mod wire;

pub use certificates::Authority;
pub use client::{Client, Found, Write};
pub use cluster::{Cluster, Topology};
pub use demo::Demo;
pub use entry::Entry;
pub use http::{Http, Page};
pub use ldap3::Scope;
pub use ledger::{Ledger, Writer};
pub use load::Load;
pub use node::{DataCopy, Node, PeerStatus, Status, files_under};
pub use port::Port;
pub use process::{Daemon, Output, as_from_a_shell, run};
pub use proxy::{Held, Proxy};
pub use rustix::process::Signal;
pub use server::{Server, Settings};
pub use wait::{wait_for, wait_until};
pub use wire::{Reply, Wire};

pub const SUFFIX: &str = "dc=example,dc=com";
pub const PEOPLE: &str = "ou=people,dc=example,dc=com";
pub const GROUPS: &str = "ou=groups,dc=example,dc=com";
pub const ADMIN: &str = "cn=admin,dc=example,dc=com";
pub const ADMIN_PASSWORD: &str = "admin-secret";
