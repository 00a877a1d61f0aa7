//! Searches of all users that carry controls: paged (RFC 2696), sorted (RFC 2891) and synchronising (RFC 4533).
//! Their replies hold more to check than the generator looks at.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use dirmesh_tests::ber::{self, BOOLEAN, ENUMERATED, INTEGER, Message, OCTET_STRING, SEQUENCE};
use dirmesh_tests::ber::{constructed, element, integer, string};
use dirmesh_tests::{SUFFIX, Scope, request};

use crate::channel::Channel;
use crate::corpus::{Census, Corpus};
use crate::data::least;
use crate::instance::Product;
use crate::reads::all_users;

const PAGED_RESULTS: &str = "1.2.840.113556.1.4.319";
const SORT: &str = "1.2.840.113556.1.4.473";
const SYNC_REQUEST: &str = "1.3.6.1.4.1.4203.1.9.1.1";
const SYNC_STATE: &str = "1.3.6.1.4.1.4203.1.9.1.2";
const SYNC_DONE: &str = "1.3.6.1.4.1.4203.1.9.1.3";
const REFRESH_ONLY: u32 = 1;
const STATE_ADD: u8 = 1;
const BUSY: u32 = 51;
/// What sssd and Keycloak ask for.
const DUMP_PAGE: usize = 1000;
/// A screen of an address book.
const SORTED_PAGE: usize = 50;

/// A search of all users, and what it must return.
pub enum Listing {
    /// Every page.
    Dump(Census),
    /// The first page by `sn`. Names repeat, so `candidates` holds the name of each DN that may be on it.
    Sorted { names: Vec<String>, candidates: HashMap<Vec<u8>, String> },
    /// A refreshOnly with no cookie.
    Refresh(Census),
}

impl Listing {
    pub fn dump(corpus: &Corpus) -> Self {
        Self::Dump(corpus.census())
    }

    pub fn sorted(corpus: &Corpus) -> Self {
        let all = (0..corpus.size()).map(|number| (corpus.name(number).family.to_lowercase(), number));
        let first = least(all, 20 * SORTED_PAGE);
        let names = first[..SORTED_PAGE].iter().map(|(name, _)| name.clone()).collect();
        let candidates = first.into_iter().map(|(name, number)| (corpus.dn(number).into_bytes(), name)).collect();
        Self::Sorted { names, candidates }
    }

    pub fn refresh(corpus: &Corpus) -> Self {
        Self::Refresh(corpus.census())
    }

    /// Returns what the search adds to the rate: one for a sorted page, else its entries.
    pub fn fetch(&self, channel: &mut Channel, product: Product) -> Result<usize> {
        let (got, expected) = match self {
            Self::Dump(expected) => (all_pages(channel)?, expected),
            Self::Refresh(expected) => (refresh(channel)?, expected),
            Self::Sorted { names, candidates } => {
                // slapd sorts by no rule that the client does not name, and 389 DS refuses this one.
                let rule = if product == Product::Ds389 { Vec::new() } else { element(0x80, b"2.5.13.3") };
                let key = constructed(SEQUENCE, &[string("sn"), rule]);
                let sort = control(SORT, &element(SEQUENCE, &key));
                let mut got = Vec::new();
                let cookie = page(channel, SORTED_PAGE, &[], &sort, |entry| {
                    got.push(entry.dn().and_then(|dn| candidates.get(dn)));
                })?;
                ensure!(got.iter().copied().eq(names.iter().map(Some)), "wanted {names:?}, got {got:?}");
                give_up(channel, &cookie, &sort)?;
                return Ok(1);
            }
        };
        ensure!(got.shows(*expected), "wanted {expected:?}, got {got:?}");
        Ok(got.entries)
    }
}

