//! A record's row: its values ready for the wire, and then what else its facts hold.
//!
//! | part | holds |
//! | --- | --- |
//! | header | UUID, digest, `modifyTimestamp`, the suspect flag, and the lengths of the next three parts |
//! | plain | the user attributes that are no secret, in BER: what `*` returns, as one block |
//! | guarded | secrets and stored operational attributes, in BER |
//! | large | the list of attributes whose values have rows of their own |
//! | [facts](super::facts) | whatever the BER does not give |

use replication::{Attribute, Bytes, Csn, Digest, Head, Name, Record, Uuid, ValueKey};
use schema::Schema;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::ber;
use super::facts::{FactReader, FactWriter, Place};
use crate::error::damaged;
use crate::layer::Slice;
use crate::{Error, Result};

const DIGEST_AT: usize = 16;
const MODIFIED_AT: usize = 32;
const SUSPECT_AT: usize = 40;
const LENGTHS_AT: usize = 41;
const HEADER_BYTES: usize = 53;
const USUAL_ATTRIBUTES: usize = 20;

pub(crate) fn is_operational(schema: &Schema, description: &[u8]) -> bool {
    schema.attribute(Name::type_of(description)).is_some_and(|kind| kind.operational)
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

/// The attributes of a row that were not decoded, so that a write costs little more than what it changes.
#[derive(Default)]
pub(crate) struct Untouched<'r> {
    attributes: Vec<Encoded<'r>>,
    /// Those of their facts, with some repeats.
    pub(crate) csns: SmallVec<[Csn; 8]>,
}

struct Encoded<'r> {
    name: &'r [u8],
    place: Place,
    shown: &'r [u8],
    facts: &'r [u8],
}

impl Stored {
    pub(crate) fn is_large(&self, name: &Name) -> bool {
        self.large.iter().any(|large| large.name == *name)
    }

    pub(crate) fn encode(&self, schema: &Schema) -> Vec<u8> {
        self.encode_with(schema, &Untouched::default())
    }

