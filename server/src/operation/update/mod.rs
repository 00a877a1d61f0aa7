//! Writes. A request is parsed and authorized at once, has its passwords hashed, and is then applied by the writer.
//!
//! The writes of one connection are applied in the order sent, and may share a sync.

mod apply;
mod hashing;
mod requests;
mod transaction;

use std::sync::Arc;

use schema::Dn;
use storage::{Attribute, Modification};
use tokio::sync::oneshot;

use super::controls::Controls;
use super::{Client, Context, Failure, Result, Started, discovery, referrals};
use crate::access::{Identity, Intent};
use crate::node::Node;
use crate::protocol::{Control, MessageId, Outcome, ResponseKind, response};
use crate::setup::Setup;

/// A request above this size would keep other connections waiting, so it is applied on a thread of its own.
const LONG_BYTES: usize = 16 << 10;

/// The writes that one connection has open.
#[derive(Default)]
pub(super) struct Updates {
    /// Closes once the latest write has been applied, or has failed.
    latest: Option<oneshot::Receiver<()>>,
    transaction: Option<Box<transaction::Open>>,
}

struct Update {
    id: MessageId,
    dn: Dn,
    action: Action,
    identity: Arc<Identity>,
    controls: Controls,
    request_bytes: usize,
}

enum Action {
    Add(Vec<Attribute>),
    Modify(Vec<Modification>),
    /// Both in clear. Hashing turns it into a modify.
    SetPassword {
        old: Option<Vec<u8>>,
        new: Vec<u8>,
    },
    Rename {
        target: Dn,
        delete_old_rdn: bool,
    },
    Delete,
}

/// How a write that succeeds is answered.
enum Success {
    Plain(ResponseKind),
    Extended(Option<Vec<u8>>),
}

/// The response controls of those updates that have any.
type Reads = Vec<(MessageId, Vec<Control>)>;

impl Client {
    fn update(
        &mut self,
        context: Context<'_>,
        dn: Dn,
        action: Action,
        success: Success,
        out: &mut Vec<u8>,
    ) -> Result<Started> {
        let Context { setup, id, request_bytes, identity, controls } = context;
        let mut update = Update { id, dn, action, identity, controls, request_bytes };
        update.authorize()?;
        if discovery::is_described(&update.dn) {
            return Err(Failure::unwilling("the root DSE and the subschema come from the config; change that instead"));
        }
        check_writable(setup, &update.dn)?;
        if let Some(identifier) = update.controls.transaction.take() {
            self.updates.enqueue(setup, &identifier, update)?;
            success.write(out, id, &[]);
            return Ok(Started::Done);
        }
        let done = self.commit(vec![update]);
        Ok(Started::Task(Box::pin(async move {
            let mut out = Vec::with_capacity(32);
            match done.await {
                Ok(reads) => success.write(&mut out, id, reads.first().map_or(&[], |(_, controls)| controls)),
                Err(failure) => failure.write(&mut out, id, success.kind()),
            }
            out
        })))
    }

    /// Applies all of the updates or none, after the connection's earlier writes.
    fn commit(&mut self, updates: Vec<Update>) -> impl Future<Output = Result<Reads>> + Send + use<> {
        let (applied, next) = oneshot::channel();
        commit(self.node.clone(), updates, self.updates.latest.replace(next), applied)
    }
}

async fn commit(
    node: Arc<Node>,
    mut updates: Vec<Update>,
    previous: Option<oneshot::Receiver<()>>,
    applied: oneshot::Sender<()>,
) -> Result<Reads> {
    let hashed = hashing::hash_all(&node, &mut updates).await;
    // Even a write that has failed waits its turn, or the next one could pass the previous one.
    if let Some(previous) = previous {
        let _closed = previous.await;
    }
    hashed?;
    let is_long = updates.iter().any(|update| update.controls.subtree)
        || updates.iter().map(|update| update.request_bytes).sum::<usize>() > LONG_BYTES;
    let work = move |txn: &storage::Transaction<'_>| {
        let (_applied, mut reads) = (applied, Vec::new());
        for update in updates {
            let id = update.id;
            let controls = update.apply(txn).map_err(|failure| failure.blaming(id))?;
            reads.extend((!controls.is_empty()).then_some((id, controls)));
        }
        Ok(reads)
    };
    Ok(if is_long { node.write_long(work).await } else { node.write(work).await }?)
}

impl Update {
    fn authorize(&self) -> Result<()> {
        let may = |intent| self.identity.may_write(&self.dn, intent);
        match &self.action {
            Action::Add(_) => may(Intent::Add),
            Action::Modify(changes) => {
                let mut attributes = changes.iter().map(|change| &change.attribute.description);
                self.identity.may_write(&self.dn, Intent::Modify(&mut attributes))
            }
            Action::SetPassword { .. } => may(Intent::SetPassword),
            Action::Rename { .. } => may(Intent::Rename),
            Action::Delete => may(Intent::Delete),
        }?;
        if self.controls.relax {
            self.identity.may_relax()?;
        }
        Ok(())
    }
}

impl Success {
    fn kind(&self) -> ResponseKind {
        match self {
            Self::Plain(kind) => *kind,
            Self::Extended(_) => ResponseKind::Extended,
        }
    }

    fn write(&self, out: &mut Vec<u8>, id: MessageId, controls: &[Control]) {
        let outcome = Outcome { controls, ..Outcome::SUCCESS };
        match self {
            Self::Plain(kind) => response::result(out, id, *kind, &outcome),
            Self::Extended(value) => response::extended(out, id, &outcome, None, value.as_deref()),
        }
    }
}

fn check_writable(setup: &Setup, dn: &Dn) -> Result<()> {
    let Some(replication) = setup.config.replication.as_ref().filter(|replication| replication.read_only) else {
        return Ok(());
    };
    let text = "this node is read-only; write to one that is not";
    let urls: Vec<_> =
        replication.peers.iter().map(|peer| format!("{peer}/{}", referrals::escape(dn.text()))).collect();
    Err(if urls.is_empty() { Failure::unwilling(text) } else { Failure::referral(urls, text) })
}
