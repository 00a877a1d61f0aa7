//! One connection to the provider: a refresh, and then its changes as they happen.
//!
//! The cookie moves only with the last write of a whole refresh. Those that OpenLDAP sends along the way name one
//! change each and promise nothing about older ones, which is how ITS#10653 loses entries. So the next refresh brings
//! again what came live, and finds no difference to write.

use std::convert::Infallible;
use std::time::Duration;

use replication::link::{Holding, PeerState};
use replication::{Bytes, Digest, Uuid};
use sha2::{Digest as _, Sha256};
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::FollowError;
use super::refresh::Refresh;
use super::step::{self, BATCH_VALUES, Step, Stored};
use super::sync::{self, Event};
use crate::client::{Client, Entry};
use crate::node::Node;
use crate::setup::{Follow, Setup};
use crate::wording::printable;

const PEER_POLL: Duration = Duration::from_millis(100);
const MAX_LISTED_SKIPS: usize = 20;

type Result<T> = std::result::Result<T, FollowError>;

pub(super) struct Link<'a> {
    pub(super) node: &'a Node,
    pub(super) setup: &'a Setup,
    pub(super) follow: &'a Follow,
    /// Set until a refresh with no cookie has been written.
    pub(super) must_reload: bool,
    pub(super) has_refreshed: bool,
}

