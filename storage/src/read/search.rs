//! The entries that a search must test.
//!
//! A [`Search`] holds ids and no snapshot, so it can wait for a slow client, or for the next page, and go on with a
//! later one. It gives no entry twice, and misses none that stayed unchanged.

use std::rc::Rc;

use roaring::RoaringBitmap;
use roaring::bitmap::IntoIter;
use schema::{Dn, Filter};

use super::{Entry, Snapshot};
use crate::Result;
use crate::keys::{Id, Mark};
use crate::layer::{Seeker, Table};
use crate::record::row::Row;
use crate::tree::{Group, Nodes, Path, SUFFIX};

/// With no more candidates than this, checking each one's ancestors is cheaper than listing the scope.
const FEW: u64 = 256;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Scope {
    Base,
    One,
    Subtree,
    Children,
}

pub struct Search {
    /// Empty once the scope has been dropped.
    base: Group,
    scope: Scope,
    /// These come first, in this order.
    ordered: std::vec::IntoIter<Id>,
    rest: IntoIter,
}

impl Search {
    /// At most this many entries are left.
    pub fn remaining(&self) -> usize {
        self.ordered.len() + self.rest.len()
    }

    /// Goes on with just these [ids](Entry::id), in this order: how a sorted search returns its entries.
    pub fn reorder(&mut self, ids: Vec<u32>) {
        (self.ordered, self.rest) = (ids.into_iter(), RoaringBitmap::new().into_iter());
    }

    /// Lets [`Search::reorder`] name entries anywhere, such as those that aliases led to.
    pub fn drop_scope(&mut self) {
        self.base.clear();
    }

    /// Hands the next candidates, if any are left, to a search of their own.
    pub(crate) fn split_off_next(&mut self, count: usize) -> Option<Self> {
        let ids: Vec<Id> = self.ordered.by_ref().chain(&mut self.rest).take(count).collect();
        let (base, rest) = (self.base.clone(), RoaringBitmap::new().into_iter());
        (!ids.is_empty()).then(|| Self { base, ordered: ids.into_iter(), rest, scope: self.scope })
    }

    fn reaches(&self, id: Id, path: &Path) -> bool {
        let below = || path.ids.iter().any(|id| self.base.contains(id));
        match self.scope {
            _ if self.base.is_empty() => true,
            Scope::Base => self.base.contains(&id),
            Scope::One => path.ids.first().is_some_and(|parent| self.base.contains(parent)),
            Scope::Subtree => below() || self.base.contains(&id),
            Scope::Children => below(),
        }
    }
}

impl Snapshot<'_> {
    pub fn search(&self, base_dn: &Dn, scope: Scope, filter: &Filter) -> Result<Search> {
        let mut base = self.group_at(base_dn)?;
        let mut ordered = Vec::new();
        let everywhere = matches!(scope, Scope::Subtree | Scope::Children) && *base_dn == self.settings().suffix;
        let ids =
            match if scope == Scope::Base { Some(base.iter().copied().collect()) } else { self.candidates(filter)? } {
                Some(ids) if scope == Scope::Base => ids,
                Some(mut ids) => {
                    // Glue is in no index.
                    if self.is_occupied(Table::Marked, Mark::Glue.key()[..].into())? {
                        ids |= self.marked(Mark::Glue)?;
                    }
                    if ids.len() > FEW && !everywhere { ids & self.in_scope(&base, scope)?.1 } else { ids }
                }
                None => {
                    // A listing of a whole subtree has parents first, so that it can be loaded elsewhere as it is.
                    let (inner, mut all) = self.in_scope(&base, scope)?;
                    all -= RoaringBitmap::from_iter(&inner);
                    ordered = inner;
                    all
                }
            };
        if *base_dn == self.settings().suffix && !base.contains(&SUFFIX) {
            base.push(SUFFIX);
        }
        Ok(Search { base, scope, ordered: ordered.into_iter(), rest: ids.into_iter() })
    }

    /// The records in the scope that have children, parents first, and then all of them.
    fn in_scope(&self, base: &[Id], scope: Scope) -> Result<(Vec<Id>, RoaringBitmap)> {
        if scope == Scope::One {
            return Ok((Vec::new(), self.children(base)?));
        }
        let (mut inner, mut all) = self.descendants(base)?;
        if scope == Scope::Subtree {
            inner.splice(0..0, base.iter().copied());
            all.extend(base);
        }
        Ok((inner, all))
    }

    /// Goes on with a search in this snapshot.
    pub fn walk<'s>(&'s self, search: &'s mut Search) -> Walk<'s> {
        Walk {
            snapshot: self,
            search,
            nodes: self.nodes(),
            records: Seeker::new(&self.rows, Table::Records),
            parent: None,
        }
    }
}

pub struct Walk<'s> {
    snapshot: &'s Snapshot<'s>,
    search: &'s mut Search,
    nodes: Nodes<'s>,
    records: Seeker<'s>,
    parent: Option<(Id, Option<Rc<Path>>)>,
}

impl<'s> Walk<'s> {
    /// The next entry in the scope that may match. The caller tests the filter.
    pub fn next_entry(&mut self) -> Result<Option<Entry<'s>>> {
        while let Some(id) = self.search.ordered.next().or_else(|| self.search.rest.next()) {
            let (node, rdn) = self.nodes.get(id)?;
            if !node.role.is_shown() {
                continue;
            }
            if self.parent.as_ref().is_none_or(|&(above, _)| above != node.above) {
                self.parent = Some((node.above, self.snapshot.path(node.above)?));
            }
            if let Some((_, Some(path))) = &self.parent
                && self.search.reaches(id, path)
            {
                let row = self.records.get(id)?.cloned().map(Row::new).transpose()?;
                return self.snapshot.entry(id, node, rdn, path.clone(), row).map(Some);
            }
        }
        Ok(None)
    }
}
