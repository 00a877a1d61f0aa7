//! The requests of the write workloads, each with the search that reads it back.

use dirmesh_tests::entry::person_dn;
use dirmesh_tests::request::{self, Change, filter};
use dirmesh_tests::{Entry, Scope};

use crate::data::{Directory, scattered, sentence};
use crate::generator::{Expected, Request};
use crate::reads;
use crate::turn::Turn;

/// More than any server takes in a turn of the usual length.
const MOST_IN_A_TURN: usize = 400_000;
/// In a sustained run, one write in this many is an add.
const ADD_EVERY: usize = 10;
const EARLIER_ADDS_READ: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    /// Replaces an attribute that has no index.
    Modify,
    Add,
    /// An add and a modify in turn.
    Mixed,
    /// Of users in the directory's second half, who are each touched once in a run.
    Rename,
    Delete,
    /// Mostly modifies, of users in the first half.
    Sustained,
}

/// Each write follows from its number, so that any count of them can be made and read back.
pub struct Writes<'a> {
    kind: Write,
    directory: &'a Directory,
    turn: Turn,
}

enum Step {
    Modify { dn: String, description: String },
    Add(Entry),
    Rename { uid: String },
    Delete { uid: String },
}

impl<'a> Writes<'a> {
    pub fn new(kind: Write, directory: &'a Directory, turn: Turn) -> Self {
        Self { kind, directory, turn }
    }

    /// How many a turn may send. Fewer adds, lest the fastest server's directory outgrow the others'.
    pub fn most(&self) -> usize {
        let size = self.directory.size();
        MOST_IN_A_TURN.min(match self.kind {
            Write::Modify | Write::Mixed | Write::Sustained => 2 * size,
            Write::Add => size / 2,
            Write::Rename | Write::Delete => size / 4 / self.turn.rounds,
        })
    }

    pub fn requests(&self, count: usize) -> Vec<Request> {
        (0..count).map(|number| self.request(number)).collect()
    }

    pub fn request(&self, number: usize) -> Request {
        Request::plain(match self.step(number) {
            Step::Modify { dn, description } => request::modify(&dn, Change::Replace, "description", &[description]),
            Step::Add(user) => request::add(&user),
            Step::Rename { uid } => request::rename(&person_dn(&uid), &format!("uid={}", renamed(&uid)), None),
            Step::Delete { uid } => request::delete(&person_dn(&uid)),
        })
    }

    /// The searches that must succeed once the first `done` writes have, but for those that a later one overwrote.
    /// After a very long run, they cover its end and a spread of its earlier adds.
    pub fn checks(&self, done: usize) -> Vec<Request> {
        let standing = match self.kind {
            Write::Modify => self.directory.size(),
            Write::Mixed => 2 * self.directory.size(),
            Write::Sustained => (self.directory.size() / 2).min(MOST_IN_A_TURN),
            Write::Add | Write::Rename | Write::Delete => done,
        };
        let first = done.saturating_sub(standing);
        let earlier = if self.kind == Write::Sustained { 0..first } else { 0..0 };
        let earlier = earlier.step_by(ADD_EVERY * (1 + first / ADD_EVERY / EARLIER_ADDS_READ));
        earlier.chain(first..done).map(|number| self.check(number)).collect()
    }

    pub fn check(&self, number: usize) -> Request {
        match self.step(number) {
            Step::Modify { dn, description } => {
                let search = request::search(&dn, Scope::Base, filter::equal("description", &description), &["1.1"]);
                Request::new(search, Expected::count(1))
            }
            Step::Add(user) => reads::whole(&user),
            Step::Rename { uid } => {
                let either = filter::or(&[filter::equal("uid", &uid), filter::equal("uid", &renamed(&uid))]);
                reads::search(either, Expected::entry(&Entry::new(person_dn(&renamed(&uid)))))
            }
            Step::Delete { uid } => reads::search(filter::equal("uid", &uid), Expected::count(0)),
        }
    }

    fn step(&self, number: usize) -> Step {
        let Self { directory, turn, .. } = self;
        let (size, half) = (directory.size(), directory.size() / 2);
        let modify = |step: usize, among: usize| {
            let text = sentence(&mut directory.random(number));
            // Longer than any imported one, so that a read still gets as many bytes as it expects.
            let description = format!("{text}, since write {number} of turn {}", turn.number);
            Step::Modify { dn: directory.dn(scattered(step + 7919 * turn.number, among)), description }
        };
        // A sustained run can overstep its turn's numbers, and no workload that adds comes after it.
        let add = || Step::Add(directory.user(size + MOST_IN_A_TURN * turn.number + number));
        let victim = |round: usize| directory.name(half + scattered(round * self.most() + number, half)).uid;
        match self.kind {
            Write::Modify => modify(number, size),
            Write::Mixed if number % 2 == 1 => modify(number / 2, size),
            Write::Sustained if !number.is_multiple_of(ADD_EVERY) => modify(number, half),
            Write::Add | Write::Mixed | Write::Sustained => add(),
            Write::Rename => Step::Rename { uid: victim(turn.round) },
            Write::Delete => Step::Delete { uid: victim(turn.rounds + turn.round) },
        }
    }
}

fn renamed(uid: &str) -> String {
    format!("{uid}-renamed")
}
