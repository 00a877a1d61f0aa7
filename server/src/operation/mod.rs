//! What each request does. Nothing here touches a socket: replies are appended to a buffer.
//!
//! [`Client::start`] answers at once whatever is quick. The rest comes back as work for the session to drive, and none
//! of that work holds a snapshot while it waits.

mod aliases;
mod bind;
mod budget;
mod compare;
mod controls;
mod discovery;
mod failure;
mod filter;
mod login;
mod names;
mod passwords;
mod referrals;
mod search;
mod update;

use std::pin::Pin;
use std::sync::Arc;

pub use self::bind::{Channel, Credential};
pub use self::budget::Lease;
use self::controls::Controls;
pub use self::failure::{Failure, Result};
pub use self::search::{Feed, Running, SLICE_BYTES};
use crate::access::{Actor, Identity};
use crate::audit::Trail;
use crate::node::Node;
use crate::protocol::{Extended, MessageId, Operation, Outcome, Request, ResultCode, oid, response};
use crate::setup::Setup;

/// What the server remembers of one connection between its requests.
pub struct Client {
    node: Arc<Node>,
    pub channel: Channel,
    identity: Arc<Identity>,
    /// The bind was told to change the password first.
    must_change: bool,
    /// That of the last operation.
    actor: Option<Arc<Actor>>,
    account: budget::Account,
    searches: search::Searches,
    updates: update::Updates,
}

pub enum Started {
    Done,
    /// To be [resumed](Client::resume) whenever the client has room for more.
    Search(Box<Running>),
    /// The same with [`Client::resume_feed`], but only while it is awake.
    Feed(Box<Feed>),
    /// To be run to its end, whatever becomes of the connection. It yields the whole reply.
    Task(Task),
}

impl Started {
    /// Keeps the lease on the request's message until the operation ends. A sync search has charged for its own.
    pub fn holding(self, lease: Lease) -> Self {
        match self {
            Self::Search(mut running) => {
                running.message_lease = Some(lease);
                Self::Search(running)
            }
            Self::Task(task) => Self::Task(Box::pin(async move {
                let _lease = lease;
                task.await
            })),
            Self::Done | Self::Feed(_) => self,
        }
    }
}

pub type Task = Pin<Box<dyn Future<Output = Vec<u8>> + Send>>;

/// What every operation needs to know of its request.
struct Context<'a> {
    setup: &'a Arc<Setup>,
    id: MessageId,
    request_bytes: usize,
    account: budget::Account,
    /// The connection's, unless a control names another.
    identity: Arc<Actor>,
    controls: Controls,
    trail: Option<Trail>,
}

impl Client {
    pub fn new(node: Arc<Node>, channel: Channel) -> Self {
        let identity = Arc::new(Identity::Anonymous);
        Self {
            node,
            channel,
            identity,
            must_change: false,
            actor: None,
            account: Default::default(),
            searches: Default::default(),
            updates: Default::default(),
        }
    }

    /// Empty for an anonymous client.
    pub fn dn(&self) -> &str {
        self.identity.dn()
    }

    pub fn is_bound(&self) -> bool {
        !matches!(*self.identity, Identity::Anonymous)
    }

    /// An empty share of the memory budget, in this connection's name.
    pub fn lease(&self) -> Lease {
        self.account.lease()
    }

    /// Makes the connection anonymous, and drops whatever the last identity left open.
    pub fn forget(&mut self) {
        if self.is_bound() {
            self.identity = Arc::new(Identity::Anonymous);
        }
        self.must_change = false;
        self.searches = Default::default();
        self.updates = Default::default();
    }

    /// For anything but bind, unbind, abandon, Cancel and StartTLS, which concern the connection itself.
    pub fn start(
        &mut self,
        setup: &Arc<Setup>,
        request: Request,
        request_bytes: usize,
        trail: Option<Trail>,
        out: &mut Vec<u8>,
    ) -> Started {
        let (id, Some(kind)) = (request.id, request.operation.response_kind()) else { return Started::Done };
        self.dispatch(setup, request, request_bytes, trail, out).unwrap_or_else(|failure| {
            failure.write(out, id, kind);
            Started::Done
        })
    }

    /// Refuses a critical control on one of the requests that [`Client::start`] does not take.
    pub fn check_controls(setup: &Setup, request: &Request) -> Result<()> {
        Controls::parse(setup, request).map(drop)
    }

    fn dispatch(
        &mut self,
        setup: &Arc<Setup>,
        request: Request,
        bytes: usize,
        trail: Option<Trail>,
        out: &mut Vec<u8>,
    ) -> Result<Started> {
        let controls = Controls::parse(setup, &request)?;
        if self.must_change {
            self.check_changed(setup, &request, controls.password_policy)?;
        }
        let identity = match &controls.proxy {
            Some(name) => Arc::new(names::assume(&self.node, setup, &self.identity, name)?),
            None => self.identity.clone(),
        };
        let route = self.channel.route();
        let identity = Actor::current(&mut self.actor, &setup.access, &identity, route, &self.node.store)?;
        let account = self.account.clone();
        let context = Context { setup, id: request.id, request_bytes: bytes, account, trail, identity, controls };
        match request.operation {
            Operation::Search(search) => self.search(context, search, out),
            Operation::Compare(compare) => self.compare(context, compare, out),
            Operation::Add(add) => self.add(context, add, out),
            Operation::Modify(modify) => self.modify(context, modify, out),
            Operation::Delete { dn } => self.delete(context, &dn, out),
            Operation::ModifyDn(rename) => self.rename(context, &rename, out),
            Operation::Extended(extended) => self.extended(context, &extended, out),
            Operation::Bind(_) | Operation::Unbind | Operation::Abandon(_) => Ok(Started::Done),
        }
    }

    fn extended(&mut self, context: Context<'_>, request: &Extended, out: &mut Vec<u8>) -> Result<Started> {
        let value = request.value.as_deref();
        match request.oid.as_str() {
            oid::WHO_AM_I | oid::START_TRANSACTION if value.is_some() => {
                Err(Failure::new(ResultCode::PROTOCOL_ERROR, "this operation takes no value; leave it out"))
            }
            oid::WHO_AM_I => {
                let name = match context.identity.dn() {
                    "" => String::new(),
                    dn => format!("dn:{dn}"),
                };
                response::extended(out, context.id, &Outcome::SUCCESS, None, Some(name.as_bytes()));
                Ok(Started::Done)
            }
            oid::PASSWORD_MODIFY => self.modify_password(context, value, out),
            oid::START_TRANSACTION => self.start_transaction(&context, out),
            oid::END_TRANSACTION => self.end_transaction(&context, value, out),
            _ => Err(Failure::new(
                ResultCode::PROTOCOL_ERROR,
                "this extended operation is not supported; see `supportedExtension` in the root DSE",
            )),
        }
    }
}
