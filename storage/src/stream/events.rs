//! What a write tells the stream.

use std::collections::BTreeSet;

use replication::link::Holding;
use replication::{KeyKind, Name};
use serde::{Deserialize, Serialize};

use super::{End, Position, Row, key};
use crate::keys::Id;
use crate::layer::Table;
use crate::read::is_membership;
use crate::record::row::Stored;
use crate::tree::{Node, Role};
use crate::{Result, Totals, Transaction};

/// Bounds the size of a row, and so of the table.
const EVENTS_PER_ROW: usize = 64;

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) enum Event {
    /// Its own values, or its `memberOf`.
    Changed(Id),
    /// It began to show at a DN.
    Came(Id),
    /// It ceased to show at its DN.
    Left { id: Id, above: Id, was_glue: bool, was_shared: bool },
    /// All below it have new DNs.
    Carried(Id),
}

/// Those of one transaction.
pub(crate) enum Events {
    Kept(Vec<Event>),
    /// An import or a first copy, which no client can have seen the start of.
    Unwanted,
    /// The view has changed in ways that no row tells.
    Lost,
}

impl Events {
    /// Only commands that work on a stopped node write with no time.
    pub(crate) fn new(totals: &Totals, now_unix_micros: u64) -> Self {
        let is_bulk = now_unix_micros == 0 || matches!(totals.summary.holding, Holding::Copying { .. });
        if is_bulk { Self::Unwanted } else { Self::Kept(Vec::new()) }
    }
}

impl Transaction<'_> {
    #[inline]
    pub(crate) fn tell(&self, event: Event) {
        match &mut *self.events.borrow_mut() {
            Events::Kept(events) => events.push(event),
            events => *events = Events::Lost,
        }
    }

    pub(crate) fn tell_role(&self, id: Id, old: Node, role: Role) {
        if old.role != role && old.role.is_shown() {
            self.tell(Event::Left { id, above: old.above, was_glue: old.role == Role::Glue, was_shared: old.shared });
        }
        if old.role != role && role.is_shown() {
            self.tell(Event::Came(id));
        }
    }

    /// The attribute has begun or ceased to follow `target`.
    pub(crate) fn tell_link(&self, name: &Name, target: Id) {
        if is_membership(name) {
            self.tell(Event::Changed(target));
        }
    }

    /// The attribute has gained or lost the literals with these forms. A form may be cut short, so the texts are read.
    pub(crate) fn tell_literals(&self, name: &Name, forms: &BTreeSet<&[u8]>, records: [&Stored; 2]) -> Result<()> {
        if forms.is_empty() || !is_membership(name) || !matches!(*self.events.borrow(), Events::Kept(_)) {
            return Ok(());
        }
        let attributes = records.into_iter().filter_map(|stored| stored.record.attributes.get(name));
        for (key, text) in attributes.flat_map(|attribute| attribute.values.present()) {
            if matches!(key.kind(), KeyKind::Literal(form) if forms.contains(form))
                && let Some(id) = self.holder_named(text)?
            {
                self.tell(Event::Changed(id));
            }
        }
        Ok(())
    }

    /// Makes every client start afresh.
    pub(crate) fn break_stream(&self) {
        self.events.replace(Events::Lost);
    }

    /// Ends the transaction that began with these totals.
    pub(crate) fn write_stream(&self, before: &Totals, unix_micros: u64) {
        let mut totals = self.totals.borrow_mut();
        match &*self.events.borrow() {
            Events::Unwanted => {}
            Events::Lost => totals.stream = End { number: totals.stream.number + 1, unix_micros },
            Events::Kept(events) => {
                for (at, events) in events.chunks(EVENTS_PER_ROW).enumerate() {
                    let Position { number, tag } =
                        Position::of(if at == 0 { before } else { &totals }, self.settings());
                    let row = Row { number, tag: tag.to_be_bytes(), events: events.into() };
                    self.out.put(Table::Stream, &key(number), &crate::encode(&row));
                    totals.stream = End { number: number + 1, unix_micros };
                }
            }
        }
    }
}
