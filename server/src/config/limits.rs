//! The keys of `[limits]` that bound connections, and the `[[limits.raised]]` tables.

use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::ConfigError;
use super::check::Check;
use super::file::{self, Quantity};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Connections {
    pub total: usize,
    /// Loopback has no cap of its own.
    pub per_address: usize,
    /// From a message's first byte to its last.
    pub message_time: Duration,
    /// With no request, and no operation in flight.
    pub idle_time: Duration,
    /// With replies waiting, and none of them read.
    pub stall_time: Duration,
}

/// Higher search limits for some accounts. One that is left out is zero, and so raises nothing.
#[derive(Clone, Debug)]
pub struct Raised {
    pub accounts: Vec<Spanned<String>>,
    pub groups: Vec<Spanned<String>>,
    pub search_size: usize,
    pub search_total: usize,
    pub search_time: Duration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[limits.raised]] table")]
pub(super) struct RaisedTable {
    #[serde(default)]
    accounts: Vec<Spanned<String>>,
    #[serde(default)]
    groups: Vec<Spanned<String>>,
    search_size: Quantity,
    search_total: Quantity,
    search_time: Quantity,
}

impl Check<'_> {
    pub(super) fn connections(&self, table: &file::Limits) -> Result<Connections, ConfigError> {
        Ok(Connections {
            total: self.count(&table.connections, 50_000)?,
            // Room for an office behind one NAT.
            per_address: self.count(&table.connections_per_address, 5_000)?,
            message_time: self.period(&table.message_time, 2 * 60)?,
            idle_time: self.period(&table.idle_time, 60 * 60)?,
            // Room for a person who reads a search through a pager.
            stall_time: self.period(&table.stall_time, 15 * 60)?,
        })
    }

    pub(super) fn raised(&self, written: &Spanned<RaisedTable>) -> Result<Raised, ConfigError> {
        let table = written.get_ref();
        if table.accounts.is_empty() && table.groups.is_empty() {
            return Err(self.fault(written, "this table names nobody; give it `accounts` or `groups`"));
        }
        if table.search_size.is_none() && table.search_total.is_none() && table.search_time.is_none() {
            return Err(self
                .fault(written, "this table raises nothing; give it `search_size`, `search_total` or `search_time`"));
        }
        Ok(Raised {
            accounts: table.accounts.clone(),
            groups: table.groups.clone(),
            search_size: self.count(&table.search_size, 0)?,
            search_total: self.count(&table.search_total, 0)?,
            search_time: self.period(&table.search_time, 0)?,
        })
    }
}
