//! Who is a peer: revoked nodes, a certificate for peers alone, and other versions of the protocol.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use dirmesh_tests::entry::{person, person_dn};
use dirmesh_tests::{Authority, Cluster, Node, Port, Server, run, wait_for, wait_until};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[test]
fn revoking_a_node_ends_its_open_links_in_both_directions() {
    let mut cluster = Cluster::mesh(2);
    let certificate = cluster[2].folder().join("node.crt");
    let key = run(Command::new(Server::Dirmesh.binary()).arg("fingerprint").arg(certificate)).success();
    cluster[1].reconfigure(|settings| settings.last_lines.push(format!("revoked = [{:?}]", key.trim())));
    cluster[1].wait_for_link_error("revoked");
    wait_until("node 2 has lost its link", || cluster[2].status().peers[0].disconnects == 1);

    cluster.at(1).add(person("secret"));
    cluster.at(2).add(person("retired"));
    for link in [cluster.link(1, 2), cluster.link(2, 1)] {
        let before = link.connections();
        wait_until("it has tried twice more", || link.connections() >= before + 3);
    }
    assert!(!cluster[1].admin().has(&person_dn("retired")));
    assert!(!cluster[2].admin().has(&person_dn("secret")));

    cluster[1].reconfigure(|settings| settings.last_lines.clear());
    cluster.settle();
}

#[test]
fn clients_are_shown_one_certificate_and_peers_another() {
    let mut cluster = Cluster::mesh(2);
    cluster[1].stop();
    let folder = cluster[1].folder();
    for kind in ["crt", "key"] {
        fs::rename(folder.join("node").with_extension(kind), folder.join("peer").with_extension(kind)).unwrap();
    }
    let public = Authority::generate();
    public.certify(folder);
    cluster[1].configure(|settings| settings.last_lines.push("certificate = 'peer.crt'\nkey = 'peer.key'".into()));
    cluster[1].start();

    public.connect(&cluster[1].tls_url()).unwrap();
    cluster.at(1).add(person("ada"));
    cluster.at(2).add(person("bob"));
    cluster.settle();
}

#[test]
fn keys_that_would_do_nothing_are_refused() {
    let mut node = Node::stopped();
    for (line, cause) in [("revoked = ['AB:CD']", "dirmesh fingerprint"), ("key = 'node.key'", "go together")] {
        node.configure(|settings| settings.last_lines = vec![format!("[replication]\nca = 'ca.crt'\n{line}")]);
        assert!(node.run("serve", &[]).failure().contains(cause), "{line}");
    }
}

#[test]
fn a_peer_with_an_unknown_protocol_version_is_refused() {
    let (mut node, port) = (Node::single(), Port::reserve());
    let listener = TcpListener::bind(port.address()).unwrap();
    listener.set_nonblocking(true).unwrap();
    let chain = vec![CertificateDer::from_pem_file(node.folder().join("node.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(node.folder().join("node.key")).unwrap();
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = builder.with_single_cert(chain, key).unwrap();
    config.alpn_protocols = vec![b"dirmesh".into()];
    node.reconfigure(|settings| settings.peers.push(format!("ldaps://{}", port.address())));

    let (socket, _) = wait_for("the node dials", || listener.accept().map_err(|error| error.to_string()));
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut future = rustls::StreamOwned::new(rustls::ServerConnection::new(Arc::new(config)).unwrap(), socket);
    future.write_all(b"dirmesh\0\0\0\0\x63").unwrap();
    let _ = future.read_to_end(&mut Vec::new());
    node.wait_for_link_error("version 99");
    node.admin().add_all(&[person("ada")]);
}
