//! A node's `[http]` listener, as a monitoring system sees it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use crate::wait::PATIENCE;
use crate::{Node, Port, wait_for};

pub struct Http(Port);

#[derive(Debug)]
pub struct Page {
    pub code: u16,
    pub body: String,
}

impl Http {
    /// Gives the node's config an `[http]` table on a new port, in place of any other. A running node is not told.
    pub fn configure(node: &mut Node) -> Self {
        let port = Port::reserve();
        node.configure(|settings| {
            settings.last_lines.retain(|line| !line.starts_with("[http]"));
            settings.last_lines.push(format!("[http]\nlisten = \"{}\"", port.address()));
        });
        Self(port)
    }

    /// The same for a running node, which is told.
    #[track_caller]
    pub fn turn_on(node: &mut Node) -> Self {
        let http = Self::configure(node);
        node.run("reload", &[]).success();
        http
    }

    pub fn address(&self) -> SocketAddr {
        self.0.address()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Page {
        Page::get(self.address(), path).expect("an HTTP answer")
    }

    /// The value of a series, which is written as it is in the answer, labels and all.
    #[track_caller]
    pub fn metric(&self, series: &str) -> Option<f64> {
        self.get("/metrics").body.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    #[track_caller]
    pub fn wait_for_metric(&self, series: &str, value: f64) {
        wait_for(&format!("{series} is {value}"), || {
            if self.metric(series) == Some(value) { Ok(()) } else { Err(self.get("/metrics").body) }
        });
    }
}

impl Page {
    pub fn get(address: SocketAddr, path: &str) -> io::Result<Self> {
        Self::ask(address, format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes())
    }

    pub fn ask(address: SocketAddr, request: &[u8]) -> io::Result<Self> {
        let mut stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(request)?;
        let mut reader = BufReader::new(stream);
        let head = (&mut reader).lines().take_while(|line| line.as_ref().is_ok_and(|line| !line.is_empty()));
        let head = head.collect::<io::Result<Vec<_>>>()?;
        let code =
            head.first().and_then(|line| line.split(' ').nth(1)?.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
        let length =
            head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
        let mut body = String::new();
        reader.take(length.unwrap_or(0)).read_to_string(&mut body)?;
        Ok(Self { code, body })
    }
}
