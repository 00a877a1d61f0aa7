//! What one line of the audit log says. Whatever comes from a client is bounded, and passes the test for secrets here.

use schema::Schema;
use serde::Serialize;

use crate::order::Order;
use crate::protocol::sasl::Plain;
use crate::protocol::{Attribute, Authentication, Bind, ChangeKind, Operation, oid};

const MAX_TEXT_BYTES: usize = 1024;
const MAX_CHANGES: usize = 256;
const MAX_FAILED_CHANGES: usize = 16;
/// In one line, over all its changes.
const MAX_VALUES: usize = 1024;

#[derive(Default, Serialize)]
pub(super) struct Event {
    pub time: String,
    pub client: String,
    pub by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acting_as: Option<String>,
    pub operation: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dn: Option<String>,
    #[serde(flatten)]
    pub details: Option<Details>,
    pub result: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub csn: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Details {
    Changes { changes: Vec<Change>, change_count: usize },
    Rename { new_rdn: Option<String>, new_superior: Option<String>, delete_old_rdn: bool },
    Sasl { mechanism: String, user: Option<String> },
    Order { entry: String },
}

#[derive(Serialize)]
pub(super) struct Change {
    kind: &'static str,
    attribute: String,
    value_count: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
}

impl Event {
    /// `None` for an operation that is neither a write nor a bind.
    pub fn of(schema: &Schema, operation: &Operation) -> Option<Self> {
        let name = |text: &[u8]| shown_dn(schema, text);
        let (operation, dn, details) = match operation {
            Operation::Add(add) => {
                ("add", name(&add.dn), Some(changes(schema, add.attributes.iter().map(|it| (ChangeKind::Add, it)))))
            }
            Operation::Modify(modify) => {
                let all = modify.changes.iter().map(|change| (change.kind, &change.attribute));
                ("modify", name(&modify.dn), Some(changes(schema, all)))
            }
            Operation::Delete { dn } => ("delete", name(dn), None),
            Operation::ModifyDn(it) => {
                let (new_rdn, new_superior) = (name(&it.new_rdn), it.new_superior.as_deref().and_then(name));
                let details = Details::Rename { new_rdn, new_superior, delete_old_rdn: it.delete_old_rdn };
                ("rename", name(&it.dn), Some(details))
            }
            Operation::Extended(it) if it.oid == oid::PASSWORD_MODIFY => ("password", None, None),
            Operation::Bind(bind) => ("bind", name(&bind.dn), sasl(bind)),
            _ => return None,
        };
        Some(Self { operation, dn, details, ..Self::default() })
    }

    pub fn of_order(order: &Order) -> Self {
        let (operation, entry) = match order {
            Order::Dismiss(uuid) | Order::Merge(uuid) | Order::Rename { uuid, .. } => ("resolve", uuid.to_string()),
            Order::Undelete { entry, .. } => ("undelete", excerpt(entry)),
            Order::Purge { entry, .. } => ("purge", excerpt(entry)),
        };
        Self { operation, details: Some(Details::Order { entry }), ..Self::default() }
    }

    /// For a write that failed: anyone can send those, and must not fill the disk with them any faster than need be.
    pub fn drop_values(&mut self) {
        if let Some(Details::Changes { changes, .. }) = &mut self.details {
            changes.truncate(MAX_FAILED_CHANGES);
            changes.iter_mut().for_each(|change| change.values.clear());
        }
    }
}

fn changes<'a>(schema: &Schema, all: impl ExactSizeIterator<Item = (ChangeKind, &'a Attribute)>) -> Details {
    let (change_count, mut room) = (all.len(), MAX_VALUES);
    let change = |(kind, given): (ChangeKind, &Attribute)| {
        let kind = match kind {
            ChangeKind::Add => "add",
            ChangeKind::Delete => "delete",
            ChangeKind::Replace => "replace",
            ChangeKind::Increment => "increment",
        };
        let shown = if is_open(schema, &given.description) { room } else { 0 };
        let texts = given.values.iter().take(shown).filter_map(|value| str::from_utf8(value).ok());
        let values: Vec<_> = texts.map(excerpt).collect();
        room -= values.len();
        Change { kind, attribute: excerpt(&given.description), value_count: given.values.len(), values }
    };
    Details::Changes { changes: all.take(MAX_CHANGES).map(change).collect(), change_count }
}

fn sasl(bind: &Bind) -> Option<Details> {
    let Authentication::Sasl { mechanism, credentials } = &bind.authentication else { return None };
    let plain = credentials.as_deref().filter(|_| mechanism == "PLAIN").and_then(|it| Plain::decode(it).ok());
    Some(Details::Sasl { mechanism: excerpt(mechanism), user: plain.map(|plain| excerpt(plain.user)) })
}

/// By the schema's name, since a secret can also be written as an OID. An unknown name may be a misspelled secret.
fn is_open(schema: &Schema, description: &str) -> bool {
    schema.description(description.as_bytes()).is_ok_and(|known| !known.kind.secret)
}

/// What is not a DN may be a password that was typed into the wrong field.
pub(super) fn shown_dn(schema: &Schema, text: &[u8]) -> Option<String> {
    let dn = schema.parse_dn(text).ok()?;
    let mut parts = (0..dn.depth()).flat_map(|level| dn.avas(level));
    parts.all(|(name, _)| is_open(schema, &name)).then(|| excerpt(dn.text()))
}

fn excerpt(text: &str) -> String {
    let (start, rest) = text.split_at(text.floor_char_boundary(MAX_TEXT_BYTES));
    [start, if rest.is_empty() { "" } else { "..." }].concat()
}
