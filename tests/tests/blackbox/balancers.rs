//! The PROXY protocol. A password without TLS is taken from loopback alone, which shows what address the node believes.

use std::io::{Read, Write};
use std::net::SocketAddr;

use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Authority, Node, Wire, request, wait_until};

const V1: &[u8] = b"PROXY TCP4 192.0.2.7 127.0.0.1 4000 389\r\n";
const V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\x02\x07\x7f\0\0\x01\x0f\xa0\x01\x85";
const V2_HEALTH_CHECK: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0";
const CONFIDENTIALITY_REQUIRED: u32 = 13;

fn behind(balancer: &str) -> Node {
    let mut node = Node::single();
    node.reconfigure(|settings| settings.last_lines.push(format!("[proxy_protocol]\nfrom = ['{balancer}']")));
    node
}

fn bind() -> Vec<u8> {
    request::message(1, request::bind(ADMIN, ADMIN_PASSWORD))
}

/// The result of a bind that follows `header`, if it gets one.
fn bind_after(header: &[u8], address: SocketAddr) -> Option<u32> {
    let mut wire = Wire::connect(address).unwrap();
    wire.send(&[header, &bind()].concat()).unwrap();
    wire.receive().unwrap().filter(|reply| reply.id == 1)?.code
}

#[test]
fn a_named_balancer_says_who_the_client_is() {
    let node = behind("127.0.0.0/8");
    assert_eq!(bind_after(V1, node.address()), Some(CONFIDENTIALITY_REQUIRED));
    assert_eq!(bind_after(V2, node.address()), Some(CONFIDENTIALITY_REQUIRED));
    assert_eq!(bind_after(V2_HEALTH_CHECK, node.address()), Some(0));
}

#[test]
fn tls_follows_the_header() {
    let (node, authority) = (behind("127.0.0.1"), Authority::generate());
    authority.certify(node.folder());
    node.reload();
    let mut wire = Wire::connect(node.tls_address()).unwrap();
    wire.send(V2).unwrap();
    let connection = rustls::ClientConnection::new(authority.client_config(), "localhost".try_into().unwrap());
    let mut stream = rustls::StreamOwned::new(connection.unwrap(), wire.into_stream());
    stream.write_all(&bind()).unwrap();
    let mut reply = [0; 14];
    stream.read_exact(&mut reply).unwrap();
    assert!(reply.ends_with(b"\x0a\x01\0\x04\0\x04\0"), "not a success: {reply:x?}");
}

#[test]
fn a_named_balancer_must_send_a_header() {
    let node = behind("127.0.0.1");
    assert_eq!(bind_after(b"", node.address()), None);
    wait_until("the log says why", || node.log().contains("no valid PROXY header"));
}

#[test]
fn anyone_else_is_served_but_cannot_send_a_header() {
    let node = behind("192.0.2.1");
    assert_eq!(bind_after(b"", node.address()), Some(0));
    assert_eq!(bind_after(V1, node.address()), None);
}

#[test]
fn only_the_listed_listeners_take_a_header() {
    let mut node = behind("127.0.0.1");
    let listeners = format!("listeners = ['{}']", node.tls_url());
    node.reconfigure(|settings| settings.last_lines.push(listeners));
    assert_eq!(bind_after(b"", node.address()), Some(0));
}

#[test]
fn a_table_that_cannot_be_meant_is_refused() {
    let mut node = Node::stopped();
    for (keys, cause) in [
        ("from = ['0.0.0.0/0']", "anyone"),
        ("from = ['balancer']", "not an IP address"),
        ("from = []\nlisteners = ['ldap://127.0.0.1:1']", "`listen`"),
    ] {
        node.configure(|settings| settings.last_lines = vec![format!("[proxy_protocol]\n{keys}")]);
        assert!(node.run("serve", &[]).failure().contains(cause), "{keys}");
    }
}
