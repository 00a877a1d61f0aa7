//! How much one search may take: the limits of the config, as `[[limits.raised]]` lifts them for some accounts.

use std::time::Duration;

use schema::Dn;

use super::Identity;

/// The entries and the time that one search, or one page of it, may take.
pub type SearchLimits = (usize, Duration);

pub(super) struct Raise {
    pub accounts: Vec<Dn>,
    /// Places in the rules' list of groups, so that one lookup serves both.
    pub groups: Vec<usize>,
    pub limits: SearchLimits,
}

/// The highest that any table gives the identity.
pub(super) fn highest(raises: &[Raise], identity: &Identity, memberships: &[bool]) -> SearchLimits {
    if identity.is_admin() {
        return (usize::MAX, Duration::MAX);
    }
    let applies = |raise: &&Raise| {
        identity.user().is_some_and(|user| raise.accounts.contains(user))
            || raise.groups.iter().any(|&at| memberships.get(at) == Some(&true))
    };
    raises.iter().filter(applies).map(|raise| raise.limits).fold(SearchLimits::default(), higher)
}

#[inline]
pub(super) fn higher(one: SearchLimits, other: SearchLimits) -> SearchLimits {
    (one.0.max(other.0), one.1.max(other.1))
}
