//! A record's row: its values ready for the wire, and then what else its facts hold.
//!
//! | part | holds |
//! | --- | --- |
//! | header | UUID, digest, `modifyTimestamp`, the suspect flag, and the lengths of the next three parts |
//! | plain | the user attributes that are no secret, in BER: what `*` returns, as one block |
//! | guarded | secrets and stored operational attributes, in BER |
//! | large | the list of attributes whose values have rows of their own |
//! | facts | the head, then for each attribute and value a byte of flags and whatever the BER does not give |

use replication::{Attribute, Bytes, Csn, Digest, Fact, Head, Name, Record, Uuid, ValueKey};
use schema::Schema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::ber;
use crate::error::damaged;
use crate::layer::Slice;
use crate::{Error, Result};

const DIGEST_AT: usize = 16;
const MODIFIED_AT: usize = 32;
const SUSPECT_AT: usize = 40;
const LENGTHS_AT: usize = 41;
const HEADER_BYTES: usize = 53;

// Flags of an attribute.
const IN_PLAIN: u8 = 1;
const IN_GUARDED: u8 = 2;
const CLEARED: u8 = 4;
/// The number of value facts goes in the remaining bits, unless it is this many or more.
const MANY: usize = 31;

// Flags of a fact.
const PRESENT: u8 = 1;
const NEW_CSN: u8 = 2;
const KEY_IS_VALUE: u8 = 4;
const KEY_IS_LOWER_CASE: u8 = 8;

pub(crate) fn is_operational(schema: &Schema, description: &[u8]) -> bool {
    let base = description.split(|&byte| byte == b';').next().unwrap_or_default();
    schema.attribute(base).is_some_and(|kind| kind.operational)
}

/// A record and what is stored with it. Of a large attribute, `record` has only the values that have been loaded.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stored {
    pub(crate) uuid: Uuid,
    pub(crate) digest: Digest,
    pub(crate) modified_unix_seconds: i64,
    pub(crate) record: Record,
    pub(crate) large: Vec<Large>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Large {
    pub(crate) name: Name,
    /// How many values are shown as written, so that a group of links is read without a look at its rows.
    pub(crate) texts: u64,
    /// Values that only the RDN holds.
    pub(crate) from_rdn: Vec<Bytes>,
}

impl Stored {
    pub(crate) fn is_large(&self, name: &Name) -> bool {
        self.large.iter().any(|large| large.name == *name)
    }

    pub(crate) fn encode(&self, schema: &Schema) -> Vec<u8> {
        let mut row = Vec::with_capacity(1536);
        row.extend_from_slice(self.uuid.as_bytes());
        row.extend(<[u8; 16]>::from(self.digest));
        row.extend(self.modified_unix_seconds.to_le_bytes());
        row.resize(HEADER_BYTES, 0);
        let (mut guarded, mut facts) = (Vec::new(), FactWriter { bytes: Vec::with_capacity(512), csn: Csn::ZERO });
        facts.head(&self.record.head);

        let rdn_values = self.record.head.rdn.as_ref().map_or(&[][..], |rdn| &rdn.value.values);
        let nothing = Attribute::default();
        let only_in_rdn = rdn_values.iter().enumerate().filter(|(at, value)| {
            !self.record.attributes.contains_key(&value.name)
                && rdn_values[..*at].iter().all(|other| other.name != value.name)
        });
        for (name, attribute) in
            self.record.attributes.iter().chain(only_in_rdn.map(|(_, value)| (&value.name, &nothing)))
        {
            let inline = !self.is_large(name);
            let shown =
                attribute.values.present().map(|(_, value)| value).chain(from_rdn(&self.record.head, name, attribute));
            let place = match shown.clone().next() {
                Some(_) if inline && (schema.is_secret(name) || is_operational(schema, name)) => IN_GUARDED,
                Some(_) if inline => IN_PLAIN,
                _ => 0,
            };
            if place != 0 {
                ber::write_attribute(
                    if place == IN_PLAIN { &mut row } else { &mut guarded },
                    name,
                    shown.map(|value| &**value),
                );
            }
            facts.attribute(name, attribute, place, inline);
        }

        let large = if self.large.is_empty() { Vec::new() } else { crate::encode(&self.large) };
        for (index, length) in [row.len() - HEADER_BYTES, guarded.len(), large.len()].into_iter().enumerate() {
            row[LENGTHS_AT + 4 * index..][..4].copy_from_slice(&(length as u32).to_le_bytes());
        }
        [guarded, large, facts.bytes].iter().for_each(|part| row.extend_from_slice(part));
        row
    }
}

