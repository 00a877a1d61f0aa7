//! The entries that may show differently since a position.

use replication::KeyKind;

use super::{Event, Ids, Position};
use crate::keys::{self, Id, Mark};
use crate::layer::Table;
use crate::read::is_membership;
use crate::{Result, Snapshot};

/// Whole only once it has been [widened](Window::widen). It may name too many records, and never too few.
#[derive(Debug, Default)]
pub struct Window {
    pub changed: Ids,
    /// Those of them that have left a DN.
    pub moved: Ids,
    /// Those that have lost a child.
    pub bereft: Ids,
    /// Some glue has gone, and with it the only trace of its UUID.
    pub lost_glue: bool,
    /// More has happened to the tree than one plain rename or delete: several records have left their DNs, or glue or
    /// a shared DN had a part in it.
    pub is_tangled: bool,
    /// Those of `moved` that did so of their own accord, and not with an ancestor.
    pub departed: Ids,
    came: Ids,
    carried: Ids,
}

impl Snapshot<'_> {
    /// `None` if the stream does not lead from there to this snapshot.
    pub fn window_since(&self, since: Position) -> Result<Option<Window>> {
        if self.stream_position(since.number)? != Some(since) {
            return Ok(None);
        }
        let mut window = Window::default();
        for number in since.number..self.stream_end()?.number {
            let Some(row) = self.stream_row(number)? else { return Ok(None) };
            row.events.into_iter().for_each(|event| window.note(event));
        }
        Ok(Some(window))
    }

    /// Adds those whose `memberOf` shows this group, or would if the group were shown.
    fn add_members(&self, group: Id, ids: &mut Ids) -> Result<()> {
        let large = self.row(group)?.map(|row| row.large()).transpose()?.unwrap_or_default();
        for large in large.iter().filter(|large| is_membership(&large.name)) {
            self.rows.set(Table::Links, &keys::members(group, &large.name))?.add_to(ids)?;
            for row in
                (large.texts > 0).then(|| self.value_rows(group, &large.name, &[])).transpose()?.into_iter().flatten()
            {
                let (key, fact) = row?;
                if let (KeyKind::Literal(_), Some(text)) = (key.kind(), fact.value) {
                    ids.extend(self.holder_named(&text)?);
                }
            }
        }
        Ok(())
    }
}

impl Window {
    fn note(&mut self, event: Event) {
        match event {
            Event::Changed(id) => self.changed.insert(id),
            Event::Came(id) => self.came.insert(id),
            Event::Carried(id) => self.carried.insert(id),
            Event::Left { id, above, was_glue, was_shared } => {
                self.is_tangled |= was_shared;
                self.lost_glue |= was_glue;
                self.bereft.insert(above);
                self.departed.insert(id);
                self.moved.insert(id)
            }
        };
    }

    /// Whether widening it may take as long as reading a subtree.
    pub fn reaches_far(&self) -> bool {
        !self.carried.is_empty()
    }

    /// Adds what follows from new DNs: descendants, and both ends of memberships. Whatever has ceased to be one of
    /// those since then has an event of its own.
    ///
    /// With `groups_may_hide`, any change to a group counts for its members, as it does where an access rule tests it.
    pub fn widen(&mut self, snapshot: &Snapshot<'_>, groups_may_hide: bool) -> Result<()> {
        let glue =
            if self.moved.is_empty() && self.carried.is_empty() { Ids::new() } else { snapshot.marked(Mark::Glue)? };
        self.is_tangled |= (&self.moved | &self.carried).len() > 1 || !self.bereft.is_disjoint(&glue);
        if !self.carried.is_empty() {
            self.moved |= snapshot.below(&self.carried)?;
            self.lost_glue |= !self.moved.is_disjoint(&glue);
        }
        self.is_tangled |= self.lost_glue;
        let renamed = &self.moved | &self.came;
        for group in &renamed {
            snapshot.add_members(group, &mut self.changed)?;
        }
        self.changed |= snapshot.followers(&renamed)? | &renamed;
        // Last, since a group's own `memberOf` and the DNs that it holds can hide it too.
        for group in if groups_may_hide { &self.changed - renamed } else { Ids::new() } {
            snapshot.add_members(group, &mut self.changed)?;
        }
        Ok(())
    }
}
