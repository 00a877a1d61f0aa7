//! What an entry's derived attributes say of other entries, cut down to those that the client may read.

use std::ops::ControlFlow;

use replication::Name;
use roaring::RoaringBitmap;
use schema::{AttributeType, Dn, Filter};

use super::groups::{MEMBER_ATTRIBUTES, join};
use super::{Derived, Entry, Everything, Readable, Snapshot};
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

    /// Whether the group has this very class, and `member` itself among the values of this attribute.
    pub fn is_listed_in(&self, member: &Dn, group: &Dn, class: &str, attribute: &AttributeType) -> Result<bool> {
        let (schema, name) = (self.schema(), attribute.name.as_bytes());
        let is_class = |own: &[u8]| schema.class(own).is_some_and(|own| own.name == class);
        match self.lookup(group)?.filter(|group| group.classes().any(is_class)) {
            None => Ok(false),
            Some(group) if self.settings().is_link(name) => {
                Ok(self.groups_showing(&Name::new(name), member.key())?.contains(group.id))
            }
            Some(group) => group.matches(&Filter::equal(schema, name, member.text().as_bytes()), &Everything),
        }
    }

    /// For each group, whether `member` is in it, directly or through other groups. The walk goes upward, so a huge
    /// group costs no more than a small one.
    pub fn is_nested_in<'g>(&self, member: &Dn, groups: impl Iterator<Item = &'g Dn>) -> Result<Vec<bool>> {
        let (mut reached, mut pending) =
            (RoaringBitmap::new(), vec![(self.holder(member.key())?, Some(member.clone()))]);
        while let Some((holder, dn)) = pending.pop() {
            let mut above = RoaringBitmap::new();
            for name in MEMBER_ATTRIBUTES {
                self.add_groups(&Name::new(name), holder, dn.as_ref().map(Dn::key), &mut above)?;
            }
            for id in above - &reached {
                if let Some(group) = self.entry_in(&[id])?.filter(|group| !group.is_glue()) {
                    reached.insert(id);
                    pending.push((Some(id), group.parsed_dn()));
                }
            }
        }
        groups.map(|group| Ok(self.holder(group.key())?.is_some_and(|id| reached.contains(id)))).collect()
    }
}
