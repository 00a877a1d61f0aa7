//! Numbers, sizes and durations, and faults that point at the value's place in the file.

use std::time::Duration;

use bytesize::ByteSize;
use toml::{Spanned, Value};

use super::{ConfigError, Source};

type Result<T> = std::result::Result<T, ConfigError>;

/// A number, size or duration. It is taken in any type, so that a wrong one gets an example in return.
pub(super) type Quantity = Option<Spanned<Value>>;

pub(super) const DAY: Duration = Duration::from_secs(86_400);
/// Keeps every sum of a duration and a clock reading far from overflow.
const MAX_DURATION: Duration = DAY.saturating_mul(36_525);

pub(super) struct Check<'a>(pub(super) &'a Source);

impl Check<'_> {
    pub(super) fn fault<T>(&self, value: &Spanned<T>, message: impl std::fmt::Display) -> ConfigError {
        self.0.error_at(value.span(), message)
    }

    pub(super) fn count(&self, value: &Quantity, default: usize) -> Result<usize> {
        let Some(value) = value else { return Ok(default) };
        match value.get_ref() {
            &Value::Integer(count @ 1..=0x7fff_ffff) => Ok(count as usize),
            _ => Err(self.fault(value, "this is not a valid count; write a number from 1 to 2147483647")),
        }
    }

    pub(super) fn size(&self, value: &Quantity, default: usize) -> Result<usize> {
        let Some(value) = value else { return Ok(default) };
        let bytes = match value.get_ref() {
            Value::Integer(bytes) => u64::try_from(*bytes).ok(),
            Value::String(text) => text.parse::<ByteSize>().ok().map(|size| size.as_u64()),
            _ => None,
        };
        let bytes = bytes.filter(|bytes| (1 << 10..=1 << 30).contains(bytes)).map(|bytes| bytes as usize);
        bytes.ok_or_else(|| self.fault(value, "this is not a valid size; write one from \"1KiB\" to \"1GiB\""))
    }

    /// A duration above zero.
    pub(super) fn period(&self, value: &Quantity, default_seconds: u64) -> Result<Duration> {
        self.duration(value, Duration::from_millis(1), Duration::from_secs(default_seconds))
    }

    pub(super) fn duration(&self, value: &Quantity, min: Duration, default: Duration) -> Result<Duration> {
        let Some(value) = value else { return Ok(default) };
        let text = value.get_ref().as_str();
        // humantime would take "15M" for months.
        if text.is_some_and(|text| text.split(|letter: char| !letter.is_alphabetic()).any(|unit| unit == "M")) {
            return Err(self.fault(value, "\"M\" could mean minutes or months; write \"m\" or \"months\""));
        }
        match text.map(humantime::parse_duration) {
            Some(Ok(duration)) if (min..=MAX_DURATION).contains(&duration) => Ok(duration),
            Some(Ok(_)) => {
                let min = humantime::format_duration(min);
                Err(self.fault(value, format_args!("this is out of range; write from \"{min}\" to \"100years\"")))
            }
            _ => Err(self.fault(value, "this is not a duration; write one such as \"500ms\", \"10s\" or \"30d\"")),
        }
    }
}
