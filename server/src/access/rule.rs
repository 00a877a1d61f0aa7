//! Rules, with their names resolved.

use std::sync::Arc;

use ipnet::IpNet;
use schema::{AttributeType, Dn, Filter, Schema};

pub use crate::config::Right;

pub struct Rules {
    pub(super) list: Vec<Rule>,
    pub(super) schema: Arc<Schema>,
    pub(super) suffix: Dn,
    /// Those that the rules name, each once.
    pub(super) groups: super::group::Groups,
    pub(super) refuses_binds: bool,
    pub(super) raises: Vec<super::raise::Raise>,
}

pub(super) struct Rule {
    /// Absent for a built-in rule.
    pub line: Option<usize>,
    pub who: Vec<Subject>,
    pub unless: Vec<Subject>,
    /// Empty for anywhere.
    pub networks: Vec<IpNet>,
    pub tls: Option<bool>,
    pub place: Place,
    pub filter: Option<Filter>,
    /// As the config spells it.
    pub filter_text: Option<String>,
    pub attributes: Attributes,
    pub denies: bool,
    pub rights: Vec<Right>,
}

pub(super) enum Subject {
    Anyone,
    Anonymous,
    Users,
    Own,
    Dn(Dn),
    Subtree(Dn),
    Parent(Dn),
    /// Its place in [`Rules::groups`].
    Group(usize),
    NamedIn(Arc<AttributeType>),
}

pub(super) enum Place {
    Everywhere,
    Subtree(Dn),
    Entry(Dn),
    /// The entries just below this one.
    Parent(Dn),
}

pub(super) struct Attributes {
    pub wildcard: bool,
    /// With their subtypes.
    pub named: Vec<String>,
    pub except: Vec<String>,
}

/// Some of the rules, by their places in the list.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub(super) struct RuleSet(u128);

impl Rules {
    /// Whether these rules, which all reach one entry, give a right to one of its attributes, or else to the entry.
    pub(super) fn permit(&self, reaching: RuleSet, right: Right, attribute: Option<&[u8]>) -> bool {
        let mut is_allowed = right == Right::Bind;
        for rule in reaching.places().map(|at| &self.list[at]).filter(|rule| self.decides(rule, right, attribute)) {
            if rule.denies {
                return false;
            }
            is_allowed = true;
        }
        is_allowed
    }

    pub(super) fn decides(&self, rule: &Rule, right: Right, attribute: Option<&[u8]>) -> bool {
        let Some(description) = attribute else { return !rule.denies || rule.attributes.is_all() };
        let name = replication::Name::type_of(description);
        let is_in = |names: &[String]| names.iter().any(|listed| listed.as_bytes().eq_ignore_ascii_case(name));
        // Operational attributes hold such things as an account's lock, which a broad rule must not hand out.
        let needs_naming = || {
            self.schema.is_secret(name)
                || right != Right::Read && self.schema.attribute(name).is_some_and(|kind| kind.operational)
        };
        let Attributes { wildcard, named, except } = &rule.attributes;
        !is_in(except) && (is_in(named) || *wildcard && (rule.denies || !needs_naming()))
    }

    pub(super) fn select(&self, wanted: impl Fn(&Rule) -> bool) -> RuleSet {
        self.list.iter().enumerate().filter(|(_, rule)| wanted(rule)).fold(RuleSet(0), |set, (at, _)| set.with(at))
    }
}

pub(super) fn is_child(dn: &Dn, parent: &Dn) -> bool {
    dn.depth() == parent.depth() + 1 && dn.is_within(parent)
}

impl Attributes {
    pub fn is_all(&self) -> bool {
        self.wildcard && self.except.is_empty()
    }

    pub fn names_a_secret(&self, schema: &Schema) -> bool {
        self.named.iter().any(|name| schema.is_secret(name.as_bytes()))
    }
}

impl RuleSet {
    pub const CAPACITY: usize = u128::BITS as usize;

    pub fn with(self, at: usize) -> Self {
        Self(self.0 | 1 << at)
    }

    pub fn has(self, at: usize) -> bool {
        self.0 >> at & 1 == 1
    }

    #[inline]
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    fn places(self) -> impl Iterator<Item = usize> {
        let rest = std::iter::successors(Some(self.0), |bits| Some(bits & bits.wrapping_sub(1)));
        rest.take_while(|&bits| bits != 0).map(|bits| bits.trailing_zeros() as usize)
    }
}
