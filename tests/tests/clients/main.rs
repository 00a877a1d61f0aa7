//! Tests that need ldap-utils or strace, and fail without them. `tests/run` gets both.

#![expect(clippy::unwrap_used, reason = "clippy allows it in tests, but does not count their helpers as such")]

mod durability;
mod ldap_utils;
mod trace;
