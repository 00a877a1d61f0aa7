//! A client of other LDAP servers, for `[follow]` and `dirmesh diff`.
//!
//! It reads from the socket only when it is asked for a message, so a fast server costs no memory, and every wait has
//! an end.

mod remote;
mod reply;

use std::io;
use std::time::Duration;

use rasn_ldap::{AuthenticationChoice, BindRequest, Control, ExtendedRequest, Filter, LdapMessage, ProtocolOp};
use rasn_ldap::{SaslCredentials, SearchRequest, SearchRequestDerefAliases, SearchRequestScope};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use self::remote::Login;
pub use self::remote::Remote;
pub use self::reply::{Entry, Message, Outcome, Reply, decode};
use crate::config::{Address, ListenUrl};
use crate::protocol::{Frame, ResultCode, frame, oid};

/// Room for a group of two million members.
const MAX_MESSAGE_BYTES: usize = 256 << 20;
const READ_BYTES: usize = 64 << 10;
const CONNECT_TIME: Duration = Duration::from_secs(20);
/// After this much silence the server is asked for a sign of life, which also keeps firewalls from forgetting the link.
const QUIET_TIME: Duration = Duration::from_secs(10);
/// How many times over that it may stay silent.
const MAX_QUIET_SPELLS: u32 = 6;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot connect ({0}); check the URL, and that the server runs")]
    Unreachable(io::Error),
    #[error("the connection was lost ({0}); if this goes on, see the server's log")]
    Lost(io::Error),
    #[error("the server did not answer for {} s; check it, and the network", .0.as_secs())]
    Silent(Duration),
    #[error("{0}")]
    Setup(String),
    #[error("TLS failed ({0}); name the server's CA, and use a host name that its certificate has as a subjectAltName")]
    Tls(io::Error),
    #[error("the server refused StartTLS with {0}, and nothing is sent in clear; give it a certificate")]
    NoStartTls(Box<Outcome>),
    #[error("the server refused the bind with {0}; check the bind DN and the password, or the certificate")]
    Bind(Box<Outcome>),
    #[error("the server hung up with {0}; if this goes on, see its log")]
    Dismissed(Box<Outcome>),
    #[error("the search ended with {0}; {mend}", mend = mend_for(.0.code()))]
    Search(Box<Outcome>),
    #[error(
        "the server sent {0} that cannot be read; check that the URL leads to an LDAP server, with the right scheme"
    )]
    Malformed(&'static str),
    #[error("the server sent an entry of over {} MiB; split that entry", MAX_MESSAGE_BYTES >> 20)]
    TooLarge,
}

