//! Search. It runs in slices, each on a snapshot of its own, and most searches end within the first.

mod advice;
mod matches;
mod pace;
mod pages;
mod running;
mod shape;
mod sort;
mod sync;

use std::sync::Arc;

use schema::Dn;

use self::matches::Matches;
pub use self::pace::SLICE_BYTES;
use self::pages::Pages;
use self::running::Progress;
pub use self::running::Running;
use self::shape::Shape;
use self::sort::Sorter;
pub use self::sync::Feed;
use super::discovery::{self, Described};
use super::{Client, Context, Failure, Result, Started, filter};
use crate::protocol::controls::Paged;
use crate::protocol::{Outcome, ResponseKind, ResultCode, Scope, Search, response};

const MAX_SORTS: usize = 8;

/// The searches that one connection has open.
#[derive(Default)]
pub(super) struct Searches {
    pages: Pages,
    /// Each sort under way holds a clone, so that they can be counted.
    sorts: Option<Arc<()>>,
    /// The same for sync searches.
    feeds: Option<Arc<()>>,
}

impl Client {
    pub(super) fn search(&mut self, mut context: Context<'_>, request: Search, out: &mut Vec<u8>) -> Result<Started> {
        let base = context.setup.store.schema.parse_dn(&request.base)?;
        if let Some(entry) = discovery::entry_at(self, context.setup, &base) {
            return describe(context, &request, &base, &entry, out).map(|()| Started::Done);
        }
        context.identity.may_read()?;
        if let Some(asked) = context.controls.sync.take() {
            return self.sync(context, request, base, asked);
        }
        let paged = context.controls.paged.take();
        if paged.is_some() && context.controls.vlv.is_some() {
            return Err(Failure::unwilling("a search cannot be both paged and a list view; send one of the controls"));
        }

        let parked = match &paged {
            Some(Paged { cookie, .. }) if !cookie.is_empty() => {
                Some(self.searches.pages.take(cookie, &request, &context.identity)?)
            }
            _ => None,
        };
        if paged.as_ref().is_some_and(|paged| paged.size == 0) {
            finish_empty(&context, true, out);
            return Ok(Started::Done);
        }
        let mut running = {
            let snapshot = self.node.store.snapshot()?;
            let mut running = match parked {
                Some(running) => running,
                None => {
                    let (sorter, sort_result) = Sorter::new(&mut context, || self.searches.admit_sort())?;
                    let matches = Matches::new(&snapshot, &context.identity, &context.controls, &request, base, None)?;
                    Running::new(&mut context, &request, matches, sorter, sort_result)
                }
            };
            running.begin(&context, request, paged.map(|paged| paged.size));
            if let Progress::Ended { more } = running.slice(&snapshot, out)? {
                return self.searches.end(running, more, out).map(|()| Started::Done);
            }
            running
        };
        running.sort_if_due()?;
        Ok(Started::Search(Box::new(running)))
    }

    /// Runs one more slice, and gives the search back unless that was its last.
    pub fn resume(&mut self, mut running: Box<Running>, out: &mut Vec<u8>) -> Option<Box<Running>> {
        let id = running.id();
        let progress = self.node.store.snapshot().map_err(Failure::from).and_then(|view| running.slice(&view, out));
        let ended = match progress {
            Ok(Progress::Paused) => match running.sort_if_due() {
                Ok(()) => return Some(running),
                Err(failure) => Err(failure),
            },
            Ok(Progress::Ended { more }) => self.searches.end(*running, more, out),
            Err(failure) => Err(failure),
        };
        if let Err(failure) = ended {
            failure.write(out, id, ResponseKind::Search);
        }
        None
    }
}

impl Searches {
    fn admit_sort(&mut self) -> Result<Arc<()>> {
        let sorts = self.sorts.get_or_insert_default();
        let text = "this connection has too many sorts under way; wait for one to finish";
        if Arc::strong_count(sorts) > MAX_SORTS { Err(Failure::new(ResultCode::BUSY, text)) } else { Ok(sorts.clone()) }
    }

    /// Sends the result, and keeps the search if it has more pages.
    fn end(&mut self, running: Running, more: bool, out: &mut Vec<u8>) -> Result<()> {
        let (id, mut controls) = (running.id(), running.result_controls.clone());
        if running.paged_request.is_some() {
            let cookie = if more { self.pages.park(running)? } else { Vec::new() };
            controls.push(Paged { size: 0, cookie }.to_control());
        }
        response::result(out, id, ResponseKind::Search, &Outcome { controls: &controls, ..Outcome::SUCCESS });
        Ok(())
    }
}

fn describe(mut context: Context<'_>, request: &Search, base: &Dn, entry: &Described, out: &mut Vec<u8>) -> Result<()> {
    let schema = &*context.setup.store.schema;
    if base.is_root() && request.scope != Scope::Base {
        let text = format_args!("only the root DSE is at the empty DN; search under {}", context.setup.store.suffix);
        return Err(Failure::new(ResultCode::NO_SUCH_OBJECT, text));
    }
    if context.controls.sync.is_some() {
        let text = format_args!("this entry cannot be synchronized; search under {}", context.setup.store.suffix);
        return Err(Failure::unwilling(text));
    }
    entry.check_assertion(schema, &context.controls)?;
    if matches!(request.scope, Scope::Base | Scope::Subtree)
        && entry.matches(schema, &filter::resolve(schema, &request.filter))
    {
        let shape = Shape::new(schema, request, context.controls.matched_values.take());
        let attributes = |selection: &_, out: &mut _| {
            entry.write_attributes(schema, selection, out);
            Ok(())
        };
        shape.write(schema, out, context.id, [entry.dn.as_bytes(), &[]], attributes, |_| {})?;
    }
    finish_empty(&context, context.controls.paged.is_some(), out);
    Ok(())
}

/// Ends a search that has nothing more to send.
fn finish_empty(context: &Context<'_>, is_paged: bool, out: &mut Vec<u8>) {
    let last_page = is_paged.then(|| Paged { size: 0, cookie: Vec::new() }.to_control());
    let outcome = Outcome { controls: last_page.as_slice(), ..Outcome::SUCCESS };
    response::result(out, context.id, ResponseKind::Search, &outcome);
}
