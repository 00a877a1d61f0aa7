//! The commands of the binary, as an operator uses them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{base, group, ldif, people, person, person_dn, ssha};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Client, Cluster, Daemon, Demo, Node, Port, Proxy, SUFFIX, Server, Signal};
use dirmesh_tests::{files_under, run, wait_for, wait_until};
use tempfile::TempDir;

const HOSTS: [&str; 2] = ["127.0.0.1", "127.0.0.2"];

/// With a umask that hides nothing, so that private modes are dirmesh's own doing.
fn without_umask() -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", "umask 0 && exec \"$@\"", "sh"]);
    shell
}

fn init(folder: &Path) -> Command {
    let mut command = without_umask();
    command.arg(Server::Dirmesh.binary()).arg("init").arg(folder);
    command.args(["--suffix", SUFFIX, "--host", HOSTS[0], "--host", HOSTS[1]]);
    command
}

fn config_of(host: &str, folder: &Path) -> PathBuf {
    let is_config = |file: &PathBuf| file.ends_with(format!("{host}/dirmesh.toml"));
    files_under(folder).into_iter().find(is_config).expect("a folder with a config for each host")
}

#[track_caller]
fn assert_owner_only(folder: &Path) {
    let files = files_under(folder);
    assert!(!files.is_empty());
    for path in files.iter().flat_map(|file| file.ancestors().take_while(|path| path.starts_with(folder))) {
        let mode = fs::metadata(path).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{path:?} has mode {mode:o}");
    }
}

#[test]
fn the_folders_that_init_writes_serve_as_a_cluster() {
    let scratch = TempDir::new().unwrap();
    let folder = scratch.path().join("cluster");
    run(&mut init(&folder)).success();

    // Only the ports and the password are changed: the usual ports may be taken, and the password is random.
    let ports = HOSTS.map(|_| [Port::reserve(), Port::reserve()]);
    let plain = [0, 1].map(|node| format!("ldap://{}:{}", HOSTS[node], ports[node][0].number()));
    let secure = [0, 1].map(|node| format!("ldaps://{}:{}", HOSTS[node], ports[node][1].number()));
    let log = scratch.path().join("log");
    let _nodes = [0, 1].map(|node| {
        let path = config_of(HOSTS[node], &folder);
        let mut config: toml::Table = fs::read_to_string(&path).unwrap().parse().unwrap();
        assert!(config["replication"]["peers"].to_string().contains(HOSTS[1 - node]));
        config["listen"] = vec![plain[node].clone(), secure[node].clone()].into();
        config["replication"]["peers"] = secure.to_vec().into();
        config["admin"]["password"] = ssha(ADMIN_PASSWORD).into();
        config.remove("http");
        fs::write(&path, config.to_string()).unwrap();
        Daemon::spawn(Command::new(Server::Dirmesh.binary()).args(["serve", "--config"]).arg(path), &log)
    });

    let logged = || fs::read_to_string(&log).unwrap();
    let [mut first, mut second] =
        plain.map(|url| wait_for("both serve", || Client::try_admin(&url).map_err(|_| logged())));
    first.add_all(&base());
    wait_for("the second node has the suffix", || if second.has(SUFFIX) { Ok(()) } else { Err(logged()) });
}

#[test]
fn init_writes_for_the_owner_alone_and_keeps_the_ca_key_from_the_nodes() {
    let scratch = TempDir::new().unwrap();
    let folder = scratch.path().join("cluster");
    run(&mut init(&folder)).success();
    assert_owner_only(&folder);

    let is_key = |file: &&PathBuf| fs::read_to_string(file).unwrap().contains("PRIVATE KEY");
    let keys_under = |folder: &Path| files_under(folder).iter().filter(is_key).count();
    assert_eq!(keys_under(&folder), HOSTS.len() + 1);
    for host in HOSTS {
        assert_eq!(keys_under(config_of(host, &folder).parent().unwrap()), 1);
    }
}

#[test]
fn init_never_overwrites_a_cluster() {
    let scratch = TempDir::new().unwrap();
    let folder = scratch.path().join("cluster");
    let contents = || files_under(&folder).iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>();
    run(&mut init(&folder)).success();
    let before = contents();
    run(&mut init(&folder)).failure();
    assert!(contents() == before);
}

