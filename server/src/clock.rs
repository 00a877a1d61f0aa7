//! The wall clock. It may step either way, so nothing measures a duration by it.

use std::time::SystemTime;

pub fn unix_micros() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as u64)
}

pub fn unix_millis() -> i64 {
    (unix_micros() / 1000).cast_signed()
}
