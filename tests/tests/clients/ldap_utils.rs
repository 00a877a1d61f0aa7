//! OpenLDAP's own command-line clients.

use std::process::Command;

use dirmesh_tests::entry::{group, ldif, person, person_dn, ssha};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Cluster, Demo, Node, Output, SUFFIX, run, wait_until};

/// Runs `program` as the admin over LDAPS, checking the node's certificate.
fn tool(program: &str, node: &Node, arguments: &[&str]) -> Output {
    run(trusting(program, node).args(["-H", &node.tls_url(), "-D", ADMIN, "-w", ADMIN_PASSWORD]).args(arguments))
}

fn trusting(program: &str, node: &Node) -> Command {
    let mut command = Command::new(program);
    command.arg("-x").env("LDAPTLS_CACERT", node.folder().join("ca.crt")).env("LDAPTLS_REQCERT", "demand");
    command
}

fn feed(program: &str, node: &Node, ldif: &str) -> Output {
    tool(program, node, &["-f", node.write_file("input.ldif", ldif).to_str().unwrap()])
}

#[test]
fn each_tool_writes_at_one_node_and_all_nodes_show_it() {
    let mut cluster = Cluster::mesh(3);
    let (ada, bob) = (person_dn("ada"), person_dn("bob"));
    let entries = [person("ada"), person("bob"), person("eve"), group("staff", &[&person_dn("eve")])];
    feed("ldapadd", &cluster[1], &ldif(&entries)).success();
    cluster.ledger().expect(&entries);
    cluster.settle();

    let change = format!("dn: {ada}\nchangetype: modify\nreplace: mail\nmail: ada@example.com\n");
    feed("ldapmodify", &cluster[2], &change).success();
    tool("ldapmodrdn", &cluster[2], &["-r", &ada, "uid=augusta"]).success();
    tool("ldapdelete", &cluster[3], &[&bob]).success();

    let expected = format!("dn: {}\nmail: ada@example.com\n\n", person_dn("augusta"));
    let search = ["-LLL", "-b", SUFFIX, "(|(sn=ada)(sn=bob))", "mail"];
    for id in cluster.ids() {
        wait_until("ldapsearch shows all three changes", || {
            tool("ldapsearch", &cluster[id], &search).success() == expected
        });
    }
}

#[test]
fn the_tools_exit_with_the_result_code() {
    let node = Node::single();
    let ada = person("ada");
    feed("ldapadd", &node, &ldif([&ada])).success();
    assert_eq!(feed("ldapadd", &node, &ldif([&ada])).status.code(), Some(68));
    assert_eq!(tool("ldapcompare", &node, &[&ada.dn, "sn:ADA"]).status.code(), Some(6));
    assert_eq!(tool("ldapcompare", &node, &[&ada.dn, "sn:bob"]).status.code(), Some(5));
    assert_eq!(tool("ldapdelete", &node, &[&person_dn("nobody")]).status.code(), Some(32));
}

#[test]
fn a_user_binds_and_searches_after_start_tls() {
    let node = Node::single();
    let ada = person("ada").with("userPassword", ssha("engine"));
    node.admin().add_all(std::slice::from_ref(&ada));
    let search = |password| {
        let arguments =
            ["-ZZ", "-H", &node.url(), "-D", &ada.dn, "-w", password, "-LLL", "-b", SUFFIX, "uid=ada", "1.1"];
        run(trusting("ldapsearch", &node).args(arguments))
    };
    assert_eq!(search("engine").success(), format!("dn: {}\n\n", ada.dn));
    assert_eq!(search("wrong").status.code(), Some(49));
}

#[test]
fn every_search_that_the_demo_prints_finds_entries() {
    // The second has had to find other ports, and must print those.
    for demo in &[Demo::start(), Demo::start()] {
        for line in demo.commands() {
            let found = run(Command::new("sh").args(["-c", &line]).current_dir(demo.folder())).success();
            assert!(found.lines().any(|line| line.starts_with("dn:")), "{line} printed: {found}");
        }
    }
}