fn all_pages(channel: &mut Channel) -> Result<Census> {
    let (mut got, mut cookie) = (Census::default(), Vec::new());
    loop {
        let before = got.entries;
        cookie = page(channel, DUMP_PAGE, &cookie, &[], |entry| count(&mut got, entry))?;
        ensure!(got.entries - before <= DUMP_PAGE, "a page of {} entries", got.entries - before);
        if cookie.is_empty() {
            return Ok(got);
        }
    }
}

/// Returns the next cookie. `sort` is a control, or empty.
fn page(
    channel: &mut Channel,
    size: usize,
    cookie: &[u8],
    sort: &[u8],
    mut each: impl FnMut(Message),
) -> Result<Vec<u8>> {
    let mut next = Vec::new();
    channel.search(paged_search(size, cookie, sort), |message| {
        if message.is_result() {
            next = control_fields(message, PAGED_RESULTS).last().map_or(Vec::new(), |(_, cookie)| cookie.to_vec());
        } else {
            each(message);
        }
    })?;
    Ok(next)
}

/// A size of 0 gives up the other pages. slapd is busy with a page for a moment after it has sent its result.
fn give_up(channel: &mut Channel, cookie: &[u8], sort: &[u8]) -> Result<()> {
    let start = Instant::now();
    loop {
        match channel.exchange(paged_search(0, cookie, sort), |_| {})? {
            Some(0) => return Ok(()),
            Some(BUSY) if start.elapsed() < Duration::from_secs(5) => {}
            code => bail!("giving up the other pages had result {code:?}"),
        }
    }
}

fn paged_search(size: usize, cookie: &[u8], sort: &[u8]) -> Vec<u8> {
    let paging = constructed(SEQUENCE, &[integer(INTEGER, size as u32), element(OCTET_STRING, cookie)]);
    search_with(&[sort.to_vec(), control(PAGED_RESULTS, &paging)])
}

/// RFC 4533 section 3.3.1: each entry comes in the state `add` with its UUID, and the result has a Sync Done control.
fn refresh(channel: &mut Channel) -> Result<Census> {
    let sync = control(SYNC_REQUEST, &element(SEQUENCE, &integer(ENUMERATED, REFRESH_ONLY)));
    let (mut got, mut stateless, mut cookie) = (Census::default(), 0, None);
    channel.search(search_with(&[sync]), |message| {
        if message.tag == ber::SEARCH_ENTRY {
            let mut state = control_fields(message, SYNC_STATE).map(|(_, content)| content);
            let added = state.next() == Some(&[STATE_ADD]) && state.next().is_some_and(|uuid| uuid.len() == 16);
            stateless += usize::from(!added);
            count(&mut got, message);
        } else if message.is_result() {
            cookie = control_fields(message, SYNC_DONE).find(|(tag, _)| *tag == OCTET_STRING).map(drop);
        }
    })?;
    ensure!(stateless == 0, "{stateless} entries came without the state `add` and a UUID");
    cookie.context("the refresh ended without a cookie")?;
    Ok(got)
}

fn count(census: &mut Census, entry: Message) {
    census.count(entry.dn().unwrap_or_default(), entry.body.len());
}

fn search_with(controls: &[Vec<u8>]) -> Vec<u8> {
    [request::search(SUFFIX, Scope::Subtree, all_users(), &[]), constructed(0xa0, controls)].concat()
}

fn control(oid: &str, value: &[u8]) -> Vec<u8> {
    constructed(SEQUENCE, &[string(oid), element(BOOLEAN, &[0xff]), element(OCTET_STRING, value)])
}

/// The fields of the sequence that is the value of one of a reply's controls; none if it has no such control.
fn control_fields<'a>(message: Message<'a>, oid: &str) -> impl Iterator<Item = (u8, &'a [u8])> {
    let inside = |bytes: &'a [u8]| elements(bytes).map(|(_, content)| content);
    let control = inside(message.controls).find(|control| inside(control).next() == Some(oid.as_bytes()));
    elements(control.and_then(|control| inside(inside(control).last()?).next()).unwrap_or_default())
}

fn elements(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || ber::take(&mut bytes))
}
