//! What an actor's view rests on, for those who keep a client's copy up to date.

use schema::{Filter, Test};
use sha2::{Digest, Sha256};
use storage::Derived;

use super::actor::Actor;
use super::rule::{Attributes, Place, Right, Rule, Subject};
use super::standing::Standing;

impl Actor {
    /// Two actors with the same fingerprint see the same in any directory. It covers the identity, and the rules about
    /// reading that its groups and its connection make apply, but not their places in the file.
    pub fn reading_fingerprint(&self) -> [u8; 32] {
        let mut hash = Sha256::new();
        add(&mut hash, [self.dn()]);
        hash.update([u8::from(self.is_admin())]);
        for (rule, standing) in self.rules.list.iter().zip(&self.standings) {
            if let (Ok(standing), true) = (standing, rule.rights.contains(&Right::Read) && !self.is_admin()) {
                add_rule(&mut hash, rule, standing);
            }
        }
        hash.finalize().into()
    }

    /// Whether a change to a group's values can hide or show it, and so change what its members' `memberOf` shows.
    pub fn groups_may_hide(&self) -> bool {
        self.is_screened() && self.tested().any(|(rule, standing)| rule.filter.is_some() || standing.tests_values())
    }

    /// Whether a change to one entry can change what it may read of any other.
    pub fn sees_nonlocally(&self) -> bool {
        self.tested().any(|(rule, _)| rule.filter.as_ref().is_some_and(is_nonlocal))
    }

    fn tested(&self) -> impl Iterator<Item = (&Rule, &Standing)> {
        self.sight.tested.iter().filter_map(|&at| Some((&self.rules.list[at], self.standings[at].as_ref().ok()?)))
    }
}

/// Whether an entry can begin or cease to match with no change to itself. The parsers have bounded the depth.
pub fn is_nonlocal(filter: &Filter) -> bool {
    match filter {
        Filter::And(parts) | Filter::Or(parts) => parts.iter().any(is_nonlocal),
        Filter::Not(inner) => is_nonlocal(inner),
        Filter::Item(item) => {
            let derived = item.attribute.as_ref().and_then(|attribute| Derived::of(&attribute.kind));
            matches!(item.test, Test::InChain { .. })
                || matches!(derived, Some(Derived::HasSubordinates | Derived::ContextCsn))
        }
        Filter::Undefined => false,
    }
}

/// Every field is named, so that a new one cannot be forgotten. The standing has settled those that are left out.
fn add_rule(hash: &mut Sha256, rule: &Rule, standing: &Standing) {
    let Rule {
        who,
        unless,
        place,
        filter_text,
        attributes,
        denies,
        line: _,
        networks: _,
        tls: _,
        rights: _,
        filter: _,
    } = rule;
    let Attributes { wildcard, named, except } = attributes;
    let (reach, top) = match place {
        Place::Everywhere => (0, None),
        Place::Subtree(dn) => (1, Some(dn)),
        Place::Parent(dn) => (2, Some(dn)),
        Place::Entry(dn) => (3, Some(dn)),
    };
    hash.update([reach, u8::from(*denies), u8::from(*wildcard)]);
    add(hash, top.map(|dn| dn.key()));
    add(hash, filter_text);
    add(hash, named);
    add(hash, except);
    add(hash, who.iter().filter(|_| !standing.means_client()).filter_map(tie_name));
    add(hash, unless.iter().filter_map(tie_name));
}

/// Only for a subject that depends on the entry. No attribute has the empty name.
fn tie_name(subject: &Subject) -> Option<&str> {
    use Subject::{Anonymous, Anyone, Dn, Group, NamedIn, Own, Parent, Subtree, Users};
    match subject {
        Own => Some(""),
        NamedIn(kind) => Some(&kind.name),
        Anyone | Anonymous | Users | Dn(_) | Subtree(_) | Parent(_) | Group(_) => None,
    }
}

/// With lengths and an end mark, so that no two lists run together alike.
fn add(hash: &mut Sha256, list: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    for item in list {
        hash.update((item.as_ref().len() as u64).to_be_bytes());
        hash.update(item);
    }
    hash.update(u64::MAX.to_be_bytes());
}
