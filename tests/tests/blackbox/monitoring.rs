//! The `[http]` listener.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use dirmesh_tests::entry::{self, person, person_dn};
use dirmesh_tests::{ADMIN, Cluster, Http, Node, PEOPLE, Page, Proxy, Topology, wait_until};

fn operations(operation: &str, result: u32) -> String {
    format!(r#"dirmesh_operations_total{{operation="{operation}",result="{result}"}}"#)
}

#[test]
fn operations_are_counted_by_result_and_timed() {
    let mut node = Node::single();
    let http = Http::turn_on(&mut node);
    let mut admin = node.admin();
    admin.add(&person("ada"));
    admin.add(&person("ada"));
    admin.compare(&person_dn("ada"), "sn", "ada");
    admin.find("(uid=ada)");
    admin.has(&person_dn("nobody"));
    admin.replace(&person_dn("ada"), "mail", "ada@example.com");
    admin.rename(&person_dn("ada"), "uid=augusta", None);
    admin.delete(PEOPLE);
    node.over_start_tls().bind(ADMIN, "wrong");

    let reads = [("bind", 0), ("bind", 49), ("compare", 6), ("search", 0), ("search", 32), ("extended", 0)];
    let writes = [("add", 0), ("add", 68), ("modify", 0), ("modify_dn", 0), ("delete", 66)];
    for (operation, result) in reads.into_iter().chain(writes) {
        assert_eq!(http.metric(&operations(operation, result)), Some(1.0), "{operation} {result}");
    }
    assert_eq!(http.metric(r#"dirmesh_operation_duration_seconds_count{operation="add"}"#), Some(2.0));
    assert!(http.metric(r#"dirmesh_operation_duration_seconds_sum{operation="add"}"#) > Some(0.0));
    assert!(http.metric("dirmesh_sync_duration_seconds_count") >= Some(3.0));
    assert_eq!(http.metric("dirmesh_entries"), Some(entry::base().len() as f64 + 1.0));
    http.wait_for_metric("dirmesh_open_connections", 1.0);
    drop(admin);
    http.wait_for_metric("dirmesh_open_connections", 0.0);

    for path in ["/", "/metrics"] {
        assert!(!http.get(path).body.contains("augusta"), "{path} shows an entry");
    }
}

#[test]
fn a_search_of_many_slices_counts_once() {
    let mut node = Node::stopped();
    let people = (0..300).map(|number| person(&format!("p{number}")).with("description", "x".repeat(4000)));
    let http = Http::configure(&mut node);
    node.start();
    node.admin().add_all(&entry::base().into_iter().chain(people).collect::<Vec<_>>());
    assert_eq!(node.admin().find("(uid=p*)").entries.len(), 300);
    assert_eq!(http.metric(&operations("search", 0)), Some(1.0));
}

#[test]
fn a_new_node_is_not_ready_until_it_has_its_copy_and_then_stays_ready() {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    let http = Http::configure(&mut cluster[2]);
    cluster.isolate(2, Proxy::cut);
    cluster.start_all();
    cluster.at(1).add_all(&entry::base());
    assert_eq!((http.get("/health/live").code, http.get("/health/ready").code), (200, 503));

    cluster.heal();
    wait_until("node 2 is ready", || http.get("/health/ready").code == 200);
    assert!(cluster[2].admin().has(PEOPLE));

    cluster.isolate(2, Proxy::cut);
    let peer = format!("ldaps://{}", cluster.link(2, 1).address());
    http.wait_for_metric(&format!(r#"dirmesh_peer_state{{peer="{peer}",state="live"}}"#), 0.0);
    assert_eq!(http.get("/health/ready").code, 200);
}

#[test]
fn an_alarm_shows_in_the_metrics_and_on_the_page() {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    let http = Http::configure(&mut cluster[1]);
    cluster[2].configure(|settings| settings.last_lines.push("[schema]\nrfc2307bis = true".into()));
    cluster.start_all();
    http.wait_for_metric(r#"dirmesh_alarms{kind="schema_mismatch"}"#, 1.0);
    assert!(http.get("/").body.contains("<li>schema mismatch"));
}

#[test]
fn the_listener_follows_a_reload_unless_that_fails() {
    let mut node = Node::single();
    let first = Http::turn_on(&mut node);
    let second = Http::configure(&mut node);
    let squatter = TcpListener::bind(second.address()).unwrap();
    assert!(node.run("reload", &[]).failure().contains("http.listen"));
    assert_eq!(first.get("/health/live").code, 200);

    drop(squatter);
    wait_until("the port is free, and the reload succeeds", || node.run("reload", &[]).status.success());
    assert_eq!(second.get("/health/live").code, 200);
    wait_until("the old port is closed", || TcpStream::connect(first.address()).is_err());

    node.configure(|settings| settings.last_lines = vec!["[http]\nlisten = \":9389\"".into()]);
    assert!(node.run("reload", &[]).failure().trim_end().ends_with("such as \"127.0.0.1:9389\""));
    node.configure(|settings| settings.last_lines.clear());
    node.run("reload", &[]).success();
    wait_until("the listener is off", || TcpStream::connect(second.address()).is_err());
}

#[test]
fn bad_requests_are_refused() {
    let mut node = Node::single();
    let http = Http::turn_on(&mut node);
    let code = |request: &[u8]| Page::ask(http.address(), request).map(|page| page.code);
    assert_eq!(code(b"POST /metrics HTTP/1.1\r\n\r\n").unwrap(), 405);
    assert_eq!(code(b"\x30\x0c\x02\x01\xff\r\n\r\n").unwrap(), 400);
    assert_eq!(http.get("/dirmesh.toml").code, 404);
    // The node may close the connection before all of this is sent.
    let long = format!("GET / HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(1 << 20));
    assert_eq!(code(long.as_bytes()).unwrap_or(431), 431);
    node.assert_alive();
}

#[test]
fn idle_connections_are_closed_and_keep_no_health_check_out() {
    let mut node = Node::single();
    let http = Http::turn_on(&mut node);
    let mut idle: Vec<_> = (0..100).map(|_| TcpStream::connect(http.address()).unwrap()).collect();
    idle[99].write_all(b"GET / HT").unwrap();
    assert_eq!(http.get("/health/live").code, 200);
    // The oldest goes for lack of room, well before its time is up. The newest goes when that is.
    for (number, seconds) in [(0, 5), (99, 60)] {
        idle[number].set_read_timeout(Some(Duration::from_secs(seconds))).unwrap();
        assert_eq!(idle[number].read(&mut [0]).unwrap(), 0);
    }
}
