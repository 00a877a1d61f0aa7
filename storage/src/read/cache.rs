//! What each search would otherwise work out again: the top of the tree, and which rare kinds of entry exist.
//!
//! A thread keeps its cache from one snapshot to the next for as long as no write has come between them. It holds no
//! entry and no answer.

use std::cell::Cell;
use std::rc::Rc;

use foldhash::HashMap;
use replication::Bytes;
use roaring::RoaringBitmap;

use super::Snapshot;
use crate::Result;
use crate::keys::Id;
use crate::layer::{Table, Version};
use crate::tree::{Group, Path};

/// A cache that has grown past this many rows ends with its snapshot.
const MAX_KEPT_ROWS: usize = 1024;

thread_local! {
    static KEPT: Cell<Option<(Version, Box<Cache>)>> = const { Cell::new(None) };
}

#[derive(Default)]
pub(crate) struct Cache {
    pub(crate) paths: HashMap<Id, Option<Rc<Path>>>,
    /// The groups at DNs that lookups pass through, by their key in the tree.
    pub(crate) landmarks: HashMap<Bytes, Group>,
    /// Whether a set may have a member.
    occupied: HashMap<(Table, Bytes), bool>,
    /// For one snapshot only, since these can be large.
    pub(super) memberships: HashMap<Bytes, Rc<RoaringBitmap>>,
    pub(super) scratch: Vec<u8>,
}

impl Cache {
    pub(super) fn take(version: Option<Version>) -> Box<Self> {
        match KEPT.take() {
            Some((kept_at, cache)) if Some(kept_at) == version => cache,
            Some((_, mut cache)) => {
                cache.clear();
                cache
            }
            None => Box::default(),
        }
    }

    pub(super) fn keep(mut self: Box<Self>, version: Option<Version>) {
        let rows = self.paths.len() + self.landmarks.len() + self.memberships.len() + self.scratch.capacity() / 64;
        if let Some(version) = version.filter(|_| rows <= MAX_KEPT_ROWS) {
            self.memberships.clear();
            // A thread that is ending has no use for it.
            let _ = KEPT.try_with(|kept| kept.set(Some((version, self))));
        }
    }

    pub(super) fn clear(&mut self) {
        self.paths.clear();
        self.landmarks.clear();
        self.occupied.clear();
        self.memberships.clear();
    }
}

impl Snapshot<'_> {
    /// False only if the set is empty. For the few sets that every search asks about.
    pub(crate) fn is_occupied(&self, table: Table, key: Bytes) -> Result<bool> {
        let key = (table, key);
        if let Some(&occupied) = self.cache().occupied.get(&key) {
            return Ok(occupied);
        }
        let occupied = self.rows.set(table, &key.1)?.estimate() > 0;
        self.cache().occupied.insert(key, occupied);
        Ok(occupied)
    }
}
