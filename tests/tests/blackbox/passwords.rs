//! Password policy, as a client that reads the response control sees it.

use std::time::{Duration, Instant};

use dirmesh_tests::code::{CONSTRAINT_VIOLATION, Code, INSUFFICIENT_ACCESS_RIGHTS, INVALID_CREDENTIALS, SUCCESS};
use dirmesh_tests::entry::{base, person, person_dn, ssha};
use dirmesh_tests::request::Change;
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Cluster, Entry, Node, Proxy, Topology, wait_until};
use ldap3::controls::RawControl;

const POLICY: &str = "1.3.6.1.4.1.42.2.27.8.5.1";
const NOTHING: &[u8] = b"\x30\x00";
const EXPIRED: &[u8] = b"\x30\x03\x81\x01\x00";
const LOCKED: &[u8] = b"\x30\x03\x81\x01\x01";
const MUST_CHANGE: &[u8] = b"\x30\x03\x81\x01\x02";

fn account(uid: &str) -> Entry {
    person(uid).with("userPassword", ssha("right"))
}

fn set_policy(node: &mut Node, rules: &str) {
    node.configure(|settings| settings.first_lines.push(format!("password_policy = {{ {rules} }}")));
}

fn node_with(rules: &str, accounts: &[Entry]) -> Node {
    let mut node = Node::stopped();
    set_policy(&mut node, rules);
    node.import(&[&base(), accounts].concat());
    node.start();
    node
}

/// Nodes 1 and 2 take writes, and node 3 is read-only.
fn cluster() -> Cluster {
    let mut cluster = Cluster::stopped(3, Topology::Mesh);
    (1..=3).for_each(|id| set_policy(&mut cluster[id], "max_failures = 2, slow_failures = false"));
    cluster[3].configure(|settings| settings.last_lines.push("read_only = true".into()));
    cluster.start_all();
    cluster[1].admin().add_all(&[base(), vec![account("ada")]].concat());
    converge(&cluster);
    cluster
}

fn converge(cluster: &Cluster) {
    cluster.heal();
    wait_until("the digests agree", || (2..=3).all(|id| cluster[id].status().digest == cluster[1].status().digest));
}

#[track_caller]
fn assert_bind(node: &Node, uid: &str, password: &str, code: Code, control: &[u8]) {
    assert_eq!(bind(node, uid, password), (code, control.to_vec()));
}

fn bind(node: &Node, uid: &str, password: &str) -> (Code, Vec<u8>) {
    let request = RawControl { ctype: POLICY.into(), crit: true, val: None };
    let result = node.anonymous().ldap().with_controls(request).simple_bind(&person_dn(uid), password).unwrap();
    (Code(result.rc), result.ctrls[0].1.val.clone().unwrap())
}

fn guess(node: &Node, times: usize) {
    (0..times).for_each(|_| assert_eq!(bind(node, "ada", "wrong").0, INVALID_CREDENTIALS));
}

fn set_on_ada(node: &Node, name: &str, value: &str) {
    assert_eq!(node.admin().replace(&person_dn("ada"), name, value), SUCCESS);
}

#[test]
fn only_failures_in_a_row_lock_and_the_lock_ends_though_guesses_go_on() {
    let node = node_with("max_failures = 3, lockout = '2s', slow_failures = false", &[account("ada")]);
    let digest = node.status().digest;
    for _ in 0..2 {
        guess(&node, 2);
        assert_bind(&node, "ada", "right", SUCCESS, NOTHING);
    }
    assert_eq!(node.status().digest, digest);
    guess(&node, 3);
    assert_bind(&node, "ada", "right", INVALID_CREDENTIALS, LOCKED);
    wait_until("the lock ends", || bind(&node, "ada", "wrong").1 == NOTHING);
    assert_bind(&node, "ada", "right", SUCCESS, NOTHING);

    (0..5).for_each(|_| assert_eq!(node.anonymous().bind(ADMIN, "wrong"), INVALID_CREDENTIALS));
    assert_eq!(node.anonymous().bind(ADMIN, ADMIN_PASSWORD), SUCCESS);
}

