//! The requests of the read workloads, each with the answer that the data demands.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::iter;

use dirmesh_tests::request::{self, filter};
use dirmesh_tests::{Entry, GROUPS, SUFFIX, Scope};
use fastrand::Rng;

use crate::corpus::Corpus;
use crate::data::{Directory, EMPLOYEE_TYPES, GROUPS_PER_USER, Name, least, password};
use crate::generator::{Expected, Request};
use crate::wide::{self, Wide};

/// Distinct operations in a turn: far more than a processor's caches hold the entries of.
const VARIETY: usize = 30_000;
/// A poll finds from one user to this many.
const MOST_POLLED: usize = 100;
const MOST_GROUPS_ASKED: usize = 2000;
const LONG_FILTER_TERMS: usize = 1000;

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub enum Read {
    /// By uid, as the admin, with all attributes.
    Search,
    UserSearch,
    Bind,
    /// Find a user, bind as them, and find their groups.
    Login,
    Substring,
    /// A class, one of three indexed terms, and an unindexed term.
    AndOr,
    /// Any of a thousand uids.
    LongFilter,
    Dump,
    /// A substring of an attribute with no index.
    Scan,
    /// The users of one group.
    MemberOf,
    /// The users that changed of late, as a synchronising client asks for them.
    Poll,
    Wide(wide::Read),
}

impl Read {
    pub fn as_user(self) -> bool {
        matches!(self, Self::UserSearch | Self::Login)
    }

    /// Requests to an operation.
    pub fn steps(self) -> usize {
        if self == Self::Login { 3 } else { 1 }
    }

    /// What one operation adds to the rate.
    pub fn weight(self, directory: &Directory) -> usize {
        if matches!(self, Self::Dump | Self::Scan) { directory.size() } else { 1 }
    }

    pub fn requests(self, corpus: &Corpus) -> Vec<Request> {
        let (mut picker, random) = (corpus.random(1), &mut corpus.random(2));
        let numbers = iter::repeat_with(move || picker.usize(..corpus.size()));
        let sample = numbers.clone().take(VARIETY.min(2 * corpus.size()));
        let users = sample.clone().map(|number| corpus.user(number));
        match self {
            Self::Search => users.map(|user| by_uid(&user)).collect(),
            Self::UserSearch => users.map(|user| by_uid_as_user(&user)).collect(),
            Self::Bind => users.map(|user| bind(&user)).collect(),
            Self::Login => users.flat_map(|user| [by_uid_as_user(&user), bind(&user), groups_of(&user)]).collect(),
            Self::Substring => substrings(corpus, sample, random),
            Self::AndOr => sample.map(|user| and_or(corpus, user, random)).collect(),
            Self::LongFilter => (0..VARIETY / LONG_FILTER_TERMS).map(|_| long_filter(corpus, random)).collect(),
            Self::Dump => {
                let census = corpus.census();
                vec![search(all_users(), Expected { min_bytes: census.bytes, ..Expected::count(census.entries) })]
            }
            Self::Scan => scans(corpus, numbers.take(8)),
            Self::MemberOf => (0..corpus.group_count().min(MOST_GROUPS_ASKED)).map(|at| members(corpus, at)).collect(),
            Self::Poll => polls(corpus, random),
            Self::Wide(read) => Wide::new(corpus).requests(read, random),
        }
    }
}

pub fn search(filter: Vec<u8>, expected: Expected) -> Request {
    Request::new(request::search(SUFFIX, Scope::Subtree, filter, &[]), expected)
}

pub fn all_users() -> Vec<u8> {
    filter::equal("objectClass", "inetOrgPerson")
}

pub fn by_uid(user: &Entry) -> Request {
    search(filter::equal("uid", user.value("uid")), Expected::entry(user))
}

fn by_uid_as_user(user: &Entry) -> Request {
    by_uid(&user.clone().without("userPassword"))
}

pub fn bind(user: &Entry) -> Request {
    Request::plain(request::bind(&user.dn, &password(user.value("uid"))))
}

fn groups_of(user: &Entry) -> Request {
    groups_with(&user.dn, GROUPS_PER_USER)
}

pub fn groups_with(member: &str, count: usize) -> Request {
    let filter = filter::and(&[filter::equal("objectClass", "groupOfNames"), filter::equal("member", member)]);
    Request::new(request::search(GROUPS, Scope::Subtree, filter, &["cn"]), Expected::count(count))
}

