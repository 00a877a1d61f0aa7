//! The harness. DNs are written without the suffix, and attributes as `name: value`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use dirmesh_storage::upkeep::{ConflictKind, Resolution};
use dirmesh_storage::{
    Attribute, Error, Everything, Modification, Operation, Options, Refusal, Result, Scope, Selection, Settings, Store,
    Transaction, ber,
};
use replication::link::{Batch, Identity, Provider, Request, Response, Source, Timing};
use replication::{ServerId, Uuid};
use schema::{Dn, Filter, Schema};

pub const ADA: &str = "uid=ada,ou=people";
pub const BOB: &str = "uid=bob,ou=people";
pub const EVE: &str = "uid=eve,ou=people";
pub const STAFF: &str = "cn=staff";
pub const NONE: [&str; 0] = [];
pub const ADMIN: Options<'static> = Options { by: "cn=admin", permissive: false, relax: false };

pub static SCHEMA: LazyLock<Arc<Schema>> = LazyLock::new(|| Arc::new(Schema::builtin()));

pub fn full(name: &str) -> String {
    if name.is_empty() { "o=x".into() } else { format!("{name},o=x") }
}

fn short(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    text.strip_suffix("o=x").map_or(&*text, |rest| rest.trim_end_matches(',')).into()
}

pub fn dn(name: &str) -> Dn {
    rdn(&full(name))
}

pub fn rdn(text: &str) -> Dn {
    SCHEMA.parse_dn(text.as_bytes()).unwrap()
}

pub fn settings(server: u16) -> Settings {
    Settings::new(ServerId(server), dn(""), SCHEMA.clone())
}

fn attribute(name: &str, values: &[&str]) -> Attribute {
    let description = SCHEMA.description(name.as_bytes()).unwrap();
    let value = |value: &&str| if description.kind.is_dn() { full(value).as_str().into() } else { (*value).into() };
    Attribute { values: values.iter().map(value).collect(), description }
}

#[track_caller]
pub fn refusal<T: std::fmt::Debug>(outcome: Result<T>) -> Refusal {
    match outcome {
        Err(Error::Refused(refusal)) => *refusal,
        other => panic!("not refused: {other:?}"),
    }
}

/// Nodes that all hold `ou=people` with Ada and Bob, the empty `ou=a` and `ou=b`, and a group with Ada in it.
pub fn mesh<const N: usize>() -> [Node; N] {
    let nodes = empty_mesh();
    let first = &nodes[0];
    ["", "ou=people", "ou=a", "ou=b", ADA, BOB].iter().for_each(|name| first.add(name, &[]));
    first.add(STAFF, &["member: uid=ada,ou=people"]);
    nodes[1..].iter().for_each(|node| node.pull(first));
    nodes
}

pub fn empty_mesh<const N: usize>() -> [Node; N] {
    let clock = Rc::new(Cell::new(1_800_000_000));
    std::array::from_fn(|at| Node::on(Store::in_memory(settings(at as u16 + 1)).unwrap(), clock.clone()))
}

/// Fails unless every node is then sound, and shows the same directory and the same conflicts.
#[track_caller]
pub fn heal(nodes: &[&Node]) {
    nodes[1..].iter().for_each(|node| nodes[0].pull(node));
    nodes[1..].iter().for_each(|node| node.pull(nodes[0]));
    let state = |node: &Node| {
        let snapshot = node.store.snapshot().unwrap();
        (node.directory(), snapshot.conflicts().unwrap(), snapshot.summary().unwrap().digest)
    };
    nodes.iter().for_each(|node| node.assert_sound());
    nodes[1..].iter().for_each(|node| assert_eq!(state(node), state(nodes[0])));
}

pub struct Node {
    pub store: Store,
    /// Shared, and a second later at each write, so a story's order is its CSNs' order.
    clock: Rc<Cell<u64>>,
    pub skew_seconds: Cell<i64>,
}

impl Node {
    pub fn on(store: Store, clock: Rc<Cell<u64>>) -> Self {
        Self { store, clock, skew_seconds: Cell::new(0) }
    }

    pub fn backup(&self, server: u16) -> Self {
        Self::on(self.store.fork(settings(server)).unwrap(), self.clock.clone())
    }

