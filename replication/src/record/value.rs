//! The keys of attribute facts: which attribute, and which of its values.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;
use uuid::Uuid;

use crate::Csn;

/// A byte string that needs no allocation at the lengths that most values have.
#[derive(Clone, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Bytes(SmallVec<[u8; INLINE_BYTES]>);

const INLINE_BYTES: usize = 32;

impl Bytes {
    #[inline]
    pub fn concat(parts: &[&[u8]]) -> Self {
        let length = parts.iter().map(|part| part.len()).sum();
        if length > INLINE_BYTES {
            return Self(SmallVec::from_vec(parts.concat()));
        }
        let (mut bytes, mut at) = ([0; INLINE_BYTES], 0);
        for part in parts {
            bytes[at..at + part.len()].copy_from_slice(part);
            at += part.len();
        }
        Self(SmallVec::from_buf_and_len(bytes, length))
    }

    pub fn to_ascii_lowercase(&self) -> Self {
        let mut lower = Self::from(&**self);
        lower.0.make_ascii_lowercase();
        lower
    }
}

impl Deref for Bytes {
    type Target = [u8];
    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl std::borrow::Borrow<[u8]> for Bytes {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl From<&[u8]> for Bytes {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
    }
}

impl From<&str> for Bytes {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.escape_ascii())
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Self::from)
    }
}

const WHOLE_BYTES: usize = 200;
const BOUNDED_BYTES: usize = WHOLE_BYTES + 32;

/// Stands for `bytes` in a key of bounded length: their start, and SHA-256 of the whole if they are long.
pub fn bounded(bytes: &[u8]) -> Bytes {
    match bytes.len() {
        ..=WHOLE_BYTES => bytes.into(),
        _ => Bytes::concat(&[ordered_part(bytes), &Sha256::digest(bytes)]),
    }
}

/// The part of `bytes` that [`bounded`] keeps as it is, and so the part that a range of keys can select by.
pub fn ordered_part(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(WHOLE_BYTES)]
}

/// An attribute description in its canonical form. Letter case does not count, so that nodes whose schema files spell
/// a name differently still merge its facts.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "Bytes")]
pub struct Name(Bytes);

impl Name {
    /// For text that the schema made, which is within the limits that [`Name::try_from`] checks.
    pub fn new(description: &[u8]) -> Self {
        Self(description.into())
    }

    /// The attribute type, without options.
    pub fn base(&self) -> &[u8] {
        Self::type_of(self)
    }

    #[inline]
    pub fn type_of(description: &[u8]) -> &[u8] {
        description.split(|&byte| byte == b';').next().unwrap_or_default()
    }

    /// Whether two descriptions differ at most in their options.
    #[inline]
    pub fn same_type(one: &[u8], other: &[u8]) -> bool {
        Self::type_of(one).eq_ignore_ascii_case(Self::type_of(other))
    }

    /// The order of names: by length first, which settles most comparisons at once.
    #[inline]
    pub fn order(one: &[u8], other: &[u8]) -> Ordering {
        let folded = || one.iter().map(u8::to_ascii_lowercase).cmp(other.iter().map(u8::to_ascii_lowercase));
        one.len().cmp(&other.len()).then_with(folded)
    }

    pub fn to_ascii_lowercase(&self) -> Bytes {
        self.0.to_ascii_lowercase()
    }
}

impl TryFrom<Bytes> for Name {
    type Error = &'static str;
    fn try_from(bytes: Bytes) -> Result<Self, Self::Error> {
        let sound = (1..=128).contains(&bytes.len()) && bytes.iter().all(u8::is_ascii_graphic);
        if sound { Ok(Self(bytes)) } else { Err("not an attribute description") }
    }
}

impl Deref for Name {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        Self::order(self, other)
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.eq_ignore_ascii_case(other)
    }
}

impl Eq for Name {}

/// Names one value of an attribute. The first byte gives its [`KeyKind`].
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(try_from = "Bytes")]
pub struct ValueKey(Bytes);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum KeyKind<'a> {
    /// An ordinary value, by its bounded normalized form.
    Plain(&'a [u8]),
    /// A membership that resolved where it was written: it follows this entry.
    Link(Uuid),
    /// A membership that did not resolve, by its bounded normalized DN. The key also holds the write's CSN.
    Literal(&'a [u8]),
    /// Makes the literal with the same DN and CSN act as a link. Its value is the target's UUID.
    Binding(&'a [u8]),
}

const PLAIN: u8 = 0;
const LITERAL: u8 = 1;
const BINDING: u8 = 2;
const LINK: u8 = 3;
/// No UTF-8 text has this byte, so it tells a DN's literals from those of the DN's descendants.
const FORM_END: u8 = 0xff;
/// [`FORM_END`] and a CSN.
const TRAILER_BYTES: usize = 17;

impl ValueKey {
    pub fn plain(normalized: &[u8]) -> Self {
        match normalized.len() {
            ..=WHOLE_BYTES => Self(Bytes::concat(&[&[PLAIN], normalized])),
            _ => Self(Bytes::concat(&[&[PLAIN], &bounded(normalized)])),
        }
    }

    pub fn link(target: Uuid) -> Self {
        Self(Bytes::concat(&[&[LINK], target.as_bytes()]))
    }

    pub fn literal(normalized: &[u8], csn: Csn) -> Self {
        Self(Bytes::concat(&[&[LITERAL], &bounded(normalized), &[FORM_END], &csn.to_bytes()]))
    }

    /// How the keys of the literals with this bounded form start, and those of their bindings.
    pub fn literal_prefixes(form: &[u8]) -> [Bytes; 2] {
        [LITERAL, BINDING].map(|tag| Bytes::concat(&[&[tag], form, &[FORM_END]]))
    }

    /// For a literal's key, the key of its binding.
    pub fn binding(&self) -> Self {
        Self(Bytes::concat(&[&[BINDING], &self[1..]]))
    }

    pub fn kind(&self) -> KeyKind<'_> {
        Self::kind_of(self).expect("a key is checked when it is made")
    }

    fn kind_of(key: &[u8]) -> Option<KeyKind<'_>> {
        let (&tag, rest) = key.split_first()?;
        let form = |trailer| rest.get(..rest.len().checked_sub(trailer)?).filter(|form| form.len() <= BOUNDED_BYTES);
        match tag {
            PLAIN => form(0).map(KeyKind::Plain),
            LITERAL => form(TRAILER_BYTES).map(KeyKind::Literal),
            BINDING => form(TRAILER_BYTES).map(KeyKind::Binding),
            LINK => Uuid::from_slice(rest).ok().map(KeyKind::Link),
            _ => None,
        }
    }
}

impl TryFrom<Bytes> for ValueKey {
    type Error = &'static str;
    fn try_from(bytes: Bytes) -> Result<Self, Self::Error> {
        if Self::kind_of(&bytes).is_some() { Ok(Self(bytes)) } else { Err("not the key of a value") }
    }
}

impl Deref for ValueKey {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_values_that_differ_at_the_end_have_different_keys() {
        let (a, b) = ([vec![7; 5000], vec![1]].concat(), [vec![7; 5000], vec![2]].concat());
        assert_ne!(ValueKey::plain(&a), ValueKey::plain(&b));
        assert_eq!(ValueKey::plain(&a).len(), 1 + BOUNDED_BYTES);
    }

    #[test]
    fn malformed_keys_from_a_peer_are_refused() {
        for key in [&[][..], &[LINK, 1], &[LITERAL, 1, 2], &[9], &[PLAIN; 400]] {
            assert!(ValueKey::try_from(Bytes::from(key)).is_err(), "{key:?}");
        }
    }
}
