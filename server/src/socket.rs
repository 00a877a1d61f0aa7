//! Listening sockets, whatever they serve.

use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use tokio::net::{TcpListener, TcpSocket, UnixListener, UnixStream, lookup_host};

use crate::config::Address;
use crate::logging::Seldom;

const BACKLOG: u32 = 4096;
/// After a failed accept, most likely for lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub async fn bind_tcp(address: &Address) -> io::Result<TcpListener> {
    let address = lookup_host(address.as_pair()).await?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit both.
    socket.set_nodelay(true)?;
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Replaces a socket that an earlier run left behind, but not one that is in use, nor any other file.
pub async fn bind_unix(path: &Path, mode: u32) -> io::Result<UnixListener> {
    if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket())
        // A listener that is merely busy, or another user's, fails in other ways.
        && UnixStream::connect(path).await.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    {
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(mode))?;
    Ok(listener)
}

/// The next connection. No failure to accept one ends a listener.
pub async fn accept<T, F: Future<Output = io::Result<T>>>(attempt: impl Fn() -> F) -> T {
    static WARNINGS: Seldom = Seldom::every(Duration::from_secs(60));
    loop {
        match attempt().await {
            Ok(connection) => return connection,
            // The client gave up while it waited, which says nothing of the next one.
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if WARNINGS.is_due() {
                    tracing::warn!("cannot accept a connection: {error}; raise the limit on open files");
                }
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_socket_is_replaced_once_it_is_abandoned_and_not_while_it_is_busy() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let socket = tokio::net::UnixSocket::new_stream().unwrap();
        socket.bind(&path).unwrap();
        let busy = socket.listen(1).unwrap();
        while UnixStream::connect(&path).await.is_ok() {}
        assert_eq!(bind_unix(&path, 0o600).await.unwrap_err().kind(), io::ErrorKind::AddrInUse);
        drop(busy);
        bind_unix(&path, 0o600).await.unwrap();
    }
}
