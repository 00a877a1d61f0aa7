//! The groups that rules and raised limits name, and who is in them.

use std::sync::Arc;

use schema::{AttributeType, Dn};
use storage::{Result, Snapshot};

#[derive(Default)]
pub(super) struct Groups {
    list: Vec<Group>,
}

pub(super) struct Group {
    pub dn: Dn,
    /// The class that it must have, and the attribute that must list the client itself. Without them, nesting counts.
    pub direct: Option<(String, Arc<AttributeType>)>,
}

impl Groups {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// The group's place in [`Self::memberships`].
    pub fn place(&mut self, group: Group) -> usize {
        self.list.iter().position(|known| known.key() == group.key()).unwrap_or_else(|| {
            self.list.push(group);
            self.list.len() - 1
        })
    }

    pub fn memberships(&self, snapshot: &Snapshot<'_>, user: &Dn) -> Result<Vec<bool>> {
        let mut nesting = self.list.iter().filter(|group| group.direct.is_none()).map(|group| &group.dn).peekable();
        let nested = if nesting.peek().is_some() { snapshot.is_nested_in(user, nesting)? } else { Vec::new() };
        let mut nested = nested.into_iter();
        let is_in = |group: &Group| match &group.direct {
            Some((class, attribute)) => snapshot.is_listed_in(user, &group.dn, class, attribute),
            None => Ok(nested.next() == Some(true)),
        };
        self.list.iter().map(is_in).collect()
    }
}

impl Group {
    fn key(&self) -> (&Dn, Option<(&str, &str)>) {
        (&self.dn, self.direct.as_ref().map(|(class, attribute)| (class.as_str(), attribute.name.as_str())))
    }
}
