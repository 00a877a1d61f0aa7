//! Changing what a client may not read changes no answer to its reads, or to its forbidden writes.

use dirmesh_tests::ber::{INTEGER, SEQUENCE, constructed, integer, string};
use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{base, group, person, person_dn, person_under, ssha, unit};
use dirmesh_tests::request::Change;
use dirmesh_tests::{Client, Entry, GROUPS, Node, PEOPLE, SUFFIX, Scope};
use fastrand::Rng;
use ldap3::controls::{Assertion, PagedResults, PreRead, RawControl};
use ldap3::exop::PasswordModify;
use ldap3::{DerefAliases, Mod, SearchEntry, SearchOptions, SearchResult};

const ROUNDS: u64 = 12;
const QUESTIONS: usize = 250;
const VISIBLE: [&str; 3] = ["ada", "bob", "cy"];
const HIDDEN: [&str; 3] = ["x", "y", "z"];
const CHAIN: &str = ":1.2.840.113556.1.4.1941:";

const RULES: &str = r#"
[[access]]
who = ["users"]
except = ["mail", "entryCSN", "contextCSN", "modifyTimestamp", "modifiersName"]
allow = ["read"]

[[access]]
who = ["anyone"]
filter = "(description=hidden)"
deny = ["read"]

[[access]]
who = ["anyone"]
subtree = "ou=vault,dc=example,dc=com"
deny = ["read"]

[[access]]
who = ["anyone"]
entry = "cn=private,ou=groups,dc=example,dc=com"
attributes = ["member"]
deny = ["read"]

# It matches no entry, but only a look at the entry shows that.
[[access]]
who = ["users"]
filter = "(title=open)"
attributes = ["*", "userPassword"]
allow = ["write", "add", "delete", "rename"]
"#;

fn group_dn(name: &str) -> String {
    format!("cn={name},{GROUPS}")
}

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn visible() -> Vec<Entry> {
    let alias = Entry::new(format!("uid=link,{PEOPLE}")).with_all("objectClass", ["alias", "extensibleObject"]);
    let others = vec![
        group("inner", &[&person_dn("ada")]),
        group("outer", &[&group_dn("inner"), &group_dn("private")]),
        group("private", &[&person_dn("cy")]),
        alias.with("uid", "link").with("aliasedObjectName", person_dn("x")),
    ];
    [base(), VISIBLE.map(|uid| person(uid).with("userPassword", ssha("secret"))).into(), others].concat()
}

/// Parents first.
fn hidden(random: &mut Rng) -> Vec<Entry> {
    let (vault, mut entries) = (unit("vault", SUFFIX), Vec::new());
    if random.bool() {
        entries.extend([vault.clone(), person_under("x", &vault.dn)]);
    }
    for uid in HIDDEN {
        let special = |class| Entry::new(person_dn(uid)).with_all("objectClass", [class, "extensibleObject"]);
        let entry = match random.u8(..6) {
            0 => continue,
            1 => special("referral").with("uid", uid).with("ref", "ldap://elsewhere.invalid/"),
            2 => special("alias").with("uid", uid).with("aliasedObjectName", group_dn("inner")),
            3 => person_under(uid, &person_dn(pick(random, &VISIBLE))),
            _ => person(uid).with("userPassword", ssha(pick(random, &["secret", "other"]))),
        };
        entries.push(entry.with("description", "hidden"));
    }
    if random.bool() {
        let members = [person_dn(pick(random, &VISIBLE)), group_dn("inner")];
        entries.push(group("x", &[&members[0], &members[1]]).with("description", "hidden"));
    }
    entries
}

fn any_dn(random: &mut Rng) -> String {
    match random.u8(..8) {
        0 | 1 => pick(random, &[SUFFIX, PEOPLE, GROUPS]).to_owned(),
        2 => format!("{}ou=vault,{SUFFIX}", pick(random, &["", "uid=x,", "uid=q,uid=x,"])),
        3 => group_dn(pick(random, &["inner", "outer", "private", "x"])),
        4 => format!("uid={},{}", pick(random, &HIDDEN), person_dn(pick(random, &["ada", "bob", "x", "y"]))),
        5 => person_dn(pick(random, &["x", "y", "z", "link"])),
        _ => person_dn(pick(random, &VISIBLE)),
    }
}

fn any_value(random: &mut Rng) -> (&'static str, String) {
    match random.u8(..7) {
        0 => ("mail", pick(random, &["a@x", "b@x"]).into()),
        1 => ("uid", pick(random, &["ada", "bob", "x", "y"]).into()),
        2 => ("hasSubordinates", "TRUE".into()),
        3 => ("member", person_dn(pick(random, &VISIBLE))),
        4 => ("userPassword", ssha("secret")),
        _ => ("memberOf", group_dn(pick(random, &["outer", "private", "x"]))),
    }
}

fn any_filter(random: &mut Rng, depth: u8) -> String {
    let (name, value) = any_value(random);
    match random.u8(..if depth == 0 { 5 } else { 8 }) {
        0 => "(objectClass=*)".into(),
        1 => format!("({name}=*)"),
        2 | 3 if name.starts_with("member") => format!("({name}{CHAIN}={value})"),
        2..=4 => format!("({name}={value})"),
        5 => format!("(!{})", any_filter(random, depth - 1)),
        _ => {
            format!("({}{}{})", pick(random, &["&", "|"]), any_filter(random, depth - 1), any_filter(random, depth - 1))
        }
    }
}

