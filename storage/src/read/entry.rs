//! One entry, read in place.

use std::cell::OnceCell;
use std::ops::ControlFlow;
use std::rc::Rc;

use replication::{Attribute, Bytes, Fact, Head, Name, Record, Uuid, ValueKey};
use schema::{Description, Dn, Violation};
use xxhash_rust::xxh3::xxh3_128;

use super::{Snapshot, join};
use crate::keys::Id;
use crate::layer::Slice;
use crate::record::ber;
use crate::record::row::{Large, Row, Stored};
use crate::tree::{Group, Node, Path, Role, SUFFIX};
use crate::write::rdn_fact;
use crate::{Derived, Error, Refusal, Result};

#[derive(Clone)]
pub struct Entry<'s> {
    pub(crate) snapshot: &'s Snapshot<'s>,
    pub(crate) id: Id,
    pub(crate) node: Node,
    pub(super) rdn: Bytes,
    /// The parent's.
    pub(super) path: Rc<Path>,
    pub(crate) row: Row<'s>,
    /// Several derived attributes come from it, and are mostly asked for together.
    head: OnceCell<Box<Head>>,
}

impl Snapshot<'_> {
    /// The entry that clients see at `dn`, which may be glue.
    pub fn find(&self, dn: &Dn) -> Result<Entry<'_>> {
        Ok(self.find_in_group(dn)?.0)
    }

    /// The same, with no error for an entry that is missing.
    pub fn lookup(&self, dn: &Dn) -> Result<Option<Entry<'_>>> {
        self.check_available_at(dn)?;
        self.entry_in(&self.descend(dn.key())?.unwrap_or_default())
    }

    /// The entry with this UUID, if clients see it.
    pub fn lookup_uuid(&self, uuid: Uuid) -> Result<Option<Entry<'_>>> {
        Ok(self.entry_in(self.id_of(uuid)?.as_slice())?.filter(|entry| !entry.is_glue()))
    }

    pub(crate) fn find_in_group(&self, dn: &Dn) -> Result<(Entry<'_>, Group)> {
        let group = self.group_at(dn)?;
        Ok((self.entry_in(&group)?.ok_or(Error::Damaged("the tree"))?, group))
    }

    pub(crate) fn group_at(&self, dn: &Dn) -> Result<Group> {
        self.check_available_at(dn)?;
        self.descend(dn.key())?.or_else(|above| {
            let matched = self.entry_in(&above)?.map(|entry| String::from_utf8_lossy(&entry.dn()).into_owned());
            Err(Refusal::NoSuchObject { matched: matched.unwrap_or_default() }.into())
        })
    }

    fn check_available_at(&self, dn: &Dn) -> Result<()> {
        if dn.is_within(&self.settings().suffix) { self.check_available() } else { Ok(()) }
    }

    pub(super) fn entry_in(&self, group: &[Id]) -> Result<Option<Entry<'_>>> {
        let mut nodes = self.nodes();
        for &id in group {
            // The row first, so that it comes from memory while the node is looked up.
            let (row, (node, rdn)) = (self.row(id)?, nodes.get(id)?);
            if node.role.is_shown() {
                return self.path(node.above)?.map(|path| self.entry(id, node, rdn, path, row)).transpose();
            }
        }
        Ok(None)
    }

    /// Any record that has a DN, shown or not. Glue shows its name alone.
    #[inline]
    pub(crate) fn entry<'s>(
        &'s self,
        id: Id,
        node: Node,
        rdn: &[u8],
        path: Rc<Path>,
        row: Option<Row<'s>>,
    ) -> Result<Entry<'s>> {
        let row = match row {
            Some(row) if node.role != Role::Glue => row,
            _ if node.role == Role::Glue => self.glue_row(id, &[rdn, &path.tail].concat())?,
            _ => return Err(Error::Damaged("the tree")),
        };
        Ok(Entry { snapshot: self, id, node, rdn: rdn.into(), path, row, head: OnceCell::new() })
    }

    #[cold]
    fn glue_row(&self, id: Id, dn: &[u8]) -> Result<Row<'_>> {
        let rdn = match id {
            SUFFIX => rdn_fact(self.settings(), &self.settings().suffix).ok(),
            _ => self.head(id)?.1.rdn.map(|fact| fact.value),
        };
        let class =
            |name: &str| (ValueKey::plain(name.as_bytes()), Fact { csn: Default::default(), value: Some(name.into()) });
        let classes = Attribute { cleared: None, values: ["top", "glue"].map(class).into_iter().collect() };
        let head = Head { rdn: Fact::some(Default::default(), rdn.unwrap_or_default()), ..Head::default() };
        let record = Record { head, attributes: [(Name::new(b"objectClass"), classes)].into() };
        let key = self.schema().parse_dn(dn).map_or_else(|_| dn.to_vec(), |dn| dn.key().to_vec());
        let stored = Stored { uuid: derived_uuid(b"glue", &key), record, ..Stored::default() };
        Row::new(Slice::Shared(stored.encode(self.schema()).into()))
    }

    /// How a live record breaks the schema, going by the values that it shows.
    pub(crate) fn violations(&self, id: Id, row: &Row<'_>) -> Result<Vec<Violation>> {
        Ok(self.violations_given(row, &self.count_large(id, row)?))
    }

    /// How many values each large attribute shows, as far as the schema cares.
    pub(crate) fn count_large(&self, id: Id, row: &Row<'_>) -> Result<Vec<(Name, usize)>> {
        let count = |large: Large| {
            let single = self.schema().attribute(large.name.base()).is_some_and(|kind| kind.single_value);
            self.count_shown(id, &large, if single { 2 } else { 1 }).map(|count| (large.name, count))
        };
        row.large()?.into_iter().map(count).collect()
    }

    pub(crate) fn violations_given(&self, row: &Row<'_>, large: &[(Name, usize)]) -> Vec<Violation> {
        let inline = row.attributes().map(|attribute| (attribute.description, attribute.values().count()));
        self.schema().check_entry(classes(row), inline.chain(large.iter().map(|(name, count)| (&**name, *count))))
    }
}

