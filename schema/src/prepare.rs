//! String preparation (RFC 4518).
//!
//! Two departures from the RFC. The result is trimmed, with single inner spaces, which compares the same as the
//! RFC's padded form and is shorter. And no character is prohibited: the RFC's list is frozen at Unicode 3.2,
//! and would make a name with an emoji impossible to find.

use unicode_normalization::UnicodeNormalization;

use crate::ValueError;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Case {
    Fold,
    Keep,
}

/// Which ends had spaces before trimming. They matter in a substring assertion.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) struct Trimmed {
    pub(crate) before: bool,
    pub(crate) after: bool,
}

/// Appends the prepared form, which holds no control character. Appends nothing on error.
#[inline]
pub(crate) fn prepare(value: &[u8], case: Case, out: &mut Vec<u8>) -> Result<Trimmed, ValueError> {
    let start = out.len();
    // No early exit, so that the loop is vectorized.
    let (printable, spaced) = value.iter().fold((true, false), |(printable, spaced), &byte| {
        (printable & (b' '..=b'~').contains(&byte), spaced | (byte == b' '))
    });
    match (printable, case) {
        (true, Case::Fold) => out.extend(value.iter().map(u8::to_ascii_lowercase)),
        (true, Case::Keep) => out.extend_from_slice(value),
        (false, _) => append_unicode(str::from_utf8(value).map_err(|_| ValueError::NotUtf8)?, case, out),
    }
    Ok(if printable && !spaced { Trimmed::default() } else { squeeze_spaces(out, start) })
}

/// Drops the bytes from `start` on that `keep` refuses.
pub(crate) fn retain_from(out: &mut Vec<u8>, start: usize, mut keep: impl FnMut(u8) -> bool) {
    let mut end = start;
    for at in start..out.len() {
        let byte = out[at];
        out[end] = byte;
        end += usize::from(keep(byte));
    }
    out.truncate(end);
}

fn squeeze_spaces(out: &mut Vec<u8>, start: usize) -> Trimmed {
    let trimmed = Trimmed { before: out[start..].starts_with(b" "), after: out[start..].ends_with(b" ") };
    let mut previous = b' ';
    retain_from(out, start, |byte| std::mem::replace(&mut previous, byte) != b' ' || byte != b' ');
    if out[start..].ends_with(b" ") {
        out.pop();
    }
    trimmed
}

fn append_unicode(text: &str, case: Case, out: &mut Vec<u8>) {
    let push = |c: char| out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
    let mapped = text.chars().filter_map(map);
    match case {
        Case::Keep => mapped.nfkc().for_each(push),
        // Decomposing first exposes the capitals inside characters such as U+2121, the telephone sign.
        Case::Fold => mapped.nfkd().flat_map(fold).nfkc().for_each(push),
    }
}

/// Full case folding: the trip through upper case unites ß with ss, and the two small sigmas.
fn fold(c: char) -> impl Iterator<Item = char> {
    // The dotless i is the one letter that this trip would merge with a different letter.
    let dotless = c == 'ı';
    c.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase).map(move |f| if dotless { c } else { f })
}

/// RFC 4518 2.2.
fn map(c: char) -> Option<char> {
    match u32::from(c) {
        _ if c.is_whitespace() => Some(' '),
        _ if c.is_control() => None,
        0xad | 0x34f | 0x6dd | 0x70f | 0x1806 | 0x180b..=0x180e | 0x200b..=0x200f | 0x202a..=0x202e => None,
        0x2060..=0x2063 | 0x206a..=0x206f | 0xfe00..=0xfe0f | 0xfeff | 0xfff9..=0xfffc => None,
        0x1d173..=0x1d17a | 0xe0001 | 0xe0020..=0xe007f => None,
        _ => Some(c),
    }
}
