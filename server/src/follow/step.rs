//! One change from the provider, from the wire to the store.

use replication::{Bytes, Name, Uuid};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use storage::{Settings, Transaction};

use crate::client::Entry;
use crate::password;

/// A write takes steps until they have this many values: few syncs, and short waits for clients.
pub(super) const BATCH_VALUES: usize = 8192;

/// Holds no password in clear.
#[derive(Deserialize, Serialize)]
pub(super) enum Step {
    Delete,
    /// Only the entry's DN, so that members and children can name it before its values are written.
    Name(Bytes),
    Entry(Entry),
}

/// What a batch did that the admin should hear of.
#[derive(Default)]
pub(super) struct Stored {
    pub(super) deleted: Vec<(Uuid, String)>,
    /// It stopped at an entry whose parent has not been copied.
    pub(super) met_orphan: bool,
}

impl Step {
    /// Gives the depth of the entry too, or why it cannot be kept.
    pub(super) async fn of(store: &Settings, uuid: Uuid, mut entry: Entry) -> Result<(Self, usize), String> {
        let dn = entry.printable_dn();
        let unfit = |cause: &dyn std::fmt::Display| format!("{dn} was not copied: {cause}");
        let parsed = store.schema.parse_dn(&entry.dn).map_err(|error| unfit(&error))?;
        if !parsed.is_within(&store.suffix) {
            return Err(unfit(&"it is outside the suffix"));
        }
        if entry.attributes.iter().any(|(name, _)| Name::try_from(name.clone()).is_err()) {
            return Err(unfit(&"an attribute's name is too long or not ASCII; rename that attribute"));
        }
        // Its children make glue here in the same way.
        if entry.is_glue() {
            return Ok((Self::Delete, 0));
        }
        for (name, values) in &mut entry.attributes {
            match store.schema.attribute(Name::new(name).base()).map(|kind| &kind.name[..]) {
                Some("userPassword") => {
                    // No bind could give a longer one.
                    values.retain(|value| value.len() <= password::MAX_PASSWORD_BYTES || password::is_hashed(value));
                    for value in values.iter_mut().filter(|value| !password::is_hashed(value)) {
                        *value = hash(uuid, std::mem::take(value)).await.map_err(|cause| unfit(&cause))?;
                    }
                }
                // An old password follows its time, syntax and length.
                Some("pwdHistory") => {
                    values.retain(|value| value.splitn(4, |&byte| byte == b'#').last().is_some_and(password::is_hashed))
                }
                _ => {}
            }
        }
        Ok((Self::Entry(entry), parsed.depth()))
    }

    pub(super) fn weight(&self) -> usize {
        let Self::Entry(entry) = self else { return 16 };
        16 + entry.attributes.iter().flat_map(|(_, values)| values).map(|value| 1 + value.len() / 256).sum::<usize>()
    }
}

/// The salt follows from the entry, so that a password that has not changed gives the hash of the last copy.
async fn hash(uuid: Uuid, clear: Bytes) -> Result<Bytes, String> {
    let salt = Sha256::new().chain_update(b"followed password").chain_update(uuid).finalize();
    let salt = salt.first_chunk().copied().unwrap_or_default();
    let hash = tokio::task::spawn_blocking(move || password::hash_with_salt(&clear, &salt)).await;
    Ok(hash.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?.as_str().into())
}

/// With `is_whole`, every parent that the provider has was sent earlier, so one that is missing becomes glue.
pub(super) fn store(txn: &Transaction<'_>, batch: Vec<(Uuid, Step)>, is_whole: bool) -> storage::Result<Stored> {
    let mut stored = Stored::default();
    for (uuid, step) in batch {
        let (dn, attributes) = match step {
            Step::Delete => {
                stored.deleted.extend(txn.follow_delete(uuid)?.map(|dn| (uuid, dn)));
                continue;
            }
            Step::Name(dn) => (dn, None),
            Step::Entry(Entry { dn, attributes }) => (dn, Some(attributes)),
        };
        // It parsed when it came, so a reload has changed the schema since.
        let dn = txn.schema().parse_dn(&dn).map_err(|error| storage::Refusal::Caller(error.into()))?;
        if !txn.follows_parent_of(&dn)? {
            if !is_whole {
                return Ok(Stored { met_orphan: true, ..stored });
            }
            txn.follow_glue(&dn)?;
        }
        txn.follow_entry(uuid, &dn, attributes)?;
    }
    Ok(stored)
}