#[test]
fn a_lock_replicates_and_a_reset_or_an_unlock_lifts_it_everywhere() {
    let cluster = cluster();
    let everywhere = |password, code, control| {
        converge(&cluster);
        (1..=3).for_each(|id| assert_bind(&cluster[id], "ada", password, code, control));
    };
    guess(&cluster[1], 2);
    everywhere("right", INVALID_CREDENTIALS, LOCKED);
    set_on_ada(&cluster[2], "userPassword", &ssha("new"));
    everywhere("new", SUCCESS, NOTHING);

    for name in ["pwdFailureLock", "pwdAccountLockedTime"] {
        guess(&cluster[1], 2);
        everywhere("new", INVALID_CREDENTIALS, LOCKED);
        assert_eq!(cluster[2].admin().modify(&person_dn("ada"), &[(Change::Delete, name, &[])]), SUCCESS);
        everywhere("new", SUCCESS, NOTHING);
    }

    guess(&cluster[3], 2);
    assert_bind(&cluster[3], "ada", "new", INVALID_CREDENTIALS, LOCKED);
    assert_bind(&cluster[1], "ada", "new", SUCCESS, NOTHING);
    set_on_ada(&cluster[1], "userPassword", &ssha("newer"));
    everywhere("newer", SUCCESS, NOTHING);
}

#[test]
fn a_later_lock_on_the_old_password_does_not_outlive_a_reset() {
    let cluster = cluster();
    cluster.isolate(2, Proxy::cut);
    set_on_ada(&cluster[1], "userPassword", &ssha("new"));
    guess(&cluster[2], 2);
    converge(&cluster);
    (1..=3).for_each(|id| assert_bind(&cluster[id], "ada", "new", SUCCESS, NOTHING));
}

#[test]
fn a_reset_does_not_enable_an_account_that_was_disabled_on_another_node() {
    let cluster = cluster();
    set_on_ada(&cluster[1], "pwdAccountLockedTime", "20240101000000Z");
    converge(&cluster);
    cluster.isolate(2, Proxy::cut);
    set_on_ada(&cluster[1], "pwdAccountLockedTime", "000001010000Z");
    set_on_ada(&cluster[2], "userPassword", &ssha("new"));
    assert_bind(&cluster[2], "ada", "new", SUCCESS, NOTHING);
    converge(&cluster);
    (1..=3).for_each(|id| assert_bind(&cluster[id], "ada", "new", INVALID_CREDENTIALS, LOCKED));
}

#[test]
fn imported_locks_hold_with_no_setting() {
    let locks = [
        ("pwdAccountLockedTime", "000001010000Z", INVALID_CREDENTIALS),
        ("pwdAccountLockedTime", "20240101000000Z", SUCCESS),
        ("pwdEndTime", "20240101000000Z", INVALID_CREDENTIALS),
        ("nsAccountLock", "True", INVALID_CREDENTIALS),
        ("accountUnlockTime", "19700101000000Z", SUCCESS),
    ];
    let locked = locks.iter().enumerate().map(|(at, (name, value, _))| account(&format!("u{at}")).with(name, *value));
    let node = node_with("", &locked.chain([account("ada").with("nsAccountLock", "false")]).collect::<Vec<_>>());
    assert_bind(&node, "ada", "right", SUCCESS, NOTHING);
    for (at, (name, _, after_reset)) in locks.into_iter().enumerate() {
        let uid = format!("u{at}");
        assert_bind(&node, &uid, "right", INVALID_CREDENTIALS, LOCKED);
        assert_eq!(node.admin().replace(&person_dn(&uid), "userPassword", &ssha("new")), SUCCESS);
        assert_eq!(bind(&node, &uid, "new").0, after_reset, "{name}");
    }
}

