//! The order in which slapd can take a round.
//!
//! It applies each entry at once to a tree of its own. An entry that it knows under another DN becomes a rename, which
//! fails for good if that DN is still taken, and a delete of a parent leaves glue behind. An entry with a new UUID,
//! however, always takes the place of whatever is at its DN. So wherever renames could collide, none is sent:
//!
//! - A leaf that has moved is deleted and added again, back to back.
//! - A parent that has moved is added under a stand-in UUID, and gets its own back once its old copy is empty and gone.
//! - Deletes come last, when the children that outlive their parents have left them.

use replication::Uuid;
use storage::stream::{Ids, Position, Window};
use storage::{Entry, Snapshot};

use super::Feed;
use super::content::Content;
use super::cookie::Cookies;
use super::steps::{Purpose, Step};
use crate::operation::Result;
use crate::operation::search::pace::aside;
use crate::protocol::sync::{Phase, State};
use crate::protocol::{Scope, response};

/// The replica's tree is not known, so it may come to a parent before its children. Each further pass mends that for
/// one level. What they leave is glue, which no search shows.
const DELETE_PASSES: u64 = 8;
const PRESENT_PHASES: usize = 3;
/// Of more, only the known parents are named again.
const FEW_DELETES: u64 = 64;

pub(super) struct Care {
    suspicion: Suspicion,
    /// Those that the replica may have at another DN.
    moved: Ids,
    /// Those that it may have as parents, although they are none now.
    bereft: Ids,
    stand_ins: Content,
    /// The one that is sent as a rename.
    renamed: Option<u32>,
    /// Those of `moved` that moved only after the round began, and up to where that is known.
    pub moved_late: Ids,
    seen: Position,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Suspicion {
    /// The stream tells which have moved.
    Known,
    /// The replica's past is unknown, so any that was ever renamed may have.
    Renamed,
    /// A round that began like that did not end, and a collision may be why.
    All,
}

impl Care {
    pub fn new(window: Option<&Window>, end: Position, is_refresh: bool, cookies: &Cookies) -> Self {
        let (suspicion, moved, bereft) = match window {
            // A lone rename meets nothing, and moves a subtree at one stroke. If it fails, a refresh comes next.
            Some(window) if !is_refresh && !window.is_tangled => (Suspicion::Known, Ids::new(), window.bereft.clone()),
            Some(window) => (Suspicion::Known, window.moved.clone(), window.bereft.clone()),
            None if cookies.is_unsettled() => (Suspicion::All, Ids::new(), Ids::new()),
            None => (Suspicion::Renamed, Ids::new(), Ids::new()),
        };
        let renamed = window.and_then(|window| window.departed.min()).filter(|_| moved.is_empty());
        Self { renamed, suspicion, moved, bereft, stand_ins: Content::default(), moved_late: Ids::new(), seen: end }
    }

    pub fn examine(&mut self, entry: &Entry<'_>) -> storage::Result<()> {
        if self.suspicion == Suspicion::All || self.suspicion == Suspicion::Renamed && entry.was_renamed()? {
            self.moved.insert(entry.id());
        }
        Ok(())
    }

    pub fn size_bytes(&self) -> usize {
        self.moved.serialized_size() + self.bereft.serialized_size() + self.stand_ins.size_bytes()
    }
}

impl Feed {
    pub(super) fn decide_for_replica(
        &mut self,
        snapshot: &Snapshot<'_>,
        mut order: Vec<u32>,
        news: &Content,
        gone: Content,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if let Some(care) = self.round.care.as_mut().filter(|care| care.suspicion == Suspicion::Renamed) {
            care.moved |= aside(true, || snapshot.below(&care.moved))?;
        }
        if !self.cookies.has_any() {
            // It may have entries all the same: slapd can lose its cookie, and has none until its first load is whole.
            // To keep one it needs its suffix entry, which it makes for whatever comes first.
            self.advance_cookie(snapshot)?;
            let Some(&top) = order.first() else {
                self.steps.push_back(Step::Finish(Phase::Present));
                return Ok(());
            };
            self.round.care.iter_mut().for_each(|care| care.moved -= Ids::from([top]));
            self.steps.push_back(Step::Search(Purpose::Send, Some(vec![top])));
        }
        // A rename can cost slapd's copy the value of its old RDN, which sending the entry again puts back.
        order.extend(self.round.care.as_ref().and_then(|care| care.renamed).filter(|&id| news.records.contains(id)));
        if self.round.names_present {
            // First, so that what has gone is out of the way of what takes its DN.
            self.held = std::mem::take(&mut self.held).with(news);
            self.steps.extend([Step::Name(Phase::Present, self.held.clone()), Step::EndPresent]);
        } else if self.refresh.is_some() && self.round.has_news {
            self.tell_cookie(snapshot, out)?;
        }
        self.steps.extend([
            Step::Search(Purpose::Send, Some(order)),
            Step::Withdraw(gone),
            Step::Finish(Phase::Delete),
        ]);
        Ok(())
    }