/// The same UUID on every node, for the same purpose and DN.
pub(crate) fn derived_uuid(purpose: &[u8], dn_key: &[u8]) -> Uuid {
    uuid::Builder::from_custom_bytes(xxh3_128(&[purpose, dn_key].concat()).to_be_bytes()).into_uuid()
}

pub(crate) fn classes<'r>(row: &'r Row<'_>) -> impl Iterator<Item = &'r [u8]> {
    let attribute =
        ber::attributes(row.plain()).find(|attribute| attribute.description.eq_ignore_ascii_case(b"objectClass"));
    attribute.into_iter().flat_map(|attribute| attribute.values())
}

impl Entry<'_> {
    pub fn dn(&self) -> Vec<u8> {
        self.dn_parts().concat()
    }

    /// The DN in two parts, which spares a copy.
    pub fn dn_parts(&self) -> [&[u8]; 2] {
        [&self.rdn, &self.path.tail]
    }

    /// Fails only for a tree that moves have made deeper than a DN may be.
    pub fn parsed_dn(&self) -> Option<Dn> {
        self.snapshot.schema().parse_dn(&self.dn()).ok()
    }

    pub(super) fn head(&self) -> Result<&Head> {
        match self.head.get() {
            Some(head) => Ok(head),
            None => self.row.head().map(|head| &**self.head.get_or_init(|| Box::new(head))),
        }
    }

    pub fn uuid(&self) -> Uuid {
        self.row.uuid()
    }

    /// The entry's number on this node, which stays the same through renames.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Whether it is below the entry with this [`Entry::id`].
    pub fn is_below(&self, ancestor: u32) -> bool {
        self.path.ids.contains(&ancestor)
    }

    /// Glue is only a name: it has no data and no memberships, and no one can bind as it.
    pub fn is_glue(&self) -> bool {
        self.node.role == Role::Glue
    }

    pub fn classes(&self) -> impl Iterator<Item = &[u8]> {
        classes(&self.row)
    }

    /// Whether it has this class, or a subclass of it.
    pub fn has_class(&self, name: &str) -> bool {
        let schema = self.snapshot.schema();
        let family = schema.class(name.as_bytes()).map_or(&[][..], |class| &class.family);
        self.classes().filter_map(|own| schema.class(own)).any(|own| family.iter().any(|it| it == own.normalized()))
    }

    /// The values of the attribute, of its subtypes, and with any further options.
    pub fn values(&self, description: &Description) -> Result<Vec<Bytes>> {
        let mut values = Vec::new();
        let mut keep = |value: &[u8]| {
            values.push(value.into());
            ControlFlow::Continue(())
        };
        match Derived::of(&description.kind) {
            Some(derived) => self.visit_derived(derived, &mut keep),
            None => self.visit_stored(|stored| description.selects(stored), &mut keep),
        }
        .map(|_| values)
    }

    /// Shows `visit` each value of the stored attributes that `wanted` picks, until it breaks.
    #[inline]
    pub fn visit_stored(
        &self,
        wanted: impl Fn(&[u8]) -> bool,
        visit: &mut impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let mut values = self
            .row
            .attributes()
            .filter(|attribute| wanted(attribute.description))
            .flat_map(|attribute| attribute.values());
        let mut flow = values.try_for_each(&mut *visit);
        for large in self.row.large()?.iter().filter(|large| wanted(&large.name)) {
            if flow.is_continue() {
                let (mut nodes, mut value) = (self.snapshot.nodes(), Vec::new());
                flow = self.snapshot.visit_large(self.id, large, &mut nodes, |parts| visit(join(&mut value, parts)))?;
            }
        }
        Ok(flow)
    }
}
