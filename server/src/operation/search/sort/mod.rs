//! Server-side sort (RFC 2891).
//!
//! Each match leaves its id and one string that orders as its keys do. The entries are read again as they are sent.

mod key;
mod window;

use std::ops::ControlFlow;
use std::sync::Arc;

use schema::Schema;
use storage::{Derived, Entry, Readable};

use self::key::Key;
use self::window::Window;
use super::pace::aside;
use crate::access::View;
use crate::operation::budget::Lease;
use crate::operation::{Context, Failure, Result};
use crate::protocol::controls::sort_response;
use crate::protocol::{Control, ResultCode};

const MAX_KEYS: usize = 8;
/// More rows than this are sorted while another thread serves the other connections.
const MANY_ROWS: usize = 10_000;

pub(super) struct Sorter {
    keys: Vec<Key>,
    window: Option<Window>,
    rows: Vec<Row>,
    strings: Vec<u8>,
    /// Room for a value's form, and for the least one so far.
    forms: [Vec<u8>; 2],
    pub is_complete: bool,
    lease: Lease,
    _admission: Arc<()>,
}

/// The budget keeps offsets within 32 bits.
struct Row {
    /// The string's first bytes, which settle most comparisons without a look at the rest.
    prefix: u128,
    start: u32,
    end: u32,
    id: u32,
}

impl Sorter {
    /// The sorter, if the search is to be sorted, and the control for its result.
    pub fn new(
        context: &mut Context<'_>,
        admit: impl FnOnce() -> Result<Arc<()>>,
    ) -> Result<(Option<Box<Self>>, Option<Control>)> {
        let (schema, view) = (&*context.setup.store.schema, context.controls.vlv.take());
        let Some((wanted, critical)) = context.controls.sort.take() else {
            return view.map_or(Ok((None, None)), |_| Err(Window::needs_sort()));
        };
        if wanted.len() > MAX_KEYS && (critical || view.is_some()) {
            return Err(Failure::unwilling(format_args!("a sort takes at most {MAX_KEYS} keys; use fewer")));
        }
        let keys = wanted.iter().enumerate().map(|(at, key)| {
            let made = if at < MAX_KEYS { Key::new(schema, key) } else { Err(ResultCode::UNWILLING_TO_PERFORM) };
            made.map_err(|code| (code, &key.attribute))
        });
        let keys = match keys.collect::<std::result::Result<Vec<_>, _>>() {
            Ok(keys) => keys,
            Err((code, attribute)) if critical || view.is_some() => {
                let text = format_args!("cannot sort by `{attribute:.64}`; name a known attribute, and a rule to fit");
                let failure = Failure::new(ResultCode::UNAVAILABLE_CRITICAL_EXTENSION, text);
                return Err(failure.with(sort_response(code, Some(attribute))));
            }
            Err((code, attribute)) => return Ok((None, Some(sort_response(code, Some(attribute))))),
        };
        let window = view.zip(keys.first()).map(|(view, key)| Window::new(schema, view, key)).transpose()?;
        let ((rows, strings, forms), lease) = (Default::default(), context.account.lease());
        let sorter = Self { keys, window, rows, strings, forms, is_complete: false, lease, _admission: admit()? };
        Ok((Some(Box::new(sorter)), Some(sort_response(ResultCode::SUCCESS, None))))
    }

    pub fn collect(&mut self, schema: &Schema, entry: &Entry<'_>, view: &View<'_>) -> Result<()> {
        let (start, [form, least]) = (self.strings.len(), &mut self.forms);
        for key in &self.keys {
            let mut has_value = false;
            let mut consider = |value: &[u8]| {
                form.clear();
                if key.rule.normalize(schema, value, form).is_ok() && (!has_value || form < least) {
                    has_value = true;
                    std::mem::swap(form, least);
                }
                ControlFlow::Continue(())
            };
            // The order must not give away what the client may not read.
            let _ = match Derived::of(&key.attribute.kind) {
                Some(derived) if view.allows(derived.name().as_bytes()) => {
                    entry.visit_readable(derived, view, &mut consider)
                }
                _ => entry.visit_stored(|stored| key.attribute.selects(stored) && view.allows(stored), &mut consider),
            }?;
            key.encode(has_value.then_some(least), &mut self.strings);
        }
        self.lease.cover(self.strings.len() + (self.rows.len() + 1) * size_of::<Row>())?;
        let (string, mut prefix) = (&self.strings[start..], [0; 16]);
        prefix.iter_mut().zip(string).for_each(|(to, from)| *to = *from);
        let (prefix, end) = (u128::from_be_bytes(prefix), self.strings.len() as u32);
        self.rows.push(Row { prefix, start: start as u32, end, id: entry.id() });
        Ok(())
    }

    /// The ids to send, in order. A list view adds its control to `controls`.
    pub fn finish(self, controls: &mut Vec<Control>) -> Result<Vec<u32>> {
        let Self { mut rows, strings, window, .. } = self;
        let string = |row: &Row| &strings[row.start as usize..row.end as usize];
        aside(rows.len() > MANY_ROWS, || {
            rows.sort_unstable_by(|a, b| {
                a.prefix.cmp(&b.prefix).then_with(|| string(a).cmp(string(b))).then(a.id.cmp(&b.id))
            });
        });
        let mut range = 0..rows.len();
        if let Some(window) = window {
            let control;
            (range, control) = window.place(rows.len(), |target| rows.partition_point(|row| string(row) < target))?;
            controls.push(control);
        }
        Ok(rows[range].iter().map(|row| row.id).collect())
    }
}
