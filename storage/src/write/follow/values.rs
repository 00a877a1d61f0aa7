//! What has changed in an entry's values since its last copy.
//!
//! A last copy holds hashes of the values and none of their text, so it is small, and a purge has nothing to erase there.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use replication::{Attribute, Author, Bytes, Csn, Fact, KeyKind, Name, Record, Uuid, ValueKey, bounded};
use schema::parse_time;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Attributes;
use crate::record::row::Stored;
use crate::{Derived, Result, Transaction};

pub(super) type Marks = BTreeMap<Name, Vec<Mark>>;

/// The spelling of every membership, which is shown as its entry's DN however it was written.
const MEMBERSHIP: [u8; 8] = [0; 8];

/// Stands for one value.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub(super) struct Mark {
    form: [u8; 8],
    spelling: [u8; 8],
    /// The entry that a membership names. It is the same member whatever that entry's DN becomes.
    target: Option<Uuid>,
}

/// An entry as the provider has it now.
pub(super) struct Content {
    pub(super) creator: Author,
    pub(super) modifier: Author,
    attributes: BTreeMap<Name, Sent>,
}

#[derive(Default)]
struct Sent {
    /// A new value replaces any that a client gave, so that the entry never has two.
    is_exclusive: bool,
    /// Its changes move the entry's `modifyTimestamp`, which those of OpenLDAP's ppolicy and refint overlays do not.
    is_dated: bool,
    values: Vec<Value>,
}

struct Value {
    mark: Mark,
    is_membership: bool,
    form: Bytes,
    text: Bytes,
}

pub(super) struct Difference(Vec<(Name, Change)>);

#[derive(Default)]
struct Change {
    replaces: bool,
    removed: Vec<ValueKey>,
    added: Vec<Value>,
}

impl Transaction<'_> {
    /// What the schema cannot read is kept as it was written, with its bytes as its key.
    pub(super) fn read_content(&self, attributes: Attributes, last: Option<&Marks>) -> Result<Content> {
        let now = Author { dn: Bytes::default(), unix_seconds: self.now_unix_seconds() };
        let mut content = Content { creator: now.clone(), modifier: now, attributes: BTreeMap::new() };
        let (mut form, mut modified) = (Vec::new(), None);
        for (written, texts) in attributes {
            let description = self.schema().description(&written).ok();
            let Some(name) = description.as_ref().map(|it| Name::new(it.text().as_bytes())).or(written.try_into().ok())
            else {
                continue;
            };
            let kind = description.as_ref().map(|description| &description.kind);
            if let Some(derived) = kind.and_then(|kind| Derived::of(kind)) {
                let text = texts.into_iter().next().unwrap_or_default();
                match (derived, parse_time(&text)) {
                    (Derived::CreatorsName, _) => content.creator.dn = text,
                    (Derived::ModifiersName, _) => content.modifier.dn = text,
                    (Derived::CreateTimestamp, Some(time)) => content.creator.unix_seconds = time,
                    (Derived::ModifyTimestamp, time) => modified = time,
                    _ => {}
                }
                continue;
            }
            let is_link = self.settings().is_link(&name);
            let sent = content.attributes.entry(name).or_default();
            sent.is_exclusive = kind.is_some_and(|kind| kind.single_value || kind.name == "userPassword");
            sent.is_dated = !is_link && kind.is_none_or(|kind| !kind.operational);
            for text in texts {
                form.clear();
                let is_read = kind.is_some_and(|kind| self.schema().normalize(kind, &text, &mut form).is_ok());
                let (form, is_membership) = (Bytes::from(if is_read { &form[..] } else { &text }), is_link && is_read);
                let target = if is_membership { self.member_in_copy(&form)? } else { None };
                let spelling = if is_membership { MEMBERSHIP } else { hash(&text) };
                let mark = Mark { form: hash(&bounded(&form)), spelling, target };
                sent.values.push(Value { mark, is_membership, form, text });
            }
        }
        content.modifier.unix_seconds = modified.unwrap_or(content.creator.unix_seconds);
        for (name, marks) in last.into_iter().flatten().filter(|(name, _)| self.settings().is_link(name)) {
            content.attributes.get_mut(name).map_or(Ok(()), |sent| self.keep_targets(sent, marks))?;
        }
        Ok(content)
    }

    /// OpenLDAP's refint overlay mends a group some time after a member's rename, and tells no consumer. Until then the
    /// old DN still means that member. It never makes a new one.
    fn keep_targets(&self, sent: &mut Sent, last: &[Mark]) -> Result<()> {
        let last = Lookup::of(last.iter());
        for value in sent.values.iter_mut().filter(|value| value.is_membership && value.mark.target.is_none()) {
            value.mark.target = match last.forms.get(&value.mark.form) {
                Some(mark) => mark.target,
                None => self.former_member(&value.form)?.filter(|target| last.targets.contains(target)),
            };
        }
        Ok(())
    }
}

