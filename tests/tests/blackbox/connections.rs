//! The limits on the number of connections, and on how long each may keep the node waiting.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use dirmesh_tests::entry::{people, person};
use dirmesh_tests::request::{self, filter, message};
use dirmesh_tests::{Cluster, Node, PEOPLE, SUFFIX, Scope, Topology, Wire, wait_for, wait_until};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::limits::{ADMIN_LIMIT_EXCEEDED, BUSY, admin_wire, assert_says, limited, restrict};

/// What the tests set the limits on time to.
const LIMIT: Duration = Duration::from_secs(2);

fn ping(wire: &mut Wire) -> Result<(), String> {
    wire.call(1, request::bind("", "")).map_err(|error| error.to_string())
}

/// It waits, since the node may not yet have noticed that an earlier connection has closed.
pub fn served(node: &Node, first_bytes: &str) -> Wire {
    wait_for("a connection is served", || {
        let mut wire = opened(node, first_bytes);
        ping(&mut wire).map(|()| wire)
    })
}

fn opened(node: &Node, first_bytes: &str) -> Wire {
    let mut wire = Wire::connect(node.address()).unwrap();
    wire.send(first_bytes.as_bytes()).unwrap();
    wire
}

#[track_caller]
fn assert_closed(mut wire: Wire, code: u32, text: &str) {
    let notice = wire.receive().unwrap().expect("a notice before the connection closes");
    assert!(notice.is_notice_of_disconnection(), "{notice:?}");
    assert_says(&notice, code, text);
    assert!(wire.receive().unwrap().is_none());
}

fn resident_bytes(node: &Node) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", node.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() << 10
}

fn open_files(node: &Node) -> usize {
    fs::read_dir(format!("/proc/{}/fd", node.pid())).unwrap().count()
}

fn under_ulimit(limits: &str) -> Node {
    let mut node = Node::stopped();
    node.start_under(Command::new("sh").args(["-c", &format!("{limits} && exec \"$@\""), "sh"]));
    node
}

#[test]
fn a_connection_beyond_the_total_is_told_so_until_another_closes() {
    let node = limited("connections = 3", vec![]);
    let mut open = [(); 3].map(|()| served(&node, ""));
    assert_closed(opened(&node, ""), BUSY, "limits.connections`");
    open.iter_mut().for_each(|wire| ping(wire).unwrap());
    assert_eq!(node.status().server_id, 1);
    drop(open);
    served(&node, "");
}

#[test]
fn an_address_has_a_cap_of_its_own_but_loopback_has_none() {
    let mut node = limited("connections_per_address = 2", vec![]);
    let _local = [(); 5].map(|()| admin_wire(&node));
    node.reconfigure(|settings| settings.last_lines.push("[proxy_protocol]\nfrom = ['127.0.0.1']".into()));
    let [one, other] = [7, 8].map(|host| format!("PROXY TCP4 192.0.2.{host} 127.0.0.1 4000 389\r\n"));
    let [first, _second] = [(); 2].map(|()| served(&node, &one));
    assert_closed(opened(&node, &one), BUSY, "limits.connections_per_address");
    served(&node, &other);
    drop(first);
    served(&node, &one);
}

#[test]
fn a_node_that_is_full_of_clients_still_serves_its_peers() {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    cluster.import(1, &[dirmesh_tests::entry::base(), vec![person("ada")]].concat());
    cluster[1].configure(|settings| settings.last_lines.push("[limits]\nconnections = 1".into()));
    cluster[1].start();
    let _only_client = served(&cluster[1], "");
    cluster[2].start();
    wait_until("the peer has its copy", || cluster[2].status().entries == cluster[1].status().entries);
}

#[test]
fn a_connection_is_closed_only_once_it_has_been_idle_for_its_time() {
    let node = limited("idle_time = '2s'", vec![]);
    let (mut wire, began) = (admin_wire(&node), Instant::now());
    let mut last_request = began;
    wait_until("a busy connection has outlived the limit", || {
        last_request = Instant::now();
        ping(&mut wire).unwrap();
        began.elapsed() > LIMIT * 3 / 2
    });
    assert_closed(wire, ADMIN_LIMIT_EXCEEDED, "limits.idle_time");
    assert!((LIMIT..3 * LIMIT).contains(&last_request.elapsed()));
}

