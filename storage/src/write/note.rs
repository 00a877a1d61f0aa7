//! What the server itself writes to an entry, such as a lock or the time of a login.

use replication::{Bytes, Record};
use schema::Dn;

use super::modify::Edit;
use crate::{Refusal, Result, Transaction};

/// A change to one operational attribute, by its name.
#[derive(Clone, Debug)]
pub enum Note {
    Add(&'static str, Bytes),
    Set(&'static str, Bytes),
    /// Removes this value alone, even from a single-valued attribute: what an admin wrote on another node stands.
    Retract(&'static str, Bytes),
}

impl Transaction<'_> {
    /// Leaves `modifiersName` as it is, since no client wrote these.
    pub fn note(&self, dn: &Dn, notes: Vec<Note>) -> Result<()> {
        if notes.is_empty() {
            return Ok(());
        }
        let entry = self.find(dn)?;
        if entry.is_glue() {
            return Err(Refusal::Unwilling(super::modify::GLUE).into());
        }
        let stored = entry.row.decode()?;
        let mut edit = Edit::new(self, entry.id, &stored, self.issue_csn());
        for note in notes {
            let (Note::Add(name, _) | Note::Set(name, _) | Note::Retract(name, _)) = &note;
            let description = self.schema().description(name.as_bytes()).map_err(Refusal::from)?;
            match note {
                Note::Add(_, value) => edit.write_again(&description, value)?,
                Note::Set(_, value) => {
                    edit.clear(&description);
                    edit.write_again(&description, value)?;
                }
                Note::Retract(_, value) => edit.retract(&description, &value)?,
            }
        }
        self.apply(stored.uuid, Record { attributes: edit.finish()?, ..Record::default() }, None).map(drop)
    }
}
