//! The load generator: one thread, one request outstanding on each connection.
//!
//! It must cost less than any server. So requests are encoded beforehand, and a reply is checked for its message ID,
//! its result code and the number, name and size of its entries without being decoded.

use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use dirmesh_tests::ber::{self, Message};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Entry, Wire, request};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

const SILENCE: Duration = Duration::from_secs(60);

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

    pub fn count(entries: usize) -> Self {
        Self { entries, ..Self::default() }
    }
}

/// The least that the body of a search result entry can take.
pub fn encoded_bytes(entry: &Entry) -> usize {
    ber::take(&mut &request::add(entry)[..]).expect("a whole element").1.len()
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

pub struct Run {
    pub operations: usize,
    pub elapsed: Duration,
    /// The requests that got a wrong answer, by their place in the list, and what was wrong.
    pub wrong: Vec<(usize, String)>,
}

impl Run {
    pub fn verified(self) -> Result<Self> {
        match self.wrong.first() {
            Some((_, why)) => bail!("{} wrong replies; the first: {why}", self.wrong.len()),
            None => Ok(self),
        }
    }
}

pub struct Pool {
    poll: Poll,
    connections: Vec<Connection>,
}

impl Pool {
    pub fn admin(addresses: &[SocketAddr], connections: usize) -> Result<Self> {
        Self::bound(addresses, connections, ADMIN, ADMIN_PASSWORD)
    }

    /// Spreads the connections evenly over `addresses`.
    pub fn bound(addresses: &[SocketAddr], connections: usize, dn: &str, password: &str) -> Result<Self> {
        let mut pool = Self { poll: Poll::new()?, connections: Vec::new() };
        for (index, address) in addresses.iter().cycle().take(connections).enumerate() {
            let stream = Wire::bound(*address, dn, password).context("binding")?.into_stream();
            stream.set_nonblocking(true)?;
            let mut stream = TcpStream::from_std(stream);
            pool.poll.registry().register(&mut stream, Token(index), Interest::READABLE)?;
            pool.connections.push(Connection { stream, buffer: vec![0; 256 * 1024], filled: 0, awaited: None });
        }
        Ok(pool)
    }

    pub fn run(&mut self, requests: &[impl AsRef<Request>], limit: Limit) -> Result<Run> {
        let (time, steps, most) = match limit {
            Limit::All => (Duration::MAX, 1, requests.len()),
            Limit::Within(time) => (time, 1, requests.len()),
            Limit::Repeat { time, steps } => (time, steps, usize::MAX),
        };
        let (mut operations, mut wrong) = (0, Vec::new());
        let mut next_operation = |in_time: bool| {
            (in_time && operations < most).then(|| {
                operations += 1;
                (operations - 1) * steps % requests.len()
            })
        };

        let mut events = Events::with_capacity(self.connections.len());
        let mut busy = 0;
        let start = Instant::now();
        for connection in &mut self.connections {
            let Some(index) = next_operation(true) else { break };
            connection.send(index, requests[index].as_ref())?;
            busy += 1;
        }
        while busy > 0 {
            match self.poll.poll(&mut events, Some(SILENCE)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            ensure!(!events.is_empty(), "no reply for {SILENCE:?}");
            let in_time = start.elapsed() < time;
            for event in &events {
                let connection = &mut self.connections[event.token().0];
                let Some(answer) = connection.receive(requests)? else { continue };
                let following = answer.index + 1;
                wrong.extend(answer.fault.map(|fault| (answer.index, fault)));
                match if following % steps == 0 { next_operation(in_time) } else { Some(following) } {
                    Some(index) => connection.send(index, requests[index].as_ref())?,
                    None => busy -= 1,
                }
            }
        }
        Ok(Run { operations, elapsed: start.elapsed(), wrong })
    }
}

impl AsRef<Request> for Request {
    fn as_ref(&self) -> &Request {
        self
    }
}

struct Connection {
    stream: TcpStream,
    buffer: Vec<u8>,
    filled: usize,
    awaited: Option<Answer>,
}

/// What has come so far in reply to the request at `index`.
#[derive(Default)]
struct Answer {
    index: usize,
    entries: usize,
    bytes: usize,
    fault: Option<String>,
}

impl Connection {
    fn send(&mut self, index: usize, request: &Request) -> Result<()> {
        self.awaited = Some(Answer { index, ..Answer::default() });
        // The socket's buffer is empty and the request is small, so this cannot block.
        self.stream.write_all(&request.bytes).context("sending a request")
    }

    /// Returns the answer once it is whole. Nothing can follow a result, which saves the read that would block.
    fn receive(&mut self, requests: &[impl AsRef<Request>]) -> Result<Option<Answer>> {
        loop {
            if self.filled == self.buffer.len() {
                self.buffer.resize(2 * self.filled, 0);
            }
            match self.stream.read(&mut self.buffer[self.filled..]) {
                Ok(0) => bail!("the server closed a connection"),
                Ok(length) => self.filled += length,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error).context("reading a reply"),
            }
            let answer = self.awaited.as_mut().context("a reply to no request")?;
            let request = requests[answer.index].as_ref();
            let mut rest = &self.buffer[..self.filled];
            while let Some((_, content)) = ber::take(&mut rest) {
                let message = Message::parse(content).context("a malformed reply")?;
                ensure!(message.id == request.id, "a reply to another request: {}", message.body.escape_ascii());
                if message.tag == ber::SEARCH_ENTRY {
                    answer.note_entry(message, &request.expected);
                } else {
                    ensure!(rest.is_empty(), "more came after a result");
                    answer.note_result(message, request);
                    self.filled = 0;
                    return Ok(self.awaited.take());
                }
            }
            let consumed = self.filled - rest.len();
            if consumed > 0 {
                self.buffer.copy_within(consumed..self.filled, 0);
                self.filled -= consumed;
            }
        }
    }
}

impl Answer {
    fn note_entry(&mut self, entry: Message, expected: &Expected) {
        self.entries += 1;
        self.bytes += entry.body.len();
        if let Some(dn) = expected.dn.as_ref().filter(|dn| entry.dn() != Some(dn.as_bytes())) {
            self.fault = Some(format!("expected {dn}, got {}", entry.dn().unwrap_or_default().escape_ascii()));
        }
    }

    fn note_result(&mut self, result: Message, Request { expected, bytes: sent, .. }: &Request) {
        let Self { entries, bytes, .. } = *self;
        if result.code() != Some(0) {
            self.fault = Some(format!("result {:?}: {}", result.code(), result.body.escape_ascii()));
        } else if entries != expected.entries || bytes < expected.min_bytes {
            let sent = sent.escape_ascii();
            self.fault = Some(format!("{entries} entries of {bytes} bytes in reply to {sent}; wanted {expected:?}"));
        }
    }
}
