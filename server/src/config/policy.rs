//! The `[password_policy]` table.

use std::time::Duration;

use serde::Deserialize;

use super::ConfigError;
use super::value::{Check, Quantity};

/// Each earlier password costs a slow hash at every change.
const MAX_HISTORY: usize = 50;

/// A rule that is `None` or `false` is off.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct PasswordPolicy {
    pub max_failures: Option<usize>,
    /// Without it, a lock holds until it is lifted.
    pub lockout: Option<Duration>,
    /// In characters.
    pub min_length: Option<usize>,
    /// How many earlier passwords may not be used again, besides the current one.
    pub history: Option<usize>,
    pub max_age: Option<Duration>,
    pub expiry_warning: Option<Duration>,
    /// How long an expired password still serves to choose a new one.
    pub grace: Option<Duration>,
    pub must_change: bool,
    pub last_login: bool,
    pub slow_failures: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [password_policy] table")]
pub(super) struct Table {
    max_failures: Quantity,
    lockout: Quantity,
    min_length: Quantity,
    history: Quantity,
    max_age: Quantity,
    expiry_warning: Quantity,
    grace: Quantity,
    must_change: bool,
    last_login: bool,
    slow_failures: Option<bool>,
}

impl Table {
    pub(super) fn check(&self, check: &Check<'_>) -> Result<PasswordPolicy, ConfigError> {
        if let (Some(written), None) = (self.expiry_warning.as_ref().or(self.grace.as_ref()), &self.max_age) {
            return Err(check.fault(written, "this does nothing without `max_age`; set that too"));
        }
        let count = |value: &Quantity| value.as_ref().map(|_| check.count(value, 0)).transpose();
        let period = |value: &Quantity| value.as_ref().map(|_| check.period(value, 0)).transpose();
        let history = count(&self.history)?;
        if let Some(written) = self.history.as_ref().filter(|_| history > Some(MAX_HISTORY)) {
            return Err(check.fault(written, format_args!("this would make changes slow; write at most {MAX_HISTORY}")));
        }
        Ok(PasswordPolicy {
            max_failures: count(&self.max_failures)?,
            lockout: period(&self.lockout)?,
            min_length: count(&self.min_length)?,
            history,
            max_age: period(&self.max_age)?,
            expiry_warning: period(&self.expiry_warning)?,
            grace: period(&self.grace)?,
            must_change: self.must_change,
            last_login: self.last_login,
            slow_failures: self.slow_failures.unwrap_or(true),
        })
    }
}
