//! One node: a real store in memory, a wall clock that can be wrong, and the writes that await its next sync.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use replication::link::{Batch, Holding, Identity, Neighbours, Source, Summary};
use replication::{Cookie, Csn, ServerId, Uuid};
use schema::{Description, Dn, Schema};
use storage::{Error, IndexKind, Refusal, Settings, Snapshot, Store, Transaction};

use super::client::Op;
use super::facts::{Facts, Statement, statements};
use super::ledger::Ledger;
use super::listing::{difference, listing};
use super::single_server::{Verdict, judge};
use super::{Broken, Failure};

pub(super) const SUFFIX: &str = "o=x";
const START_UNIX_MICROS: i64 = 1_800_000_000_000_000;

pub(super) static SCHEMA: LazyLock<Arc<Schema>> = LazyLock::new(|| Arc::new(Schema::builtin()));

pub(super) fn dn(text: &str) -> Dn {
    SCHEMA.parse_dn(text.as_bytes()).expect("the simulator makes only sound DNs")
}

pub(super) fn description(name: &str) -> Description {
    SCHEMA.description(name.as_bytes()).expect("the simulator uses only built-in attributes")
}

pub(super) struct Node {
    pub(super) number: usize,
    pub(super) settings: Settings,
    pub(super) store: Store,
    pub(super) backup: Option<Store>,
    pub(super) instance: Uuid,
    pub(super) neighbours: Neighbours,
    pub(super) retired: bool,
    pub(super) skew_days: i64,
    pub(super) sync_at: Option<Duration>,
    /// Written, and acknowledged at the next sync.
    pub(super) unsynced: Vec<Statement>,
    thorough: bool,
    facts: OnceCell<Rc<Facts>>,
}

impl Node {
    pub(super) fn new(number: usize, instance: Uuid, thorough: bool) -> storage::Result<Self> {
        let index = |(name, kind)| (description(name).kind, kind);
        let indexes =
            [("cn", IndexKind::Equality), ("description", IndexKind::Presence), ("member", IndexKind::Equality)];
        let settings = Settings {
            server: ServerId(number as u16 + 1),
            suffix: dn(SUFFIX),
            schema: SCHEMA.clone(),
            link_attributes: vec![replication::Name::new(b"member")],
            indexes: indexes.into_iter().filter(|_| thorough).map(index).collect(),
            unique: Vec::new(),
        };
        Ok(Self {
            number,
            store: Store::in_memory(settings.clone())?,
            settings,
            backup: None,
            instance,
            neighbours: Neighbours::default(),
            retired: false,
            skew_days: 0,
            sync_at: None,
            unsynced: Vec::new(),
            thorough,
            facts: OnceCell::new(),
        })
    }

    pub(super) fn restart(&mut self, store: Store, instance: Uuid) {
        (self.store, self.instance, self.neighbours, self.sync_at) = (store, instance, Neighbours::default(), None);
        self.unsynced.clear();
        self.facts.take();
    }

    pub(super) fn identity(&self) -> Identity {
        Identity {
            server: self.settings.server,
            instance: self.instance,
            suffix: SUFFIX.into(),
            suffix_key: self.settings.suffix.key().into(),
            schema_fingerprint: 0,
        }
    }

    pub(super) fn unix_micros(&self, now: Duration) -> u64 {
        (START_UNIX_MICROS + self.skew_days * 86_400_000_000 + now.as_micros() as i64).cast_unsigned()
    }

    pub(super) fn unix_millis(&self, now: Duration) -> i64 {
        (self.unix_micros(now) / 1_000).cast_signed()
    }

    pub(super) fn summary(&self) -> storage::Result<Summary> {
        self.store.snapshot()?.summary()
    }

    pub(super) fn is_whole(&self) -> storage::Result<bool> {
        Ok(!self.retired && self.summary()?.holding == Holding::Whole)
    }

    /// What is on its disk.
    pub(super) fn facts(&self) -> storage::Result<Rc<Facts>> {
        if let Some(facts) = self.facts.get() {
            return Ok(facts.clone());
        }
        let facts = Facts::of(&self.store.snapshot()?)?;
        Ok(self.facts.get_or_init(|| facts.into()).clone())
    }

    pub(super) fn sync(&mut self, ledger: &mut Ledger) -> Result<(), Failure> {
        self.store.sync()?;
        self.sync_at = None;
        self.facts.take();
        ledger.acknowledge(std::mem::take(&mut self.unsynced));
        if self.thorough { self.verify() } else { Ok(()) }
    }

