//! An operator's or a client's slip costs no data, and no other client its service.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{base, people, person, person_dn};
use dirmesh_tests::{Entry, Node, PEOPLE, SUFFIX, Scope, Server, run};
use ldap3::controls::PagedResults;
use ldap3::{DerefAliases, SearchOptions};

#[test]
fn no_command_makes_a_store_just_to_read_it() {
    let node = Node::stopped();
    let backup = node.write_file("backup", "good");
    assert!(node.run("backup", &[backup.to_str().unwrap()]).failure().contains("no store"));
    assert_eq!(fs::read_to_string(backup).unwrap(), "good");
    assert!(node.run("export", &[]).failure().contains("`data_dir`"));
    fs::create_dir_all(node.data_dir()).unwrap();
    assert!(node.run("check", &[]).success().contains("no store yet"));
    assert_eq!(fs::read_dir(node.data_dir()).unwrap().count(), 0);
}

#[test]
fn a_backup_replaces_only_a_backup() {
    let node = Node::single();
    for file in [node.config().to_owned(), node.data_dir().join("data.mdb")] {
        assert!(node.run("backup", &[file.to_str().unwrap()]).failure().contains("is not a backup"));
    }
    let backup = node.write_file("backup", "");
    for _ in 0..2 {
        node.run("backup", &[backup.to_str().unwrap()]).success();
    }
    node.run("check", &[]).success();
}

#[test]
fn hashes_that_a_shell_redirects_into_a_file_are_its_owners_alone() {
    let node = Node::single();
    for (name, command) in [("export", "export"), ("backup", "backup -")] {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("umask 022; \"$0\" {command} --config . > {name}")]).arg(Server::Dirmesh.binary());
        run(shell.current_dir(node.folder())).success();
        let file = fs::metadata(node.folder().join(name)).unwrap();
        assert!(file.len() > 0 && file.permissions().mode() & 0o777 == 0o600, "{file:?}");
    }
}

#[test]
fn a_data_file_that_is_no_store_is_reported_with_the_mend() {
    let node = Node::stopped();
    node.import(&base());
    fs::write(node.data_dir().join("data.mdb"), "no store\n".repeat(4096)).unwrap();
    for command in ["check", "serve", "export"] {
        let error = node.run(command, &[]).failure();
        assert!(error.contains("data.mdb") && error.contains("empty `data_dir`"), "{error}");
    }
}

#[test]
fn a_cut_off_data_file_is_reported() {
    let node = Node::stopped();
    node.import(&[base(), people("p", 200)].concat());
    let file = fs::File::options().write(true).open(node.data_dir().join("data.mdb")).unwrap();
    file.set_len(file.metadata().unwrap().len() / 2).unwrap();
    for command in ["check", "serve"] {
        assert!(node.run(command, &[]).failure().contains("cut off"));
    }
}

#[test]
fn status_survives_a_typo_in_the_config() {
    let node = Node::single();
    let config = fs::read_to_string(node.config()).unwrap();
    for typo in ["sufix = 1\n", "suffix = \"\n"] {
        fs::write(node.config(), format!("{typo}{config}")).unwrap();
        let output = node.run("status", &[]);
        assert!(output.stderr.contains("warning"), "{}", output.stderr);
        assert!(output.success().contains("runs alone"));
    }
}

#[test]
fn a_password_in_braces_is_hashed_unless_it_names_a_scheme() {
    let node = Node::single();
    let (mut admin, dn) = (node.admin(), person_dn("ada"));
    admin.add_all(&[person("ada")]);
    for (value, is_clear) in [("{my}pass", true), ("{SASL}ada", false), ("{kerberos}ada", false)] {
        assert_eq!(admin.replace(&dn, "userPassword", value), SUCCESS);
        assert_eq!(admin.read(&dn, &["userPassword"]).value("userPassword") != value, is_clear);
        assert_eq!(node.anonymous().bind(&dn, value) == SUCCESS, is_clear);
    }
}

#[test]
fn a_long_filter_value_is_charged_by_its_size() {
    let node = Node::single();
    let (mut admin, filter) = (node.admin(), format!("(|(objectClass=*)(unknown={}))", "x".repeat(3 << 20)));
    for _ in 0..4 {
        let ldap = admin.ldap().with_controls(PagedResults { size: 1, cookie: Vec::new() });
        assert_eq!(ldap.search(SUFFIX, Scope::Subtree, &filter, ["1.1"]).unwrap().1.rc, 0);
    }
}

#[test]
fn an_alias_above_the_base_is_followed() {
    let node = Node::single();
    let alias = |name: &str, target: &str| {
        let entry = Entry::new(format!("ou={name},{SUFFIX}")).with_all("objectClass", ["alias", "extensibleObject"]);
        entry.with("ou", name).with("aliasedObjectName", target)
    };
    let mut admin = node.admin();
    admin.add_all(&[person("ada"), alias("staff", PEOPLE), alias("circle", &format!("ou=circle,{SUFFIX}"))]);
    let mut search = |name, deref| {
        admin.ldap().with_search_options(SearchOptions::new().deref(deref));
        let found = admin.ldap().search(&format!("uid=ada,ou={name},{SUFFIX}"), Scope::Base, "(uid=ada)", ["1.1"]);
        found.map(|found| (found.0.len(), found.1.rc)).unwrap()
    };
    assert_eq!(search("staff", DerefAliases::Finding), (1, 0));
    assert_eq!(search("staff", DerefAliases::Never), (0, 32));
    assert_eq!(search("circle", DerefAliases::Always), (0, 33));
}
