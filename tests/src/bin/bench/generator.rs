//! The load generator: one thread, one request outstanding on each connection.
//!
//! It must cost less than any server. So requests are encoded beforehand, and a reply is checked for its message ID,
//! its result code and the number, name and size of its entries without being decoded.

use std::borrow::Borrow;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use dirmesh_tests::ber::{self, Message};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Entry, request};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use crate::channel::{Channel, Endpoint};
use crate::turn::Late;

pub struct Request {
    id: u32,
    bytes: Vec<u8>,
    expected: Expected,
}

/// What must come before a successful result.
#[derive(Debug, Default)]
pub struct Expected {
    pub entries: usize,
    /// Of all entries together. A server may spend more on lengths than the shortest encoding does.
    pub min_bytes: usize,
    pub dn: Option<String>,
}

impl Request {
    pub fn new(operation: Vec<u8>, expected: Expected) -> Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(2);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { id, bytes: request::message(id, operation), expected }
    }

    /// For an operation that is answered by its result alone.
    pub fn plain(operation: Vec<u8>) -> Self {
        Self::new(operation, Expected::default())
    }
}

impl Expected {
    pub fn entry(entry: &Entry) -> Self {
        Self { entries: 1, min_bytes: encoded_bytes(entry), dn: Some(entry.dn.clone()) }
    }

    pub fn all_of(entries: impl IntoIterator<Item = Entry>) -> Self {
        let sizes: Vec<usize> = entries.into_iter().map(|entry| encoded_bytes(&entry)).collect();
        Self { entries: sizes.len(), min_bytes: sizes.iter().sum(), dn: None }
    }

    pub fn count(entries: usize) -> Self {
        Self { entries, ..Self::default() }
    }
}

/// The least that the body of a search result entry can take.
pub fn encoded_bytes(entry: &Entry) -> usize {
    let element = |length: usize| length + if length < 0x80 { 2 } else { 3 + length.ilog2() as usize / 8 };
    let attribute = |(name, values): &(String, Vec<String>)| {
        element(element(name.len()) + element(values.iter().map(|value| element(value.len())).sum()))
    };
    element(entry.dn.len()) + element(entry.attributes.iter().map(attribute).sum())
}

/// How much of a list of requests to send. Operations that have begun are always finished.
#[derive(Clone, Copy)]
pub enum Limit {
    /// Each request once.
    All,
    /// Each at most once, in order.
    Within(Duration),
    /// Round and round, `steps` requests in a row on one connection making an operation.
    Repeat { time: Duration, steps: usize },
}

#[derive(Default)]
pub struct Run {
    pub operations: usize,
    pub elapsed: Duration,
    /// The longest that any request waited for its result.
    pub longest_wait: Duration,
    /// The requests that got a wrong answer, by their place in the list.
    pub wrong: Vec<usize>,
    first_fault: Option<String>,
}

impl Run {
    pub fn verified(self) -> Result<Self> {
        match &self.first_fault {
            Some(why) => bail!("{} wrong replies; the first: {why}", self.wrong.len()),
            None => Ok(self),
        }
    }
}

pub struct Pool {
    poll: Poll,
    /// Each with the handle that is polled.
    channels: Vec<(Channel, TcpStream)>,
    deadline: Duration,
}

impl Pool {
    pub fn admin(endpoints: &[Endpoint], connections: usize) -> Result<Self> {
        Self::bound(endpoints, connections, ADMIN, ADMIN_PASSWORD)
    }

    /// Spreads the connections evenly over `endpoints`.
    pub fn bound(endpoints: &[Endpoint], connections: usize, dn: &str, password: &str) -> Result<Self> {
        let mut pool = Self { poll: Poll::new()?, channels: Vec::new(), deadline: endpoints[0].deadline };
        for (index, endpoint) in endpoints.iter().cycle().take(connections).enumerate() {
            let channel = endpoint.bound(dn, password)?;
            let mut polled = TcpStream::from_std(channel.stop_blocking()?);
            pool.poll.registry().register(&mut polled, Token(index), Interest::READABLE)?;
            pool.channels.push((channel, polled));
        }
        Ok(pool)
    }

