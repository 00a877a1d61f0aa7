//! Writes what clients see as LDIF, parents first, in a form that import takes back.

use std::io::Write;
use std::ops::ControlFlow;
use std::sync::atomic::AtomicBool;

use schema::Filter;
use schema::ldif::write_value;

use super::error::{BulkError, Result};
use super::pipeline::{self, Jobs};
use super::{OnProgress, Progress, SCHEMA_MARK};
use crate::read::join;
use crate::tree::Nodes;
use crate::{Derived, Entry, Scope, Search, Snapshot, Store};

const ENTRIES_PER_JOB: usize = 128;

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
pub fn export(store: &Store, mut out: impl Write, on_progress: OnProgress<'_>) -> Result<u64> {
    let (catalog, whole) = (store.snapshot()?.catalog.clone(), AtomicBool::new(false));
    let snapshot_of = &|rows| Snapshot::new(rows, catalog.clone(), &whole);
    let mut readers = store.layer().read_alike(1 + pipeline::worker_count())?.into_iter();
    let (snapshot, suffix) =
        (snapshot_of(readers.next().expect("one more than the workers")), &catalog.settings.suffix);
    if snapshot.lookup(suffix)?.is_none() {
        return Ok(0);
    }
    let mut search = snapshot.search(suffix, Scope::Subtree, &Filter::And(Vec::new()))?;
    let mut progress = Progress { stage: "Exporting", done: 0, total: snapshot.totals()?.entries };
    let workers = readers.map(|rows| {
        move |jobs: Jobs<'_, Search, _>| {
            let snapshot = snapshot_of(rows);
            let mut members = snapshot.all_nodes()?;
            jobs.serve(|search| Ok(write_entries(&snapshot, &mut members, search)?));
            Ok(())
        }
    });
    let jobs = std::iter::from_fn(|| search.split_off_next(ENTRIES_PER_JOB).map(Ok));
    pipeline::run(jobs, workers, 4 * pipeline::worker_count(), |(text, entries)| {
        progress.done += entries;
        on_progress(progress);
        out.write_all(&text).map_err(BulkError::Write)
    })?
    .into_iter()
    .collect::<crate::Result<()>>()?;
    out.flush().map_err(BulkError::Write)?;
    Ok(progress.done)
}

/// With their number.
fn write_entries(
    snapshot: &Snapshot<'_>,
    members: &mut Nodes<'_>,
    mut search: Search,
) -> crate::Result<(Vec<u8>, u64)> {
    let (mut walk, mut text, mut entries) = (snapshot.walk(&mut search), Vec::with_capacity(ENTRIES_PER_JOB << 10), 0);
    while let Some(entry) = walk.next_entry()? {
        write_entry(&entry, members, &mut text)?;
        entries += 1;
    }
    Ok((text, entries))
}

/// Glue needs no mark of its own: its class says what it is, as in OpenLDAP.
fn write_entry(entry: &Entry<'_>, members: &mut Nodes<'_>, out: &mut Vec<u8>) -> crate::Result<()> {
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
        let _ = entry
            .snapshot
            .visit_large(entry.id, &large, members, |parts| line(&large.name, join(&mut joined, parts)))?;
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