    pub(super) fn verify(&self) -> Result<(), Failure> {
        match self.store.snapshot()?.verify()?.first() {
            Some(finding) => Err(Broken::WrongView.because(format!("on node {}, {finding}", self.number))),
            None => Ok(()),
        }
    }

    /// Returns why the write was refused, if it was.
    pub(super) fn write(&mut self, op: &Op, uuid: Uuid, now: Duration) -> Result<Option<String>, Failure> {
        let (mut verdict, mut shown) = (Verdict::Unknown, None);
        let (outcome, _) = self.store.write(self.unix_micros(now), |txn| {
            let (request, last) = (op.request(txn)?, txn.last_csn());
            if matches!(txn.summary()?.holding, Holding::Copying { .. }) {
                // Emptying the bin is the node's own doing, and no client's request.
                verdict = if matches!(op, Op::AgeBin) { Verdict::Unknown } else { Verdict::Refused };
            } else if self.thorough {
                verdict = judge(listing(txn)?, &request, uuid);
            }
            request.run(txn, uuid)?;
            shown = matches!(verdict, Verdict::Becomes(_)).then(|| listing(txn)).transpose()?;
            written_since(txn, last)
        });
        let wrong = |detail: String| Err(Broken::WrongWrite.because(format!("on node {}, {detail}", self.number)));
        match (outcome, verdict) {
            (Err(Error::Refused(refusal)), Verdict::Becomes(_)) if !matches!(*refusal, Refusal::Schema(_)) => {
                wrong(format!("a sound write was refused: {refusal}"))
            }
            (Err(Error::Refused(refusal)), _) => Ok(Some(refusal.to_string())),
            (Err(error), _) => Err(error.into()),
            (Ok(_), Verdict::Refused) => wrong("a write that must be refused was accepted".into()),
            (Ok(written), verdict) => {
                if let (Some(shown), Verdict::Becomes(expected)) = (shown, verdict)
                    && let Some(difference) = difference(&shown, &expected)
                {
                    return wrong(difference);
                }
                self.unsynced.extend(written);
                Ok(None)
            }
        }
    }

    /// Stores a provider's batch. Returns how many records the node counted as repaired.
    ///
    /// While no disk has forgotten anything, it must count none, and must lack no covered fact that still stands.
    pub(super) fn receive(&mut self, batch: Batch, ledger: &Ledger, now: Duration) -> Result<usize, Failure> {
        let mut passed_over = Vec::new();
        let (repaired, _) = self.store.write(self.unix_micros(now), |txn| {
            if let (Batch::Repair { changes, .. }, false) = (&batch, ledger.forgetful) {
                let cookie = txn.summary()?.cookie;
                for change in changes {
                    passed_over.extend(lacking(
                        txn,
                        &cookie,
                        change.uuid,
                        statements(change.uuid, change.record.clone()),
                    )?);
                }
            }
            txn.receive(batch)
        });
        let (repaired, number) = (repaired?, self.number);
        if let Some(lost) = passed_over.iter().find(|statement| !ledger.is_overwritten(statement)) {
            return Err(Broken::Masked.because(format!("node {number} lacked {lost}")));
        }
        match repaired.first().filter(|_| !ledger.forgetful) {
            Some(repaired) => Err(Broken::Masked.because(format!("node {number} reports {repaired:?} for no reason"))),
            None => Ok(repaired.len()),
        }
    }
}

/// Those of one record's statements that the cookie covers and the node has not got.
fn lacking(
    snapshot: &Snapshot<'_>,
    cookie: &Cookie,
    uuid: Uuid,
    mut offered: Vec<Statement>,
) -> storage::Result<Vec<Statement>> {
    let held: Facts = statements(uuid, snapshot.facts(uuid, None)?.record).into_iter().collect();
    offered.retain(|statement| cookie.covers(statement.csn) && !held.answers_for(statement));
    Ok(offered)
}

/// If the change index leaves a fact out here, the end of the story finds a fact that no client wrote.
fn written_since(txn: &Transaction<'_>, last: Csn) -> storage::Result<Vec<Statement>> {
    let (server, mut written) = (txn.settings().server, Vec::new());
    for (csn, uuid) in txn.changes(server, last, usize::MAX)? {
        // A node that was put back can hold writes of its own above its cookie.
        if csn <= txn.last_csn() && csn > last {
            written.extend(statements(uuid, txn.facts(uuid, None)?.record).into_iter().filter(|fact| fact.csn == csn));
        }
    }
    Ok(written)
}
