//! The requests of the write workloads, each with the search that reads it back.

use dirmesh_tests::Scope;
use dirmesh_tests::request::{self, Change, filter};

use crate::Turn;
use crate::data::{Directory, sentence};
use crate::generator::{Expected, Request};
use crate::reads;

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    /// Replaces an attribute that has no index.
    Modify,
    Add,
    /// An add and a modify in turn.
    Mixed,
}

pub struct Writes {
    pub requests: Vec<Request>,
    checks: Vec<Request>,
    /// How far apart two writes to one entry are, at the least.
    period: usize,
}

impl Writes {
    /// `count` is at most twice the directory's size.
    pub fn new(kind: Write, count: usize, directory: &Directory, turn: Turn) -> Self {
        let mut random = directory.random(turn.number);
        let mut order: Vec<_> = directory.users().iter().collect();
        random.shuffle(&mut order);

        let mut modify = |number: usize| {
            let dn = &order[number % order.len()].dn;
            let value = format!("{} since {}.{number}", sentence(&mut random), turn.number);
            let check = request::search(dn, Scope::Base, filter::equal("description", &value), &["1.1"]);
            let write = request::modify(dn, Change::Replace, "description", &[value]);
            (Request::plain(write), Request::new(check, Expected::count(1)))
        };
        let add = |number| {
            let user = directory.user(2 * directory.size() * turn.number + number);
            (Request::plain(request::add(&user)), reads::whole(&user))
        };
        let write = |number| match kind {
            Write::Modify => modify(number),
            Write::Mixed if number % 2 == 1 => modify(number / 2),
            Write::Add | Write::Mixed => add(number),
        };
        let (requests, checks) = (0..count).map(write).unzip();
        Self { requests, checks, period: if kind == Write::Modify { order.len() } else { count } }
    }

    /// The searches that must succeed once the first `done` writes have, but for those that a later one overwrote.
    pub fn checks(&self, done: usize) -> &[Request] {
        &self.checks[done.saturating_sub(self.period)..done]
    }

    /// Each write with its search.
    pub fn pairs(&self) -> impl Iterator<Item = (&Request, &Request)> {
        self.requests.iter().zip(&self.checks)
    }
}
