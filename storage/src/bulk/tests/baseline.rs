//! An import is a baseline: it never overrides what the cluster knows.

use replication::Csn;

use super::*;

const UUID: &str = "597ae2f6-16a6-1027-98f4-d28b5365dc14";
const CSN_2024: &str = "20240101000000.000000Z#000000#001#000000";
const CSN_2025: &str = "20250101000000.000000Z#000000#002#000000";

fn with_ada(more_lines: &str) -> String {
    [BASE, &account("ada", more_lines)].concat()
}

#[test]
fn an_import_needs_an_empty_store_even_if_the_records_are_only_in_the_log() {
    let node = Node::open(1, TempDir::new().unwrap());
    node.write(|txn| {
        txn.add(&dn("dc=x"), vec![attribute("objectClass", "domain")], Uuid::new_v4(), Options::default())
    });
    let error = import(&node.crash(), BASE, false).unwrap_err();
    assert!(error.to_string().contains("ldapadd"), "{error}");
}

#[test]
fn a_store_that_was_opened_but_never_written_counts_as_empty() {
    let folder = Node::open(1, TempDir::new().unwrap()).crash();
    import(&folder, BASE, false).unwrap();
    assert_eq!(Node::open(1, folder).values("dc=x", "dc"), ["x"]);
}

#[test]
fn entry_uuid_and_timestamps_are_kept() {
    let given = [
        ("entryUUID", UUID),
        ("creatorsName", "cn=first"),
        ("createTimestamp", "20190304101500Z"),
        ("modifiersName", "cn=second"),
        ("modifyTimestamp", "20240612083000Z"),
    ];
    let node = Node::importing(1, &with_ada(&given.map(|(name, value)| format!("{name}: {value}\n")).concat()));
    given.iter().for_each(|(name, value)| assert_eq!(node.values(ADA, name), [*value]));
}

#[test]
fn a_missing_entry_uuid_is_derived_from_the_normalized_dn() {
    let respelt = with_ada("").replace(ADA, "UID=Ada, OU=People, DC=X");
    let [plain, respelt] = [with_ada(""), respelt].map(|ldif| Node::importing(1, &ldif).values(ADA, "entryUUID"));
    assert_eq!(plain, respelt);
}

#[test]
fn one_file_imported_on_several_nodes_is_one_directory() {
    let ldif = with_ada("userPassword: secret\n") + &staff(&[ADA, "cn=stranger"]);
    let [oslo, lima] = [1, 2].map(|server| Node::importing(server, &ldif));
    assert_eq!(oslo.summary().digest, lima.summary().digest);
    assert_eq!(oslo.export(), lima.export());
}

#[test]
fn all_facts_share_the_files_highest_csn_as_their_stamp() {
    let node = Node::importing(1, &with_ada(&format!("entryCSN: {CSN_2024}\ncontextCSN: {CSN_2025}\n")));
    for entry in ["dc=x", ADA] {
        assert_eq!(node.values(entry, "entryCSN"), ["20250101000000.000000Z#000000#000#000000"]);
    }
}

#[test]
fn the_stamp_counts_as_seen_by_the_clock() {
    let node = Node::importing(1, &with_ada(&format!("entryCSN: {CSN_2025}\n")));
    node.replace(ADA, "description", "new");
    assert!(node.summary().cookie.of(ServerId(1)) > Csn::parse(CSN_2025).unwrap());
}

#[test]
fn a_client_write_beats_a_newer_file() {
    let oslo = Node::importing(1, &with_ada(""));
    oslo.replace(ADA, "description", "written");
    let lima = Node::importing(2, &with_ada(&format!("description: imported\nentryCSN: {CSN_2025}\n")));
    oslo.exchange(&lima);
    assert_eq!(lima.values(ADA, "description"), ["written"]);
}

#[test]
fn an_import_does_not_bring_a_deleted_entry_back() {
    let oslo = Node::importing(1, &with_ada(""));
    oslo.delete(ADA);
    let lima = Node::importing(2, &with_ada(&format!("entryCSN: {CSN_2025}\n")));
    oslo.exchange(&lima);
    assert!(!lima.export().contains(ADA));
}

#[test]
fn a_clients_creation_voids_the_facts_of_an_import() {
    let oslo = Node::importing(1, BASE);
    oslo.add_ada(UUID.parse().unwrap());
    let lima = Node::importing(2, &with_ada(&format!("description: imported\nentryUUID: {UUID}\n")));
    oslo.exchange(&lima);
    assert!(lima.values(ADA, "description").is_empty());
}

#[test]
fn the_oldest_file_voids_the_facts_of_other_imports() {
    let oslo = Node::importing(1, &with_ada(&format!("description: old\nentryCSN: {CSN_2024}\n")));
    let lima = Node::importing(2, &with_ada(&format!("description: new\nentryCSN: {CSN_2025}\n")));
    oslo.exchange(&lima);
    assert_eq!(lima.values(ADA, "description"), ["old"]);
}

