//! An `[[access]]` table as it is written. Its names are resolved once the schema is known.

use serde::Deserialize;
use toml::Spanned;

type Text = Spanned<String>;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [[access]] table")]
pub struct AccessTable {
    pub who: Spanned<Vec<Text>>,
    #[serde(default)]
    pub unless: Vec<Text>,
    pub from: Option<Spanned<Vec<Text>>>,
    pub tls: Option<bool>,
    pub subtree: Option<Text>,
    pub parent: Option<Text>,
    pub entry: Option<Text>,
    pub filter: Option<Text>,
    pub attributes: Option<Spanned<Vec<Text>>>,
    #[serde(default)]
    pub except: Vec<Text>,
    pub allow: Option<Spanned<Vec<Right>>>,
    pub deny: Option<Spanned<Vec<Right>>>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    /// Search, read and compare
    Read,
    /// Change the attributes of an entry
    Write,
    Add,
    Delete,
    /// Rename or move
    Rename,
    /// Bind as the entry, which is allowed unless a rule denies it
    Bind,
}
