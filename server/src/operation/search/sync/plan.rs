//! What a round must send, and in which order.

use storage::Snapshot;
use storage::stream::{Ids, KEPT_ROWS, Position, Window};

use super::content::Content;
use super::replica::Care;
use super::steps::{Purpose, Step};
use super::{Feed, Flow};
use crate::operation::Result;
use crate::operation::search::pace::aside;
use crate::protocol::sync::{Info, Phase};

/// More rows or entries than this are worked through while another thread serves the other connections.
const FEW: u64 = 1024;
const SHORT: u64 = 256;

#[derive(Default)]
pub(super) struct Round {
    /// Where the stream ended when the round began.
    pub end: Option<Position>,
    /// Absent if any entry may have changed.
    pub changed: Option<Ids>,
    /// Only `changed` was examined.
    is_narrow: bool,
    /// The examined entries that are in the content.
    pub found: Content,
    /// The refresh names the entries that remain, since those that have gone are unknown or may be hidden.
    pub names_present: bool,
    /// Present for slapd.
    pub care: Option<Care>,
    pub has_news: bool,
}

impl Round {
    /// Such a round does not pause for time, so that slapd gets a tree as it was at one moment.
    pub fn is_short(&self) -> bool {
        self.care.is_some() && self.is_narrow && self.changed.as_ref().is_some_and(|ids| ids.len() <= SHORT)
    }

    pub fn size_bytes(&self) -> usize {
        let care = self.care.as_ref().map_or(0, Care::size_bytes);
        self.changed.as_ref().map_or(0, Ids::serialized_size) + self.found.size_bytes() + care
    }
}

impl Feed {
    pub(super) fn begin_round(&mut self, snapshot: &Snapshot<'_>, out: &mut Vec<u8>) -> Result<Flow> {
        let (end, is_refresh) = (snapshot.stream_end()?, self.refresh.is_some());
        if !is_refresh && self.position == Some(end) && !self.is_stale {
            return Ok(Flow::Wait);
        }
        let is_quiet = self.position == Some(end);
        // Without `held`, nothing tells which entries a nonlocal filter has let in since the cookie.
        let is_lost = self.is_stale || is_refresh && self.outlook.is_nonlocal() && !is_quiet;
        let window = if is_lost { None } else { self.read_window(snapshot, self.position)? };
        let names_present = is_refresh
            && window.as_ref().is_none_or(|window| window.lost_glue || self.outlook.actor.is_screened() && !is_quiet);
        if let Some(refresh) = &mut self.refresh {
            if window.is_none() {
                (self.position, self.held) = (None, Content::default());
            } else if (self.persists || names_present) && !std::mem::replace(&mut refresh.is_counted, true) {
                // The window is read again afterwards, and so has whatever changes during the count.
                self.steps.push_back(Step::Search(Purpose::Count, None));
                return Ok(Flow::Next);
            }
        } else if self.is_stale && !self.cookies.is_replica() {
            // Should the reload break off and the old outlook come back, the old cookie would hold again.
            self.tell_cookie(snapshot, out)?;
        }

        let has_copy = self.cookies.has_any();
        let care = self.cookies.is_replica().then(|| Care::new(window.as_ref(), end, is_refresh, &self.cookies));
        let changed = window.map(|window| window.changed);
        let is_narrow = changed.is_some() && (is_quiet || !self.outlook.is_nonlocal());
        let examined = changed.as_ref().filter(|_| is_narrow).map(|ids| ids.iter().collect());
        let has_news = std::mem::take(&mut self.is_stale) || changed.is_none();
        self.round = Round { end: Some(end), changed, is_narrow, names_present, care, has_news, ..Round::default() };
        if is_refresh && self.round.changed.is_none() && self.round.care.is_none() {
            // Its old cookie may still hold at another node, but not for a copy that this reload has begun to change.
            if has_copy { self.tell_cookie(snapshot, out) } else { self.advance_cookie(snapshot) }?;
            // All the content in one pass, each entry its own proof of presence.
            self.steps.extend([Step::Search(Purpose::Send, None), Step::Finish(Phase::Present)]);
        } else {
            self.steps.extend([Step::Search(Purpose::Examine, examined), Step::Decide]);
        }
        Ok(Flow::Next)
    }

