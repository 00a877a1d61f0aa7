//! Password policy: what an entry says of its account, what a node remembers of failed binds, and what a change of
//! password leaves behind. The rules take the time as an argument, and return their writes as [`storage::Note`]s.

mod account;
mod change;
mod failures;
mod recent;

pub use self::account::{Account, Standing};
pub use self::change::{Change, earlier_hashes};
pub use self::failures::Failures;

/// The lock of an admin, or of an OpenLDAP export. It holds until someone lifts it.
pub const LOCKED_TIME: &str = "pwdAccountLockedTime";
pub const CHANGED_TIME: &str = "pwdChangedTime";
pub const RESET: &str = "pwdReset";
/// `TIME GUARD`, for failed binds. It is apart from [`LOCKED_TIME`], which has one value, so that it can never
/// overwrite what an admin wrote on another node.
const FAILURE_LOCK: &str = "pwdFailureLock";
/// The lock that 389 Directory Server writes for failed binds.
const UNLOCK_TIME: &str = "accountUnlockTime";
const HISTORY: &str = "pwdHistory";
const LAST_SUCCESS: &str = "pwdLastSuccess";

fn seconds(duration: std::time::Duration) -> i64 {
    duration.as_secs().cast_signed() + i64::from(duration.subsec_nanos() > 0)
}

fn time_value(unix_seconds: i64) -> replication::Bytes {
    schema::format_time(unix_seconds).as_str().into()
}
