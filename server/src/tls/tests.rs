use std::fs;
use std::time::Duration;

use rustls::HandshakeKind;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;
use crate::commands::init::tests::{cluster_of, write};

fn cluster() -> (TempDir, [Config; 2]) {
    let (folder, configs) = write(&cluster_of(&["a.example", "b.example"]));
    (folder, configs.try_into().unwrap())
}

fn load(config: &Config) -> Tls {
    Tls::load(config).unwrap().unwrap()
}

fn client_of(config: &Config) -> ClientConfig {
    let (roots, _) = identity::authorities(config, &config.replication.as_ref().unwrap().ca).unwrap();
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth()
}

async fn listen() -> (TcpListener, PeerUrl) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ldaps://{}", listener.local_addr().unwrap()).parse().unwrap();
    (listener, url)
}

type Ends = (Result<client::TlsStream<TcpStream>, TlsError>, Result<Accepted<TcpStream>, TlsError>);

async fn meet(dialler: &Tls, acceptor: &Tls) -> Ends {
    let (listener, url) = listen().await;
    tokio::join!(dialler.dial(&url), async { acceptor.accept(listener.accept().await.unwrap().0).await })
}

fn advice<T>(result: Result<T, TlsError>) -> String {
    result.err().unwrap().to_string()
}

#[tokio::test]
async fn nodes_of_one_cluster_are_peers_under_any_host_name() {
    let (_folder, [a, b]) = cluster();
    assert!(matches!(meet(&load(&a), &load(&b)).await, (Ok(_), Ok(Accepted::Peer(_)))));
    assert!(load(&a).expires() > SystemTime::now() + Duration::from_secs(365 * 86_400));
}

#[tokio::test]
async fn another_clusters_node_is_refused_in_both_directions() {
    let ((_ours, [a, _]), (_theirs, [mut stranger, _])) = (cluster(), cluster());
    assert!(advice(meet(&load(&a), &load(&stranger)).await.0).contains("not from this cluster's CA"));

    stranger.replication = a.replication.clone();
    let (dialled, accepted) = meet(&load(&stranger), &load(&a)).await;
    assert!(advice(accepted).contains("not from this cluster's CA"));
    assert!(advice(dialled.unwrap().read_u8().await.map_err(TlsError::with_peer)).contains("does not trust"));
}

#[tokio::test]
async fn only_alpn_with_a_certificate_makes_a_peer() {
    let (_folder, [a, _]) = cluster();
    let tls = load(&a);
    for alpn in [vec![], vec![ALPN.to_vec()]] {
        let mut client = client_of(&a);
        client.alpn_protocols = alpn.clone();
        let (near, far) = tokio::io::duplex(1 << 16);
        let connect = TlsConnector::from(Arc::new(client)).connect("a.example".try_into().unwrap(), near);
        match tokio::join!(connect, tls.accept(far)).1 {
            Ok(accepted) => assert!(alpn.is_empty() && matches!(accepted, Accepted::Client(_))),
            Err(error) => assert!(!alpn.is_empty() && error.to_string().contains("no certificate")),
        }
    }
}

#[tokio::test]
async fn neither_start_tls_nor_a_lone_node_yields_a_peer() {
    let (_folder, [a, mut b]) = cluster();
    let (listener, url) = listen().await;
    let tls = load(&a);
    let (dialled, _) = tokio::join!(tls.dial(&url), async { tls.start_tls(listener.accept().await.unwrap().0).await });
    assert!(matches!(dialled, Err(TlsError::NotAPeer)));
    b.replication = None;
    assert!(matches!(meet(&tls, &load(&b)).await.0, Err(TlsError::NotAPeer)));
}

#[tokio::test]
async fn plain_ldap_on_the_tls_port_is_explained() {
    let (_folder, [a, _]) = cluster();
    let (mut near, far) = tokio::io::duplex(1 << 16);
    near.write_all(b"\x30\x05\x02\x01\x01\x42\x00").await.unwrap();
    assert!(advice(load(&a).accept(far).await).contains("ldaps://"));
}

#[test]
fn a_key_that_does_not_match_is_reported_at_its_line() {
    let (_folder, [a, b]) = cluster();
    let key = |config: &Config| config.tls.clone().unwrap().key;
    fs::copy(key(&b).get_ref(), key(&a).get_ref()).unwrap();
    let error = Tls::load(&a).err().unwrap();
    assert!(error.message.contains("does not match"), "{error}");
    assert_eq!(error.line, a.error_at(key(&a).span(), "").line);
}

#[test]
fn a_certificate_and_its_key_are_read_as_editors_save_them() {
    let (_folder, [a, _]) = cluster();
    let (files, expires) = (a.tls.as_ref().unwrap(), load(&a).expires());
    for file in [&files.certificate, &files.key, &a.replication.as_ref().unwrap().ca].map(|file| file.get_ref()) {
        fs::write(file, format!("\u{feff}{}", fs::read_to_string(file).unwrap().replace('\n', "\r\n"))).unwrap();
    }
    assert_eq!(load(&a).expires(), expires);
}

#[tokio::test]
async fn sessions_are_resumed_only_where_no_client_certificate_counts() {
    let ((_ours, [mut a, _]), (_theirs, [other, _])) = (cluster(), cluster());
    for (client_ca, second) in
        [(None, HandshakeKind::Resumed), (other.replication.map(|it| it.ca), HandshakeKind::Full)]
    {
        a.tls.as_mut().unwrap().client_ca = client_ca;
        let (tls, client) = (load(&a), TlsConnector::from(Arc::new(client_of(&a))));
        for expected in [HandshakeKind::Full, second] {
            let (near, far) = tokio::io::duplex(1 << 16);
            let (near, far) = tokio::join!(client.connect("a.example".try_into().unwrap(), near), tls.start_tls(far));
            let (mut near, mut far) = (near.unwrap(), far.unwrap());
            // Tickets arrive with the first data.
            far.write_u8(1).await.unwrap();
            near.read_u8().await.unwrap();
            assert_eq!(far.get_ref().1.handshake_kind(), Some(expected));
        }
    }
}
