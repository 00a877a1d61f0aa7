//! The whole move from an OpenLDAP cluster, by the commands of docs/migration.md, while clients write.
//! The node that follows also crashes once.

mod site;
mod writer;

use std::fs;

use dirmesh_tests::entry::{self, group, people, person_dn, ssha};
use dirmesh_tests::{Client, Entry, Ledger, SUFFIX, Signal, wait_for};

use self::site::{REPLICATOR, Site};
use self::writer::Writer;
use crate::follow::provider::wait_until_same;

const GUIDE: &str = include_str!("../../../docs/migration.md");
const PASSWORD: &str = "their-secret";

fn shell_blocks() -> Vec<&'static str> {
    GUIDE.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

/// No client writes to the people named `settled`. One of them keeps each client's group from being empty.
fn seed(ledger: &Ledger) -> Vec<Entry> {
    let mut entries = entry::base();
    entries.push(Entry::new(REPLICATOR).with("objectClass", "organizationalRole").with("cn", "replicator"));
    entries.extend(people("settled", 50).into_iter().map(|person| person.with("userPassword", ssha(PASSWORD))));
    entries.extend((0..3).map(|client| group(&format!("team{client}"), &[&person_dn("settled0")])));
    ledger.expect(&Vec::from_iter(entries.iter().map(|entry| entry.clone().without("member"))));
    entries
}

/// The ledger knows members by their `memberOf`, so each group must list just those.
fn faults(ledger: &Ledger, directory: &[Entry]) -> Vec<String> {
    let mut faults = ledger.faults(directory);
    for group in directory.iter().filter(|entry| entry.has("member")) {
        let members = directory.iter().filter(|entry| entry.values("memberOf").contains(&group.dn.as_str()));
        if group.values("member") != Vec::from_iter(members.map(|entry| entry.dn.as_str())) {
            faults.push(format!("other members: {group:?}"));
        }
    }
    faults
}

#[test]
fn the_guide_moves_a_busy_cluster_and_loses_no_write() {
    let [convert, certify, follow, serve, check, diff, repoint, drain, retire] = shell_blocks()[..] else {
        panic!("the guide has other blocks of commands than this test runs");
    };
    let (ledger, mut site) = (Ledger::default(), Site::new());
    site.hosts[0].slapd.import(&seed(&ledger));
    site.start_slapds();
    site.hosts[1..].iter().for_each(|host| wait_until_same(&site.hosts[0].slapd, &host.slapd));
    let mut writers = [0, 1, 2].map(|at| Writer::new(at, &ledger));
    let keep_writing = |writers: &[Writer]| writers.iter().for_each(Writer::wait_for_writes);
    writers.iter_mut().zip(&site.hosts).for_each(|(writer, host)| writer.start(&host.slapd.url()));
    keep_writing(&writers);

    site.run(0, convert).success();
    for at in [1, 2] {
        let folder = site.hosts[0].slapd.folder().join("node-cluster").join(&site.hosts[at].name);
        fs::rename(folder, site.hosts[at].slapd.folder().join("node")).unwrap();
        site.run(at, certify).success();
    }
    keep_writing(&writers);

    site.run(0, follow).success();
    let mut nodes = [0, 1, 2].map(|at| site.spawn(at, serve));
    (0..3).for_each(|at| site.repeat(at, check));
    for at in 0..3 {
        let found = site.run(at, diff);
        let is_whole = matches!(found.status.code(), Some(0 | 1));
        assert!(is_whole && !found.stdout.contains("settled"), "{found:#?}");
    }

    for at in [2, 1, 0] {
        // By then, the replica lacks what one client has written, and two still write to OpenLDAP.
        if at == 1 {
            nodes[0].signal(Signal::KILL);
            nodes[0].wait();
            keep_writing(&writers);
            nodes[0] = site.spawn(0, serve);
            site.run(site::REPLICA, repoint).success();
            site.hosts[site::REPLICA].slapd.stop();
            site.hosts[site::REPLICA].slapd.start();
            keep_writing(&writers);
        }
        writers[at].stop();
        site.run(at, drain).success();
        writers[at].start(&site.node_url(at));
        keep_writing(&writers);
    }

    site.hosts[..3].iter_mut().for_each(|host| host.slapd.stop());
    site.run(0, retire).success();
    keep_writing(&writers);
    writers.iter_mut().for_each(Writer::stop);

    for url in (0..3).map(|at| site.node_url(at)).chain([site.hosts[site::REPLICA].slapd.url()]) {
        wait_for(&format!("{url} has every acknowledged write"), || {
            let faults = faults(&ledger, &Client::try_admin(&url).unwrap().directory()?);
            if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
        });
        Client::connect(&url).bound(&person_dn("settled1"), PASSWORD).read(SUFFIX, &[]);
    }
    (0..3).for_each(|at| site.repeat(at, check));
    let status = site.run(0, "dirmesh status --config node/dirmesh.toml --json").success();
    let status: serde_json::Value = serde_json::from_str(&status).unwrap();
    assert!(status["follow"].is_null() && status["conflicts"] == 0, "{status}");
}