#[test]
fn a_user_cannot_choose_a_short_recent_or_hashed_password() {
    let (node, ada) = (node_with("min_length = 5, history = 1", &[account("ada")]), person_dn("ada"));
    let mut client = node.anonymous().bound(&ada, "right");
    for refused in ["åäöü", "right", &ssha("x")] {
        assert_eq!(client.replace(&ada, "userPassword", refused), CONSTRAINT_VIOLATION);
    }
    assert_eq!(client.replace(&ada, "userPassword", "second"), SUCCESS);
    assert_eq!(client.replace(&ada, "userPassword", "right"), CONSTRAINT_VIOLATION);
    assert_eq!(client.replace(&ada, "userPassword", "third"), SUCCESS);
    assert_eq!(client.replace(&ada, "userPassword", "right"), SUCCESS);
    assert_eq!(node.admin().read(&ada, &["pwdHistory"]).values("pwdHistory").len(), 1);
    assert!(!client.read(&ada, &["+"]).has("pwdHistory"));
}

#[test]
fn after_a_reset_a_user_can_only_change_the_password() {
    let (node, ada) = (node_with("must_change = true", &[account("ada")]), person_dn("ada"));
    set_on_ada(&node, "userPassword", &ssha("given"));
    assert_bind(&node, "ada", "given", SUCCESS, MUST_CHANGE);
    let mut client = node.anonymous().bound(&ada, "given");
    assert_eq!(client.modify(&ada, &[(Change::Add, "userPassword", &[&ssha("beside")])]), SUCCESS);
    assert_eq!(client.find("(uid=ada)").outcome, INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(client.replace(&ada, "userPassword", &ssha("chosen")), SUCCESS);
    assert_eq!(client.find("(uid=ada)").dns(), [&ada]);
    assert_bind(&node, "ada", "chosen", SUCCESS, NOTHING);
}

#[test]
fn an_old_password_warns_then_must_be_changed_then_expires() {
    let changed = |uid, time| account(uid).with("pwdChangedTime", time);
    let accounts = [changed("ada", "19000101000000Z"), changed("bob", "20000101000000Z"), account("eve")];
    let node = node_with("max_age = '1d', expiry_warning = '2d', grace = '99years'", &accounts);
    assert_bind(&node, "ada", "right", INVALID_CREDENTIALS, EXPIRED);
    assert_bind(&node, "ada", "wrong", INVALID_CREDENTIALS, NOTHING);
    assert_bind(&node, "bob", "right", SUCCESS, MUST_CHANGE);
    assert_bind(&node, "eve", "right", SUCCESS, NOTHING);
    set_on_ada(&node, "userPassword", &ssha("new"));
    let (code, control) = bind(&node, "ada", "new");
    assert_eq!((code, &control[2..6]), (SUCCESS, &b"\xa0\x05\x80\x03"[..]));
}

#[test]
fn a_login_is_written_once_a_day() {
    let node = node_with("last_login = true", &[account("ada").with("pwdLastSuccess", "20000101000000Z")]);
    assert_bind(&node, "ada", "right", SUCCESS, NOTHING);
    assert!(node.admin().read(&person_dn("ada"), &["+"]).value("pwdLastSuccess") > "2001");
    let digest = node.status().digest;
    assert_bind(&node, "ada", "right", SUCCESS, NOTHING);
    assert_eq!(node.status().digest, digest);
}

#[test]
fn a_wrong_name_and_a_wrong_password_are_answered_and_slowed_alike() {
    let node = node_with("", &[account("ada")]);
    let answers = ["ada", "nobody"].map(|uid| {
        let (mut client, began) = (node.anonymous(), Instant::now());
        let answers = [(); 6].map(|()| format!("{:?}", client.bind(&person_dn(uid), "wrong")));
        assert!(began.elapsed() >= Duration::from_millis(350));
        answers
    });
    assert_eq!(answers[0], answers[1]);
    assert_bind(&node, "ada", "right", SUCCESS, NOTHING);
}
