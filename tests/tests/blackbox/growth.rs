//! A cluster that `init` wrote, as `add-node` and `renew` change it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use dirmesh_tests::entry::{base, ssha};
use dirmesh_tests::{ADMIN_PASSWORD, Client, Daemon, Ledger, Load, Output, Port, SUFFIX, Server, Signal};
use dirmesh_tests::{files_under, run, wait_for};
use tempfile::TempDir;

use crate::reload::BADGE_SCHEMA;

/// Node N is the host 127.0.0.N, and is served from its folder.
struct Site {
    folder: TempDir,
    ports: [Port; 2],
}

fn host(id: usize) -> String {
    format!("127.0.0.{id}")
}

fn dirmesh(command: &str) -> Command {
    let mut dirmesh = Command::new(Server::Dirmesh.binary());
    dirmesh.arg(command);
    dirmesh
}

impl Site {
    fn init(size: usize) -> Self {
        let site = Self { folder: TempDir::new().unwrap(), ports: [Port::reserve(), Port::reserve()] };
        let hosts = (1..=size).map(|id| format!("--host={}", host(id)));
        let [ldap, ldaps] = site.ports.each_ref().map(|port| port.number().to_string());
        let options = ["--suffix", SUFFIX, "--ldap-port", &ldap, "--ldaps-port", &ldaps];
        run(dirmesh("init").arg(site.folder.path()).args(options).args(hosts)).success();
        for id in 1..=size {
            site.edit(id, |config| config["admin"]["password"] = ssha(ADMIN_PASSWORD).into());
        }
        site
    }

    fn add_node(&self, id: usize, arguments: &[&str]) -> Output {
        run(dirmesh("add-node").arg(self.folder.path()).args(["--host", &host(id)]).args(arguments))
    }

    fn renew(&self, arguments: &[&str]) -> Output {
        run(dirmesh("renew").arg(self.folder.path()).args(arguments))
    }

    fn file(&self, id: usize, name: &str) -> PathBuf {
        self.folder.path().join(host(id)).join(name)
    }

    fn read(&self, id: usize, name: &str) -> String {
        fs::read_to_string(self.file(id, name)).unwrap()
    }

    fn config(&self, id: usize) -> toml::Table {
        self.read(id, "dirmesh.toml").parse().unwrap()
    }

    fn edit(&self, id: usize, change: impl FnOnce(&mut toml::Table)) {
        let mut config = self.config(id);
        change(&mut config);
        fs::write(self.file(id, "dirmesh.toml"), config.to_string()).unwrap();
    }

    fn at(&self, id: usize, command: &str) -> Command {
        let mut command = dirmesh(command);
        command.arg("--config").arg(self.file(id, "dirmesh.toml"));
        command
    }

    fn url(&self, id: usize) -> String {
        format!("ldap://{}:{}", host(id), self.ports[0].number())
    }

    fn serve(&self, id: usize) -> Daemon {
        let node = Daemon::spawn(&mut self.at(id, "serve"), &self.file(id, "log"));
        wait_for("the node serves", || Client::try_admin(&self.url(id)).map_err(|_| self.read(id, "log")));
        node
    }

    #[track_caller]
    fn wait_until_in_sync(&self, id: usize) {
        wait_for(&format!("node {id} is in sync"), || {
            let output = run(self.at(id, "status").args(["--check", "--cluster"]));
            if output.status.success() { Ok(()) } else { Err(output.stdout + &self.read(id, "log")) }
        });
    }
}