    /// Entries are sent as they are now, so one that has moved since the round began needs the same care.
    pub(super) fn note_late_moves(&mut self, snapshot: &Snapshot<'_>) -> Result<()> {
        let window = self.read_window(snapshot, self.round.care.as_ref().map(|care| care.seen))?;
        if let (Some(window), Some(care)) = (window, &mut self.round.care) {
            care.moved_late |= &window.moved - &care.moved;
            care.moved |= window.moved;
            care.bereft |= window.bereft;
            care.seen = snapshot.stream_end()?;
        }
        Ok(())
    }

    /// Clears the way for an entry, and returns the UUID to send it under.
    pub(super) fn make_way(&mut self, snapshot: &Snapshot<'_>, entry: &Entry<'_>, out: &mut Vec<u8>) -> Result<Uuid> {
        let (id, uuid) = (entry.id(), entry.uuid());
        let may_have_moved = |care: &&mut Care| care.moved.contains(id) && !entry.is_glue() && !entry.is_suffix();
        let Some(care) = self.round.care.as_mut().filter(may_have_moved) else { return Ok(uuid) };
        if !care.bereft.contains(id) && entry.stands_alone()? {
            self.write_id_set(Phase::Delete, &[uuid], out);
            return Ok(uuid);
        }
        let (is_first, stand_in) = (care.stand_ins.is_empty(), Uuid::new_v4());
        care.stand_ins.others.insert((id, stand_in));
        if is_first {
            // Should the round break off, only a present phase would find the stand-ins.
            self.position = None;
            self.tell_cookie(snapshot, out)?;
        }
        Ok(stand_in)
    }

    /// Deletes what has gone and the old copies of moved parents, and then gives those their own UUIDs.
    pub(super) fn withdraw(&mut self, snapshot: &Snapshot<'_>, gone: Content, out: &mut Vec<u8>) -> Result<()> {
        let Some(Care { stand_ins, moved, bereft, suspicion, .. }) = self.round.care.take() else { return Ok(()) };
        let (old_copies, mut steps) = (Content { records: stand_ins.ids(), ..Content::default() }, Vec::new());
        let may_have_renamed = self.round.names_present && suspicion == Suspicion::Renamed;
        if may_have_renamed && self.request.scope == Scope::Subtree {
            self.disarm(snapshot, out)?;
        }
        if may_have_renamed || self.round.names_present && !moved.is_empty() {
            // Parents that have gone may have had children at the first present phase.
            let present = self.held.clone().without(&old_copies).with(&stand_ins);
            (0..PRESENT_PHASES)
                .for_each(|_| steps.extend([Step::Name(Phase::Present, present.clone()), Step::EndPresent]));
        }
        let gone = if self.round.names_present { old_copies.clone() } else { gone.with(&old_copies) };
        if !gone.is_empty() {
            let (mut parents, count) = (gone.clone(), gone.ids().len());
            // Where DNs were shared, a record can have been a parent with no child of its own.
            if count > FEW_DELETES {
                parents.records &= bereft | snapshot.parents()? | &old_copies.records;
            }
            let again = std::iter::repeat_n(parents, (count - 1).min(DELETE_PASSES) as usize);
            steps.extend([gone].into_iter().chain(again).map(|content| Step::Name(Phase::Delete, content)));
        }
        if !stand_ins.is_empty() {
            let send = Step::Search(Purpose::Send, Some(snapshot.parents_first(&old_copies.records)?));
            // A stand-in is left after that only if its entry has moved on meanwhile.
            steps.extend([send, Step::Cover, Step::Name(Phase::Delete, stand_ins)]);
        }
        steps.into_iter().rev().for_each(|step| self.steps.push_front(step));
        Ok(())
    }

    /// The replica may have had renames that this node never saw, and has now undone them. If one took the last child
    /// from glue, slapd follows its next delete with that of the parent, glue or not. So the next is of a piece of glue
    /// made for the purpose, whose parent has other children.
    fn disarm(&mut self, snapshot: &Snapshot<'_>, out: &mut Vec<u8>) -> Result<()> {
        if self.held.ids().len() < 2 {
            return Ok(());
        }
        let uuid = Uuid::new_v4();
        let attributes = |out: &mut Vec<u8>| {
            response::attribute(out, "objectClass", ["top", "glue"]);
            response::attribute(out, "entryCSN", [self.cookies.next_stamp()]);
        };
        let dn = format!("cn={uuid},{}", self.base.text());
        response::search_entry(out, self.id, dn.as_bytes(), attributes, |out| State::Add.write(out, uuid));
        self.tell_cookie(snapshot, out)?;
        self.write_id_set(Phase::Delete, &[uuid], out);
        Ok(())
    }
}