impl Sent {
    /// Whether a client replaced the attribute after the provider's last change to the entry. A replace that was
    /// written for the provider can be as late, but leaves the values of the last copy.
    fn is_overtaken(&self, changed_unix_seconds: i64, last: &[Mark], held: &Attribute) -> bool {
        let is_later = |csn: Csn| (csn.unix_micros() / 1_000_000).cast_signed() > changed_unix_seconds;
        let differs = || {
            let forms: HashSet<_> = held.values.present().filter_map(|(key, _)| form_of(key)).collect();
            forms != last.iter().map(|mark| mark.form).collect()
        };
        self.is_dated && held.cleared.is_some_and(is_later) && differs()
    }

    /// `held` is the attribute as this node has it. A value that passes `is_settled` is not written.
    fn since(self, last: &[Mark], held: &Attribute, is_settled: impl Fn(&Value) -> bool) -> Change {
        let (before, after) = (Lookup::of(last.iter()), Lookup::of(self.values.iter().map(|value| &value.mark)));
        let lost = Lookup::of(last.iter().filter(|mark| match mark.target {
            Some(target) => !after.targets.contains(&target),
            None => after.forms.get(&mark.form).is_none_or(|now| now.spelling != mark.spelling),
        }));
        let (mut removed, mut relinked) = (Vec::new(), HashSet::default());
        for (key, _) in held.values.present() {
            let (target, form) = (held.target(key), form_of(key));
            // A member whose entry has come, but under another DN here than at the provider, is still only text.
            let is_text = target.is_none() && matches!(key.kind(), KeyKind::Literal(_));
            let linkable = form.filter(|form| is_text && after.forms.get(form).is_some_and(|now| now.target.is_some()));
            relinked.extend(linkable);
            if linkable.is_some()
                || target.is_some_and(|target| lost.targets.contains(&target))
                || form.is_some_and(|form| lost.forms.contains_key(&form))
            {
                removed.push(key.clone());
            }
        }
        let is_new =
            |value: &Value| relinked.contains(&value.mark.form) || !before.has(&value.mark) && !is_settled(value);
        if self.is_exclusive && self.values.iter().any(is_new) {
            return Change { replaces: true, removed: Vec::new(), added: self.values };
        }
        Change { replaces: false, removed, added: self.values.into_iter().filter(is_new).collect() }
    }
}

struct Lookup {
    forms: HashMap<[u8; 8], Mark>,
    targets: HashSet<Uuid>,
}

impl Lookup {
    fn of<'a>(marks: impl Iterator<Item = &'a Mark> + Clone) -> Self {
        let forms = marks.clone().map(|mark| (mark.form, *mark)).collect();
        Self { forms, targets: marks.filter_map(|mark| mark.target).collect() }
    }

    /// A member that was listed before its entry came is no new member once it has.
    fn has(&self, mark: &Mark) -> bool {
        let is_same = |old: &Mark| old.target.is_none() && old.spelling == mark.spelling;
        mark.target.is_some_and(|target| self.targets.contains(&target))
            || self.forms.get(&mark.form).is_some_and(is_same)
    }
}

impl Content {
    pub(super) fn marks(&self) -> Marks {
        let marks = |sent: &Sent| sent.values.iter().map(|value| value.mark).collect();
        self.attributes.iter().map(|(name, sent)| (name.clone(), marks(sent))).collect()
    }

