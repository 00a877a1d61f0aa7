//! A mirror that reads again only what the stream names must equal the view.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use replication::link::Source;
use replication::{ServerId, Uuid};
use schema::{Dn, Filter, Schema};

use super::{KEPT_ROWS, Position};
use crate::{
    Attribute, Error, Everything, Modification, Operation, Options, Result, Scope, Selection, Settings, Store,
    Transaction,
};

const NOW: u64 = 5_000_000;
const RDNS: [&str; 5] = ["cn=a", "cn=b", "cn=c", "cn=d", "cn=e"];

static SCHEMA: LazyLock<Arc<Schema>> = LazyLock::new(|| Arc::new(Schema::builtin()));

/// By id, each entry's DN and attributes.
type View = BTreeMap<u32, (String, Vec<u8>)>;

fn dn(text: &str) -> Dn {
    SCHEMA.parse_dn(text.as_bytes()).unwrap()
}

fn settings(server: u16) -> Settings {
    Settings::new(ServerId(server), dn("o=x"), SCHEMA.clone())
}

fn attribute(name: &str, value: &str) -> Attribute {
    Attribute { description: SCHEMA.description(name.as_bytes()).unwrap(), values: vec![value.into()] }
}

fn add_group(txn: &Transaction<'_>, name: &str, member: &str, uuid: u128) -> Result<()> {
    let attributes = vec![attribute("objectClass", "groupOfNames"), attribute("member", member)];
    txn.add(&dn(name), attributes, Uuid::from_u128(uuid), Options::default()).map(drop)
}

fn founded() -> Store {
    let (store, suffix) = (Store::in_memory(settings(1)).unwrap(), vec![attribute("objectClass", "organization")]);
    store.write_now(NOW, |txn| txn.add(&dn("o=x"), suffix, Uuid::from_u128(1), Options::default())).unwrap();
    store
}

fn end(store: &Store) -> Position {
    store.snapshot().unwrap().stream_end().unwrap()
}

fn leads_on(store: &Store, since: Position) -> bool {
    store.snapshot().unwrap().window_since(since).unwrap().is_some()
}

fn view(store: &Store) -> View {
    let snapshot = store.snapshot().unwrap();
    let names = ["*", "entryUUID", "memberOf", "modifyTimestamp"].map(str::as_bytes);
    let selection = Selection::new(&SCHEMA, names.into_iter(), false);
    let mut search = snapshot.search(&dn("o=x"), Scope::Subtree, &Filter::And(Vec::new())).unwrap();
    let (mut walk, mut view) = (snapshot.walk(&mut search), View::new());
    while let Some(entry) = walk.next_entry().unwrap() {
        let mut attributes = Vec::new();
        entry.write_attributes(&selection, &Everything, &mut attributes).unwrap();
        view.insert(entry.id(), (String::from_utf8(entry.dn()).unwrap(), attributes));
    }
    view
}

/// A client's write, or one record from the other store in any order.
fn step(rng: &mut Rng, now: u64, store: &Store, other: &Store) {
    let shown: Vec<String> = view(store).into_values().map(|(name, _)| name).collect();
    let [name, parent, member] = [(); 3].map(|()| rng.choice(&shown).unwrap());
    let fresh = format!("{},{parent}", rng.choice(RDNS).unwrap());
    let member = if rng.bool() { member } else { &fresh };
    let outcome = store.write_now(now, |txn| match rng.u8(..12) {
        0..=2 => add_group(txn, &fresh, member, rng.u128(..)),
        3..=4 => {
            let operation = rng.choice([Operation::Add, Operation::Delete, Operation::Replace]).unwrap();
            let attribute = attribute(rng.choice(["member", "member", "owner"]).unwrap(), member);
            txn.modify(&dn(name), vec![Modification { operation, attribute }], Options::default())
        }
        5..=6 => txn.rename(&dn(name), &dn(&fresh), rng.bool(), Options::default()),
        7 if name != "o=x" => txn.delete_subtree(&dn(name), Options::default()),
        _ => {
            let theirs = other.snapshot()?;
            let change = theirs.facts(rng.choice(theirs.uuids_after(None, usize::MAX)?).unwrap(), None)?;
            txn.apply(change.uuid, change.record, None).map(drop)
        }
    });
    assert!(matches!(outcome, Ok(()) | Err(Error::Refused(_))), "{outcome:?}");
}

