//! SASL PLAIN, and SASL EXTERNAL over ldapi:// and by client certificate.

use std::fs;
use std::sync::Arc;

use dirmesh_tests::ber::{INTEGER, constructed, integer, string};
use dirmesh_tests::entry::{base, person, person_dn, ssha};
use dirmesh_tests::request::{self, message};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Node, PEOPLE, Wire};
use ldap3::exop::WhoAmI;
use ldap3::{LdapConn, LdapConnSettings};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

/// The identity, or the result code.
fn bind_external(mut connection: LdapConn) -> Result<String, u32> {
    match connection.sasl_external_bind().map_or(u32::MAX, |result| result.rc) {
        0 => Ok(String::from_utf8(connection.extended(WhoAmI).unwrap().0.val.unwrap()).unwrap()),
        code => Err(code),
    }
}

fn answer(node: &Node, bind: Vec<u8>) -> (u32, Vec<u8>) {
    let mut wire = Wire::connect(node.address()).unwrap();
    wire.send(&message(1, bind)).unwrap();
    let reply = wire.receive().unwrap().unwrap();
    (reply.code.unwrap(), reply.body)
}

fn plain(credentials: &str) -> Vec<u8> {
    constructed(0x60, &[integer(INTEGER, 3), string(""), constructed(0xa3, &[string("PLAIN"), string(credentials)])])
}

fn named(parts: &[(DnType, &str)]) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    parts.iter().for_each(|(kind, value)| params.distinguished_name.push(kind.clone(), *value));
    params
}

fn with_certificate(node: &Node, certificate: &str, key: &str) -> LdapConn {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(node.folder().join("ca.crt")).unwrap()).unwrap();
    let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap());
    LdapConn::with_settings(LdapConnSettings::new().set_config(Arc::new(config.unwrap())), &node.tls_url()).unwrap()
}

#[test]
fn the_servers_own_user_is_the_admin_over_ldapi() {
    let mut node = Node::stopped();
    let url = format!("ldapi://{}", node.folder().join("ldapi").to_str().unwrap().replace('/', "%2F"));
    node.configure(|settings| settings.listen.push(url.clone()));
    node.start();
    assert_eq!(bind_external(LdapConn::new(&url).unwrap()), Ok(format!("dn:{ADMIN}")));
    assert_eq!(bind_external(LdapConn::new(&node.url()).unwrap()), Err(48));
}

#[test]
fn a_client_certificate_binds_as_the_entry_that_it_maps_to() {
    let mut params = named(&[(DnType::CommonName, "Clients")]);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let mut node = Node::stopped();
    node.write_file("clients.crt", &authority.pem());
    let config = format!(
        "client_ca = 'clients.crt'
        [[sasl_external]]\nsubject = 'cn=*,o=Staff'\ndn = 'uid=*,{PEOPLE}'
        [[sasl_external]]\nsubject = 'cn=*,o=Apps'\ndn = 'cn=*,dc=example,dc=com'
        [[access]]\nwho = ['dn:uid=bob,{PEOPLE}']\ndeny = ['bind']"
    );
    node.configure(|settings| settings.last_lines.push(config));
    node.import(&[base(), vec![person("ada"), person("bob")]].concat());
    node.start();

    let bind = |organization, name| {
        let key = KeyPair::generate().unwrap();
        let params = named(&[(DnType::OrganizationName, organization), (DnType::CommonName, name)]);
        bind_external(with_certificate(&node, &params.signed_by(&key, &authority).unwrap().pem(), &key.serialize_pem()))
    };
    assert_eq!(bind("Staff", "Ada"), Ok(format!("dn:{}", person_dn("ada"))));
    for (organization, name) in [("Staff", "nobody"), ("Staff", "bob"), ("Guests", "ada"), ("Apps", "admin")] {
        assert_eq!(bind(organization, name), Err(49), "{name} of {organization}");
    }

    let [certificate, key] = ["node.crt", "node.key"].map(|name| fs::read_to_string(node.folder().join(name)).unwrap());
    assert!(bind_external(with_certificate(&node, &certificate, &key)).is_err(), "a peer's certificate");
    node.over_ldaps().bound(ADMIN, ADMIN_PASSWORD);
}

#[test]
fn the_cluster_ca_cannot_vouch_for_clients() {
    let mut node = Node::stopped();
    node.configure(|settings| settings.last_lines.push("client_ca = 'ca.crt'\n[replication]\nca = 'ca.crt'".into()));
    assert!(node.run("serve", &[]).failure().contains("use a separate CA for clients"));
}

#[test]
fn a_certificate_cannot_be_required_with_nobody_to_issue_it() {
    let mut node = Node::stopped();
    node.configure(|settings| settings.last_lines.push("require_client_certificate = true".into()));
    assert!(node.run("check", &[]).failure().contains("name their issuer in `client_ca`"));
}

#[test]
fn plain_takes_a_uid_or_a_dn_and_lets_only_the_admin_act_as_another() {
    let node = Node::single();
    node.admin().add_all(&[person("ada").with("userPassword", ssha("secret")), person("bob")]);
    let cases = [
        ("\0ada\0secret".to_owned(), 0),
        (format!("u:ada\0dn:{}\0secret", person_dn("ada")), 0),
        (format!("u:bob\0dn:{ADMIN}\0{ADMIN_PASSWORD}"), 0),
        ("u:bob\0ada\0secret".to_owned(), 49),
        ("\0ada\0wrong".to_owned(), 49),
        ("\0nobody\0secret".to_owned(), 49),
        ("ada".to_owned(), 2),
    ];
    for (credentials, code) in cases {
        assert_eq!(answer(&node, plain(&credentials)).0, code, "{credentials:?}");
    }
}

#[test]
fn a_wrong_name_and_a_wrong_password_get_the_same_answer() {
    let node = Node::single();
    node.admin().add_all(&[person("ada").with("userPassword", ssha("secret"))]);
    let [known, unknown] = ["ada", "nobody"].map(|uid| answer(&node, request::bind(&person_dn(uid), "wrong")));
    assert_eq!(known, unknown);
}

#[test]
fn a_password_without_tls_is_refused_where_the_config_says_so() {
    let mut node = Node::stopped();
    node.configure(|settings| settings.first_lines.push("plaintext_binds = 'nowhere'".into()));
    node.start();
    assert_eq!(answer(&node, request::bind(ADMIN, ADMIN_PASSWORD)).0, 13);
    assert_eq!(answer(&node, plain(&format!("\0{ADMIN}\0{ADMIN_PASSWORD}"))).0, 13);
    node.over_start_tls().bound(ADMIN, ADMIN_PASSWORD);
}
