//! A bare socket to a server, which sends whatever bytes it is given.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use crate::ber::{self, Message};
use crate::request;
use crate::wait::PATIENCE;

pub struct Wire {
    stream: TcpStream,
    unread: Vec<u8>,
}

#[derive(Debug)]
pub struct Reply {
    pub id: u32,
    pub tag: u8,
    /// Absent from an entry.
    pub code: Option<u32>,
    pub body: Vec<u8>,
}

impl Wire {
    pub fn connect(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { stream, unread: Vec::new() })
    }

    pub fn bound(address: SocketAddr, dn: &str, password: &str) -> io::Result<Self> {
        let mut wire = Self::connect(address)?;
        wire.call(1, request::bind(dn, password))?;
        Ok(wire)
    }

    /// Sends an operation that is answered by a result alone, and requires success.
    pub fn call(&mut self, id: u32, operation: Vec<u8>) -> io::Result<()> {
        self.send(&request::message(id, operation))?;
        match self.receive()? {
            Some(reply) if reply.id == id && reply.code == Some(0) => Ok(()),
            Some(reply) => {
                let text = reply.body.escape_ascii();
                Err(io::Error::other(format!("message {} has result {:?}: {text}", reply.id, reply.code)))
            }
            None => Err(ErrorKind::UnexpectedEof.into()),
        }
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes)
    }

    /// The next message, or nothing once the server has closed the connection.
    pub fn receive(&mut self) -> io::Result<Option<Reply>> {
        loop {
            let mut rest = &self.unread[..];
            if let Some((_, content)) = ber::take(&mut rest) {
                let message = Message::parse(content).ok_or(ErrorKind::InvalidData)?;
                let reply = Reply { id: message.id, tag: message.tag, code: message.code(), body: message.body.into() };
                self.unread.drain(..self.unread.len() - rest.len());
                return Ok(Some(reply));
            }
            let mut chunk = [0; 4096];
            match self.stream.read(&mut chunk) {
                Ok(0) => return Ok(None),
                Ok(length) => self.unread.extend_from_slice(&chunk[..length]),
                // Closing a socket with unread input resets it.
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(None),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub fn into_stream(self) -> TcpStream {
        self.stream
    }
}

impl Reply {
    /// RFC 4511 section 4.4.1.
    pub fn is_notice_of_disconnection(&self) -> bool {
        self.id == 0 && self.tag == ber::EXTENDED_RESPONSE && self.body.ends_with(b"1.3.6.1.4.1.1466.20036")
    }
}
