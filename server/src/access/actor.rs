//! An identity with the rules that concern it. The who-part of each rule is settled here, once, so that only what
//! depends on the entry is left to test.

use std::ops::Deref;
use std::sync::Arc;

use replication::Digest;
use storage::{Result, Snapshot, Store};

use super::Identity;
use super::raise::{self, SearchLimits};
use super::rule::{Place, Right, RuleSet, Rules, is_child};
use super::sight::Sight;
use super::standing::{Miss, Route, Standing, Tie};
use super::target::Target;
use crate::config::Limits;

pub struct Actor {
    identity: Arc<Identity>,
    route: Route,
    pub(super) rules: Arc<Rules>,
    /// One for each rule.
    pub(super) standings: Vec<std::result::Result<Standing, Miss>>,
    pub(super) sight: Sight,
    raised: SearchLimits,
    /// Of the directory in which its groups were looked up, if any were.
    digest: Option<Digest>,
}

impl Actor {
    pub fn new(rules: &Arc<Rules>, identity: &Arc<Identity>, route: Route, snapshot: &Snapshot<'_>) -> Result<Self> {
        let (mut memberships, mut digest) = (Vec::new(), None);
        if let Some(user) = identity.user().filter(|_| !rules.groups.is_empty()) {
            memberships = rules.groups.memberships(snapshot, user)?;
            digest = Some(snapshot.totals()?.summary.digest);
        }
        let standings: Vec<_> =
            rules.list.iter().map(|rule| Standing::of(rules, rule, identity, route, &memberships)).collect();
        let sight = Sight::new(rules, &standings, identity.is_admin());
        let raised = raise::highest(&rules.raises, identity, &memberships);
        Ok(Self { identity: identity.clone(), route, raised, rules: rules.clone(), standings, sight, digest })
    }

    /// The actor for one operation. That of the connection's `last` one serves while nothing it rests on has changed.
    pub fn current(
        last: &mut Option<Arc<Self>>,
        rules: &Arc<Rules>,
        identity: &Arc<Identity>,
        route: Route,
        store: &Store,
    ) -> Result<Arc<Self>> {
        if let Some(last) = last
            && Arc::ptr_eq(&last.rules, rules)
            && Arc::ptr_eq(&last.identity, identity)
            && last.route == route
            && (last.digest.is_none() || last.is_fresh(&store.snapshot()?)?)
        {
            return Ok(last.clone());
        }
        Ok(last.insert(Arc::new(Self::new(rules, identity, route, &store.snapshot()?)?)).clone())
    }

    /// The same client, under the rules and with the groups of a later moment.
    pub fn renewed(self: Arc<Self>, rules: &Arc<Rules>, snapshot: &Snapshot<'_>) -> Result<Arc<Self>> {
        if Arc::ptr_eq(&self.rules, rules) && self.is_fresh(snapshot)? {
            return Ok(self);
        }
        Self::new(rules, &self.identity, self.route, snapshot).map(Arc::new)
    }

    pub fn search_limits(&self, limits: &Limits) -> SearchLimits {
        let general = SearchLimits {
            size: limits.search_size,
            total: limits.search_total,
            sync_total: limits.sync_total,
            time: limits.search_time,
        };
        raise::higher(self.raised, general)
    }

    fn is_fresh(&self, snapshot: &Snapshot<'_>) -> Result<bool> {
        self.digest.map_or(Ok(true), |digest| Ok(snapshot.totals()?.summary.digest == digest))
    }

    /// The rules about this right that apply to the client and the target.
    pub(super) fn reaching(&self, right: Right, target: &Target<'_>) -> Result<RuleSet> {
        let mut set = RuleSet::default();
        for (at, _) in self.rules.list.iter().enumerate().filter(|(_, rule)| rule.rights.contains(&right)) {
            if self.miss(at, target)?.is_none() {
                set = set.with(at);
            }
        }
        Ok(set)
    }

    /// Why a rule does not apply, if it does not. What the target leaves open counts in the client's favour.
    pub(super) fn miss(&self, at: usize, target: &Target<'_>) -> Result<Option<Miss>> {
        let (rule, Standing { who, unless }) = match &self.standings[at] {
            Ok(standing) => (&self.rules.list[at], standing),
            Err(miss) => return Ok(Some(*miss)),
        };
        // A DN too deep to be parsed cannot be placed, so it is denied and never allowed.
        let is_placed = match &rule.place {
            Place::Everywhere => true,
            Place::Subtree(top) => target.dn().map_or(rule.denies, |dn| dn.is_within(top)),
            Place::Parent(parent) => target.dn().map_or(rule.denies, |dn| is_child(dn, parent)),
            Place::Entry(entry) => target.dn() == Some(entry),
        };
        let holds = |filter, if_open| target.matches(&self.rules.schema, filter).map(|it| it.unwrap_or(if_open));
        let is_tied = |tie: &Tie, if_open| -> Result<bool> {
            let mut is_tied = tie.is_own && target.dn() == self.identity.user();
            for filter in &tie.naming {
                is_tied = is_tied || target.matches(&self.rules.schema, filter)?.unwrap_or(if_open);
            }
            Ok(is_tied)
        };
        Ok(if !is_placed {
            Some(Miss::Place)
        } else if !who.as_ref().map_or(Ok(true), |tie| is_tied(tie, !rule.denies))? {
            Some(Miss::Who)
        } else if is_tied(unless, rule.denies)? {
            Some(Miss::Unless)
        } else if !rule.filter.as_ref().map_or(Ok(true), |filter| holds(filter, !rule.denies))? {
            Some(Miss::Filter)
        } else {
            None
        })
    }
}

impl Deref for Actor {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.identity
    }
}
