//! The entries that a search finds, each once, across as many snapshots as it takes.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use schema::{Dn, Filter};
use storage::{Entry, Scope, Search, Snapshot};

use crate::access::{Actor, View};
use crate::operation::controls::Controls;
use crate::operation::{Result, aliases, filter, referrals};
use crate::protocol::{self, Deref};

/// With more terms than this, a plan or a few candidates can take longer than a slice.
pub(super) const MANY_TERMS: usize = 64;

pub(super) struct Matches {
    pub identity: Arc<Actor>,
    pub filter: Filter,
    search: Search,
    /// Present only in a directory that has referrals or aliases.
    detours: Option<Box<Detours>>,
}

struct Detours {
    /// The filter, widened to find the referrals and aliases too.
    candidates: Filter,
    refers: bool,
    follows_aliases: bool,
    /// The scope in which a referral or an alias carries the search on.
    onward: Scope,
    /// The targets of aliases, yet to be searched.
    targets: Vec<Dn>,
    targeted: HashSet<Dn>,
    /// Aliases can lead to an entry more than once.
    seen: HashSet<u32>,
    /// The base, which is never followed here.
    base: u32,
}

/// What became of one candidate.
pub(super) enum Found<'a, 's> {
    Entry(&'a Entry<'s>, View<'a>),
    Reference(&'a Entry<'s>, Vec<String>),
    Nothing,
}

impl Matches {
    /// With `among`, only those entries are tested, in that order.
    pub fn new(
        snapshot: &Snapshot<'_>,
        identity: &Arc<Actor>,
        controls: &Controls,
        request: &protocol::Search,
        base: Dn,
        among: Option<Vec<u32>>,
    ) -> Result<Self> {
        let plan = || Self::plan(snapshot, identity, controls, request, base, among);
        // Planning cannot pause, so another thread serves the other connections meanwhile.
        if request.filter_terms > MANY_TERMS { tokio::task::block_in_place(plan) } else { plan() }
    }

    fn plan(
        snapshot: &Snapshot<'_>,
        identity: &Arc<Actor>,
        controls: &Controls,
        request: &protocol::Search,
        mut base: Dn,
        among: Option<Vec<u32>>,
    ) -> Result<Self> {
        let (schema, identity) = (snapshot.schema(), identity.clone());
        let has_aliases = request.deref != Deref::Never && snapshot.may_have_class(aliases::CLASS)?;
        if has_aliases && request.deref != Deref::InSearching {
            base = aliases::resolve_base(snapshot, &identity, base)?;
        }
        let refers = !controls.manage_referrals && referrals::check_base(snapshot, &identity, &base, request.scope)?;
        identity.check_base(snapshot, &base)?;
        controls.check_assertion(&identity, || snapshot.find(&base))?;

        let scope = match request.scope {
            protocol::Scope::Base => Scope::Base,
            protocol::Scope::OneLevel => Scope::One,
            protocol::Scope::Subtree => Scope::Subtree,
            protocol::Scope::Children => Scope::Children,
        };
        let filter = filter::resolve(schema, &request.filter);
        let follows_aliases = has_aliases && request.deref != Deref::FindingBase;
        let mut detours = None;
        if scope != Scope::Base && (refers || follows_aliases) {
            let classes = [refers.then_some(referrals::CLASS), follows_aliases.then_some(aliases::CLASS)];
            let special = classes.iter().flatten().map(|class| Filter::equal(schema, b"objectClass", class.as_bytes()));
            detours = Some(Box::new(Detours {
                candidates: Filter::Or(special.chain([filter.clone()]).collect()),
                refers,
                follows_aliases,
                onward: if scope == Scope::One { Scope::Base } else { Scope::Subtree },
                targets: Vec::new(),
                targeted: (scope == Scope::Subtree).then(|| base.clone()).into_iter().collect(),
                seen: HashSet::new(),
                base: snapshot.find(&base)?.id(),
            }));
        }
        let candidates = detours.as_ref().map_or(&filter, |detours| &detours.candidates);
        let mut search =
            snapshot.search(&base, scope, if among.is_some() { &Filter::Undefined } else { candidates })?;
        if let Some(ids) = among {
            search.reorder(ids);
        }
        Ok(Self { identity, filter, search, detours })
    }

    /// Shows `visit` each candidate until it breaks, or there are no more.
    #[inline]
    pub fn visit<B>(
        &mut self,
        snapshot: &Snapshot<'_>,
        mut visit: impl FnMut(Found<'_, '_>) -> Result<ControlFlow<B>>,
    ) -> Result<ControlFlow<B>> {
        loop {
            let mut walk = snapshot.walk(&mut self.search);
            while let Some(entry) = walk.next_entry()? {
                let (who, detours) = (&*self.identity, self.detours.as_mut());
                let detour = detours.map(|detours| detours.take(snapshot, who, &entry)).transpose()?;
                let view = who.view(&entry)?;
                let found = match detour.flatten() {
                    Some(found) => found,
                    None if view.shows_entry() && entry.matches(&self.filter, &view)? => Found::Entry(&entry, view),
                    None => Found::Nothing,
                };
                if let stop @ ControlFlow::Break(_) = visit(found)? {
                    return Ok(stop);
                }
            }
            drop(walk);
            let Some(detours) = &mut self.detours else { break };
            let Some(target) = detours.targets.pop() else { break };
            if snapshot.lookup(&target)?.is_some() {
                self.search = snapshot.search(&target, detours.onward, &detours.candidates)?;
            }
            // A long run of targets with no candidates must be able to pause too.
            if let stop @ ControlFlow::Break(_) = visit(Found::Nothing)? {
                return Ok(stop);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Starts again, with just these entries in this order.
    pub fn reorder(&mut self, ids: Vec<u32>) {
        if self.detours.take().is_some_and(|detours| detours.follows_aliases) {
            self.search.drop_scope();
        }
        self.search.reorder(ids);
    }

    /// The candidates that are left may be hidden ones, so a client from whom any are is never told.
    pub fn may_have_more(&self) -> bool {
        self.identity.is_screened()
            || self.search.remaining() > 0
            || self.detours.as_ref().is_some_and(|detours| !detours.targets.is_empty())
    }

    /// Roughly what it holds while it waits.
    pub fn size_bytes(&self) -> usize {
        let ids = self.search.remaining() + self.detours.as_ref().map_or(0, |detours| 2 * detours.seen.len());
        ids * size_of::<u32>()
    }
}

impl Detours {
    /// `None` for an ordinary entry, met for the first time.
    fn take<'a, 's>(
        &mut self,
        snapshot: &Snapshot<'_>,
        who: &Actor,
        entry: &'a Entry<'s>,
    ) -> Result<Option<Found<'a, 's>>> {
        if self.follows_aliases && !self.seen.insert(entry.id()) {
            return Ok(Some(Found::Nothing));
        }
        if self.refers && referrals::is_referral(who, entry)? {
            let query = if self.onward == Scope::Base { "??base" } else { "??sub" };
            let urls = referrals::urls(snapshot, entry, "", query)?;
            return Ok((!urls.is_empty()).then_some(Found::Reference(entry, urls)));
        }
        if self.follows_aliases && entry.id() != self.base && aliases::is_alias(who, entry)? {
            let target = aliases::follow(snapshot, who, entry.clone())?;
            self.targets.extend(target.filter(|target| self.targeted.insert(target.clone())));
            return Ok(Some(Found::Nothing));
        }
        Ok(None)
    }
}
