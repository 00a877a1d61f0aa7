//! The audit log.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use dirmesh_tests::code::{INVALID_CREDENTIALS, SUCCESS};
use dirmesh_tests::entry::{person, person_dn, ssha};
use dirmesh_tests::{ADMIN, Node, PEOPLE, SUFFIX};
use ldap3::controls::{ProxyAuth, TxnSpec};
use ldap3::exop::{EndTxn, PasswordModify};
use serde_json::{Value, json};

use crate::write_controls::start_transaction;

const FILE: &str = "audit.jsonl";

fn audited() -> Node {
    let mut node = Node::single();
    node.reconfigure(|settings| settings.first_lines.push(format!("audit_log = '{FILE}'")));
    node
}

fn lines(node: &Node, file: &str) -> Vec<Value> {
    let text = fs::read_to_string(node.folder().join(file)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn outline(node: &Node) -> Vec<Value> {
    let brief =
        |line: &Value| json!([line["operation"], line["by"], line["dn"], line["result"], line["csn"].is_string()]);
    lines(node, FILE).iter().map(brief).collect()
}

#[test]
fn each_write_and_failed_bind_has_one_line_and_nothing_else_has_any() {
    let (node, ada, eve) = (audited(), person_dn("ada"), person_dn("eve"));
    let mut admin = node.admin();
    admin.add(&person("ada"));
    admin.add(&person("ada"));
    admin.replace(&ada, "title", "two\nlines");
    let csn = admin.read(&ada, &["entryCSN"]).value("entryCSN").to_owned();
    admin.rename(&ada, "uid=eve", None);
    node.anonymous().delete(&eve);
    admin.delete(&eve);
    assert_eq!(node.anonymous().bind(&ada, "wrong"), INVALID_CREDENTIALS);
    node.run("undelete", &[&eve]).success();

    let expected = [
        json!(["add", ADMIN, ada, 0, true]),
        json!(["add", ADMIN, ada, 68, false]),
        json!(["modify", ADMIN, ada, 0, true]),
        json!(["rename", ADMIN, ada, 0, true]),
        json!(["delete", "", eve, 8, false]),
        json!(["delete", ADMIN, eve, 0, true]),
        json!(["bind", "", ada, 49, false]),
        json!(["undelete", ADMIN, null, 0, true]),
    ];
    assert_eq!(outline(&node), expected);
    let modify = &lines(&node, FILE)[2];
    assert_eq!(modify["csn"], csn);
    assert!(modify["client"].as_str().unwrap().starts_with("127.0.0.1:"));
    let change = json!({"kind": "replace", "attribute": "title", "value_count": 1, "values": ["two\nlines"]});
    assert_eq!(modify["changes"], json!([change]));
}

#[test]
fn no_secret_is_written_however_it_is_sent() {
    let (node, ada, hash) = (audited(), person_dn("ada"), ssha("hush"));
    let mut admin = node.admin();
    assert_eq!(admin.add(&person("ada").with("userPassword", "hush")), SUCCESS);
    for name in ["userPassword", "USERPASSWORD;x-old", "2.5.4.35", "userPasword"] {
        admin.replace(&ada, name, &hash);
    }
    let change = PasswordModify { user_id: Some(&ada), old_pass: None, new_pass: Some("hush") };
    admin.ldap().extended(change).unwrap().success().unwrap();
    admin.delete(&format!("userPassword=hush,{PEOPLE}"));
    node.anonymous().bind("hush", "hush");

    let text = fs::read_to_string(node.folder().join(FILE)).unwrap();
    assert!(["hush", &hash, "ARGON2"].iter().all(|secret| !text.contains(secret)), "{text}");
    assert_eq!((outline(&node).len(), &outline(&node)[5]), (8, &json!(["password", ADMIN, ada, 0, true])));
}

#[test]
fn the_file_is_its_owners_alone_and_a_reload_reopens_it() {
    let mut node = audited();
    let mut admin = node.admin();
    admin.add(&person("ada"));
    fs::rename(node.folder().join(FILE), node.folder().join("old")).unwrap();
    node.reload();
    admin.add(&person("bob"));
    assert_eq!(fs::metadata(node.folder().join(FILE)).unwrap().permissions().mode() & 0o777, 0o600);

    node.configure(|settings| settings.first_lines = vec!["audit_log = 'no/such/folder'".into()]);
    assert!(node.run("reload", &[]).failure().contains("name a file in a folder"));
    admin.add(&person("eve"));
    node.reconfigure(|settings| settings.first_lines.clear());
    admin.replace(SUFFIX, "description", "unseen");
    assert_eq!([lines(&node, "old").len(), lines(&node, FILE).len()], [1, 2]);
}

#[test]
fn the_updates_of_a_transaction_have_the_result_of_the_whole() {
    let (node, ada, nobody) = (audited(), person_dn("ada"), person_dn("nobody"));
    let mut admin = node.admin();
    admin.add(&person("ada"));
    for dns in [&[&ada, &nobody][..], &[&ada]] {
        let txn_id = &start_transaction(&mut admin);
        for dn in dns {
            admin.ldap().with_controls(TxnSpec { txn_id }).delete(dn).unwrap().success().unwrap();
        }
        admin.ldap().extended(EndTxn { txn_id, commit: true }).unwrap();
    }
    let expected =
        [(&ada, 32), (&nobody, 32), (&ada, 0)].map(|(dn, code)| json!(["delete", ADMIN, dn, code, code == 0]));
    assert_eq!(outline(&node)[1..], expected);
}

#[test]
fn a_write_for_someone_else_names_both() {
    let (node, ada) = (audited(), person_dn("ada"));
    let mut admin = node.admin();
    admin.add(&person("ada"));
    admin.ldap().with_controls(ProxyAuth { authzid: format!("dn:{ada}") }).delete(&ada).unwrap();
    let line = &lines(&node, FILE)[1];
    assert_eq!(json!([line["by"], line["acting_as"], line["result"]]), json!([ADMIN, ada, 50]));
}

#[test]
fn half_a_line_that_a_loss_of_power_left_does_not_spoil_the_next() {
    let mut node = audited();
    node.stop();
    let file = node.write_file(FILE, r#"{"time":"20"#);
    node.start();
    node.admin().add_all(&[person("ada")]);
    node.kill();
    let text = fs::read_to_string(file).unwrap();
    let line: Value = serde_json::from_str(text.lines().nth(1).unwrap()).unwrap();
    assert_eq!(line["dn"], person_dn("ada"));
}
