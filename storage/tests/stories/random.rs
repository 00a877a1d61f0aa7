//! Random operations on a few contended names, exchanged in random order. `DIRMESH_SEEDS=from..to` runs other seeds.

use std::ops::Range;

use dirmesh_storage::upkeep::Resolution;
use dirmesh_storage::{Error, Operation, Result};
use fastrand::Rng;
use replication::Uuid;
use replication::link::Source;

use crate::mesh::*;

const RDNS: [&str; 7] = ["ou=a", "ou=b", "ou=c", "uid=ada", "uid=bob", "cn=staff", "cn=crew"];
const WORDS: [&str; 6] = ["anna", "Hannah", "nan", "ann a", "b", "banana"];

pub fn seeds(default: Range<u64>) -> Range<u64> {
    let given = std::env::var("DIRMESH_SEEDS").unwrap_or_default();
    given.split_once("..").map_or(default, |(from, to)| from.parse().unwrap()..to.parse().unwrap())
}

/// Prints the seed and the steps so far if the test fails.
pub struct History {
    pub rng: Rng,
    steps: Vec<String>,
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.steps.join("\n"));
        }
    }
}

impl History {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), steps: vec![format!("seed {seed}")] }
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub fn word(&mut self) -> &'static str {
        self.pick(&WORDS)
    }

    fn name_under(&mut self, shown: &[String], rdn: &str) -> String {
        let parents: Vec<_> = shown.iter().filter(|name| name.is_empty() || name.starts_with("ou=")).collect();
        format!("{rdn},{}", self.pick(&parents)).trim_end_matches(',').into()
    }

    /// One write or exchange, which may be refused but must not fail.
    pub fn step(&mut self, nodes: &[Node]) -> usize {
        let at = self.rng.usize(..nodes.len());
        self.steps.push(format!("at {at}:"));
        match self.act(&nodes[at], nodes) {
            Ok(()) => {}
            Err(Error::Refused(_)) => drop(self.steps.pop()),
            Err(error) => panic!("{error}"),
        }
        at
    }

    fn note(&mut self, what: String) {
        *self.steps.last_mut().unwrap() += &what;
    }

    fn act(&mut self, node: &Node, nodes: &[Node]) -> Result<()> {
        let shown = node.search("(&)");
        let (name, rdn, word) = (self.pick(&shown), self.pick(&RDNS), self.word());
        let fresh = self.name_under(&shown, rdn);
        let member = if self.rng.bool() { self.pick(&shown) } else { fresh.clone() };
        let operation = self.pick(&[Operation::Add, Operation::Add, Operation::Delete, Operation::Replace]);
        let from = self.rng.usize(..nodes.len());
        match self.rng.u8(..20) {
            0..=3 => {
                let member = self.pick(&shown);
                let more =
                    if rdn.starts_with("cn=") { format!("member: {member}") } else { format!("description: {word}") };
                self.note(format!(" add {fresh} with {more}"));
                node.try_add(&fresh, &[&more])
            }
            4..=5 => {
                let attribute = self.pick(&["description", "cn", "sn", "uid", "ou", "displayName", "userPassword"]);
                self.note(format!(" {operation:?} {attribute}: {word} in {name}"));
                node.try_modify(&name, &[(operation, attribute, &[word])])
            }
            6..=7 => {
                let groups = [vec![name], node.search("(objectClass=groupOfNames)")].concat();
                let group = self.pick(&groups);
                self.note(format!(" {operation:?} member: {member} in {group}"));
                node.try_modify(&group, &[(operation, "member", &[&member])])
            }
            8..=11 => {
                let own = name.split(',').next().filter(|own| !own.is_empty() && self.rng.bool()).unwrap_or(rdn);
                let (target, delete_old_rdn) = (self.name_under(&shown, own), self.rng.bool());
                self.note(format!(" rename {name} to {target}, {delete_old_rdn}"));
                node.try_rename(&name, &target, delete_old_rdn)
            }
            12..=13 if !name.is_empty() => {
                let subtree = self.rng.u8(..4) == 0;
                self.note(format!(" delete {name}, {subtree}"));
                node.write(
                    |txn| if subtree { txn.delete_subtree(&dn(&name), ADMIN) } else { txn.delete(&dn(&name), ADMIN) },
                )
            }
            14..=15 => self.administer(node, rdn),
            16..=17 => {
                let uuid = self.any_record(&nodes[from]);
                self.note(format!(" fetch {uuid} from {from}"));
                node.fetch(&nodes[from], uuid);
                Ok(())
            }
            _ => {
                let batches = self.pick(&[1, 2, 100]);
                self.note(format!(" pull {batches} batches from {from}"));
                node.pull_some(&nodes[from], batches);
                Ok(())
            }
        }
    }

    fn any_record(&mut self, node: &Node) -> Uuid {
        self.pick(&node.store.snapshot().unwrap().uuids_after(None, usize::MAX).unwrap())
    }

    fn administer(&mut self, node: &Node, name: &str) -> Result<()> {
        let mut uuids = vec![self.any_record(node)];
        uuids.extend(node.store.snapshot()?.conflicts()?.iter().map(|conflict| conflict.uuid));
        let (uuid, choice) = (self.pick(&uuids), self.rng.u8(..7));
        self.note(format!(" administer {uuid} by {choice} as {name}"));
        match choice {
            0..=1 => node.try_undelete(uuid, None),
            2 => node.try_undelete(uuid, Some(name)),
            3 => node.write(|txn| txn.purge(uuid)),
            4 => node.try_resolve(uuid, Resolution::Dismiss),
            5 => node.try_resolve(uuid, Resolution::Merge),
            _ => node.try_resolve(uuid, Resolution::Rename(rdn(name))),
        }
    }
}

#[test]
fn any_history_keeps_each_node_sound_and_ends_with_all_equal() {
    for seed in seeds(0..40) {
        let (nodes, mut history) = (mesh::<3>(), History::new(seed));
        for _ in 0..2 {
            for _ in 0..50 {
                nodes[history.step(&nodes)].assert_sound();
            }
            heal(&nodes.each_ref());
        }
    }
}
