//! Sums of the hashes of facts. A sum does not depend on order, and a write updates it by what it changed.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

use crate::Record;

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(from = "[u8; 16]", into = "[u8; 16]")]
pub struct Digest(u128);

impl Digest {
    /// Sums the facts that `record` holds, which may be only some of the entry's.
    pub fn of(uuid: Uuid, record: &Record) -> Self {
        let mut hasher = FactHasher { bytes: Vec::with_capacity(256), sum: Self::default() };
        hasher.bytes.extend(uuid.as_bytes());
        let head = &record.head;
        hasher.head_fact(0, &head.created);
        hasher.head_fact(1, &head.touched);
        hasher.head_fact(2, &head.rdn);
        hasher.head_fact(3, &head.parent);
        hasher.head_fact(4, &head.claim);
        hasher.head_fact(5, &head.life);
        hasher.head_fact(6, &head.purged);
        hasher.head_fact(7, &head.settled);
        hasher.bytes.push(8);
        for (name, attribute) in &record.attributes {
            hasher.bytes.truncate(UUID_BYTES + 1);
            hasher.bytes.extend(name.iter().map(u8::to_ascii_lowercase).chain([0]));
            if let Some(cleared) = attribute.cleared {
                hasher.fact(&[&cleared.to_bytes()]);
            }
            for (key, fact) in attribute.values.iter() {
                let lengths = [key.len() as u8, (key.len() >> 8) as u8, u8::from(fact.value.is_some())];
                hasher.fact(&[&fact.csn.to_bytes(), &lengths, key, fact.value.as_deref().unwrap_or_default()]);
            }
        }
        hasher.sum
    }
}

const UUID_BYTES: usize = 16;

/// Hashes each fact behind a prefix that says whose it is.
struct FactHasher {
    bytes: Vec<u8>,
    sum: Digest,
}

impl FactHasher {
    fn head_fact(&mut self, tag: u8, fact: &Option<impl Serialize>) {
        if let Some(fact) = fact {
            self.bytes.push(tag);
            postcard::to_io(fact, &mut self.bytes).expect("writing to a Vec cannot fail");
            self.fact(&[]);
            self.bytes.truncate(UUID_BYTES);
        }
    }

    fn fact(&mut self, parts: &[&[u8]]) {
        let prefix = self.bytes.len();
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.sum = self.sum + Digest(xxh3_128(&self.bytes));
        self.bytes.truncate(prefix);
    }
}

impl Add for Digest {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl Sub for Digest {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.wrapping_sub(other.0))
    }
}

impl Sum for Digest {
    fn sum<I: Iterator<Item = Self>>(digests: I) -> Self {
        digests.fold(Self::default(), Add::add)
    }
}

impl From<[u8; 16]> for Digest {
    fn from(bytes: [u8; 16]) -> Self {
        Self(u128::from_be_bytes(bytes))
    }
}

impl From<Digest> for [u8; 16] {
    fn from(digest: Digest) -> Self {
        digest.0.to_be_bytes()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// One of 4,096 slices of the UUID space, each with a stored digest.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Bucket(pub u16);

impl Bucket {
    /// Buckets are compared in groups of this many, and there are this many groups.
    pub(crate) const FAN_OUT: u16 = 64;

    /// By hash, since the time-based UUIDs that other servers export share their leading or trailing bits.
    pub fn of(uuid: Uuid) -> Self {
        Self((xxh3_128(uuid.as_bytes()) % u128::from(Self::FAN_OUT * Self::FAN_OUT)) as u16)
    }
}
