//! Names and OIDs: their grammar (RFC 4512 1.4), and a table that finds them in any case without allocating.

/// Maps names to positions. Only the schema chooses the keys, so a weak, fast hash is safe.
#[derive(Debug)]
pub(crate) struct NameTable {
    /// Open addressing; at most a quarter full, so every probe ends.
    slots: Vec<Option<(Box<[u8]>, usize)>>,
}

impl NameTable {
    /// Of two equal names, the first wins.
    pub(crate) fn new<'a>(names: impl Iterator<Item = (&'a str, usize)>) -> Self {
        let names: Vec<_> = names.collect();
        let mut slots = vec![None; (names.len() * 4 + 1).next_power_of_two()];
        let mask = slots.len() - 1;
        for (name, position) in names {
            let mut at = hash(name.as_bytes()) & mask;
            while slots[at].is_some() {
                at = (at + 1) & mask;
            }
            slots[at] = Some((name.as_bytes().into(), position));
        }
        Self { slots }
    }

    #[inline]
    pub(crate) fn find(&self, name: &[u8]) -> Option<usize> {
        let mask = self.slots.len() - 1;
        let mut at = hash(name) & mask;
        loop {
            let (key, position) = self.slots[at].as_ref()?;
            if same_name(key, name) {
                return Some(*position);
            }
            at = (at + 1) & mask;
        }
    }
}

#[inline]
fn hash(name: &[u8]) -> usize {
    const ANY_CASE: u64 = 0x2020_2020_2020_2020;
    let mix = |state: u64, word: u64| (state.rotate_left(23) ^ (word | ANY_CASE)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let (words, _) = name.as_chunks::<8>();
    let state = words.iter().fold(name.len() as u64, |state, word| mix(state, u64::from_le_bytes(*word)));
    let tail = match name.last_chunk::<8>() {
        Some(word) => u64::from_le_bytes(*word),
        None => name.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    (mix(state, tail) >> 40) as usize
}

/// Names mostly arrive as the schema spells them, and the exact comparison is the faster one.
#[inline]
pub(crate) fn same_name(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && (a == b || a.eq_ignore_ascii_case(b))
}

/// The underscore is not in the RFC, but deployed schemas use it.
pub(crate) fn is_name(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_alphabetic)
        && text.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
}

pub(crate) fn is_numeric_oid(text: &[u8]) -> bool {
    text.contains(&b'.')
        && text.split(|&byte| byte == b'.').all(|arc| !arc.is_empty() && arc.iter().all(u8::is_ascii_digit))
}

pub(crate) fn is_name_or_oid(text: &[u8]) -> bool {
    is_name(text) || is_numeric_oid(text)
}

/// The byte that `text` starts by spelling in hex.
pub(crate) fn hex_pair(text: &[u8]) -> Option<u8> {
    let [high, low] = text.first_chunk::<2>()?.map(|digit| char::from(digit).to_digit(16));
    Some((high? << 4 | low?) as u8)
}

/// A bounded, printable copy of a client's text, for an error message.
pub(crate) fn excerpt(text: &[u8]) -> String {
    const MAX_BYTES: usize = 80;
    let shown = String::from_utf8_lossy(&text[..text.len().min(MAX_BYTES)]).replace(char::is_control, "\u{fffd}");
    if text.len() > MAX_BYTES { shown + "..." } else { shown }
}
