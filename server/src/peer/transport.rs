//! One connection to a peer, as messages.
//!
//! Sending has a task of its own, so that a node that is busy storing a large change still shows that it is alive.

use std::time::Duration;

use replication::link::{self, Decoder, LinkError, Offer, Timing};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};

use super::PeerError;
use crate::tls::TlsError;

const READ_BYTES: usize = 64 << 10;

/// `decoder` may come from an earlier connection to the same peer, with a message that was cut short.
pub(super) fn open<S: AsyncRead + AsyncWrite + Send + 'static>(
    stream: S,
    timing: Timing,
    decoder: &mut Decoder,
) -> (Inbox<'_, S>, Outbox) {
    let (reader, writer) = tokio::io::split(stream);
    let (queue, queued) = mpsc::channel(1);
    tokio::spawn(send_all(writer, decoder.preamble(), queued, timing));
    let inbox = Inbox { reader, buffer: Vec::new(), decoder, heard: Instant::now(), timeout: timing.timeout };
    (inbox, Outbox { queue, timeout: timing.timeout })
}

pub(super) struct Inbox<'d, S> {
    reader: ReadHalf<S>,
    buffer: Vec<u8>,
    decoder: &'d mut Decoder,
    heard: Instant,
    timeout: Duration,
}

impl<S: AsyncRead> Inbox<'_, S> {
    /// What the peer already has of a message.
    pub(super) fn offer(&self) -> Offer {
        self.decoder.offer()
    }

    /// Waits for any bytes, and returns how many came and the messages that they complete. Safe to cancel.
    pub(super) async fn receive<M: DeserializeOwned>(&mut self) -> Result<(usize, Vec<M>), PeerError> {
        self.buffer.reserve(READ_BYTES);
        // The read is tried before the deadline is looked at, so time spent on other work never counts as silence.
        let read = timeout_at(self.heard + self.timeout, self.reader.read_buf(&mut self.buffer)).await;
        let count = match read.map_err(|_| LinkError::Silent(self.timeout))? {
            Ok(0) => return Err(PeerError::Closed),
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => return Err(PeerError::Closed),
            read => read.map_err(TlsError::with_peer)?,
        };
        self.heard = Instant::now();
        let mut rest = &self.buffer[..];
        let messages = std::iter::from_fn(|| self.decoder.decode(&mut rest).transpose()).collect::<Result<_, _>>()?;
        self.buffer.drain(..self.buffer.len() - rest.len());
        Ok((count, messages))
    }
}

/// Once it is dropped, what was queued is still sent, and then the connection closes.
pub(super) struct Outbox {
    queue: mpsc::Sender<Vec<u8>>,
    timeout: Duration,
}

impl Outbox {
    pub(super) async fn send(&self, messages: &[impl Serialize]) -> Result<(), PeerError> {
        if !messages.is_empty() {
            timeout(self.timeout, self.room())
                .await
                .map_err(|_| LinkError::Silent(self.timeout))??
                .send(encode(messages, Offer::default()));
        }
        Ok(())
    }

    /// Waits until the socket has taken all but one earlier message. Safe to cancel.
    pub(super) async fn room(&self) -> Result<mpsc::Permit<'_, Vec<u8>>, PeerError> {
        self.queue.reserve().await.map_err(|_| PeerError::Closed)
    }
}

pub(super) fn encode(messages: &[impl Serialize], offer: Offer) -> Vec<u8> {
    let mut bytes = Vec::new();
    messages.iter().for_each(|message| link::encode(message, offer, &mut bytes));
    bytes
}

/// A failure here needs no report: the reading side finds the connection closed or silent.
async fn send_all<S: AsyncWrite>(
    mut writer: WriteHalf<S>,
    preamble: Vec<u8>,
    mut queued: mpsc::Receiver<Vec<u8>>,
    timing: Timing,
) {
    let mut next = Some(preamble);
    while let Some(bytes) = next {
        let mut write = std::pin::pin!(async {
            writer.write_all(&bytes).await?;
            writer.flush().await
        });
        // A write may take any time over a poor network, but only while someone still wants the connection.
        loop {
            match timeout(timing.heartbeat, &mut write).await {
                Ok(Ok(())) => break,
                Err(_) if !queued.is_closed() => {}
                _ => return,
            }
        }
        next = timeout(timing.heartbeat, queued.recv()).await.unwrap_or_else(|_| Some(link::KEEPALIVE.into()));
    }
    // Dropping a TLS stream sends no close_notify.
    let _ = timeout(timing.heartbeat, writer.shutdown()).await;
}
