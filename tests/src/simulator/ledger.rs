//! What clients were told is safe.

use super::facts::{Facts, Statement};
use super::{Broken, Failure};

#[derive(Default)]
pub(super) struct Ledger {
    /// The facts of every acknowledged write.
    written: Vec<Statement>,
    /// The same, but for those that died with a disk.
    owed: Vec<Statement>,
    /// A node has lost writes and kept its server id, so cookies may cover what is not held.
    pub(super) forgetful: bool,
}

impl Ledger {
    pub(super) fn acknowledge(&mut self, statements: Vec<Statement>) {
        self.owed.extend(statements.iter().cloned());
        self.written.extend(statements);
    }

    /// From now on, what is owed is what the disks hold `after` one was lost. First the debt so far must be met by the
    /// disks `before`, or losing a disk would forgive any earlier fault.
    pub(super) fn lose_disk(&mut self, before: &Facts, after: &Facts) -> Result<(), Failure> {
        self.check_owed("every node", before)?;
        self.owed = after.iter().cloned().collect();
        Ok(())
    }

    /// Whether a later write has overwritten the statement, anywhere.
    pub(super) fn is_overwritten(&self, statement: &Statement) -> bool {
        self.written.iter().filter(|other| other.uuid == statement.uuid).cloned().collect::<Facts>().beats(statement)
    }

    pub(super) fn check_owed(&self, who: &str, held: &Facts) -> Result<(), Failure> {
        let missing = self.owed.iter().filter(|owed| !held.answers_for(owed)).max_by_key(|owed| owed.is_delete());
        missing.map_or(Ok(()), |owed| {
            Err(if owed.is_delete() { Broken::Revived } else { Broken::Lost }.because(format!("{who} lacks {owed}")))
        })
    }

    /// Whatever is held must have been written, and must not be void.
    pub(super) fn check_held(&mut self, who: &str, held: &Facts) -> Result<(), Failure> {
        self.written.sort_unstable();
        for statement in held.iter() {
            if self.written.binary_search(statement).is_err() {
                return Err(Broken::Diverged.because(format!("{who} holds {statement}, which no client wrote")));
            }
            if held.voids(statement) {
                return Err(Broken::Revived.because(format!("{who} holds {statement}, which a later write voided")));
            }
        }
        Ok(())
    }
}
