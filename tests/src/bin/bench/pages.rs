//! Paged and sorted searches (RFC 2696, RFC 2891). Each request needs the last reply's cookie, so they cannot be
//! encoded beforehand like the generator's.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, ensure};
use dirmesh_tests::ber::{self, BOOLEAN, INTEGER, Message, OCTET_STRING, SEQUENCE, constructed, element, string};
use dirmesh_tests::request::{self, filter};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Entry, SUFFIX, Scope, Wire};

use crate::generator::encoded_bytes;

const PAGED_RESULTS: &str = "1.2.840.113556.1.4.319";
const SORT: &str = "1.2.840.113556.1.4.473";
/// What sssd and Keycloak ask for.
const DUMP_PAGE: u32 = 1000;
/// A screen of an address book.
const SORTED_PAGE: usize = 50;

/// A search of all users, and what it must return.
pub enum Listing {
    /// Every page.
    Dump { bytes: usize, dn_sum: u64 },
    /// The first page by `sn`. Names repeat, so `candidates` holds the name of each DN that may be on it.
    Sorted { names: Vec<String>, candidates: HashMap<Vec<u8>, String> },
}

impl Listing {
    pub fn dump(users: &[Entry]) -> Self {
        let dn_sum = users.iter().map(|user| hash(user.dn.as_bytes())).fold(0, u64::wrapping_add);
        Self::Dump { bytes: users.iter().map(encoded_bytes).sum(), dn_sum }
    }

    pub fn sorted(users: &[Entry]) -> Self {
        let mut all: Vec<_> = users.iter().map(|user| (user.value("sn").to_lowercase(), user.dn.as_bytes())).collect();
        all.sort_unstable();
        let names: Vec<String> = all[..SORTED_PAGE].iter().map(|(name, _)| name.clone()).collect();
        let candidates = all.into_iter().take_while(|(name, _)| Some(name) <= names.last());
        Self::Sorted { candidates: candidates.map(|(name, dn)| (dn.to_vec(), name)).collect(), names }
    }

    /// Returns what the search adds to the rate: its entries for a dump, else one.
    pub fn fetch(&self, pager: &mut Pager) -> Result<usize> {
        match self {
            Self::Dump { bytes, dn_sum } => {
                let (mut entries, mut got_bytes, mut got_sum, mut cookie) = (0, 0, 0_u64, Vec::new());
                loop {
                    let before = entries;
                    cookie = pager.page(DUMP_PAGE, &cookie, &[], |entry| {
                        entries += 1;
                        got_bytes += entry.body.len();
                        got_sum = got_sum.wrapping_add(hash(entry.dn().unwrap_or_default()));
                    })?;
                    ensure!(entries - before <= DUMP_PAGE as usize, "a page of {} entries", entries - before);
                    if cookie.is_empty() {
                        break;
                    }
                }
                ensure!(got_sum == *dn_sum && got_bytes >= *bytes, "wrong pages: {entries} entries, {got_bytes} bytes");
                Ok(entries)
            }
            Self::Sorted { names, candidates } => {
                // slapd sorts by no rule that the client does not name.
                let key = constructed(SEQUENCE, &[string("sn"), element(0x80, b"2.5.13.3")]);
                let sort = control(SORT, &element(SEQUENCE, &key));
                let mut got = Vec::new();
                let cookie = pager.page(SORTED_PAGE as u32, &[], &sort, |entry| {
                    got.push(entry.dn().and_then(|dn| candidates.get(dn)));
                })?;
                ensure!(got.iter().copied().eq(names.iter().map(Some)), "wanted {names:?}, got {got:?}");
                // A size of 0 gives up the other pages.
                pager.page(0, &cookie, &sort, |_| {})?;
                Ok(1)
            }
        }
    }
}

pub struct Pager {
    stream: TcpStream,
    buffer: Vec<u8>,
    id: u32,
}

impl Pager {
    pub fn admin(address: SocketAddr) -> Result<Self> {
        let stream = Wire::bound(address, ADMIN, ADMIN_PASSWORD)?.into_stream();
        Ok(Self { stream, buffer: vec![0; 256 * 1024], id: 1 })
    }

    /// Returns the next cookie. `sort` is a control, or empty.
    fn page(&mut self, size: u32, cookie: &[u8], sort: &[u8], mut each: impl FnMut(Message)) -> Result<Vec<u8>> {
        self.id += 1;
        let search = request::search(SUFFIX, Scope::Subtree, filter::equal("objectClass", "inetOrgPerson"), &[]);
        let paging = constructed(SEQUENCE, &[ber::integer(INTEGER, size), element(OCTET_STRING, cookie)]);
        let controls = constructed(0xa0, &[sort.to_vec(), control(PAGED_RESULTS, &paging)]);
        self.stream.write_all(&request::message(self.id, [search, controls].concat()))?;

        let mut filled = 0;
        loop {
            let length = self.stream.read(&mut self.buffer[filled..]).context("reading a page")?;
            ensure!(length > 0, "the server closed the connection");
            filled += length;
            let mut rest = &self.buffer[..filled];
            while let Some((_, content)) = ber::take(&mut rest) {
                let message = Message::parse(content).context("a malformed reply")?;
                ensure!(message.id == self.id, "a reply to another request: {}", message.body.escape_ascii());
                if message.tag != ber::SEARCH_ENTRY {
                    ensure!(message.code() == Some(0), "result {:?}: {}", message.code(), message.body.escape_ascii());
                    return Ok(cookie_of(content).unwrap_or_default().to_vec());
                }
                each(message);
            }
            let consumed = filled - rest.len();
            self.buffer.copy_within(consumed..filled, 0);
            filled -= consumed;
        }
    }
}

fn control(oid: &str, value: &[u8]) -> Vec<u8> {
    constructed(SEQUENCE, &[string(oid), element(BOOLEAN, &[0xff]), element(OCTET_STRING, value)])
}

/// Controls are the last field of a message, the value of a control, and the cookie of that value.
fn cookie_of(message: &[u8]) -> Option<&[u8]> {
    let mut controls = fields(fields(message).last()?);
    let paging = controls.find(|control| fields(control).next() == Some(PAGED_RESULTS.as_bytes()))?;
    fields(fields(fields(paging).last()?).next()?).last()
}

fn fields(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || ber::take(&mut bytes).map(|(_, content)| content))
}

fn hash(dn: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(dn);
    hasher.finish()
}
