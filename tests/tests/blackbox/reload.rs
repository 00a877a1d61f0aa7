//! A reload applies the whole file or none of it, and drops no client.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::time::Duration;

use dirmesh_tests::code::{INVALID_CREDENTIALS, SIZE_LIMIT_EXCEEDED, SUCCESS};
use dirmesh_tests::entry::{base, people, person, person_dn, ssha};
use dirmesh_tests::{
    ADMIN, ADMIN_PASSWORD, Authority, Client, Cluster, Entry, Node, Port, Proxy, SUFFIX, Signal, Topology, wait_until,
};
use rustix::process::{Pid, kill_process};

pub const BADGE_SCHEMA: &str = "attributetype ( 1.3.6.1.4.1.32473.1.1 NAME 'badge' EQUALITY caseIgnoreMatch
  SYNTAX 1.3.6.1.4.1.1466.115.121.1.15 )
objectclass ( 1.3.6.1.4.1.32473.2.1 NAME 'badged' SUP top AUXILIARY MUST badge )
";

pub fn add_badge_schema(node: &mut Node) {
    node.write_file("badge.schema", BADGE_SCHEMA);
    node.reconfigure(|settings| settings.last_lines.push("[schema]\nfiles = ['badge.schema']".into()));
}

pub fn badged(uid: &str) -> Entry {
    person(uid).with_all("objectClass", ["inetOrgPerson", "badged"]).with("badge", "Gold")
}

#[test]
fn a_peer_is_removed_and_added_while_the_other_link_stays() {
    let mut cluster = Cluster::mesh(3);
    let dialled = cluster.link(1, 2).connections();
    let mut removed = None;
    cluster[1].reconfigure(|settings| removed = settings.peers.pop());
    assert_eq!(cluster[1].status().peers.len(), 1);
    cluster.at(3).add(person("relayed"));
    cluster.settle();

    cluster[1].reconfigure(|settings| settings.peers.extend(removed));
    cluster.wait_until_linked();
    assert_eq!(cluster.link(1, 2).connections(), dialled);
}

#[test]
fn a_new_certificate_is_shown_to_new_clients_and_old_ones_stay() {
    let node = Node::single();
    let mut old = node.over_ldaps().bound(ADMIN, ADMIN_PASSWORD);
    let next = Authority::generate();
    next.certify(node.folder());
    assert!(next.connect(&node.tls_url()).is_err());
    node.reload();
    assert!(next.connect(&node.tls_url()).is_ok());
    assert!(old.has(SUFFIX));
}

#[test]
fn the_cluster_moves_to_a_new_ca_and_a_node_left_behind_is_shut_out() {
    let mut cluster = Cluster::mesh(3);
    let next = Authority::generate();
    let both = fs::read_to_string(cluster[1].folder().join("ca.crt")).unwrap() + &next.pem();
    for id in [1, 2, 3] {
        cluster[id].write_file("ca.crt", &both);
        cluster[id].reload();
    }
    for id in [1, 2] {
        next.certify(cluster[id].folder());
        cluster[id].reload();
    }
    for id in [1, 2] {
        cluster[id].write_file("ca.crt", &next.pem());
        cluster[id].reload();
    }
    cluster[1].wait_for_link_error("not from this cluster's CA");
    cluster[3].wait_for_link_error("does not trust");

    next.certify(cluster[3].folder());
    cluster[3].reload();
    cluster.at(3).add(person("ada"));
    cluster.settle();
}

#[test]
fn a_link_ends_with_the_certificate_that_it_was_made_with_and_comes_back_once_that_is_renewed() {
    let (mut cluster, authority) = (Cluster::stopped(2, Topology::Chain), Authority::generate());
    for id in [1, 2] {
        cluster[id].write_file("ca.crt", &authority.pem());
        authority.certify(cluster[id].folder());
    }
    cluster.start_all();
    cluster.isolate(2, Proxy::cut);
    authority.certify_for(cluster[2].folder(), Duration::from_secs(3));
    cluster[2].reload();
    cluster.heal();
    cluster[1].wait_for_link_error("has expired");
    cluster[2].wait_for_link_error("out of date");

    authority.certify(cluster[2].folder());
    cluster[2].reload();
    cluster.wait_until_linked();
}

#[test]
fn a_listener_is_added_and_removed_and_its_clients_stay() {
    let (mut node, port) = (Node::single(), Port::reserve());
    let url = format!("ldap://{}", port.address());
    node.reconfigure(|settings| settings.listen.push(url.clone()));
    let mut client = Client::try_admin(&url).unwrap();
    node.reconfigure(|settings| settings.listen.truncate(2));
    wait_until("the port is closed", || TcpStream::connect(port.address()).is_err());
    assert!(client.has(SUFFIX));
}

#[test]
fn two_listeners_swap_their_schemes() {
    let mut node = Node::single();
    let mut old = node.admin();
    let authority = Authority::generate();
    authority.certify(node.folder());
    let [secure, plain] = [format!("ldaps://{}", node.address()), format!("ldap://{}", node.tls_address())];
    node.reconfigure(|settings| settings.listen = vec![secure.clone(), plain.clone()]);
    assert!(authority.connect(&secure).unwrap().bound(ADMIN, ADMIN_PASSWORD).has(SUFFIX));
    assert!(Client::try_admin(&plain).unwrap().has(SUFFIX));
    assert!(old.has(SUFFIX));
}