#[test]
fn a_message_must_be_finished_in_time_however_steadily_it_drips() {
    let node = limited("message_time = '2s'", vec![]);
    let (mut idle, mut wire) = (admin_wire(&node), admin_wire(&node));
    let bind = message(1, request::bind("", ""));
    // The input always ends in half a message, but never in the same one.
    let ((head, tail), began) = (bind.split_at(5), Instant::now());
    wire.send(head).unwrap();
    wait_until("messages that are finished in time have outlived the limit", || {
        wire.send(&[tail, head].concat()).unwrap();
        assert_eq!(wire.receive().unwrap().unwrap().code, Some(0));
        began.elapsed() > LIMIT * 3 / 2
    });

    let (mut wire, began) = (admin_wire(&node), Instant::now());
    wire.send(&[0x30, 0x83, 1, 0, 0]).unwrap();
    wait_until("the node hangs up", || wire.send(&[0]).is_err());
    assert!(began.elapsed() >= LIMIT);
    assert_closed(opened(&node, "0"), ADMIN_LIMIT_EXCEEDED, "limits.message_time");
    ping(&mut idle).unwrap();
}

#[test]
fn a_handshake_must_be_finished_in_time() {
    let node = limited("handshake_time = '2s'", vec![]);
    let (mut prompt, began) = (node.over_ldaps(), Instant::now());
    assert!(Wire::connect(node.tls_address()).unwrap().receive().unwrap().is_none());
    assert!((LIMIT..3 * LIMIT).contains(&began.elapsed()));
    assert!(prompt.has(""));
}

#[test]
fn a_client_that_stops_reading_holds_little_memory_delays_nobody_and_is_dropped_in_the_end() {
    let bulky = people("p", 100).into_iter().map(|entry| entry.with("audio", "x".repeat(20_000)));
    let node = limited("stall_time = '2s'", bulky.collect());
    let dump = || request::search(PEOPLE, Scope::OneLevel, filter::everything(), &[]);
    let (mut bystander, mut wire) = (node.admin(), admin_wire(&node));
    let (before, files, began) = (resident_bytes(&node), open_files(&node), Instant::now());
    // Two gigabytes of replies.
    wire.send(&(2..1002).flat_map(|id| message(id, dump())).collect::<Vec<_>>()).unwrap();
    wait_until("the node hangs up", || {
        assert!(bystander.has(SUFFIX));
        assert!(resident_bytes(&node) < before + (32 << 20));
        open_files(&node) < files
    });
    assert!(began.elapsed() >= LIMIT);

    let (mut wire, began) = (admin_wire(&node), Instant::now());
    wire.send(&(2..1002).flat_map(|id| message(id, dump())).collect::<Vec<_>>()).unwrap();
    wait_until("a slow reader has outlived the limit", || {
        (0..100).for_each(|_| assert_ne!(wire.receive().unwrap().expect("an open connection").id, 0));
        began.elapsed() > LIMIT * 2
    });
}

#[test]
fn ten_thousand_idle_connections_cost_under_200_mb_whatever_the_soft_limit_on_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let node = under_ulimit("ulimit -S -n 1024");
    let mut open: Vec<_> = (0..10_000).map(|_| admin_wire(&node)).collect();
    let bytes = resident_bytes(&node);
    println!("the node holds {} MB", bytes / 1_000_000);
    assert!(bytes < 200_000_000);
    ping(&mut open[0]).unwrap();
}

#[test]
fn clients_cannot_take_the_files_that_the_node_itself_needs() {
    let node = under_ulimit("ulimit -n 128");
    let _open = [(); 64].map(|()| served(&node, ""));
    assert_closed(opened(&node, ""), BUSY, "limit on open files");
    let _flood = [(); 200].map(|()| opened(&node, ""));
    node.reload();
}

#[test]
fn running_out_of_files_is_survived() {
    let mut node = limited("", vec![]);
    let mut admin = node.admin();
    restrict(&node, Resource::Nofile, open_files(&node) as u64 + 5);
    let flood = [(); 50].map(|()| opened(&node, ""));
    wait_until("the node says why it accepts no more", || node.log().contains("raise the limit on open files"));
    admin.add_all(&[person("ada")]);
    drop(flood);
    assert!(node.admin().has(&person("ada").dn));
    node.stop();
}
