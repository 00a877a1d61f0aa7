//! Which attributes and values of an entry are sent.

use schema::{Item, Schema};
use smallvec::SmallVec;
use storage::{Selection, ber};

use crate::protocol::{MessageId, Search, response};

pub(super) struct Shape {
    selection: Selection,
    /// RFC 3876.
    matched_values: Option<Vec<Item>>,
}

impl Shape {
    pub fn new(schema: &Schema, request: &Search, matched_values: Option<Vec<Item>>) -> Self {
        let names = request.attributes.iter().map(String::as_bytes);
        Self { selection: Selection::new(schema, names, request.types_only), matched_values }
    }

    pub fn includes(&self, schema: &Schema, description: &[u8]) -> bool {
        self.selection.includes(schema, description)
    }

    pub fn terms(&self) -> usize {
        self.matched_values.as_ref().map_or(0, Vec::len)
    }

    /// Appends one whole entry, or on failure nothing.
    #[inline]
    pub fn write(
        &self,
        schema: &Schema,
        out: &mut Vec<u8>,
        id: MessageId,
        [rdn, tail]: [&[u8]; 2],
        attributes: impl FnOnce(&Selection, &mut Vec<u8>) -> storage::Result<()>,
        controls: impl FnOnce(&mut Vec<u8>),
    ) -> storage::Result<()> {
        let (start, mut dn) = (out.len(), SmallVec::<[u8; 256]>::from_slice(rdn));
        dn.extend_from_slice(tail);
        let shaped = |out: &mut Vec<u8>| {
            let Some(items) = &self.matched_values else { return attributes(&self.selection, out) };
            let mut all = Vec::new();
            attributes(&self.selection, &mut all).map(|()| write_matched(schema, items, &all, out))
        };
        response::search_entry(out, id, &dn, shaped, controls).inspect_err(|_| out.truncate(start))
    }
}

fn write_matched(schema: &Schema, items: &[Item], attributes: &[u8], out: &mut Vec<u8>) {
    let mut scratch = Vec::new();
    for attribute in ber::attributes(attributes) {
        let items: Vec<&Item> = items.iter().filter(|item| item.selects(schema, attribute.description)).collect();
        let matched = attribute.values().filter(|value| items.iter().any(|it| it.matches(schema, value, &mut scratch)));
        ber::write_attribute(out, attribute.description, matched.collect::<Vec<_>>().into_iter());
    }
}