#[test]
fn an_imported_entry_has_no_claim_and_yields_to_any() {
    let (oslo, lima) = (Node::importing(1, BASE), Node::importing(2, &with_ada("")));
    oslo.add_ada(Uuid::max());
    oslo.exchange(&lima);
    assert_eq!(lima.values(ADA, "entryUUID"), [Uuid::max().to_string()]);
}

#[test]
fn members_resolve_against_the_whole_file() {
    let node = Node::importing(1, &(staff(&["UID=Ada,ou=people,dc=x", "cn=stranger"]) + &with_ada("")));
    assert_eq!(node.values(STAFF, "member"), ["cn=stranger", ADA]);
    assert_eq!(node.values(ADA, "memberOf"), [STAFF]);
}

#[test]
fn an_import_never_moves_the_cookie() {
    let node = Node::importing(1, &with_ada(&format!("entryCSN: {CSN_2024}\ncontextCSN: {CSN_2025}\n")));
    assert!(node.summary().cookie.is_empty());
}

#[test]
fn a_clear_password_is_salted_by_the_uuid_and_the_files_hash() {
    let accounts: String = (0..20).map(|number| account(&format!("u{number}"), "userPassword: secret\n")).collect();
    let ldif = with_ada("userPassword: secret\n") + &accounts;
    let (node, other_file) = (Node::importing(1, &ldif), Node::importing(1, &(ldif + "# changed\n")));
    assert!(!node.export().contains("secret"));
    assert_ne!(node.values(ADA, "userPassword"), node.values("uid=u19,ou=people,dc=x", "userPassword"));
    assert_ne!(node.values(ADA, "userPassword"), other_file.values(ADA, "userPassword"));
}

#[test]
fn an_export_holds_context_csn_and_nothing_that_follows_from_the_entries() {
    let node = Node::importing(1, &(with_ada("") + &staff(&[ADA])));
    node.replace(ADA, "description", "new");
    let export = node.export();
    assert!(export.contains(&format!("contextCSN: {}\n", node.summary().cookie.of(ServerId(1)))), "{export}");
    for name in ["memberOf", "entryDN", "hasSubordinates", "subschemaSubentry"] {
        assert!(!export.contains(name), "{export}");
    }
}

#[test]
fn an_entry_that_breaks_the_schema_is_marked_and_imports_only_with_its_mark() {
    let node = Node::importing(1, &(with_ada("") + &staff(&[ADA])));
    node.delete(ADA);
    let export = node.export();
    assert_eq!(Node::importing(2, &export).values(STAFF, "cn"), ["staff"]);
    let unmarked = export.replace("dirmeshSchemaViolation", "# ");
    assert!(import(&TempDir::new().unwrap(), &unmarked, false).unwrap_err().to_string().contains("`member`"));
}

#[test]
fn a_value_that_breaks_its_syntax_survives_an_export() {
    let node = Node::importing(1, &with_ada("fax: 555 #1\ndirmeshSchemaViolation: any\n"));
    assert_eq!(node.export().matches("dirmeshSchemaViolation").count(), 1);
    assert_eq!(Node::importing(2, &node.export()).values(ADA, "fax"), ["555 #1"]);
}

#[test]
fn a_marked_entry_keeps_what_a_wider_schema_allowed() {
    let node = Node::importing(1, &with_ada("objectClass: badged\nbadge: red\ndirmeshSchemaViolation: any\n"));
    let export = node.export();
    assert!(export.contains("objectClass: badged\n") && export.contains("badge: red\n"), "{export}");
    assert_eq!(Node::importing(2, &export).export(), export);
}

#[test]
fn glue_imports_as_a_tombstone_with_a_uuid_of_its_own() {
    let (oslo, lima) = (Node::importing(1, BASE), Node::importing(2, BASE));
    oslo.delete("ou=people,dc=x");
    lima.add_ada(Uuid::new_v4());
    oslo.exchange(&lima);

    let copy = Node::importing(3, &oslo.export());
    assert_eq!(copy.values("ou=people,dc=x", "objectClass"), ["glue", "top"]);
    copy.delete(ADA);
    assert!(!copy.export().contains("ou=people"));

    let unharmed = Node::importing(4, BASE);
    unharmed.pull(&copy);
    assert_eq!(unharmed.values("ou=people,dc=x", "objectClass"), ["organizationalUnit"]);
}

#[test]
fn an_imported_subentry_is_no_stray_although_no_provider_lists_it() {
    let subentry = "dn: cn=rules,dc=x\nobjectClass: subentry\ncn: rules\nsubtreeSpecification: {}\n\n";
    let node = Node::importing(1, &[BASE, subentry, &account("ada", "")].concat());
    let snapshot = node.store.snapshot().unwrap();
    let [rules, ada] = ["cn=rules,dc=x", ADA].map(|text| snapshot.find(&dn(text)).unwrap().uuid());
    assert_eq!(snapshot.imported_strays(|uuid| uuid != rules && uuid != ada).unwrap().uuids, [ada]);
}
