//! dirmesh as users get it, away from the checkout. The package is only unpacked, never installed.
//!
//! These have an executable of their own, since `cargo install` replaces the binary in the target folder, which no other
//! test may be using meanwhile.

#![expect(clippy::unwrap_used, reason = "clippy allows it in tests, but does not count their helpers as such")]

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use dirmesh_tests::{Demo, Server, run};
use tempfile::TempDir;

static TARGET_FOLDER: Mutex<()> = Mutex::new(());

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn assert_demo_runs(binary: &Path) {
    let mut demo = Demo::start_from(binary);
    for line in demo.commands() {
        assert!(run(Command::new("sh").args(["-c", &line]).current_dir(demo.folder())).success().contains("dn: "));
    }
    assert!(demo.interrupt().success());
}

#[test]
fn the_package_holds_a_working_binary_a_hardened_unit_and_its_manual() {
    let _turn = TARGET_FOLDER.lock();
    let scratch = TempDir::new().unwrap();
    let mut build = Command::new(checkout().join("packaging/build-deb"));
    let package = run(build.arg(scratch.path()).arg(Server::Dirmesh.binary())).success();
    let root = scratch.path().join("root");
    run(Command::new("dpkg-deb").args(["--raw-extract", package.trim()]).arg(&root)).success();
    assert_demo_runs(&root.join("usr/bin/dirmesh"));

    let read = |path| fs::read_to_string(root.join(path)).unwrap();
    assert!(read("DEBIAN/control").contains("libc6") && read("DEBIAN/postinst").contains("adduser"));
    let completions = "usr/share/bash-completion/completions/dirmesh";
    assert!(read(completions).contains("add-node"));
    run(Command::new("bash").arg("-n").arg(root.join(completions))).success();
    assert!(run(Command::new("zcat").arg(root.join("usr/share/man/man1/dirmesh.1.gz"))).success().contains("serve"));

    // systemd looks for the program, so it gets a unit that names the unpacked one.
    let unit = scratch.path().join("dirmesh.service");
    let unpacked = format!("={}/usr/bin/", root.display());
    fs::write(&unit, read("lib/systemd/system/dirmesh.service").replace("=/usr/bin/", &unpacked)).unwrap();
    let verified = run(Command::new("systemd-analyze").args(["verify", "--man=no"]).arg(&unit));
    assert!(verified.status.success() && !verified.stderr.contains("dirmesh.service"), "{verified:#?}");
    run(Command::new("systemd-analyze").args(["security", "--offline=yes", "--threshold=20"]).arg(&unit)).success();
}

/// Installs the last commit, not the work tree. It shares the target folder, so that few crates are built anew.
#[test]
fn cargo_installs_it_from_a_git_url() {
    let _turn = TARGET_FOLDER.lock();
    let root = TempDir::new().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["install", "--quiet", "--debug", "--locked", "dirmesh", "--git"]);
    cargo.arg(format!("file://{}", checkout().display())).arg("--root").arg(root.path());
    cargo.arg("--target-dir").arg(Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    // This changes the profile of the workspace's own crates, and so the names of their artefacts. Otherwise a later
    // build of the work tree could take those of the last commit for its own.
    cargo.env("CARGO_INCREMENTAL", "0");
    // Not by `run`, whose deadline is too short for a build.
    assert!(dirmesh_tests::as_from_a_shell(&mut cargo).current_dir(root.path()).status().unwrap().success());
    assert_demo_runs(&root.path().join("bin/dirmesh"));
}
