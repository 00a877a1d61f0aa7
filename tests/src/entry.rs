//! Entries as a client sees them, and the stock ones that tests are made of.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha1::{Digest, Sha1};

use crate::{GROUPS, PEOPLE, SUFFIX};

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Entry {
    pub dn: String,
    pub attributes: Vec<(String, Vec<String>)>,
}

impl Entry {
    pub fn new(dn: impl Into<String>) -> Self {
        Self { dn: dn.into(), attributes: Vec::new() }
    }

    /// Gives the attribute this one value.
    pub fn with(self, name: &str, value: impl Into<String>) -> Self {
        self.with_all(name, [value])
    }

    pub fn with_all(mut self, name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self = self.without(name);
        self.attributes.push((name.to_owned(), values.into_iter().map(Into::into).collect()));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.attributes.retain(|(held, _)| !held.eq_ignore_ascii_case(name));
        self
    }

    /// Sorted, since LDAP gives the order of values no meaning.
    pub fn values(&self, name: &str) -> Vec<&str> {
        let named = self.attributes.iter().filter(|(held, _)| held.eq_ignore_ascii_case(name));
        let mut values: Vec<&str> = named.flat_map(|(_, values)| values).map(String::as_str).collect();
        values.sort_unstable();
        values
    }

    #[track_caller]
    pub fn value(&self, name: &str) -> &str {
        match self.values(name)[..] {
            [value] => value,
            _ => panic!("expected one value of {name} in {self:?}"),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        !self.values(name).is_empty()
    }

    /// Whether every attribute of `expected` is here, with exactly its values.
    pub fn shows(&self, expected: &Entry) -> bool {
        expected.attributes.iter().all(|(name, _)| self.values(name) == expected.values(name))
    }
}

/// The suffix entry, and the two units below it.
pub fn base() -> Vec<Entry> {
    let suffix = Entry::new(SUFFIX).with("objectClass", "domain").with("dc", "example");
    vec![suffix, unit("people", SUFFIX), unit("groups", SUFFIX)]
}

pub fn unit(name: &str, parent: &str) -> Entry {
    Entry::new(format!("ou={name},{parent}")).with("objectClass", "organizationalUnit").with("ou", name)
}

pub fn person_dn(uid: &str) -> String {
    format!("uid={uid},{PEOPLE}")
}

pub fn person(uid: &str) -> Entry {
    person_under(uid, PEOPLE)
}

pub fn person_under(uid: &str, parent: &str) -> Entry {
    Entry::new(format!("uid={uid},{parent}"))
        .with("objectClass", "inetOrgPerson")
        .with("uid", uid)
        .with("cn", format!("Person {uid}"))
        .with("sn", uid)
}

/// People named `prefix0`, `prefix1` and so on.
pub fn people(prefix: &str, count: usize) -> Vec<Entry> {
    (0..count).map(|number| person(&format!("{prefix}{number}"))).collect()
}

pub fn group(name: &str, members: &[&str]) -> Entry {
    Entry::new(format!("cn={name},{GROUPS}"))
        .with("objectClass", "groupOfNames")
        .with("cn", name)
        .with_all("member", members.iter().copied())
}

/// The salt follows from the password, so that seeded data is the same in every run.
pub fn ssha(password: &str) -> String {
    let salt = &Sha1::digest(password)[..8];
    let hash = Sha1::new().chain_update(password).chain_update(salt).finalize();
    format!("{{SSHA}}{}", BASE64_STANDARD.encode([&hash[..], salt].concat()))
}

/// The entries as LDIF (RFC 2849), with no folded lines.
pub fn ldif<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> String {
    let mut text = String::new();
    for entry in entries {
        push_line(&mut text, "dn", &entry.dn);
        for (name, values) in &entry.attributes {
            values.iter().for_each(|value| push_line(&mut text, name, value));
        }
        text.push('\n');
    }
    text
}

fn push_line(text: &mut String, name: &str, value: &str) {
    let printable = value.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    if printable && !value.starts_with([' ', ':', '<']) && !value.ends_with(' ') {
        text.extend([name, ": ", value, "\n"]);
    } else {
        text.extend([name, ":: ", &BASE64_STANDARD.encode(value), "\n"]);
    }
}
