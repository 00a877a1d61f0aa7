//! What clients ask for.
//!
//! An [`Op`] names entries by one letter, so that it still means something after renames, or once shrinking has taken
//! events away. It becomes a [`Request`] with whole DNs at the node that takes it.

use std::fmt;

use replication::{Record, Uuid};
use storage::upkeep::Resolution;
use storage::{Attribute, Modification, Operation, Options, Snapshot, Transaction};

use super::facts::records;
use super::listing::names;
use super::node::{SUFFIX, description, dn};

/// Stands for the suffix where an entry's letter is expected.
pub const TOP: char = '.';
const BIN_SECONDS: u64 = 30 * 86_400;

#[derive(Clone, Debug)]
pub enum Op {
    AddSuffix,
    /// With members it is a `groupOfNames`, which must not be left empty.
    Add {
        name: char,
        under: char,
        members: Vec<Value>,
    },
    Delete(char),
    DeleteSubtree(char),
    Rename {
        name: char,
        to: char,
        under: Option<char>,
        keep_old: bool,
    },
    Move(char, char),
    Modify(char, Vec<Edit>),
    /// Adds enough values for the attribute to be stored, and sent, as a large one.
    Inflate(char),
    /// Under its old name, or under a new one.
    Undelete(char, Option<char>),
    Purge(char),
    Resolve(char, Settlement),
    /// The recycle bin's time passes.
    AgeBin,
}

#[derive(Clone, Copy, Debug)]
pub enum Settlement {
    Dismiss,
    Merge,
    Rename(char),
}

