//! LDAP requests as bytes (RFC 4511 section 4), for when a client library is too polite or too slow.

use crate::ber::{BOOLEAN, ENUMERATED, INTEGER, SEQUENCE, SET, constructed, element, integer, string};
use crate::{Entry, Scope};

/// Wraps one of the operations below.
pub fn message(id: u32, operation: Vec<u8>) -> Vec<u8> {
    constructed(SEQUENCE, &[integer(INTEGER, id), operation])
}

pub fn bind(dn: &str, password: &str) -> Vec<u8> {
    constructed(0x60, &[integer(INTEGER, 3), string(dn), element(0x80, password.as_bytes())])
}

pub fn unbind() -> Vec<u8> {
    element(0x42, &[])
}

pub fn abandon(id: u32) -> Vec<u8> {
    integer(0x50, id)
}

pub fn search(base: &str, scope: Scope, filter: Vec<u8>, attributes: &[&str]) -> Vec<u8> {
    let attributes: Vec<_> = attributes.iter().map(|name| string(name)).collect();
    let (never_dereference, no_limit) = (integer(ENUMERATED, 0), integer(INTEGER, 0));
    let fields = [
        string(base),
        integer(ENUMERATED, scope as u32),
        never_dereference,
        no_limit.clone(),
        no_limit,
        element(BOOLEAN, &[0]),
        filter,
        constructed(SEQUENCE, &attributes),
    ];
    constructed(0x63, &fields)
}

/// A search result entry has the same fields, and so the same length.
pub fn add(entry: &Entry) -> Vec<u8> {
    let attributes: Vec<_> = entry.attributes.iter().map(|(name, values)| attribute(name, values)).collect();
    constructed(0x68, &[string(&entry.dn), constructed(SEQUENCE, &attributes)])
}

pub fn delete(dn: &str) -> Vec<u8> {
    element(0x4a, dn.as_bytes())
}

/// Drops the old RDN's value.
pub fn rename(dn: &str, rdn: &str, new_parent: Option<&str>) -> Vec<u8> {
    let parent = new_parent.map(|parent| element(0x80, parent.as_bytes())).unwrap_or_default();
    constructed(0x6c, &[string(dn), string(rdn), element(BOOLEAN, &[0xff]), parent])
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Add,
    Delete,
    Replace,
}

pub fn modify(dn: &str, change: Change, name: &str, values: &[impl AsRef<str>]) -> Vec<u8> {
    let change = constructed(SEQUENCE, &[integer(ENUMERATED, change as u32), attribute(name, values)]);
    constructed(0x66, &[string(dn), element(SEQUENCE, &change)])
}

fn attribute(name: &str, values: &[impl AsRef<str>]) -> Vec<u8> {
    let values: Vec<_> = values.iter().map(|value| string(value.as_ref())).collect();
    constructed(SEQUENCE, &[string(name), constructed(SET, &values)])
}

pub mod filter {
    use crate::ber::{SEQUENCE, constructed, element, string};

    pub fn and(terms: &[Vec<u8>]) -> Vec<u8> {
        constructed(0xa0, terms)
    }

    pub fn or(terms: &[Vec<u8>]) -> Vec<u8> {
        constructed(0xa1, terms)
    }

    pub fn not(term: Vec<u8>) -> Vec<u8> {
        element(0xa2, &term)
    }

    pub fn equal(name: &str, value: &str) -> Vec<u8> {
        constructed(0xa3, &[string(name), string(value)])
    }

    pub fn at_least(name: &str, value: &str) -> Vec<u8> {
        constructed(0xa5, &[string(name), string(value)])
    }

    pub fn starts_with(name: &str, prefix: &str) -> Vec<u8> {
        constructed(0xa4, &[string(name), element(SEQUENCE, &element(0x80, prefix.as_bytes()))])
    }

    pub fn contains(name: &str, part: &str) -> Vec<u8> {
        constructed(0xa4, &[string(name), element(SEQUENCE, &element(0x81, part.as_bytes()))])
    }

    pub fn everything() -> Vec<u8> {
        element(0x87, b"objectClass")
    }
}
