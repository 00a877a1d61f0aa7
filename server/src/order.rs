//! What a command can ask a node to write.

use replication::Uuid;
use schema::Dn;
use serde::{Deserialize, Serialize};
use storage::upkeep::{Deleted, Resolution};
use storage::{Error, Options, Refusal, Transaction};

use crate::wording::{describe_write, printable};

/// Entries are named as the admin typed them, and looked up in the same transaction that writes them.
#[derive(Debug, Deserialize, Serialize)]
pub enum Order {
    Dismiss(Uuid),
    Merge(Uuid),
    Rename { uuid: Uuid, rdn: String },
    Undelete { entry: String, rdn: Option<String> },
    Purge { entry: String, all: bool },
}

impl Order {
    /// Returns what to tell the admin.
    pub fn carry_out(self, txn: &Transaction<'_>, by: &str) -> storage::Result<String> {
        let options = Options { by, ..Options::default() };
        let dn_of = |uuid| txn.dn_of_uuid(uuid).map(|dn| printable(&dn.unwrap_or_default()));
        match self {
            Self::Dismiss(uuid) => {
                txn.resolve(uuid, Resolution::Dismiss, options)?;
                Ok(format!("Dismissed. {} stays as it is.", dn_of(uuid)?))
            }
            Self::Merge(uuid) => {
                txn.resolve(uuid, Resolution::Merge, options)?;
                Ok(format!("Merged the twin into {}. The twin is now in the recycle bin.", dn_of(uuid)?))
            }
            Self::Rename { uuid, rdn } => {
                txn.resolve(uuid, Resolution::Rename(parse_rdn(txn, &rdn)?), options)?;
                Ok(format!("The twin is now {}.", dn_of(uuid)?))
            }
            Self::Undelete { entry, rdn } => {
                let (uuid, older) = find(txn, &entry)?.split_newest();
                let rdn = rdn.map(|rdn| parse_rdn(txn, &rdn)).transpose()?;
                txn.undelete(uuid, rdn.as_ref(), options).map_err(|error| match &error {
                    Error::Refused(refusal) if matches!(**refusal, Refusal::AlreadyExists) => {
                        refuse("another entry has that DN now; give this one a free name with `--rename RDN`".into())
                    }
                    _ => error,
                })?;
                let others = match older.is_empty() {
                    true => String::new(),
                    false => format!("\nThe recycle bin has more entries that had its DN:{}", list(&older)),
                };
                Ok(format!("Brought back {} ({uuid}).{others}", dn_of(uuid)?))
            }
            Self::Purge { entry, all } => {
                let uuids = match find(txn, &entry)? {
                    Named::Uuid(uuid) => vec![uuid],
                    Named::Dn(newest, older) if all || older.is_empty() => {
                        [newest].iter().chain(&older).map(|deleted| deleted.uuid).collect()
                    }
                    // A purge cannot be undone, so it does not guess.
                    Named::Dn(newest, older) => {
                        let mend = "several deleted entries had this DN; give the UUID of one, or pass `--all`";
                        return Err(refuse(format!("{mend}:{}{}", list(&[newest]), list(&older))));
                    }
                };
                let purge = |uuid| {
                    txn.purge(uuid)?;
                    Ok(format!("Purged {} ({uuid}). Only its name is kept.", dn_of(uuid)?))
                };
                Ok(uuids.into_iter().map(purge).collect::<storage::Result<Vec<_>>>()?.join("\n"))
            }
        }
    }
}

enum Named {
    Uuid(Uuid),
    /// The entry that was deleted last at a DN, and those before it.
    Dn(Deleted, Vec<Deleted>),
}

impl Named {
    fn split_newest(self) -> (Uuid, Vec<Deleted>) {
        match self {
            Self::Uuid(uuid) => (uuid, Vec::new()),
            Self::Dn(newest, older) => (newest.uuid, older),
        }
    }
}

fn find(txn: &Transaction<'_>, entry: &str) -> storage::Result<Named> {
    if let Ok(uuid) = entry.parse() {
        return Ok(Named::Uuid(uuid));
    }
    txn.check_available()?;
    let unreadable = |error| refuse(format!("{entry:?} is neither a UUID nor a DN: {error}"));
    let mut found = txn.find_deleted(&txn.schema().parse_dn(entry.as_bytes()).map_err(unreadable)?)?.into_iter();
    let missing = || {
        let mend = "give the DN that it would have now, or its entryUUID";
        refuse(format!("the recycle bin has no entry at {}; {mend}", printable(entry)))
    };
    Ok(Named::Dn(found.next().ok_or_else(missing)?, found.collect()))
}

fn parse_rdn(txn: &Transaction<'_>, text: &str) -> storage::Result<Dn> {
    txn.schema().parse_dn(text.as_bytes()).map_err(|error| refuse(format!("{text:?} is not an RDN: {error}")))
}

fn list(bin: &[Deleted]) -> String {
    bin.iter().map(|deleted| format!("\n  {}  {}", deleted.uuid, describe_write(&deleted.delete))).collect()
}

fn refuse(why: String) -> Error {
    Refusal::Order(why).into()
}
