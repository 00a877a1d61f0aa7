//! How commands reach a running node: one line of JSON each way, over a socket in `data_dir` that is its owner's alone.
//! On a stopped node they open the store themselves.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use storage::Store;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::block_in_place;

use crate::audit::{Command, Log, Sink};
use crate::node::Node;
use crate::order::Order;
use crate::peer::survey;
use crate::setup::Setup;
use crate::status::Status;
use crate::{clock, socket};

const SOCKET: &str = "control.sock";
const MAX_REQUEST_BYTES: u64 = 1 << 20;
const READ_ONLY: &str = "this node is read-only; run the command on one of its peers";

#[derive(Deserialize, Serialize)]
pub enum Request {
    /// Answered with a [`Status`].
    Status,
    /// Answered with a [`survey::Finding`] per peer.
    Survey,
    /// Puts every write so far into LMDB, where another process can read it. Answered with whether that worked.
    Checkpoint,
    Reload,
    /// Answered with text.
    Order(Order),
}

/// Asks the node's main task to reload, and gets back what went wrong.
type ReloadRequest = oneshot::Sender<Result<(), String>>;
type Reloads = mpsc::Sender<ReloadRequest>;
pub type ReloadRequests = mpsc::Receiver<ReloadRequest>;

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error("no node is running on {}; start it with `dirmesh serve`", .0.display())]
    NotRunning(PathBuf),
    #[error("there is no store in {}; correct `data_dir`, or make one with `dirmesh serve` or `import`", .0.display())]
    NoStore(PathBuf),
    #[error(
        "{} belongs to another user, who could not open the files that this would leave; \
         run the command with `sudo -u {owner}`",
        data_dir.display()
    )]
    NotOwner { data_dir: PathBuf, owner: String },
    #[error("cannot talk to the node: {0}; run the command as the user who runs the node")]
    Io(#[from] io::Error),
    #[error("the node's answer cannot be read: {0}; use the same release of dirmesh as the node")]
    Answer(#[from] serde_json::Error),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Store(#[from] storage::Error),
}

/// A socket's path is limited to about 100 bytes and `data_dir` is not, so this goes through the open folder.
fn socket_path(folder: &File) -> PathBuf {
    format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into()
}

pub fn ask<T: DeserializeOwned>(data_dir: &Path, request: &Request) -> Result<T, ControlError> {
    let connected =
        File::open(data_dir).and_then(|folder| std::os::unix::net::UnixStream::connect(socket_path(&folder)));
    let mut stream = connected.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => ControlError::NotRunning(data_dir.into()),
        _ => error.into(),
    })?;
    writeln!(stream, "{}", serde_json::to_string(request)?)?;
    let mut answer = String::new();
    if BufReader::new(stream).read_line(&mut answer)? == 0 {
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    serde_json::from_str::<Result<T, String>>(&answer)?.map_err(ControlError::Refused)
}

/// The store with every acknowledged write, whether or not the node is running.
pub fn open_for_reading(setup: &Setup) -> Result<Store, ControlError> {
    let all_in_lmdb = match ask(&setup.config.data_dir, &Request::Checkpoint) {
        // Opening it replays its log. It is let go again, so that a long export does not keep the node from starting.
        Err(ControlError::NotRunning(_)) => open_stopped(setup)?.close().is_ok(),
        answer => answer?,
    };
    let open = if all_in_lmdb { Store::open_beside } else { Store::open_stuck };
    Ok(open(&setup.config.data_dir, setup.store.clone())?)
}

/// Never makes a store: one that is missing means a wrong `data_dir` more often than an empty directory.
pub fn open_stopped(setup: &Setup) -> Result<Store, ControlError> {
    let data_dir = &setup.config.data_dir;
    if !Store::exists(data_dir) {
        return Err(ControlError::NoStore(data_dir.clone()));
    }
    check_owner(data_dir)?;
    Ok(Store::open(data_dir, setup.store.clone())?)
}

