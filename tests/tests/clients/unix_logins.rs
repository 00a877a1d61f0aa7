//! nslcd and sssd, through NSS and PAM, with the settings of docs/clients.md.

use dirmesh_tests::code::{INVALID_CREDENTIALS, SUCCESS};
use dirmesh_tests::entry::person_dn;
use dirmesh_tests::{Node, SUFFIX, wait_until};

use crate::host::Host;
use crate::office::{self, READER, READER_PASSWORD, TEMPS};

#[test]
fn nslcd_resolves_users_and_nested_groups_and_changes_a_password() {
    let node = office::open();
    let (url, folder) = (node.url(), node.folder().display());
    let config = format!(
        "uri {url}
base {SUFFIX}
binddn {READER}
bindpw {READER_PASSWORD}
ssl start_tls
tls_cacertfile {folder}/ca.crt
tls_reqcert demand
pagesize 50
nss_nested_groups yes
"
    );
    let host = Host::boot("ldap", ("nslcd.conf", &config), &["nslcd", "--debug"]);
    resolves_users_and_nested_groups(&host);
    assert_eq!(
        host.run(&["getent", "passwd"]).success().lines().filter(|line| line.starts_with("temp")).count(),
        TEMPS
    );
    changes_a_password(&host, &node);
}

#[test]
fn sssd_resolves_users_and_nested_groups_and_changes_a_password() {
    let node = office::open();
    let (url, folder) = (node.url(), node.folder().display());
    let config = format!(
        "[sssd]
services = nss, pam
domains = example

[domain/example]
id_provider = ldap
ldap_uri = {url}
ldap_search_base = {SUFFIX}
ldap_schema = rfc2307bis
ldap_default_bind_dn = {READER}
ldap_default_authtok = {READER_PASSWORD}
ldap_id_use_start_tls = true
ldap_tls_cacert = {folder}/ca.crt
"
    );
    let host = Host::boot("sss", ("sssd/sssd.conf", &config), &["sssd", "--interactive", "--logger=stderr"]);
    resolves_users_and_nested_groups(&host);
    wait_until("sssd takes logins", || host.run(&["test", "-S", "/var/lib/sss/pipes/pam"]).status.success());
    changes_a_password(&host, &node);
}

fn resolves_users_and_nested_groups(host: &Host) {
    wait_until("the host knows Ada", || host.run(&["getent", "passwd", "ada"]).status.success());
    assert_eq!(host.run(&["getent", "passwd", "10002"]).success(), "bob:*:10002:5000:Person bob:/home/bob:/bin/sh\n");
    assert_eq!(host.run(&["getent", "passwd", "nobody-here"]).status.code(), Some(2));

    assert_eq!(sorted(host.run(&["id", "-G", "ada"]).success().split_whitespace()), ["5000", "5001", "5002"]);
    assert_eq!(sorted(host.run(&["id", "-G", "bob"]).success().split_whitespace()), ["5000", "5002"]);
    let staff = host.run(&["getent", "group", "staff"]).success();
    assert_eq!(sorted(staff.trim().strip_prefix("staff:*:5002:").unwrap().split(',')), ["ada", "bob"]);
}

fn changes_a_password(host: &Host, node: &Node) {
    host.pam("ada", "authenticate", &["ada-secret"]).success();
    host.pam("ada", "acct_mgmt", &[]).success();
    assert!(host.pam("ada", "authenticate", &["wrong"]).failure().contains("Authentication failure"));

    host.pam("ada", "chauthtok", &["ada-secret", "another-secret", "another-secret"]).success();
    host.pam("ada", "authenticate", &["another-secret"]).success();
    assert_eq!(node.anonymous().bind(&person_dn("ada"), "another-secret"), SUCCESS);
    assert_eq!(node.anonymous().bind(&person_dn("ada"), "ada-secret"), INVALID_CREDENTIALS);
}

fn sorted<'a>(words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut words: Vec<_> = words.collect();
    words.sort_unstable();
    words
}