#[test]
fn the_stream_names_every_entry_that_any_history_changes() {
    for seed in 0..40 {
        let (mut rng, first) = (Rng::with_seed(seed), founded());
        let stores = [first.fork(settings(2)).unwrap(), first];
        let mut mirrors = stores.each_ref().map(|store| (end(store), view(store)));
        for turn in 1..150 {
            let at = rng.usize(..2);
            step(&mut rng, NOW + turn * 1_000_000, &stores[at], &stores[1 - at]);
            if rng.u64(..=seed % 4) > 0 {
                continue;
            }
            let (snapshot, now) = (stores[at].snapshot().unwrap(), view(&stores[at]));
            let (since, before) = std::mem::replace(&mut mirrors[at], (end(&stores[at]), now.clone()));
            let mut window = snapshot.window_since(since).unwrap().unwrap();
            window.widen(&snapshot, false).unwrap();
            for id in before.keys().chain(now.keys()) {
                let (old, new) = (before.get(id), now.get(id));
                assert!(old == new || window.changed.contains(*id), "seed {seed}, turn {turn}: {old:?} to {new:?}");
                let has_moved = old.is_some_and(|(old, _)| new.is_none_or(|(new, _)| old != new));
                assert!(!has_moved || window.moved.contains(*id), "seed {seed}, turn {turn}: {old:?} moved");
            }
        }
    }
}

#[test]
fn renaming_a_subtree_is_one_row() {
    let store = founded();
    let below = (0..200).map(|number| format!("cn={number},cn=a,o=x"));
    for (uuid, name) in (2..).zip(["cn=a,o=x".to_owned()].into_iter().chain(below)) {
        store.write_now(NOW, |txn| add_group(txn, &name, "o=x", uuid)).unwrap();
    }
    let before = end(&store);
    assert_eq!(before.number, 202);
    store.write_now(NOW, |txn| txn.rename(&dn("cn=a,o=x"), &dn("cn=b,o=x"), true, Options::default())).unwrap();
    assert_eq!(end(&store).number, before.number + 1);
}

#[test]
fn a_copy_that_went_its_own_way_does_not_know_the_original_s_positions() {
    let original = founded();
    let (copy, shared) = (original.fork(settings(1)).unwrap(), end(&original));
    original.write_now(NOW, |txn| add_group(txn, "cn=a,o=x", "o=x", 2)).unwrap();
    assert!(!leads_on(&copy, end(&original)));
    copy.write_now(NOW, |txn| add_group(txn, "cn=b,o=x", "o=x", 3)).unwrap();
    assert!(!leads_on(&copy, end(&original)) && leads_on(&copy, shared));
}

#[test]
fn no_position_leads_past_a_bulk_write() {
    let store = founded();
    let before = end(&store);
    store.write_now(NOW, |txn| add_group(txn, "cn=a,o=x", "o=x", 2)).unwrap();
    store.write_now(0, |txn| add_group(txn, "cn=b,o=x", "o=x", 3)).unwrap();
    assert!(!leads_on(&store, before) && leads_on(&store, end(&store)));
}

#[test]
fn a_new_row_takes_the_place_of_the_oldest() {
    let store = founded();
    let age = |txn: &Transaction<'_>| {
        txn.totals.borrow_mut().stream.number = KEPT_ROWS;
        Ok(())
    };
    store.write_now(NOW, age).unwrap();
    let position = |number| store.snapshot().unwrap().stream_position(number).unwrap();
    assert!(position(0).is_some());
    store.write_now(NOW, |txn| add_group(txn, "cn=a,o=x", "o=x", 2)).unwrap();
    assert!(position(0).is_none() && position(KEPT_ROWS).is_some());
}
