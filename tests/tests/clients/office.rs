//! The directory that the real clients are pointed at. Ada is an engineer, and engineers and Bob are staff.

use std::process::Command;

use dirmesh_tests::entry::{base, group, person, person_dn, ssha};
use dirmesh_tests::{Entry, Node, Server};

pub const READER: &str = "cn=reader,dc=example,dc=com";
pub const READER_PASSWORD: &str = "reader-secret";
/// Named `temp0` and so on, to fill several pages.
pub const TEMPS: usize = 120;

/// Each user's password is their uid and `-secret`.
pub fn open() -> Node {
    let mut node = Node::stopped();
    let server = node.server();
    node.configure(|settings| match server {
        Server::Dirmesh => settings.last_lines.push("[schema]\nrfc2307bis = true".to_owned()),
        Server::Slapd => {
            settings.first_lines.push("moduleload sssvlv".to_owned());
            settings.last_lines.push("overlay sssvlv\noverlay memberof\nmemberof-group-oc posixGroup".to_owned());
        }
    });
    node.start();

    let reader = Entry::new(READER).with("objectClass", "person").with("cn", "reader").with("sn", "reader");
    let mut entries = base();
    entries.push(reader.with("userPassword", ssha(READER_PASSWORD)));
    let uids = ["ada", "bob", "eve"].map(String::from).into_iter().chain((0..TEMPS).map(|n| format!("temp{n}")));
    entries.extend(uids.zip(10_001..).map(|(uid, number)| account(&uid, number)));
    // Debian's slapd has no rfc2307bis schema.
    let other_class = if server == Server::Dirmesh { "groupOfNames" } else { "extensibleObject" };
    let team = |name, gid, members: &[&str]| {
        group(name, members).with_all("objectClass", ["posixGroup", other_class]).with("gidNumber", gid)
    };
    let engineers = team("engineers", "5001", &[&person_dn("ada")]);
    let staff = team("staff", "5002", &[&engineers.dn, &person_dn("bob")]);
    entries.extend([engineers, staff]);
    node.admin().add_all(&entries);
    node
}

/// Tells a script where the office is.
pub fn address<'a>(command: &'a mut Command, node: &Node) -> &'a mut Command {
    command.env("OFFICE_URL", node.url()).env("OFFICE_TLS_URL", node.tls_url());
    command.env("OFFICE_CA", node.folder().join("ca.crt"))
}

fn account(uid: &str, number: usize) -> Entry {
    person(uid)
        .with_all("objectClass", ["inetOrgPerson", "posixAccount"])
        .with("uidNumber", number.to_string())
        .with("gidNumber", "5000")
        .with("homeDirectory", format!("/home/{uid}"))
        .with("loginShell", "/bin/sh")
        .with("userPassword", ssha(&format!("{uid}-secret")))
}
