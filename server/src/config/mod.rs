//! A node's config file, checked as far as it can be without the schema.
//!
//! Every path in a [`Config`] is absolute. DNs and attribute names keep their place in the file, so that whoever
//! parses them can report a fault by line with [`Config::error_at`].

mod access;
mod check;
mod external;
mod file;
mod follow;
mod limits;
mod membership;
mod monitoring;
mod names;
mod policy;
mod proxy;
mod source;
#[cfg(test)]
mod tests;
mod url;
mod value;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
pub use toml::Spanned;
use tracing::level_filters::LevelFilter;

pub use self::access::{AccessTable, Right};
pub use self::external::Mapping;
pub use self::follow::{Credentials, FollowTable};
pub use self::limits::{Connections, Limits, Raised};
pub use self::membership::Membership;
pub use self::monitoring::{Http, LogFormat};
pub use self::names::attribute;
pub use self::policy::PasswordPolicy;
pub use self::proxy::ProxyProtocol;
pub use self::source::ConfigError;
use self::source::Source;
pub use self::url::{Address, ListenUrl, PeerUrl};

#[derive(Clone, Debug)]
pub struct Config {
    /// From 1 to 4095.
    pub server_id: u16,
    pub suffix: Spanned<String>,
    pub data_dir: PathBuf,
    /// Never empty.
    pub listen: Vec<ListenUrl>,
    /// How long a deleted entry can be brought back.
    pub recycle_bin: Duration,
    /// Attributes that follow the entry they name, besides the built-in ones.
    pub link_attributes: Vec<Spanned<String>>,
    pub unique_attributes: Vec<Spanned<String>>,
    pub password_policy: PasswordPolicy,
    pub plaintext_binds: PlaintextBinds,
    pub log_level: LevelFilter,
    pub log_format: LogFormat,
    pub log_operations: bool,
    pub audit_log: Option<Spanned<PathBuf>>,
    pub http: Option<Http>,
    pub admin: Admin,
    /// Present whenever there is replication or an ldaps:// listener.
    pub tls: Option<TlsFiles>,
    /// The first that fits counts.
    pub sasl_external: Vec<Mapping>,
    pub access: Vec<Spanned<AccessTable>>,
    pub replication: Option<Replication>,
    pub follow: Option<FollowTable>,
    pub schema: Schema,
    pub indexes: Indexes,
    pub limits: Limits,
    pub connections: Connections,
    pub raised_limits: Vec<Raised>,
    pub proxy_protocol: ProxyProtocol,
    source: Source,
}

impl Config {
    pub fn load(file: &Path) -> Result<Self, ConfigError> {
        check::config(Source::read(file)?)
    }

    /// For a file that does not load.
    pub fn data_dir_in(file: &Path) -> Option<PathBuf> {
        Source::read(file).ok()?.data_dir()
    }

    pub fn file(&self) -> &Path {
        self.source.file()
    }

    /// Where relative paths start.
    pub fn folder(&self) -> &Path {
        self.source.folder()
    }

    pub fn line_at(&self, span: Range<usize>) -> usize {
        self.source.line_at(span)
    }

    /// A fault in the value at `span`. The message should name the cause and the mend.
    pub fn error_at(&self, span: Range<usize>, message: impl fmt::Display) -> ConfigError {
        self.source.error_at(span, message)
    }
}

#[derive(Clone)]
pub struct Admin {
    pub dn: Spanned<String>,
    /// In a supported scheme, from `password` or `password_file`.
    pub password_hash: String,
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Admin").field("dn", &self.dn).finish_non_exhaustive()
    }
}

/// From where a password is accepted without TLS.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum PlaintextBinds {
    #[default]
    Loopback,
    Anywhere,
    Nowhere,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct TlsFiles {
    pub certificate: Spanned<PathBuf>,
    pub key: Spanned<PathBuf>,
    /// Who issues the certificates that clients may bind with.
    pub client_ca: Option<Spanned<PathBuf>>,
    /// Only with a `client_ca`.
    pub require_client_certificate: bool,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Replication {
    pub ca: Spanned<PathBuf>,
    /// May include this node itself.
    pub peers: Vec<PeerUrl>,
    pub membership: Membership,
    pub read_only: bool,
    pub heartbeat: Duration,
    /// The silence after which a link is given up. Longer than `heartbeat`.
    pub timeout: Duration,
    pub compare_every: Duration,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default, deny_unknown_fields, expecting = "a [schema] table")]
pub struct Schema {
    pub files: Vec<Spanned<PathBuf>>,
    pub rfc2307bis: bool,
}

/// Attributes to index besides the default ones.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default, deny_unknown_fields, expecting = "an [indexes] table")]
pub struct Indexes {
    pub equality: Vec<Spanned<String>>,
    pub substring: Vec<Spanned<String>>,
    pub presence: Vec<Spanned<String>>,
    pub ordering: Vec<Spanned<String>>,
}
