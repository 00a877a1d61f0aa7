//! Turns a client's operation into facts, inside the writer's transaction. Schema is checked here and nowhere else.

mod add;
mod bind;
mod delete;
pub(crate) mod follow;
mod modify;
mod note;
mod rename;
mod unique;
mod value;

pub(crate) use add::first_facts;
pub use note::Note;
use replication::{Author, Bytes, Fact, Head, Record, Uuid};
use schema::{Description, Violation};
pub(crate) use value::{check_writable, normalize, rdn_fact};

use crate::record::Applied;
use crate::{Refusal, Result, Transaction};

#[derive(Clone, Debug)]
pub struct Attribute {
    pub description: Description,
    pub values: Vec<Bytes>,
}

#[derive(Clone, Debug)]
pub struct Modification {
    pub operation: Operation,
    pub attribute: Attribute,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Operation {
    Add,
    Delete,
    Replace,
    Increment,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    /// The DN of whoever writes.
    pub by: &'a str,
    /// Adding a value that is there, or deleting one that is not, is no error.
    pub permissive: bool,
    /// Attributes that only the server may write can be written, and an add can give its UUID, creator and time.
    pub relax: bool,
}

impl Transaction<'_> {
    fn author(&self, options: Options<'_>) -> Author {
        Author { dn: options.by.into(), unix_seconds: self.now_unix_seconds() }
    }

    /// The head of a change to an existing record.
    pub(crate) fn touched(&self, csn: replication::Csn, options: Options<'_>) -> Head {
        Head { touched: Fact::some(csn, self.author(options)), ..Head::default() }
    }

    /// A merged entry may break the schema, so a write is refused only for a violation that is not in `tolerated`.
    pub(crate) fn apply_checked(&self, uuid: Uuid, change: Record, tolerated: &[Violation]) -> Result<()> {
        self.check_added_unique(uuid, &change.attributes)?;
        let Applied { violations, .. } = self.apply(uuid, change, None)?;
        violations
            .into_iter()
            .find(|violation| !tolerated.contains(violation))
            .map_or(Ok(()), |new| Err(Refusal::Schema(new).into()))
    }
}
