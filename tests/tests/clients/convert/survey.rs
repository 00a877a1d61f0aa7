//! Tries everything as everyone, and lists what a server let them do.

use std::collections::BTreeSet;

use dirmesh_tests::code::{COMPARE_TRUE, SUCCESS};
use dirmesh_tests::entry::person_under;
use dirmesh_tests::{Client, GROUPS, PEOPLE, SUFFIX, Scope};

use super::pair::{CONTRACTORS, PASSWORD, Pair, SERVICES, directory};

const WRITTEN: [&str; 7] = ["userPassword", "mail", "mobile", "sn", "description", "member", "shadowLastChange"];

/// Lines such as "bob reads mail of uid=ada".
pub type Grants = BTreeSet<String>;

/// Of slapd, and of the node.
pub fn survey(pair: &Pair) -> [Grants; 2] {
    let (urls, mut admins) = (pair.urls(), pair.admins());
    [0, 1].map(|at| {
        let (entries, mut grants) = (directory(), Grants::new());
        let accounts = entries.iter().filter(|entry| entry.has("userPassword")).map(Some);
        for account in accounts.chain([None]) {
            let (mut client, name) = (Client::connect(&urls[at]), account.map_or("anonymous", |it| it.value("uid")));
            let mut found = Vec::new();
            if let Some(account) = account {
                assert_ne!(client.bind(&account.dn, "wrong"), SUCCESS);
                if client.bind(&account.dn, PASSWORD) != SUCCESS {
                    continue;
                }
                found.push("binds".into());
            }
            reads(&mut client, &mut found);
            writes(&mut client, &mut admins[at], &mut found);
            grants.extend(found.iter().map(|grant| format!("{name} {grant}")));
        }
        grants
    })
}

fn rdn(dn: &str) -> &str {
    dn.split(',').next().unwrap()
}

fn reads(client: &mut Client, found: &mut Vec<String>) {
    for entry in directory() {
        let rdn = rdn(&entry.dn);
        for shown in client.search(&entry.dn, Scope::Base, "(&)", &["*", "entryUUID"]).entries {
            found.push(format!("sees {rdn}"));
            found.extend(shown.attributes.iter().map(|(name, _)| format!("reads {} of {rdn}", name.to_lowercase())));
        }
        for name in ["mail", "mobile", "member"].into_iter().filter(|name| entry.has(name)) {
            let value = entry.values(name)[0];
            if client.compare(&entry.dn, name, value) == COMPARE_TRUE {
                found.push(format!("compares {name} of {rdn}"));
            }
            if !client.search(&entry.dn, Scope::Base, &format!("({name}={value})"), &["1.1"]).entries.is_empty() {
                found.push(format!("searches by {name} for {rdn}"));
            }
        }
    }
}

/// Leaves the directory as it was.
fn writes(client: &mut Client, admin: &mut Client, found: &mut Vec<String>) {
    for entry in directory() {
        for name in WRITTEN.into_iter().filter(|name| entry.values(name).len() == 1) {
            if client.replace(&entry.dn, name, entry.value(name)) == SUCCESS {
                found.push(format!("writes {name} of {}", rdn(&entry.dn)));
            }
        }
    }
    for parent in [SUFFIX, PEOPLE, CONTRACTORS, SERVICES] {
        let new = person_under("new", parent).with("employeeType", "temp");
        let mut grant = |verb| found.push(format!("{verb} under {}", rdn(parent)));
        if client.add(&new) == SUCCESS {
            grant("adds");
        } else {
            admin.add_all(std::slice::from_ref(&new));
        }
        for (verb, rdn, target) in [("renames", "uid=old", parent), ("moves", "uid=new", GROUPS)] {
            if client.rename(&new.dn, rdn, Some(target)) == SUCCESS {
                grant(verb);
                assert_eq!(admin.rename(&format!("{rdn},{target}"), "uid=new", Some(parent)), SUCCESS);
            }
        }
        if client.delete(&new.dn) == SUCCESS {
            grant("deletes");
        } else {
            assert_eq!(admin.delete(&new.dn), SUCCESS);
        }
    }
}

/// Fails if the node grants what slapd refuses. Gives what only slapd grants, and what both do.
#[track_caller]
pub fn compare(pair: &Pair) -> [Grants; 2] {
    let [slapd, node] = survey(pair);
    let beyond: Vec<_> = node.difference(&slapd).collect();
    assert!(beyond.is_empty(), "only the node grants {beyond:#?}\n{}\n{}", pair.report, pair.config());
    [&slapd - &node, node]
}

/// Gives what both grant.
#[track_caller]
pub fn assert_alike(pair: &Pair) -> Grants {
    let [lost, kept] = compare(pair);
    assert!(lost.is_empty(), "only slapd grants {lost:#?}\n{}\n{}", pair.report, pair.config());
    for filter in ["(objectClass=*)", "(mail=*@example.com)", "(|(uid=ada)(cn=admins))"] {
        let [slapd, node] = pair.urls().map(|url| {
            let mut bob = Client::connect(&url).bound(&format!("uid=bob,{PEOPLE}"), PASSWORD);
            bob.search(SUFFIX, Scope::Subtree, filter, &["cn", "mail"]).entries
        });
        assert_eq!(node, slapd, "{filter}");
    }
    kept
}
