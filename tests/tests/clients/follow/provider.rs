//! An OpenLDAP provider as sites run it, and nodes that follow one.

use std::env;
use std::process::Command;

use dirmesh_tests::entry::{self, Entry};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Authority, Node, Output, SUFFIX, Scope, Server, run, wait_for};
use serde_json::Value;

/// With it, a refresh has a delete phase. Without it, a present phase.
pub(crate) const SESSION_LOG: &str = "syncprov-sessionlog 1000";

const SYNCPROV: &str = "overlay syncprov";

/// An empty, stopped slapd with the syncprov, memberof and refint overlays. It takes any client with a certificate from
/// `authority` for its admin.
pub(crate) fn slapd(server_id: usize, authority: &Authority) -> Node {
    let mut slapd = Node::new(Server::Slapd, server_id, authority, &env::temp_dir());
    slapd.configure(|settings| {
        let mapping = format!("authz-regexp \"^cn=test node\" \"{ADMIN}\"");
        settings.first_lines = vec!["moduleload refint".into(), "TLSVerifyClient try".into(), mapping];
        let overlays = ["overlay memberof", "overlay refint", "refint_attributes member owner", SYNCPROV];
        settings.last_lines = overlays.map(String::from).into();
    });
    slapd
}

/// Makes stopped slapds one cluster, in which each takes changes from all others.
pub(crate) fn join(slapds: &mut [Node]) {
    let urls: Vec<String> = slapds.iter().map(Node::tls_url).collect();
    for slapd in slapds {
        let own = slapd.tls_url();
        slapd.configure(|settings| {
            settings.peers = urls.iter().filter(|url| **url != own).cloned().collect();
            // It comes with the peers.
            settings.last_lines.retain(|line| line != SYNCPROV);
        });
    }
}

/// A running provider that holds [`entry::base`] and `entries`. `lines` end its config.
pub(crate) fn provider(lines: &[&str], entries: &[Entry]) -> Node {
    let mut slapd = slapd(1, &Authority::generate());
    slapd.configure(|settings| settings.last_lines.extend(lines.iter().map(|line| line.to_string())));
    slapd.import(&[&entry::base(), entries].concat());
    slapd.start();
    slapd
}

/// Writes a `[follow]` table that binds as the admin, in place of any other. A running node is not told.
pub(crate) fn follow(node: &mut Node, url: &str) {
    node.write_file("follow.secret", &format!("{ADMIN_PASSWORD}\r\n"));
    follow_with(node, &format!("url = {url:?}\nbind_dn = {ADMIN:?}\npassword_file = \"follow.secret\""));
}

pub(crate) fn follow_with(node: &mut Node, keys: &str) {
    node.configure(|settings| settings.last_lines = vec![format!("[follow]\n{keys}")]);
}

/// A new node, once it has copied the provider at `url`.
pub(crate) fn follower(url: &str) -> Node {
    let mut node = Node::stopped();
    follow(&mut node, url);
    resume(&mut node);
    node
}

/// Starts the node, and waits until its refresh is whole.
#[track_caller]
pub(crate) fn resume(node: &mut Node) {
    node.start();
    wait_for_link(node, |link| link["state"] == "live");
}

/// Gives the `follow` of the node's status once it passes `holds`.
#[track_caller]
pub(crate) fn wait_for_link(node: &Node, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for("the link to the provider is as expected", || {
        let link = node.status_json(&[])["follow"].take();
        if holds(&link) { Ok(link) } else { Err(link.to_string()) }
    })
}

#[track_caller]
pub(crate) fn wait_for_error(node: &Node, cause: &str) {
    wait_for_link(node, |link| link["error"].as_str().is_some_and(|error| error.contains(cause)));
}

/// Waits until both show the same entries, with the same entryUUIDs.
#[track_caller]
pub(crate) fn wait_until_same(provider: &Node, node: &Node) {
    let read =
        |node: &Node| node.admin().search(SUFFIX, Scope::Subtree, "(objectClass=*)", &["*", "entryUUID"]).entries;
    wait_for("the node shows what the provider does", || {
        let (theirs, ours) = (read(provider), read(node));
        let odd = |one: &[Entry], other: &[Entry]| {
            Vec::from_iter(one.iter().filter(|it| !other.contains(it)).take(5).cloned())
        };
        if theirs == ours { Ok(()) } else { Err(format!("{:#?}\n{:#?}", odd(&theirs, &ours), odd(&ours, &theirs))) }
    });
}

/// Waits until the node has taken every write that the provider has had so far.
#[track_caller]
pub(crate) fn catch_up(provider: &Node, node: &Node) {
    let mark = fastrand::u64(..).to_string();
    assert_eq!(provider.admin().replace(SUFFIX, "description", &mark), dirmesh_tests::code::SUCCESS);
    wait_for("the node has the provider's last write", || {
        let found = node.admin().search(SUFFIX, Scope::Base, &format!("(description={mark})"), &[]);
        if found.entries.is_empty() { Err(format!("{found:?}")) } else { Ok(()) }
    });
}

/// Runs `dirmesh diff` as the admin of both.
pub(crate) fn diff(first: &Node, second: &Node, arguments: &[&str]) -> Output {
    let mut command = Command::new(Server::Dirmesh.binary());
    command.args(["diff", &first.url(), &second.url(), "--bind-dn", ADMIN, "--password-file"]);
    run(command.arg(first.write_file("diff.secret", ADMIN_PASSWORD)).args(arguments))
}

/// Each conflict's kind and DN.
pub(crate) fn conflicts(node: &Node) -> Vec<String> {
    let all: Vec<Value> = serde_json::from_str(&node.run("conflicts", &["--json"]).success()).unwrap();
    all.iter().map(|it| format!("{} {}", it["kind"].as_str().unwrap(), it["dn"].as_str().unwrap())).collect()
}