fn search(client: &mut Client, random: &mut Rng, dn: &str, filter: &str) -> String {
    let control = |oid: &str, fields: &[_]| RawControl {
        ctype: oid.into(),
        crit: true,
        val: Some(constructed(SEQUENCE, fields)),
    };
    let keys = ["mail", "uid", "cn", "ou"].map(|name| constructed(SEQUENCE, &[string(name)]));
    let sort = control("1.2.840.113556.1.4.473", &keys);
    let target = constructed(0xa0, &[integer(INTEGER, 1), integer(INTEGER, 0)]);
    let window = control("2.16.840.1.113730.3.4.9", &[integer(INTEGER, 0), integer(INTEGER, 1), target]);
    let kind = random.u8(..5);
    let controls = match kind {
        0 => vec![sort],
        1 => vec![sort, window],
        2 => vec![PagedResults { size: 1, cookie: Vec::new() }.into()],
        3 => vec![Assertion::new(any_filter(random, 1))],
        _ => Vec::new(),
    };
    let options = SearchOptions::new().deref(pick(random, &[DerefAliases::Never, DerefAliases::Always]));
    let scope = pick(random, &[Scope::Base, Scope::OneLevel, Scope::Subtree, Scope::Subtree]);
    let ldap = client.ldap().with_controls(controls).with_search_options(options);
    let SearchResult(found, mut result) = ldap.search(dn, scope, filter, ["*", "+"]).unwrap();
    let describe = |entry| {
        let SearchEntry { dn, attrs, .. } = SearchEntry::construct(entry);
        format!("{dn} {:?}", attrs.into_iter().collect::<std::collections::BTreeMap<_, _>>())
    };
    let mut entries: Vec<_> = found.into_iter().map(describe).collect();
    if kind > 1 {
        entries.sort();
    }
    if kind == 2 {
        // The cookie is random, and which entry comes first is not defined.
        let has_more = result.ctrls.pop().map(|control| !control.1.parse::<PagedResults>().cookie.is_empty());
        entries = vec![format!("{} {has_more:?}", entries.len())];
    }
    format!("{scope:?} {kind} {entries:?} {result:?}")
}

fn ask(client: &mut Client, random: &mut Rng) -> String {
    let (dn, filter, (name, value)) = (any_dn(random), any_filter(random, 2), any_value(random));
    let answer = match random.u8(..14) {
        0 | 1 => format!("compare {:?}", client.compare(&dn, name, &value)),
        2 => format!("delete {:?}", client.delete(&dn)),
        3 => format!("rename {:?}", client.rename(&dn, "uid=x", Some(&any_dn(random)))),
        4 => format!("add {:?}", client.add(&Entry::new(&dn).with("objectClass", "account"))),
        5 => {
            let ldap = client.ldap().with_controls(vec![Assertion::new(&filter), PreRead::new(vec!["*"])]);
            format!("modify {:?}", ldap.modify(&dn, vec![Mod::Delete(name, [&*value].into())]))
        }
        6 => {
            let user = pick(random, &[&*dn, "u:x", "u:y"]);
            let request = PasswordModify { user_id: Some(user), old_pass: Some("secret"), new_pass: Some("new") };
            format!("password {:?}", client.ldap().extended(request))
        }
        // Most random searches find nothing, so some are made broad.
        7 => search(client, random, &dn, "(objectClass=*)"),
        8 => search(client, random, SUFFIX, "(objectClass=*)"),
        9..=11 => search(client, random, SUFFIX, &filter),
        _ => search(client, random, &dn, &filter),
    };
    format!("{dn} {filter} {name}={value}: {answer}")
}

#[test]
fn hidden_data_changes_no_answer() {
    let mut node = Node::stopped();
    node.configure(|settings| settings.last_lines.push(RULES.to_owned()));
    node.import(&visible());
    node.start();
    let (mut admin, mut ada) = (node.admin(), node.anonymous().bound(&person_dn("ada"), "secret"));
    for seed in 0..ROUNDS {
        let mut answers = || {
            let random = &mut Rng::with_seed(seed);
            (0..QUESTIONS).map(|_| ask(&mut ada, random)).collect::<Vec<_>>()
        };
        let before = answers();
        assert!(before.iter().any(|answer| answer.contains(r#"\"memberOf\": ["#)), "seed {seed} reads no membership");
        let random = &mut Rng::with_seed(!seed);
        let entries = hidden(random);
        admin.add_all(&entries);
        for uid in ["bob", "cy"] {
            let (mail, password) = (pick(random, &["a@x", "b@x"]), ssha(pick(random, &["secret", "other"])));
            let changes = [(Change::Replace, "mail", &[mail][..]), (Change::Replace, "userPassword", &[&*password])];
            assert_eq!(admin.modify(&person_dn(uid), &changes), SUCCESS);
        }
        assert_eq!(admin.replace(&group_dn("private"), "member", &person_dn(pick(random, &VISIBLE))), SUCCESS);

        for (before, after) in before.iter().zip(answers()) {
            assert_eq!(*before, after, "seed {seed}, with {entries:?}");
        }
        for entry in entries.iter().rev() {
            assert_eq!(admin.ldap().with_controls(ldap3::controls::ManageDsaIt).delete(&entry.dn).unwrap().rc, 0);
        }
    }
}
