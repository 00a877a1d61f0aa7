//! An entry as a set of facts, each stamped with the CSN of the write that made it.
//!
//! A change is a record too, holding only some facts. [`Record::merge`] is commutative, associative and idempotent,
//! needs neither cookie nor schema, and never refuses.

mod merge;
mod value;
mod values;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;
pub use value::{Bytes, KeyKind, Name, ValueKey, bounded, ordered_part};
pub use values::Values;

use crate::{Cookie, Csn};

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Record {
    pub head: Head,
    pub attributes: BTreeMap<Name, Attribute>,
}

/// The facts about the entry as a whole.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Head {
    pub created: Option<Fact<Author>>,
    /// The latest client write after the creation.
    pub touched: Option<Fact<Author>>,
    pub rdn: Option<Fact<Rdn>>,
    pub parent: Option<Fact<Parent>>,
    /// When the entry took its DN. The oldest claim holds a contested DN.
    pub claim: Option<Fact<()>>,
    pub life: Option<Fact<Life>>,
    /// Holds a CSN no lower than the delete's, and voids the attribute facts that are older.
    pub purged: Option<Fact<Csn>>,
    /// The facts whose conflicts an admin has dismissed.
    pub settled: Option<Fact<Cookie>>,
}

/// Field order is merge order: the highest CSN stands and, between equal CSNs, the greater value.
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Fact<T> {
    pub csn: Csn,
    pub value: T,
}

/// Who made a write, and when by the wall clock of the node that took it.
#[derive(Clone, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Author {
    pub dn: Bytes,
    pub unix_seconds: i64,
}

/// Normalized where the write was made, so that a node needs no schema to place the entry.
#[derive(Clone, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Rdn {
    pub text: Bytes,
    pub key: Bytes,
    /// Always shown, whatever a concurrent write did to these attributes.
    pub values: Vec<RdnValue>,
}

#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct RdnValue {
    pub name: Name,
    pub key: ValueKey,
    pub value: Bytes,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Parent {
    /// This is the suffix entry.
    None,
    /// A constant, so that the suffix's children never wait for one particular suffix entry.
    Suffix,
    Entry(Uuid),
}

#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Life {
    Undeleted,
    /// `seen` is the record's highest CSN per server as the deleter saw it; anything above was concurrent.
    Deleted {
        seen: Cookie,
        by: Author,
    },
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Attribute {
    /// From a replace, or a delete of the whole attribute. Voids the strictly older values.
    pub cleared: Option<Csn>,
    pub values: Values,
}

impl<T> Fact<T> {
    /// A fact, as the fields of [`Head`] hold one.
    pub fn some(csn: Csn, value: T) -> Option<Self> {
        Some(Self { csn, value })
    }
}

impl Record {
    pub fn is_empty(&self) -> bool {
        self.attributes.is_empty() && self.head.csns().next().is_none()
    }

    /// The CSN of each fact, with repeats.
    pub fn csns(&self) -> impl Iterator<Item = Csn> + '_ {
        self.head.csns().chain(self.attributes.values().flat_map(Attribute::csns))
    }

    /// The CSNs of what clients wrote to the attributes. A binding is the server's doing, and does not count.
    pub fn attribute_writes(&self) -> impl Iterator<Item = Csn> + '_ {
        self.attributes.values().flat_map(|attribute| {
            let written = attribute.values.iter().filter(|(key, _)| !matches!(key.kind(), KeyKind::Binding(_)));
            attribute.cleared.into_iter().chain(written.map(|(_, fact)| fact.csn))
        })
    }

    /// Keeps only the facts whose CSN passes `keep`.
    pub fn retain(&mut self, keep: impl Fn(Csn) -> bool) {
        let head = &mut self.head;
        head.created.take_if(|fact| !keep(fact.csn));
        head.touched.take_if(|fact| !keep(fact.csn));
        head.rdn.take_if(|fact| !keep(fact.csn));
        head.parent.take_if(|fact| !keep(fact.csn));
        head.claim.take_if(|fact| !keep(fact.csn));
        head.life.take_if(|fact| !keep(fact.csn));
        head.purged.take_if(|fact| !keep(fact.csn));
        head.settled.take_if(|fact| !keep(fact.csn));
        self.attributes.retain(|_, attribute| attribute.retain(&keep));
    }

    /// Roughly the bytes that it takes on a link.
    pub fn weight(&self) -> usize {
        let values = self.attributes.values().flat_map(|attribute| attribute.values.iter());
        128 + values
            .map(|(key, fact)| 32 + key.len() + fact.value.as_ref().map_or(0, |value| value.len()))
            .sum::<usize>()
    }
}

impl Head {
    /// Whether enough has arrived to give the record a place. Until then it is held back.
    pub fn is_created(&self) -> bool {
        self.created.is_some() && self.rdn.is_some() && self.parent.is_some()
    }

    pub fn is_live(&self) -> bool {
        self.is_created() && self.deletion().is_none()
    }

    /// The delete that stands, if one does.
    pub fn deletion(&self) -> Option<(Csn, &Cookie, &Author)> {
        match &self.life {
            Some(Fact { csn, value: Life::Deleted { seen, by } }) => Some((*csn, seen, by)),
            _ => None,
        }
    }

    /// The lowest rank holds a contested DN: the oldest claim, and imported entries, which have none, last.
    pub fn rank(&self, uuid: Uuid) -> impl Ord + use<> {
        let claim = self.claim.as_ref().map(|fact| fact.csn);
        (claim.is_none(), claim, uuid)
    }

    pub fn csns(&self) -> impl Iterator<Item = Csn> + use<> {
        fn of<T>(fact: &Option<Fact<T>>) -> Option<Csn> {
            fact.as_ref().map(|fact| fact.csn)
        }
        let Self { created, touched, rdn, parent, claim, life, purged, settled } = self;
        [of(created), of(touched), of(rdn), of(parent), of(claim), of(life), of(purged), of(settled)]
            .into_iter()
            .flatten()
    }
}

impl Attribute {
    pub fn csns(&self) -> impl Iterator<Item = Csn> + '_ {
        self.cleared.into_iter().chain(self.values.iter().map(|(_, fact)| fact.csn))
    }

    /// The entry that the value with this key follows: a link's target, or a bound literal's.
    pub fn target(&self, key: &ValueKey) -> Option<Uuid> {
        match key.kind() {
            KeyKind::Link(target) => Some(target),
            KeyKind::Literal(_) => Uuid::from_slice(self.values.get(&key.binding())?.value.as_ref()?).ok(),
            KeyKind::Plain(_) | KeyKind::Binding(_) => None,
        }
    }

    /// The values that are shown as they were written, each with its bounded normalized form.
    pub fn texts(&self) -> impl Iterator<Item = (&[u8], &Bytes)> + Clone {
        self.values.present().filter_map(|(key, value)| match key.kind() {
            KeyKind::Plain(form) => Some((form, value)),
            KeyKind::Literal(form) if self.target(key).is_none() => Some((form, value)),
            _ => None,
        })
    }

    /// The values that follow an entry, each with that entry.
    pub fn links(&self) -> impl Iterator<Item = (&ValueKey, Uuid)> {
        self.values.present().filter_map(|(key, _)| Some((key, self.target(key)?)))
    }

    /// Returns whether any fact is left.
    fn retain(&mut self, keep: impl Fn(Csn) -> bool) -> bool {
        self.cleared.take_if(|csn| !keep(*csn));
        self.values.retain(|_, fact| keep(fact.csn));
        self.cleared.is_some() || !self.values.is_empty()
    }
}