/// The RDN's values of this attribute that no fact shows.
pub(crate) fn from_rdn<'a>(
    head: &'a Head,
    name: &'a Name,
    attribute: &'a Attribute,
) -> impl Iterator<Item = &'a Bytes> + Clone {
    let shown = |key: &ValueKey| attribute.values.get(key).is_some_and(|fact| fact.value.is_some());
    let values = head.rdn.iter().flat_map(|rdn| &rdn.value.values);
    values.filter(move |value| value.name == *name && !shown(&value.key)).map(|value| &value.value)
}

/// Changes the local parts of an encoded row.
pub(crate) fn patch(row: &mut [u8], modified_unix_seconds: i64, suspect: bool) {
    row[MODIFIED_AT..SUSPECT_AT].copy_from_slice(&modified_unix_seconds.to_le_bytes());
    row[SUSPECT_AT] = suspect.into();
}

#[derive(Clone)]
pub(crate) struct Row<'r> {
    bytes: Slice<'r>,
    /// Where the plain, guarded and large parts end.
    ends: [usize; 3],
}

impl<'r> Row<'r> {
    #[inline]
    pub(crate) fn new(bytes: Slice<'r>) -> Result<Self> {
        let (lengths, _) = bytes.get(LENGTHS_AT..HEADER_BYTES).ok_or_else(damaged("a record"))?.as_chunks();
        let mut end = HEADER_BYTES;
        let ends = [0, 1, 2].map(|part| {
            end += u32::from_le_bytes(lengths[part]) as usize;
            end
        });
        if end <= bytes.len() { Ok(Self { bytes, ends }) } else { Err(DAMAGED) }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        *self.bytes[at..].first_chunk().expect("`new` found the header whole")
    }

    pub(crate) fn uuid(&self) -> Uuid {
        Uuid::from_bytes(self.field(0))
    }

    pub(crate) fn digest(&self) -> Digest {
        self.field(DIGEST_AT).into()
    }

    pub(crate) fn modified_unix_seconds(&self) -> i64 {
        i64::from_le_bytes(self.field(MODIFIED_AT))
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.bytes[SUSPECT_AT] != 0
    }

    #[inline]
    pub(crate) fn plain(&self) -> &[u8] {
        &self.bytes[HEADER_BYTES..self.ends[0]]
    }

    #[inline]
    pub(crate) fn guarded(&self) -> &[u8] {
        &self.bytes[self.ends[0]..self.ends[1]]
    }

    /// The plain attributes, then the guarded ones.
    #[inline]
    pub(crate) fn attributes(&self) -> impl Iterator<Item = ber::Attribute<'_>> + Clone {
        ber::attributes(&self.bytes[HEADER_BYTES..self.ends[1]])
    }

    #[inline]
    pub(crate) fn large(&self) -> Result<Vec<Large>> {
        if self.ends[1] == self.ends[2] {
            Ok(Vec::new())
        } else {
            crate::decode(&self.bytes[self.ends[1]..self.ends[2]], "a record")
        }
    }

    pub(crate) fn head(&self) -> Result<Head> {
        self.facts().head()
    }

    pub(crate) fn decode(&self) -> Result<Stored> {
        let mut facts = self.facts();
        let (head, mut attributes) = (facts.head()?, Vec::with_capacity(20));
        let (mut plain, mut guarded) = (ber::attributes(self.plain()), ber::attributes(self.guarded()));
        while !facts.bytes.is_empty() {
            let flags: u8 = facts.take()?;
            let shown = match flags & (IN_PLAIN | IN_GUARDED) {
                0 => None,
                IN_PLAIN => Some(plain.next().ok_or_else(damaged("a record"))?),
                _ => Some(guarded.next().ok_or_else(damaged("a record"))?),
            };
            let name = shown.map_or_else(|| facts.take(), |shown| Ok(Name::new(shown.description)))?;
            let attribute = facts.attribute(flags, shown.iter().flat_map(ber::Attribute::values))?;
            if attribute != Attribute::default() {
                attributes.push((name, attribute));
            }
        }
        Ok(Stored {
            uuid: self.uuid(),
            digest: self.digest(),
            modified_unix_seconds: self.modified_unix_seconds(),
            record: Record { head, attributes: attributes.into_iter().collect() },
            large: self.large()?,
        })
    }

    fn facts(&self) -> FactReader<'_> {
        FactReader { bytes: &self.bytes[self.ends[2]..], csn: Csn::ZERO }
    }
}

const DAMAGED: Error = Error::Damaged("a record");

/// Writes a CSN only where it differs from the one before, since most of a record's facts share one.
struct FactWriter {
    bytes: Vec<u8>,
    csn: Csn,
}

