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
use replication::{Author, Bytes, Fact, Head, Record};
use schema::{Description, Violation};
pub(crate) use value::{check_writable, normalize, rdn_fact};

use crate::keys::Id;
use crate::read::classes;
use crate::record::row::Row;
use crate::record::{Applied, Before};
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

    /// A client's change to a live record, whose current row is `row`. A merged entry may break the schema, so the
    /// change is refused only for a violation that is new.
    pub(crate) fn apply_checked(&self, row: &Row<'_>, before: Before<'_>, change: Record) -> Result<()> {
        self.check_added_unique(row.uuid(), &change.attributes)?;
        let counts = self.count_large(before.id, row)?;
        let Applied { mut violations, .. } = self.apply_to(before, change, None)?;
        if !violations.is_empty() {
            let tolerated = self.violations_given(row, &counts);
            violations.retain(|violation| !tolerated.contains(violation));
        }
        refuse_first(violations)
    }

    /// RFC 4512 section 2.4.2. `before` is the row that the record had before the change.
    fn check_same_structure(&self, id: Id, before: &Row<'_>) -> Result<()> {
        let structural = |row: &Row<'_>| self.schema().structural_class(classes(row)).map(|class| &class.name);
        let (before, after) = (structural(before), self.row(id)?.as_ref().and_then(structural));
        if before.is_none() || before == after { Ok(()) } else { Err(Refusal::StructuralClass.into()) }
    }
}

fn refuse_first(violations: Vec<Violation>) -> Result<()> {
    violations.into_iter().next().map_or(Ok(()), |violation| Err(Refusal::Schema(violation).into()))
}
