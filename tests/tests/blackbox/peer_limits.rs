//! The limits on what a peer sends, each just below and just above.

use std::io::{self, Read, Write};
use std::sync::Arc;

use dirmesh_tests::{Cluster, Node, Topology, Wire, wait_until};
use replication::link::Decoder;
use rustix::process::Resource;
use rustls::client::WantsClientCert;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, ConfigBuilder, RootCertStore, StreamOwned};

use crate::limits::restrict;

const FRAME_BYTES: usize = 4 << 10;
const MESSAGE_FRAMES: usize = (1 << 30) / FRAME_BYTES;
/// The bytes make no sense, so this is what the node says once it has taken all of them.
const TAKEN: &str = "a message that cannot be read";
const REFUSED: &str = "an oversized message";

pub fn trusting(node: &Node) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(node.folder().join("ca.crt")).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots)
}

/// A connection to `node` with the certificate of `peer`.
fn dial(node: &Node, peer: &Node) -> impl Read + Write + use<> {
    let certificate = CertificateDer::from_pem_file(peer.folder().join("node.crt")).unwrap();
    let key = PrivateKeyDer::from_pem_file(peer.folder().join("node.key")).unwrap();
    let mut config = trusting(node).with_client_auth_cert(vec![certificate], key).unwrap();
    config.alpn_protocols = vec![b"dirmesh".into()];
    let tls = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    StreamOwned::new(tls, Wire::connect(node.tls_address()).unwrap().into_stream())
}

/// Sends one message of so many full frames and a last one. A node logs such faults seldom, so each has its own.
fn assert_verdict(full_frames: usize, last_bytes: usize, verdict: &str) {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    cluster[1].start();
    restrict(&cluster[1], Resource::Data, 4 << 30);
    let frame = |bytes: usize, flags: u32| [&(bytes as u32 | flags).to_be_bytes()[..], &vec![0xff; bytes]].concat();
    let (mut link, full) = (dial(&cluster[1], &cluster[2]), frame(FRAME_BYTES, 1 << 31));
    link.write_all(&Decoder::default().preamble()).unwrap();
    let mut buffered = io::BufWriter::with_capacity(64 << 10, &mut link);
    (0..full_frames).for_each(|_| buffered.write_all(&full).unwrap());
    buffered.write_all(&frame(last_bytes, 0)).and_then(|()| buffered.flush()).unwrap();
    wait_until(&format!("the log says {verdict:?}"), || cluster[1].log().contains(verdict));
    assert!(cluster[1].admin().has(""));
}

#[test]
fn a_frame_has_at_most_4_kib() {
    assert_verdict(0, FRAME_BYTES, TAKEN);
    assert_verdict(0, FRAME_BYTES + 1, REFUSED);
}

#[test]
fn a_message_has_at_most_a_gibibyte() {
    assert_verdict(MESSAGE_FRAMES - 1, FRAME_BYTES, TAKEN);
    assert_verdict(MESSAGE_FRAMES, 1, REFUSED);
}
