//! A client that goes on with the same entries at whichever server it is pointed at. Every write must succeed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{person, person_dn, ssha};
use dirmesh_tests::{Client, GROUPS, Ledger, Write, wait_until};

/// Bounds the rate, so that seven servers keep up on two cores.
const PAUSE: Duration = Duration::from_millis(25);
/// So many people are part of the way through their lives at any time.
const STAGES: usize = 6;

pub(super) struct Writer {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    client: usize,
    ledger: Ledger,
    stopping: AtomicBool,
    turns: AtomicUsize,
}

impl Writer {
    pub(super) fn new(client: usize, ledger: &Ledger) -> Self {
        let shared = Shared { client, ledger: ledger.clone(), stopping: false.into(), turns: 0.into() };
        Self { shared: Arc::new(shared), thread: None }
    }

    pub(super) fn start(&mut self, url: &str) {
        let (shared, mut connection) = (self.shared.clone(), Client::try_admin(url).unwrap());
        shared.stopping.store(false, Relaxed);
        self.thread = Some(thread::spawn(move || {
            while !shared.stopping.load(Relaxed) {
                if let Some(write) = write_of(shared.client, shared.turns.load(Relaxed)) {
                    assert_eq!(shared.ledger.write(&mut connection, &write).unwrap(), SUCCESS, "{write:?}");
                    thread::sleep(PAUSE);
                }
                shared.turns.fetch_add(1, Relaxed);
            }
        }));
    }

    /// Until it has made writes of every kind.
    pub(super) fn wait_for_writes(&self) {
        let goal = self.shared.turns.load(Relaxed) + STAGES * STAGES;
        wait_until("the client has written more", || {
            assert!(!self.thread.as_ref().unwrap().is_finished(), "client {} failed", self.shared.client);
            self.shared.turns.load(Relaxed) >= goal
        });
    }

    pub(super) fn stop(&mut self) {
        self.shared.stopping.store(true, Relaxed);
        self.thread.take().unwrap().join().unwrap();
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Relaxed);
    }
}

/// Each round takes several people one stage further, so some are added at OpenLDAP and changed at a node.
fn write_of(client: usize, turn: usize) -> Option<Write> {
    let stage = turn % STAGES;
    let number = (turn / STAGES).checked_sub(stage)?;
    let (uid, group) = (format!("c{client}-{number}"), format!("cn=team{client},{GROUPS}"));
    let is_renamed = number % 2 == 0;
    let dn = person_dn(&if is_renamed && stage > 3 { format!("{uid}-renamed") } else { uid.clone() });
    match (stage, number % 3) {
        (0, _) => Some(Write::Add(person(&uid).with("description", "new").with("userPassword", ssha("first")))),
        (1, _) => Some(Write::Join { dn, group }),
        (2, _) => Some(Write::Replace { dn, name: "description".into(), value: "changed".into() }),
        (3, _) => is_renamed.then(|| Write::Rename { dn, rdn: format!("uid={uid}-renamed") }),
        (4, _) => Some(Write::Replace { dn, name: "userPassword".into(), value: ssha(&uid) }),
        (_, 0) => Some(Write::Leave { dn, group }),
        (_, 1) => Some(Write::Delete { dn }),
        _ => None,
    }
}