#[test]
fn under_steady_load_a_node_is_added_all_are_renewed_indexed_and_restarted_with_no_error_and_no_lost_write() {
    let (site, ledger) = (Site::init(3), Ledger::default());
    let mut nodes = Vec::from([1, 2, 3].map(|id| site.serve(id)));
    Client::try_admin(&site.url(1)).unwrap().add_all(&base());
    ledger.expect(&base());
    (1..=3).for_each(|id| site.wait_until_in_sync(id));
    let steady = |id| Load::flawless(vec![(id, site.url(id))], &ledger);
    let keep_writing = |loads: &[Load]| (1..).zip(loads).for_each(|(id, load)| load.wait_for_writes(&[id], 10));
    let mut loads = Vec::from([1, 2, 3].map(steady));
    keep_writing(&loads);

    site.add_node(4, &[]).success();
    nodes.push(site.serve(4));
    for id in 1..=3 {
        site.edit(id, |config| config["replication"]["peers"] = site.config(4)["replication"]["peers"].clone());
        run(&mut site.at(id, "reload")).success();
    }
    site.wait_until_in_sync(4);
    loads.push(steady(4));

    site.renew(&["--new-key"]).success();
    for id in 1..=4 {
        run(&mut site.at(id, "reload")).success();
        site.edit(id, |config| config.extend(toml::toml! { indexes = { equality = ["description"] } }));
        run(&mut site.at(id, "reload")).success();
        keep_writing(&loads);
    }

    for id in 1..=4 {
        // Only the clients of the node that restarts may see it go.
        let interrupted = Load::start(vec![(id, site.url(id))], &ledger);
        interrupted.wait_for_writes(&[id], 1);
        loads.remove(id - 1).stop();
        nodes[id - 1].signal(Signal::TERM);
        assert!(nodes[id - 1].wait().success());
        nodes[id - 1] = site.serve(id);
        loads.insert(id - 1, steady(id));
        interrupted.stop();
        site.wait_until_in_sync(id);
        keep_writing(&loads);
    }
    loads.into_iter().for_each(Load::stop);

    for id in 1..=4 {
        wait_for(&format!("node {id} has every acknowledged write"), || {
            let faults = ledger.faults(&Client::try_admin(&site.url(id)).unwrap().directory()?);
            if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
        });
        site.wait_until_in_sync(id);
        run(&mut site.at(id, "check")).success();
    }
}

#[test]
fn a_new_node_gets_its_siblings_settings_and_files_but_none_of_their_keys() {
    let site = Site::init(2);
    fs::write(site.file(2, "badge.schema"), BADGE_SCHEMA).unwrap();
    fs::copy(site.file(2, "node.key"), site.file(2, "public.key")).unwrap();
    site.edit(2, |config| config["schema"]["files"] = vec!["badge.schema"].into());
    site.edit(2, |config| config["tls"]["key"] = "public.key".into());
    site.add_node(3, &["--read-only"]).success();

    let config = site.config(3);
    assert_eq!((&config["server_id"], &config["replication"]["read_only"]), (&3.into(), &true.into()));
    assert_eq!(config["replication"]["peers"], site.config(2)["replication"]["peers"]);
    let expected = ["badge.schema", "ca.crt", "dirmesh.toml", "node.crt", "node.key"];
    assert_eq!(files_under(&site.file(3, "")), expected.map(|name| site.file(3, name)));
    assert_ne!(site.read(3, "node.key"), site.read(2, "node.key"));
    site.serve(3);
}

#[test]
fn a_single_node_grows_into_a_cluster() {
    let site = Site::init(1);
    let _first = site.serve(1);
    Client::try_admin(&site.url(1)).unwrap().add_all(&base());
    site.add_node(2, &[]).success();
    let _second = site.serve(2);
    site.edit(1, |config| config.extend([("replication".into(), site.config(2)["replication"].clone())]));
    run(&mut site.at(1, "reload")).success();
    site.wait_until_in_sync(2);
    assert!(Client::try_admin(&site.url(2)).unwrap().has(SUFFIX));
}

#[test]
fn a_renewal_keeps_the_key_unless_told_otherwise() {
    let site = Site::init(2);
    let fingerprint = || run(dirmesh("fingerprint").arg(site.file(1, "node.crt"))).success();
    let (before, key) = ([1, 2].map(|id| site.read(id, "node.crt")), fingerprint());
    site.renew(&["--host", &host(1)]).success();
    assert!(site.read(1, "node.crt") != before[0] && site.read(2, "node.crt") == before[1]);
    assert_eq!(fingerprint(), key);
    let _nodes = [1, 2].map(|id| site.serve(id));
    site.wait_until_in_sync(2);

    assert!(site.renew(&["--new-key"]).success().contains(key.trim()));
    assert_ne!(fingerprint(), key);
}

