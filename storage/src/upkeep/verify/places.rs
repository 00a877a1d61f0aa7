//! The tree's rows, from the oracle in [`replication::view`] and not from the code that keeps them up.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use replication::view::{Path, View};
use replication::{Author, Bytes, Cookie, Csn, Fact, Head, Life, Parent, Rdn, Uuid};

use super::ids::Ids;
use crate::keys::{self, Id, Mark};
use crate::layer::Table;
use crate::record::{Content, Sink};
use crate::tree::{NOWHERE, Node, PER_ROW, Role, SUFFIX, TOP, encode_nodes};

#[derive(Default)]
pub(super) struct Places {
    heads: Vec<(Uuid, Head)>,
}

struct Place<'a> {
    uuid: Uuid,
    head: &'a Head,
    path: &'a Path,
    node: Node,
    present: bool,
}

impl Place<'_> {
    fn rdn(&self) -> Option<&Rdn> {
        self.head.rdn.as_ref().filter(|_| self.node.above != TOP).map(|fact| &fact.value)
    }
}

impl Places {
    pub(super) fn add(&mut self, uuid: Uuid, mut head: Head) {
        if head.is_created() {
            // Every head is in memory at once, so what has no bearing on its place goes.
            head.touched = None;
            head.created.iter_mut().for_each(|fact| fact.value = Author::default());
            head.rdn.iter_mut().for_each(|fact| fact.value.values = Vec::new());
            self.heads.push((uuid, head));
        }
    }

    /// Returns the number of entries.
    pub(super) fn derive(self, ids: &mut Ids, sink: &mut Sink<'_>) -> u64 {
        let mut heads = BTreeMap::from_iter(self.heads);
        let awaited: BTreeSet<Uuid> =
            heads.values().filter_map(parent_uuid).filter(|parent| !heads.contains_key(parent)).collect();
        heads.extend(awaited.iter().map(|&uuid| (uuid, stand_in(uuid))));
        let view = View::of(&heads);

        let (no_head, no_path) = (Head::default(), Path::new());
        let suffix = Place { uuid: Uuid::nil(), head: &no_head, path: &no_path, node: blank(SUFFIX), present: false };
        let mut places = HashMap::from_iter([(SUFFIX, suffix)]);
        // With the stand-ins, every head has a path.
        for ((&uuid, head), path) in heads.iter().zip(view.paths.values()) {
            let displaced = view.displaced.contains(&uuid);
            let above = match head.parent.as_ref().map(|fact| fact.value) {
                _ if awaited.contains(&uuid) => continue,
                Some(Parent::Entry(parent)) if !displaced => ids.of(parent),
                Some(Parent::None) => TOP,
                _ => SUFFIX,
            };
            let node = Node { above, displaced, ..Node::default() };
            places.insert(ids.of(uuid), Place { uuid, head, path, node, present: false });
        }
        give_roles(&mut places, &view);
        emit(&places, sink)
    }
}

fn parent_uuid(head: &Head) -> Option<Uuid> {
    match head.parent.as_ref()?.value {
        Parent::Entry(uuid) => Some(uuid),
        Parent::None | Parent::Suffix => None,
    }
}

/// The oracle gives no place to records whose parent has not arrived, but the tree keeps them ready under it. A deleted
/// parent with a name that nothing else can have makes the oracle rank them too.
fn stand_in(uuid: Uuid) -> Head {
    Head {
        created: Fact::some(Csn::ZERO, Author::default()),
        rdn: Fact::some(Csn::ZERO, Rdn { key: Bytes::concat(&[&[0], uuid.as_bytes()]), ..Rdn::default() }),
        parent: Fact::some(Csn::ZERO, Parent::Suffix),
        life: Fact::some(Csn::ZERO, Life::Deleted { seen: Cookie::default(), by: Author::default() }),
        ..Head::default()
    }
}

fn give_roles(places: &mut HashMap<Id, Place<'_>>, view: &View) {
    let live: Vec<Id> = places.iter().filter(|(_, place)| place.head.is_live()).map(|(&id, _)| id).collect();
    let mut present = Vec::with_capacity(live.len());
    for mut id in live {
        while let Some(place) = places.get_mut(&id).filter(|place| !place.present) {
            place.present = true;
            present.push((place.path, place.head.rank(place.uuid), id));
            id = place.node.above;
        }
    }
    present.sort_unstable();
    for group in present.chunk_by(|a, b| a.0 == b.0) {
        let holder = view.holders.get(group[0].0).copied().flatten();
        for (position, (_, _, id)) in group.iter().enumerate() {
            let Some(place) = places.get_mut(id) else { continue };
            place.node.shared = group.len() > 1;
            place.node.role = match (place.head.is_live(), holder) {
                (true, Some(holder)) if holder == place.uuid => Role::Holder,
                (true, _) => Role::Twin,
                (false, None) if position == 0 => Role::Glue,
                (false, _) => Role::Behind,
            };
        }
    }
}

fn emit(places: &HashMap<Id, Place<'_>>, sink: &mut Sink<'_>) -> u64 {
    let (mut entries, mut child_counts) = (0, HashMap::<Id, u32>::default());
    for (&id, place @ Place { node, .. }) in places {
        let marks = [
            (Mark::Displaced, node.displaced),
            (Mark::Twin, node.role == Role::Twin),
            (Mark::Glue, node.role == Role::Glue),
        ];
        for (mark, _) in marks.into_iter().filter(|&(_, marked)| marked) {
            sink(Table::Marked, &mark.key(), Content::Member(id));
        }
        if place.present {
            sink(Table::Tree, &keys::place(node.above, place.rdn().map_or(&[], |rdn| &rdn.key)), Content::Member(id));
            sink(Table::Tree, &keys::children(node.above), Content::Member(id));
            *child_counts.entry(node.above).or_default() += 1;
        }
        entries += u64::from(node.role.is_shown());
    }
    for (id, count) in child_counts {
        sink(Table::ChildCounts, &id.to_be_bytes(), Content::Value(&count.to_be_bytes()));
        sink(Table::Marked, &Mark::HasChildren.key(), Content::Member(id));
    }
    for number in places.keys().map(|id| id / PER_ROW as Id).collect::<roaring::RoaringBitmap>() {
        let slot = |id| match places.get(&id) {
            Some(place) => (place.node, place.rdn().map(|rdn| rdn.text.clone()).unwrap_or_default()),
            None => (blank(id), Bytes::default()),
        };
        sink(Table::Nodes, &number.to_be_bytes(), Content::Value(&row_of(number, slot)));
    }
    entries
}

fn blank(id: Id) -> Node {
    Node { above: if id == SUFFIX { TOP } else { NOWHERE }, ..Node::default() }
}

fn row_of(number: Id, slot: impl Fn(Id) -> (Node, Bytes)) -> Vec<u8> {
    let slots: [_; PER_ROW] = std::array::from_fn(|at| slot(number.wrapping_mul(PER_ROW as Id) + at as Id));
    encode_nodes(slots.each_ref().map(|(node, rdn)| (*node, &**rdn)))
}

/// Whether a row of nodes says what its absence would.
pub(super) fn is_blank(key: &[u8], row: &[u8]) -> bool {
    keys::id_at(key, 0).is_ok_and(|number| row == row_of(number, |id| (blank(id), Bytes::default())))
}
