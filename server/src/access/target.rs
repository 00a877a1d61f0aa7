//! What a rule is tested against: an entry, or as much as is known of one.

use std::cell::OnceCell;

use schema::{Dn, Filter, Schema, Truth};
use storage::{Attribute, Entry, Everything, Result};

pub(super) struct Target<'a> {
    /// Absent if it is the stored entry's, which is then parsed only for a rule that asks.
    dn: Option<&'a Dn>,
    parsed: OnceCell<Option<Dn>>,
    content: Content<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    Unknown,
    /// What an add would store.
    Draft(&'a [Attribute]),
    Stored(&'a Entry<'a>),
}

impl<'a> Target<'a> {
    pub fn stored(entry: &'a Entry<'a>) -> Self {
        Self { dn: None, parsed: OnceCell::new(), content: Content::Stored(entry) }
    }

    pub fn at(dn: &'a Dn, content: Content<'a>) -> Self {
        Self { dn: Some(dn), parsed: OnceCell::new(), content }
    }

    pub fn dn(&self) -> Option<&Dn> {
        match (self.dn, self.content) {
            (None, Content::Stored(entry)) => self.parsed.get_or_init(|| entry.parsed_dn()).as_ref(),
            (dn, _) => dn,
        }
    }

    /// `None` while the content is unknown.
    pub fn matches(&self, schema: &Schema, filter: &Filter) -> Result<Option<bool>> {
        match self.content {
            Content::Unknown => Ok(None),
            Content::Stored(entry) => entry.matches(filter, &Everything).map(Some),
            Content::Draft(attributes) => {
                let mut scratch = Vec::new();
                let truth = filter.evaluate(&mut |item| {
                    let tested = attributes.iter().filter(|it| item.selects(schema, it.description.text().as_bytes()));
                    tested.flat_map(|it| &it.values).any(|value| item.matches(schema, value, &mut scratch)).into()
                });
                Ok(Some(truth == Truth::True))
            }
        }
    }
}
