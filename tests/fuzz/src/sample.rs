//! A small directory, and the reads that follow whatever a target has done to it.

use std::io;
use std::sync::{Arc, LazyLock};

use replication::{ServerId, Uuid};
use schema::{Dn, Filter, Schema, ldif};
use storage::{Attribute, Everything, Options, Scope, Settings, Store, bulk};

pub static SCHEMA: LazyLock<Arc<Schema>> = LazyLock::new(|| Arc::new(Schema::builtin()));
/// Targets change only forks of it.
pub static STORE: LazyLock<Store> = LazyLock::new(|| filled(Store::in_memory(settings(1)).unwrap()));

pub const NOW_UNIX_MICROS: u64 = 1_800_000_000_000_000;
pub const LDIF: &str = "dn: o=x\nobjectClass: organization\no: x\n\n\
    dn: uid=ada,o=x\nobjectClass: inetOrgPerson\nuid: ada\ncn;lang-fr: Adé\ncn: Ada\nsn: L\nuserPassword: {T}a\n\n\
    dn: uid=bob,o=x\nobjectClass: account\nuid: bob\n\n\
    dn: cn=g,o=x\nobjectClass: groupOfNames\ncn: g\nmember: uid=ada,o=x\nmember: uid=bob,o=x\nmember: cn=no,o=x\n";

pub fn dn(text: &str) -> Dn {
    SCHEMA.parse_dn(text.as_bytes()).unwrap()
}

pub fn settings(server: u16) -> Settings {
    Settings::new(ServerId(server), dn("o=x"), SCHEMA.clone())
}

/// With [`LDIF`]'s entries, one of them in the recycle bin.
pub fn filled(store: Store) -> Store {
    for (entry, number) in ldif::Reader::new(LDIF.as_bytes()).zip(1..) {
        let entry = entry.unwrap();
        let attributes = entry.values().map(|value| Attribute {
            description: SCHEMA.description(value.description).unwrap(),
            values: vec![value.bytes.into()],
        });
        let (name, attributes) = (SCHEMA.parse_dn(&entry.dn).unwrap(), attributes.collect());
        let uuid = Uuid::from_u128(number);
        store.write_now(NOW_UNIX_MICROS, |txn| txn.add(&name, attributes, uuid, Options::default())).unwrap();
    }
    store.write_now(NOW_UNIX_MICROS, |txn| txn.delete(&dn("uid=bob,o=x"), Options::default())).unwrap();
    store
}

pub fn search(store: &Store, filter: &Filter) -> storage::Result<()> {
    let snapshot = store.snapshot()?;
    let mut search = snapshot.search(&dn("o=x"), Scope::Subtree, filter)?;
    let mut walk = snapshot.walk(&mut search);
    while let Some(entry) = walk.next_entry()? {
        entry.matches(filter, &Everything)?;
    }
    Ok(())
}

/// What a client and an admin would do next. Any of it may fail.
pub fn use_store(store: &Store) {
    let _ = search(store, &Filter::parse(&SCHEMA, "(|(uid=ada)(memberOf=cn=g,o=x))").unwrap());
    let _ = bulk::export(store, io::sink(), &|_| {});
    if let Ok(snapshot) = store.snapshot() {
        let _ = snapshot.conflicts();
        let _ = snapshot.verify();
    }
    let _ = store.write_now(NOW_UNIX_MICROS, |txn| txn.delete(&dn("uid=ada,o=x"), Options::default()));
}
