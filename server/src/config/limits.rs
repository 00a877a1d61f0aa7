//! The `[limits]` table, and the `[[limits.raised]]` tables.

use std::time::Duration;

use serde::Deserialize;
use toml::{Spanned, Value};

use super::ConfigError;
use super::value::{Check, Quantity};

/// Every limit but the two totals is above zero.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Limits {
    /// `message_size_before_bind`
    pub message_bytes_before_bind: usize,
    /// `message_size`
    pub message_bytes: usize,
    pub filter_terms: usize,
    /// On one connection.
    pub operations_in_flight: usize,
    pub handshake_time: Duration,
    /// Entries returned by one search, or by one page of it.
    pub search_size: usize,
    /// Entries returned by all pages of a search together.
    pub search_total: usize,
    /// Entries returned by the refresh of a sync search.
    pub sync_total: usize,
    pub search_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes_before_bind: 256 << 10,
            // Room for a group of a million members in one add.
            message_bytes: 64 << 20,
            filter_terms: 10_000,
            operations_in_flight: 128,
            handshake_time: Duration::from_secs(10),
            search_size: 10_000,
            search_total: usize::MAX,
            sync_total: usize::MAX,
            search_time: Duration::from_secs(60),
        }
    }
}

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
    pub sync_total: usize,
    pub search_time: Duration,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [limits] table")]
pub(super) struct Table {
    message_size_before_bind: Quantity,
    message_size: Quantity,
    filter_terms: Quantity,
    operations_in_flight: Quantity,
    handshake_time: Quantity,
    search_size: Quantity,
    search_total: Quantity,
    sync_total: Quantity,
    search_time: Quantity,
    connections: Quantity,
    connections_per_address: Quantity,
    message_time: Quantity,
    idle_time: Quantity,
    stall_time: Quantity,
    #[serde(default)]
    pub(super) raised: Vec<Spanned<RaisedTable>>,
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
    sync_total: Quantity,
    search_time: Quantity,
}

impl Check<'_> {
    pub(super) fn limits(&self, table: &Table) -> Result<Limits, ConfigError> {
        let default = Limits::default();
        let message_bytes = self.size(&table.message_size, default.message_bytes)?;
        let before_bind = default.message_bytes_before_bind.min(message_bytes);
        let before_bind = self.size(&table.message_size_before_bind, before_bind)?;
        if let Some(written) = table.message_size_before_bind.as_ref().filter(|_| before_bind > message_bytes) {
            return Err(self.fault(written, "this is above `message_size`; lower it, or raise that too"));
        }
        let search_total = self.total(&table.search_total, default.search_total)?;
        Ok(Limits {
            message_bytes_before_bind: before_bind,
            message_bytes,
            filter_terms: self.count(&table.filter_terms, default.filter_terms)?,
            operations_in_flight: self.count(&table.operations_in_flight, default.operations_in_flight)?,
            handshake_time: self.period(&table.handshake_time, default.handshake_time.as_secs())?,
            search_size: self.count(&table.search_size, default.search_size)?,
            search_total,
            sync_total: self.total(&table.sync_total, search_total)?,
            search_time: self.period(&table.search_time, default.search_time.as_secs())?,
        })
    }

    pub(super) fn connections(&self, table: &Table) -> Result<Connections, ConfigError> {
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
        if [&table.search_size, &table.search_total, &table.sync_total, &table.search_time]
            .iter()
            .all(|it| it.is_none())
        {
            let text =
                "this table raises nothing; give it `search_size`, `search_total`, `sync_total` or `search_time`";
            return Err(self.fault(written, text));
        }
        let search_total = self.count(&table.search_total, 0)?;
        Ok(Raised {
            accounts: table.accounts.clone(),
            groups: table.groups.clone(),
            search_size: self.count(&table.search_size, 0)?,
            search_total,
            sync_total: self.total(&table.sync_total, search_total)?,
            search_time: self.period(&table.search_time, 0)?,
        })
    }

    /// A count that may be zero.
    fn total(&self, value: &Quantity, default: usize) -> Result<usize, ConfigError> {
        match value.as_ref().map(Spanned::get_ref) {
            Some(Value::Integer(0)) => Ok(0),
            _ => self.count(value, default),
        }
    }
}
