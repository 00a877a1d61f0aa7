//! A process has one log, so each test runs itself again in a child, whose standard error is a pipe.

use std::io::{BufRead, BufReader};
use std::process::{self, Command, Stdio};

use super::*;

const IN_CHILD: &str = "DIRMESH_LOG_TEST";
const UNREAD: &str = "so far unread";

/// What `work` logs. None of it is read until `work` prints [`UNREAD`] or ends.
fn log_of(work: fn()) -> String {
    if std::env::var_os(IN_CHILD).is_some() {
        install(LevelFilter::INFO).unwrap();
        work();
        process::exit(0);
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", thread::current().name().unwrap()]).env(IN_CHILD, "1");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap).find(|line| line.contains(UNREAD));
    String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap()
}

#[test]
fn lines_that_overflow_the_queue_are_dropped_and_counted() {
    const LINES: usize = 4000;
    let log = log_of(|| {
        (0..LINES).for_each(|_| tracing::info!("{:>1000}", "filler"));
        println!("{UNREAD}");
        queue::wait_until_written(Instant::now() + Duration::from_secs(60));
    });
    let notices = log.lines().filter_map(|line| line.split_once(" lines were not logged"));
    let dropped: usize = notices.map(|(start, _)| start.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum();
    assert!(dropped > 0);
    assert_eq!(log.matches("filler\n").count() + dropped, LINES);
}

#[test]
fn a_panic_is_one_line_that_is_out_before_the_exit() {
    let log = log_of(|| drop(panic::catch_unwind(|| panic!("one\ntwo"))));
    assert_eq!(log.lines().count(), 1, "{log}");
    assert!(log.contains("ERROR") && log.contains(r"one\ntwo; please report this bug"), "{log}");
}