#[test]
fn a_mistake_changes_no_file() {
    let site = Site::init(2);
    fs::write(site.file(2, "node.crt"), "damaged").unwrap();
    let contents = || files_under(site.folder.path()).iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>();
    let before = contents();
    assert!(site.add_node(2, &[]).failure().contains("not empty"));
    assert!(site.add_node(3, &["--server-id", "1"]).failure().contains("is server 1 already"));
    let beside = run(dirmesh("add-node").arg(site.folder.path()).args(["--host", "localhost"]));
    assert!(beside.failure().contains("give another --ldap-port"));
    assert!(site.renew(&["--host", "other"]).failure().contains("no node"));
    assert!(site.renew(&[]).failure().contains("no certificate"));
    assert!(contents() == before);

    fs::copy(site.file(1, "node.key"), site.folder.path().join("ca.key")).unwrap();
    assert!(site.add_node(3, &[]).failure().contains("not the key of a CA"));
}

#[test]
fn a_node_like_an_older_one_gets_later_peers_but_no_revoked_one() {
    let site = Site::init(2);
    site.add_node(3, &[]).success();
    let printed = run(dirmesh("fingerprint").arg(site.file(2, "node.crt"))).success();
    let key = printed.split_whitespace().find(|word| word.starts_with("key:")).unwrap();
    site.edit(3, |config| {
        config["replication"].as_table_mut().unwrap().insert("revoked".into(), vec![key].into());
    });
    site.edit(1, |config| {
        config["listen"].as_array_mut().unwrap().push("ldapi://ldap.sock".into());
    });
    site.add_node(4, &["--like", &host(1)]).success();
    let config = site.config(4);
    let peers = [1, 3, 4].map(|id| format!("ldaps://{}:{}", host(id), site.ports[1].number()));
    assert_eq!(config["replication"]["peers"], peers.to_vec().into());
    assert_eq!(config["replication"]["revoked"], vec![key].into());
    assert!(config["listen"].to_string().contains("ldapi://ldap.sock"));
}

#[test]
fn a_retired_node_is_neither_the_model_nor_a_peer() {
    let site = Site::init(2);
    let key = run(dirmesh("fingerprint").arg(site.file(2, "node.crt"))).success();
    site.edit(1, |config| {
        config["replication"].as_table_mut().unwrap().insert("revoked".into(), vec![key.trim()].into());
        config["listen"].as_array_mut().unwrap().remove(0);
    });
    site.add_node(3, &[]).success();
    let (config, url) = (site.config(3), |id| format!("ldaps://{}:{}", host(id), site.ports[1].number()));
    assert_eq!(config["replication"]["peers"], vec![url(1), url(3)].into());
    assert_eq!(config["replication"]["revoked"], vec![key.trim()].into());
    assert_eq!(config["listen"], vec![url(3)].into(), "its model has no port without TLS");
}

#[test]
fn a_certificate_for_clients_is_copied_to_the_hosts_that_it_names_and_demanded_of_others() {
    let site = Site::init(2);
    let public = rcgen::generate_simple_self_signed([host(2), host(3)]).unwrap();
    fs::write(site.file(2, "public.crt"), public.cert.pem()).unwrap();
    fs::write(site.file(2, "public.key"), public.signing_key.serialize_pem()).unwrap();
    site.edit(2, |config| {
        config["tls"] = toml::toml! { certificate = "public.crt" key = "public.key" }.into();
        config["replication"].as_table_mut().unwrap().extend(toml::toml! { certificate = "node.crt" key = "node.key" });
    });

    site.add_node(3, &[]).success();
    assert_eq!(site.config(3)["tls"], site.config(2)["tls"]);
    assert_eq!(site.read(3, "public.crt"), public.cert.pem());
    run(&mut site.at(3, "check")).success();

    assert!(site.add_node(4, &[]).success().contains("needs a certificate for 127.0.0.4"));
    assert!(!site.file(4, "public.key").exists());
    assert!(run(&mut site.at(4, "serve")).failure().contains("public."));
}