    pub fn run(&mut self, requests: &[impl Borrow<Request>], limit: Limit) -> Result<Run> {
        self.run_made(requests.len(), |index| requests[index].borrow(), limit)
    }

    /// For a list that is too long to hold: `make` gives the request at a place in it.
    pub fn run_made<R: Borrow<Request>>(
        &mut self,
        length: usize,
        make: impl Fn(usize) -> R,
        limit: Limit,
    ) -> Result<Run> {
        let (time, steps, most) = match limit {
            Limit::All => (None, 1, length),
            Limit::Within(time) => (Some(time), 1, length),
            Limit::Repeat { time, steps } => (Some(time), steps, usize::MAX),
        };
        let (mut run, mut begun) = (Run::default(), 0);
        let mut next_operation = |in_time: bool| {
            (in_time && begun < most).then(|| {
                begun += 1;
                (begun - 1) * steps % length
            })
        };
        let send = |channel: &mut Channel, index: usize, sent_at: Duration| {
            let request = make(index);
            channel.send(&request.borrow().bytes)?;
            anyhow::Ok(Answer { request, index, sent_at, entries: 0, bytes: 0, fault: None })
        };

        let mut events = Events::with_capacity(self.channels.len());
        let start = Instant::now();
        let mut awaited = Vec::new();
        for (channel, _) in &mut self.channels {
            awaited.push(next_operation(true).map(|index| send(channel, index, Duration::ZERO)).transpose()?);
        }
        let mut busy = awaited.iter().flatten().count();
        while busy > 0 {
            match self.poll.poll(&mut events, Some(self.deadline)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            let now = start.elapsed();
            ensure!(!events.is_empty() && now < time.unwrap_or_default() + self.deadline, Late);
            let in_time = time.is_none_or(|time| now < time);
            for event in &events {
                let (channel, slot) = (&mut self.channels[event.token().0].0, &mut awaited[event.token().0]);
                // A TLS record that holds no reply wakes an idle connection too.
                let Some(answer) = slot else { continue };
                if !channel.receive(answer.request.borrow().id, |message| answer.note(message))? {
                    continue;
                }
                let answer = slot.take().context("a reply to no request")?;
                let following = answer.index + 1;
                run.longest_wait = run.longest_wait.max(now - answer.sent_at);
                if let Some(fault) = answer.fault {
                    run.wrong.push(answer.index);
                    run.first_fault.get_or_insert(fault);
                }
                match if following % steps == 0 { next_operation(in_time) } else { Some(following) } {
                    Some(index) => *slot = Some(send(channel, index, now)?),
                    None => busy -= 1,
                }
            }
        }
        Ok(Run { operations: begun, elapsed: start.elapsed(), ..run })
    }
}

/// What has come so far in reply to the request at `index`.
struct Answer<R> {
    request: R,
    index: usize,
    sent_at: Duration,
    entries: usize,
    bytes: usize,
    fault: Option<String>,
}

impl<R: Borrow<Request>> Answer<R> {
    fn note(&mut self, message: Message) {
        let Request { expected, bytes: sent, .. } = self.request.borrow();
        if message.tag == ber::SEARCH_ENTRY {
            self.entries += 1;
            self.bytes += message.body.len();
            if let Some(dn) = expected.dn.as_ref().filter(|dn| message.dn() != Some(dn.as_bytes())) {
                self.fault = Some(format!("expected {dn}, got {}", message.dn().unwrap_or_default().escape_ascii()));
            }
        } else if message.code() != Some(0) {
            self.fault = Some(format!("result {:?}: {}", message.code(), message.body.escape_ascii()));
        } else if self.entries != expected.entries || self.bytes < expected.min_bytes {
            let (entries, bytes, sent) = (self.entries, self.bytes, sent[..sent.len().min(200)].escape_ascii());
            self.fault = Some(format!("{entries} entries of {bytes} bytes in reply to {sent}; wanted {expected:?}"));
        }
    }
}
