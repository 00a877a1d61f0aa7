//! Which attributes a search returns (RFC 4511 4.5.1.8, RFC 3673, RFC 4529), and writing them.

use std::ops::ControlFlow;

use schema::{Description, Schema};

use super::{Derived, Entry, Readable};
use crate::Result;
use crate::record::ber;
use crate::record::row::is_operational;

const USUAL_DN_BYTES: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    all_user: bool,
    all_operational: bool,
    named: Vec<Description>,
    derived: Vec<Derived>,
    types_only: bool,
}

impl Selection {
    /// Names that the schema does not know select nothing.
    pub fn new<'a>(schema: &Schema, names: impl ExactSizeIterator<Item = &'a [u8]>, types_only: bool) -> Self {
        let mut selection = Self { all_user: names.len() == 0, types_only, ..Self::default() };
        for name in names {
            match name {
                b"*" => selection.all_user = true,
                b"+" => selection.all_operational = true,
                [b'@', class @ ..] => match schema.class(class) {
                    Some(class) if class.name == "extensibleObject" => selection.all_user = true,
                    class => class
                        .iter()
                        .flat_map(|class| class.attribute_names())
                        .for_each(|name| selection.name(schema, name.as_bytes())),
                },
                _ => selection.name(schema, name),
            }
        }
        if selection.all_operational {
            selection.derived = Derived::all().collect();
        }
        selection
    }

    fn name(&mut self, schema: &Schema, name: &[u8]) {
        let Ok(description) = schema.description(name) else { return };
        if let Some(derived) = Derived::of(&description.kind).filter(|derived| !self.derived.contains(derived)) {
            self.derived.push(derived);
        }
        if !self.named.contains(&description) {
            self.named.push(description);
        }
    }

    pub fn includes(&self, schema: &Schema, description: &[u8]) -> bool {
        let wildcard = match (self.all_user, self.all_operational) {
            (user, operational) if user == operational => user,
            (_, operational) => is_operational(schema, description) == operational,
        };
        wildcard || self.names(description)
    }

    pub fn is_types_only(&self) -> bool {
        self.types_only
    }

    #[inline]
    fn names(&self, description: &[u8]) -> bool {
        self.named.iter().any(|named| named.selects(description))
    }
}

impl Entry<'_> {
    /// Appends the attributes as they go into a search result.
    pub fn write_attributes(&self, selection: &Selection, readable: &impl Readable, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        let wanted = |description: &[u8]| {
            selection.includes(self.snapshot.schema(), description) && readable.allows(description)
        };
        let mut copy = |attribute: ber::Attribute<'_>| out.extend_from_slice(attribute.encoded);
        if selection.all_user && readable.allows_all_plain() {
            out.extend_from_slice(self.row.plain());
        } else if selection.all_user || !selection.named.is_empty() {
            let plain = |description: &[u8]| {
                (selection.all_user || selection.names(description)) && readable.allows(description)
            };
            ber::attributes(self.row.plain()).filter(|attribute| plain(attribute.description)).for_each(&mut copy);
        }
        for attribute in ber::attributes(self.row.guarded()).filter(|attribute| wanted(attribute.description)) {
            out.extend_from_slice(attribute.encoded);
        }

        // Without values, all that counts is whether there is one.
        let next = if selection.types_only { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        for large in self.row.large()?.iter().filter(|large| wanted(&large.name)) {
            // Growing by steps would copy a large group several times.
            out.reserve(self.snapshot.estimate_values(self.id, large)? * USUAL_DN_BYTES);
            ber::stream_attribute(out, &large.name, |out| {
                let written = self.snapshot.visit_large(
                    self.id,
                    large,
                    &mut self.snapshot.nodes(),
                    #[inline(always)]
                    |parts| {
                        ber::write_string(out, &parts);
                        next
                    },
                );
                written.map(drop)
            })?;
        }
        for &derived in selection.derived.iter().filter(|derived| readable.allows(derived.name().as_bytes())) {
            let name = derived.name().as_bytes();
            ber::stream_attribute(out, name, |out| {
                self.visit_readable(derived, readable, &mut |value| {
                    ber::write_string(out, &[value]);
                    next
                })
                .map(drop)
            })?;
        }
        if selection.types_only {
            let with_values = out.split_off(start);
            ber::attributes(&with_values)
                .for_each(|attribute| ber::write_attribute(out, attribute.description, std::iter::empty()));
        }
        Ok(())
    }
}