#[test]
fn a_nodes_data_is_its_owners_alone() {
    let mut node = Node::stopped();
    node.start_under(&mut without_umask());
    node.admin().add_all(&base());
    assert_owner_only(&node.data_dir());
}

#[test]
fn an_export_imports_as_the_same_directory() {
    let awkward = person("zoe")
        .with("cn", "Zoë Müller")
        .with("description", "two\nlines ".repeat(30))
        .with("title", ": starts with a colon")
        .with("userPassword", ssha("secret"));
    let entries = [base(), people("p", 50), vec![group("staff", &[&awkward.dn, &person_dn("p1")]), awkward]].concat();
    let mut original = Node::stopped();
    original.import(&entries);
    let mut copy = Node::stopped();
    copy.import_text(&original.run("export", &[]).success()).success();

    original.start();
    copy.start();
    let mut admin = copy.admin();
    assert_eq!(admin.directory().unwrap(), original.admin().directory().unwrap());
    for entry in &entries {
        assert!(admin.read(&entry.dn, &[]).shows(entry), "{entry:?}");
    }
}

#[test]
fn an_export_holds_every_acknowledged_write_whether_the_node_runs_or_was_killed() {
    let mut node = Node::single();
    node.admin().add_all(&people("p", 20));
    assert_eq!(node.admin().delete(&person_dn("p0")), SUCCESS);
    let expected = node.admin().directory().unwrap();

    let while_running = node.run("export", &[]).success();
    node.kill();
    for export in [while_running, node.run("export", &[]).success()] {
        let mut copy = Node::stopped();
        copy.import_text(&export).success();
        copy.start();
        assert_eq!(copy.admin().directory().unwrap(), expected);
    }
}

#[test]
fn sigterm_exits_0_even_with_a_client_connected() {
    let mut node = Node::single();
    let mut admin = node.admin();
    assert_eq!(admin.add(&person("ada")), SUCCESS);
    assert_eq!(node.end_with(Signal::TERM).code(), Some(0));
    node.start();
    assert!(node.admin().has(&person_dn("ada")));
}

#[test]
fn a_second_serve_on_the_same_data_is_refused() {
    let mut node = Node::single();
    // On another port, so that only the data stands in its way.
    let port = Port::reserve();
    node.configure(|settings| settings.listen = vec![format!("ldap://{}", port.address())]);
    let error = node.run("serve", &[]).failure();

    assert!(error.contains("data"), "{error}");
    assert_eq!(node.admin().add(&person("ada")), SUCCESS);
    assert_eq!(node.status().entries, base().len() + 1, "the first node's control socket is gone");
}

#[test]
fn an_import_into_a_running_node_is_refused() {
    let mut node = Node::stopped();
    node.start();
    node.import_text(&ldif(&base())).failure();
    assert!(!node.anonymous().bound(ADMIN, ADMIN_PASSWORD).has(SUFFIX));
}

#[test]
fn status_follows_a_link_down_and_up_again() {
    let cluster = Cluster::mesh(2);
    let status = cluster[1].status();
    assert_eq!((status.server_id, status.entries, status.conflicts), (1, base().len(), 0));
    assert!(status.alarms.is_empty(), "{status:?}");
    assert_eq!(status.peers[0].url, format!("ldaps://{}", cluster.link(1, 2).address()));
    assert_eq!((status.peers[0].server_id, status.peers[0].disconnects), (Some(2), 0));

    cluster.isolate(1, Proxy::cut);
    wait_until("node 1 notices", || cluster[1].status().peers[0].state != "live");
    cluster.heal();
    cluster.wait_until_linked();
    assert_eq!(cluster[1].status().peers[0].disconnects, 1);
}

#[test]
fn the_demo_prints_commands_and_leaves_nothing_behind_on_sigint() {
    let mut demo = Demo::start();
    assert!(!demo.urls().is_empty(), "{:?}", demo.commands());
    assert!(!files_under(demo.folder()).is_empty(), "the demo keeps its files where this test cannot see them");

    let status = demo.interrupt();
    assert!(matches!(status.code(), Some(0 | 130)), "{status}");
    assert_eq!(fs::read_dir(demo.folder()).unwrap().count(), 0);
    assert!(!demo.has_processes());
}

#[test]
fn a_second_demo_finds_free_ports() {
    let first = Demo::start();
    let second = Demo::start();
    assert!(!second.urls().is_empty());
    assert!(first.urls().is_disjoint(&second.urls()), "{:?}", second.urls());
}
