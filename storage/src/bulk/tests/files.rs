//! What import makes of good and bad files.

use super::*;
use crate::layer::DATA_FILE;

fn faults(ldif: &str) -> Vec<String> {
    import(&TempDir::new().unwrap(), ldif, true).unwrap().faults.iter().map(Fault::to_string).collect()
}

#[test]
fn a_dry_run_lists_every_fault_with_its_line() {
    let uuid = format!("entryUUID: {}\n", Uuid::max());
    let entries = [
        (account("a", "no colon\n"), "line 13: the line has no colon"),
        (account("b", "badge: red\n"), "line 19: attribute `badge` is unknown"),
        (account("c", "uidNumber: many\n"), "line 25: a value of `uidNumber` is not valid"),
        (account("d", "uid: D\n"), "line 31: `uid` already has this value"),
        (account("B", &uuid), "line 33: the DN is already there, on line 15"),
        (account("e", &uuid), "line 39: the entry on line 33 has the same entryUUID"),
        (account("f,ou=lost", ""), "line 45: the parent \"ou=lost,ou=people,dc=x\" is missing"),
        (account("g", "").replace("dc=x", "dc=y"), "line 50: the DN is outside the suffix"),
        (account("h", "createTimestamp: today\n"), "line 59: the value of `createTimestamp` has the wrong form"),
        (staff(&[]), "line 61: object class `groupOfNames` requires attribute `member`"),
    ];
    let found = faults(&entries.iter().fold(BASE.to_owned(), |ldif, (entry, _)| ldif + entry));
    assert_eq!(found.len(), entries.len(), "{found:#?}");
    found.iter().zip(entries).for_each(|(found, (_, expected))| assert!(found.starts_with(expected), "{found}"));
}

#[test]
fn a_dry_run_writes_nothing() {
    let folder = TempDir::new().unwrap();
    assert_eq!(import(&folder, BASE, true).unwrap().entries, 2);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_fault_in_the_last_entry_leaves_nothing() {
    let good: String = (0..2000).map(|number| account(&format!("u{number}"), "")).collect();
    let folder = TempDir::new().unwrap();
    import(&folder, &[BASE, &good, &staff(&[])].concat(), false).unwrap_err();
    assert!(!folder.path().join(DATA_FILE).exists() && !folder.path().join("incoming").exists());
}

#[test]
fn old_mac_line_ends_are_named_as_the_cause() {
    assert!(faults(&BASE.replace('\n', "\r"))[0].contains("carriage return"));
}

#[test]
fn a_file_with_no_entries_is_refused() {
    assert!(matches!(import(&TempDir::new().unwrap(), "version: 1\n", false), Err(BulkError::NoEntries)));
}

#[test]
fn the_report_names_what_was_dropped_and_who_cannot_bind() {
    let ldif = [BASE, &account("ada", "nsUniqueId: 1\nACI: a\naci: b\nuserPassword: {ODD}x\n")].concat();
    let report = import(&TempDir::new().unwrap(), &ldif, false).unwrap();
    assert_eq!(report.dropped, [("aci", 2), ("nsUniqueId", 1)].into());
    assert_eq!(report.unknown_schemes, [ADA]);
}

#[test]
fn another_servers_lock_on_an_account_is_never_dropped() {
    let node = Node::importing(1, &[BASE, &account("ada", "nsAccountLock: true\n")].concat());
    assert_eq!(node.values(ADA, "nsAccountLock"), ["true"]);
}

#[test]
fn only_a_text_keeps_its_trailing_space() {
    let ldif = [BASE, &account("ada", "objectClass: top \nuidNumber: 7 \ndescription: text \n")].concat();
    let node = Node::importing(1, &ldif);
    assert!(node.values(ADA, "objectClass").contains(&"top".into()));
    assert_eq!([node.values(ADA, "uidNumber"), node.values(ADA, "description")], [["7"], ["text "]]);
    assert_eq!(import(&TempDir::new().unwrap(), &ldif, true).unwrap().first_trailing_space, Some(15));
}

#[test]
fn an_export_has_parents_first_and_reads_back_as_itself() {
    let child = "dn: cn=phone,uid=ada,ou=people,dc=x\nobjectClass: device\n\n";
    let ldif = [child, &staff(&[ADA]), &account("ada", "description:: dHdvCmxpbmVz\n"), BASE].concat();
    let export = Node::importing(1, &ldif).export();
    let at = |dn: &str| export.find(&format!("dn: {dn}\n")).unwrap();
    assert!(["dc=x", "ou=people,dc=x", ADA, &format!("cn=phone,{ADA}")].map(at).is_sorted(), "{export}");

    let entries = |ldif: &str| ldif.split("\n\n").map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
    assert_eq!(entries(&Node::importing(2, &export).export()), entries(&export));
}

#[test]
fn a_clear_password_in_the_history_is_hashed_too() {
    let history = "pwdHistory: 20240101000000Z#1.2#6#s#cret\npwdHistory: 20240102000000Z#1.2#4#{T}x\n";
    let values = Node::importing(1, &[BASE, &account("ada", history)].concat()).values(ADA, "pwdHistory");
    assert!(values[0].starts_with("20240101000000Z#1.2#39#{T}") && values[0].len() == 23 + 39, "{values:?}");
    assert_eq!(values[1], "20240102000000Z#1.2#4#{T}x");
}

#[test]
fn any_tree_in_any_order_imports_as_the_oracle_has_it() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut dns = vec!["dc=x".to_owned()];
        for number in 0..random.usize(1..60) {
            dns.push(format!("ou={number},{}", dns[random.usize(..dns.len())]));
        }
        let entry = |dn: &String| match random.u8(..4) {
            0 => format!("dn: {dn}\nobjectClass: glue\n\n"),
            _ => {
                let member = &dns[random.usize(..dns.len())];
                format!("dn: {dn}\nobjectClass: device\nobjectClass: extensibleObject\ncn: a\nmember: {member}\n\n")
            }
        };
        let mut entries: Vec<_> = dns.iter().map(entry).collect();
        random.shuffle(&mut entries);
        // This runs the check.
        let export = Node::importing(1, &entries.concat()).export();
        assert_eq!(export.matches("\ncn: a\n").count(), entries.concat().matches("\ncn: a\n").count(), "seed {seed}");
    }
}
