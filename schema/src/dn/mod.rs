//! Distinguished names (RFC 4514).
//!
//! A DN has a text, for people, and a key, for comparing. The key lists the RDNs from the root down, each followed
//! by a zero byte and holding none, so the keys of a subtree are exactly those that start with the key of its top.

mod split;

use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use self::split::Ava;
use crate::form::Form;
use crate::names::excerpt;
use crate::{AttributeType, Rule, Schema, ValueError};

const MAX_DN_BYTES: usize = 16 * 1024;
const MAX_DN_DEPTH: usize = 128;

/// The value of an RDN may itself be a DN. This bounds the recursion.
const MAX_NESTING: u8 = 4;

/// Compared, ordered and hashed by key, so a parent sorts before its children.
#[derive(Clone, Default)]
pub struct Dn {
    text: String,
    key: Vec<u8>,
    /// Leaf first.
    rdns: SmallVec<[RdnEnds; 8]>,
}

/// Where an RDN ends in the text (before its comma) and in the key (after its zero).
#[derive(Clone, Copy)]
struct RdnEnds {
    text: u32,
    key: u32,
}

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum DnError {
    #[error("the DN is over {MAX_DN_BYTES} bytes long; shorten it")]
    TooLong,
    #[error("the DN has over {MAX_DN_DEPTH} levels, or DNs nested too deeply in its values; flatten it")]
    TooDeep,
    #[error("the DN is not UTF-8; convert it to UTF-8")]
    NotUtf8,
    #[error("the DN has an empty part; remove the stray `,` or `+`")]
    EmptyRdn,
    #[error("`{0}` does not start with a type and `=`; write each part as type=value, and a comma in a value as `\\,`")]
    NoType(String),
    #[error("`{0}` has no value in the DN; give it one")]
    EmptyValue(String),
    #[error("a backslash in the DN is followed by neither a special character nor two hex digits; write it as `\\\\`")]
    BadEscape,
    #[error("the DN has a bare {0:?} in a value; escape it with a backslash")]
    Unescaped(char),
    #[error("a value in the DN starts with `#` but is not a BER string in hex; write `\\#` for the character itself")]
    BadHex,
    #[error("one RDN has the same type and value twice; remove one")]
    Repeated,
    #[error("`{attribute}` in the DN: {cause}")]
    BadValue { attribute: String, cause: Box<ValueError> },
}

impl Schema {
    /// Also reads what RFC 2253 allowed: spaces around separators, `;` for `,`, and quoted values.
    /// A type that the schema lacks is compared ignoring case.
    pub fn parse_dn(&self, text: &[u8]) -> Result<Dn, DnError> {
        let mut avas = SmallVec::new();
        split::split(text, Some(self), &mut avas)?;
        let mut dn =
            Dn { text: String::with_capacity(text.len()), key: Vec::with_capacity(text.len() + 8), ..Dn::root() };
        for rdn in rdns(&avas) {
            for ava in rdn {
                if !dn.text.is_empty() {
                    dn.text.push(if ava.continues_rdn { '+' } else { ',' });
                }
                dn.text.push_str(ava.name());
                dn.text.push('=');
                ava.write_value(&mut dn.text);
            }
            dn.rdns.push(RdnEnds { text: dn.text.len() as u32, key: 0 });
        }
        // The text is stored and parsed again, and escaping may have lengthened it.
        if dn.text.len() > MAX_DN_BYTES {
            return Err(DnError::TooLong);
        }
        for (rdn, ends) in rdns(&avas).rev().zip(dn.rdns.iter_mut().rev()) {
            append_rdn_key(self, rdn, 0, &mut dn.key)?;
            ends.key = dn.key.len() as u32;
        }
        Ok(dn)
    }
}

impl Dn {
    pub fn root() -> Dn {
        Dn::default()
    }

    pub fn is_root(&self) -> bool {
        self.rdns.is_empty()
    }

