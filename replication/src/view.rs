//! The directory as a pure function of the records: slow, obvious, and the oracle for the store's incremental version.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use crate::{Head, Parent};

/// The normalized RDNs from below the suffix down to an entry. The suffix's own path is empty.
pub type Path = Vec<crate::Bytes>;

#[derive(Debug, Default, Eq, PartialEq)]
pub struct View {
    /// The path of every record that is not held back, deleted ones too.
    pub paths: BTreeMap<Uuid, Path>,
    /// Who holds each path that clients see; `None` for glue.
    pub holders: BTreeMap<Path, Option<Uuid>>,
    /// The records that go directly under the suffix because their move closed a cycle.
    pub displaced: BTreeSet<Uuid>,
}

impl View {
    pub fn of(heads: &BTreeMap<Uuid, Head>) -> Self {
        let created = |uuid: Uuid| heads.get(&uuid).filter(|head| head.is_created());
        let parent = |uuid: Uuid| created(uuid)?.parent.as_ref();
        let mut view = Self::default();

        // Break cycles, over deleted records too: the record with the latest move goes under the suffix.
        for &start in heads.keys() {
            let mut chain = vec![start];
            while let Some(Parent::Entry(next)) = chain.last().and_then(|&last| parent(last)).map(|fact| fact.value) {
                if let Some(at) = chain.iter().position(|&uuid| uuid == next) {
                    view.displaced
                        .extend(chain[at..].iter().max_by_key(|&&uuid| (parent(uuid).map(|fact| fact.csn), uuid)));
                    break;
                }
                chain.push(next);
            }
        }

        // A record whose creation, or an ancestor's, has not arrived gets no path.
        let path = |mut uuid: Uuid| {
            let mut path = Path::new();
            loop {
                let above = parent(uuid)?.value;
                if above != Parent::None {
                    path.insert(0, created(uuid)?.rdn.as_ref()?.value.key.clone());
                }
                match above {
                    Parent::Entry(next) if !view.displaced.contains(&uuid) => uuid = next,
                    _ => return Some(path),
                }
            }
        };
        view.paths = heads.keys().filter_map(|&uuid| Some((uuid, path(uuid)?))).collect();

        // The oldest claim holds a path. Above it, a path that no live record holds is glue.
        let mut live: Vec<_> = view.paths.iter().filter(|(uuid, _)| heads[uuid].is_live()).collect();
        live.sort_by_cached_key(|&(&uuid, _)| heads[&uuid].rank(uuid));
        for (&uuid, path) in live {
            view.holders.entry(path.clone()).or_default().get_or_insert(uuid);
            for depth in 0..path.len() {
                view.holders.entry(path[..depth].to_vec()).or_default();
            }
        }
        view
    }
}
