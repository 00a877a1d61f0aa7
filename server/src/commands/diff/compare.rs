//! When two entries are the same.
//!
//! Names count by their matching rules: DNs, attribute descriptions, object classes and values that are DNs. Any other
//! value counts by its bytes, since a client that reads `Ada` from one server and `ADA` from the other sees a difference.

use std::collections::BTreeMap;

use replication::{Bytes, Name};
use schema::Schema;

use crate::client::Entry;
use crate::password;

pub(super) struct Rules {
    schema: Schema,
    included: Vec<Name>,
    ignored: Vec<Name>,
}

pub(super) enum Difference {
    /// Only on the first server.
    Missing(Entry),
    /// Only on the second.
    Extra(Entry),
    Changed {
        first: Entry,
        attributes: Vec<Changed>,
        /// No modify can change a structural class.
        must_add_anew: bool,
    },
}

pub(super) struct Changed {
    pub(super) name: Name,
    pub(super) is_secret: bool,
    pub(super) missing: Vec<Bytes>,
    pub(super) extra: Vec<Bytes>,
}

/// Each value under the form that it is compared by.
type Forms<'a> = BTreeMap<Vec<u8>, &'a Bytes>;

impl Rules {
    pub(super) fn new(schema: Schema, include: &[String], ignore: &[String]) -> Self {
        let names = |given: &[String]| given.iter().map(|name| canonical(&schema, name.trim().as_bytes())).collect();
        Self { included: names(include), ignored: names(ignore), schema }
    }

    /// A DN that cannot be parsed counts by its text, and sorts last.
    pub(super) fn dn_key(&self, dn: &[u8]) -> Vec<u8> {
        self.schema.parse_dn(dn).map_or_else(|_| [&[0xff], dn, &[0]].concat(), |dn| dn.key().to_vec())
    }

    /// Only the attributes that are compared, under their usual names.
    pub(super) fn trimmed(&self, mut entry: Entry) -> Entry {
        entry.attributes.retain_mut(|(written, _)| {
            let name = canonical(&self.schema, written);
            *written = name[..].into();
            let is_in = |list: &[Name]| list.iter().any(|it| *it == name || it.eq_ignore_ascii_case(name.base()));
            // Some servers count `memberOf` or a lock as a user attribute.
            let is_operational = self.schema.attribute(name.base()).is_some_and(|kind| kind.operational);
            !is_in(&self.ignored) && (!is_operational || is_in(&self.included))
        });
        entry
    }

    pub(super) fn compare(&self, first: Entry, second: &Entry, is_leaf: bool) -> Option<Difference> {
        if first.attributes == second.attributes {
            return None;
        }
        let mut sides: BTreeMap<Name, [Forms<'_>; 2]> = BTreeMap::new();
        for (side, entry) in [&first, second].into_iter().enumerate() {
            for (name, values) in &entry.attributes {
                let name = Name::new(name);
                let forms: Vec<_> = values.iter().map(|value| (self.form(&name, value), value)).collect();
                sides.entry(name).or_default()[side].extend(forms);
            }
        }
        let attributes: Vec<_> =
            sides.into_iter().filter_map(|(name, [one, other])| changed(&self.schema, name, &one, &other)).collect();
        let class = |entry: &Entry| {
            self.schema.structural_class(entry.values("objectClass").map(|class| &class[..])).map(|class| &class.name)
        };
        let must_add_anew = is_leaf && class(&first).zip(class(second)).is_some_and(|(one, other)| one != other);
        (!attributes.is_empty()).then_some(Difference::Changed { first, attributes, must_add_anew })
    }

    fn form(&self, name: &Name, value: &[u8]) -> Vec<u8> {
        let mut form = Vec::new();
        match self.schema.attribute(name.base()).filter(|kind| kind.is_dn() || kind.is_object_class()) {
            Some(kind) if self.schema.normalize(kind, value, &mut form).is_ok() => form,
            _ => value.to_vec(),
        }
    }
}

fn changed(schema: &Schema, name: Name, first: &Forms<'_>, second: &Forms<'_>) -> Option<Changed> {
    let only_in = |one: &Forms<'_>, other: &Forms<'_>| -> Vec<Bytes> {
        one.iter().filter(|(form, _)| !other.contains_key(*form)).map(|(_, &value)| value.clone()).collect()
    };
    let (mut missing, mut extra) = (only_in(first, second), only_in(second, first));
    // A password that one server holds in clear is the same as its hash on the other.
    if name.base().eq_ignore_ascii_case(b"userPassword") {
        let is_hash_of = |hash: &Bytes, clear: &Bytes| !password::is_hashed(clear) && password::verify(hash, clear);
        missing.retain(|one| {
            let same = extra.iter().position(|other| is_hash_of(one, other) || is_hash_of(other, one));
            same.map(|at| extra.remove(at)).is_none()
        });
    }
    let is_secret = schema.is_secret(&name);
    (!missing.is_empty() || !extra.is_empty()).then_some(Changed { name, is_secret, missing, extra })
}

fn canonical(schema: &Schema, written: &[u8]) -> Name {
    schema.description(written).map_or_else(|_| Name::new(written), |it| Name::new(it.text().as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differing(first: &[(&str, &str)], second: &[(&str, &str)]) -> Vec<String> {
        let rules = Rules::new(Schema::builtin(), &[], &["telephoneNumber".into()]);
        let entry = |values: &[(&str, &str)]| {
            let attributes = values.iter().map(|&(name, value)| (name.into(), vec![value.into()])).collect();
            rules.trimmed(Entry { dn: "cn=a".into(), attributes })
        };
        let Some(Difference::Changed { attributes, .. }) = rules.compare(entry(first), &entry(second), true) else {
            return Vec::new();
        };
        attributes.iter().map(|changed| changed.name.escape_ascii().to_string()).collect()
    }

    #[test]
    fn names_count_by_their_rules_and_other_values_by_their_bytes() {
        let first = [("commonName", "a"), ("member", "UID=Ada, dc=X"), ("objectclass", "TOP"), ("Badge", "7")];
        let second = [("badge", "7"), ("objectClass", "top"), ("member", "uid=ada,dc=x"), ("2.5.4.3", "a")];
        assert!(differing(&first, &second).is_empty());
        assert_eq!(differing(&[("sn", "Ada")], &[("surname", "ADA")]), ["sn"]);
    }

    #[test]
    fn operational_and_ignored_attributes_are_left_out() {
        assert!(differing(&[("memberOf", "cn=b"), ("telephoneNumber;lang-en", "1")], &[]).is_empty());
    }
}
