//! Paging, sorting, list views, limits, referrals and aliases.

use dirmesh_tests::ber::{self, BOOLEAN, INTEGER, SEQUENCE, constructed, element, integer, string};
use dirmesh_tests::code::*;
use dirmesh_tests::entry::{base, people, person, person_dn, ssha};
use dirmesh_tests::{Client, Entry, GROUPS, Node, PEOPLE, SUFFIX, Scope, wait_until};
use ldap3::controls::{ManageDsaIt, PagedResults, RawControl};
use ldap3::{DerefAliases, SearchEntry, SearchOptions, SearchResult};

const PAGED: &str = "1.2.840.113556.1.4.319";

fn node_with(entries: Vec<Entry>, config: &str) -> Node {
    let mut node = Node::stopped();
    node.configure(|settings| settings.last_lines.push(config.to_owned()));
    node.import(&[base(), entries].concat());
    node.start();
    node
}

struct Page {
    code: Code,
    /// In the order sent.
    dns: Vec<String>,
    cookie: Vec<u8>,
}

fn search(client: &mut Client, base: &str, filter: &str, controls: Vec<RawControl>) -> Page {
    let found = client.ldap().with_controls(controls).search(base, Scope::Subtree, filter, ["1.1"]);
    let SearchResult(entries, result) = found.unwrap();
    let paged = result.ctrls.iter().find(|control| control.1.ctype == PAGED);
    Page {
        code: Code(result.rc),
        dns: entries.into_iter().map(|entry| SearchEntry::construct(entry).dn).collect(),
        cookie: paged.map(|control| control.1.parse::<PagedResults>().cookie).unwrap_or_default(),
    }
}

fn page(client: &mut Client, size: i32, cookie: &[u8]) -> Page {
    search(client, PEOPLE, "(objectClass=person)", vec![PagedResults { size, cookie: cookie.to_vec() }.into()])
}

fn critical(oid: &str, fields: &[Vec<u8>]) -> RawControl {
    RawControl { ctype: oid.into(), crit: true, val: Some(constructed(SEQUENCE, fields)) }
}

fn sort_by(attribute: &str, reverse: bool) -> RawControl {
    critical("1.2.840.113556.1.4.473", &[constructed(SEQUENCE, &[string(attribute), element(0x81, &[reverse.into()])])])
}

fn view(before: u32, after: u32, offset: u32) -> RawControl {
    let target = constructed(0xa0, &[integer(INTEGER, offset), integer(INTEGER, 0)]);
    critical("2.16.840.1.113730.3.4.9", &[integer(INTEGER, before), integer(INTEGER, after), target])
}

#[test]
fn paging_through_writes_repeats_nothing_and_misses_nothing_unchanged() {
    let node = node_with(people("p", 60), "");
    let (mut reader, mut writer) = (node.admin(), node.admin());
    let (mut seen, mut cookie) = (Vec::new(), Vec::new());
    for round in 0.. {
        let next = page(&mut reader, 7, &cookie);
        assert!(next.code == SUCCESS && next.dns.len() <= 7);
        if next.cookie.is_empty() {
            seen.extend(next.dns);
            break;
        }
        assert_eq!(writer.rename(&next.dns[0], &format!("uid=z{round}"), None), SUCCESS);
        assert_eq!(writer.add(&person(&format!("a{round}"))), SUCCESS);
        seen.extend(next.dns);
        cookie = next.cookie;
    }
    let mut expected: Vec<_> = people("p", 60).into_iter().map(|entry| entry.dn).collect();
    expected.sort();
    seen.sort();
    assert_eq!(seen, expected);
}

#[test]
fn a_cookie_is_good_once_for_its_own_search_and_connection() {
    let node = node_with(people("p", 10), "");
    let mut client = node.admin();
    let cookie = page(&mut client, 2, &[]).cookie;
    assert_eq!(page(&mut node.admin(), 2, &cookie).code, PROTOCOL_ERROR);
    assert_eq!(page(&mut client, 2, b"forged!!").code, PROTOCOL_ERROR);
    let next = page(&mut client, 2, &cookie);
    assert_eq!((next.code, page(&mut client, 2, &cookie).code), (SUCCESS, PROTOCOL_ERROR));

    let control = PagedResults { size: 2, cookie: next.cookie }.into();
    assert_eq!(search(&mut client, SUFFIX, "(uid=p1)", vec![control]).code, UNWILLING_TO_PERFORM);
}

#[test]
fn a_connection_keeps_only_its_sixteen_latest_paged_searches() {
    let node = crate::limits::limited("", people("p", 5));
    let mut client = node.admin();
    let cookies: Vec<_> = (0..17).map(|_| page(&mut client, 1, &[]).cookie).collect();
    assert_eq!(page(&mut client, 1, &cookies[0]).code, PROTOCOL_ERROR);
    cookies[1..].iter().for_each(|cookie| assert_eq!(page(&mut client, 1, cookie).code, SUCCESS));
}

#[test]
fn the_size_limit_shortens_pages_but_does_not_end_paging() {
    let ada = person("ada").with("userPassword", ssha("secret"));
    let node = node_with([people("p", 9), vec![ada.clone()]].concat(), "[limits]\nsearch_size = 6");
    let mut user = node.anonymous().bound(&ada.dn, "secret");
    let cut = user.find("(uid=*)");
    assert_eq!((cut.outcome.code, cut.entries.len()), (SIZE_LIMIT_EXCEEDED, 6));

    let first = page(&mut user, 100, &[]);
    let second = page(&mut user, 100, &first.cookie);
    assert_eq!((first.dns.len(), second.dns.len(), second.code), (6, 4, SUCCESS));
    assert_eq!(node.admin().find("(uid=*)").dns().len(), 10);
}

