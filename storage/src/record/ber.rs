//! LDAP's `PartialAttribute` in BER: the form in which values are stored, so that they go to a socket as they lie.

const OCTET_STRING: u8 = 0x04;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;

/// Appends one attribute, in the shortest encoding.
pub fn write_attribute<'a>(out: &mut Vec<u8>, description: &[u8], values: impl Iterator<Item = &'a [u8]> + Clone) {
    let set_bytes = values.clone().map(|value| element_bytes(value.len())).sum();
    write_header(out, SEQUENCE, element_bytes(description.len()) + element_bytes(set_bytes));
    write_string(out, &[description]);
    write_header(out, SET, set_bytes);
    values.for_each(|value| write_string(out, &[value]));
}

/// Appends an attribute whose values `fill` appends by [`write_string`], or nothing if it appends none.
pub(crate) fn stream_attribute<E>(
    out: &mut Vec<u8>,
    description: &[u8],
    fill: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    let start = out.len();
    out.extend([SEQUENCE, 0x84, 0, 0, 0, 0]);
    write_string(out, &[description]);
    out.extend([SET, 0x84, 0, 0, 0, 0]);
    let values = out.len();
    fill(out)?;
    if out.len() == values {
        out.truncate(start);
        return Ok(());
    }
    for content in [start + 6, values] {
        let length = (out.len() - content) as u32;
        out[content - 4..content].copy_from_slice(&length.to_be_bytes());
    }
    Ok(())
}

/// Appends the parts as one string.
#[inline(always)]
pub(crate) fn write_string(out: &mut Vec<u8>, parts: &[&[u8]]) {
    write_header(out, OCTET_STRING, parts.iter().map(|part| part.len()).sum());
    for part in parts {
        out.extend_from_slice(part);
    }
}

fn length_bytes(length: usize) -> usize {
    if length < 0x80 { 0 } else { (usize::BITS - length.leading_zeros()).div_ceil(8) as usize }
}

fn element_bytes(length: usize) -> usize {
    2 + length_bytes(length) + length
}

#[inline(always)]
fn write_header(out: &mut Vec<u8>, tag: u8, length: usize) {
    if length < 0x80 {
        return out.extend_from_slice(&[tag, length as u8]);
    }
    let count = length_bytes(length);
    out.extend([tag, 0x80 | count as u8]);
    out.extend_from_slice(&length.to_be_bytes()[size_of::<usize>() - count..]);
}

/// The first element's content, and what follows it.
#[inline]
fn split_element(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&[_, first], rest) = bytes.split_first_chunk()?;
    if first < 0x80 {
        return rest.split_at_checked(usize::from(first));
    }
    let (length, rest) = rest.split_at_checked(usize::from(first & 0x7f))?;
    rest.split_at_checked(length.iter().fold(0, |length, &byte| length << 8 | usize::from(byte)))
}

#[derive(Clone, Copy)]
pub struct Attribute<'a> {
    pub description: &'a [u8],
    /// All of it, as it is sent.
    pub encoded: &'a [u8],
    set: &'a [u8],
}

impl<'a> Attribute<'a> {
    #[inline]
    pub fn values(&self) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
        let mut rest = split_element(self.set).unwrap_or_default().0;
        std::iter::from_fn(move || {
            let value;
            (value, rest) = split_element(rest)?;
            Some(value)
        })
    }
}

/// The attributes that lie one after another in `bytes`.
#[inline]
pub fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = Attribute<'_>> + Clone {
    std::iter::from_fn(move || {
        let (content, rest) = split_element(bytes)?;
        let (description, set) = split_element(content)?;
        let encoded = std::mem::replace(&mut bytes, rest);
        Some(Attribute { description, encoded: &encoded[..encoded.len() - rest.len()], set })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_every_length_read_back() {
        let values: Vec<Vec<u8>> = [0, 1, 127, 128, 255, 256, 70_000].map(|length| vec![7; length]).into();
        let mut out = Vec::new();
        write_attribute(&mut out, b"cn", values.iter().map(Vec::as_slice));
        stream_attribute::<()>(&mut out, b"sn", |out| {
            values.iter().for_each(|value| write_string(out, &[value]));
            Ok(())
        })
        .unwrap();
        stream_attribute::<()>(&mut out, b"empty", |_| Ok(())).unwrap();
        assert!(attributes(&out).map(|attribute| attribute.description).eq([b"cn", b"sn"]));
        assert!(attributes(&out).all(|attribute| attribute.values().eq(&values)));
    }
}
