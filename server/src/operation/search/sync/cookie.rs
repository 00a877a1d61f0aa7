//! Cookies, and the stamps that entries carry in place of their CSN.
//!
//! slapd keeps nothing of a cookie but its CSNs, and drops an entry whose CSN is not above both its cookie and its own
//! copy. So the time in a cookie only ever rises for one client and means nothing else. The count holds the end of the
//! stream position's number, and the modification a check of all that the client's copy rests on.
//!
//! Entries are stamped one microsecond above the last cookie, and cookies are at least two apart. So whatever a client
//! took from a connection that broke is below all that the next one sends, from any node and by any clock.

use std::collections::BTreeMap;
use std::io::Write;

use replication::{Csn, ServerId};
use sha2::{Digest, Sha256};
use storage::Snapshot;
use storage::stream::Position;

use super::outlook::Fingerprint;
use crate::clock;

const SERVER: ServerId = ServerId(0xfff);
const FIELD_MASK: u64 = 0xff_ffff;
const CSN_BYTES: usize = 40;
const COUNT_AT: usize = 23;
const MODIFICATION_AT: usize = 34;

pub(super) struct Cookies {
    /// Only slapd names itself in a cookie.
    replica_id: Option<u16>,
    /// The CSNs of earlier providers. slapd deletes no entry that the cookie does not cover, so they are given back.
    foreign: BTreeMap<ServerId, String>,
    /// The two fields of the last cookie, which at first is the client's.
    fields: Option<(u64, u64)>,
    unix_micros: u64,
    stamp: [u8; CSN_BYTES],
    stamped: u64,
}

impl Cookies {
    /// Whatever cannot be read counts as not given.
    pub fn parse(cookie: &[u8]) -> Self {
        let (foreign, stamp) = (BTreeMap::new(), [b'0'; CSN_BYTES]);
        let mut cookies = Self { replica_id: None, foreign, fields: None, unix_micros: 0, stamp, stamped: 0 };
        for (key, value) in str::from_utf8(cookie).unwrap_or_default().split(',').filter_map(|it| it.split_once('=')) {
            match key {
                "rid" => cookies.replica_id = value.parse().ok(),
                "csn" => value.split(';').for_each(|text| cookies.take_csn(text).unwrap_or_default()),
                _ => {}
            }
        }
        cookies
    }

    fn take_csn(&mut self, text: &str) -> Option<()> {
        let csn = Csn::parse(text).filter(|_| text.len() == CSN_BYTES)?;
        let field = |at| u64::from_str_radix(text.get(at..at + 6)?, 16).ok();
        let fields = (field(COUNT_AT)?, field(MODIFICATION_AT)?);
        self.unix_micros = self.unix_micros.max(csn.unix_micros());
        match csn.server() {
            SERVER => self.fields = Some(fields),
            other => drop(self.foreign.insert(other, text.into())),
        }
        Some(())
    }

    pub fn is_replica(&self) -> bool {
        self.replica_id.is_some()
    }

    /// Whether the client has, or has by now been given, any CSN.
    pub fn has_any(&self) -> bool {
        self.unix_micros > 0
    }

    /// Whether the last cookie was one that names no position.
    pub fn is_unsettled(&self) -> bool {
        self.fields == Some((0, 0))
    }

    /// Where the client stands, if its cookie came from this stream and under this fingerprint.
    pub fn position(&self, snapshot: &Snapshot<'_>, fingerprint: &Fingerprint) -> storage::Result<Option<Position>> {
        let Some(fields @ (low_bits, _)) = self.fields else { return Ok(None) };
        let end = snapshot.stream_end()?.number;
        let Some(number) = end.checked_sub(end.wrapping_sub(low_bits) & FIELD_MASK) else { return Ok(None) };
        Ok(snapshot.stream_position(number)?.filter(|&position| fields_of(position, fingerprint) == fields))
    }

    /// Makes a new cookie, above every stamp so far. With no position it brings a reload.
    pub fn advance(
        &mut self,
        snapshot: &Snapshot<'_>,
        at: Option<Position>,
        seen: &Fingerprint,
    ) -> storage::Result<()> {
        // Entries that slapd has from `slapadd` carry real CSNs, which no cookie tells of.
        self.unix_micros = (self.unix_micros + 2).max(clock::unix_micros()).max(snapshot.clock_unix_micros()?);
        self.fields = Some(at.map_or((0, 0), |position| fields_of(position, seen)));
        (self.stamp, self.stamped) = (csn_at(self.unix_micros + 1), 0);
        Ok(())
    }

    /// The last cookie.
    pub fn text(&self) -> String {
        let mut own = csn_at(self.unix_micros);
        set_fields(&mut own, self.fields.unwrap_or_default());
        let name = self.replica_id.map(|id| format!("rid={id:03},")).unwrap_or_default();
        let foreign: String = self.foreign.values().flat_map(|csn| [csn, ";"]).collect();
        format!("{name}csn={foreign}{}", own.escape_ascii())
    }

    /// Above the last cookie, and above the last stamp.
    #[inline]
    pub fn next_stamp(&mut self) -> &[u8] {
        self.stamped += 1;
        set_fields(&mut self.stamp, (self.stamped >> 24, self.stamped));
        &self.stamp
    }
}

fn fields_of(Position { number, tag }: Position, fingerprint: &Fingerprint) -> (u64, u64) {
    let hash = Sha256::new_with_prefix(fingerprint).chain_update(tag.to_be_bytes()).finalize();
    (number & FIELD_MASK, u32::from_be_bytes([0, hash[0], hash[1], hash[2]]).into())
}

fn csn_at(unix_micros: u64) -> [u8; CSN_BYTES] {
    let mut text = [b'0'; CSN_BYTES];
    // Only a year after 9999 does not fit, and only the client that claimed one gets it back.
    let _ = write!(&mut text[..], "{}", Csn::new(unix_micros, 0, SERVER));
    text
}

#[inline]
fn set_fields(csn: &mut [u8; CSN_BYTES], (count, modification): (u64, u64)) {
    for (at, field) in [(COUNT_AT, count), (MODIFICATION_AT, modification)] {
        for (place, digit) in csn[at..at + 6].iter_mut().rev().enumerate() {
            *digit = b"0123456789abcdef"[(field >> (4 * place)) as usize & 15];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_of_several_providers_reads_back() {
        let text = "rid=007,csn=20261028085339.694898Z#000000#001#000000;20271028085339.000001Z#00002a#fff#abcdef";
        let cookies = Cookies::parse(text.as_bytes());
        assert_eq!((cookies.text().as_str(), cookies.fields), (text, Some((42, 0xab_cdef))));
        assert!(cookies.is_replica() && cookies.has_any() && !cookies.is_unsettled());
    }

    #[test]
    fn a_malformed_cookie_is_none() {
        let near_misses =
            ["csn=20261028085339.694898Z#0#fff#00000000000é", "csn=20261028085339.694898Z#000000#fff#zzzzzz"];
        for text in
            [&b""[..], b"\xff", b"csn=", b"rid=x,csn=;;", b"=,="].into_iter().chain(near_misses.map(str::as_bytes))
        {
            let cookies = Cookies::parse(text);
            assert!(!cookies.is_replica() && !cookies.has_any(), "{}", text.escape_ascii());
        }
    }
}
