//! One direction of replication between two nodes: the real consumer and provider, the network between them, and the
//! duties that the server has towards both.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use replication::Cookie;
use replication::link::{self, Batch, Consumer, Decoder, Epoch, PeerState, Provider, Request, Response, Step, Timing};
use serde::Serialize;

use super::facts::Facts;
use super::ledger::Ledger;
use super::node::Node;
use super::{Broken, Failure, Figures, Saboteur, Story};

/// Closer together than the defaults, so that short stories reach timeouts and periodic comparisons.
pub(super) const TIMING: Timing = Timing {
    heartbeat: Duration::from_secs(1),
    timeout: Duration::from_secs(3),
    compare_every: Duration::from_secs(5),
};
const REMEMBERED_MESSAGES: usize = 12;

pub(super) struct Link {
    /// The consumer's node, and the provider's.
    pub(super) ends: [usize; 2],
    pub(super) weather: Weather,
    consumer: Consumer,
    connection: Option<Connection>,
    dial_at: Option<Duration>,
    /// Messages of this and earlier connections, for replays.
    past: VecDeque<(Epoch, Response)>,
    wrote: bool,
    rng: Rng,
}

#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub(super) struct Weather {
    pub(super) refused: bool,
    pub(super) requests_stalled: bool,
    pub(super) responses_stalled: bool,
    pub(super) breaks_after: Option<u32>,
    pub(super) stutters: bool,
}

struct Connection {
    epoch: Epoch,
    /// `None` once its node has died. What it had sent may still arrive.
    provider: Option<Provider>,
    requests: VecDeque<(Duration, Request)>,
    responses: VecDeque<(Duration, Response)>,
    delivered: u32,
    consumer_heard: Duration,
    provider_heard: Duration,
    /// The consumer has had a message since its last poll.
    poll_due: bool,
    /// It must not be polled until its node has synced.
    awaits_sync: bool,
    /// What the provider had when the connection began. The link is not live without it.
    debt: Option<(Rc<Facts>, Cookie)>,
}

/// What a link touches while it runs.
pub(super) struct Scene<'w> {
    pub(super) now: Duration,
    pub(super) story: &'w Story,
    /// Whether the story has a replay, and so needs messages kept.
    pub(super) replays: bool,
    pub(super) local: &'w mut Node,
    pub(super) remote: &'w Node,
    pub(super) ledger: &'w Ledger,
    pub(super) figures: &'w mut Figures,
}

impl Link {
    pub(super) fn new(local: &Node, remote: usize, seed: u64) -> Self {
        Self {
            ends: [local.number, remote],
            weather: Weather::default(),
            consumer: Consumer::new(remote as u64, local.identity(), TIMING),
            connection: None,
            dial_at: None,
            past: VecDeque::new(),
            wrote: false,
            rng: Rng::with_seed(seed),
        }
    }

