//! A run of `dirmesh demo`, as a newcomer would start it.

use std::collections::BTreeSet;
use std::io::{self, PipeWriter, Write};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{mem, thread};

use rustix::process::{Pid, kill_process_group, test_kill_process_group};
use tempfile::{NamedTempFile, TempDir};

use crate::process::read_text;
use crate::{Daemon, Server, Signal, wait_for, wait_until};

pub struct Demo {
    process: Daemon,
    keyboard: PipeWriter,
    output: NamedTempFile,
    folder: TempDir,
}

impl Demo {
    /// Returns once the demo has printed its commands.
    #[track_caller]
    pub fn start() -> Self {
        Self::start_from(Server::Dirmesh.binary())
    }

    #[track_caller]
    pub fn start_from(binary: &Path) -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        let output = NamedTempFile::new().expect("a temporary file");
        let mut command = Command::new(binary);
        // A process group of its own shows whether it leaves a node behind.
        command.arg("demo").current_dir(folder.path()).env("TMPDIR", folder.path()).process_group(0);
        let (input, keyboard) = io::pipe().expect("a pipe");
        let mut demo =
            Self { process: Daemon::spawn_reading(&mut command, input, output.path()), keyboard, output, folder };
        let mut printed = Vec::new();
        wait_until("the demo has printed its ldapsearch commands", || {
            assert_eq!(demo.process.exit_status(), None, "the demo ended by itself");
            let earlier = mem::replace(&mut printed, demo.commands());
            !printed.is_empty() && printed == earlier
        });
        demo
    }

    /// The lines to paste into a shell.
    pub fn commands(&self) -> Vec<String> {
        let is_command = |line: &&str| line.split_whitespace().find(|word| !word.contains('=')) == Some("ldapsearch");
        read_text(self.output.path()).lines().filter(is_command).map(|line| line.trim().to_owned()).collect()
    }

    /// The servers that those lines name.
    pub fn urls(&self) -> BTreeSet<String> {
        let commands = self.commands().join(" ");
        let words = commands.split([' ', '\'', '"']);
        words.filter(|word| word.starts_with("ldap://") || word.starts_with("ldaps://")).map(String::from).collect()
    }

    /// Where its status pages are.
    pub fn pages(&self) -> Vec<SocketAddr> {
        let address = |word: &str| word.strip_prefix("http://")?.trim_end_matches('/').parse().ok();
        read_text(self.output.path()).split_whitespace().filter_map(address).collect()
    }

    /// Types a line, and returns what is printed next, once that holds `expected`.
    #[track_caller]
    pub fn say(&mut self, line: &str, expected: &str) -> String {
        let before = read_text(self.output.path()).len();
        writeln!(self.keyboard, "{line}").expect("the demo reads its input");
        wait_for(&format!("the demo prints {expected:?}"), || {
            let answer = read_text(self.output.path()).split_off(before);
            if answer.contains(expected) && answer.ends_with('\n') { Ok(answer) } else { Err(answer) }
        })
    }

    /// Both its working folder and its folder for temporary files.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    #[track_caller]
    pub fn interrupt(&mut self) -> ExitStatus {
        self.process.signal(Signal::INT);
        self.process.wait()
    }

    pub fn has_processes(&self) -> bool {
        test_kill_process_group(self.group()).is_ok()
    }

    fn group(&self) -> Pid {
        Pid::from_raw(self.process.pid() as i32).expect("a child's id is not 0")
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        if self.has_processes() {
            let _ = kill_process_group(self.group(), Signal::KILL);
        }
        if thread::panicking() {
            eprintln!("--- the demo printed:\n{}", read_text(self.output.path()));
        }
    }
}
