//! Writes to, and reads of, one very large group.

use std::ops::Range;

use anyhow::{Context, Result};
use dirmesh_tests::request::{self, Change, filter};
use dirmesh_tests::{Entry, SUFFIX, Scope};

use crate::generator::{Limit, Request};
use crate::host::Host;
use crate::reads;
use crate::report::Sample;
use crate::turn::Turn;

/// Members in one modify while a group is set up, to stay below any server's limit on a message.
const MEMBERS_AT_ONCE: usize = 5000;
/// More than one connection adds in a turn.
const MOST_JOINING: usize = 20_000;

#[derive(Clone, Copy, Debug)]
pub enum Size {
    /// The first half of the users.
    Half,
    /// All but the hundredth who join it.
    Whole,
}

impl Size {
    fn members(self, users: usize) -> usize {
        match self {
            Self::Half => users / 2,
            Self::Whole => users - users / 100,
        }
    }
}

pub fn add_members(host: &Host, size: Size, turn: Turn) -> Result<Sample> {
    let (users, members) = (host.corpus.size(), size.members(host.corpus.size()));
    let group = ensure_group(host, &format!("written-{size:?}"), "groupOfNames", "member", members)?;
    let join = |number| Request::plain(request::modify(&group.dn, Change::Add, "member", &[host.corpus.dn(number)]));
    let requests: Vec<_> = (members..users).take(MOST_JOINING).map(join).collect();

    let (run, sample) = host.timed(&mut host.pool(1)?, &requests, Limit::Within(turn.time))?;
    let grown = members + run.operations;
    host.verify(&[whole(host, &group, "member", grown)]).context("reading the group back")?;
    change_members(host, &group.dn, Change::Delete, "member", members..grown)?;
    Ok(sample)
}

/// With `uniqueMember`, which slapd is set to keep in the layout that it reads fastest.
pub fn read(host: &Host, size: Size, turn: Turn) -> Result<Sample> {
    let members = size.members(host.corpus.size());
    let group = ensure_group(host, &format!("read-{size:?}"), "groupOfUniqueNames", "uniqueMember", members)?;
    let requests = [whole(host, &group, "uniqueMember", members)];
    host.verify(&requests)?;
    Ok(host.timed(&mut host.pool(1)?, &requests, Limit::Repeat { time: turn.time, steps: 1 })?.1)
}

/// Adds a group of the first users, if it is not there yet. Returns it without its members.
fn ensure_group(host: &Host, name: &str, class: &str, attribute: &str, members: usize) -> Result<Entry> {
    let group = Entry::new(format!("cn={name},{SUFFIX}")).with("objectClass", class).with("cn", name);
    let mut admin = host.admin()?;
    if admin.exchange(request::search(&group.dn, Scope::Base, filter::everything(), &["1.1"]), |_| {})? != Some(0) {
        admin.call(request::add(&group.clone().with(attribute, host.corpus.dn(0))))?;
        change_members(host, &group.dn, Change::Add, attribute, 1..members)?;
    }
    Ok(group)
}

fn whole(host: &Host, group: &Entry, attribute: &str, members: usize) -> Request {
    reads::whole(&group.clone().with_all(attribute, (0..members).map(|number| host.corpus.dn(number))))
}

fn change_members(host: &Host, dn: &str, change: Change, attribute: &str, members: Range<usize>) -> Result<()> {
    let request = |piece: usize| {
        let numbers = members.clone().skip(piece * MEMBERS_AT_ONCE).take(MEMBERS_AT_ONCE);
        let dns: Vec<String> = numbers.map(|number| host.corpus.dn(number)).collect();
        Request::plain(request::modify(dn, change, attribute, &dns))
    };
    let run = host.pool(1)?.run_made(members.len().div_ceil(MEMBERS_AT_ONCE), request, Limit::All);
    run.and_then(|run| run.verified()).map(drop).context("setting up a large group")
}