fn mend_for(code: ResultCode) -> &'static str {
    match code {
        ResultCode::SIZE_LIMIT_EXCEEDED | ResultCode::TIME_LIMIT_EXCEEDED | ResultCode::ADMIN_LIMIT_EXCEEDED => {
            "lift the server's size and time limits for this client, or bind as its admin"
        }
        ResultCode::NO_SUCH_OBJECT | ResultCode::INSUFFICIENT_ACCESS_RIGHTS | ResultCode::REFERRAL => {
            "check that the server has this suffix, and lets this client read it"
        }
        ResultCode::UNAVAILABLE_CRITICAL_EXTENSION => "give the server's database the syncprov overlay",
        _ => "see the server's log",
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// Has one operation under way at a time.
pub struct Client {
    stream: Box<dyn Stream>,
    buffer: Vec<u8>,
    /// How much of the buffer has been handed out.
    taken: usize,
    last_id: u32,
    /// The operation under way.
    awaited: u32,
    is_bound: bool,
}

impl Client {
    /// Connects and binds.
    pub async fn open(remote: &Remote) -> Result<Self, ClientError> {
        let open = async { Self::connect(remote).await?.bind(&remote.login).await };
        timeout(CONNECT_TIME, open).await.map_err(|_| ClientError::Silent(CONNECT_TIME))?
    }

    async fn connect(remote: &Remote) -> Result<Self, ClientError> {
        let address = match &remote.url {
            ListenUrl::Ldap(address) | ListenUrl::Ldaps(address) => address,
            ListenUrl::Ldapi(path) => {
                return UnixStream::connect(path).await.map(Self::over).map_err(ClientError::Unreachable);
            }
        };
        let socket = TcpStream::connect(address.as_pair()).await.map_err(ClientError::Unreachable)?;
        let peer = socket.set_nodelay(true).and_then(|()| socket.peer_addr()).map_err(ClientError::Unreachable)?;
        let mut client = Self::over(socket);
        if let ListenUrl::Ldap(_) = remote.url {
            if !remote.needs_tls(peer.ip().to_canonical().is_loopback()) {
                return Ok(client);
            }
            client.ask(extended(oid::START_TLS), ClientError::NoStartTls).await?;
        }
        client.encrypt(remote, address).await
    }

    fn over(stream: impl Stream + 'static) -> Self {
        Self { stream: Box::new(stream), buffer: Vec::new(), taken: 0, last_id: 0, awaited: 0, is_bound: false }
    }

    /// Whatever came in clear behind the answer to StartTLS goes with the old buffer.
    async fn encrypt(self, remote: &Remote, address: &Address) -> Result<Self, ClientError> {
        let name =
            ServerName::try_from(address.host.clone()).map_err(|error| ClientError::Tls(io::Error::other(error)));
        let connector = TlsConnector::from(remote.tls().map_err(ClientError::Setup)?);
        let stream = connector.connect(name?, self.stream).await.map_err(ClientError::Tls)?;
        Ok(Self { last_id: self.last_id, ..Self::over(stream) })
    }

    async fn bind(mut self, login: &Login) -> Result<Self, ClientError> {
        // Without its empty response, a server would ask for one in a second round.
        let external = || SaslCredentials::new("EXTERNAL".into(), Some([][..].into()));
        let (dn, authentication) = match login {
            Login::Anonymous => ("", AuthenticationChoice::Simple([][..].into())),
            Login::Simple { dn, password } => (&dn[..], AuthenticationChoice::Simple(password[..].into())),
            Login::External => ("", AuthenticationChoice::Sasl(external())),
        };
        self.ask(ProtocolOp::BindRequest(BindRequest::new(3, dn.into(), authentication)), ClientError::Bind).await?;
        Ok(Self { is_bound: true, ..self })
    }

    async fn ask(&mut self, request: ProtocolOp, refused: fn(Box<Outcome>) -> ClientError) -> Result<(), ClientError> {
        self.awaited = self.send(request, None).await?;
        match self.next().await?.reply {
            Reply::Bound(outcome) | Reply::Extended(outcome) if outcome.code() == ResultCode::SUCCESS => Ok(()),
            Reply::Bound(outcome) | Reply::Extended(outcome) => Err(refused(outcome.into())),
            _ => Err(ClientError::Malformed("an answer")),
        }
    }

    /// Starts a search for every entry in scope. Aliases and referrals come as the entries that they are.
    pub async fn search(
        &mut self,
        base: &str,
        scope: SearchRequestScope,
        attributes: &[String],
        control: Option<Control>,
    ) -> Result<(), ClientError> {
        let (aliases, filter) = (SearchRequestDerefAliases::NeverDerefAliases, Filter::Present("objectClass".into()));
        let attributes = attributes.iter().map(|name| name.as_str().into()).collect();
        let request = SearchRequest::new(base.into(), scope, aliases, 0, 0, false, filter, attributes);
        let controls = control.into_iter().chain([Control::new(oid::MANAGE_DSA_IT.as_bytes().into(), false, None)]);
        self.awaited = self.send(ProtocolOp::SearchRequest(request), Some(controls.collect())).await?;
        Ok(())
    }

    async fn send(&mut self, request: ProtocolOp, controls: Option<Vec<Control>>) -> Result<u32, ClientError> {
        self.last_id += 1;
        let mut message = LdapMessage::new(self.last_id, request);
        message.controls = controls;
        let bytes = encode(&message)?;
        let write = async {
            self.stream.write_all(&bytes).await?;
            self.stream.flush().await
        };
        timeout(CONNECT_TIME, write)
            .await
            .map_err(|_| ClientError::Silent(CONNECT_TIME))?
            .map_err(ClientError::Lost)?;
        Ok(self.last_id)
    }

    /// The next message of the operation under way. It may take any time, while the server shows that it is alive.
    pub async fn next(&mut self) -> Result<Message, ClientError> {
        let mut quiet_spells = 0;
        loop {
            if let Some(message) = self.buffered()? {
                return Ok(message);
            }
            self.buffer.drain(..std::mem::take(&mut self.taken));
            if self.buffer.is_empty() {
                self.buffer.shrink_to(READ_BYTES);
            }
            self.buffer.reserve(READ_BYTES);
            match timeout(QUIET_TIME, self.stream.read_buf(&mut self.buffer)).await {
                Ok(Ok(0)) => return Err(ClientError::Lost(io::Error::other("the server closed it"))),
                Ok(read) => quiet_spells = read.map(|_| 0).map_err(ClientError::Lost)?,
                Err(_) => quiet_spells += 1,
            }
            match quiet_spells {
                1 if self.is_bound => drop(self.send(extended(oid::WHO_AM_I), None).await?),
                MAX_QUIET_SPELLS => return Err(ClientError::Silent(QUIET_TIME * MAX_QUIET_SPELLS)),
                _ => {}
            }
        }
    }

    /// The same, if it has already been read from the socket.
    pub fn buffered(&mut self) -> Result<Option<Message>, ClientError> {
        loop {
            let rest = &self.buffer[self.taken..];
            let length = match frame(rest, MAX_MESSAGE_BYTES) {
                Frame::Whole(length) => length,
                Frame::Incomplete { .. } => return Ok(None),
                Frame::TooLarge { .. } => return Err(ClientError::TooLarge),
                Frame::Malformed(_) => return Err(ClientError::Malformed("a message")),
            };
            let message: Message = decode(&rest[..length], "a message")?;
            self.taken += length;
            match message {
                Message { id: 0, reply: Reply::Extended(notice), .. } => {
                    return Err(ClientError::Dismissed(notice.into()));
                }
                Message { id, .. } if id == self.awaited => return Ok(Some(message)),
                // A sign of life.
                Message { reply: Reply::Extended(_), .. } => {}
                _ => return Err(ClientError::Malformed("an answer")),
            }
        }
    }
}

pub fn control(oid: &str, critical: bool, value: &impl rasn::Encode) -> Result<Control, ClientError> {
    Ok(Control::new(oid.as_bytes().into(), critical, Some(encode(value)?.into())))
}

fn encode(value: &impl rasn::Encode) -> Result<Vec<u8>, ClientError> {
    rasn::ber::encode(value).map_err(|error| ClientError::Setup(format!("cannot write a request: {error}")))
}

fn extended(oid: &str) -> ProtocolOp {
    ProtocolOp::ExtendedReq(ExtendedRequest { request_name: oid.as_bytes().into(), request_value: None })
}
