//! The config as it is written, before defaults and checks.

use std::path::PathBuf;

use serde::Deserialize;
use toml::{Spanned, Value};

use super::value::Quantity;
use super::{Indexes, Mapping, PlaintextBinds, Schema};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    pub(super) server_id: Spanned<Value>,
    pub(super) suffix: Spanned<String>,
    pub(super) data_dir: Spanned<PathBuf>,
    pub(super) listen: Spanned<Vec<Spanned<String>>>,
    pub(super) recycle_bin: Quantity,
    #[serde(default)]
    pub(super) link_attributes: Vec<Spanned<String>>,
    #[serde(default)]
    pub(super) unique_attributes: Vec<Spanned<String>>,
    #[serde(default)]
    pub(super) password_policy: super::policy::Table,
    #[serde(default)]
    pub(super) plaintext_binds: PlaintextBinds,
    pub(super) log_level: Option<Spanned<String>>,
    #[serde(default)]
    pub(super) log_format: super::LogFormat,
    #[serde(default)]
    pub(super) log_operations: bool,
    pub(super) audit_log: Option<Spanned<PathBuf>>,
    pub(super) http: Option<super::Http>,
    pub(super) admin: Admin,
    pub(super) tls: Option<Tls>,
    #[serde(default)]
    pub(super) sasl_external: Vec<Mapping>,
    #[serde(default)]
    pub(super) access: Vec<Spanned<super::AccessTable>>,
    pub(super) replication: Option<Replication>,
    pub(super) follow: Option<super::FollowTable>,
    #[serde(default)]
    pub(super) schema: Schema,
    #[serde(default)]
    pub(super) indexes: Indexes,
    #[serde(default)]
    pub(super) limits: super::limits::Table,
    pub(super) proxy_protocol: Option<super::proxy::Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [admin] table")]
pub(super) struct Admin {
    pub(super) dn: Spanned<String>,
    /// Taken in any type, since a type error would quote it.
    pub(super) password: Option<Spanned<Value>>,
    pub(super) password_file: Option<Spanned<PathBuf>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [tls] table")]
pub(super) struct Tls {
    pub(super) certificate: Spanned<PathBuf>,
    pub(super) key: Spanned<PathBuf>,
    pub(super) client_ca: Option<Spanned<PathBuf>>,
    pub(super) require_client_certificate: Option<Spanned<bool>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [replication] table")]
pub(super) struct Replication {
    pub(super) ca: Spanned<PathBuf>,
    #[serde(default)]
    pub(super) peers: Vec<Spanned<String>>,
    pub(super) certificate: Option<Spanned<PathBuf>>,
    pub(super) key: Option<Spanned<PathBuf>>,
    #[serde(default)]
    pub(super) revoked: Vec<Spanned<String>>,
    #[serde(default)]
    pub(super) read_only: bool,
    pub(super) heartbeat: Quantity,
    pub(super) timeout: Quantity,
    pub(super) compare_every: Quantity,
}