impl FactWriter {
    fn head(&mut self, head: &Head) {
        self.head_fact(&head.created);
        self.head_fact(&head.rdn);
        self.head_fact(&head.parent);
        self.head_fact(&head.claim);
        self.head_fact(&head.life);
        self.head_fact(&head.purged);
        self.head_fact(&head.settled);
        self.head_fact(&head.touched);
    }

    fn head_fact(&mut self, fact: &Option<Fact<impl Serialize>>) {
        let Some(fact) = fact else { return self.bytes.push(0) };
        self.stamp(PRESENT, fact.csn);
        self.put(&fact.value);
    }

    fn attribute(&mut self, name: &Name, attribute: &Attribute, place: u8, inline: bool) {
        let count = if inline { attribute.values.len() } else { 0 };
        self.bytes.push(place | attribute.cleared.map_or(0, |_| CLEARED) | (count.min(MANY) as u8) << 3);
        if place == 0 {
            self.put(name);
        }
        if count >= MANY {
            self.put(&count);
        }
        if let Some(cleared) = attribute.cleared {
            self.stamp(0, cleared);
        }
        for (key, fact) in attribute.values.iter().take(count) {
            // Only plain keys are inline, so all that follows the key's first byte is the value's form.
            let flags = match &fact.value {
                None => 0,
                Some(value) if key[1..] == **value => PRESENT | KEY_IS_VALUE,
                Some(value) if key[1..].iter().copied().eq(value.iter().map(u8::to_ascii_lowercase)) => {
                    PRESENT | KEY_IS_LOWER_CASE
                }
                Some(_) => PRESENT,
            };
            // A long form's key is a hash, and must not be taken for a form again.
            let flags =
                if replication::ordered_part(&key[1..]).len() < key.len() - 1 { flags & PRESENT } else { flags };
            self.stamp(flags, fact.csn);
            if flags & (KEY_IS_VALUE | KEY_IS_LOWER_CASE) == 0 {
                self.put(key);
            }
        }
    }

    fn stamp(&mut self, flags: u8, csn: Csn) {
        if std::mem::replace(&mut self.csn, csn) == csn {
            return self.bytes.push(flags);
        }
        self.bytes.push(flags | NEW_CSN);
        self.bytes.extend(csn.to_bytes());
    }

    fn put(&mut self, value: &impl Serialize) {
        postcard::to_io(value, &mut self.bytes).expect("writing to a Vec cannot fail");
    }
}

struct FactReader<'a> {
    bytes: &'a [u8],
    csn: Csn,
}

impl FactReader<'_> {
    fn head(&mut self) -> Result<Head> {
        Ok(Head {
            created: self.head_fact()?,
            rdn: self.head_fact()?,
            parent: self.head_fact()?,
            claim: self.head_fact()?,
            life: self.head_fact()?,
            purged: self.head_fact()?,
            settled: self.head_fact()?,
            touched: self.head_fact()?,
        })
    }

    fn head_fact<T: DeserializeOwned>(&mut self) -> Result<Option<Fact<T>>> {
        Ok(if self.stamp()? & PRESENT == 0 { None } else { Fact::some(self.csn, self.take()?) })
    }

    fn attribute<'v>(&mut self, flags: u8, mut shown: impl Iterator<Item = &'v [u8]>) -> Result<Attribute> {
        let count = match usize::from(flags >> 3) {
            MANY => self.take()?,
            count => count,
        };
        let cleared = if flags & CLEARED == 0 { None } else { self.stamp().map(|_| Some(self.csn))? };
        let mut values = Vec::with_capacity(count.min(self.bytes.len()));
        for _ in 0..count {
            let flags = self.stamp()?;
            let value = if flags & PRESENT == 0 {
                None
            } else {
                Some(Bytes::from(shown.next().ok_or_else(damaged("a record"))?))
            };
            let key = match &value {
                Some(value) if flags & KEY_IS_VALUE != 0 => ValueKey::plain(value),
                Some(value) if flags & KEY_IS_LOWER_CASE != 0 => ValueKey::plain(&value.to_ascii_lowercase()),
                _ => self.take()?,
            };
            values.push((key, Fact { csn: self.csn, value }));
        }
        Ok(Attribute { cleared, values: values.into() })
    }

    /// Returns the fact's flags, and leaves its CSN in `self.csn`.
    fn stamp(&mut self) -> Result<u8> {
        let flags: u8 = self.take()?;
        if flags & NEW_CSN != 0 {
            self.csn = self.take()?;
        }
        Ok(flags)
    }

    fn take<T: DeserializeOwned>(&mut self) -> Result<T> {
        let value;
        (value, self.bytes) = postcard::take_from_bytes(self.bytes).map_err(|_| DAMAGED)?;
        Ok(value)
    }
}
