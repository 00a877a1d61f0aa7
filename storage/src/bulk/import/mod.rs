//! Loads LDIF into an empty store, all of it or nothing.
//!
//! An import is a baseline. Its facts share one stamp that ranks below every client write, its entries have no claim,
//! and it never moves the cookie. Nothing in a record depends on the node or on the time, so one file imported on
//! several nodes is one directory.

mod build;
mod fault;
mod identity;
mod survey;
mod values;

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::path::Path;
use std::sync::mpsc;
use std::thread::{self, ScopedJoinHandle};

use replication::link::Change;
use schema::ldif;

use self::build::Builder;
pub use self::fault::{Cause, Fault};
use self::survey::Survey;
use super::OnProgress;
use super::error::{BulkError, Result};
use super::incoming::Incoming;
use super::input::Pass;
use crate::{Error, Settings, Store};

/// A write takes entries until they have this many lines, so that large groups do not pile up in memory.
const BATCH_VALUES: usize = 4096;
const QUEUED_BATCHES: usize = 16;

pub struct Import<'a> {
    pub settings: &'a Settings,
    pub passwords: Passwords,
    /// Lists every fault in the report instead of failing at the first, and does not touch the store.
    pub dry_run: bool,
    pub on_progress: OnProgress<'a>,
}

/// What the server knows about `userPassword`. An error says why a value cannot be stored.
#[derive(Clone, Copy)]
pub struct Passwords {
    pub classify: fn(&[u8]) -> std::result::Result<Password, String>,
    pub hash: fn(clear: &[u8], salt: &Salt) -> std::result::Result<String, String>,
}

pub type Salt = [u8; 16];

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Password {
    Clear,
    Hashed,
    UnknownScheme,
}

#[derive(Debug, Default)]
pub struct Report {
    pub entries: u64,
    pub clear_passwords: u64,
    /// In order of line. Only a dry run returns any.
    pub faults: Vec<Fault>,
    /// Other servers' attributes, each with its number of values.
    pub dropped: BTreeMap<&'static str, u64>,
    /// The DNs of accounts with a password that no bind can match.
    pub unknown_schemes: Vec<String>,
    /// The first line with a text that ends in a space, which is kept although it may be a slip.
    pub first_trailing_space: Option<u64>,
}

impl Import<'_> {
    pub fn run(&self, input: &mut (impl Read + Seek + Send), data_dir: &Path) -> Result<Report> {
        let incoming = (!self.dry_run).then(|| Incoming::begin(data_dir)).transpose()?;
        if incoming.as_ref().map_or(Ok(false), Incoming::would_overwrite)? {
            return Err(Error::NotEmpty.into());
        }
        let mut report = Report::default();
        let survey = Survey::take(self, input, &mut report.faults)?;
        (report.entries, report.clear_passwords) = (survey.entries(), survey.clear_passwords);
        self.stop_at_fault(&mut report)?;
        if report.entries == 0 && report.faults.is_empty() {
            return Err(BulkError::NoEntries);
        }
        let Some(incoming) = incoming else {
            self.build(input, &survey, &mut report, |_| true)?;
            report.faults.sort_by_key(|fault| fault.line);
            return Ok(report);
        };

        let store = Incoming::store(incoming.base()?, self.settings)?;
        thread::scope(|scope| {
            let (sender, batches) = mpsc::sync_channel(QUEUED_BATCHES);
            let (survey, report) = (&survey, &mut report);
            let builder = scope.spawn(move || self.build(input, survey, report, |batch| sender.send(batch).is_ok()));
            let stored = batches.into_iter().try_for_each(|batch| store_batch(&store, batch));
            let built = joined(builder);
            stored.map_err(BulkError::from).and(built)
        })?;
        incoming.install(store)?;
        Ok(report)
    }

    /// The second pass. It ends early if `take` declines a batch.
    fn build(
        &self,
        input: &mut (impl Read + Seek),
        survey: &Survey,
        report: &mut Report,
        mut take: impl FnMut(Vec<Change>) -> bool,
    ) -> Result<()> {
        let mut pass = Pass::start(input, if self.dry_run { "Checking" } else { "Importing" }, self.on_progress)?;
        let builder = Builder::new(self, survey);
        // The survey has reported the entries that cannot be read. A new fault shows in the hash.
        let mut entries = ldif::Reader::new(&mut pass).filter_map(|entry| match entry {
            Err(ldif::Error { cause: ldif::Cause::Io(error), .. }) => Some(Err(BulkError::Read(error))),
            entry => entry.ok().map(Ok),
        });
        while let batch @ [_, ..] = &next_batch(&mut entries)?[..] {
            let changes = builder.build_all(batch, report);
            self.stop_at_fault(report)?;
            if !take(changes) {
                return Ok(());
            }
        }
        drop(entries);
        if pass.get_ref().hash() == survey.file_hash { Ok(()) } else { Err(BulkError::Changed) }
    }

    fn stop_at_fault(&self, report: &mut Report) -> Result<()> {
        if self.dry_run {
            return Ok(());
        }
        report.faults.drain(..).min_by_key(|fault| fault.line).map_or(Ok(()), |first| Err(first.into()))
    }
}

impl Report {
    fn absorb(&mut self, part: Self) {
        self.faults.extend(part.faults);
        self.unknown_schemes.extend(part.unknown_schemes);
        self.first_trailing_space = self.first_trailing_space.or(part.first_trailing_space);
        part.dropped.into_iter().for_each(|(name, count)| *self.dropped.entry(name).or_default() += count);
    }
}

fn next_batch(entries: &mut impl Iterator<Item = Result<ldif::Entry>>) -> Result<Vec<ldif::Entry>> {
    let (mut batch, mut values) = (Vec::new(), 0);
    while values < BATCH_VALUES
        && let Some(entry) = entries.next().transpose()?
    {
        values += 1 + entry.values().len();
        batch.push(entry);
    }
    Ok(batch)
}

fn store_batch(store: &Store, batch: Vec<Change>) -> crate::Result<()> {
    store.write_now(0, |txn| {
        let apply = |change: Change| txn.apply(change.uuid, change.record, Some(change.modified_unix_seconds));
        batch.into_iter().map(apply).try_for_each(|applied| applied.map(drop))
    })
}

fn joined<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
