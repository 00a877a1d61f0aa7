//! `dirmesh diff`.

use std::env;
use std::process::Command;

use dirmesh_tests::entry::{self, Entry, group, people, person, person_dn, person_under, ssha, unit};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Authority, GROUPS, Node, PEOPLE, SUFFIX, Server, run};

use super::provider::*;

fn dirmesh_with(entries: &[Entry]) -> Node {
    let mut node = Node::stopped();
    node.import(&[&entry::base(), entries].concat());
    node.start();
    node
}

fn sides() -> [Vec<Entry>; 2] {
    let side = |name: &str, class: &str| {
        let team = unit(name, SUFFIX);
        let member = person_under(name, &team.dn);
        let ada = person("ada").with("userPassword", ssha(name)).with("title", format!("{name}\n{name}"));
        let thing = Entry::new(format!("cn=thing,{SUFFIX}")).with("objectClass", class).with("cn", "thing");
        vec![group("staff", &[&person_dn("ada"), &member.dn]), team, member, ada, thing]
    };
    [side("one", "device"), side("two", "applicationProcess")]
}

#[test]
fn the_listing_names_each_difference_and_no_secret() {
    let [one, two] = sides();
    let output = diff(&provider(&[], &one), &dirmesh_with(&two), &[]);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let expected = format!(
        "! cn=thing,{SUFFIX}\n    < objectClass: device\n    > objectClass: applicationProcess\n\
         ! cn=staff,{GROUPS}\n    < member: uid=one,ou=one,{SUFFIX}\n    > member: uid=two,ou=two,{SUFFIX}\n\
         < ou=one,{SUFFIX}\n< uid=one,ou=one,{SUFFIX}\n\
         ! uid=ada,{PEOPLE}\n    < title: one\\0aone\n    > title: two\\0atwo\n    \
         < userPassword: (secret)\n    > userPassword: (secret)\n\
         > ou=two,{SUFFIX}\n> uid=two,ou=two,{SUFFIX}\n"
    );
    assert_eq!(output.stdout, expected);
    assert_eq!(output.stderr, "2 only on the first, 2 only on the second, 3 different, 3 the same.\n");
}

#[test]
fn the_ldif_makes_either_kind_of_server_like_the_other() {
    let [one, two] = sides();
    for (first, second) in [(provider(&[], &one), dirmesh_with(&two)), (dirmesh_with(&one), provider(&[], &two))] {
        let ldif = first.write_file("mend.ldif", &diff(&first, &second, &["--ldif"]).stdout);
        let mut apply = Command::new("ldapmodify");
        run(apply.args(["-x", "-H", &second.url(), "-D", ADMIN, "-w", ADMIN_PASSWORD, "-f"]).arg(ldif)).success();
        assert_eq!(diff(&first, &second, &["--ldif"]).success(), "");
    }
}

#[test]
fn spelling_is_no_difference_and_operational_attributes_count_when_asked_for() {
    let schema = "attributetype ( 1.3.6.1.4.1.32473.1 NAME 'deputy' SUP distinguishedName )";
    let ada = person("ada").with_all("objectClass", ["inetOrgPerson", "extensibleObject"]);
    let mut slapd = slapd(1, &Authority::generate());
    slapd.configure(|settings| settings.first_lines.push(schema.into()));
    slapd.import(&[entry::base(), vec![ada.clone().with("deputy", "cn=Bob,dc=example")]].concat());
    slapd.start();
    let mut node = Node::stopped();
    node.write_file("own.schema", schema);
    node.configure(|settings| settings.last_lines.push("[schema]\nfiles = [\"own.schema\"]".into()));
    let ada = Entry { dn: format!("UID=Ada, {PEOPLE}"), ..ada.with("deputy", "CN=bob, DC=Example") };
    node.import(&[entry::base(), vec![ada]].concat());
    node.start();
    assert_eq!(diff(&slapd, &node, &[]).success(), "");
    assert_eq!(
        diff(&slapd, &node, &["--base", PEOPLE, "--include", "entryuuid"]).stdout.matches("< entryUUID").count(),
        2
    );
}

#[test]
fn paging_passes_a_size_limit_and_a_search_that_is_cut_short_is_trouble() {
    let reader = person("reader").with("userPassword", ssha("reads"));
    let entries = [people("p", 1100), vec![reader.clone()]].concat();
    let (node, secret) = (dirmesh_with(&entries), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&secret, "reads\n").unwrap();
    let as_reader = ["--second-bind-dn", &reader.dn, "--second-password-file", secret.path().to_str().unwrap()];
    let paged = diff(&node, &provider(&["sizelimit size=500 size.prtotal=unlimited"], &entries), &as_reader);
    assert_eq!((paged.status.code(), &paged.stderr[..]), (Some(0), "No difference in 1104 entries.\n"), "{paged:?}");

    let cut = diff(&node, &provider(&["sizelimit 600"], &entries), &as_reader);
    assert_eq!((cut.status.code(), &cut.stdout[..]), (Some(2), ""));
    assert!(cut.stderr.contains("lift the server's size and time limits"), "{cut:?}");
}

#[test]
fn each_server_can_have_its_own_ca_and_login_and_a_failure_names_the_server() {
    let authority = Authority::generate();
    let mut slapd = slapd(1, &authority);
    slapd.import(&entry::base());
    slapd.start();
    let (node, client) = (dirmesh_with(&[]), Node::new(Server::Dirmesh, 1, &authority, &env::temp_dir()));
    client.write_file("secret", ADMIN_PASSWORD);
    let diff = |more: &[&str]| {
        let mut command = Command::new(Server::Dirmesh.binary());
        command.current_dir(client.folder()).args(["diff", &slapd.tls_url(), &node.url(), "--ca", "ca.crt"]);
        command.args(["--certificate", "node.crt", "--key", "node.key"]);
        run(command.args(["--second-bind-dn", ADMIN, "--second-password-file", "secret"]).args(more))
    };
    let second_ca = node.folder().join("ca.crt");
    diff(&["--second-ca", second_ca.to_str().unwrap()]).success();
    let refused = diff(&[]);
    assert_eq!(refused.status.code(), Some(2));
    assert!(refused.stderr.contains(&format!("{}: TLS failed", node.url())), "{refused:?}");
    assert_eq!(diff(&["--second-ca", second_ca.to_str().unwrap(), "--base", "dc=typo"]).status.code(), Some(2));
}

#[test]
fn a_pipe_serves_both_servers() {
    let (node, mut bash) = (dirmesh_with(&[]), Command::new("bash"));
    bash.args(["-c", r#""$0" diff "$1" "$1" -D "$2" -y <(echo "$3") --ca <(cat "$4")"#]).arg(Server::Dirmesh.binary());
    run(bash.args([&node.tls_url(), ADMIN, ADMIN_PASSWORD]).arg(node.folder().join("ca.crt"))).success();
}
