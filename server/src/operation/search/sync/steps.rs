//! The parts of a round, each of which can pause and go on in a later snapshot.

use std::ops::ControlFlow;

use replication::Uuid;
use storage::{Entry, Readable, Screen, Selection, Snapshot, ber};

use super::content::Content;
use super::{Feed, Flow};
use crate::access::View;
use crate::operation::search::matches::{Found, MANY_TERMS, Matches};
use crate::operation::search::pace::{Pace, aside};
use crate::operation::{Failure, Result};
use crate::protocol::sync::{self, Info, Phase, State};
use crate::protocol::{Outcome, ResponseKind, ResultCode, response};

pub(super) const STAMP: &[u8] = b"entryCSN";
const UUID: &[u8] = b"entryUUID";
const UUIDS_PER_SET: usize = 512;

pub(super) enum Step {
    /// A search that has not begun, among these entries in this order, or else all.
    Search(Purpose, Option<Vec<u32>>),
    Searching(Purpose, Box<Matches>),
    Decide,
    /// Names these as present, or as deleted.
    Name(Phase, Content),
    /// Ends a present phase that a delete phase follows.
    EndPresent,
    /// How a round for slapd ends, given what has gone.
    Withdraw(Content),
    /// Lets slapd delete what this round has sent.
    Cover,
    Finish(Phase),
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// To learn what the client has.
    Count,
    /// To learn which of the entries are in the content.
    Examine,
    Send,
}

impl Step {
    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Search(_, Some(ids)) => size_of_val(&ids[..]),
            Self::Searching(_, matches) => matches.size_bytes(),
            Self::Name(_, content) | Self::Withdraw(content) => content.size_bytes(),
            _ => 0,
        }
    }
}