    pub fn write<T>(&self, work: impl FnOnce(&Transaction<'_>) -> Result<T>) -> Result<T> {
        self.clock.set(self.clock.get() + 1);
        self.store.write_now(self.clock.get().saturating_add_signed(self.skew_seconds.get()) * 1_000_000, work)
    }

    /// The RDN says what it is: `uid` a person, `cn` a group, `ou` a unit.
    pub fn try_add(&self, name: &str, more: &[&str]) -> Result<()> {
        let usual: &[&str] = match name.split('=').next() {
            Some("uid") => &["objectClass: inetOrgPerson", "cn: Someone", "sn: Someone"],
            Some("cn") => &["objectClass: groupOfNames"],
            Some("ou") => &["objectClass: organizationalUnit"],
            _ => &["objectClass: organization"],
        };
        let pairs = usual.iter().chain(more).map(|line| line.split_once(": ").unwrap());
        let attributes = pairs.map(|(name, value)| attribute(name, &[value])).collect();
        let uuid =
            Uuid::from_u128(u128::from(self.clock.get()).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835));
        self.write(|txn| txn.add(&dn(name), attributes, uuid, ADMIN))
    }

    pub fn try_modify(&self, name: &str, steps: &[(Operation, &str, &[&str])]) -> Result<()> {
        let step = |&(operation, name, values): &_| Modification { operation, attribute: attribute(name, values) };
        self.write(|txn| txn.modify(&dn(name), steps.iter().map(step).collect(), ADMIN))
    }

    pub fn try_rename(&self, name: &str, target: &str, delete_old_rdn: bool) -> Result<()> {
        self.write(|txn| txn.rename(&dn(name), &dn(target), delete_old_rdn, ADMIN))
    }

    pub fn try_undelete(&self, uuid: Uuid, new_rdn: Option<&str>) -> Result<()> {
        self.write(|txn| txn.undelete(uuid, new_rdn.map(rdn).as_ref(), ADMIN))
    }

    pub fn try_resolve(&self, uuid: Uuid, resolution: Resolution) -> Result<()> {
        self.write(|txn| txn.resolve(uuid, resolution, ADMIN))
    }

    #[track_caller]
    pub fn add(&self, name: &str, more: &[&str]) {
        self.try_add(name, more).unwrap()
    }

    #[track_caller]
    pub fn add_value(&self, name: &str, attribute: &str, value: &str) {
        self.try_modify(name, &[(Operation::Add, attribute, &[value])]).unwrap()
    }

    #[track_caller]
    pub fn remove_value(&self, name: &str, attribute: &str, value: &str) {
        self.try_modify(name, &[(Operation::Delete, attribute, &[value])]).unwrap()
    }

    #[track_caller]
    pub fn replace(&self, name: &str, attribute: &str, values: &[&str]) {
        self.try_modify(name, &[(Operation::Replace, attribute, values)]).unwrap()
    }

    #[track_caller]
    pub fn rename(&self, name: &str, target: &str) {
        self.try_rename(name, target, true).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, name: &str) {
        self.write(|txn| txn.delete(&dn(name), ADMIN)).unwrap()
    }

    #[track_caller]
    pub fn undelete(&self, uuid: Uuid) {
        self.try_undelete(uuid, None).unwrap()
    }

    #[track_caller]
    pub fn purge(&self, uuid: Uuid) {
        self.write(|txn| txn.purge(uuid)).unwrap()
    }

    pub fn pull(&self, provider: &Node) {
        self.pull_some(provider, usize::MAX);
    }

    /// A connection that breaks after this many batches. Returns the bytes that they took.
    pub fn pull_some(&self, from: &Node, mut batches: usize) -> usize {
        let identity = |node: &Node| Identity {
            server: node.store.snapshot().unwrap().settings().server,
            instance: Uuid::nil(),
            suffix: full(""),
            suffix_key: dn("").key().into(),
            schema_fingerprint: 0,
        };
        let (mut provider, _) = Provider::new(identity(from), Timing::default());
        let cookie = self.store.snapshot().unwrap().summary().unwrap().cookie;
        provider.receive(Request::Hello(identity(self))).unwrap();
        provider.receive(Request::Pull { cookie, skip: Vec::new() }).unwrap();
        let (source, mut bytes) = (from.store.snapshot().unwrap(), 0);
        while batches > 0
            && let Some(response) = provider.poll(&source, Duration::ZERO, 0).unwrap()
        {
            if let Response::Batch(batch) = response {
                (bytes, batches) = (bytes + postcard::to_stdvec(&batch).unwrap().len(), batches - 1);
                self.write(|txn| txn.receive(batch)).unwrap();
            }
        }
        bytes
    }

    /// Takes one record out of turn, as a repair does.
    pub fn fetch(&self, from: &Node, uuid: Uuid) {
        let changes = vec![from.store.snapshot().unwrap().facts(uuid, None).unwrap()];
        self.write(|txn| txn.receive(Batch::Repair { changes, last: true })).unwrap();
    }

    #[track_caller]
    pub fn assert_sound(&self) {
        assert_eq!(self.store.snapshot().unwrap().verify().unwrap(), []);
    }