    /// With no spaces around separators, types as the schema spells them, and values in their own case.
    #[inline]
    pub fn text(&self) -> &str {
        &self.text
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    #[inline]
    pub fn depth(&self) -> usize {
        self.rdns.len()
    }

    /// RDN 0 is the leaf. Empty from `depth()` on.
    pub fn rdn_text(&self, i: usize) -> &str {
        self.rdns.get(i).map_or("", |ends| &self.text[self.text_start(i)..ends.text as usize])
    }

    /// Without its zero byte. RDN 0 is the leaf. Empty from `depth()` on.
    pub fn rdn_key(&self, i: usize) -> &[u8] {
        self.rdns.get(i).map_or(&[], |ends| &self.key[self.ancestor_key(i + 1).len()..ends.key as usize - 1])
    }

    /// The key of the DN `levels` above this one, without building that DN.
    pub fn ancestor_key(&self, levels: usize) -> &[u8] {
        self.rdns.get(levels).map_or(&[], |ends| &self.key[..ends.key as usize])
    }

    /// The text before the DN `levels` above this one, with its last comma.
    pub fn text_below(&self, levels: usize) -> &str {
        self.text.get(..self.text_start(levels.min(self.depth()))).unwrap_or(&self.text)
    }

    /// This DN, and then each one above it as far as `top`.
    pub fn up_to(&self, top: &Dn) -> impl Iterator<Item = Dn> {
        std::iter::successors(Some(self.clone()), Dn::parent).take_while(|dn| dn.is_within(top))
    }

    pub fn parent(&self) -> Option<Dn> {
        let start = self.rdns.first()?.text + 1;
        Some(Dn {
            text: self.text.get(start as usize..).unwrap_or_default().to_owned(),
            key: self.ancestor_key(1).to_vec(),
            rdns: self.rdns[1..].iter().map(|&ends| RdnEnds { text: ends.text - start, ..ends }).collect(),
        })
    }

    /// Whether this DN is `top` or below it.
    #[inline]
    pub fn is_within(&self, top: &Dn) -> bool {
        self.key.starts_with(&top.key)
    }

    /// Puts `rdn`, which may have any number of levels, below this DN.
    pub fn child(&self, rdn: &Dn) -> Result<Dn, DnError> {
        let comma = if self.is_root() || rdn.is_root() { "" } else { "," };
        let text = [&rdn.text, comma, &self.text].concat();
        if text.len() > MAX_DN_BYTES {
            return Err(DnError::TooLong);
        }
        if self.depth() + rdn.depth() > MAX_DN_DEPTH {
            return Err(DnError::TooDeep);
        }
        let (text_shift, key_shift) = ((text.len() - self.text.len()) as u32, self.key.len() as u32);
        let lower = rdn.rdns.iter().map(|&ends| RdnEnds { key: ends.key + key_shift, ..ends });
        let upper = self.rdns.iter().map(|&ends| RdnEnds { text: ends.text + text_shift, ..ends });
        Ok(Dn { text, key: [self.key(), rdn.key()].concat(), rdns: lower.chain(upper).collect() })
    }

    /// The type names and unescaped values of RDN `i`.
    pub fn avas(&self, i: usize) -> Vec<(String, Vec<u8>)> {
        let mut avas = SmallVec::new();
        match split::split(self.rdn_text(i).as_bytes(), None, &mut avas) {
            Ok(()) => avas.iter().map(|ava| (ava.name().to_owned(), ava.value().to_vec())).collect(),
            Err(_) => Vec::new(),
        }
    }

    fn text_start(&self, i: usize) -> usize {
        i.checked_sub(1).map_or(0, |below| self.rdns[below].text as usize + 1)
    }
}

/// Escapes a value for use after `type=`.
pub fn escape_dn_value(value: &[u8]) -> String {
    let mut text = String::with_capacity(value.len());
    write_escaped(value, &mut text);
    text
}

fn write_escaped(value: &[u8], text: &mut String) {
    let write_hex = |text: &mut String, byte: u8| write!(text, "\\{byte:02X}").unwrap_or_default();
    let mut at = 0;
    for chunk in value.utf8_chunks() {
        for c in chunk.valid().chars() {
            let at_edge = (at == 0 && (c == ' ' || c == '#')) || (at + 1 == value.len() && c == ' ');
            if c.is_ascii_control() {
                write_hex(text, c as u8);
            } else if at_edge || matches!(c, '"' | '+' | ',' | ';' | '<' | '>' | '\\') {
                text.extend(['\\', c]);
            } else {
                text.push(c);
            }
            at += c.len_utf8();
        }
        chunk.invalid().iter().for_each(|&byte| write_hex(text, byte));
        at += chunk.invalid().len();
    }
}

/// Appends the key alone, which needs no allocation for an ordinary DN.
pub(crate) fn append_key(schema: &Schema, text: &[u8], nesting: u8, out: &mut Vec<u8>) -> Result<(), DnError> {
    if nesting > MAX_NESTING {
        return Err(DnError::TooDeep);
    }
    let mut avas = SmallVec::new();
    split::split(text, Some(schema), &mut avas)?;
    out.reserve(text.len() + 1);
    rdns(&avas).rev().try_for_each(|rdn| append_rdn_key(schema, rdn, nesting, out))
}

fn rdns<'a, 't>(avas: &'a [Ava<'t>]) -> impl DoubleEndedIterator<Item = &'a [Ava<'t>]> {
    avas.chunk_by(|_, next| next.continues_rdn)
}

fn append_rdn_key(schema: &Schema, rdn: &[Ava], nesting: u8, out: &mut Vec<u8>) -> Result<(), DnError> {
    if let [ava] = rdn {
        append_ava_key(schema, ava, nesting, out)?;
    } else {
        let mut keys = vec![Vec::new(); rdn.len()];
        rdn.iter().zip(&mut keys).try_for_each(|(ava, key)| append_ava_key(schema, ava, nesting, key))?;
        keys.sort_unstable();
        if keys.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(DnError::Repeated);
        }
        out.extend(keys.join(&b'+'));
    }
    out.push(0);
    Ok(())
}

fn append_ava_key(schema: &Schema, ava: &Ava, nesting: u8, out: &mut Vec<u8>) -> Result<(), DnError> {
    out.extend(ava.name().bytes().map(|byte| byte.to_ascii_lowercase()));
    out.push(b'=');
    let form = ava.kind.map_or(Form::Folded, |kind: &AttributeType| kind.equality.map_or(Form::Octets, Rule::form));
    if form == Form::Folded && ava.is_word {
        out.extend(ava.value().iter().map(u8::to_ascii_lowercase));
        return Ok(());
    }
    let start = out.len();
    form.append(schema, ava.value(), nesting + 1, out)
        .map_err(|cause| DnError::BadValue { attribute: excerpt(ava.name().as_bytes()), cause: Box::new(cause) })?;
    if out[start..].iter().any(|byte| matches!(byte, 0 | b'+' | b'\\')) {
        for byte in out.split_off(start) {
            match byte {
                0 => out.extend_from_slice(b"\\00"),
                b'+' => out.extend_from_slice(b"\\2b"),
                b'\\' => out.extend_from_slice(b"\\5c"),
                _ => out.push(byte),
            }
        }
    }
    Ok(())
}

impl PartialEq for Dn {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Dn {}

impl PartialOrd for Dn {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Dn {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.key.cmp(&other.key)
    }
}

impl Hash for Dn {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

impl fmt::Display for Dn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for Dn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dn({})", self.text)
    }
}

#[cfg(test)]
mod tests;
