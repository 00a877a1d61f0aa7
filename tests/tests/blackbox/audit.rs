//! The audit log.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use dirmesh_tests::code::{INVALID_CREDENTIALS, SUCCESS};
use dirmesh_tests::entry::{person, person_dn, ssha};
use dirmesh_tests::{ADMIN, Node, PEOPLE, SUFFIX};
use ldap3::exop::PasswordModify;
use serde_json::{Value, json};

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
