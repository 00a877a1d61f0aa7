//! How much one search may take: the limits of the config, as `[[limits.raised]]` lifts them for some accounts.

use std::time::Duration;

use schema::Dn;

use super::Identity;

#[derive(Clone, Copy, Default)]
pub struct SearchLimits {
    /// Entries of one search, or of one page of it.
    pub size: usize,
    /// Entries of all pages.
    pub total: usize,
    /// Entries of the refresh of a sync search.
    pub sync_total: usize,
    /// Of one search, or of one page of it.
    pub time: Duration,
}

pub(super) struct Raise {
    pub accounts: Vec<Dn>,
    /// Places in the rules' list of groups, so that one lookup serves both.
    pub groups: Vec<usize>,
    pub limits: SearchLimits,
}

/// The highest that any table gives the identity.
pub(super) fn highest(raises: &[Raise], identity: &Identity, memberships: &[bool]) -> SearchLimits {
    if identity.is_admin() {
        return SearchLimits { size: usize::MAX, total: usize::MAX, sync_total: usize::MAX, time: Duration::MAX };
    }
    let applies = |raise: &&Raise| {
        identity.user().is_some_and(|user| raise.accounts.contains(user))
            || raise.groups.iter().any(|&at| memberships.get(at) == Some(&true))
    };
    raises.iter().filter(applies).map(|raise| raise.limits).fold(SearchLimits::default(), higher)
}

#[inline]
pub(super) fn higher(one: SearchLimits, other: SearchLimits) -> SearchLimits {
    SearchLimits {
        size: one.size.max(other.size),
        total: one.total.max(other.total),
        sync_total: one.sync_total.max(other.sync_total),
        time: one.time.max(other.time),
    }
}
