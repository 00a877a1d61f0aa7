//! What is left to test of one rule, once it is known who the client is and how it is connected.

use std::net::IpAddr;

use schema::Filter;

use super::Identity;
use super::rule::{Place, Rule, Rules, Subject, is_child};

/// How a client is connected.
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct Route {
    /// Absent on a Unix socket.
    pub address: Option<IpAddr>,
    /// TLS, or a Unix socket.
    pub is_private: bool,
}

/// How a rule's `who` and `unless` depend on the entry.
pub(super) struct Standing {
    /// Absent if the client is meant whatever the entry.
    pub who: Option<Tie>,
    pub unless: Tie,
}

/// The ways in which an entry can point at the client.
#[derive(Default)]
pub(super) struct Tie {
    pub is_own: bool,
    pub naming: Vec<Filter>,
}

/// Why a rule does not apply.
#[derive(Clone, Copy)]
pub(super) enum Miss {
    Who,
    Unless,
    Network,
    Tls,
    Place,
    Filter,
}

impl Standing {
    pub fn of(
        rules: &Rules,
        rule: &Rule,
        identity: &Identity,
        route: Route,
        memberships: &[bool],
    ) -> Result<Self, Miss> {
        let user = identity.user();
        let is_meant = |subject: &Subject| match subject {
            Subject::Anyone => true,
            Subject::Anonymous => user.is_none(),
            Subject::Users => user.is_some(),
            Subject::Dn(dn) => user == Some(dn),
            Subject::Subtree(top) => user.is_some_and(|user| user.is_within(top)),
            Subject::Parent(parent) => user.is_some_and(|user| is_child(user, parent)),
            Subject::Group(at) => memberships.get(*at) == Some(&true),
            Subject::Own | Subject::NamedIn(_) => false,
        };
        let tie = |subjects: &[Subject]| {
            let Some(user) = user else { return Tie::default() };
            let naming = subjects.iter().filter_map(|subject| match subject {
                Subject::NamedIn(kind) => {
                    Some(Filter::equal(&rules.schema, kind.name.as_bytes(), user.text().as_bytes()))
                }
                _ => None,
            });
            Tie { is_own: subjects.iter().any(|subject| matches!(subject, Subject::Own)), naming: naming.collect() }
        };
        let who = (!rule.who.iter().any(is_meant)).then(|| tie(&rule.who));
        let is_near = |address: IpAddr| rule.networks.iter().any(|network| network.contains(&address.to_canonical()));
        if who.as_ref().is_some_and(Tie::is_none) {
            Err(Miss::Who)
        } else if rule.unless.iter().any(is_meant) {
            Err(Miss::Unless)
        } else if !rule.networks.is_empty() && !route.address.is_some_and(is_near) {
            Err(Miss::Network)
        } else if rule.tls.is_some_and(|wanted| wanted != route.is_private) {
            Err(Miss::Tls)
        } else {
            Ok(Self { who, unless: tie(&rule.unless) })
        }
    }

    /// Whether `who` means the client whatever the entry.
    pub fn means_client(&self) -> bool {
        self.who.is_none()
    }

    /// Whether `who` or `unless` looks for the client among the entry's values.
    pub fn tests_values(&self) -> bool {
        self.who.iter().chain([&self.unless]).any(|tie| !tie.naming.is_empty())
    }

    /// Whether the rule applies whatever the entry.
    pub fn is_certain(&self, rule: &Rule) -> bool {
        self.who.is_none() && self.unless.is_none() && rule.filter.is_none() && matches!(rule.place, Place::Everywhere)
    }
}

impl Tie {
    fn is_none(&self) -> bool {
        !self.is_own && self.naming.is_empty()
    }
}
