//! The folders that a conversion writes, and what it does with configs that it cannot use.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use dirmesh_tests::{ADMIN, Authority, Server, files_under};

use super::pair::{Site, slapd_conf};

const MESH: &str = r#"serverID 1 ldaps://a.example.com
serverID 0x2 ldaps://b.example.com
TLSCertificateFile node.crt
TLSCertificateKeyFile node.key
TLSCACertificateFile clients.crt
TLSVerifyClient try
authz-regexp "^cn=([^,]+),o=example$" "uid=$1,ou=people,dc=example,dc=com"
database mdb
suffix cn=log
database mdb
suffix "dc=example,dc=com"
rootdn "cn=admin,dc=example,dc=com"
rootpw "clear \"words\""
syncrepl rid=1 provider=ldaps://a.example.com searchbase="dc=example,dc=com"
  bindmethod=simple binddn="cn=sync,dc=example,dc=com" credentials=sync-words
syncrepl rid=2 provider=ldaps://b.example.com searchbase="dc=example,dc=com" credentials=sync-words
mirrormode on
overlay accesslog
logdb cn=log
overlay ppolicy
"#;

#[test]
fn a_provider_becomes_the_first_node_of_a_new_cluster() {
    let (site, authority) = (Site::new(), Authority::generate());
    authority.certify(&site.path(""));
    site.write("clients.crt", &authority.pem());
    site.write("slapd.conf", MESH);
    let report = site.run(Server::Dirmesh, &["convert", "slapd.conf", "node", "--host", "b.example.com"]).success();
    for note in ["line 8: the mdb database cn=log", "line 18: the accesslog overlay", "line 20: the password policy"] {
        assert!(report.contains(&format!("slapd.conf, {note}")), "{report}");
    }
    let read = |path: &str| fs::read_to_string(site.path(path)).unwrap();
    let config: toml::Table = read("node/dirmesh.toml").parse().unwrap();
    assert_eq!((config["server_id"].as_integer(), config["admin"]["dn"].as_str()), (Some(2), Some(ADMIN)));
    assert_eq!(
        config["replication"]["peers"].to_string(),
        r#"["ldaps://b.example.com:636", "ldaps://a.example.com:636"]"#
    );
    assert_eq!(config["sasl_external"][0]["subject"].as_str(), Some("cn=*,o=example"));
    assert_eq!(read("node/tls.crt"), read("node.crt"));
    assert!(
        read("node/dirmesh.toml").contains("# [follow]\n# url = \"ldaps://a.example.com\"\n# bind_dn = \"cn=sync,")
    );

    let step = report.lines().find_map(|line| line.strip_prefix("  dirmesh add-node")).unwrap();
    site.run(Server::Dirmesh, &["add-node"].into_iter().chain(step.split_whitespace()).collect::<Vec<_>>()).success();
    for name in ["tls.crt", "tls.key"] {
        fs::copy(site.path("node").join(name), site.path("node-cluster/a.example.com").join(name)).unwrap();
    }
    for node in ["node", "node-cluster/a.example.com"] {
        site.run(Server::Dirmesh, &["check", "--config", &format!("{node}/dirmesh.toml")]).success();
        for file in files_under(&site.path(node)) {
            let text = fs::read_to_string(&file).unwrap();
            assert!(text != read("node-cluster/ca.key") && !text.contains("clear \"") && !text.contains("sync-words"));
            assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o077, 0);
        }
    }
    assert!(read("node-cluster/a.example.com/dirmesh.toml").contains("server_id = 1"));
}

#[test]
fn a_missing_certificate_and_a_faulty_definition_are_listed_and_the_rest_is_converted() {
    let site = Site::new();
    site.write("slapd.conf", &slapd_conf("TLSCertificateFile gone.crt\nattributetype ( 1.2.3 NAME 'x' SUP gone )", ""));
    let report = site.convert("slapd.conf", &[]).success();
    assert!(report.contains("line 11: the certificate") && report.contains("line 12: this definition"), "{report}");
    site.run(Server::Dirmesh, &["check", "--config", "node/dirmesh.toml"]).success();
}

#[test]
fn a_refusal_names_the_line_and_leaves_nothing_behind() {
    let site = Site::new();
    site.write("slapd.conf", "");
    let before = fs::read_dir(site.path("")).unwrap().count();
    for (lines, cause) in [
        ("include rules.conf", "line 3: cannot read"),
        ("include slapd.conf", "line 3: this file includes itself"),
        ("access to * by users raed", "line 3: `raed`"),
        ("access to *\n\n  by * none", "line 5: this is not a directive"),
        ("rootdn \"cn=a", "line 3: a quote is not closed"),
        ("sizelimit many", "line 3: `size=many`"),
    ] {
        site.write("slapd.conf", &format!("database mdb\nsuffix o=x\n{lines}\n"));
        let error = site.convert("slapd.conf", &[]).failure();
        assert!(error.contains(cause), "{error}");
    }
    assert!(site.convert("data.ldif", &[]).failure().contains("no database with a suffix"));
    site.write("slapd.conf", "database mdb\nsuffix o=x\n");
    assert!(site.convert("slapd.conf", &["--cluster-dir", "node/ca"]).failure().contains("must stay out"));
    assert_eq!(fs::read_dir(site.path("")).unwrap().count(), before);

    for (used, other) in [("node", "node-cluster"), ("node-cluster", "node")] {
        fs::create_dir(site.path(used)).unwrap();
        let mine = site.write(&format!("{used}/mine"), "");
        assert!(site.convert("slapd.conf", &[]).failure().contains("nothing is ever overwritten"));
        assert!(files_under(&site.path(used)) == [mine] && !site.path(other).exists());
        fs::remove_dir_all(site.path(used)).unwrap();
    }
}

#[test]
fn dozens_of_rules_that_pass_on_to_each_other_convert() {
    let site = Site::new();
    let rule =
        |at| format!("access to dn.subtree=ou={at},o=x by dn=cn={at},o=x write by dn=cn=reader,o=x read by * break\n");
    let rules: String = (0..25).map(rule).collect();
    site.write("slapd.conf", &format!("database mdb\nsuffix o=x\n{rules}access to * by self read by * auth\n"));
    site.convert("slapd.conf", &[]).success();
    let config = fs::read_to_string(site.path("node/dirmesh.toml")).unwrap();
    assert!(config.contains("who = [\"dn:cn=24,o=x\"]\nsubtree = \"ou=24,o=x\""), "{config}");
}
