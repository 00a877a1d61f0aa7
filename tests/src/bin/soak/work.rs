//! The clients: one at each node.
//!
//! For one round, each person belongs to one client, so the ledger knows what must become of it; the next round deals
//! them out anew. All clients share the groups. Below [`CONTESTED`] they all write the same few names, and there the
//! nodes need only agree.

use std::ops::AddAssign;

use anyhow::{Result, bail, ensure};
use dirmesh_tests::code::{Code, SUCCESS, UNAVAILABLE};
use dirmesh_tests::entry::{self, group, person_under, ssha, unit};
use dirmesh_tests::{ADMIN, Client, Cluster, Entry, GROUPS, Ledger, PEOPLE, SUFFIX, Scope, Write};
use fastrand::Rng;
use ldap3::LdapError;

use crate::site::READ_ONLY;

pub const CONTESTED: &str = "ou=contested,dc=example,dc=com";
const UNITS: usize = 4;
const GROUP_COUNT: usize = 12;
/// How many people a client keeps once a restore has taken its own.
const QUOTA_AFTER_RESTORE: usize = 10;
const REFERRAL: Code = Code(10);

pub struct Worker {
    node: usize,
    url: String,
    connection: Option<Client>,
    ledger: Ledger,
    rng: Rng,
    /// Those whose state at this node is certain.
    people: Vec<Entry>,
    quota: usize,
    pub tally: Tally,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub writes: u64,
    pub deletes: u64,
    pub reads: u64,
    /// Writes that met a full disk, or a node that was stopping.
    pub refused: u64,
    pub unanswered: u64,
}

/// Writes the units, the groups and the first people at node 1.
pub fn populate(cluster: &Cluster, people: usize, rng: &mut Rng) {
    let mut writer = cluster.at(1);
    writer.add_all(&entry::base());
    writer.add(unit("contested", SUFFIX));
    (0..UNITS).for_each(|number| writer.add(unit(&format!("u{number}"), PEOPLE)));
    for number in 0..GROUP_COUNT {
        // A member that stays, since the last one cannot leave.
        let group = group(&format!("g{number}"), &[ADMIN]);
        writer.add(group.clone());
        cluster.ledger().expect(&[group.without("member")]);
    }
    (0..people).for_each(|_| writer.add(new_person(rng)));
}

pub fn is_contested(entry: &Entry) -> bool {
    entry.dn.strip_suffix(CONTESTED).is_some_and(|below| !below.is_empty())
}

impl Worker {
    pub fn new(cluster: &Cluster, node: usize, people: Vec<Entry>, quota: usize, rng: Rng) -> Self {
        let (url, ledger) = (cluster[node].url(), cluster.ledger().clone());
        Self { node, url, connection: None, ledger, rng, people, quota, tally: Tally::default() }
    }

    /// For a node that was put back. It may not show the client's people for a while, so the client starts on new ones.
    pub fn forget_people(&mut self) {
        self.people.clear();
        self.quota = self.quota.min(QUOTA_AFTER_RESTORE);
    }

    /// One read and one write. A node that is down is no failure, but a wrong answer is.
    pub fn step(&mut self) -> Result<()> {
        let Some(mut client) = self.connection.take().or_else(|| Client::try_admin(&self.url).ok()) else {
            return Ok(());
        };
        match self.read(&mut client).and_then(|()| self.write(&mut client)) {
            Ok(()) => self.connection = Some(client),
            Err(error) if error.is::<LdapError>() => {}
            Err(error) => return Err(error.context(format!("a client of node {}", self.node))),
        }
        Ok(())
    }

    fn read(&mut self, client: &mut Client) -> Result<()> {
        match (self.rng.u32(..20), self.rng.choice(&self.people)) {
            (0, Some(person)) => {
                let mut client = Client::try_admin(&self.url)?;
                let answer = client.ldap().simple_bind(&person.dn, password_of(person))?;
                ensure!([SUCCESS, UNAVAILABLE].contains(&Code(answer.rc)), "{person:?} cannot bind: {answer}");
            }
            (4.., Some(person)) => {
                let filter = format!("(uid={})", person.value("uid"));
                let found = client.try_search(SUFFIX, Scope::Subtree, &filter, &["*", "memberOf"])?;
                let right = matches!(&found.entries[..], [entry] if entry.dn == person.dn && entry.shows(person));
                ensure!(right || found.outcome == UNAVAILABLE, "wrote {person:?}, but read {found:?}");
            }
            _ => {
                let filter = match self.rng.u32(..8) {
                    0 => format!("(cn=g{})", self.rng.usize(..GROUP_COUNT)),
                    1 => format!("(description=*{}*)", word(&mut self.rng, 3)),
                    _ => format!("(&(memberOf={})(uid={}*))", any_group(&mut self.rng), word(&mut self.rng, 1)),
                };
                let found = client.try_search(SUFFIX, Scope::Subtree, &filter, &[])?;
                ensure!(found.outcome == SUCCESS || found.outcome == UNAVAILABLE, "{filter}: {:?}", found.outcome);
            }
        }
        self.tally.reads += 1;
        Ok(())
    }