    pub(super) fn read_window(&self, snapshot: &Snapshot<'_>, since: Option<Position>) -> Result<Option<Window>> {
        let Some(since) = since else { return Ok(None) };
        let is_long = snapshot.stream_end()?.number.saturating_sub(since.number) > FEW;
        let Some(mut window) = aside(is_long, || snapshot.window_since(since))? else { return Ok(None) };
        aside(is_long || window.reaches_far(), || window.widen(snapshot, self.outlook.actor.groups_may_hide()))?;
        Ok(Some(window))
    }

    /// Lays out the rest of the round, now that it is known which of the changed entries are in the content.
    pub(super) fn decide(&mut self, snapshot: &Snapshot<'_>, out: &mut Vec<u8>) -> Result<()> {
        let (found, round) = (std::mem::take(&mut self.round.found), &mut self.round);
        let gone = match &round.changed {
            // The client may have had any of them. It reads every entry, so their UUIDs tell it nothing.
            Some(changed) if self.refresh.is_some() && !round.names_present => {
                Content { records: changed.clone(), ..self.held.among(changed) }
            }
            Some(changed) if round.is_narrow => self.held.among(changed),
            _ => self.held.clone(),
        };
        let mut gone = gone.without(&found);
        if let Some(care) = round.care.as_ref().filter(|_| round.is_narrow) {
            // They go in the next round, together with the children that have left them.
            let late = gone.among(&care.moved_late);
            gone = gone.without(&late);
        }
        self.held = std::mem::take(&mut self.held).without(&gone);
        let news = match &round.changed {
            // A nonlocal rule can also hide or show attributes of an entry that stays, so then all are sent.
            Some(changed) if !round.is_narrow && !self.outlook.actor.sees_nonlocally() => {
                found.among(changed).with(&found.without(&self.held))
            }
            _ => found,
        };
        round.has_news |= !gone.is_empty() || !news.is_empty();
        let ids = news.ids();
        let order = aside(ids.len() > FEW, || snapshot.parents_first(&ids))?;
        if round.care.is_some() {
            return self.decide_for_replica(snapshot, order, &news, gone, out);
        }
        let (phase, named) = match round.names_present {
            true => (Phase::Present, self.held.clone().without(&news)),
            false => (Phase::Delete, gone),
        };
        if self.refresh.is_some() {
            self.advance_cookie(snapshot)?;
        }
        self.steps.extend([Step::Name(phase, named), Step::Search(Purpose::Send, Some(order)), Step::Finish(phase)]);
        Ok(())
    }

    /// Moves the client to the end of the round. Says whether it needs a new cookie for that.
    pub(super) fn end_round(&mut self, snapshot: &Snapshot<'_>) -> Result<bool> {
        let Round { end, has_news, .. } = std::mem::take(&mut self.round);
        let number = end.map_or(0, |end| end.number);
        // A cookie for every write would tell a client of changes that it may not see, and cost slapd a sync each.
        let is_due = has_news || number.saturating_sub(self.told_number) > KEPT_ROWS / 4;
        let is_told = is_due || self.refresh.is_some();
        self.position = end;
        if is_due || is_told && (self.persists || number != self.told_number) {
            self.advance_cookie(snapshot)?;
            self.told_number = number;
        }
        Ok(is_told)
    }

    /// Sends a cookie that covers every stamp so far, and leaves the client where it stood.
    pub(super) fn tell_cookie(&mut self, snapshot: &Snapshot<'_>, out: &mut Vec<u8>) -> Result<()> {
        self.advance_cookie(snapshot)?;
        Info::NewCookie(&self.cookies.text()).write(out, self.id);
        Ok(())
    }

    pub(super) fn advance_cookie(&mut self, snapshot: &Snapshot<'_>) -> Result<()> {
        // Under a stale outlook the client has a mix of two contents, which is no position of either.
        Ok(self.cookies.advance(snapshot, self.position.filter(|_| !self.is_stale), &self.outlook.fingerprint)?)
    }
}
