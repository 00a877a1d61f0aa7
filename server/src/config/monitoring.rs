//! The `[http]` table, and the form of the log.

use serde::Deserialize;

use super::Address;

/// The port of an `http.listen` that names none.
const USUAL_PORT: u16 = 9389;

#[derive(Clone, Debug, Deserialize, Eq, PartialEq)]
#[serde(deny_unknown_fields, expecting = "an [http] table")]
pub struct Http {
    #[serde(deserialize_with = "address")]
    pub listen: Address,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// The host is required, so that nobody opens a listener with no password to the world by leaving it out.
fn address<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Address, D::Error> {
    let text = String::deserialize(deserializer)?;
    Address::parse(&text, USUAL_PORT)
        .ok()
        .filter(|address| !address.host.is_empty())
        .ok_or_else(|| serde::de::Error::custom(format_args!("invalid address {text:?}")))
}
