//! Generalized Time (RFC 4517 3.3.13), to the nanosecond.

use chrono::{DateTime, Datelike, NaiveDate, Timelike};

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// `YYYYMMDDHHMMSSZ`. A time outside the years 0 to 9999 becomes the nearest one inside.
pub fn format_time(unix_seconds: i64) -> String {
    let time = DateTime::from_timestamp(printable(unix_seconds), 0).unwrap_or_default().naive_utc();
    let year = time.year().unsigned_abs();
    let pairs = [year / 100, year % 100, time.month(), time.day(), time.hour(), time.minute(), time.second()];
    let digits = pairs.map(|pair| [b'0' + (pair / 10) as u8, b'0' + (pair % 10) as u8]);
    String::from_utf8([digits.as_flattened(), b"Z"].concat()).expect("digits are ASCII")
}

/// The normalized form of what [`format_time`] gives.
pub fn time_form(unix_seconds: i64) -> [u8; 12] {
    form(printable(unix_seconds), 0)
}

fn printable(unix_seconds: i64) -> i64 {
    unix_seconds.clamp(-62_167_219_200, 253_402_300_799)
}

/// Unix seconds, rounded down.
pub fn parse_time(text: &[u8]) -> Option<i64> {
    parse(text).map(|(seconds, _)| seconds)
}

pub(crate) fn append_form(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    parse(text).map(|(seconds, nanos)| out.extend(form(seconds, nanos)))
}

/// Sorts as the times do.
fn form(unix_seconds: i64, nanos: u32) -> [u8; 12] {
    let mut form = [0; 12];
    form[..8].copy_from_slice(&(unix_seconds ^ i64::MIN).to_be_bytes());
    form[8..].copy_from_slice(&nanos.to_be_bytes());
    form
}

fn parse(mut text: &[u8]) -> Option<(i64, u32)> {
    let text = &mut text;
    let year = take_pair(text, 99)? * 100 + take_pair(text, 99)?;
    let date = NaiveDate::from_ymd_opt(year as i32, take_pair(text, 12)?, take_pair(text, 31)?)?;
    let mut seconds = date.and_hms_opt(take_pair(text, 23)?, 0, 0)?.and_utc().timestamp();

    // A fraction is of the last unit given, which may be the hour or the minute.
    let mut unit_seconds = 3600;
    for (unit, max) in [(60, 59), (1, 60)] {
        let Some(count) = take_pair(text, max) else { break };
        seconds += i64::from(count * unit);
        unit_seconds = unit;
    }
    let nanos = take_fraction(text)? * u64::from(unit_seconds);
    seconds += (nanos / NANOS_PER_SECOND) as i64;
    Some((seconds - zone_seconds(text)?, (nanos % NANOS_PER_SECOND) as u32))
}

fn take_pair(text: &mut &[u8], max: u32) -> Option<u32> {
    let [high @ b'0'..=b'9', low @ b'0'..=b'9', rest @ ..] = *text else { return None };
    let number = u32::from((high - b'0') * 10 + (low - b'0'));
    (number <= max).then(|| {
        *text = rest;
        number
    })
}

/// In billionths; zero if there is none.
fn take_fraction(text: &mut &[u8]) -> Option<u64> {
    let [b'.' | b',', rest @ ..] = *text else { return Some(0) };
    let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    *text = rest;
    let padded = digits.iter().chain(&[b'0'; 9]).take(9);
    (!digits.is_empty()).then(|| padded.fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')))
}

fn zone_seconds(text: &[u8]) -> Option<i64> {
    let (sign, mut rest) = match text {
        b"Z" => return Some(0),
        [b'+', rest @ ..] => (1, rest),
        [b'-', rest @ ..] => (-1, rest),
        _ => return None,
    };
    let minutes = take_pair(&mut rest, 23)? * 60 + take_pair(&mut rest, 59).unwrap_or(0);
    rest.is_empty().then_some(sign * 60 * i64::from(minutes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_seeds;

    #[test]
    fn zones_short_forms_and_fractions_name_the_same_instant() {
        for text in ["199412161030Z", "199412160530-0500", "1994121610.5Z", "19941216113000,0+01", "19941216102960Z"] {
            assert_eq!(parse(text.as_bytes()), Some((787_573_800, 0)), "{text}");
        }
    }

    #[test]
    fn impossible_times_are_refused() {
        for text in
            ["", "20230229000000Z", "20240101240000Z", "202401010060Z", "2024010100", "2024010100.Z", "2024010100+1"]
        {
            assert_eq!(parse_time(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn a_formatted_time_reads_back() {
        assert_eq!([i64::MIN, 0, i64::MAX].map(format_time), ["00000101000000Z", "19700101000000Z", "99991231235959Z"]);
        for_seeds(1000, |rng| {
            let seconds = rng.i64(-60_000_000_000..250_000_000_000);
            assert_eq!(parse_time(format_time(seconds).as_bytes()), Some(seconds));
        });
    }
}
