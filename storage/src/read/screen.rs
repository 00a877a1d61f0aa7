//! What an entry's derived attributes say of other entries, cut down to those that the client may read.

use std::ops::ControlFlow;

use roaring::RoaringBitmap;

use super::{Derived, Entry, Readable, Snapshot, join};
use crate::Result;
use crate::keys::Id;

/// What one client may read of any entry.
pub trait Screen {
    /// Tells clients apart in what a snapshot remembers.
    fn client(&self) -> &str;

    /// Whether this attribute shows, or with none, the entry.
    fn shows(&self, entry: &Entry<'_>, attribute: Option<&[u8]>) -> Result<bool>;
}

/// Whose answer a remembered one is. No DN is a lone `*`.
pub(super) fn mark(screen: Option<&dyn Screen>) -> &[u8] {
    screen.map_or("*", Screen::client).as_bytes()
}

impl Entry<'_> {
    /// [`Entry::visit_derived`], as if hidden groups and children were not there.
    #[inline]
    pub fn visit_readable(
        &self,
        derived: Derived,
        readable: &impl Readable,
        visit: &mut impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let snapshot = self.snapshot;
        match (derived, readable.screen()) {
            (Derived::MemberOf, screen @ Some(_)) if !self.is_glue() => {
                let (groups, mut dn) = (snapshot.groups_of(self, screen)?, Vec::new());
                snapshot.visit_dns(&groups, &mut snapshot.nodes(), |parts| visit(join(&mut dn, parts)))
            }
            (Derived::HasSubordinates, screen @ Some(_)) => {
                for child in snapshot.children(&self.group()?)? {
                    if snapshot.passes(screen, child, None)? {
                        return Ok(visit(b"TRUE"));
                    }
                }
                Ok(visit(b"FALSE"))
            }
            _ => self.visit_derived(derived, visit),
        }
    }
}

impl Snapshot<'_> {
    /// Whether the record, or this attribute of it, gets through the screen.
    pub(super) fn passes(&self, screen: Option<&dyn Screen>, id: Id, attribute: Option<&[u8]>) -> Result<bool> {
        let Some(screen) = screen else { return Ok(true) };
        self.entry_in(&[id])?.map_or(Ok(false), |entry| screen.shows(&entry, attribute))
    }

    /// Those of the records in which this attribute gets through the screen.
    pub(super) fn passing(
        &self,
        screen: Option<&dyn Screen>,
        ids: RoaringBitmap,
        name: &[u8],
    ) -> Result<RoaringBitmap> {
        if screen.is_none() {
            return Ok(ids);
        }
        ids.iter().filter_map(|id| self.passes(screen, id, Some(name)).map(|it| it.then_some(id)).transpose()).collect()
    }
}