    /// The facts of a new record.
    pub(super) fn into_facts(self, csn: Csn) -> BTreeMap<Name, Attribute> {
        let all = |(name, sent): (Name, Sent)| (name, Change { added: sent.values, ..Change::default() });
        Difference(self.attributes.into_iter().map(all).collect()).into_facts(csn)
    }

    /// With no last copy, the facts that the record was created with stand for one, and what clients have written since
    /// is left as it is.
    pub(super) fn since(mut self, last: Option<&Marks>, stored: &Stored) -> Difference {
        let (record, changed) = (&stored.record, self.modifier.unix_seconds);
        let created = record.head.created.as_ref().map_or(Csn::ZERO, |fact| fact.csn);
        let baseline = if last.is_none() { marks_at(record, created) } else { Marks::new() };
        let (marks, nothing) = (last.unwrap_or(&baseline), Attribute::default());
        marks.keys().for_each(|name| _ = self.attributes.entry(name.clone()).or_default());
        let change = |(name, sent): (Name, Sent)| {
            let held = record.attributes.get(&name).unwrap_or(&nothing);
            let is_written_here = |value: &Value| {
                // The member may have been a literal then, even if it resolves now.
                let keys = [value.key(created), ValueKey::literal(&value.form, created)];
                held.cleared.is_some() || keys.iter().filter_map(|key| held.values.get(key)).any(|it| it.csn != created)
            };
            let before = marks.get(&name).map_or(&[][..], Vec::as_slice);
            if stored.modified_unix_seconds > changed && sent.is_overtaken(changed, before, held) {
                return (name, Change::default());
            }
            let change = sent.since(before, held, |value| last.is_none() && is_written_here(value));
            (name, change)
        };
        Difference(self.attributes.into_iter().map(change).collect())
    }
}

impl Difference {
    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(|(_, change)| change.is_empty())
    }

    pub(super) fn into_facts(self, csn: Csn) -> BTreeMap<Name, Attribute> {
        let facts = |(name, change): (Name, Change)| {
            let removed = change.removed.into_iter().map(|key| (key, Fact { csn, value: None }));
            let added = change.added.into_iter().map(|value| {
                let key = value.key(csn);
                (
                    key,
                    Fact { csn, value: Some(if value.mark.target.is_some() { Bytes::default() } else { value.text }) },
                )
            });
            (name, Attribute { cleared: change.replaces.then_some(csn), values: removed.chain(added).collect() })
        };
        self.0.into_iter().filter(|(_, change)| !change.is_empty()).map(facts).collect()
    }
}

impl Change {
    fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }
}

impl Value {
    fn key(&self, csn: Csn) -> ValueKey {
        match self.mark.target {
            Some(target) => ValueKey::link(target),
            None if self.is_membership => ValueKey::literal(&self.form, csn),
            None => ValueKey::plain(&self.form),
        }
    }
}

/// The record's values that still have this CSN.
fn marks_at(record: &Record, csn: Csn) -> Marks {
    let marks = |attribute: &Attribute| {
        let kept = attribute.values.iter().filter(|(_, fact)| fact.csn == csn);
        let kept = kept.filter(|(key, _)| !matches!(key.kind(), KeyKind::Binding(_)));
        let mark = |(key, fact): (&ValueKey, &Fact<Option<Bytes>>)| {
            let text = fact.value.as_ref()?;
            let spelling = if matches!(key.kind(), KeyKind::Plain(_)) { hash(text) } else { MEMBERSHIP };
            Some(Mark { form: form_of(key).unwrap_or_default(), spelling, target: attribute.target(key) })
        };
        kept.filter_map(mark).collect()
    };
    record.attributes.iter().map(|(name, attribute)| (name.clone(), marks(attribute))).collect()
}

fn form_of(key: &ValueKey) -> Option<[u8; 8]> {
    match key.kind() {
        KeyKind::Plain(form) | KeyKind::Literal(form) => Some(hash(form)),
        KeyKind::Link(_) | KeyKind::Binding(_) => None,
    }
}

fn hash(bytes: &[u8]) -> [u8; 8] {
    xxh3_64(bytes).to_le_bytes()
}