#[test]
fn a_large_result_sorts_and_a_list_view_shows_a_window_on_it() {
    let node = node_with(people("p", 12_000), "");
    let mut uids: Vec<_> = (0..12_000).map(|number| format!("p{number}")).collect();
    uids.sort_by(|a, b| b.cmp(a));
    let expected: Vec<_> = uids.iter().map(|uid| person_dn(uid)).collect();
    let mut admin = node.admin();
    assert!(search(&mut admin, PEOPLE, "(uid=*)", vec![sort_by("uid", true)]).dns == expected);
    let window = search(&mut admin, PEOPLE, "(uid=*)", vec![sort_by("uid", true), view(1, 2, 500)]);
    assert_eq!(window.dns, expected[498..502]);
}

#[test]
fn the_order_of_a_sort_tells_nothing_of_passwords() {
    let entries = ["ada", "bob", "cy"].map(|uid| person(uid).with("userPassword", ssha(uid)));
    let node = node_with(entries.to_vec(), "");
    let mut ada = node.anonymous().bound(&entries[0].dn, "ada");
    let key = |reverse: bool| {
        let fields =
            [string("userPassword"), element(0x80, b"octetStringOrderingMatch"), element(0x81, &[reverse.into()])];
        critical("1.2.840.113556.1.4.473", &[constructed(SEQUENCE, &fields)])
    };
    let [up, down] = [false, true].map(|reverse| search(&mut ada, PEOPLE, "(uid=*)", vec![key(reverse)]).dns);
    assert!(up.len() == 3 && up == down, "{up:?} and {down:?}");
}

#[test]
fn controls_that_cannot_be_honoured_are_refused() {
    let node = Node::single();
    let mut admin = node.admin();
    let garbled = critical(PAGED, &[element(BOOLEAN, &[1]), element(ber::SET, &[])]);
    let cases = [
        (vec![sort_by("noSuchThing", false)], 12),
        (vec![critical("1.2.840.113556.1.4.805", &[])], 12),
        (vec![view(0, 0, 1)], 76),
        (vec![sort_by("cn", false), sort_by("sn", false)], 2),
        (vec![garbled], 2),
    ];
    for (controls, code) in cases {
        assert_eq!(search(&mut admin, SUFFIX, "(cn=*)", controls).code, Code(code));
    }
}

#[test]
fn entries_reached_through_aliases_sort_with_the_rest() {
    let alias = |name: &str, uid: &str| {
        let entry = Entry::new(format!("cn={name},{GROUPS}")).with_all("objectClass", ["alias", "extensibleObject"]);
        entry.with("cn", name).with("aliasedObjectName", person_dn(uid))
    };
    let aliases = vec![alias("a", "p2"), alias("b", "p0"), alias("c", "p2"), alias("dangling", "nobody")];
    let node = node_with([people("p", 3), aliases].concat(), "");
    let mut admin = node.admin();
    admin.ldap().with_search_options(SearchOptions::new().deref(DerefAliases::Always));
    let found = search(&mut admin, GROUPS, "(uid=*)", vec![sort_by("uid", false)]);
    assert_eq!(found.dns, [person_dn("p0"), person_dn("p2")]);
}

#[test]
fn a_sort_by_too_many_keys_fails_only_if_it_is_critical() {
    let node = node_with(people("p", 2), "");
    let sort = critical("1.2.840.113556.1.4.473", &vec![constructed(SEQUENCE, &[string("cn")]); 9]);
    let unsorted = search(&mut node.admin(), PEOPLE, "(uid=*)", vec![RawControl { crit: false, ..sort.clone() }]);
    assert_eq!((unsorted.code, unsorted.dns.len()), (SUCCESS, 2));
    assert_eq!(search(&mut node.admin(), PEOPLE, "(uid=*)", vec![sort]).code, UNWILLING_TO_PERFORM);
}

#[test]
fn a_referral_sends_clients_on_until_it_is_deleted() {
    let far = Entry::new(format!("ou=far,{SUFFIX}")).with_all("objectClass", ["referral", "extensibleObject"]);
    let far = far.with("ou", "far").with("ref", "ldap://far.invalid/o=far");
    let node = node_with(vec![far.clone(), person("ada")], "");
    let mut admin = node.admin();
    let referred = admin.ldap().delete(&format!("cn=a b,{}", far.dn)).unwrap();
    assert_eq!((referred.rc, referred.refs), (10, vec!["ldap://far.invalid/cn=a%20b,o=far".to_owned()]));
    let referred = admin.ldap().search(&far.dn, Scope::OneLevel, "(cn=*)", ["1.1"]).unwrap().1;
    assert_eq!((referred.rc, referred.refs), (10, vec!["ldap://far.invalid/o=far??one".to_owned()]));
    assert_eq!(admin.rename(&person_dn("ada"), "uid=ada", Some(&far.dn)), Code(71));

    assert_eq!(admin.ldap().with_controls(ManageDsaIt).delete(&far.dn).unwrap().rc, 0);
    assert_eq!(admin.delete(&far.dn), NO_SUCH_OBJECT);
}

#[test]
fn a_slow_search_is_logged_once_with_the_index_it_lacks() {
    let node = node_with(people("p", 5000), "");
    let mut admin = node.admin();
    // Bare terms would become one list, which is quick to search.
    let filter = format!("(|{})", "(&(title=Pilot))".repeat(200));
    for _ in 0..2 {
        assert!(admin.find(&filter).dns().is_empty());
    }
    let advice = "add \"title\" to `indexes.equality`";
    wait_until("the advice is logged", || node.log().contains(advice));
    assert_eq!(node.log().matches(advice).count(), 1);
}
