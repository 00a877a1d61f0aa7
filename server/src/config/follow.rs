//! The `[follow]` table. Whoever connects reads the files that it names.

use std::path::PathBuf;

use serde::Deserialize;
use toml::Spanned;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [follow] table")]
pub struct FollowTable {
    pub url: Spanned<String>,
    bind_dn: Option<String>,
    password_file: Option<PathBuf>,
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

/// How to log in to another server, as a config or a command line gives it.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    pub bind_dn: Option<String>,
    pub password_file: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl FollowTable {
    /// Its paths start at the config's folder.
    pub(crate) fn credentials(&self) -> Credentials {
        let Self { bind_dn, password_file, ca, certificate, key, .. } = self.clone();
        Credentials { bind_dn, password_file, ca, certificate, key }
    }
}