impl Link<'_> {
    pub(super) async fn connect(&mut self) -> Result<Infallible> {
        self.let_peers_go_first().await?;
        let stored = self.node.store.snapshot()?.follow_cookie()?.filter(|_| !self.must_reload);
        let cookie = stored.and_then(|stored| stored.strip_prefix(&self.cookie_prefix()).map(Bytes::from));
        let mut client = Client::open(&self.follow.remote).await?;
        sync::request(&mut client, &self.setup.store, cookie.as_deref()).await?;
        self.refresh(&mut client, cookie).await?;
        (self.must_reload, self.has_refreshed) = (false, true);
        self.follow.update(|report| (report.state, report.error) = (PeerState::Live, None));
        tracing::info!("the link to the provider {} is live", self.follow.remote.url);
        self.persist(&mut client).await
    }

    /// A cookie holds only for the login that it was given to (RFC 4533 section 3.1): under another, the provider would
    /// not send what the first was not allowed to read. It does hold for another provider of the same cluster.
    fn cookie_prefix(&self) -> [u8; 32] {
        Sha256::digest(self.follow.remote.login_name()).into()
    }

    /// A node that is empty, or was restored, takes what its cluster holds first. Copying those entries anew would undo
    /// clients' writes to them.
    async fn let_peers_go_first(&self) -> Result<()> {
        while self.awaits_peers()? {
            self.follow.update(|report| report.error = Some("this node first takes what its peers hold".into()));
            sleep(PEER_POLL).await;
        }
        Ok(())
    }

    fn awaits_peers(&self) -> Result<bool> {
        let ours = self.node.store.snapshot()?.totals()?.summary;
        let may_have_data = |digest: Option<Digest>, state| match digest {
            Some(digest) => digest != Digest::default(),
            None => state == PeerState::Connecting,
        };
        let is_awaited = |digest, state| {
            matches!(state, PeerState::Connecting | PeerState::Refreshing) && may_have_data(digest, state)
        };
        let peers = self.node.other_nodes();
        Ok(match ours.holding {
            Holding::Copying { after: Some(_), .. } => true,
            _ if ours.digest == Digest::default() => {
                peers.iter().any(|(_, it)| may_have_data(it.status.digest, it.status.state))
            }
            Holding::Whole if !self.has_refreshed => {
                peers.iter().any(|(_, it)| is_awaited(it.status.digest, it.status.state))
            }
            _ => false,
        })
    }

    async fn refresh(&self, client: &mut Client, mut cookie: Option<Bytes>) -> Result<()> {
        let (store, resumes) = (&self.setup.store, cookie.is_some());
        let mut refresh = Refresh::new(&self.setup.config.data_dir, !resumes)?;
        self.follow.update(|report| report.skipped.clear());
        loop {
            let (event, newer) = sync::read(client.next().await?)?;
            self.follow.update(|report| report.state = PeerState::Refreshing);
            cookie = newer.or(cookie);
            match event {
                Event::Entry(uuid, entry) => match self.step(uuid, entry).await {
                    Some((step, depth)) => refresh.add(store, uuid, step, depth)?,
                    None => refresh.supersede(uuid)?,
                },
                Event::Deleted(uuids) => {
                    uuids.into_iter().try_for_each(|it| refresh.add(store, it, Step::Delete, 0))?
                }
                Event::Present(uuids) => refresh.add_present(uuids)?,
                Event::PhaseEnded { was_present, is_last } => {
                    refresh.names_all |= was_present;
                    if is_last {
                        break;
                    }
                }
                Event::Nothing => {}
            }
        }
        // A peer that could not be reached before may have come up since.
        self.let_peers_go_first().await?;
        let how = if refresh.names_all { "no longer lists" } else { "deleted" };
        let mut batches = block_in_place(|| {
            let snapshot = self.node.store.snapshot()?;
            if resumes && refresh.presumes_too_much(&snapshot)? {
                return Err(FollowError::Reload("the provider has entries that this node was never sent"));
            }
            refresh.into_batches(&snapshot)
        })?;
        // The cookie would cover an entry that was left out, which would then never be reported again.
        let cookie = cookie.filter(|_| self.follow.report().skipped.is_empty());
        let cookie = cookie.map(|cookie| [&self.cookie_prefix()[..], &cookie].concat());
        loop {
            let (batch, is_last) = block_in_place(|| batches.next())?;
            let work = |txn: &storage::Transaction<'_>| {
                let stored = step::store(txn, batch, true)?;
                if is_last { txn.finish_refresh(cookie.as_deref()).map(|()| stored) } else { Ok(stored) }
            };
            self.tell_of(self.node.write_long(work).await?, how);
            if is_last {
                return Ok(());
            }
            tokio::task::yield_now().await;
        }
    }

    async fn persist(&self, client: &mut Client) -> Result<Infallible> {
        loop {
            let (mut batch, mut weight, mut next) = (Vec::new(), 0, Some(client.next().await?));
            while let Some(message) = next {
                let first = batch.len();
                match sync::read(message)?.0 {
                    Event::Entry(uuid, entry) => batch.extend(self.step(uuid, entry).await.map(|it| (uuid, it.0))),
                    Event::Deleted(uuids) => batch.extend(uuids.into_iter().map(|uuid| (uuid, Step::Delete))),
                    Event::Present(_) | Event::PhaseEnded { .. } | Event::Nothing => {}
                }
                weight += batch[first..].iter().map(|(_, step)| step.weight()).sum::<usize>();
                next = if weight < BATCH_VALUES { client.buffered()? } else { None };
            }
            if batch.is_empty() {
                continue;
            }
            let stored = self.node.write_long(|txn| step::store(txn, batch, false)).await?;
            let met_orphan = stored.met_orphan;
            self.tell_of(stored, "deleted");
            // A change that waited through the refresh can name a parent as it was before. Only a refresh tells that
            // from a parent that the provider lacks.
            if met_orphan {
                return Err(FollowError::Reload("the provider sent an entry without its parent"));
            }
        }
    }

    async fn step(&self, uuid: Uuid, entry: Entry) -> Option<(Step, usize)> {
        self.follow.update(|report| report.received += 1);
        let cause = match Step::of(&self.setup.store, uuid, entry).await {
            Ok(step) => return Some(step),
            Err(cause) => cause,
        };
        tracing::warn!("{cause}");
        self.follow.update(|report| report.skipped.extend((report.skipped.len() < MAX_LISTED_SKIPS).then_some(cause)));
        None
    }

    /// Every delete is logged, since a provider that has lost an entry looks like one where it was deleted.
    fn tell_of(&self, stored: Stored, how: &str) {
        for (uuid, dn) in &stored.deleted {
            tracing::info!("the provider {how} {} ({uuid}), which is now in the recycle bin", printable(dn));
        }
        self.follow.update(|report| report.deleted += stored.deleted.len() as u64);
    }
}