/// For whatever may create files in `data_dir`, since those are their maker's alone.
pub fn check_owner(data_dir: &Path) -> Result<(), ControlError> {
    match data_dir.metadata() {
        Ok(folder) if folder.uid() != rustix::process::geteuid().as_raw() => {
            Err(ControlError::NotOwner { data_dir: data_dir.into(), owner: sudo_name(folder.uid()) })
        }
        _ => Ok(()),
    }
}

fn sudo_name(uid: u32) -> String {
    let (users, uid) = (std::fs::read_to_string("/etc/passwd").unwrap_or_default(), uid.to_string());
    let line = users.lines().find(|line| line.split(':').nth(2) == Some(&uid));
    line.and_then(|line| line.split(':').next()).map_or_else(|| format!("'#{uid}'"), String::from)
}

/// Has the running node carry out the order, or carries it out on the stopped one's store.
pub fn submit(setup: &Setup, order: Order) -> Result<String, ControlError> {
    if setup.is_read_only() {
        return Err(ControlError::Refused(READ_ONLY.into()));
    }
    let request = Request::Order(order);
    match (ask(&setup.config.data_dir, &request), request) {
        (Err(ControlError::NotRunning(_)), Request::Order(order)) => {
            let store = open_stopped(setup)?;
            let (log, mut command) = (Log::default(), Command::begin(&order, setup.admin.text()));
            log.switch_to(Sink::open(&setup.config).map_err(|error| ControlError::Refused(error.to_string()))?);
            let outcome = store.write_now(clock::unix_micros(), |txn| command.carry_out(order, txn));
            command.end(&log, &outcome);
            store.close()?;
            Ok(outcome?)
        }
        (answer, _) => answer,
    }
}

/// The caller holds the store's lock. Returns the task that answers commands.
pub async fn listen(node: Arc<Node>, reloads: Reloads) -> io::Result<impl Future<Output = ()>> {
    let folder = File::open(&node.setup().config.data_dir)?;
    let listener = socket::bind_unix(&socket_path(&folder), 0o600).await?;
    let owner = std::fs::metadata(socket_path(&folder))?.uid();
    Ok(answer_all(node, listener, owner, reloads))
}

async fn answer_all(node: Arc<Node>, listener: UnixListener, owner: u32, reloads: Reloads) {
    loop {
        let (stream, _) = socket::accept(|| listener.accept()).await;
        // The socket's mode says the same, but only from a moment after it was made.
        if stream.peer_cred().is_ok_and(|peer| [owner, 0].contains(&peer.uid())) {
            tokio::spawn(answer(node.clone(), stream, reloads.clone()));
        }
    }
}

async fn answer(node: Arc<Node>, mut stream: UnixStream, reloads: Reloads) -> io::Result<()> {
    let mut line = String::new();
    tokio::io::BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).read_line(&mut line).await?;
    let outcome = carry_out(&node, &line, &reloads).await.map_err(|error| error.to_string());
    stream.write_all(format!("{}\n", serde_json::to_string(&outcome)?).as_bytes()).await
}

async fn carry_out(node: &Arc<Node>, request: &str, reloads: &Reloads) -> Result<serde_json::Value, ControlError> {
    Ok(match serde_json::from_str(request)? {
        Request::Status => serde_json::to_value(block_in_place(|| Status::of(node))?)?,
        Request::Survey => serde_json::to_value(survey::survey(node).await)?,
        Request::Checkpoint => block_in_place(|| node.store.checkpoint()).is_ok().into(),
        Request::Reload => {
            let (sender, outcome) = oneshot::channel();
            // If the node is stopping, the sender is dropped, which the next line reports.
            let _ = reloads.send(sender).await;
            outcome.await.unwrap_or_else(|_| Err("the node is stopping".into())).map_err(ControlError::Refused)?.into()
        }
        Request::Order(order) => {
            let setup = node.setup();
            if setup.is_read_only() {
                return Err(ControlError::Refused(READ_ONLY.into()));
            }
            let mut command = Command::begin(&order, setup.admin.text());
            let outcome = node.write_long(|txn| command.carry_out(order, txn)).await;
            command.end(&node.audit, &outcome);
            outcome?.into()
        }
    })
}