    /// The record must have the creation and the RDN of the row that `untouched` came from.
    pub(crate) fn encode_with(&self, schema: &Schema, untouched: &Untouched<'_>) -> Vec<u8> {
        let mut row = Vec::with_capacity(1536);
        row.extend_from_slice(self.uuid.as_bytes());
        row.extend(<[u8; 16]>::from(self.digest));
        row.extend(self.modified_unix_seconds.to_le_bytes());
        row.resize(HEADER_BYTES, 0);
        let (mut guarded, mut facts) = (Vec::new(), FactWriter::new(&self.record.head));

        let rdn_values = self.record.head.rdn.as_ref().map_or(&[][..], |rdn| &rdn.value.values);
        let nothing = Attribute::default();
        let only_in_rdn = rdn_values.iter().enumerate().filter(|(at, value)| {
            !self.record.attributes.contains_key(&value.name)
                && rdn_values[..*at].iter().all(|other| other.name != value.name)
        });
        let mut written = self.record.attributes.iter().peekable();
        let mut only_in_rdn = only_in_rdn.map(|(_, value)| (&value.name, &nothing));
        let mut untouched = untouched.attributes.iter().peekable();
        loop {
            let next = written.peek().map(|(name, _)| *name);
            if let Some(encoded) = untouched.next_if(|it| next.is_none_or(|next| Name::order(it.name, next).is_lt())) {
                if encoded.place == Place::Plain { &mut row } else { &mut guarded }.extend_from_slice(encoded.shown);
                facts.bytes.extend_from_slice(encoded.facts);
                continue;
            }
            let Some((name, attribute)) = written.next().or_else(|| only_in_rdn.next()) else { break };
            let inline = !self.is_large(name);
            let shown =
                attribute.values.present().map(|(_, value)| value).chain(from_rdn(&self.record.head, name, attribute));
            let place = match shown.clone().next() {
                Some(_) if inline && (schema.is_secret(name) || is_operational(schema, name)) => Place::Guarded,
                Some(_) if inline => Place::Plain,
                _ => Place::Nowhere,
            };
            if place != Place::Nowhere {
                let part = if place == Place::Plain { &mut row } else { &mut guarded };
                ber::write_attribute(part, name, shown.map(|value| &**value));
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
        if end <= bytes.len() { Ok(Self { bytes, ends }) } else { Err(Error::Damaged("a record")) }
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
        FactReader::new(&self.bytes[self.ends[2]..]).map(|(head, _)| head)
    }

    pub(crate) fn decode(&self) -> Result<Stored> {
        self.decode_only(|_, _| true).map(|(stored, _)| stored)
    }

    /// Decodes the attributes that `wanted` picks, those of the RDN, and the large ones.
    pub(crate) fn decode_only(&self, wanted: impl Fn(&Head, &[u8]) -> bool) -> Result<(Stored, Untouched<'_>)> {
        let ((head, mut facts), large) = (FactReader::new(&self.bytes[self.ends[2]..])?, self.large()?);
        let in_rdn = head.rdn.iter().flat_map(|rdn| &rdn.value.values).map(|value| &value.name);
        let needed = in_rdn.chain(large.iter().map(|large| &large.name));
        let (mut plain, mut guarded) = (ber::attributes(self.plain()), ber::attributes(self.guarded()));
        let (mut attributes, mut untouched) = (Vec::new(), Untouched::default());
        while let Some(place) = facts.next_place() {
            let shown = match place {
                Place::Nowhere => None,
                Place::Plain => Some(plain.next().ok_or_else(damaged("a record"))?),
                Place::Guarded => Some(guarded.next().ok_or_else(damaged("a record"))?),
            };
            let name = shown.map_or_else(|| facts.next_name(), |shown| Ok(shown.description))?;
            if wanted(&head, name) || needed.clone().any(|needed| needed.eq_ignore_ascii_case(name)) {
                let attribute = facts.attribute(shown.iter().flat_map(ber::Attribute::values))?;
                if attribute != Attribute::default() {
                    attributes.push((Name::new(name), attribute));
                }
            } else {
                let csns = &mut untouched.csns;
                let facts = facts.skip_attribute(|csn| csns.extend((csns.last() != Some(&csn)).then_some(csn)))?;
                untouched.attributes.reserve(USUAL_ATTRIBUTES.saturating_sub(untouched.attributes.len()));
                untouched.attributes.push(Encoded { name, place, shown: shown.map_or(&[], |it| it.encoded), facts });
            }
        }
        let record = Record { head, attributes: attributes.into_iter().collect() };
        let (uuid, digest, modified_unix_seconds) = (self.uuid(), self.digest(), self.modified_unix_seconds());
        Ok((Stored { uuid, digest, modified_unix_seconds, record, large }, untouched))
    }
}

#[cfg(test)]
mod tests {
    use replication::{Fact, Rdn, RdnValue, ServerId};

    use super::*;

    const NAMES: [&str; 8] = ["cn", "cn;lang-ja", "sn", "uid", "mail", "userPassword", "pwdReset", "description"];

    fn record(rng: &mut fastrand::Rng) -> Record {
        let csn = |rng: &mut fastrand::Rng| Csn::new(rng.u64(1..4), 0, ServerId(1));
        let mut attribute = |name: &str| {
            let mut value = |number: u32| {
                let text = format!("Value {number}");
                let form = rng.choice([text.clone(), text.to_lowercase(), number.to_string()]).unwrap();
                (ValueKey::plain(form.as_bytes()), Fact { csn: csn(rng), value: rng.bool().then(|| (*text).into()) })
            };
            let values = (0..[1, 2, 40][name.len() % 3]).map(&mut value).collect();
            rng.bool()
                .then(|| (Name::new(name.as_bytes()), Attribute { cleared: rng.bool().then(|| csn(rng)), values }))
        };
        let attributes = NAMES.into_iter().filter_map(&mut attribute).collect();
        let values = vec![RdnValue { name: Name::new(b"uid"), key: ValueKey::plain(b"ada"), value: "Ada".into() }];
        let rdn = Fact::some(csn(rng), Rdn { values, ..Rdn::default() });
        Record { head: Head { created: Fact::some(csn(rng), Default::default()), rdn, ..Head::default() }, attributes }
    }

    #[test]
    fn a_row_is_the_same_whichever_attributes_were_left_encoded() {
        let schema = Schema::builtin();
        for seed in 0..500 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let whole = Stored { record: record(rng), ..Stored::default() };
            let bytes = whole.encode(&schema);
            let row = Row::new(Slice::Mapped(&bytes)).unwrap();
            assert_eq!(row.decode().unwrap().record, whole.record, "seed {seed}");

            let picked: Vec<_> = NAMES.into_iter().filter(|_| rng.bool()).map(str::as_bytes).collect();
            let (part, untouched) = row.decode_only(|_, name| picked.contains(&name)).unwrap();
            assert_eq!(part.encode_with(&schema, &untouched), bytes, "seed {seed}");
            let csns: std::collections::BTreeSet<_> = part.record.csns().chain(untouched.csns).collect();
            assert_eq!(csns, whole.record.csns().collect(), "seed {seed}");
        }
    }
}
