//! A Unix host in private namespaces, which shares neither NSS nor PAM set-up with the machine. It needs no root.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread;

use dirmesh_tests::{Daemon, Output, run, wait_until};
use tempfile::TempDir;

use crate::debian;

pub struct Host {
    // First, so that the namespaces end before their /etc does.
    daemon: Daemon,
    folder: TempDir,
}

impl Host {
    /// `module` is the name of both an NSS and a PAM module, and `config` a path below /etc with its text.
    pub fn boot(module: &str, config: (&str, &str), daemon: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let pam = debian::library("lib", &format!("security/pam_{module}.so")).display().to_string();
        let files = [
            ("passwd", "root:x:0:0::/root:/bin/sh\n"),
            ("group", "root:x:0:\n"),
            ("hosts", "127.0.0.1 localhost\n"),
            ("nsswitch.conf", &format!("passwd: files {module}\ngroup: files {module}\nhosts: files\n")),
            ("pam.d/login", &["auth", "account", "password"].map(|kind| format!("{kind} required {pam}\n")).concat()),
            config,
        ];
        for (name, text) in files {
            let path = folder.path().join("etc").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            // Both daemons refuse a config that others can read.
            fs::set_permissions(path, Permissions::from_mode(0o600)).unwrap();
        }

        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]);
        unshare.arg(debian::script("host.sh")).arg(folder.path()).arg(debian::unpacked()).args(daemon);
        let mut host = Self { daemon: Daemon::spawn(&mut unshare, &folder.path().join("log")), folder };
        wait_until("the host has its own /etc", || {
            assert_eq!(host.daemon.exit_status(), None, "{daemon:?} did not start");
            host.folder.path().join("ready").exists()
        });
        host
    }

    pub fn run(&self, command: &[&str]) -> Output {
        run(self.enter().args(command))
    }

    /// Takes `user` through a PAM `step`, typing `answers` at its prompts.
    pub fn pam(&self, user: &str, step: &str, answers: &[&str]) -> Output {
        let uid = self.run(&["id", "-u", user]).success();
        // PAM asks root for no old password, and the namespace has no other user, so the uid is pretended.
        let wrapper = format!("LD_PRELOAD={}", debian::library("usr/lib", "libuid_wrapper.so").display());
        let pretence = [&wrapper, "UID_WRAPPER=1", &format!("UID_WRAPPER_INITIAL_RUID={}", uid.trim())];
        let typing = ["sh", "-c", r#"printf '%s\n' "$0" | env "$@""#, &answers.join("\n")];
        run(self.enter().args(typing).args(pretence).args(["pamtester", "login", user, step]))
    }

    fn enter(&self) -> Command {
        let pid = self.daemon.pid();
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--target", &pid.to_string(), "--user", "--mount", "--preserve-credentials"]);
        nsenter.arg(format!("--pid=/proc/{pid}/ns/pid_for_children"));
        nsenter
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!(
                "--- the host's log:\n{}",
                fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
            );
        }
    }
}