    pub(super) fn is_live(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.provider.is_some())
            && self.consumer.status().state == PeerState::Live
    }

    pub(super) fn consumer_restarted(&mut self, local: &Node) {
        *self = Self { weather: self.weather, ..Self::new(local, self.ends[1], self.rng.u64(..)) };
    }

    /// A crashed process resets its connections, and a machine that lost power leaves them silent.
    pub(super) fn provider_died(&mut self, local: &mut Node, now: Duration) {
        match &mut self.connection {
            Some(connection) if self.rng.bool() => (connection.provider, connection.requests) = Default::default(),
            _ => self.close(local, now),
        }
    }

    /// Returns whether the consumer was waiting for that.
    pub(super) fn synced(&mut self) -> bool {
        self.connection.as_mut().is_some_and(|connection| std::mem::take(&mut connection.awaits_sync))
    }

    /// Whether it has written to its node's store since this was last asked.
    pub(super) fn take_wrote(&mut self) -> bool {
        std::mem::take(&mut self.wrote)
    }

    /// Does all that is due, and returns when to come back. Coming back sooner does no harm.
    pub(super) fn run(&mut self, scene: &mut Scene<'_>) -> Result<Option<Duration>, Failure> {
        let now = scene.now;
        let unreachable = self.weather.refused || self.weather.requests_stalled || self.weather.responses_stalled;
        if self.weather.refused {
            self.close(scene.local, now);
        }
        if self.connection.is_none() {
            // Dialling in vain each second would change nothing, so the link sleeps until the weather changes.
            if unreachable || scene.remote.retired {
                self.consumer.unreachable();
                self.dial_at = None;
                return Ok(None);
            }
            let dial_at = *self.dial_at.get_or_insert_with(|| now + Duration::from_millis(self.rng.u64(..100)));
            if now < dial_at {
                return Ok(Some(dial_at));
            }
            self.dial(scene)?;
        }
        let Some(mut connection) = self.connection.take() else { return Ok(None) };
        self.consume(&mut connection, scene)?;
        self.provide(&mut connection, scene)?;
        let silent_at = connection.consumer_heard.min(connection.provider_heard) + TIMING.timeout;
        let (broken, next) = (self.is_worn_out(&connection), self.next_work(&connection, scene.story));
        self.connection = Some(connection);
        if broken || now >= silent_at {
            self.close(scene.local, now);
            return Ok(self.dial_at);
        }
        Ok(Some(next.map_or(silent_at, |next| next.min(silent_at))))
    }

    fn next_work(&self, connection: &Connection, story: &Story) -> Option<Duration> {
        let request = connection.requests.front().filter(|_| !self.weather.requests_stalled).map(|sent| sent.0);
        let response = connection.responses.front().filter(|_| !self.weather.responses_stalled).map(|sent| sent.0);
        let has_room = connection.responses.len() < story.window;
        let heartbeat = connection.provider.as_ref().filter(|_| has_room).and_then(Provider::deadline);
        [request, response, heartbeat].into_iter().flatten().min()
    }

    fn is_worn_out(&self, connection: &Connection) -> bool {
        self.weather.breaks_after.is_some_and(|count| connection.delivered >= count)
    }

    fn arrival(&mut self, scene: &Scene<'_>) -> Duration {
        scene.now + Duration::from_micros(self.rng.u64(100..=scene.story.max_latency_millis * 1_000))
    }

    fn dial(&mut self, scene: &mut Scene<'_>) -> Result<(), Failure> {
        let (epoch, hello) = self.consumer.connected(&mut scene.local.neighbours);
        let (provider, greeting) = Provider::new(scene.remote.identity(), TIMING);
        scene.figures.connections += 1;
        self.connection = Some(Connection {
            epoch,
            provider: Some(provider),
            requests: [(self.arrival(scene), hello)].into(),
            responses: [(self.arrival(scene), greeting)].into(),
            delivered: 0,
            consumer_heard: scene.now,
            provider_heard: scene.now,
            poll_due: false,
            awaits_sync: false,
            debt: Some((scene.remote.facts()?, scene.remote.summary()?.cookie)),
        });
        Ok(())
    }

    fn close(&mut self, local: &mut Node, now: Duration) {
        if let Some(connection) = self.connection.take() {
            self.consumer.closed(connection.epoch, &mut local.neighbours);
            self.past.extend(connection.responses.into_iter().map(|(_, response)| (connection.epoch, response)));
            self.dial_at = Some(now + Duration::from_millis(self.rng.u64(1..=1_000)));
        }
    }

    fn provide(&mut self, connection: &mut Connection, scene: &mut Scene<'_>) -> Result<(), Failure> {
        let now = scene.now;
        if !self.weather.requests_stalled {
            // The consumer's keepalives arrive.
            connection.provider_heard = now;
        }
        let Some(provider) = &mut connection.provider else {
            connection.requests.clear();
            return Ok(());
        };
        while let Some((_, request)) =
            connection.requests.pop_front_if(|sent| sent.0 <= now && !self.weather.requests_stalled)
        {
            scene.figures.requests += 1;
            scene.figures.bytes += framed(&request).len() as u64;
            provider.receive(request)?;
        }
        let snapshot = scene.remote.store.snapshot()?;
        while connection.responses.len() < scene.story.window
            && let Some(mut response) = provider.poll(&snapshot, now, scene.remote.unix_millis(now))?
        {
            let frames = framed(&response);
            scene.figures.bytes += frames.len() as u64;
            if scene.story.thorough {
                let bytes = [Decoder::default().preamble(), frames].concat();
                let decoded = Decoder::default().decode(&mut &bytes[..])?;
                response = decoded.ok_or_else(|| Broken::Stopped.because("a whole message did not decode".into()))?;
            }
            if let Some(saboteur) = scene.story.saboteur {
                saboteur.tamper(&mut response, scene)?;
            }
            connection.responses.push_back((self.arrival(scene), response));
        }
        Ok(())
    }

    fn consume(&mut self, connection: &mut Connection, scene: &mut Scene<'_>) -> Result<(), Failure> {
        while !self.weather.responses_stalled
            && !self.is_worn_out(connection)
            && let Some((_, response)) = connection.responses.pop_front_if(|sent| sent.0 <= scene.now)
        {
            (connection.consumer_heard, connection.poll_due) = (scene.now, true);
            connection.delivered += 1;
            if scene.replays {
                self.past.drain(..self.past.len().saturating_sub(REMEMBERED_MESSAGES));
                self.past.push_back((connection.epoch, response.clone()));
            }
            // Answers are matched to questions by their order, which TLS keeps. All else must bear repeating.
            let answers = matches!(response, Response::Digests(_) | Response::Batch(Batch::Repair { last: true, .. }))
                || matches!(response, Response::Batch(Batch::Copy { last: true, .. }));
            if self.weather.stutters && !answers {
                self.deliver(response.clone(), connection, scene)?;
            }
            self.deliver(response, connection, scene)?;
        }
        if !connection.awaits_sync && std::mem::take(&mut connection.poll_due) {
            self.poll(connection, scene)?;
        }
        Ok(())
    }

    fn deliver(
        &mut self,
        response: Response,
        connection: &mut Connection,
        scene: &mut Scene<'_>,
    ) -> Result<(), Failure> {
        scene.figures.messages += 1;
        let unix_millis = scene.local.unix_millis(scene.now);
        let Some(batch) = self.consumer.receive(connection.epoch, response, scene.now, unix_millis)? else {
            return Ok(());
        };
        scene.figures.changes += batch.changes().len() as u64;
        scene.figures.repairs += scene.local.receive(batch, scene.ledger, scene.now)? as u64;
        (self.wrote, connection.awaits_sync) = (true, true);
        Ok(())
    }

    fn poll(&mut self, connection: &mut Connection, scene: &mut Scene<'_>) -> Result<(), Failure> {
        let local = &mut *scene.local;
        let step = self.consumer.poll(&local.store.snapshot()?, &mut local.neighbours, scene.now)?;
        match step {
            Step::Close(error) => return Err(error.into()),
            Step::AwaitCopy => {
                let await_copy = |txn: &storage::Transaction<'_>| {
                    txn.await_copy();
                    Ok(())
                };
                local.store.write(local.unix_micros(scene.now), await_copy).0?;
                (self.wrote, connection.awaits_sync, connection.poll_due) = (true, true, true);
            }
            Step::Send(requests) => {
                for request in requests {
                    scene.figures.comparison_requests +=
                        u64::from(matches!(request, Request::Digests { .. } | Request::Repair(_)));
                    connection.requests.push_back((self.arrival(scene), request));
                }
            }
        }
        match connection.debt.take_if(|_| self.consumer.status().state == PeerState::Live) {
            Some((facts, cookie)) => self.check_caught_up(scene.local, &facts, &cookie),
            None => Ok(()),
        }
    }

    fn check_caught_up(&self, local: &Node, facts: &Facts, cookie: &Cookie) -> Result<(), Failure> {
        let held = local.facts()?;
        let lacks = match facts.iter().find(|statement| !held.answers_for(statement)) {
            Some(statement) => statement.to_string(),
            None if local.summary()?.cookie.covers_all(cookie) => return Ok(()),
            None => format!("the cookie {cookie:?}"),
        };
        let [local, remote] = self.ends;
        Err(Broken::LiveEarly
            .because(format!("node {local} lacks {lacks}, which node {remote} had when it was dialled")))
    }

    pub(super) fn replay(&mut self, scene: &mut Scene<'_>) -> Result<(), Failure> {
        let (current, before) = (self.connection.as_ref().map(|now| now.epoch), self.consumer.status().clone());
        for (epoch, response) in self.past.iter().filter(|(epoch, _)| Some(*epoch) != current) {
            let epoch = current.filter(|_| scene.story.saboteur == Some(Saboteur::OneEpoch)).unwrap_or(*epoch);
            let outcome = self.consumer.receive(epoch, response.clone(), scene.now, 0);
            self.consumer.closed(epoch, &mut scene.local.neighbours);
            scene.figures.replayed += 1;
            if outcome != Ok(None) || *self.consumer.status() != before {
                let ([local, remote], state) = (self.ends, self.consumer.status().state);
                let detail = format!("node {local}'s link to node {remote} was {:?}, and is {state:?}", before.state);
                return Err(Broken::OldEpoch.because(detail));
            }
        }
        Ok(())
    }
}

fn framed(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    link::encode(message, link::Offer::default(), &mut bytes);
    bytes
}
