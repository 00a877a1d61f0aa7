//! Records as one flat table, with the design's rules for which fact stands written out again, so that the product's
//! merge is never its own judge.

use std::collections::BTreeMap;
use std::fmt;

use replication::link::Source;
use replication::{Author, Bytes, Cookie, Csn, Head, Life, Name, Parent, Rdn, Record, Uuid, ValueKey};
use storage::Snapshot;

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Statement {
    pub(super) uuid: Uuid,
    pub(super) key: Key,
    /// A purge ranks by the delete that it names, and every other fact by its own CSN.
    rank: Csn,
    pub(super) csn: Csn,
    pub(super) says: Says,
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Key {
    Head(&'static str),
    Cleared(Name),
    Value(Name, ValueKey),
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Says {
    Nothing,
    Author(Author),
    Rdn(Box<Rdn>),
    Parent(Parent),
    Life(Box<Life>),
    Settled(Cookie),
    Value(Option<Bytes>),
}

const PURGED: Key = Key::Head("purge");

/// The highest statement for each key, sorted.
#[derive(Clone, Default, Eq, PartialEq)]
pub(super) struct Facts(Vec<Statement>);

pub(super) fn records(snapshot: &Snapshot<'_>) -> storage::Result<BTreeMap<Uuid, Record>> {
    let uuids = snapshot.uuids_after(None, usize::MAX)?;
    uuids.into_iter().map(|uuid| Ok((uuid, snapshot.facts(uuid, None)?.record))).collect()
}

pub(super) fn statements(uuid: Uuid, record: Record) -> Vec<Statement> {
    let mut all = Vec::with_capacity(12);
    let Head { created, touched, rdn, parent, claim, life, purged, settled } = record.head;
    all.extend(purged.map(|fact| Statement {
        uuid,
        key: PURGED,
        rank: fact.value,
        csn: fact.csn,
        says: Says::Nothing,
    }));
    let mut state = |key, csn, says| all.push(Statement { uuid, key, rank: csn, csn, says });
    let head = [
        ("creation", created.map(|fact| (fact.csn, Says::Author(fact.value)))),
        ("last change", touched.map(|fact| (fact.csn, Says::Author(fact.value)))),
        ("RDN", rdn.map(|fact| (fact.csn, Says::Rdn(fact.value.into())))),
        ("parent", parent.map(|fact| (fact.csn, Says::Parent(fact.value)))),
        ("claim", claim.map(|fact| (fact.csn, Says::Nothing))),
        ("delete or undelete", life.map(|fact| (fact.csn, Says::Life(fact.value.into())))),
        ("resolution", settled.map(|fact| (fact.csn, Says::Settled(fact.value)))),
    ];
    for (name, fact) in head {
        fact.into_iter().for_each(|(csn, says)| state(Key::Head(name), csn, says));
    }
    for (name, attribute) in record.attributes {
        attribute.cleared.into_iter().for_each(|csn| state(Key::Cleared(name.clone()), csn, Says::Nothing));
        for (key, fact) in attribute.values.iter() {
            state(Key::Value(name.clone(), key.clone()), fact.csn, Says::Value(fact.value.clone()));
        }
    }
    all
}

impl Facts {
    pub(super) fn of(snapshot: &Snapshot<'_>) -> storage::Result<Self> {
        Ok(records(snapshot)?.into_iter().flat_map(|(uuid, record)| statements(uuid, record)).collect())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Statement> {
        self.0.iter()
    }

    fn get(&self, uuid: Uuid, key: &Key) -> Option<&Statement> {
        self.0.binary_search_by(|held| (held.uuid, &held.key).cmp(&(uuid, key))).ok().map(|at| &self.0[at])
    }

    /// Whether the statement is here, or has lost to one that is.
    pub(super) fn answers_for(&self, statement: &Statement) -> bool {
        self.get(statement.uuid, &statement.key).is_some_and(|held| held >= statement) || self.voids(statement)
    }

    pub(super) fn beats(&self, statement: &Statement) -> bool {
        self.get(statement.uuid, &statement.key).is_some_and(|held| held > statement) || self.voids(statement)
    }

    pub(super) fn voids(&self, statement: &Statement) -> bool {
        let (Key::Cleared(name) | Key::Value(name, _)) = &statement.key else { return false };
        let newer = |key| self.get(statement.uuid, key).is_some_and(|held| held.rank > statement.csn);
        newer(&PURGED) || newer(&Key::Cleared(name.clone()))
    }
}

impl FromIterator<Statement> for Facts {
    fn from_iter<I: IntoIterator<Item = Statement>>(statements: I) -> Self {
        let mut all = Vec::from_iter(statements);
        all.sort_unstable_by(|a, b| b.cmp(a));
        all.dedup_by(|lower, higher| (lower.uuid, &lower.key) == (higher.uuid, &higher.key));
        all.reverse();
        Self(all)
    }
}

impl Statement {
    pub(super) fn is_delete(&self) -> bool {
        matches!(&self.says, Says::Life(life) if matches!(**life, Life::Deleted { .. }))
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.key, &self.says) {
            (Key::Head(name), _) => write!(f, "the {name}"),
            (Key::Cleared(name), _) => write!(f, "the replacing of {}", name.escape_ascii()),
            (Key::Value(name, _), Says::Value(Some(value))) => write!(f, "the {} {value:?}", name.escape_ascii()),
            (Key::Value(name, _), _) => write!(f, "the removal of a {}", name.escape_ascii()),
        }?;
        write!(f, " of entry {} ({})", self.uuid, self.csn)
    }
}
