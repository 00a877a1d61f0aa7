//! Child processes that cannot hang a test or outlive it.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::wait_for;

/// A running program, killed when dropped.
pub struct Daemon {
    child: Child,
    name: String,
}

impl Daemon {
    /// Appends both of the program's outputs to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        Self::spawn_reading(command, Stdio::null(), log)
    }

    pub(crate) fn spawn_reading(command: &mut Command, input: impl Into<Stdio>, log: &Path) -> Self {
        let open = || File::options().create(true).append(true).open(log).expect("a writable log");
        Self::spawn_as_given(command.stdin(input).stdout(open()).stderr(open()))
    }

    fn spawn_as_given(command: &mut Command) -> Self {
        let name = format!("{command:?}");
        let child = command.spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot run {name}: {error}; is it installed?")), name }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once the child is reaped, its id may be another process's.
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("a child can be signalled");
        }
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child can be waited for")
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for(&format!("{} exits", self.name), || self.exit_status().ok_or_else(String::new))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Both fail only if it has gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a program to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    // Files rather than pipes, which would fill while the deadline is being watched.
    let folder = tempfile::tempdir().expect("a temporary folder");
    let create = |name| File::create(folder.path().join(name)).expect("a writable folder");
    command.stdin(Stdio::null());
    let status = Daemon::spawn_as_given(command.stdout(create("out")).stderr(create("err"))).wait();
    Output { status, stdout: read_text(&folder.path().join("out")), stderr: read_text(&folder.path().join("err")) }
}

impl Output {
    /// Requires exit status 0, and returns stdout.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "the command failed: {self:#?}");
        self.stdout
    }

    /// Requires an orderly failure, which a panic or a signal is not, and returns stderr.
    #[track_caller]
    pub fn failure(self) -> String {
        let orderly = self.status.code().is_some_and(|code| code != 0) && !self.stderr.contains("panicked at");
        assert!(orderly, "expected the command to refuse: {self:#?}");
        self.stderr
    }
}

/// For a nested cargo. Build scripts watch some of the variables that cargo set for this process, and would run again.
pub fn as_from_a_shell(cargo: &mut Command) -> &mut Command {
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// A file that is not there yet counts as empty.
pub(crate) fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
