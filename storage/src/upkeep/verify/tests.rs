//! Damage that only a bug or a bad disk could do, so it is done here from inside.

use std::sync::Arc;

use replication::{ServerId, Uuid};
use schema::Schema;

use crate::layer::Table;
use crate::{Attribute, Options, Settings, Store, Totals};

/// Has a row in every table.
fn sample() -> Store {
    let schema = Arc::new(Schema::builtin());
    let dn = |text: &str| schema.parse_dn(text.as_bytes()).expect("a DN");
    let store = Store::in_memory(Settings::new(ServerId(1), dn("o=x"), schema.clone())).expect("a store");
    let entries: [(&str, &[(&str, &str)]); 4] = [
        ("o=x", &[("objectClass", "organization")]),
        ("cn=staff,o=x", &[("objectClass", "groupOfNames"), ("member", "cn=ada,o=x"), ("member", "cn=eve,o=x")]),
        ("cn=ada,o=x", &[("objectClass", "device")]),
        ("cn=bob,o=x", &[("objectClass", "device")]),
    ];
    for (number, (name, values)) in (1..).zip(entries) {
        let attribute = |&(name, value): &(&str, &str)| Attribute {
            description: schema.description(name.as_bytes()).expect("an attribute"),
            values: vec![value.into()],
        };
        let (attributes, uuid) = (values.iter().map(attribute).collect(), Uuid::from_u128(number));
        store.write_now(5_000_000, |txn| txn.add(&dn(name), attributes, uuid, Options::default())).expect("an add");
    }
    store.write_now(6_000_000, |txn| txn.delete(&dn("cn=bob,o=x"), Options::default())).expect("a delete");
    store
}

fn keys_of(store: &Store, table: Table) -> Vec<Vec<u8>> {
    let snapshot = store.snapshot().expect("a snapshot");
    if table.holds_sets() {
        snapshot.rows.sets(table, &[], &[]).expect("sets").map(|set| set.expect("a set").0.to_vec()).collect()
    } else {
        snapshot.rows.rows(table, &[], &[]).expect("rows").map(|row| row.expect("a row").0.to_vec()).collect()
    }
}

fn assert_found_and_mended(what: &str, damage: impl FnOnce(&Store, &crate::Transaction<'_>)) {
    let store = sample();
    let findings = || store.snapshot().and_then(|snapshot| snapshot.verify()).expect("a verdict");
    let totals = || {
        let totals = store.snapshot().and_then(|snapshot| snapshot.totals()).expect("the totals");
        Totals { stream: Default::default(), ..totals }
    };
    assert_eq!(findings(), []);
    let (before, copy) = (totals(), sample());
    store
        .write_now(0, |txn| {
            damage(&copy, txn);
            Ok(())
        })
        .expect("the damage");
    assert_ne!(findings(), [], "{what}");
    assert!(store.repair().expect("a repair") > 0, "{what}");
    assert_eq!((findings(), totals()), (Vec::new(), before), "{what}");
}

#[test]
fn lost_and_stray_rows_of_each_derived_table_are_found_and_mended() {
    for table in Table::ALL.into_iter().filter(|&table| super::is_derived(table)) {
        assert_found_and_mended(&format!("{table:?} lost"), |copy, txn| {
            keys_of(copy, table).iter().for_each(|key| txn.out.delete(table, key))
        });
        assert_found_and_mended(&format!("{table:?} stray"), |copy, txn| match &keys_of(copy, table)[0] {
            key if table.holds_sets() => txn.out.mark(table, key, 999, true),
            _ => txn.out.put(table, &[0xee; 4], b"stray"),
        });
    }
}

#[test]
fn a_wrong_count_is_found_and_mended() {
    assert_found_and_mended("entries", |_, txn| txn.totals.borrow_mut().entries += 1);
}

#[test]
fn a_record_with_a_wrong_digest_is_found_and_mended() {
    assert_found_and_mended("digest", |_, txn| {
        let id = crate::tree::FIRST_ID;
        let mut stored = txn.whole(id).expect("a record");
        stored.digest = Default::default();
        txn.out.put(Table::Records, &id.to_be_bytes(), &stored.encode(txn.schema()));
    });
}
