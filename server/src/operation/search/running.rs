//! A search under way, and how far one slice of it goes.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use storage::Snapshot;

use super::advice::Effort;
use super::matches::{Found, MANY_TERMS, Matches};
use super::pace::Pace;
use super::shape::Shape;
use super::sort::Sorter;
use crate::access::Identity;
use crate::operation::budget::Lease;
use crate::operation::{Context, Failure, Result};
use crate::protocol::{Control, MessageId, ResultCode, Search, response};

/// A request's values are held as sent, as normalized, and once more where there are referrals or aliases.
const COPIES: usize = 3;
/// What a term takes in all of those, besides its value.
const TERM_BYTES: usize = 512;
/// The slice of a search with many terms. One candidate can take longer, so the clock is read after each.
const HEAVY_SLICE_TIME: Duration = Duration::from_millis(1);

pub struct Running {
    id: MessageId,
    matches: Matches,
    shape: Shape,
    /// Present until every match has been collected and sorted.
    sorter: Option<Box<Sorter>>,
    /// How many more entries the size limit allows, and how many more fit this page.
    entries_left: usize,
    page_left: usize,
    deadline: Option<Instant>,
    effort: Effort,
    request_bytes: usize,
    /// What the decoded request takes. Only a search that will be charged works it out.
    decoded_bytes: usize,
    lease: Lease,
    pub(in crate::operation) message_lease: Option<Lease>,
    /// Of the filter.
    terms: usize,
    pub(super) result_controls: Vec<Control>,
    /// What the request for the next page must repeat.
    pub(super) paged_request: Option<Box<Search>>,
}

pub(super) enum Progress {
    Paused,
    /// With `more`, only the page has ended.
    Ended {
        more: bool,
    },
}

impl Running {
    pub(super) fn new(
        context: &mut Context<'_>,
        request: &Search,
        matches: Matches,
        sorter: Option<Box<Sorter>>,
        sort_result: Option<Control>,
    ) -> Self {
        Self {
            id: context.id,
            matches,
            shape: Shape::new(&context.setup.store.schema, request, context.controls.matched_values.take()),
            sorter,
            entries_left: if request.size_limit == 0 { usize::MAX } else { request.size_limit as usize },
            page_left: usize::MAX,
            deadline: None,
            effort: Effort::default(),
            request_bytes: context.request_bytes,
            decoded_bytes: 0,
            lease: context.account.lease(),
            message_lease: None,
            terms: request.filter_terms,
            result_controls: sort_result.into_iter().collect(),
            paged_request: None,
        }
    }

    /// Sets the limits of one request. `search_size` shortens a page; only `search_total` ends a paged search.
    pub(super) fn begin(&mut self, context: &Context<'_>, request: Search, page_size: Option<u32>) {
        // Rules and memberships may have changed since the last page.
        self.matches.identity = context.identity.clone();
        let limits = context.identity.search_limits(&context.setup.config.limits);
        let mut max_time = limits.time;
        if request.time_limit_seconds > 0 {
            max_time = max_time.min(Duration::from_secs(request.time_limit_seconds.into()));
        }
        (self.id, self.deadline) = (context.id, Instant::now().checked_add(max_time));
        if page_size.is_some() || self.sorter.is_some() {
            self.decoded_bytes = self.decoded_bytes.max(decoded_bytes(&request, &self.shape, context.request_bytes));
        }
        match page_size {
            Some(size) => {
                self.page_left = limits.size.min(size as usize);
                self.entries_left = self.entries_left.min(limits.total);
                self.paged_request = Some(Box::new(request));
            }
            None => self.entries_left = self.entries_left.min(limits.size),
        }
    }

    pub fn id(&self) -> MessageId {
        self.id
    }

    pub fn request_bytes(&self) -> usize {
        self.request_bytes
    }

    pub(super) fn identity(&self) -> &Identity {
        &self.matches.identity
    }

    /// Charges what it holds to the budget.
    pub(super) fn charge(&mut self) -> Result<()> {
        self.lease.cover(self.matches.size_bytes() + self.decoded_bytes)
    }

    pub(super) fn slice(&mut self, snapshot: &Snapshot<'_>, out: &mut Vec<u8>) -> Result<Progress> {
        let (mut pace, schema) = (Pace::begin(out), snapshot.schema());
        if self.deadline.is_some_and(|deadline| pace.started >= deadline) {
            let text = "the search ran out of time; narrow it, page it, or raise its limit or `limits.search_time`";
            return Err(Failure::new(ResultCode::TIME_LIMIT_EXCEEDED, text));
        }
        let (mut rejected, is_heavy) = (0, self.terms + self.shape.terms() > MANY_TERMS);
        let flow = self.matches.visit(snapshot, |found| {
            match (found, &mut self.sorter) {
                (Found::Nothing, _) => rejected += 1,
                (Found::Reference(_, urls), _) => response::search_reference(out, self.id, &urls, |_| {}),
                (Found::Entry(entry, view), Some(sorter)) => sorter.collect(schema, entry, &view)?,
                (Found::Entry(..), None) if self.entries_left == 0 => {
                    let text = match self.paged_request {
                        Some(_) => {
                            "too many entries match; narrow the search, or raise its limit or `limits.search_total`"
                        }
                        None => "more entries match than the size limit allows; narrow the search, or page it",
                    };
                    let failure = Failure::new(ResultCode::SIZE_LIMIT_EXCEEDED, text);
                    return Err(self.result_controls.drain(..).fold(failure, Failure::with));
                }
                (Found::Entry(entry, view), None) => {
                    let attributes = |selection: &_, out: &mut _| entry.write_attributes(selection, &view, out);
                    self.shape.write(schema, out, self.id, entry.dn_parts(), attributes, |_| {})?;
                    self.entries_left -= 1;
                    self.page_left -= 1;
                }
            }
            let pause =
                self.page_left == 0 || pace.is_spent(out) || is_heavy && pace.started.elapsed() >= HEAVY_SLICE_TIME;
            Ok(if pause { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        if rejected > 0 {
            self.effort.add(pace.started.elapsed(), rejected, &self.matches.filter, snapshot.settings());
        }
        Ok(match (flow, &mut self.sorter) {
            (ControlFlow::Continue(()), Some(sorter)) => {
                sorter.is_complete = true;
                Progress::Paused
            }
            (ControlFlow::Continue(()), None) => Progress::Ended { more: false },
            _ if self.page_left == 0 => Progress::Ended { more: self.matches.may_have_more() },
            _ => Progress::Paused,
        })
    }

    /// Apart from [`Running::slice`], so that no snapshot is open during a long sort.
    pub(super) fn sort_if_due(&mut self) -> Result<()> {
        if let Some(sorter) = self.sorter.take_if(|sorter| sorter.is_complete) {
            self.matches.reorder(sorter.finish(&mut self.result_controls)?);
            self.charge()?;
        }
        Ok(())
    }
}

pub(super) fn decoded_bytes(request: &Search, shape: &Shape, request_bytes: usize) -> usize {
    (request.filter_terms + request.attributes.len() + shape.terms()) * TERM_BYTES + COPIES * request_bytes
}
