//! The requests of the read workloads, each with the answer that the data demands.

use std::collections::{HashMap, HashSet};
use std::iter;

use dirmesh_tests::request::{self, filter};
use dirmesh_tests::{Entry, GROUPS, SUFFIX, Scope};
use fastrand::Rng;

use crate::data::{Directory, EMPLOYEE_TYPES, GROUPS_PER_USER, password};
use crate::generator::{Expected, Request, encoded_bytes};

/// Distinct operations in a turn: far more than a processor's caches hold the entries of.
const VARIETY: usize = 30_000;
/// A poll finds from one user to this many.
const MOST_POLLED: usize = 100;

#[derive(Clone, Copy, PartialEq)]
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
    Dump,
    /// A substring of an attribute with no index.
    Scan,
    /// The users of one group.
    MemberOf,
    /// The users that changed of late, as a synchronising client asks for them.
    Poll,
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

    pub fn requests(self, directory: &Directory, random: &mut Rng) -> Vec<Request> {
        let users = directory.users();
        let mut picker = random.fork();
        let sample = iter::repeat_with(|| &users[picker.usize(..users.len())]).take(VARIETY.min(2 * users.len()));
        match self {
            Self::Search => sample.map(by_uid).collect(),
            Self::UserSearch => sample.map(by_uid_as_user).collect(),
            Self::Bind => sample.map(bind).collect(),
            Self::Login => sample.flat_map(|user| [by_uid_as_user(user), bind(user), groups_of(user)]).collect(),
            Self::Substring => substrings(users, sample, random),
            Self::AndOr => sample.map(|user| and_or(user, users, random)).collect(),
            Self::Dump => vec![dump(users)],
            Self::Scan => sample.take(8).map(|user| scan(user, users)).collect(),
            Self::MemberOf => members_of_each_group(directory),
            Self::Poll => polls(directory, random),
        }
    }
}

fn search(filter: Vec<u8>, expected: Expected) -> Request {
    Request::new(request::search(SUFFIX, Scope::Subtree, filter, &[]), expected)
}

fn by_uid(user: &Entry) -> Request {
    search(filter::equal("uid", user.value("uid")), Expected::entry(user))
}

fn by_uid_as_user(user: &Entry) -> Request {
    by_uid(&user.clone().without("userPassword"))
}

fn bind(user: &Entry) -> Request {
    Request::plain(request::bind(&user.dn, &password(user.value("uid"))))
}

fn groups_of(user: &Entry) -> Request {
    let filter = filter::and(&[filter::equal("objectClass", "groupOfNames"), filter::equal("member", &user.dn)]);
    Request::new(request::search(GROUPS, Scope::Subtree, filter, &["cn"]), Expected::count(GROUPS_PER_USER))
}

/// In turn `(cn=Given Fam*)` and `(sn=*sixltr*)`.
fn substrings<'a>(users: &[Entry], sample: impl Iterator<Item = &'a Entry>, random: &mut Rng) -> Vec<Request> {
    let prefix = |user: &Entry| user.value("cn")[..user.value("givenName").len() + 4].to_owned();
    let parts = |user: &Entry| {
        let family = user.value("sn").to_lowercase();
        (6..=family.len()).map(|end| family[end - 6..end].to_owned()).collect::<Vec<_>>()
    };
    // A prefix holds a space and a part does not, so one table counts both.
    let mut matches: HashMap<String, usize> = HashMap::new();
    for user in users {
        for key in parts(user).into_iter().chain([prefix(user)]).collect::<HashSet<_>>() {
            *matches.entry(key).or_default() += 1;
        }
    }
    let request = |(number, user): (usize, &Entry)| {
        if number % 2 == 0 {
            search(filter::starts_with("cn", &prefix(user)), Expected::count(matches[&prefix(user)]))
        } else {
            let part = random.choice(parts(user)).expect("a family name has six letters");
            search(filter::contains("sn", &part), Expected::count(matches[&part]))
        }
    };
    sample.enumerate().map(request).collect()
}

fn and_or(first: &Entry, users: &[Entry], random: &mut Rng) -> Request {
    let [second, third] = [(); 2].map(|()| &users[random.usize(..users.len())]);
    let kind = EMPLOYEE_TYPES[random.usize(..EMPLOYEE_TYPES.len())];
    let terms = [(first, "uid"), (second, "mail"), (third, "uidNumber")];
    let any = filter::or(&terms.map(|(user, name)| filter::equal(name, user.value(name))));
    let filter =
        filter::and(&[filter::equal("objectClass", "inetOrgPerson"), any, filter::equal("employeeType", kind)]);

    let mut matching = vec![first, second, third];
    matching.retain(|user| user.value("employeeType") == kind);
    matching.sort_by_key(|user| &user.dn);
    matching.dedup();
    search(filter, all_of(matching))
}

pub fn dump(users: &[Entry]) -> Request {
    search(filter::equal("objectClass", "inetOrgPerson"), all_of(users))
}

fn scan(user: &Entry, users: &[Entry]) -> Request {
    let street = user.value("street").split(' ').nth(1).expect("a number, then a name");
    let part = street[..6].to_lowercase();
    let matching = users.iter().filter(|user| user.value("street").to_lowercase().contains(&part));
    search(filter::contains("street", &part), all_of(matching))
}

fn members_of_each_group(directory: &Directory) -> Vec<Request> {
    let users: HashMap<&str, &Entry> = directory.users().iter().map(|user| (user.dn.as_str(), user)).collect();
    let request = |group: &Entry| {
        let members = group.values("member").into_iter().map(|dn| users[dn]);
        search(users_with(filter::equal("memberOf", &group.dn)), all_of(members))
    };
    directory.groups().iter().map(request).collect()
}

fn polls(directory: &Directory, random: &mut Rng) -> Vec<Request> {
    let mut changes: Vec<_> = (0..).map(|number| directory.modified(number)).zip(directory.users()).collect();
    changes.sort_unstable_by(|(one, _), (other, _)| other.cmp(one));
    let request = |(since, _): &(String, &Entry)| {
        let changed = changes.iter().take_while(|(time, _)| time >= since).map(|(_, user)| *user);
        search(users_with(filter::at_least("modifyTimestamp", since)), all_of(changed))
    };
    let mut requests: Vec<_> = changes[..MOST_POLLED].iter().map(request).collect();
    random.shuffle(&mut requests);
    requests
}

fn users_with(term: Vec<u8>) -> Vec<u8> {
    filter::and(&[filter::equal("objectClass", "inetOrgPerson"), term])
}

fn all_of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Expected {
    let sizes: Vec<usize> = entries.into_iter().map(encoded_bytes).collect();
    Expected { entries: sizes.len(), min_bytes: sizes.iter().sum(), dn: None }
}

/// Reads the entry by its DN, and expects all of it.
pub fn whole(entry: &Entry) -> Request {
    Request::new(request::search(&entry.dn, Scope::Base, filter::everything(), &[]), Expected::entry(entry))
}