    fn write(&mut self, client: &mut Client) -> Result<()> {
        if self.node == READ_ONLY {
            let outcome = client.try_write(&Write::Add(new_person(&mut self.rng)))?;
            ensure!(outcome == REFERRAL || outcome == UNAVAILABLE, "a write was not referred: {outcome:?}");
            return Ok(());
        }
        if self.rng.u32(..10) == 0 {
            let write = contested_write(&mut self.rng);
            if client.try_write(&write)? == SUCCESS {
                self.count(&write);
            }
            return Ok(());
        }
        // The person is given back only with an answer. Without one, it is left alone for the rest of the round.
        let (person, write) = self.next_write();
        let outcome = self.ledger.write(client, &write).inspect_err(|_| self.tally.unanswered += 1)?;
        match outcome.code {
            SUCCESS => {
                self.count(&write);
                self.people.extend(write.applied_to(person));
            }
            UNAVAILABLE => {
                self.tally.refused += 1;
                self.people.extend(person);
            }
            _ => bail!("{write:?} was refused: {outcome:?}"),
        }
        Ok(())
    }

    fn next_write(&mut self) -> (Option<Entry>, Write) {
        let rng = &mut self.rng;
        let kind = rng.u32(..100);
        if self.people.is_empty() || (kind < 12 && self.people.len() < self.quota) {
            return (None, Write::Add(new_person(rng)));
        }
        let person = self.people.swap_remove(rng.usize(..self.people.len()));
        let (dn, group) = (person.dn.clone(), any_group(rng));
        let write = match kind {
            ..12 => Write::Delete { dn },
            12..20 => Write::Rename { dn, rdn: format!("uid={}", word(rng, 12)) },
            20..28 => Write::Move { dn, parent: any_unit(rng) },
            28..36 => Write::Replace { dn, name: "userPassword".into(), value: any_hash(rng) },
            36..60 if person.values("memberOf").contains(&group.as_str()) => Write::Leave { dn, group },
            36..60 => Write::Join { dn, group },
            _ => Write::Replace { dn, name: "description".into(), value: any_text(rng) },
        };
        (Some(person), write)
    }

    fn count(&mut self, write: &Write) {
        self.tally.writes += 1;
        self.tally.deletes += u64::from(matches!(write, Write::Delete { .. }));
    }
}

/// Units at two levels, which makes for twins, glue, and deletes that meet other writes.
fn contested_write(rng: &mut Rng) -> Write {
    let name = |rng: &mut Rng| format!("c{}", rng.u32(..4));
    let place = |rng: &mut Rng| if rng.bool() { CONTESTED.to_owned() } else { format!("ou={},{CONTESTED}", name(rng)) };
    let entry = unit(&name(rng), &place(rng));
    let dn = entry.dn.clone();
    match rng.u32(..7) {
        0 => Write::Add(entry),
        1 | 2 => Write::Delete { dn },
        3 => Write::Rename { dn, rdn: format!("ou={}", name(rng)) },
        4 => Write::Move { dn, parent: CONTESTED.to_owned() },
        _ => Write::Replace { dn, name: "description".into(), value: any_text(rng) },
    }
}

fn new_person(rng: &mut Rng) -> Entry {
    person_under(&word(rng, 12), &any_unit(rng)).with("description", any_text(rng)).with("userPassword", any_hash(rng))
}

/// Passwords are few, so that the one behind a hash can be found again.
const PASSWORDS: [&str; 8] = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath"];

fn any_hash(rng: &mut Rng) -> String {
    ssha(PASSWORDS[rng.usize(..PASSWORDS.len())])
}

fn password_of(person: &Entry) -> &'static str {
    PASSWORDS.into_iter().find(|password| ssha(password) == person.value("userPassword")).expect("a listed password")
}

fn any_unit(rng: &mut Rng) -> String {
    format!("ou=u{},{PEOPLE}", rng.usize(..UNITS))
}

fn any_group(rng: &mut Rng) -> String {
    format!("cn=g{},{GROUPS}", rng.usize(..GROUP_COUNT))
}

fn any_text(rng: &mut Rng) -> String {
    let letters = rng.usize(5..200);
    word(rng, letters)
}

fn word(rng: &mut Rng, letters: usize) -> String {
    (0..letters).map(|_| rng.lowercase()).collect()
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.writes += other.writes;
        self.deletes += other.deletes;
        self.reads += other.reads;
        self.refused += other.refused;
        self.unanswered += other.unanswered;
    }
}
