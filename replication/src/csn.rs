//! Change sequence numbers: the stamps that order every write in the cluster.

use std::fmt;
use std::ops::Range;

use chrono::{DateTime, Datelike, NaiveDateTime, Timelike};
use serde::{Deserialize, Serialize};

/// Names a node in CSNs and cookies: 1 to 4095.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct ServerId(pub u16);

impl fmt::Display for ServerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// OpenLDAP's CSN, packed so that integer order is CSN order.
///
/// From the top: one bit that is set for a client's write, the time in microseconds, the count, the server id and the
/// modification. An import's stamp has the bit clear, so it ranks below every write, and holds the file's hash in place
/// of the last three fields.
#[derive(Clone, Copy, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(from = "[u8; 16]", into = "[u8; 16]")]
pub struct Csn(u128);

const WRITTEN: u128 = 1 << 127;
const MAX_MICROS: u64 = u64::MAX >> 1;
/// The end of the year 9999.
const LAST_PRINTABLE_MICROS: u64 = 253_402_300_799_999_999;
const MAX_COUNT: u32 = 0xff_ffff;
const COUNT_SHIFT: u32 = 36;
const SERVER_SHIFT: u32 = 24;

impl Csn {
    /// Below every stamp.
    pub const ZERO: Self = Self(0);

    pub fn new(unix_micros: u64, count: u32, server: ServerId) -> Self {
        let time = u128::from(unix_micros.min(MAX_MICROS)) << 64;
        let count = u128::from(count & MAX_COUNT) << COUNT_SHIFT;
        Self(WRITTEN | time | count | u128::from(server.0 & 0xfff) << SERVER_SHIFT)
    }

    /// The one stamp of all facts from an imported file.
    pub fn import(highest_unix_micros: u64, file_hash: u64) -> Self {
        Self(u128::from(highest_unix_micros.min(MAX_MICROS)) << 64 | u128::from(file_hash))
    }

    pub fn is_import(self) -> bool {
        self.0 & WRITTEN == 0
    }

    /// The hybrid logical clock: a CSN above `self`, which is the highest that the node has issued or seen.
    pub fn next(self, now_unix_micros: u64, server: ServerId) -> Self {
        match self.count() {
            _ if now_unix_micros > self.unix_micros() => Self::new(now_unix_micros, 0, server),
            count if count < MAX_COUNT => Self::new(self.unix_micros(), count + 1, server),
            _ => Self::new(self.unix_micros() + 1, 0, server),
        }
    }

    /// The clock after it has seen `other`. An import counts with the time of its file's highest CSN.
    pub fn observe(self, other: Self) -> Self {
        self.max(if other.is_import() { Self::new(other.unix_micros(), MAX_COUNT, ServerId(0)) } else { other })
    }

    /// The node that made the write; 0 for an import.
    pub fn server(self) -> ServerId {
        ServerId((self.low_fields() >> SERVER_SHIFT) as u16 & 0xfff)
    }

    /// Only for ordering and for stamping imports: a skewed clock anywhere in the cluster drags this time along.
    pub fn unix_micros(self) -> u64 {
        (self.0 >> 64) as u64 & MAX_MICROS
    }

    /// Reads OpenLDAP's text form.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split('#');
        let time = NaiveDateTime::parse_from_str(fields.next()?, "%Y%m%d%H%M%S%.6fZ").ok()?;
        let mut hex = || u32::from_str_radix(fields.next()?, 16).ok();
        let (count, server) = (hex()?, u16::try_from(hex()?).ok()?);
        Some(Self::new(u64::try_from(time.and_utc().timestamp_micros()).ok()?, count, ServerId(server)))
    }

    /// OpenLDAP's text form. An export prints one per entry, and format strings take several times as long.
    pub fn to_text(self) -> String {
        let time = DateTime::from_timestamp_micros(self.unix_micros().min(LAST_PRINTABLE_MICROS).cast_signed());
        let (time, mut text) = (time.unwrap_or_default().naive_utc(), *b"YYYYMMDDhhmmss.uuuuuuZ#cccccc#sss#mmmmmm");
        let mut write = |place: Range<usize>, mut number: u32, radix: u32| {
            for digit in text[place].iter_mut().rev() {
                (*digit, number) = (b"0123456789abcdef"[(number % radix) as usize], number / radix);
            }
        };
        write(0..8, time.year().unsigned_abs() * 10_000 + time.month() * 100 + time.day(), 10);
        write(8..14, time.hour() * 10_000 + time.minute() * 100 + time.second(), 10);
        write(15..21, time.nanosecond() / 1000, 10);
        write(23..29, self.count(), 16);
        write(30..33, self.server().0.into(), 16);
        write(34..40, self.low_fields() as u32, 16);
        String::from_utf8(text.into()).expect("digits are ASCII")
    }

    /// Big-endian, so that the bytes sort as the CSNs do.
    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    fn count(self) -> u32 {
        (self.low_fields() >> COUNT_SHIFT) as u32 & MAX_COUNT
    }

    fn low_fields(self) -> u64 {
        if self.is_import() { 0 } else { self.0 as u64 }
    }
}

impl From<[u8; 16]> for Csn {
    fn from(bytes: [u8; 16]) -> Self {
        Self(u128::from_be_bytes(bytes))
    }
}

impl From<Csn> for [u8; 16] {
    fn from(csn: Csn) -> Self {
        csn.to_bytes()
    }
}

impl fmt::Display for Csn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text())
    }
}

impl fmt::Debug for Csn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_import() { write!(f, "import {:x}", self.0) } else { fmt::Display::fmt(self, f) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: ServerId = ServerId(1);

    #[test]
    fn openldap_text_reads_back() {
        let text = "20261028085339.694898Z#00002a#fff#000000";
        let csn = Csn::parse(text).unwrap();
        assert_eq!((csn.to_string().as_str(), csn.server()), (text, ServerId(4095)));
        assert_eq!(Csn::parse("20261028085339.694898Z#0"), None);
    }

    #[test]
    fn the_clock_rises_when_the_time_steps_back() {
        let seen = Csn::new(500, 0, ServerId(9));
        assert_eq!(seen.next(100, ONE), Csn::new(500, 1, ONE));
        assert_eq!(seen.next(501, ONE), Csn::new(501, 0, ONE));
    }

    #[test]
    fn the_count_carries_into_the_time() {
        assert_eq!(Csn::new(500, MAX_COUNT, ONE).next(0, ONE), Csn::new(501, 0, ONE));
    }

    #[test]
    fn an_import_ranks_below_every_write_and_counts_as_seen() {
        let stamp = Csn::import(9_000, u64::MAX);
        assert!(stamp < Csn::new(0, 0, ONE));
        assert!(Csn::ZERO.observe(stamp).next(5, ONE).unix_micros() > 9_000);
        assert!(stamp.to_string().ends_with("#000000#000#000000"));
    }
}
