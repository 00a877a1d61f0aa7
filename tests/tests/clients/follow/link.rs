//! Setting the link up, and what the admin sees of it.

use std::env;

use dirmesh_tests::code::{NO_SUCH_OBJECT, UNAVAILABLE};
use dirmesh_tests::entry::{self, person, person_dn};
use dirmesh_tests::{ADMIN, Authority, Node, Port, Server};

use super::provider::*;

#[test]
fn a_client_certificate_binds_over_ldaps_and_starttls_and_a_strange_ca_is_refused() {
    let authority = Authority::generate();
    let mut slapd = slapd(1, &authority);
    slapd.import(&entry::base());
    slapd.start();
    let mut node = Node::new(Server::Dirmesh, 1, &authority, &env::temp_dir());
    node.write_file("strange.crt", &Authority::generate().pem());
    node.start();
    let mut follow_over = |url: String, ca: &str| {
        follow_with(&mut node, &format!("url = {url:?}\nca = {ca:?}\ncertificate = \"node.crt\"\nkey = \"node.key\""));
        node.reload();
        if ca == "ca.crt" { catch_up(&slapd, &node) } else { wait_for_error(&node, "TLS failed") }
    };
    for url in [slapd.tls_url(), slapd.url()] {
        follow_over(url.clone(), "strange.crt");
        follow_over(url, "ca.crt");
    }
}

#[test]
fn a_local_socket_needs_no_password() {
    let mut slapd = slapd(1, &Authority::generate());
    let url = format!("ldapi://{}", slapd.folder().join("ldapi").to_str().unwrap().replace('/', "%2F"));
    slapd.configure(|settings| {
        settings.listen.push(url.clone());
        settings.first_lines.push(format!("authz-regexp \"cn=peercred\" \"{ADMIN}\""));
    });
    slapd.import(&entry::base());
    slapd.start();
    let mut node = Node::stopped();
    follow_with(&mut node, &format!("url = {url:?}"));
    node.start();
    wait_until_same(&slapd, &node);
}

#[test]
fn a_reload_adds_mends_and_removes_the_link_and_status_shows_it() {
    let slapd = provider(&[], &[person("ada")]);
    let mut node = Node::stopped();
    node.start();
    follow(&mut node, &slapd.url());
    node.write_file("follow.secret", "mistaken");
    node.reload();
    wait_for_error(&node, "refused the bind with result 49");
    assert!(node.run("status", &[]).success().contains("check the bind DN and the password"));
    assert!(!node.log().contains("mistaken"));

    follow(&mut node, &slapd.url());
    node.reload();
    let link = wait_for_link(&node, |link| link["state"] == "live");
    assert!(node.run("status", &["--check"]).success().contains(&format!("follows    {}: live", slapd.url())));
    node.reload();
    assert_eq!(node.status_json(&[])["follow"], link);

    let witness = follower(&slapd.url());
    node.reconfigure(|settings| settings.last_lines.clear());
    slapd.admin().add_all(&[person("bob")]);
    catch_up(&slapd, &witness);
    assert!(node.status_json(&[])["follow"].is_null());
    assert_eq!(node.admin().find("(uid=*)").dns(), [person_dn("ada")]);
}

#[test]
fn an_empty_node_is_unavailable_for_as_long_as_it_awaits_its_provider() {
    let (mut node, nobody) = (Node::stopped(), Port::reserve());
    follow(&mut node, &format!("ldap://{}", nobody.address()));
    node.start();
    assert_eq!(node.admin().find("(uid=ada)").outcome, UNAVAILABLE);
    wait_for_error(&node, "cannot connect");
    node.kill();
    node.configure(|settings| settings.last_lines.clear());
    node.start();
    assert_eq!(node.admin().find("(uid=ada)").outcome, NO_SUCH_OBJECT);
}

#[test]
fn a_size_limit_at_the_provider_stores_nothing_and_names_the_mend() {
    let reader = person("reader").with("userPassword", entry::ssha("reads"));
    let slapd = provider(&["sizelimit 2"], std::slice::from_ref(&reader));
    let mut node = Node::stopped();
    node.write_file("secret", "reads");
    follow_with(&mut node, &format!("url = {:?}\nbind_dn = {:?}\npassword_file = \"secret\"", slapd.url(), reader.dn));
    node.start();
    wait_for_error(&node, "lift the server's size and time limits");
    assert_eq!(node.status().entries, 0);
}

#[test]
fn a_table_that_cannot_work_is_refused_with_its_mend() {
    let mut node = Node::stopped();
    let url = format!("url = {:?}", node.url());
    for (keys, mend) in [
        (url.clone(), "an anonymous client is not sent the passwords"),
        (format!("{url}\nbind_dn = {ADMIN:?}"), "a bind DN and a password file go together"),
        (format!("{url}\nbind_dn = {ADMIN:?}\npassword_file = \"nowhere\""), "cannot be read"),
        (format!("{url}\ncertificate = \"ca.crt\"\nkey = \"node.key\"\nca = \"ca.crt\""), "its own key"),
        (format!("{url}\n[replication]\nca = \"ca.crt\"\nread_only = true"), "move this table to a writable one"),
        ("url = \"ldap1.example.com\"".into(), "start it with ldap://"),
    ] {
        follow_with(&mut node, &keys);
        let refusal = node.run("check", &[]).failure();
        assert!(refusal.contains(mend) && refusal.contains(", line "), "{refusal}");
    }
}
