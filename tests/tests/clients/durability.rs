//! A write is synced before its result is sent. Killing a node cannot show that, so these watch its system calls.
//! And no command leaves a store that its node could not open.

use std::process::Command;
use std::{fs, thread};

use dirmesh_tests::ber::{self, Message};
use dirmesh_tests::entry::{base, person};
use dirmesh_tests::request::{self, Change};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Node, PEOPLE, Server, Wire, run, wait_for};

use crate::trace::{self, Call};

#[test]
fn each_write_on_one_connection_is_synced_before_its_result() {
    assert_synced_before_acknowledged(1, 20);
}

#[test]
fn each_write_on_many_connections_is_synced_before_its_result() {
    assert_synced_before_acknowledged(16, 10);
}

/// Files that another user made would keep the node from starting. Only root can give a folder away, so strace gives
/// the command another uid instead.
#[test]
fn another_users_stopped_store_is_left_alone() {
    let node = Node::stopped();
    node.import(&base());
    let commands: [(_, &[&str]); 5] =
        [("import", &["-"]), ("restore", &["-"]), ("check", &["--repair"]), ("export", &[]), ("purge", &[PEOPLE])];
    for (command, arguments) in commands {
        let mut strace = Command::new("strace");
        strace.args(["-f", "-e", "trace=geteuid", "-e", "inject=geteuid:retval=54321"]).arg(node.server().binary());
        let error = run(strace.args([command, "--config"]).arg(node.config()).args(arguments)).failure();
        assert!(error.contains("sudo -u "), "{command}: {error}");
    }
}

fn assert_synced_before_acknowledged(connections: u32, entries_each: u32) {
    let mut node = Node::stopped();
    node.import(&base());
    let trace_file = node.folder().join("trace");
    node.start_under(Command::new("strace").args(trace::OPTIONS).arg("-o").arg(&trace_file));

    let address = node.address();
    let ids: Vec<u32> = thread::scope(|scope| {
        let client = |number| {
            let wire = Wire::bound(address, ADMIN, ADMIN_PASSWORD).unwrap();
            scope.spawn(move || add_and_modify(wire, number * 1000, entries_each))
        };
        let clients: Vec<_> = (1..=connections).map(client).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });

    let pid = node.pid();
    node.stop();
    let text = wait_for("strace has written everything", || {
        let text = fs::read_to_string(&trace_file).unwrap();
        if trace::has_exit_of(&text, pid) { Ok(text) } else { Err(String::new()) }
    });
    let calls = trace::parse(&text);
    for id in ids {
        assert_eq!(verify(&calls, id, node.server()), Ok(()), "the write with message ID {id}");
    }
}

/// Returns the message IDs. Each is used once over all connections, and names the value that its write carries.
fn add_and_modify(mut wire: Wire, first_id: u32, entries: u32) -> Vec<u32> {
    let ids: Vec<u32> = (first_id..first_id + 2 * entries).collect();
    for pair in ids.chunks(2) {
        let entry = person(&format!("p{}", pair[0])).with("description", marker(pair[0]));
        wire.call(pair[0], request::add(&entry)).unwrap();
        wire.call(pair[1], request::modify(&entry.dn, Change::Replace, "description", &[marker(pair[1])])).unwrap();
    }
    ids
}

fn marker(id: u32) -> String {
    format!("durable-{id}-marker")
}

/// A sync counts only if it began after the write had ended, and succeeded before the sending began.
fn verify(calls: &[Call], id: u32, server: Server) -> Result<(), &'static str> {
    let marker = marker(id);
    let is_durable = |call: &&Call| server.durable_files().iter().any(|name| call.file.ends_with(&format!("/{name}")));
    let carries_marker = |call: &&Call| String::from_utf8_lossy(&call.bytes).contains(&marker);
    let written = calls.iter().filter(is_durable).find(carries_marker).ok_or("it never reached the log")?;
    let sent = calls.iter().find(|call| call.file.starts_with("socket:") && answers(&call.bytes, id));
    let sent = sent.ok_or("its result was never sent")?;

    let mut syncs = calls.iter().filter(|call| call.is_sync() && call.succeeded && call.file == written.file);
    let covered = syncs.any(|sync| written.ended < sync.began && sync.ended < sent.began);
    if covered { Ok(()) } else { Err("no sync lies between its write and its result") }
}

fn answers(mut bytes: &[u8], id: u32) -> bool {
    std::iter::from_fn(|| Message::parse(ber::take(&mut bytes)?.1)).any(|message| message.id == id)
}

#[test]
fn the_check_rejects_a_sync_that_is_early_late_failed_or_of_another_file() {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
    let result = request::message(7, ber::element(ber::ADD_RESPONSE, &[]));
    let write = format!("1 pwrite64(3</data/log.0>, \"{}\", 16, 0) = 16", hex(marker(7).as_bytes()));
    let send = format!("1 sendto(4<socket:[9]>, \"{}\", 7, 0, NULL, 0) = 7", hex(&result));
    let (begin, end) = ("2 fdatasync(3</data/log.0> <unfinished ...>", "2 <... fdatasync resumed>) = 0");
    let accepts = |lines: &[&str]| verify(&trace::parse(&lines.join("\n")), 7, Server::Dirmesh).is_ok();

    assert!(accepts(&[&write, begin, end, &send]));
    assert!(!accepts(&[begin, &write, end, &send]));
    assert!(!accepts(&[&write, begin, &send, end]));
    assert!(!accepts(&[&write, "1 fdatasync(3</data/log.0>) = -1 EIO (Input/output error)", &send]));
    assert!(!accepts(&[&write, "1 fdatasync(5</data/log.1>) = 0", &send]));
}