impl Feed {
    pub(super) fn take(
        &mut self,
        step: Step,
        snapshot: &Snapshot<'_>,
        pace: &mut Pace,
        out: &mut Vec<u8>,
    ) -> Result<Flow> {
        match step {
            Step::Search(Purpose::Send, Some(ids)) if ids.is_empty() => {}
            Step::Search(purpose, among) => {
                let Self { outlook, controls, request, base, .. } = &*self;
                let matches = Matches::new(snapshot, &outlook.actor, controls, request, base.clone(), among)?;
                self.steps.push_front(Step::Searching(purpose, Box::new(matches)));
            }
            Step::Searching(purpose, mut matches) => {
                matches.identity = self.outlook.actor.clone();
                // With many terms one candidate can outlast a slice, and a short round is not cut for time.
                let is_heavy = self.request.filter_terms + self.shape.terms() > MANY_TERMS;
                let is_short = self.round.is_short();
                let flow = aside(is_heavy && is_short, || {
                    matches.visit(snapshot, |found| {
                        self.visit(purpose, snapshot, found, out)?;
                        let pause = if is_short {
                            pace.is_full(out)
                        } else {
                            pace.is_spent(out) || is_heavy && pace.is_overdue()
                        };
                        Ok(if pause { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
                    })
                })?;
                if flow.is_break() {
                    self.steps.push_front(Step::Searching(purpose, matches));
                    return Ok(Flow::Pause);
                }
            }
            Step::Decide => self.decide(snapshot, out)?,
            Step::Name(phase, mut content) => {
                self.name_some(snapshot, phase, &mut content, out)?;
                if !content.is_empty() {
                    self.steps.push_front(Step::Name(phase, content));
                    return Ok(Flow::Pause);
                }
            }
            Step::EndPresent => {
                self.advance_cookie(snapshot)?;
                let cookie = Some(&*self.cookies.text());
                Info::PhaseEnd { phase: Phase::Present, cookie, ends_refresh: false }.write(out, self.id);
            }
            Step::Withdraw(gone) => self.withdraw(snapshot, gone, out)?,
            Step::Cover => self.tell_cookie(snapshot, out)?,
            Step::Finish(phase) => return self.finish(snapshot, phase, out),
        }
        Ok(Flow::Next)
    }

    #[inline]
    fn visit(
        &mut self,
        purpose: Purpose,
        snapshot: &Snapshot<'_>,
        found: Found<'_, '_>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (Found::Entry(entry, _) | Found::Reference(entry, _)) = found else { return Ok(()) };
        match (purpose, found) {
            (Purpose::Count, _) => drop(self.held.insert(entry)),
            (Purpose::Examine, _) => {
                self.round.found.insert(entry);
                self.round.care.as_mut().map_or(Ok(()), |care| care.examine(entry))?;
            }
            (Purpose::Send, Found::Entry(_, view)) => self.send(snapshot, entry, view, out)?,
            (Purpose::Send, Found::Reference(_, urls)) => {
                let state = self.admit(entry)?;
                response::search_reference(out, self.id, &urls, |out| state.write(out, entry.uuid()));
            }
            (Purpose::Send, Found::Nothing) => {}
        }
        Ok(())
    }

    #[inline]
    fn send(&mut self, snapshot: &Snapshot<'_>, entry: &Entry<'_>, view: View<'_>, out: &mut Vec<u8>) -> Result<()> {
        let (state, uuid) = (self.admit(entry)?, self.make_way(snapshot, entry, out)?);
        let is_stand_in = uuid != entry.uuid();
        let shows_stand_in = is_stand_in && self.shape.includes(snapshot.schema(), UUID);
        let view = Synced { view, is_replica: self.cookies.is_replica(), is_glue: entry.is_glue(), is_stand_in };
        let stamp = self.wants_stamps.then(|| self.cookies.next_stamp());
        let attributes = |selection: &Selection, out: &mut Vec<u8>| {
            entry.write_attributes(selection, &view, out)?;
            let mut write = |name, value: &[u8]| {
                ber::write_attribute(out, name, (!selection.is_types_only()).then_some(value).into_iter());
            };
            if shows_stand_in {
                write(UUID, uuid.to_string().as_bytes());
            }
            if let Some(stamp) = stamp {
                write(STAMP, stamp);
            }
            Ok(())
        };
        Ok(self
            .shape
            .write(snapshot.schema(), out, self.id, entry.dn_parts(), attributes, |out| state.write(out, uuid))?)
    }

    /// Counts an entry that is about to be sent.
    #[inline]
    fn admit(&mut self, entry: &Entry<'_>) -> Result<State> {
        let is_new = !self.persists || self.held.insert(entry);
        let Some(refresh) = &mut self.refresh else { return Ok(if is_new { State::Add } else { State::Modify }) };
        let text = "more entries match than the size limit of the search or `limits.sync_total` allows; raise it";
        let left = refresh.entries_left.checked_sub(1);
        refresh.entries_left = left.ok_or_else(|| Failure::new(ResultCode::SIZE_LIMIT_EXCEEDED, text))?;
        Ok(State::Add)
    }

    fn name_some(&self, snapshot: &Snapshot<'_>, phase: Phase, content: &mut Content, out: &mut Vec<u8>) -> Result<()> {
        let some = std::iter::from_fn(|| content.pop(snapshot).transpose()).take(UUIDS_PER_SET);
        let some = some.collect::<storage::Result<Vec<_>>>()?;
        if self.refresh.is_none() && !self.cookies.is_replica() {
            for (id, uuid) in some {
                // It may have moved to where the client cannot see.
                let dn = if self.outlook.actor.is_screened() { None } else { snapshot.record_dn(id)? };
                let state = |out: &mut Vec<u8>| State::Delete.write(out, uuid);
                response::search_entry(out, self.id, &dn.unwrap_or_default(), |_| (), state);
            }
        } else if !some.is_empty() {
            // slapd deletes a set from its end.
            self.write_id_set(phase, &Vec::from_iter(some.into_iter().rev().map(|(_, uuid)| uuid)), out);
        }
        Ok(())
    }

    pub(super) fn write_id_set(&self, phase: Phase, uuids: &[Uuid], out: &mut Vec<u8>) {
        // slapd deletes only what the set's own cookie covers. It is the one that it has already.
        let cookie = (phase == Phase::Delete && self.cookies.is_replica()).then(|| self.cookies.text());
        Info::IdSet { phase, cookie: cookie.as_deref(), uuids }.write(out, self.id);
    }

    fn finish(&mut self, snapshot: &Snapshot<'_>, phase: Phase, out: &mut Vec<u8>) -> Result<Flow> {
        if !self.end_round(snapshot)? {
            return Ok(Flow::Next);
        }
        let cookie = self.cookies.text();
        match self.refresh.take() {
            None => Info::NewCookie(&cookie).write(out, self.id),
            Some(_) if !self.persists => {
                let outcome = Outcome { controls: &[sync::done(phase, &cookie)], ..Outcome::SUCCESS };
                response::result(out, self.id, ResponseKind::Search, &outcome);
                return Ok(Flow::End);
            }
            // After a present phase, slapd 2.5 takes a new cookie here for the end of another, and deletes everything.
            Some(_) if phase == Phase::Delete && self.cookies.is_replica() => {
                Info::NewCookie(&cookie).write(out, self.id);
                Info::PhaseEnd { phase, cookie: None, ends_refresh: true }.write(out, self.id);
            }
            Some(_) => Info::PhaseEnd { phase, cookie: Some(&cookie), ends_refresh: true }.write(out, self.id),
        }
        Ok(Flow::Next)
    }
}

/// What the client may read, less what is no part of the content.
struct Synced<'a> {
    view: View<'a>,
    is_replica: bool,
    is_glue: bool,
    is_stand_in: bool,
}

impl Readable for Synced<'_> {
    #[inline]
    fn allows(&self, description: &[u8]) -> bool {
        match description {
            // The stamp takes the place of the first, and the others change with no change to their entry.
            STAMP | b"contextCSN" | b"hasSubordinates" => false,
            UUID if self.is_stand_in => false,
            // slapd stops at an attribute that it does not know.
            b"pwdFailureLock" if self.is_replica => false,
            // Told that an entry is glue, slapd erases its values, and then writes back only those that differ.
            b"structuralObjectClass" if self.is_replica && self.is_glue => false,
            _ => self.view.allows(description),
        }
    }

    fn allows_all_plain(&self) -> bool {
        self.view.allows_all_plain()
    }

    fn screen(&self) -> Option<&dyn Screen> {
        self.view.screen()
    }
}
