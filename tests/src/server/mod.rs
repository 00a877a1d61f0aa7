//! What differs between the servers that the harness can run: their config files and their command lines.

mod dirmesh;
mod slapd;

use std::env;
use std::fmt;
use std::path::Path;
use std::process::Command;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub enum Server {
    Dirmesh,
    Slapd,
}

/// What a node's config file is made from.
#[derive(Clone, Debug)]
pub struct Settings {
    pub server_id: usize,
    pub suffix: String,
    pub listen: Vec<String>,
    pub peers: Vec<String>,
    /// Put before the first table or database.
    pub first_lines: Vec<String>,
    /// Put at the end. For dirmesh with peers, that is inside `[replication]`.
    pub last_lines: Vec<String>,
}

impl Server {
    /// dirmesh, unless `TEST_SERVER` names another.
    pub fn under_test() -> Self {
        let parse = |name: String| Self::from_str(&name, true).expect("TEST_SERVER names a known server");
        env::var("TEST_SERVER").map_or(Self::Dirmesh, parse)
    }

    pub fn binary(self) -> &'static Path {
        match self {
            Self::Dirmesh => &dirmesh::BINARY,
            Self::Slapd => &slapd::BINARY,
        }
    }

    /// The files in the data folder whose sync makes a write durable.
    pub fn durable_files(self) -> &'static [&'static str] {
        match self {
            Self::Dirmesh => &["log.0", "log.1"],
            Self::Slapd => &["data.mdb"],
        }
    }

    pub(crate) fn config_name(self) -> &'static str {
        match self {
            Self::Dirmesh => "dirmesh.toml",
            Self::Slapd => "slapd.conf",
        }
    }

    pub(crate) fn config(self, settings: &Settings, folder: &Path) -> String {
        match self {
            Self::Dirmesh => dirmesh::config(settings),
            Self::Slapd => slapd::config(settings, folder),
        }
    }

    pub(crate) fn serve(self, settings: &Settings, config: &Path) -> Command {
        match self {
            Self::Dirmesh => dirmesh::command("serve", config),
            Self::Slapd => slapd::serve(settings, config),
        }
    }

    /// Takes the LDIF file as one more argument.
    pub(crate) fn import(self, settings: &Settings, config: &Path) -> Command {
        match self {
            Self::Dirmesh => dirmesh::command("import", config),
            Self::Slapd => slapd::import(settings, config),
        }
    }

    #[track_caller]
    pub(crate) fn command(self, name: &str, config: &Path) -> Command {
        assert_eq!(self, Self::Dirmesh, "only dirmesh has the command `{name}`");
        dirmesh::command(name, config)
    }
}

impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.to_possible_value().expect("every server has a name").get_name())
    }
}
