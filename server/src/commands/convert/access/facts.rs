//! What a decision can depend on, and which of those facts can be true together.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Deref;

use ipnet::IpNet;
use schema::Dn;

use super::super::notes::Origin;
use super::logic::{Condition, Logic, Variable};

/// Facts of the entry are tested first, since rules choose by entry and then by client.
const FIRST_OF_CLIENT: Variable = 1 << 24;
/// Bounds the depth of a diagram, and so that of the stack.
const MAX_FACTS: usize = 2_000;

#[derive(Clone, Eq, PartialEq)]
pub enum Fact {
    Subtree(Dn),
    Entry(Dn),
    /// The entry is just below this one.
    Parent(Dn),
    Filter(String),
    Bound,
    Client(Dn),
    Own,
    NamedIn(String),
    /// As a rule names it.
    Group(String),
    ClientUnder(Dn),
    ClientParent(Dn),
    Tls,
    Network(IpNet),
    /// Something that slapd tests and dirmesh cannot, in words for the admin. No two are the same fact.
    Unknown(String),
}

/// What an unknown fact is about.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum About {
    Entry,
    Client,
}

pub struct Facts {
    logic: Logic,
    /// Each with the first rule that asks for it.
    list: RefCell<BTreeMap<Variable, (Fact, Origin)>>,
}

impl Facts {
    pub fn new() -> Self {
        Self { logic: Logic::new(), list: RefCell::default() }
    }

    pub fn is_spent(&self) -> bool {
        self.logic.is_spent() || self.list.borrow().len() >= MAX_FACTS
    }

    pub fn of(&self, fact: Fact, origin: &Origin) -> Condition {
        let known = self.list.borrow().iter().find(|(_, (known, _))| *known == fact).map(|(&variable, _)| variable);
        let about =
            if fact.place().is_some() || matches!(fact, Fact::Filter(_)) { About::Entry } else { About::Client };
        self.variable(known.unwrap_or_else(|| self.add(fact, about, origin)))
    }

    pub fn unknown(&self, about: About, origin: &Origin, text: impl Display) -> Condition {
        self.variable(self.add(Fact::Unknown(text.to_string()), about, origin))
    }

    fn add(&self, fact: Fact, about: About, origin: &Origin) -> Variable {
        let mut list = self.list.borrow_mut();
        // The facts of one place are tested side by side, or a diagram would have to carry one until the other.
        let twin = list.iter().rfind(|(_, (other, _))| fact.place().is_some() && fact.place() == other.place());
        let next = 3 * list.len().min(MAX_FACTS) as Variable + if about == About::Entry { 0 } else { FIRST_OF_CLIENT };
        let variable = twin.map_or(next, |(twin, _)| twin + 1);
        list.insert(variable, (fact, origin.clone()));
        variable
    }

    pub fn fact(&self, variable: Variable) -> (Fact, Origin) {
        self.list.borrow()[&variable].clone()
    }

    /// A test for the variables of some facts.
    pub fn those(&self, wanted: fn(&Fact) -> bool) -> impl Fn(Variable) -> bool {
        move |variable| self.list.borrow().get(&variable).is_some_and(|(fact, _)| wanted(fact))
    }

    /// Rules out what cannot be, such as an entry in two subtrees that lie apart.
    pub fn possible(&self) -> Condition {
        let list = self.list.borrow();
        self.all(list.iter().rev().map(|(&variable, (fact, _))| {
            let follows = list.iter().filter_map(|(&other, (then, _))| Some((other, fact.settles(then)?)));
            self.or(self.not(self.variable(variable)), self.of_case(&follows.collect::<Vec<_>>()))
        }))
    }
}

pub fn is_about_client(variable: Variable) -> bool {
    variable >= FIRST_OF_CLIENT
}

impl Deref for Facts {
    type Target = Logic;

    fn deref(&self) -> &Logic {
        &self.logic
    }
}

impl Fact {
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }

    pub fn place(&self) -> Option<&Dn> {
        if let Self::Subtree(dn) | Self::Entry(dn) | Self::Parent(dn) = self { Some(dn) } else { None }
    }

    pub fn names_clients(&self) -> bool {
        matches!(
            self,
            Self::Client(_)
                | Self::Own
                | Self::NamedIn(_)
                | Self::Group(_)
                | Self::ClientUnder(_)
                | Self::ClientParent(_)
        )
    }

    pub fn varies_by_entry(&self) -> bool {
        self.place().is_some() || matches!(self, Self::Filter(_) | Self::Own | Self::NamedIn(_))
    }

    /// The truth of `other` wherever this is true, if it has just one.
    fn settles(&self, other: &Self) -> Option<bool> {
        match (self, other) {
            (Self::Entry(one), Self::Entry(other)) | (Self::Client(one), Self::Client(other)) => Some(one == other),
            (Self::Entry(dn), Self::Subtree(top)) | (Self::Client(dn), Self::ClientUnder(top)) => {
                Some(dn.is_within(top))
            }
            (Self::Subtree(one), Self::Subtree(other)) | (Self::ClientUnder(one), Self::ClientUnder(other)) => {
                (one == other || !other.is_within(one)).then(|| one.is_within(other))
            }
            (Self::Parent(one), Self::Parent(other)) | (Self::ClientParent(one), Self::ClientParent(other)) => {
                Some(one == other)
            }
            (Self::Entry(dn), Self::Parent(parent)) | (Self::Client(dn), Self::ClientParent(parent)) => {
                Some(dn.parent().as_ref() == Some(parent))
            }
            (Self::Parent(parent), Self::Subtree(top)) | (Self::ClientParent(parent), Self::ClientUnder(top)) => {
                (top.parent().as_ref() != Some(parent)).then(|| parent.is_within(top))
            }
            (Self::Parent(parent), Self::Entry(dn)) if parent == dn => Some(false),
            (Self::Network(one), Self::Network(other)) => {
                (one == other || !one.contains(other)).then(|| other.contains(one))
            }
            (_, Self::Bound) => self.names_clients().then_some(true),
            _ => None,
        }
    }
}
