//! One LDAP connection, with or without TLS, that hands replies on without decoding them.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use dirmesh_tests::ber::{self, Message};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, request};
use rustls::{ClientConfig, ClientConnection};

use crate::turn::Late;

const BUFFER_BYTES: usize = 256 * 1024;

/// How to reach a node.
#[derive(Clone)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub tls: Option<Arc<ClientConfig>>,
    pub deadline: Duration,
}

pub struct Channel {
    /// Buffered for rustls alone, which would read 4 KiB at a time.
    socket: BufReader<TcpStream>,
    tls: Option<Box<ClientConnection>>,
    deadline: Duration,
    buffer: Vec<u8>,
    filled: usize,
    last_id: u32,
}

impl Endpoint {
    pub fn admin(&self) -> Result<Channel> {
        self.bound(ADMIN, ADMIN_PASSWORD)
    }

    pub fn bound(&self, dn: &str, password: &str) -> Result<Channel> {
        let mut channel = self.connect().with_context(|| format!("connecting to {}", self.address))?;
        channel.call(request::bind(dn, password)).context("binding")?;
        Ok(channel)
    }

    fn connect(&self) -> Result<Channel> {
        let mut stream = TcpStream::connect(self.address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(self.deadline))?;
        stream.set_write_timeout(Some(self.deadline))?;
        let mut tls = None;
        if let Some(config) = &self.tls {
            let connection = tls.insert(Box::new(ClientConnection::new(config.clone(), self.address.ip().into())?));
            while connection.is_handshaking() {
                connection.complete_io(&mut stream)?;
            }
        }
        let socket = BufReader::with_capacity(if tls.is_some() { 64 * 1024 } else { 0 }, stream);
        Ok(Channel { socket, tls, deadline: self.deadline, buffer: vec![0; BUFFER_BYTES], filled: 0, last_id: 0 })
    }
}

impl Channel {
    /// Requires success.
    pub fn call(&mut self, operation: Vec<u8>) -> Result<()> {
        self.search(operation, |_| {})
    }

    /// Requires success. `each` sees every reply, the result too. Controls may follow the operation.
    pub fn search(&mut self, operation: Vec<u8>, mut each: impl FnMut(Message)) -> Result<()> {
        let mut text = String::new();
        let code = self.exchange(operation, |message| {
            if message.is_result() && message.code() != Some(0) {
                text = message.body.escape_ascii().to_string();
            }
            each(message);
        })?;
        ensure!(code == Some(0), "result {code:?}: {text}");
        Ok(())
    }

    /// Returns the result code.
    pub fn exchange(&mut self, operation: Vec<u8>, mut each: impl FnMut(Message)) -> Result<Option<u32>> {
        self.last_id += 1;
        self.send(&request::message(self.last_id, operation))?;
        let mut code = None;
        let whole = self.receive(self.last_id, |message| {
            code = message.code();
            each(message);
        })?;
        ensure!(whole, Late);
        Ok(code)
    }

    /// From now on, [`Self::receive`] does not wait. Returns a second handle on the socket, to poll.
    pub fn stop_blocking(&self) -> io::Result<TcpStream> {
        self.socket.get_ref().set_nonblocking(true)?;
        self.socket.get_ref().try_clone()
    }

    /// No reply is outstanding, so a server that does not read is busy, and waiting for it cannot deadlock.
    pub fn send(&mut self, mut bytes: &[u8]) -> Result<()> {
        let mut blocked_since = None;
        while !bytes.is_empty() || self.tls.as_ref().is_some_and(|tls| tls.wants_write()) {
            let socket = self.socket.get_mut();
            let taken = match &mut self.tls {
                Some(tls) if tls.wants_write() => tls.write_tls(socket).map(|_| 0),
                Some(tls) => tls.writer().write(bytes),
                None => socket.write(bytes),
            };
            match taken {
                Ok(length) => bytes = &bytes[length..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    ensure!(blocked_since.get_or_insert_with(Instant::now).elapsed() < self.deadline, Late);
                    thread::sleep(Duration::from_micros(50));
                }
                Err(error) => return Err(error).context("sending a request"),
            }
        }
        Ok(())
    }

    /// Returns whether the result has come. Nothing can follow it, which saves the read that would block.
    pub fn receive(&mut self, id: u32, mut each: impl FnMut(Message)) -> Result<bool> {
        loop {
            match self.fill() {
                Ok(0) => bail!("the server closed a connection"),
                Ok(length) => self.filled += length,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error).context("reading a reply"),
            }
            let mut rest = &self.buffer[..self.filled];
            while let Some((_, content)) = ber::take(&mut rest) {
                let message = Message::parse(content).context("a malformed reply")?;
                ensure!(message.id == id, "a reply to another request: {}", message.body.escape_ascii());
                each(message);
                if message.is_result() {
                    ensure!(rest.is_empty(), "more came after a result");
                    self.filled = 0;
                    return Ok(true);
                }
            }
            let consumed = self.filled - rest.len();
            if consumed > 0 {
                self.buffer.copy_within(consumed..self.filled, 0);
                self.filled -= consumed;
            }
        }
    }

    fn fill(&mut self) -> io::Result<usize> {
        if self.filled == self.buffer.len() {
            self.buffer.resize(2 * self.filled, 0);
        }
        let room = &mut self.buffer[self.filled..];
        let Some(tls) = &mut self.tls else { return self.socket.read(room) };
        loop {
            match tls.reader().read(room) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            tls.read_tls(&mut self.socket)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }
}