/// In turn `(cn=Given Fam*)` and `(sn=*sixltr*)`.
fn substrings(directory: &Directory, sample: impl Iterator<Item = usize>, random: &mut Rng) -> Vec<Request> {
    let prefix = |name: &Name| format!("{} {}", name.given, &name.family[..3]);
    let parts = |name: &Name| {
        let family = name.family.to_lowercase();
        (6..=family.len()).map(|end| family[end - 6..end].to_owned()).collect::<BTreeSet<_>>()
    };
    let key = |(place, number): (usize, usize)| match directory.name(number) {
        name if place % 2 == 0 => prefix(&name),
        name => random.choice(parts(&name)).expect("a family name has six letters"),
    };
    let keys: Vec<String> = sample.enumerate().map(key).collect();
    // A prefix holds a space and a part does not, so one table counts both.
    let mut matches: HashMap<&str, usize> = keys.iter().map(|key| (key.as_str(), 0)).collect();
    for name in (0..directory.size()).map(|number| directory.name(number)) {
        for key in parts(&name).into_iter().chain([prefix(&name)]) {
            matches.get_mut(key.as_str()).into_iter().for_each(|count| *count += 1);
        }
    }
    let request = |key: &String| {
        let filter = if key.contains(' ') { filter::starts_with("cn", key) } else { filter::contains("sn", key) };
        search(filter, Expected::count(matches[key.as_str()]))
    };
    keys.iter().map(request).collect()
}

fn and_or(directory: &Directory, first: usize, random: &mut Rng) -> Request {
    let numbers = [first, random.usize(..directory.size()), random.usize(..directory.size())];
    let mut users = numbers.map(|number| directory.user(number)).to_vec();
    let kind = EMPLOYEE_TYPES[random.usize(..EMPLOYEE_TYPES.len())];
    let term = |(user, name): (&Entry, &str)| filter::equal(name, user.value(name));
    let any = filter::or(&users.iter().zip(["uid", "mail", "uidNumber"]).map(term).collect::<Vec<_>>());
    let filter = filter::and(&[all_users(), any, filter::equal("employeeType", kind)]);

    users.retain(|user| user.value("employeeType") == kind);
    users.sort_by(|one, other| one.dn.cmp(&other.dn));
    users.dedup();
    search(filter, Expected::all_of(users))
}

fn long_filter(directory: &Directory, random: &mut Rng) -> Request {
    let numbers: Vec<usize> = (0..LONG_FILTER_TERMS).map(|_| random.usize(..directory.size())).collect();
    let terms: Vec<_> = numbers.iter().map(|&number| filter::equal("uid", &directory.name(number).uid)).collect();
    let found = Expected::count(BTreeSet::from_iter(numbers).len());
    Request::new(request::search(SUFFIX, Scope::Subtree, filter::or(&terms), &["uid"]), found)
}

fn scans(directory: &Directory, sample: impl Iterator<Item = usize>) -> Vec<Request> {
    let street = |number| directory.street(number).to_lowercase();
    let mut scans: Vec<_> = sample.map(|number| (street(number)[..6].to_owned(), Vec::new())).collect();
    for (number, street) in (0..directory.size()).map(street).enumerate() {
        let matching = scans.iter_mut().filter(|(part, _)| street.contains(part.as_str()));
        matching.for_each(|(_, found)| found.push(directory.user(number)));
    }
    scans.into_iter().map(|(part, found)| search(filter::contains("street", &part), Expected::all_of(found))).collect()
}

fn members(directory: &Directory, group: usize) -> Request {
    let members = Expected::all_of(directory.members(group).map(|user| directory.user(user)));
    search(filter::and(&[all_users(), filter::equal("memberOf", &directory.group_dn(group))]), members)
}

fn polls(directory: &Directory, random: &mut Rng) -> Vec<Request> {
    let changes = (0..directory.size()).map(|number| (Reverse(directory.modified(number)), number));
    // With room for those who share the last one's second.
    let latest = least(changes, 2 * MOST_POLLED);
    let request = |(since, _): &(Reverse<String>, usize)| {
        let changed = latest.iter().take_while(|(time, _)| time <= since).map(|(_, user)| directory.user(*user));
        search(filter::and(&[all_users(), filter::at_least("modifyTimestamp", &since.0)]), Expected::all_of(changed))
    };
    let mut requests: Vec<_> = latest[..MOST_POLLED].iter().map(request).collect();
    random.shuffle(&mut requests);
    requests
}

/// Reads the entry by its DN, and expects all of it.
pub fn whole(entry: &Entry) -> Request {
    Request::new(request::search(&entry.dn, Scope::Base, filter::everything(), &[]), Expected::entry(entry))
}
