//! Writes. A request is parsed and authorized at once, has its passwords hashed, and is then applied by the writer.
//!
//! The writes of one connection are applied in the order sent, and may share a sync.

mod apply;
mod hashing;
mod policy;
mod requests;
mod transaction;

use std::sync::Arc;

use schema::Dn;
use storage::{Attribute, Modification};
use tokio::sync::oneshot;

use super::controls::Controls;
use super::{Client, Context, Failure, Result, Started, discovery, referrals};
use crate::access::{Actor, Intent, is_password};
use crate::audit::Trail;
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
    identity: Arc<Actor>,
    controls: Controls,
    request_bytes: usize,
    trail: Option<Trail>,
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
        let Context { setup, id, request_bytes, trail, identity, controls, .. } = context;
        if let Some(trail) = &trail {
            trail.resolve(&setup.store.schema, &dn, identity.dn());
        }
        let mut update = Update { id, trail, dn, action, identity, controls, request_bytes };
        update.authorize()?;
        if discovery::is_described(&update.dn) {
            return Err(Failure::unwilling("the root DSE and the subschema come from the config; change that instead"));
        }
        check_writable(&self.node, setup, &update.dn)?;
        if update.action.changes_password() && !update.identity.is_admin() {
            // Hashing checks an old password, which would tell a stranger whether a guess is right.
            update.identity.may_write(
                &self.node.store.snapshot()?,
                &update.dn,
                update.action.intent(&update.controls),
            )?;
        }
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
        let trails: Vec<_> = updates.iter().filter_map(|update| update.trail.clone()).collect();
        let (node, previous) = (self.node.clone(), self.updates.latest.replace(next));
        async move {
            let done = commit(node, updates, previous, applied).await;
            let code = done.as_ref().map_or_else(Failure::outcome, |_| Outcome::SUCCESS).code;
            trails.iter().for_each(|trail| trail.end(code));
            done
        }
    }
}

async fn commit(
    node: Arc<Node>,
    mut updates: Vec<Update>,
    previous: Option<oneshot::Receiver<()>>,
    applied: oneshot::Sender<()>,
) -> Result<Reads> {
    let policy = node.setup().config.password_policy;
    let hashed = hashing::hash_all(&node, &policy, &mut updates).await;
    // Even a write that has failed waits its turn, or the next one could pass the previous one.
    if let Some(previous) = previous {
        let _closed = previous.await;
    }
    hashed?;
    let is_long = updates.iter().any(|update| update.may_reach_far(&node))
        || updates.iter().map(|update| update.request_bytes).sum::<usize>() > LONG_BYTES;
    let rules = node.setup().access.clone();
    let work = move |txn: &storage::Transaction<'_>| {
        let (_applied, mut reads) = (applied, Vec::new());
        for mut update in updates {
            update.identity = update.identity.renewed(&rules, txn)?;
            let (id, sequel) = (update.id, update.sequel(txn, &policy)?);
            let trail = update.trail.take().map(|trail| (trail, txn.last_csn()));
            let controls = update.apply(txn).map_err(|failure| failure.blaming(id))?;
            // A write that changes nothing has no CSN.
            if let Some((trail, _)) = trail.filter(|(_, before)| *before != txn.last_csn()) {
                trail.stamp(txn.last_csn());
            }
            sequel.write(txn, &policy)?;
            reads.extend((!controls.is_empty()).then_some((id, controls)));
        }
        Ok(reads)
    };
    Ok(if is_long { node.write_long(work).await } else { node.write(work).await }?)
}

impl Update {
    /// Whether even a small request of this kind can cost as much as a whole group or subtree.
    fn may_reach_far(&self, node: &Node) -> bool {
        let clears_group = |Modification { operation, attribute }: &Modification| {
            (*operation == storage::Operation::Replace || attribute.values.is_empty())
                && attribute.description.kind.is_dn()
                && node.setup().store.is_link(attribute.description.text().as_bytes())
        };
        match &self.action {
            Action::Rename { .. } | Action::Delete => true,
            Action::Modify(changes) => changes.iter().any(clears_group),
            Action::Add(_) | Action::SetPassword { .. } => false,
        }
    }

    fn authorize(&self) -> Result<()> {
        self.identity.may_ask(&self.dn, self.action.intent(&self.controls))?;
        if self.controls.relax {
            self.identity.may_relax()?;
        }
        Ok(())
    }
}

impl Action {
    fn intent(&self, controls: &Controls) -> Intent<'_> {
        match self {
            Self::Add(attributes) => Intent::Add(attributes),
            Self::Modify(changes) => Intent::Modify(changes),
            Self::SetPassword { .. } => Intent::SetPassword,
            Self::Rename { target, .. } => Intent::Rename(target),
            Self::Delete => Intent::Delete { subtree: controls.subtree },
        }
    }

    fn changes_password(&self) -> bool {
        match self {
            Self::Modify(changes) => changes.iter().any(|change| is_password(&change.attribute.description)),
            other => matches!(other, Self::SetPassword { .. }),
        }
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

fn check_writable(node: &Node, setup: &Setup, dn: &Dn) -> Result<()> {
    if !setup.is_read_only() {
        return Ok(());
    }
    let text = "this node is read-only; write to one that is not";
    let url = |(peer, _)| format!("{peer}/{}", referrals::escape(dn.text()));
    let urls: Vec<_> = node.other_nodes().into_iter().map(url).collect();
    Err(if urls.is_empty() { Failure::unwilling(text) } else { Failure::referral(urls, text) })
}
