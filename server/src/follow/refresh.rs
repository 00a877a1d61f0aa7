//! Gathers a whole refresh before any of it is written.
//!
//! A provider sends the entries in no useful order: children before parents, groups before members, a new entry before
//! the delete that frees its DN. Sorted, each finds the names that it refers to as the provider has them. And a refresh
//! that breaks off has changed nothing.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;

use replication::Uuid;
use storage::{Settings, Snapshot};

use super::FollowError;
use super::step::{BATCH_VALUES, Step};
use crate::spool::{Sorted, Spool};

/// Each costs some 50 bytes until the refresh is written.
pub(super) const MAX_ENTRIES: usize = 50_000_000;

/// The order of writing. Within a pass, parents come first.
#[derive(Clone, Copy)]
enum Pass {
    Deletes,
    Names,
    Groups,
}

pub(super) struct Refresh {
    steps: Spool<(Uuid, u64, Step)>,
    /// The number of the last message about each entry, which alone counts.
    latest: HashMap<Uuid, u64>,
    messages: u64,
    /// The entries that the provider has, and has not sent.
    present: HashSet<Uuid>,
    /// Whether the refresh names every entry that the provider has.
    pub(super) names_all: bool,
}

pub(super) struct Batches {
    steps: Sorted<(Uuid, u64, Step)>,
    latest: HashMap<Uuid, u64>,
}

impl Refresh {
    pub(super) fn new(folder: &Path, names_all: bool) -> io::Result<Self> {
        let steps = Spool::new(folder)?;
        Ok(Self { steps, latest: HashMap::new(), messages: 0, present: HashSet::new(), names_all })
    }

    pub(super) fn add(&mut self, store: &Settings, uuid: Uuid, step: Step, depth: usize) -> Result<(), FollowError> {
        self.supersede(uuid)?;
        let pass = match &step {
            Step::Entry(entry) if entry.attributes.iter().any(|(name, _)| store.is_link(name)) => {
                self.push(Pass::Names, depth, uuid, Step::Name(entry.dn.clone()))?;
                Pass::Groups
            }
            Step::Entry(_) | Step::Name(_) => Pass::Names,
            Step::Delete => Pass::Deletes,
        };
        Ok(self.push(pass, depth, uuid, step)?)
    }

    /// Counts the entry as sent, and drops whatever came for it before.
    pub(super) fn supersede(&mut self, uuid: Uuid) -> Result<(), FollowError> {
        self.messages += 1;
        self.latest.insert(uuid, self.messages);
        self.check_size()
    }

    pub(super) fn add_present(&mut self, uuids: Vec<Uuid>) -> Result<(), FollowError> {
        self.present.extend(uuids);
        self.check_size()
    }

    fn check_size(&self) -> Result<(), FollowError> {
        if self.latest.len().max(self.present.len()) > MAX_ENTRIES { Err(FollowError::TooMany) } else { Ok(()) }
    }

    fn push(&mut self, pass: Pass, depth: usize, uuid: Uuid, step: Step) -> io::Result<()> {
        self.steps.push(&[pass as u8, depth as u8], &(uuid, self.messages, step))
    }

    /// Whether the provider takes this node to hold an entry that it lacks, so that the cookie is not to be trusted.
    pub(super) fn presumes_too_much(&self, snapshot: &Snapshot<'_>) -> storage::Result<bool> {
        for &uuid in self.present.iter().filter(|uuid| !self.latest.contains_key(uuid)) {
            if !snapshot.is_followed(uuid)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For a refresh that is whole. Adds a delete for each copied or imported entry that the provider turns out not to have.
    ///
    /// One that its access rules hide counts too, since the node would never hear of its delete or its new password. A
    /// limit hides nothing: it ends the search with an error, and that refresh is not whole.
    pub(super) fn into_batches(mut self, snapshot: &Snapshot<'_>) -> Result<Batches, FollowError> {
        if self.names_all {
            let named = |uuid| self.present.contains(&uuid) || self.latest.contains_key(&uuid);
            let (mut absent, strays) = (snapshot.followed(|uuid| !named(uuid))?, snapshot.imported_strays(named)?);
            if absent.len() + strays.uuids.len() > 0 && self.present.is_empty() && self.latest.is_empty() {
                return Err(FollowError::Emptied);
            }
            if strays.is_of_provider {
                absent.extend(strays.uuids);
            } else if !strays.uuids.is_empty() {
                tracing::warn!(
                    "the provider has none of the imported entries' entryUUIDs, so they stay whatever it deletes; \
                     if they are meant to be its entries, start the cluster empty or import the output of slapcat"
                );
            }
            absent.into_iter().try_for_each(|uuid| self.add(snapshot.settings(), uuid, Step::Delete, 0))?;
        }
        Ok(Batches { steps: self.steps.sorted()?, latest: self.latest })
    }
}

impl Batches {
    /// Also says whether it is the last.
    pub(super) fn next(&mut self) -> io::Result<(Vec<(Uuid, Step)>, bool)> {
        let (mut batch, mut weight) = (Vec::new(), 0);
        while weight < BATCH_VALUES
            && let Some((_, (uuid, message, step))) = self.steps.pop()?
        {
            if self.latest.get(&uuid) == Some(&message) {
                weight += step.weight();
                batch.push((uuid, step));
            }
        }
        Ok((batch, self.steps.next_key().is_none()))
    }
}
