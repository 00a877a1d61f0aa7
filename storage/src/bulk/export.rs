//! Writes what clients see as LDIF, parents first, in a form that import takes back.

use std::io::Write;
use std::ops::ControlFlow;

use schema::Filter;
use schema::ldif::write_value;

use super::error::{BulkError, Result};
use super::{OnProgress, Progress, SCHEMA_MARK};
use crate::{Derived, Entry, Scope, Snapshot};

const CHUNK_BYTES: usize = 64 << 10;

/// The other derived attributes follow from the entries themselves.
const EXPORTED: [Derived; 8] = [
    Derived::StructuralObjectClass,
    Derived::EntryUuid,
    Derived::CreatorsName,
    Derived::CreateTimestamp,
    Derived::EntryCsn,
    Derived::ModifiersName,
    Derived::ModifyTimestamp,
    Derived::ContextCsn,
];

/// Returns the number of entries.
pub fn export(snapshot: &Snapshot<'_>, mut out: impl Write, on_progress: OnProgress<'_>) -> Result<u64> {
    let suffix = &snapshot.settings().suffix;
    if snapshot.lookup(suffix)?.is_none() {
        return Ok(0);
    }
    let mut search = snapshot.search(suffix, Scope::Subtree, &Filter::And(Vec::new()))?;
    let mut walk = snapshot.walk(&mut search);
    let mut progress = Progress { stage: "Exporting", done: 0, total: snapshot.totals()?.entries };
    let mut chunk = Vec::with_capacity(2 * CHUNK_BYTES);
    while let Some(entry) = walk.next_entry()? {
        write_entry(&entry, &mut chunk)?;
        progress.done += 1;
        if chunk.len() >= CHUNK_BYTES {
            out.write_all(&chunk).map_err(BulkError::Write)?;
            chunk.clear();
            on_progress(progress);
        }
    }
    out.write_all(&chunk).and_then(|()| out.flush()).map_err(BulkError::Write)?;
    Ok(progress.done)
}

/// Glue needs no mark of its own: its class says what it is, as in OpenLDAP.
fn write_entry(entry: &Entry<'_>, out: &mut Vec<u8>) -> crate::Result<()> {
    let mut line = |description: &[u8], value: &[u8]| {
        write_value(out, description, value);
        ControlFlow::Continue(())
    };
    let _ = line(b"dn", &entry.dn());
    for attribute in entry.row.attributes() {
        let _ = attribute.values().try_for_each(|value| line(attribute.description, value));
    }
    let mut joined = Vec::new();
    for large in entry.row.large()? {
        let _ = entry.snapshot.visit_large(entry.id, &large, |parts| {
            joined.clear();
            parts.iter().for_each(|part| joined.extend_from_slice(part));
            line(&large.name, &joined)
        })?;
    }
    for derived in EXPORTED {
        let _ = entry.visit_derived(derived, &mut |value| line(derived.name().as_bytes(), value))?;
    }
    if !entry.is_glue() {
        // The row's own flag would miss what a later change of the schema broke.
        for violation in entry.snapshot.violations(entry.id, &entry.row)? {
            write_value(out, SCHEMA_MARK, violation.to_string().as_bytes());
        }
    }
    out.push(b'\n');
    Ok(())
}