    pub fn has(&self, name: &str) -> bool {
        self.store.snapshot().unwrap().lookup(&dn(name)).unwrap().is_some()
    }

    #[track_caller]
    pub fn is_glue(&self, name: &str) -> bool {
        self.store.snapshot().unwrap().find(&dn(name)).unwrap().is_glue()
    }

    #[track_caller]
    pub fn uuid(&self, name: &str) -> Uuid {
        self.store.snapshot().unwrap().find(&dn(name)).unwrap().uuid()
    }

    #[track_caller]
    pub fn values(&self, name: &str, attribute: &str) -> Vec<String> {
        let (snapshot, description) = (self.store.snapshot().unwrap(), SCHEMA.description(attribute.as_bytes()));
        let values = snapshot.find(&dn(name)).unwrap().values(&description.unwrap()).unwrap();
        sorted(values.iter().map(|value| short(value)))
    }

    pub fn search(&self, filter: &str) -> Vec<String> {
        self.search_in("", Scope::Subtree, filter)
    }

    pub fn search_in(&self, base: &str, scope: Scope, filter: &str) -> Vec<String> {
        let (snapshot, filter) = (self.store.snapshot().unwrap(), Filter::parse(&SCHEMA, filter).unwrap());
        let mut search = snapshot.search(&dn(base), scope, &filter).unwrap();
        let (mut walk, mut found) = (snapshot.walk(&mut search), Vec::new());
        while let Some(entry) = walk.next_entry().unwrap() {
            found.extend(entry.matches(&filter, &Everything).unwrap().then(|| short(&entry.dn())));
        }
        sorted(found)
    }

    /// The same by testing every entry, with no plan.
    pub fn scan(&self, filter: &str) -> Vec<String> {
        let (snapshot, filter) = (self.store.snapshot().unwrap(), Filter::parse(&SCHEMA, filter).unwrap());
        let mut all = self.search("(&)");
        all.retain(|name| snapshot.find(&dn(name)).unwrap().matches(&filter, &Everything).unwrap());
        all
    }

    /// All that a client can read, but for the local `modifyTimestamp`.
    pub fn directory(&self) -> BTreeMap<String, Vec<String>> {
        let snapshot = self.store.snapshot().unwrap();
        let selection = Selection::new(&SCHEMA, [&b"*"[..], b"+"].into_iter(), false);
        let lines = |name: String| {
            let mut bytes = Vec::new();
            snapshot.find(&dn(&name)).unwrap().write_attributes(&selection, &Everything, &mut bytes).unwrap();
            let mut lines = Vec::new();
            for attribute in ber::attributes(&bytes).filter(|attribute| attribute.description != b"modifyTimestamp") {
                lines.extend(attribute.values().map(|value| short(&[attribute.description, b": ", value].concat())));
            }
            assert!(!lines.is_empty());
            (name, sorted(lines))
        };
        self.search("(&)").into_iter().map(lines).collect()
    }

    pub fn conflicts(&self) -> Vec<(ConflictKind, String)> {
        let snapshot = self.store.snapshot().unwrap();
        let conflicts = snapshot.conflicts().unwrap();
        assert_eq!(conflicts.len(), snapshot.conflict_count().unwrap());
        conflicts.into_iter().map(|conflict| (conflict.kind, short(conflict.dn.as_bytes()))).collect()
    }

    pub fn bin(&self, name: &str) -> Vec<Uuid> {
        self.store.snapshot().unwrap().find_deleted(&dn(name)).unwrap().iter().map(|deleted| deleted.uuid).collect()
    }

    pub fn record(&self, uuid: Uuid) -> replication::Record {
        self.store.snapshot().unwrap().facts(uuid, None).unwrap().record
    }
}

fn sorted(values: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut values = Vec::from_iter(values);
    values.sort();
    values
}

/// Adds Eve at both nodes and heals. Oslo's holds the DN; returns the UUID of Lima's, the twin.
pub fn twin_eves(oslo: &Node, lima: &Node) -> Uuid {
    oslo.add(EVE, &["mail: eve@oslo", "displayName: Oslo", "userPassword: oslo"]);
    lima.add(EVE, &["mail: eve@lima", "displayName: Lima", "userPassword: lima", "employeeNumber: 7"]);
    let twin = lima.uuid(EVE);
    heal(&[oslo, lima]);
    twin
}

/// Moves `ou=a` and `ou=b` under each other and heals, which leaves `ou=a,ou=b`.
pub fn cycle(oslo: &Node, lima: &Node) {
    oslo.rename("ou=a", "ou=a,ou=b");
    lima.rename("ou=b", "ou=b,ou=a");
    heal(&[oslo, lima]);
}
