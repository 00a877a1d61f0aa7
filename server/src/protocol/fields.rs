//! Reads a SEQUENCE one field at a time.
//!
//! Given a whole SEQUENCE, rasn refuses unknown trailing fields, which RFC 4511 section 4 says to ignore, and accepts
//! the indefinite lengths and constructed strings that section 5.1 forbids. So the structure is walked here, and rasn
//! decodes each number, boolean and filter in it.

use rasn::types::{Class, Tag};

use super::Fault;
use super::ber::{self, HeaderError};

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub(super) tag: u8,
    pub(super) contents: &'a [u8],
    pub(super) whole: &'a [u8],
}

impl<'a> Element<'a> {
    pub(super) fn fields(self) -> Fields<'a> {
        Fields(self.contents)
    }

    pub(super) fn text(self) -> Result<&'a str, Fault> {
        str::from_utf8(self.contents).map_err(|_| Fault::Invalid("an attribute name or OID is not UTF-8"))
    }

    /// INTEGER (0 .. maxInt), or an ENUMERATED.
    pub(super) fn number(self) -> Result<u32, Fault> {
        let number = self.scalar::<i32>().and_then(|number| u32::try_from(number).ok());
        number.ok_or(Fault::Invalid("a number is outside 0 to 2147483647"))
    }

    pub(super) fn boolean(self) -> Result<bool, Fault> {
        self.scalar().ok_or(Fault::Encoding("a BOOLEAN is not one byte long"))
    }

    fn scalar<T: rasn::Decode>(self) -> Option<T> {
        let class = [Class::Universal, Class::Application, Class::Context, Class::Private][usize::from(self.tag >> 6)];
        let mut decoder = rasn::ber::de::Decoder::new(self.whole, rasn::ber::de::DecoderOptions::ber());
        T::decode_with_tag(&mut decoder, Tag::new(class, (self.tag & 0x1f).into())).ok()
    }
}

/// The fields not read yet.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    /// The fields of the SEQUENCE that `value` holds.
    pub(super) fn of_sequence(value: &'a [u8]) -> Result<Self, Fault> {
        Fields(value).sequence()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn any(&mut self) -> Result<Element<'a>, Fault> {
        let header = ber::header(self.0).map_err(|error| match error {
            HeaderError::Short => Fault::Encoding("a required field is missing or cut short"),
            HeaderError::Malformed(cause) => Fault::Encoding(cause),
        })?;
        let split = self.0.split_at_checked(header.total_bytes());
        let (whole, rest) = split.ok_or(Fault::Encoding("a field is longer than what holds it"))?;
        self.0 = rest;
        Ok(Element { tag: header.tag, contents: &whole[header.header_bytes..], whole })
    }

    #[inline]
    pub(super) fn required(&mut self, tag: u8) -> Result<Element<'a>, Fault> {
        let element = self.any()?;
        if element.tag == tag { Ok(element) } else { Err(Fault::Encoding("a field has the wrong tag")) }
    }

    #[inline]
    pub(super) fn optional(&mut self, tag: u8) -> Result<Option<Element<'a>>, Fault> {
        const CONSTRUCTED: u8 = 0x20;
        // The wrong form of a known field is an error. Skipping it as unknown would change what the request means.
        let present = self.0.first().is_some_and(|next| next | CONSTRUCTED == tag | CONSTRUCTED);
        present.then(|| self.required(tag)).transpose()
    }

    pub(super) fn sequence(&mut self) -> Result<Fields<'a>, Fault> {
        Ok(self.required(ber::SEQUENCE)?.fields())
    }

    pub(super) fn bytes(&mut self) -> Result<Vec<u8>, Fault> {
        Ok(self.required(ber::OCTET_STRING)?.contents.to_vec())
    }

    pub(super) fn optional_bytes(&mut self, tag: u8) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.optional(tag)?.map(|element| element.contents.to_vec()))
    }

    pub(super) fn string(&mut self) -> Result<String, Fault> {
        Ok(self.required(ber::OCTET_STRING)?.text()?.to_owned())
    }

    pub(super) fn integer(&mut self) -> Result<u32, Fault> {
        self.required(ber::INTEGER)?.number()
    }

    pub(super) fn enumerated(&mut self) -> Result<u32, Fault> {
        self.required(ber::ENUMERATED)?.number()
    }

    pub(super) fn boolean_or(&mut self, tag: u8, default: bool) -> Result<bool, Fault> {
        self.optional(tag)?.map_or(Ok(default), Element::boolean)
    }

    /// Stops at the first that is malformed.
    pub(super) fn elements(mut self) -> impl Iterator<Item = Element<'a>> {
        std::iter::from_fn(move || self.any().ok())
    }

    /// Passes over unknown trailing fields. They must be well formed: damage must not hide a critical control.
    pub(super) fn finish(mut self) -> Result<(), Fault> {
        while !self.is_empty() {
            self.any()?;
        }
        Ok(())
    }
}
