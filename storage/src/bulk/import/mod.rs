//! Loads LDIF into an empty store, all of it or nothing.
//!
//! An import is a baseline. Its facts share one stamp that ranks below every client write, its entries have no claim,
//! and it never moves the cookie. Nothing in a record depends on the node or on the time, so one file imported on
//! several nodes is one directory.

mod build;
mod fault;
mod fill;
mod identity;
mod scratch;
mod sorter;
mod survey;
mod values;

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::path::Path;

use schema::ldif;

use self::build::Builder;
pub use self::fault::{Cause, Fault};
use self::fill::{Built, Encoder, Filler, Part};
use self::scratch::Scratch;
use self::survey::Survey;
use super::OnProgress;
use super::error::{BulkError, Result};
use super::incoming::Incoming;
use super::input::Pass;
use super::pipeline::{self, Jobs};
use crate::{Error, Settings};

/// Of the entries in one job, so that large groups and photos do not pile up in memory.
const BATCH_BYTES: usize = 256 << 10;
const MAX_LISTED_ACCOUNTS: usize = 100_000;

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
    /// The DNs of accounts with a password that no bind can match, up to 100,000.
    pub unknown_schemes: Vec<String>,
    /// How many more there are.
    pub more_unknown_schemes: u64,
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
        let folder = &incoming.as_ref().map_or_else(std::env::temp_dir, |incoming| incoming.folder().into());
        let survey = Survey::take(self, input, Scratch(folder), &mut report.faults)?;
        (report.entries, report.clear_passwords) = (survey.entries(), survey.clear_passwords);
        self.stop_at_fault(&mut report)?;
        if report.entries == 0 && report.faults.is_empty() {
            return Err(BulkError::NoEntries);
        }
        let builder = &Builder { import: self, survey: &survey };
        let Some(incoming) = incoming else {
            let check = |entries: Vec<_>| builder.build_all(&entries, |_| Ok(()));
            self.reread(input, &survey, |batches| {
                pipeline::map(batches, check, |part| {
                    report.absorb(part);
                    Ok(())
                })
            })?;
            report.faults.sort_by_key(|fault| fault.line);
            return Ok(report);
        };

        let store = Incoming::store(incoming.base()?, self.settings)?;
        let (catalog, mut filler) = (store.snapshot()?.catalog.clone(), Filler::new(&store, &survey, folder)?);
        let encoders = (0..pipeline::worker_count()).map(|_| Encoder::new(&catalog, &survey, folder));
        let workers = encoders.collect::<Result<Vec<_>>>()?.into_iter().map(|mut encoder| {
            move |jobs: Jobs<'_, Vec<ldif::Entry>, _>| {
                jobs.serve(|entries| {
                    let mut part = Part::default();
                    let report = builder.build_all(&entries, |built: Built| encoder.encode(built, &mut part))?;
                    Ok((part, report))
                });
                encoder.finish()
            }
        });
        let runs = self.reread(input, &survey, |batches| {
            pipeline::run(batches, workers, pipeline::DEEP, |(part, found)| {
                report.absorb(found);
                self.stop_at_fault(&mut report)?;
                filler.take(part)
            })
        })?;
        let runs = runs.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        filler.finish(survey, runs)?;
        incoming.install(store)?;
        Ok(report)
    }

    /// The second pass, in which `work` must take every batch.
    fn reread<T>(
        &self,
        input: &mut (impl Read + Seek + Send),
        survey: &Survey<'_>,
        work: impl FnOnce(&mut (dyn Iterator<Item = Result<Vec<ldif::Entry>>> + Send)) -> Result<T>,
    ) -> Result<T> {
        let mut pass = Pass::start(input, if self.dry_run { "Checking" } else { "Importing" }, self.on_progress)?;
        // The survey has reported the entries that cannot be read. A new fault shows in the hash.
        let entries = ldif::Reader::new(&mut pass).filter_map(|entry| match entry {
            Err(ldif::Error { cause: ldif::Cause::Io(error), .. }) => Some(Err(BulkError::Read(error))),
            entry => entry.ok().map(Ok),
        });
        // Hashing a password takes as long as a thousand entries, so even a small file must be shared out.
        let batch_bytes = if survey.clear_passwords > survey.entries() / 100 { BATCH_BYTES / 32 } else { BATCH_BYTES };
        let outcome = work(&mut pipeline::batches(entries, batch_bytes, ldif::Entry::size_bytes))?;
        if pass.get_ref().hash() == survey.file_hash { Ok(outcome) } else { Err(BulkError::Changed) }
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
        self.more_unknown_schemes += self.unknown_schemes.len().saturating_sub(MAX_LISTED_ACCOUNTS) as u64;
        self.unknown_schemes.truncate(MAX_LISTED_ACCOUNTS);
        self.first_trailing_space = self.first_trailing_space.or(part.first_trailing_space);
        part.dropped.into_iter().for_each(|(name, count)| *self.dropped.entry(name).or_default() += count);
    }
}
