//! Each record's place and role, sixteen to a row, so that the DNs of a large group's members come from few rows.
//!
//! A row has, for each of its ids, a byte of flags, the id above, and where the RDN ends; then the RDNs.

use super::{NOWHERE, SUFFIX, TOP};
use crate::error::damaged;
use crate::keys::Id;
use crate::layer::{Seeker, Slice, Table};
use crate::{Result, Snapshot, Transaction};

pub(crate) const PER_ROW: usize = 16;
const SLOT_BYTES: usize = 9;
const SHARED: u8 = 8;
const DISPLACED: u8 = 16;
const ROLES: [Role; 5] = [Role::Absent, Role::Holder, Role::Twin, Role::Glue, Role::Behind];

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) enum Role {
    /// Not created yet, or deleted and without live descendants.
    #[default]
    Absent,
    Holder,
    /// Live, but another record holds the DN.
    Twin,
    /// Deleted, and stands for a DN that has live descendants and no holder.
    Glue,
    /// Deleted, with live descendants, at a DN that another record stands for.
    Behind,
}

impl Role {
    pub(crate) fn is_live(self) -> bool {
        matches!(self, Self::Holder | Self::Twin)
    }

    pub(crate) fn is_shown(self) -> bool {
        matches!(self, Self::Holder | Self::Glue)
    }
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) struct Node {
    pub(crate) role: Role,
    /// The parent as shown.
    pub(crate) above: Id,
    /// Other records are present at the same DN.
    pub(crate) shared: bool,
    /// Stands under the suffix because its move closed a cycle.
    pub(crate) displaced: bool,
}

/// Reads nodes, and fastest in rising order of id.
pub(crate) struct Nodes<'r> {
    seeker: Seeker<'r>,
    /// Every row by its number, or none.
    listed: Vec<Option<Slice<'r>>>,
}

impl Nodes<'_> {
    /// The node, and its RDN as text.
    #[inline(always)]
    pub(crate) fn get(&mut self, id: Id) -> Result<(Node, &[u8])> {
        let (mut node, rdn) = match self.row_of(id)? {
            Some(row) => row.get(id)?,
            None => (Node { above: NOWHERE, ..Node::default() }, &[][..]),
        };
        if id == SUFFIX {
            node.above = TOP;
        }
        Ok((node, rdn))
    }

    #[inline(always)]
    pub(crate) fn row_of(&mut self, id: Id) -> Result<Option<NodeRow<'_>>> {
        let row = match self.listed.get(id as usize / PER_ROW) {
            Some(row) => row.as_ref(),
            None => self.seeker.get(id / PER_ROW as Id)?,
        };
        row.map(|row| NodeRow::new(row)).transpose()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct NodeRow<'r> {
    slots: &'r [[u8; SLOT_BYTES]; PER_ROW],
    rdns: &'r [u8],
}

impl<'r> NodeRow<'r> {
    #[inline(always)]
    fn new(row: &'r [u8]) -> Result<Self> {
        let slots = row.as_chunks().0.first_chunk().ok_or_else(damaged("the tree"))?;
        Ok(Self { slots, rdns: &row[PER_ROW * SLOT_BYTES..] })
    }

    #[inline(always)]
    fn get(self, id: Id) -> Result<(Node, &'r [u8])> {
        let end_of = |&[.., a, b, c, d]: &[u8; SLOT_BYTES]| u32::from_le_bytes([a, b, c, d]) as usize;
        let slot = id as usize % PER_ROW;
        let [flags, a, b, c, d, ..] = self.slots[slot];
        let start = slot.checked_sub(1).map_or(0, |before| end_of(&self.slots[before]));
        let role = ROLES.get(usize::from(flags & 7)).copied();
        let (role, rdn) = role.zip(self.rdns.get(start..end_of(&self.slots[slot]))).ok_or_else(damaged("the tree"))?;
        let above = Id::from_le_bytes([a, b, c, d]);
        Ok((Node { role, above, shared: flags & SHARED != 0, displaced: flags & DISPLACED != 0 }, rdn))
    }

    /// What the record stands under, and its RDN, if it holds its DN.
    #[inline(always)]
    pub(crate) fn holder(self, id: Id) -> Result<Option<(Id, &'r [u8])>> {
        let holds = self.slots[id as usize % PER_ROW][0] & 7 == Role::Holder as u8;
        holds.then(|| self.get(id).map(|(node, rdn)| (node.above, rdn))).transpose()
    }
}

impl Snapshot<'_> {
    pub(crate) fn nodes(&self) -> Nodes<'_> {
        Nodes { seeker: Seeker::new(&self.rows, Table::Nodes), listed: Vec::new() }
    }

    /// For one who will read most nodes, in no order. It takes two bytes an entry, and spares each lookup a search.
    pub(crate) fn all_nodes(&self) -> Result<Nodes<'_>> {
        let listed = (0..=self.totals()?.next_id() / PER_ROW as Id)
            .scan(self.nodes().seeker, |seeker, number| Some(seeker.get(number).map(|row| row.cloned())));
        Ok(Nodes { listed: listed.collect::<Result<_>>()?, ..self.nodes() })
    }

    pub(crate) fn node(&self, id: Id) -> Result<Node> {
        Ok(self.nodes().get(id)?.0)
    }
}

impl Transaction<'_> {
    /// Without an RDN, the node keeps the one it has.
    pub(super) fn write_node(&self, id: Id, node: Node, rdn: Option<&[u8]>) -> Result<()> {
        let (number, own_slot) = ((id / PER_ROW as Id).to_be_bytes(), id as usize % PER_ROW);
        let (old, mut slots) = (self.rows.get(Table::Nodes, &number)?, [(Node::default(), &[][..]); PER_ROW]);
        match &old {
            Some(row) => {
                let row = NodeRow::new(row)?;
                for (at, slot) in (0..).zip(&mut slots) {
                    *slot = row.get(at)?;
                }
            }
            None if id < PER_ROW as Id => slots[SUFFIX as usize].0.above = TOP,
            None => {}
        }
        slots[own_slot] = (node, rdn.unwrap_or(slots[own_slot].1));
        self.out.put(Table::Nodes, &number, &encode_nodes(slots));
        Ok(())
    }
}

pub(crate) fn encode_nodes(slots: [(Node, &[u8]); PER_ROW]) -> Vec<u8> {
    let (mut row, mut end) = (Vec::with_capacity(1024), 0);
    for (node, rdn) in slots {
        end += rdn.len() as u32;
        row.push(node.role as u8 | if node.shared { SHARED } else { 0 } | if node.displaced { DISPLACED } else { 0 });
        row.extend(node.above.to_le_bytes());
        row.extend(end.to_le_bytes());
    }
    slots.iter().for_each(|(_, rdn)| row.extend_from_slice(rdn));
    row
}
