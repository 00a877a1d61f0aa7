//! Prometheus's own checker on the metrics and the alert rules, and a real browser on the status page.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use dirmesh_tests::entry::person;
use dirmesh_tests::{Cluster, Daemon, Http, Page, Proxy, Signal, run, wait_for};
use rustix::process::{Pid, geteuid, kill_process_group};
use tempfile::TempDir;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

#[test]
fn promtool_accepts_the_metrics_and_they_hold_all_that_the_alerts_use() {
    let mut cluster = Cluster::mesh(2);
    let http = Http::turn_on(&mut cluster[1]);
    cluster.at(1).add_all(&[person("ada")]);
    let metrics = http.get("/metrics").body;
    let file = cluster[1].write_file("metrics.txt", &metrics);
    run(Command::new("sh").args(["-c", r#"promtool check metrics < "$0""#]).arg(file)).success();

    let rules = fs::read_to_string(in_repository("packaging/alerts.yml")).unwrap();
    for name in rules.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("dirmesh_")) {
        let is_series = |line: &str| line.split(['{', ' ']).next() == Some(name);
        assert!(metrics.lines().any(is_series), "{name} is not among:\n{metrics}");
    }
}

#[test]
fn the_alert_rules_are_valid_and_fire_when_they_should() {
    let promtool = |verb, file| run(Command::new("promtool").args([verb, "rules"]).arg(in_repository(file))).success();
    promtool("check", "packaging/alerts.yml");
    promtool("test", "tests/tests/clients/alerts.yml");
}

#[test]
fn an_open_page_follows_a_partition_and_a_heal() {
    let mut cluster = Cluster::mesh(3);
    let http = Http::turn_on(&mut cluster[1]);
    let url = format!("http://{}/", http.address());
    let tab = Tab::open(&url);
    let live_links = || {
        let profile = TempDir::new().unwrap();
        let document = run(chromium(profile.path()).args(["--dump-dom", &url])).success();
        assert_eq!(document.matches(r#"<g class="link "#).count(), 2, "{document}");
        assert_eq!(document.matches(r#"<svg class="plot""#).count(), 2, "{document}");
        document.matches(r#"<g class="link live">"#).count()
    };
    tab.wait_for_title("Server 1 is in sync");
    assert_eq!(live_links(), 2);

    cluster.isolate(3, Proxy::cut);
    tab.wait_for_title("Server 1 is NOT in sync");
    assert_eq!(live_links(), 1);

    cluster.heal();
    tab.wait_for_title("Server 1 is in sync");
    assert_eq!(live_links(), 2);
}

/// A page that is loaded once, and from then on only watched.
struct Tab {
    browser: Daemon,
    profile: TempDir,
}

impl Tab {
    fn open(url: &str) -> Self {
        let profile = TempDir::new().unwrap();
        let mut command = chromium(profile.path());
        command.args(["--remote-debugging-port=0", url]).process_group(0);
        Self { browser: Daemon::spawn(&mut command, &profile.path().join("log")), profile }
    }

    #[track_caller]
    fn wait_for_title(&self, title: &str) {
        let read = |name| fs::read_to_string(self.profile.path().join(name)).unwrap_or_default();
        wait_for(&format!("the page's title is {title:?}"), || {
            let port = read("DevToolsActivePort").lines().next().and_then(|port| port.parse().ok());
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port.ok_or_else(|| read("log"))?));
            let tabs = Page::get(address, "/json/list").map_err(|error| error.to_string())?.body;
            if tabs.contains(title) { Ok(()) } else { Err(tabs) }
        });
    }
}

impl Drop for Tab {
    /// The browser is several processes.
    fn drop(&mut self) {
        let _ = Pid::from_raw(self.browser.pid() as i32).map(|group| kill_process_group(group, Signal::KILL));
    }
}

fn chromium(profile: &Path) -> Command {
    let mut command = Command::new("chromium");
    command.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    command.args(["--disable-background-networking", "--disable-component-update"]);
    // No name resolves, so the page must be whole without a network.
    command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    command.arg(format!("--user-data-dir={}", profile.display())).env("HOME", profile).env("TMPDIR", profile);
    // As root, Chromium refuses to start with its sandbox.
    if geteuid().is_root() {
        command.arg("--no-sandbox");
    }
    command
}