#[derive(Clone, Debug)]
pub enum Edit {
    Add(Attr, Vec<Value>),
    Delete(Attr, Vec<Value>),
    Replace(Attr, Vec<Value>),
    Increment,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Attr {
    Cn,
    Description,
    DisplayName,
    Password,
    Counter,
    Member,
}

#[derive(Clone, Copy, Debug)]
pub enum Value {
    Text(char),
    /// The DN that this entry has now.
    Entry(char),
    /// The DN that the first entry would have below the second, which is how literals arise.
    Below(char, char),
}

pub(super) enum Request {
    Add { dn: String, values: Vec<(&'static str, Vec<String>)> },
    Delete { dn: String, subtree: bool },
    Rename { dn: String, to: String, keep_old: bool },
    Modify { dn: String, steps: Vec<(Operation, Attr, Vec<String>)> },
    Undelete(Uuid, Option<char>),
    Purge(Uuid),
    Resolve(String, Uuid, Settlement),
    AgeBin,
}

impl Attr {
    pub(super) const ALL: [Self; 6] =
        [Self::Cn, Self::Description, Self::DisplayName, Self::Password, Self::Counter, Self::Member];

    pub(super) fn name(self) -> &'static str {
        ["cn", "description", "displayName", "userPassword", "uidNumber", "member"][self as usize]
    }
}

impl Op {
    pub(super) fn request(&self, snapshot: &Snapshot<'_>) -> storage::Result<Request> {
        let shown = names(snapshot)?;
        let entries = &shown[..shown.len().saturating_sub(1)];
        let named = |name: char| entries.iter().find(|dn| dn[3..].starts_with(name));
        let or_absent = |name: char, found: Option<&String>| match found {
            _ if name == TOP => SUFFIX.to_owned(),
            Some(dn) => dn.clone(),
            None => format!("cn={name},{SUFFIX}"),
        };
        // Another entry stands in for one that is gone, since a refused write tests little.
        let at = |name: char| or_absent(name, named(name).or(entries.get(name as usize % entries.len().max(1))));
        let below = |name: char, under: char| format!("cn={name},{}", at(under));
        let text = |value: &Value| match *value {
            Value::Text(letter) => letter.to_string(),
            Value::Entry(name) => or_absent(name, named(name)),
            Value::Below(name, under) => below(name, under),
        };
        let texts = |values: &[Value]| values.iter().map(text).collect::<Vec<_>>();
        let step = |edit: &Edit| match edit {
            Edit::Add(attr, values) => (Operation::Add, *attr, texts(values)),
            Edit::Delete(attr, values) => (Operation::Delete, *attr, texts(values)),
            Edit::Replace(attr, values) => (Operation::Replace, *attr, texts(values)),
            Edit::Increment => (Operation::Increment, Attr::Counter, vec!["1".into()]),
        };
        let classes = |class: &str| ("objectClass", vec![class.into(), "extensibleObject".into()]);
        Ok(match self {
            Self::AddSuffix => Request::Add { dn: SUFFIX.into(), values: vec![classes("organization")] },
            Self::Add { name, under, members } => {
                let values = match members.is_empty() {
                    true => vec![classes("organizationalRole"), (Attr::Description.name(), vec!["1".into()])],
                    false => vec![classes("groupOfNames"), (Attr::Member.name(), texts(members))],
                };
                Request::Add { dn: below(*name, *under), values }
            }
            Self::Delete(name) => Request::Delete { dn: at(*name), subtree: false },
            Self::DeleteSubtree(name) => Request::Delete { dn: at(*name), subtree: true },
            &Self::Rename { name, to, under, keep_old } => {
                let dn = at(name);
                let to = under.map_or_else(|| format!("cn={to},{}", parent(&dn)), |under| below(to, under));
                Request::Rename { dn, to, keep_old }
            }
            &Self::Move(name, under) => Request::Rename { dn: at(name), to: below(name, under), keep_old: false },
            Self::Modify(name, edits) => Request::Modify { dn: at(*name), steps: edits.iter().map(step).collect() },
            Self::Inflate(name) => {
                let values = (0..70).map(|number| format!("{number:050}")).collect();
                Request::Modify { dn: at(*name), steps: vec![(Operation::Add, Attr::Description, values)] }
            }
            &Self::Undelete(name, to) => Request::Undelete(binned(snapshot, name)?, to),
            &Self::Purge(name) => Request::Purge(binned(snapshot, name)?),
            &Self::Resolve(name, how) => {
                // Conflicts are few, so take any one if this entry has none.
                let conflicts = snapshot.conflicts()?;
                let named = conflicts.iter().find(|conflict| conflict.dn.starts_with(&format!("cn={name}")));
                match named.or(conflicts.first()) {
                    Some(conflict) => Request::Resolve(conflict.dn.clone(), conflict.uuid, how),
                    None => Request::Resolve(at(name), binned(snapshot, name)?, how),
                }
            }
            Self::AgeBin => Request::AgeBin,
        })
    }
}

/// If possible a record in the recycle bin, and of those one with this letter.
fn binned(snapshot: &Snapshot<'_>, name: char) -> storage::Result<Uuid> {
    let rank = |(uuid, record): (Uuid, Record)| {
        let named = record.head.rdn.as_ref().is_some_and(|rdn| rdn.value.text.last() == Some(&(name as u8)));
        (record.head.deletion().is_some(), !record.attributes.is_empty(), named, uuid)
    };
    Ok(records(snapshot)?.into_iter().map(rank).max().map_or(Uuid::nil(), |best| best.3))
}

pub(super) fn parent(dn: &str) -> &str {
    dn.split_once(',').map_or("", |(_, parent)| parent)
}

impl Request {
    pub(super) fn run(&self, txn: &Transaction<'_>, uuid: Uuid) -> storage::Result<()> {
        let options = Options { by: "cn=admin", ..Options::default() };
        let attribute = |name: &str, values: &[String]| Attribute {
            description: description(name),
            values: values.iter().map(|value| value.as_str().into()).collect(),
        };
        let rdn = |name: char| dn(&format!("cn={name}"));
        match self {
            Self::Add { dn: at, values } => {
                txn.add(&dn(at), values.iter().map(|(name, values)| attribute(name, values)).collect(), uuid, options)
            }
            Self::Delete { dn: at, subtree: false } => txn.delete(&dn(at), options),
            Self::Delete { dn: at, subtree: true } => txn.delete_subtree(&dn(at), options),
            Self::Rename { dn: at, to, keep_old } => txn.rename(&dn(at), &dn(to), !keep_old, options),
            Self::Modify { dn: at, steps } => {
                let modification = |(operation, attr, values): &(Operation, Attr, Vec<String>)| Modification {
                    operation: *operation,
                    attribute: attribute(attr.name(), values),
                };
                txn.modify(&dn(at), steps.iter().map(modification).collect(), options)
            }
            Self::Undelete(uuid, to) => txn.undelete(*uuid, to.map(rdn).as_ref(), options),
            Self::Purge(uuid) => txn.purge(*uuid),
            Self::Resolve(_, uuid, Settlement::Dismiss) => txn.resolve(*uuid, Resolution::Dismiss, options),
            Self::Resolve(_, uuid, Settlement::Merge) => txn.resolve(*uuid, Resolution::Merge, options),
            Self::Resolve(_, uuid, Settlement::Rename(to)) => txn.resolve(*uuid, Resolution::Rename(rdn(*to)), options),
            Self::AgeBin => txn.age_bin(BIN_SECONDS, BIN_SECONDS).map(drop),
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Add { dn, values } => match values.iter().find(|(name, _)| *name == Attr::Member.name()) {
                Some((_, members)) => write!(f, "adds the group {dn} with {}", members.join(" and ")),
                None => write!(f, "adds {dn}"),
            },
            Self::Delete { dn, subtree } => {
                write!(f, "deletes {dn}{}", if *subtree { " and all below it" } else { "" })
            }
            Self::Rename { dn, to, keep_old } => {
                write!(f, "renames {dn} to {to}{}", if *keep_old { ", keeping the old value" } else { "" })
            }
            Self::Modify { dn, steps } => {
                write!(f, "modifies {dn}")?;
                steps.iter().try_for_each(|(operation, attr, values)| {
                    let values = if values.len() > 3 { format!("{} values", values.len()) } else { values.join(" ") };
                    write!(f, " ({} {}: {values})", format!("{operation:?}").to_lowercase(), attr.name())
                })
            }
            Self::Undelete(uuid, None) => write!(f, "undeletes entry {uuid}"),
            Self::Undelete(uuid, Some(to)) => write!(f, "undeletes entry {uuid} as cn={to}"),
            Self::Purge(uuid) => write!(f, "purges entry {uuid}"),
            Self::Resolve(dn, uuid, how) => write!(f, "resolves the conflict of {dn} ({uuid}) by {how:?}"),
            Self::AgeBin => write!(f, "lets the recycle bin's time run out"),
        }
    }
}
