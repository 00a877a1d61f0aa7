//! What clients see.

mod cache;
mod derived;
mod entry;
mod groups;
mod matching;
mod screen;
mod search;
mod selection;

use std::cell::{RefCell, RefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cache::Cache;
pub use derived::{Derived, SUBSCHEMA_DN};
pub use entry::Entry;
pub(crate) use entry::{classes, derived_uuid};
pub(crate) use groups::is_membership;
use replication::link::Holding;
use schema::Schema;
pub use screen::Screen;
pub use search::{Scope, Search, Walk};
pub use selection::Selection;

use crate::index::Catalog;
use crate::layer::Reader;
use crate::{Refusal, Result, Settings, Totals};

/// The directory at one moment.
pub struct Snapshot<'a> {
    pub(crate) rows: Reader<'a>,
    pub(crate) catalog: Arc<Catalog>,
    cache: RefCell<Option<Box<Cache>>>,
    whole: &'a AtomicBool,
}

/// Which attributes of one entry a client may read. The rest are neither returned nor matched.
pub trait Readable {
    fn allows(&self, description: &[u8]) -> bool;

    /// Whether it allows every user attribute that is not a [secret](Schema::is_secret), so that they can be copied as
    /// one block. The block holds what was no secret when its row was written.
    fn allows_all_plain(&self) -> bool;

    /// Present if other entries, or their memberships, may be hidden from the client.
    fn screen(&self) -> Option<&dyn Screen> {
        None
    }
}

pub struct Everything;

impl Readable for Everything {
    fn allows(&self, _: &[u8]) -> bool {
        true
    }

    fn allows_all_plain(&self) -> bool {
        true
    }
}

impl<'a> Snapshot<'a> {
    pub(crate) fn new(rows: Reader<'a>, catalog: Arc<Catalog>, whole: &'a AtomicBool) -> Self {
        Self { rows, catalog, cache: RefCell::default(), whole }
    }

    pub fn settings(&self) -> &Settings {
        &self.catalog.settings
    }

    pub fn schema(&self) -> &Schema {
        &self.catalog.settings.schema
    }

    pub fn totals(&self) -> Result<Totals> {
        Totals::read(&self.rows)
    }

    /// Refuses while a first copy is under way: some clients delete their own copy of a user whom they do not find.
    pub fn check_available(&self) -> Result<()> {
        if !self.whole.load(Ordering::Relaxed) {
            match self.totals()?.summary.holding {
                Holding::Empty => {}
                Holding::Copying { .. } => return Err(Refusal::Unavailable.into()),
                Holding::Whole => self.whole.store(true, Ordering::Relaxed),
            }
        }
        Ok(())
    }

    pub(crate) fn forget_cached(&self) {
        self.cache().clear();
    }

    #[inline]
    pub(crate) fn cache(&self) -> RefMut<'_, Cache> {
        RefMut::map(self.cache.borrow_mut(), |cache| {
            &mut **cache.get_or_insert_with(|| Cache::take(self.rows.version()))
        })
    }
}

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        if let Some(cache) = self.cache.get_mut().take() {
            cache.keep(self.rows.version());
        }
    }
}

/// A value that came in two parts, in a buffer that serves for many.
pub(crate) fn join<'b>(buffer: &'b mut Vec<u8>, parts: [&[u8]; 2]) -> &'b [u8] {
    buffer.clear();
    parts.iter().for_each(|part| buffer.extend_from_slice(part));
    buffer
}
