//! The log's formats, and its line for each operation.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::thread;

use dirmesh_tests::entry::{self, person, person_dn};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Node, SUFFIX, wait_until};
use rustix::fs::{CWD, Mode, OFlags, mkfifoat};
use serde_json::{Value, json};

fn logging_node(format: &str) -> Node {
    let mut node = Node::stopped();
    node.configure(|settings| settings.first_lines.push(format!("log_format = {format:?}\nlog_operations = true")));
    node.start();
    node.admin().add_all(&entry::base());
    node
}

fn json_lines(node: &Node) -> Vec<Value> {
    node.log().lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

#[test]
fn every_line_is_json_and_a_search_is_told_without_its_values() {
    let mut node = logging_node("json");
    node.admin().add(&person("ada"));
    node.admin().find("(&(|(uid=ada)(cn=a*d*))(!(mail=*)))");
    node.stop();

    let lines = json_lines(&node);
    assert!(lines.iter().all(|line| ["time", "level", "message"].iter().all(|key| line[key].is_string())));
    let search = lines.iter().find(|line| line["operation"] == "search").unwrap();
    let told = ["by", "dn", "filter", "entries", "result"].map(|key| &search[key]);
    assert_eq!(json!(told), json!([ADMIN, SUFFIX, "(&(|(uid=?)(cn=?*?*))(!(mail=*)))", 1, 0]));
}

#[test]
fn no_password_reaches_the_log() {
    let mut node = logging_node("text");
    let (ada, mut admin) = (person_dn("ada"), node.admin());
    admin.add(&person("ada").with("userPassword", "hunter2-added"));
    admin.replace(&ada, "userPassword", "hunter2-replaced");
    admin.compare(&ada, "userPassword", "hunter2-compared");
    admin.find("(|(userPassword=hunter2)(userPassword:2.5.13.17:=hunter2)(cn=*hunter2*))");
    let change = ldap3::exop::PasswordModify { user_id: Some(&ada), old_pass: None, new_pass: Some("hunter2-set") };
    admin.ldap().extended(change).unwrap();
    node.anonymous().bind(&ada, "hunter2-wrong");
    node.anonymous().bind("hunter2-in-the-wrong-field", "ada");
    node.stop();

    let log = node.log();
    assert!(log.contains(&format!(r#"operation="bind" by="" dn="{ada}" result=49"#)), "{log}");
    assert!(log.contains(r#"oid="1.3.6.1.4.1.4203.1.11.1""#), "{log}");
    assert!(!log.contains("hunter2") && !log.contains(ADMIN_PASSWORD), "{log}");
}

#[test]
fn a_clients_text_stays_text_on_one_short_line() {
    for format in ["text", "json"] {
        let mut node = logging_node(format);
        let mut admin = node.admin();
        admin.has(&format!("cn=one\ntwo\u{1b}[0m\u{2028}\\\",{SUFFIX}"));
        admin.has(&format!("cn={},{SUFFIX}", "é".repeat(5000)));
        node.stop();

        let log = node.log();
        assert!(log.contains(r#"cn=one\ntwo\u001b[0m\u2028\\\",dc="#), "{log}");
        assert!(log.lines().all(|line| line.len() < 1000), "{log}");
    }
}

#[test]
fn a_reload_turns_the_operation_log_on() {
    let mut node = Node::single();
    node.configure(|settings| settings.first_lines.push("log_format = \"json\"\nlog_operations = true".into()));
    node.run("reload", &[]).success();
    node.admin().find("(uid=ada)");
    wait_until("the search is logged", || node.log().contains(r#""operation":"search""#));
    assert!(!node.log().contains(r#""add""#));
}

/// A node that has served a write, and the full pipe `stderr` that it logs to.
fn node_with_a_stalled_log() -> (Node, File) {
    let mut node = Node::stopped();
    node.configure(|settings| settings.first_lines.push("log_operations = true".into()));
    let path = node.folder().join("stderr");
    mkfifoat(CWD, &path, Mode::RWXU).unwrap();
    let no_wait = OFlags::NONBLOCK.bits() as i32;
    let mut pipe = File::options().read(true).write(true).custom_flags(no_wait).open(&path).unwrap();
    while pipe.write(&[b'\n'; 4096]).is_ok() {}
    node.start_under(Command::new("sh").args(["-c", r#"exec "$@" 2>"$0""#]).arg(path));
    node.run("reload", &[]).success();
    node.admin().add_all(&entry::base());
    (node, pipe)
}

#[test]
fn a_node_serves_and_stops_while_nobody_reads_its_log() {
    let (mut node, _pipe) = node_with_a_stalled_log();
    assert!(node.admin().has(SUFFIX));
    node.stop();
}

#[test]
fn lines_that_had_to_wait_get_out_before_the_exit() {
    let (mut node, pipe) = node_with_a_stalled_log();
    let reader = File::open(node.folder().join("stderr")).unwrap();
    drop(pipe);
    let log = thread::spawn(|| io::read_to_string(reader).unwrap());
    node.stop();
    let log = log.join().unwrap();
    assert!(["serves", "reloaded", r#"operation="add""#, "stopping"].iter().all(|text| log.contains(text)), "{log}");
}
