//! Access rules. The usual set-ups are read from the documentation, so that what it shows is what is tested.

use dirmesh_tests::code::*;
use dirmesh_tests::entry::{base, group, person, person_dn, person_under, ssha, unit};
use dirmesh_tests::request::Change;
use dirmesh_tests::{Client, Entry, GROUPS, Node, PEOPLE, SUFFIX, Scope};
use ldap3::controls::RawControl;
use ldap3::exop::PasswordModify;

const ADA: &str = "uid=ada,ou=people,dc=example,dc=com";
const BOB: &str = "uid=bob,ou=people,dc=example,dc=com";
const USERS_READ: &str = "[[access]]\nwho = ['users']\nallow = ['read']\n";

fn documented(heading: &str) -> &'static str {
    let (_, section) = include_str!("../../../docs/access.md").split_once(&format!("### {heading}\n")).unwrap();
    section.split("```").nth(1).unwrap().trim_start_matches("toml")
}

fn account(entry: Entry) -> Entry {
    entry.with("userPassword", ssha("secret"))
}

fn node_with(rules: &str, entries: &[Entry]) -> Node {
    let mut node = Node::stopped();
    node.configure(|settings| settings.last_lines.push(rules.to_owned()));
    node.import(&[&base(), &["ada", "bob"].map(person).map(account)[..], entries].concat());
    node.start();
    node
}

fn login(node: &Node, dn: &str) -> Client {
    node.anonymous().bound(dn, "secret")
}

