//! The wall clock. It may step either way, so nothing measures a duration by it.

use std::fmt;
use std::time::{Duration, SystemTime};

/// The end of the year 9999, beyond which RFC 3339 has no form.
const MAX_UNIX_MICROS: u64 = 253_402_300_799_999_999;

pub fn unix_micros() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as u64)
}

pub fn unix_millis() -> i64 {
    (unix_micros() / 1000).cast_signed()
}

/// Microseconds since 1970, shown by RFC 3339. With a precision of 0 it shows whole seconds.
pub struct Timestamp(pub u64);

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let time = SystemTime::UNIX_EPOCH + Duration::from_micros(self.0.min(MAX_UNIX_MICROS));
        let format =
            if f.precision() == Some(0) { humantime::format_rfc3339_seconds } else { humantime::format_rfc3339_micros };
        write!(f, "{}", format(time))
    }
}
