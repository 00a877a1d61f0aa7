//! One request, and all of its answer that two servers must agree on.

use std::collections::HashSet;

use dirmesh_tests::code::Outcome;
use dirmesh_tests::request::Change;
use dirmesh_tests::{Client, Entry, Scope};
use ldap3::Mod;

#[derive(Debug)]
pub enum Operation {
    Add(Entry),
    Modify { dn: String, changes: Vec<(Change, &'static str, Vec<&'static str>)> },
    Increment { dn: String, name: &'static str, by: &'static str },
    Delete { dn: String },
    Rename { dn: String, rdn: &'static str, delete_old: bool, parent: Option<String> },
    Compare { dn: String, name: &'static str, value: &'static str },
    Search { base: String, scope: Scope, filter: String, attributes: &'static [&'static str] },
}

#[derive(Debug)]
pub struct Answer {
    pub outcome: Outcome,
    pub entries: Vec<Entry>,
}

impl Operation {
    pub fn send(&self, client: &mut Client) -> Answer {
        let outcome = match self {
            Self::Add(entry) => client.add(entry),
            Self::Modify { dn, changes } => {
                let changes: Vec<_> =
                    changes.iter().map(|(change, name, values)| (*change, *name, &values[..])).collect();
                client.modify(dn, &changes)
            }
            Self::Increment { dn, name, by } => {
                client.ldap().modify(dn, vec![Mod::Increment(*name, *by)]).unwrap().into()
            }
            Self::Delete { dn } => client.delete(dn),
            Self::Rename { dn, rdn, delete_old, parent } => {
                client.ldap().modifydn(dn, rdn, *delete_old, parent.as_deref()).unwrap().into()
            }
            Self::Compare { dn, name, value } => client.compare(dn, name, value),
            Self::Search { base, scope, filter, attributes } => {
                let found = client.search(base, *scope, filter, attributes);
                return Answer { outcome: found.outcome, entries: found.entries };
            }
        };
        Answer { outcome, entries: Vec::new() }
    }
}

impl Answer {
    /// Messages are for people, and may differ.
    pub fn difference(&self, slapd: &Self) -> Option<String> {
        let (ours, theirs) = (&self.outcome, &slapd.outcome);
        if ours.code != theirs.code || !ours.matched_dn.eq_ignore_ascii_case(&theirs.matched_dn) {
            return Some(format!("dirmesh: {ours:?}\nslapd:   {theirs:?}"));
        }
        let lines = |answer: &Self| answer.entries.iter().map(|entry| format!("{entry:?}")).collect::<HashSet<_>>();
        let (ours, theirs) = (lines(self), lines(slapd));
        let (only_ours, only_theirs) = (ours.difference(&theirs).min(), theirs.difference(&ours).min());
        (self.entries != slapd.entries).then(|| {
            let show = |line: Option<&String>| line.cloned().unwrap_or_default();
            format!("only dirmesh: {}\nonly slapd:   {}", show(only_ours), show(only_theirs))
        })
    }
}