#[test]
fn a_service_account_reads_people_and_changes_nothing() {
    let services = unit("services", SUFFIX);
    let wiki = account(person_under("wiki", &services.dn));
    let node = node_with(documented("A read-only service account"), &[services.clone(), wiki.clone()]);
    let mut client = login(&node, &wiki.dn);
    assert_eq!(client.find("(objectClass=*)").dns(), [PEOPLE, ADA, BOB]);
    assert!(!client.read(ADA, &["*", "userPassword"]).has("userPassword"));
    assert_eq!(client.replace(ADA, "sn", "changed"), INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(login(&node, ADA).find("(uid=ada)").outcome, INSUFFICIENT_ACCESS_RIGHTS);
}

#[test]
fn the_help_desk_resets_passwords_for_as_long_as_it_is_in_its_group() {
    let (night, root) = (group("night", &[ADA]), person("root"));
    let entries = [group("helpdesk", &[&night.dn]), night.clone(), group("admins", &[&root.dn]), root.clone()];
    let node = node_with(documented("A help desk that resets passwords"), &entries);
    let mut ada = login(&node, ADA);
    assert_eq!(ada.replace(BOB, "userPassword", &ssha("reset")), SUCCESS);
    assert_eq!(node.anonymous().bind(BOB, "reset"), SUCCESS);
    assert!(!ada.read(BOB, &["userPassword"]).has("userPassword"));
    assert_eq!(ada.replace(BOB, "sn", "changed"), INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(ada.replace(&root.dn, "userPassword", &ssha("taken")), INSUFFICIENT_ACCESS_RIGHTS);
    let guess = PasswordModify { user_id: Some(&root.dn), old_pass: Some("guess"), new_pass: Some("taken") };
    assert_eq!(Code(ada.ldap().extended(guess).unwrap().1.rc), INSUFFICIENT_ACCESS_RIGHTS);

    assert_eq!(node.admin().replace(&night.dn, "member", BOB), SUCCESS);
    assert_eq!(ada.replace(BOB, "userPassword", &ssha("again")), INSUFFICIENT_ACCESS_RIGHTS);
}

#[test]
fn an_owner_changes_the_members_of_their_own_group_only() {
    let (own, other) = (group("own", &[ADA]).with("owner", ADA), group("other", &[BOB]).with("owner", BOB));
    let node = node_with(&format!("{USERS_READ}{}", documented("Group owners")), &[own.clone(), other.clone()]);
    let mut ada = login(&node, ADA);
    assert_eq!(ada.modify(&own.dn, &[(Change::Add, "member", &[BOB])]), SUCCESS);
    assert_eq!(ada.modify(&other.dn, &[(Change::Add, "member", &[ADA])]), INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(ada.replace(&other.dn, "owner", ADA), INSUFFICIENT_ACCESS_RIGHTS);
}

#[test]
fn users_keep_their_own_details_and_the_private_ones_to_themselves() {
    let node = node_with(documented("Self-service attributes"), &[]);
    let mut ada = login(&node, ADA);
    assert_eq!(ada.replace(ADA, "homePhone", "123"), SUCCESS);
    assert_eq!(ada.replace(BOB, "homePhone", "123"), INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(ada.replace(ADA, "sn", "changed"), INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(ada.read(ADA, &[]).value("homePhone"), "123");
    assert!(!login(&node, BOB).read(ADA, &[]).has("homePhone"));
}

#[test]
fn hosts_of_one_network_read_unix_accounts_without_binding() {
    let cy = account(
        person("cy").with_all("objectClass", ["inetOrgPerson", "posixAccount"]).with("homeDirectory", "/home/cy"),
    );
    let rules = documented("Anonymous reads for NSS");
    let mut node = node_with(rules, &[cy.with("uidNumber", "1").with("gidNumber", "1")]);
    let mut host = node.anonymous();
    assert_eq!(host.find("(uid=cy)").outcome, INSUFFICIENT_ACCESS_RIGHTS);

    node.reconfigure(|settings| settings.last_lines = vec![rules.replace("10.0.0.0/8", "127.0.0.0/8")]);
    let found = host.search(PEOPLE, Scope::Subtree, "(uid=*)", &[]);
    assert_eq!(found.dns(), [person_dn("cy")]);
    assert!(found.entries[0].has("uidNumber") && !found.entries[0].has("sn"), "{found:?}");
}

#[test]
fn a_refused_bind_is_answered_like_a_wrong_password() {
    let node = node_with(documented("Accounts that bind only over TLS"), &[group("robots", &[BOB])]);
    let [right, wrong] = [(BOB, "secret"), (ADA, "wrong")].map(|(dn, password)| node.anonymous().bind(dn, password));
    assert_eq!(right, INVALID_CREDENTIALS);
    assert_eq!(format!("{right:?}"), format!("{wrong:?}"));
    login(&node, ADA);
    node.over_ldaps().bound(BOB, "secret");
    assert!(node.run("explain", &["bind", BOB]).success().starts_with("Denied: a rule denies it"));
    assert!(node.run("explain", &["--tls", "bind", BOB]).success().starts_with("Allowed: no rule denies it"));
    assert_eq!(node.admin().replace(&format!("cn=robots,{GROUPS}"), "member", ADA), SUCCESS);
    login(&node, BOB);
}

#[test]
fn direct_members_read_one_level() {
    let (team, night) = (unit("team", PEOPLE), group("night", &[BOB]));
    let staff = group("staff", &[ADA, &night.dn]);
    let rule =
        format!("[[access]]\nwho = ['group/groupOfNames/member:{}']\nparent = '{PEOPLE}'\nallow = ['read']", staff.dn);
    let node = node_with(&rule, &[team.clone(), person_under("cy", &team.dn), night, staff]);
    assert_eq!(login(&node, ADA).search(PEOPLE, Scope::Subtree, "(uid=*)", &[]).dns(), [ADA, BOB]);
    assert_eq!(login(&node, BOB).find("(uid=*)").outcome, INSUFFICIENT_ACCESS_RIGHTS);
}

#[test]
fn a_rule_can_ask_for_tls() {
    let node = node_with(&format!("{USERS_READ}tls = true"), &[]);
    assert_eq!(login(&node, ADA).find("(uid=ada)").outcome, INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(node.over_ldaps().bound(ADA, "secret").find("(uid=ada)").dns(), [ADA]);
}

#[test]
fn adds_renames_and_deletes_stay_within_their_rule() {
    let rule = format!(
        "{USERS_READ}[[access]]\nwho = ['dn:{ADA}']\nsubtree = '{PEOPLE}'\nfilter = '(|(ou=team)(title=intern))'\n\
         allow = ['add', 'rename', 'delete']"
    );
    let team = unit("team", PEOPLE);
    let node = node_with(&rule, &[team.clone(), person_under("boss", &team.dn)]);
    let (mut ada, cy) = (login(&node, ADA), person("cy").with("title", "intern"));
    assert_eq!(ada.add(&person("cy")), INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(ada.add(&account(cy.clone())), INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(ada.add(&cy), SUCCESS);
    assert_eq!(ada.rename(&cy.dn, "uid=cy", Some(GROUPS)), INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(ada.rename(&cy.dn, "uid=di", None), SUCCESS);
    assert_eq!(ada.delete(&person_dn("di")), SUCCESS);
    assert_eq!(ada.delete(BOB), INSUFFICIENT_ACCESS_RIGHTS);

    let whole = RawControl { ctype: "1.2.840.113556.1.4.805".into(), crit: true, val: None };
    assert_eq!(Code(ada.ldap().with_controls(whole).delete(&team.dn).unwrap().rc), INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(node.admin().delete(&format!("uid=boss,{}", team.dn)), SUCCESS);
    assert_eq!(ada.rename(&team.dn, "ou=other", None), INSUFFICIENT_ACCESS_RIGHTS);
    assert!(ada.has(&team.dn));
}

#[test]
fn a_secret_is_read_only_where_a_rule_names_it() {
    let node =
        node_with(&format!("{USERS_READ}[[access]]\nwho=['self']\nattributes=['userPassword']\nallow=['read']"), &[]);
    assert_eq!(login(&node, ADA).find("(userPassword=*)").dns(), [ADA]);
}

#[test]
fn explain_names_the_rule_that_decides() {
    let node = node_with(documented("Self-service attributes"), &[]);
    let config = std::fs::read_to_string(node.config()).unwrap();
    let last_rule = config.lines().enumerate().filter(|(_, line)| *line == "[[access]]").last().unwrap().0 + 1;
    let explain = |client| node.run("explain", &["--as", client, "write", ADA, "homePhone"]).success();
    let (own, other) = (explain(ADA), explain(BOB));
    assert!(own.starts_with("Allowed") && own.contains(&format!("line {last_rule} allows it")), "{own}");
    assert!(other.starts_with("Denied") && other.contains("not in `who`"), "{other}");
}

#[test]
fn a_faulty_rule_is_refused_by_its_line() {
    let mut node = Node::stopped();
    for (rule, cause) in [
        ("allow = ['read']\nwho = ['everybody']", "names nobody"),
        ("allow = ['read']\nwho = []", "empty"),
        ("who = ['users']\nallow = ['look']", "unknown variant"),
        ("who = ['users']\nallow = ['bind']", "unless a rule denies"),
        ("who = ['anonymous']\ndeny = ['bind']", "never anonymous"),
        ("who = ['users']\nattributes = ['mail']\ndeny = ['bind']", "only userPassword"),
        ("allow = ['read']\nwho = ['group/groupOfNames:dc=example,dc=com']", "the class and the attribute"),
        ("allow = ['read']\nwho = ['group/groupOfNames/cn:dc=example,dc=com']", "holds DNs"),
        ("who = ['anyone']\nallow = ['write']", "never write"),
        ("who = ['users']\ndeny = ['read']\nsubtree = 'ou=hr'", "outside the suffix"),
        ("who = ['users']\ndeny = ['read']\nfilter = '(titel=x)'", "never match"),
        ("who = ['users']\ndeny = ['read']\nattributes = ['titel']", "unknown"),
        ("who = ['users']\nallow = ['read']\nfrom = ['10.0.0/8']", "not an IP address"),
    ] {
        node.configure(|settings| settings.last_lines = vec![format!("[[access]]\n{rule}")]);
        let line = std::fs::read_to_string(node.config()).unwrap().lines().count();
        let error = node.run("check", &[]).failure();
        assert!(error.contains(cause) && error.contains(&format!("line {line}:")), "{rule}: {error}");
    }
}