#[test]
fn sighup_applies_a_limit_to_a_client_that_is_connected() {
    let mut node = Node::single();
    node.admin().add_all(&[people("p", 5), vec![person("ada").with("userPassword", ssha("secret"))]].concat());
    let mut ada = node.anonymous().bound(&person_dn("ada"), "secret");
    assert_eq!(ada.find("(uid=*)").outcome, SUCCESS);
    node.configure(|settings| settings.last_lines.push("[limits]\nsearch_size = 2".into()));
    kill_process(Pid::from_raw(node.pid().cast_signed()).unwrap(), Signal::HUP).unwrap();
    wait_until("the limit applies", || ada.find("(uid=*)").outcome == SIZE_LIMIT_EXCEEDED);
}

#[test]
fn the_log_level_changes_both_ways() {
    let mut node = Node::single();
    node.reconfigure(|settings| settings.first_lines = vec!["log_level = 'error'".into()]);
    assert!(!node.log().contains("reloaded"));
    node.reconfigure(|settings| settings.first_lines.clear());
    assert!(node.log().contains("reloaded"));
}

#[test]
fn the_admins_password_is_read_again_from_its_file() {
    let node = Node::single();
    node.write_file("admin.hash", &ssha("another"));
    let inline = format!("password = {:?}", ssha(ADMIN_PASSWORD));
    let config = fs::read_to_string(node.config()).unwrap().replace(&inline, "password_file = 'admin.hash'");
    fs::write(node.config(), config).unwrap();
    node.reload();
    assert_eq!(node.anonymous().bind(ADMIN, ADMIN_PASSWORD), INVALID_CREDENTIALS);
    assert_eq!(node.anonymous().bind(ADMIN, "another"), SUCCESS);
}

#[test]
fn a_new_schema_file_applies_to_a_client_that_is_connected() {
    let mut node = Node::single();
    let mut admin = node.admin();
    assert_ne!(admin.add(&badged("ada")), SUCCESS);
    add_badge_schema(&mut node);
    assert_eq!(admin.add(&badged("ada")), SUCCESS);
    assert_eq!(admin.find("(badge=gold)").dns(), [person_dn("ada")]);
}

#[test]
fn searches_stay_right_while_an_index_is_built() {
    let mut node = Node::stopped();
    let titled = |(number, entry): (usize, Entry)| entry.with("title", format!("t{}", number % 1000));
    node.import(&[base(), people("p", 5000).into_iter().enumerate().map(titled).collect()].concat());
    node.start();
    let (mut admin, mut expected) = (node.admin(), 5);
    node.reconfigure(|settings| settings.last_lines.push("[indexes]\nequality = ['title']".into()));
    wait_until("the index is whole", || {
        let whole = node.status_json(&[])["indexing"] == false;
        assert_eq!(admin.add(&person(&format!("new{expected}")).with("title", "t999")), SUCCESS);
        expected += 1;
        assert_eq!(admin.find("(title=t999)").dns().len(), expected);
        whole
    });
    node.run("check", &[]).success();
}

/// Each refused file also adds a listener, which must not appear.
#[track_caller]
fn assert_refused(cause: &str, damage: impl FnOnce(&mut Node)) {
    let (mut node, port) = (Node::single(), Port::reserve());
    let mut admin = node.over_ldaps().bound(ADMIN, ADMIN_PASSWORD);
    node.configure(|settings| settings.listen.push(format!("ldap://{}", port.address())));
    damage(&mut node);
    let error = node.run("reload", &[]).failure();
    assert!(error.contains(cause), "{error}");
    kill_process(Pid::from_raw(node.pid().cast_signed()).unwrap(), Signal::HUP).unwrap();
    wait_until("the log names the cause", || node.log().contains("nothing was reloaded") && node.log().contains(cause));

    wait_until("the port is closed", || TcpStream::connect(port.address()).is_err());
    assert_eq!(admin.add(&person("ada")), SUCCESS);
    assert!(node.over_ldaps().bound(ADMIN, ADMIN_PASSWORD).has(&person_dn("ada")));
}

#[test]
fn a_bad_file_changes_nothing() {
    assert_refused("line 5", |node| node.configure(|settings| settings.first_lines.push("nonsense".into())));
}

#[test]
fn a_key_that_does_not_match_changes_nothing() {
    assert_refused("does not match", |node| {
        fs::copy(Node::stopped().folder().join("node.key"), node.folder().join("node.key")).unwrap();
    });
}

#[test]
fn a_port_that_is_taken_changes_nothing() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ldap://{}", taken.local_addr().unwrap());
    assert_refused("stop whatever uses it", |node| node.configure(|settings| settings.listen.push(url)));
}

#[test]
fn a_setting_that_cannot_change_live_is_named() {
    assert_refused("`server_id` cannot change", |node| node.configure(|settings| settings.server_id = 9));
    assert_refused("`suffix` cannot change", |node| node.configure(|settings| settings.suffix = "o=other".into()));
    assert_refused("`data_dir` cannot change", |node| {
        node.write_file("dirmesh.toml", &fs::read_to_string(node.config()).unwrap().replace("\"data\"", "'moved'"));
    });
}

#[test]
fn a_service_manager_hears_when_the_node_is_ready_and_when_it_stops() {
    let mut node = Node::stopped();
    let path = node.folder().join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    node.start_under(Command::new("env").env("NOTIFY_SOCKET", &path));
    node.stop();
    for expected in ["READY=1", "STOPPING=1"] {
        let mut notice = [0; 64];
        let length = manager.recv(&mut notice).unwrap();
        assert_eq!(str::from_utf8(&notice[..length]).unwrap().trim(), expected);
    }
}
