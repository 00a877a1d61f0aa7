//! What the directory must hold, going by what its clients were told.
//!
//! The ledger knows no rules for conflicts, so a DN must be written at one node at a time, and only once that node
//! shows the DN's earlier writes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use ldap3::LdapError;

use crate::code::{Outcome, SUCCESS};
use crate::{Client, Entry, Write};

/// Clones share one record.
#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<BTreeMap<String, States>>>);

/// What may be at a DN: one thing, unless a write to it went unanswered and may have gone either way.
type States = Vec<Option<Entry>>;

impl Ledger {
    /// For entries that arrive some other way, such as by import.
    pub fn expect(&self, entries: &[Entry]) {
        self.lock().extend(entries.iter().map(|entry| (entry.dn.clone(), vec![Some(entry.clone())])));
    }

    /// Sends `write`, and records what the answer, or the lack of one, allows.
    pub fn write(&self, client: &mut Client, write: &Write) -> Result<Outcome, LdapError> {
        let answer = client.try_write(write);
        if answer.as_ref().is_ok_and(|outcome| *outcome != SUCCESS) {
            return answer;
        }
        let mut ledger = self.lock();
        for (dn, after) in effects(&ledger, write) {
            let states = ledger.entry(dn).or_insert_with(|| vec![None]);
            if answer.is_ok() {
                states.clear();
            }
            states.extend(after);
        }
        answer
    }

    /// Describes each way in which a node's whole directory departs from the ledger.
    pub fn faults(&self, directory: &[Entry]) -> Vec<String> {
        let mut shown: BTreeMap<&str, &Entry> = directory.iter().map(|entry| (entry.dn.as_str(), entry)).collect();
        let mut faults = Vec::new();
        if shown.len() != directory.len() {
            faults.push("two entries have one DN".to_owned());
        }
        for (dn, states) in self.lock().iter() {
            let mut allowed = states.iter().flatten().peekable();
            match shown.remove(dn.as_str()) {
                None if !states.contains(&None) => faults.push(format!("lost: {dn}")),
                Some(_) if allowed.peek().is_none() => faults.push(format!("not gone: {dn}")),
                Some(entry) if !allowed.any(|state| entry.shows(state)) => {
                    faults.push(format!("wrong: {entry:?}, expected one of {states:?}"));
                }
                _ => {}
            }
        }
        faults.extend(shown.keys().map(|dn| format!("never written: {dn}")));
        faults
    }

    /// Keeps only the outcomes of unanswered writes that `directory` shows, once all nodes agree on it. Returns what
    /// the ledger then expects.
    pub fn resolve(&self, directory: &[Entry]) -> Vec<Entry> {
        let shown: BTreeMap<&str, &Entry> = directory.iter().map(|entry| (entry.dn.as_str(), entry)).collect();
        let mut ledger = self.lock();
        for (dn, states) in ledger.iter_mut() {
            let stands = |state: &Entry| shown.get(dn.as_str()).is_some_and(|entry| entry.shows(state));
            // The last, since a later state may name an attribute that an earlier one says nothing of.
            *states = vec![std::mem::take(states).into_iter().flatten().rfind(stands)];
        }
        ledger.values().flatten().flatten().cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, States>> {
        self.0.lock().expect("no writer has panicked")
    }
}

fn effects(ledger: &BTreeMap<String, States>, write: &Write) -> BTreeMap<String, States> {
    let before = ledger.get(write.dn()).into_iter().flatten().cloned().chain([None]);
    let mut effects = BTreeMap::<String, States>::new();
    for after in before.filter_map(|before| write.applied_to(before)) {
        effects.entry(after.dn.clone()).or_default().push(Some(after));
    }
    effects.values_mut().for_each(Vec::dedup);
    effects.entry(write.dn().to_owned()).or_insert_with(|| vec![None]);
    effects
}

/// The admin's connection to one node. Every write must succeed, and goes into the ledger.
pub struct Writer {
    pub(crate) client: Client,
    pub(crate) ledger: Ledger,
}

impl Writer {
    #[track_caller]
    pub fn add(&mut self, entry: Entry) {
        self.write(Write::Add(entry));
    }

    #[track_caller]
    pub fn add_all(&mut self, entries: &[Entry]) {
        for entry in entries {
            self.add(entry.clone());
        }
    }

    #[track_caller]
    pub fn replace(&mut self, dn: &str, name: &str, value: &str) {
        self.write(Write::Replace { dn: dn.into(), name: name.into(), value: value.into() });
    }

    #[track_caller]
    pub fn delete(&mut self, dn: &str) {
        self.write(Write::Delete { dn: dn.into() });
    }

    #[track_caller]
    pub fn rename(&mut self, dn: &str, rdn: &str) {
        self.write(Write::Rename { dn: dn.into(), rdn: rdn.into() });
    }

    #[track_caller]
    fn write(&mut self, write: Write) {
        let outcome = self.ledger.write(&mut self.client, &write).expect("an answer to a write");
        assert_eq!(outcome, SUCCESS, "{write:?}");
    }
}
