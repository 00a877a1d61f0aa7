//! What the conversion needs from the directory's entries: its groups and its password policies.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use schema::{Dn, Schema, ldif};

use super::notes::{Fault, Origin, Result};

pub const MEMBER_ATTRIBUTES: [&str; 2] = ["member", "uniqueMember"];

#[derive(Default)]
pub struct Data {
    pub file: PathBuf,
    pub policies: BTreeMap<Dn, ldif::Entry>,
    /// For each policy that entries name as their own, the first line that does.
    pub own_policies: BTreeMap<Dn, Origin>,
    /// The entries just below the suffix that have children.
    pub branches: BTreeSet<Dn>,
    groups: BTreeMap<Dn, Group>,
}

#[derive(Default)]
struct Group {
    classes: Vec<String>,
    /// By the attribute's place in [`MEMBER_ATTRIBUTES`]. A value with a UID is `None`.
    members: [Vec<Option<Dn>>; 2],
}

impl Data {
    pub fn read(path: &Path, schema: &Schema, suffix: &Dn) -> Result<Self> {
        let unreadable =
            |error| Fault(format!("cannot read {} ({error}); give --data what slapcat writes", path.display()));
        let mut data = Self { file: path.into(), ..Self::default() };
        for entry in ldif::Reader::new(BufReader::new(File::open(path).map_err(unreadable)?)) {
            let entry = entry.map_err(|error| Origin::new(path, error.line).fault(error.cause))?;
            let Some(dn) = schema.parse_dn(&entry.dn).ok().filter(|dn| dn.is_within(suffix)) else { continue };
            data.branches.extend(dn.parent().filter(|parent| parent.depth() == suffix.depth() + 1));
            let mut group = Group::default();
            for value in entry.values() {
                let bare = value.description.split(|&byte| byte == b';').next().unwrap_or_default();
                let name = schema.attribute(bare).map_or("", |kind| &kind.name);
                if let Some(at) = MEMBER_ATTRIBUTES.iter().position(|known| *known == name) {
                    group.members[at].push(schema.parse_dn(value.bytes).ok().filter(|_| !value.bytes.ends_with(b"'B")));
                } else if name == "objectClass" {
                    group.classes.extend(schema.class(value.bytes).map(|class| class.normalized().to_owned()));
                } else if name == "pwdAttribute" {
                    data.policies.insert(dn.clone(), entry.clone());
                } else if let ("pwdPolicySubentry", Ok(policy)) = (name, schema.parse_dn(value.bytes)) {
                    data.own_policies.entry(policy).or_insert_with(|| Origin::new(path, value.line));
                }
            }
            if group.members.iter().any(|members| !members.is_empty()) {
                data.groups.insert(dn, group);
            }
        }
        Ok(data)
    }

    /// The groups among a group's members, whose own members dirmesh counts and slapd does not. It is `None` if
    /// the two could differ in any other way, since dirmesh also takes any class and both attributes.
    pub fn nested_groups(&self, dn: &Dn, class_family: &[String], attribute: usize) -> Option<Vec<Dn>> {
        let Group { classes, members } = self.groups.get(dn)?;
        if !classes.iter().any(|class| class_family.contains(class)) || !members[1 - attribute].is_empty() {
            return None;
        }
        let members: Vec<&Dn> = members[attribute].iter().map(Option::as_ref).collect::<Option<_>>()?;
        Some(members.into_iter().filter(|member| self.groups.contains_key(member)).cloned().collect())
    }
}
