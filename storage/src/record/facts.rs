//! The last part of a record's row: the head, then for each attribute and value a byte of flags and whatever the BER
//! does not give.
//!
//! Most of a record's facts share a CSN, so one is written only where it differs from the one before. Each attribute
//! starts again from the CSN of the creation, which lets it be copied from one row to the next as it is.

use replication::{Attribute, Bytes, Csn, Fact, Head, Name, ValueKey};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

// Flags of an attribute, after its place.
const PLACE_BITS: u8 = 3;
const CLEARED: u8 = 4;
/// The number of value facts goes in the remaining bits, unless it is this many or more.
const MANY: usize = 31;

// Flags of a fact.
const PRESENT: u8 = 1;
const NEW_CSN: u8 = 2;
const KEY_IS_VALUE: u8 = 4;
const KEY_IS_LOWER_CASE: u8 = 8;

const DAMAGED: Error = Error::Damaged("a record");

/// The part of the row that has an attribute's name and values.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Place {
    Nowhere,
    Plain,
    Guarded,
}

fn first_csn(head: &Head) -> Csn {
    head.created.as_ref().map_or(Csn::ZERO, |fact| fact.csn)
}

pub(super) struct FactWriter {
    pub(super) bytes: Vec<u8>,
    first_csn: Csn,
    csn: Csn,
}

impl FactWriter {
    pub(super) fn new(head: &Head) -> Self {
        let mut writer = Self { bytes: Vec::with_capacity(512), first_csn: first_csn(head), csn: Csn::ZERO };
        writer.head_fact(&head.created);
        writer.head_fact(&head.rdn);
        writer.head_fact(&head.parent);
        writer.head_fact(&head.claim);
        writer.head_fact(&head.life);
        writer.head_fact(&head.purged);
        writer.head_fact(&head.settled);
        writer.head_fact(&head.touched);
        writer
    }

    fn head_fact(&mut self, fact: &Option<Fact<impl Serialize>>) {
        let Some(fact) = fact else { return self.bytes.push(0) };
        self.stamp(PRESENT, fact.csn);
        self.put(&fact.value);
    }

    pub(super) fn attribute(&mut self, name: &Name, attribute: &Attribute, place: Place, inline: bool) {
        let count = if inline { attribute.values.len() } else { 0 };
        self.csn = self.first_csn;
        self.bytes.push(place as u8 | attribute.cleared.map_or(0, |_| CLEARED) | (count.min(MANY) as u8) << 3);
        if place == Place::Nowhere {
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

#[derive(Clone, Copy)]
pub(super) struct FactReader<'a> {
    bytes: &'a [u8],
    first_csn: Csn,
    csn: Csn,
}

/// One fact of an attribute, as it lies.
enum Lying<'a> {
    Cleared,
    /// The key is empty where the flags say that the value gives it.
    Value {
        flags: u8,
        key: &'a [u8],
    },
}

impl<'a> FactReader<'a> {
    /// Reads the head, and stops before the first attribute.
    pub(super) fn new(bytes: &'a [u8]) -> Result<(Head, Self)> {
        let mut reader = Self { bytes, first_csn: Csn::ZERO, csn: Csn::ZERO };
        let head = Head {
            created: reader.head_fact()?,
            rdn: reader.head_fact()?,
            parent: reader.head_fact()?,
            claim: reader.head_fact()?,
            life: reader.head_fact()?,
            purged: reader.head_fact()?,
            settled: reader.head_fact()?,
            touched: reader.head_fact()?,
        };
        reader.first_csn = first_csn(&head);
        Ok((head, reader))
    }

    fn head_fact<T: Deserialize<'a>>(&mut self) -> Result<Option<Fact<T>>> {
        Ok(if self.stamp()? & PRESENT == 0 { None } else { Fact::some(self.csn, self.take()?) })
    }

    /// `None` after the last attribute.
    pub(super) fn next_place(&self) -> Option<Place> {
        self.bytes.first().map(|flags| match flags & PLACE_BITS {
            0 => Place::Nowhere,
            1 => Place::Plain,
            _ => Place::Guarded,
        })
    }

    /// For an attribute that has no place.
    pub(super) fn next_name(mut self) -> Result<&'a [u8]> {
        self.take().map(|(_, name): (u8, _)| name)
    }

    pub(super) fn attribute<'v>(&mut self, mut shown: impl Iterator<Item = &'v [u8]>) -> Result<Attribute> {
        let (mut cleared, mut values) = (None, Vec::with_capacity(1));
        self.visit_attribute(|csn, fact| {
            let Lying::Value { flags, key } = fact else {
                cleared = Some(csn);
                return Ok(());
            };
            let value = (flags & PRESENT != 0).then(|| shown.next().map(Bytes::from).ok_or(DAMAGED)).transpose()?;
            let key = match &value {
                Some(value) if flags & KEY_IS_VALUE != 0 => ValueKey::plain(value),
                Some(value) if flags & KEY_IS_LOWER_CASE != 0 => ValueKey::plain(&value.to_ascii_lowercase()),
                _ => Bytes::from(key).try_into().map_err(|_| DAMAGED)?,
            };
            values.push((key, Fact { csn, value }));
            Ok(())
        })?;
        Ok(Attribute { cleared, values: values.into() })
    }

    /// Shows `see` the CSN of each fact, and returns the bytes that it has passed.
    pub(super) fn skip_attribute(&mut self, mut see: impl FnMut(Csn)) -> Result<&'a [u8]> {
        let start = self.bytes;
        self.visit_attribute(|csn, _| {
            see(csn);
            Ok(())
        })?;
        Ok(&start[..start.len() - self.bytes.len()])
    }

    #[inline]
    fn visit_attribute(&mut self, mut visit: impl FnMut(Csn, Lying<'a>) -> Result<()>) -> Result<()> {
        let flags: u8 = self.take()?;
        self.csn = self.first_csn;
        if flags & PLACE_BITS == Place::Nowhere as u8 {
            self.take::<&[u8]>()?;
        }
        let count = match usize::from(flags >> 3) {
            MANY => self.take()?,
            count => count,
        };
        if flags & CLEARED != 0 {
            self.stamp()?;
            visit(self.csn, Lying::Cleared)?;
        }
        for _ in 0..count {
            let flags = self.stamp()?;
            let key = if flags & (KEY_IS_VALUE | KEY_IS_LOWER_CASE) == 0 { self.take()? } else { &[][..] };
            visit(self.csn, Lying::Value { flags, key })?;
        }
        Ok(())
    }

    /// Returns the fact's flags, and leaves its CSN in `self.csn`.
    #[inline]
    fn stamp(&mut self) -> Result<u8> {
        let flags: u8 = self.take()?;
        if flags & NEW_CSN != 0 {
            self.csn = self.take()?;
        }
        Ok(flags)
    }

    #[inline]
    fn take<T: Deserialize<'a>>(&mut self) -> Result<T> {
        let value;
        (value, self.bytes) = postcard::take_from_bytes(self.bytes).map_err(|_| DAMAGED)?;
        Ok(value)
    }
}
