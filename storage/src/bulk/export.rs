//! Writes what clients see as LDIF, parents first, in a form that import takes back.

use std::io::Write;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use replication::Name;
use schema::ldif::write_value;
use schema::{AttributeType, Filter};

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
    let (schema, mut is_valid) = (entry.snapshot.schema(), true);
    // A provider, a marked import or another schema may have let in a value that breaks its syntax.
    let mut line = |description: &[u8], kind: Option<&Arc<AttributeType>>, value: &[u8]| {
        is_valid &= kind.is_none_or(|kind| kind.is_object_class() || schema.validate(kind, value).is_ok());
        write_value(out, description, value);
        ControlFlow::Continue(())
    };
    let _ = line(b"dn", None, &entry.dn());
    for attribute in entry.row.attributes() {
        let kind = schema.attribute(Name::type_of(attribute.description));
        let _ = attribute.values().try_for_each(|value| line(attribute.description, kind, value));
    }
    let mut joined = Vec::new();
    for large in entry.row.large()? {
        // A link is always a sound DN.
        let kind = schema.attribute(large.name.base()).filter(|_| large.texts > 0);
        let visit = |parts: [&[u8]; 2]| line(&large.name, kind, join(&mut joined, parts));
        let _ = entry.snapshot.visit_large(entry.id, &large, members, visit)?;
    }
    for derived in EXPORTED {
        let _ = entry.visit_derived(derived, &mut |value| line(derived.name().as_bytes(), None, value))?;
    }
    if !is_valid {
        write_value(out, SCHEMA_MARK, b"a value breaks the syntax of its attribute");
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
