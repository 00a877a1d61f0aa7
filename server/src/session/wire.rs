//! A connection's socket and its two buffers.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::server::TlsStream;

const MIN_READ_BYTES: usize = 2 << 10;
/// A buffer that has grown beyond this is freed once it is empty.
const IDLE_BYTES: usize = 16 << 10;
/// An input buffer beyond this is freed once most of it has been consumed.
const LARGE_BYTES: usize = 256 << 10;

pub enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
    Unix(UnixStream),
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

impl Stream {
    fn socket(&mut self) -> &mut dyn Socket {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(socket) => socket,
            Self::Unix(socket) => socket,
        }
    }
}

pub(super) struct Wire {
    pub stream: Stream,
    input: Vec<u8>,
    consumed_bytes: usize,
    /// Only ever appended to from outside.
    pub output: Vec<u8>,
    sent_bytes: usize,
    needs_flush: bool,
    /// These two only grow, and so show progress.
    pub messages_taken: u64,
    pub total_sent_bytes: u64,
}

impl Wire {
    pub fn new(stream: Stream) -> Self {
        let (input, consumed_bytes, output, sent_bytes, messages_taken, total_sent_bytes) = Default::default();
        Self { stream, input, consumed_bytes, output, sent_bytes, needs_flush: false, messages_taken, total_sent_bytes }
    }

    pub fn unread(&self) -> &[u8] {
        &self.input[self.consumed_bytes..]
    }

    pub fn consume(&mut self, bytes: usize) {
        self.consumed_bytes += bytes;
        self.messages_taken += 1;
        // Or one byte of the next message would keep a large buffer alive, with no lease to cover it.
        if self.input.capacity() > LARGE_BYTES && self.unread().len() < self.input.capacity() / 4 {
            self.input = self.unread().to_vec();
            self.consumed_bytes = 0;
        }
    }

    pub fn is_sending(&self) -> bool {
        self.unsent_bytes() > 0 || self.needs_flush
    }

    pub fn unsent_bytes(&self) -> usize {
        self.output.len() - self.sent_bytes
    }

    /// Reads once, and gives zero at the end of the input. The buffer grows with what arrives, not with the length that
    /// a header claims.
    pub fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        self.input.drain(..std::mem::take(&mut self.consumed_bytes));
        if self.input.is_empty() && self.input.capacity() > IDLE_BYTES {
            self.input = Vec::new();
        }
        self.input.reserve(MIN_READ_BYTES);
        pin!(self.stream.socket().read_buf(&mut self.input)).poll(cx)
    }

    /// Ready once all the output is with the kernel.
    pub fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.unsent_bytes() > 0 {
            // A client that never quite catches up must not make the buffer grow for ever.
            if self.sent_bytes > 8 * self.unsent_bytes() {
                self.output.drain(..std::mem::take(&mut self.sent_bytes));
            }
            match ready!(Pin::new(self.stream.socket()).poll_write(cx, &self.output[self.sent_bytes..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                bytes => {
                    self.sent_bytes += bytes;
                    self.total_sent_bytes += bytes as u64;
                }
            }
            self.needs_flush = true;
        }
        self.output.clear();
        self.sent_bytes = 0;
        if self.needs_flush {
            ready!(Pin::new(self.stream.socket()).poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    pub fn shrink(&mut self) {
        if self.output.is_empty() && self.output.capacity() > IDLE_BYTES {
            self.output = Vec::new();
        }
    }

    pub async fn send(&mut self) -> io::Result<()> {
        std::future::poll_fn(|cx| self.poll_send(cx)).await
    }

    /// Sends what is left, and then the end of the stream.
    pub async fn close(&mut self) -> io::Result<()> {
        self.send().await?;
        self.stream.socket().shutdown().await
    }

    /// Closing a socket with unread input resets it, which can cost the client the last reply.
    pub async fn discard_input(&mut self) -> io::Result<()> {
        loop {
            self.consumed_bytes = self.input.len();
            if std::future::poll_fn(|cx| self.poll_read(cx)).await? == 0 {
                return Ok(());
            }
        }
    }
}
