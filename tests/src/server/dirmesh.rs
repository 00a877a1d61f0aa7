//! dirmesh, on its default settings.

use std::env;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use super::Settings;
use crate::entry::ssha;
use crate::{ADMIN_PASSWORD, as_from_a_shell};

pub(super) static BINARY: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("DIRMESH") {
    // Cargo runs tests in this crate's folder, but whoever set the variable was most likely at the top.
    Some(given) => path::absolute(workspace().join(given)).expect("DIRMESH is a path"),
    None => build(),
});

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is inside the workspace")
}

/// Cargo builds another package's binary for no test, so ask it to; that also rules out testing a stale one.
fn build() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace()).stderr(Stdio::inherit());
    cargo.args(["build", "--quiet", "--bin", "dirmesh", "--message-format", "json-render-diagnostics"]);
    if !cfg!(debug_assertions) {
        cargo.arg("--release");
    }
    let output = as_from_a_shell(&mut cargo).output().expect("cargo runs");
    assert!(output.status.success(), "cargo could not build dirmesh");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let binary = messages.flatten().find_map(|message| message["executable"].as_str().map(PathBuf::from));
    binary.expect("cargo names the binary that it built")
}

pub(super) fn command(name: &str, config: &Path) -> Command {
    let mut command = Command::new(&*BINARY);
    command.args([name, "--config"]).arg(config);
    command
}

pub(super) fn config(settings: &Settings) -> String {
    let Settings { server_id, suffix, listen, peers, first_lines, last_lines } = settings;
    let mut lines = vec![
        format!("server_id = {server_id}"),
        format!("suffix = {suffix:?}"),
        "data_dir = \"data\"".to_owned(),
        format!("listen = {listen:?}"),
    ];
    lines.extend_from_slice(first_lines);
    lines.push(format!("[admin]\ndn = \"cn=admin,{suffix}\"\npassword = {:?}", ssha(ADMIN_PASSWORD)));
    lines.push("[tls]\ncertificate = \"node.crt\"\nkey = \"node.key\"".to_owned());
    if !peers.is_empty() {
        lines.push(format!("[replication]\nca = \"ca.crt\"\npeers = {peers:?}"));
    }
    lines.extend_from_slice(last_lines);
    lines.join("\n") + "\n"
}
