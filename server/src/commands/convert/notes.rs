//! What a conversion could not carry over, each thing with its place in the original.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use crate::wording::printable;

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Origin {
    file: Arc<str>,
    line: u64,
}

/// What stops a conversion. Neither it nor a note ever quotes a password.
#[derive(Debug, thiserror::Error)]
#[error("{}", printable(.0))]
pub struct Fault(pub String);

pub type Result<T> = std::result::Result<T, Fault>;

impl Origin {
    pub fn new(file: &Path, line: u64) -> Self {
        Self { file: file.to_string_lossy().into(), line }
    }

    pub fn fault(&self, text: impl Display) -> Fault {
        Fault(format!("{self}: {text}"))
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Kind {
    Unenforced,
    Lost,
    Unneeded,
}

type Note = (Kind, Origin, String);

/// Each with the rights that are refused because of it.
#[derive(Default)]
pub struct Notes(RefCell<BTreeMap<Note, Vec<String>>>);

impl Notes {
    /// A check of slapd's that no setting of dirmesh can make.
    pub fn unenforced(&self, origin: &Origin, text: impl Display) {
        self.add(Kind::Unenforced, origin, text);
    }

    pub fn lost(&self, origin: &Origin, text: impl Display) {
        self.add(Kind::Lost, origin, text);
    }

    /// A right is withheld wherever it would depend on `what`.
    pub fn refused(&self, origin: &Origin, what: impl Display, right: String) {
        let mut notes = self.0.borrow_mut();
        let rights = notes.entry((Kind::Lost, origin.clone(), format!("dirmesh cannot test {what}"))).or_default();
        if !rights.contains(&right) {
            rights.push(right);
        }
    }

    pub fn unneeded(&self, origin: &Origin, text: impl Display) {
        self.add(Kind::Unneeded, origin, text);
    }

    fn add(&self, kind: Kind, origin: &Origin, text: impl Display) {
        self.0.borrow_mut().insert((kind, origin.clone(), text.to_string()), Vec::new());
    }
}

impl Display for Notes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut last = None;
        for ((kind, origin, text), rights) in &*self.0.borrow() {
            if last.replace(kind) != Some(kind) {
                f.write_str(match kind {
                    Kind::Unenforced => "\nChecks that dirmesh does not make. Settle these before clients move:\n",
                    Kind::Lost => "\nNot carried over:\n",
                    Kind::Unneeded => "\nLeft out, since dirmesh has no need of them:\n",
                })?;
            }
            write!(f, "  {}", printable(&format!("{origin}: {text}")))?;
            if !rights.is_empty() {
                write!(f, "; refused wherever it would decide: {}", rights.join(", "))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
