//! A directory of unusual entries, and the requests that go with them.

use std::iter;

use dirmesh_tests::entry::{base, group, unit};
use dirmesh_tests::request::{self, Change, filter};
use dirmesh_tests::{Entry, PEOPLE, SUFFIX, Scope};
use fastrand::Rng;

use crate::data::Directory;
use crate::generator::{Expected, Request};
use crate::reads;

/// The units between the suffix and a deep user.
const DEPTH: usize = 20;
const BRANCHES: usize = 10;
const PHOTO_BYTES: usize = 100_000;
const GROUPS_JOINED: usize = 1000;
/// Each in the order of the alphabet that it stands in for.
const SCRIPTS: [&str; 3] = [
    "абцдефгхийклмнопщрстувшжыз",
    "áàçďéèğĥíĵķľêñöôõřšţüûŵùýž",
    "安貝千大江藤賀林井城木良前中岡平久里佐田宇部和西山津",
];

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub enum Read {
    /// By uid, from half way down the user's branch.
    Deep,
    DeepBind,
    /// By a `cn` in upper case, which is the user's RDN too.
    NonAscii,
    Photo,
    /// The groups that have the user as a member.
    ManyGroups,
    /// The user's `memberOf`.
    ManyMemberOf,
}

pub struct Wide<'a> {
    directory: &'a Directory,
    /// The number of deep users, and of those with other scripts.
    users: usize,
    photos: usize,
    joiners: usize,
}

impl<'a> Wide<'a> {
    pub fn new(directory: &'a Directory) -> Self {
        let share = |of: usize, most: usize| (directory.size() / of).clamp(4, most);
        Self { directory, users: share(20, 50_000), photos: share(200, 2000), joiners: share(2000, 100) }
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let units = (0..BRANCHES).flat_map(|branch| {
            (1..=DEPTH).map(move |depth| unit(&level(branch, depth), &branch_dn(branch, depth - 1)))
        });
        let joiners: Vec<String> = (0..self.joiners).map(|number| self.joiner(number).dn).collect();
        (base().into_iter().chain(units))
            .chain((0..self.users).flat_map(|number| [self.deep(number), self.non_ascii(number)]))
            .chain((0..self.photos).map(|number| self.photographed(number, 0)))
            .chain((0..self.joiners).map(|number| self.joiner(number)))
            .chain((0..GROUPS_JOINED).map(move |number| club(number).with_all("member", &joiners)))
    }

    pub fn count_of_all(&self) -> Request {
        let entries = base().len() + BRANCHES * DEPTH + 2 * self.users + self.photos + self.joiners + GROUPS_JOINED;
        reads::search(filter::everything(), Expected::count(entries))
    }

    pub fn requests(&self, read: Read, random: &mut Rng) -> Vec<Request> {
        let count = match read {
            Read::Deep | Read::DeepBind | Read::NonAscii => self.users,
            Read::Photo => self.photos,
            Read::ManyGroups | Read::ManyMemberOf => self.joiners,
        };
        let mut requests: Vec<_> = (0..count).map(|number| self.request(read, number)).collect();
        random.shuffle(&mut requests);
        requests
    }

    fn request(&self, read: Read, number: usize) -> Request {
        match read {
            Read::Deep => {
                let (user, base) = (self.deep(number), branch_dn(number % BRANCHES, DEPTH / 2));
                let search = request::search(&base, Scope::Subtree, filter::equal("uid", user.value("uid")), &[]);
                Request::new(search, Expected::entry(&user))
            }
            Read::DeepBind => reads::bind(&self.deep(number)),
            Read::NonAscii => {
                let user = self.non_ascii(number);
                reads::search(filter::equal("cn", &user.value("cn").to_uppercase()), Expected::entry(&user))
            }
            Read::Photo => reads::by_uid(&self.photographed(number, 0)),
            Read::ManyGroups => reads::groups_with(&self.joiner(number).dn, GROUPS_JOINED),
            Read::ManyMemberOf => {
                let user = self.joiner(number);
                let shown = Entry::new(&user.dn).with_all("memberOf", user.values("memberOf"));
                let search = request::search(&user.dn, Scope::Base, filter::everything(), &["memberOf"]);
                Request::new(search, Expected::entry(&shown))
            }
        }
    }

    /// Each with the search that reads it back. A photo is longer than any before it, so an old one cannot pass.
    pub fn new_photos(&self, turn: usize) -> (Vec<Request>, Vec<Request>) {
        let replace = |user: Entry| {
            let write = request::modify(&user.dn, Change::Replace, "jpegPhoto", &[user.value("jpegPhoto")]);
            (Request::plain(write), reads::whole(&user))
        };
        (0..self.photos).map(|number| replace(self.photographed(number, turn))).unzip()
    }

    fn deep(&self, number: usize) -> Entry {
        let user = self.directory.user(4 * number);
        Entry { dn: format!("uid={},{}", user.value("uid"), branch_dn(number % BRANCHES, DEPTH)), ..user }
    }

    fn non_ascii(&self, number: usize) -> Entry {
        let (user, script) = (self.directory.user(4 * number + 1), SCRIPTS[number % SCRIPTS.len()]);
        let letter = |ascii: u8| script.chars().nth(usize::from(ascii.to_ascii_lowercase() - b'a'));
        let [given, family] =
            ["givenName", "sn"].map(|name| user.value(name).bytes().filter_map(letter).collect::<String>());
        let name = format!("{given} {family} {number}");
        Entry { dn: format!("cn={name},{PEOPLE}"), ..user.with("givenName", given).with("sn", family).with("cn", name) }
    }

    fn photographed(&self, number: usize, turn: usize) -> Entry {
        let mut random = self.directory.random(number + turn * self.photos);
        let photo: String = iter::repeat_with(|| random.alphanumeric()).take(PHOTO_BYTES + 100 * turn).collect();
        self.directory.user(4 * number + 2).with("jpegPhoto", photo)
    }

    fn joiner(&self, number: usize) -> Entry {
        self.directory.user(4 * number + 3).with_all("memberOf", (0..GROUPS_JOINED).map(|number| club(number).dn))
    }
}

fn club(number: usize) -> Entry {
    group(&format!("club-{number}"), &[])
}

fn level(branch: usize, depth: usize) -> String {
    format!("level-{branch}-{depth}")
}

fn branch_dn(branch: usize, depth: usize) -> String {
    (1..=depth).fold(SUFFIX.to_owned(), |parent, depth| format!("ou={},{parent}", level(branch, depth)))
}
