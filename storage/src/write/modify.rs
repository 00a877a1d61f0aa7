//! Modify: the steps are played against what the entry shows, and only their net effect becomes facts.

use std::collections::{BTreeMap, BTreeSet};

use replication::{Bytes, Csn, Fact, Head, KeyKind, Name, RdnValue, Record, ValueKey, bounded};
use schema::{Description, Dn, Rule};

use super::value::{check_writable, keyed, normalize};
use super::{Modification, Operation, Options};
use crate::keys::Id;
use crate::record::Before;
use crate::record::row::Stored;
use crate::{Entry, Error, Refusal, Result, Transaction};

pub(super) const GLUE: &str =
    "this is glue, which only keeps the name of a deleted entry that has children; add an entry at its DN";

impl Transaction<'_> {
    pub fn modify(&self, dn: &Dn, modifications: Vec<Modification>, options: Options<'_>) -> Result<()> {
        let entry = self.find(dn)?;
        if entry.is_glue() {
            return Err(Refusal::Unwilling(GLUE).into());
        }
        let named = modifications.iter().map(|change| change.attribute.description.text().as_bytes());
        let before = Before::of(entry.id, &entry.row, &Head::default(), named)?;
        let mut edit = Edit::new(self, entry.id, &before.stored, self.issue_csn());
        let mut reclassed = false;
        for Modification { operation, attribute } in modifications {
            let (description, values) = (&attribute.description, attribute.values);
            check_writable(description, options.relax)?;
            reclassed |= description.kind.is_object_class() && !options.relax;
            match operation {
                Operation::Add => edit.add(description, values, options.permissive)?,
                Operation::Delete if values.is_empty() && !options.permissive && !edit.has_values(description)? => {
                    return Err(Refusal::NoSuchAttribute(description.text().into()).into());
                }
                Operation::Delete if values.is_empty() => edit.clear(description),
                Operation::Delete => {
                    values.iter().try_for_each(|value| edit.remove(description, value, options.permissive))?
                }
                Operation::Replace => {
                    edit.clear(description);
                    edit.add(description, values, options.permissive)?;
                }
                Operation::Increment => edit.increment(&entry, description, &values)?,
            }
        }
        if let Some(lost) = edit.rdn_values().iter().find(|value| !edit.keeps(value)) {
            return Err(Refusal::RdnValue(String::from_utf8_lossy(&lost.name).into()).into());
        }
        let change = Record { head: self.touched(edit.csn, options), attributes: edit.finish()? };
        self.apply_checked(&entry.row, before, change)?;
        if reclassed { self.check_same_structure(entry.id, &entry.row) } else { Ok(()) }
    }
}

/// Changes to one record's attributes, on top of what it shows.
pub(crate) struct Edit<'t> {
    txn: &'t Transaction<'t>,
    id: Id,
    stored: &'t Stored,
    pub(crate) csn: Csn,
    attributes: BTreeMap<Name, Edited>,
    form: Vec<u8>,
}

#[derive(Default)]
struct Edited {
    /// Two concurrent writes must leave one value, not one each.
    exclusive: bool,
    cleared: bool,
    /// The forms of the shown values that are removed, and the stored values that were shown as those.
    removed: BTreeSet<Bytes>,
    removed_keys: Vec<ValueKey>,
    added: BTreeMap<Bytes, (ValueKey, Bytes)>,
}

impl<'t> Edit<'t> {
    pub(crate) fn new(txn: &'t Transaction<'t>, id: Id, stored: &'t Stored, csn: Csn) -> Self {
        Self { txn, id, stored, csn, attributes: BTreeMap::new(), form: Vec::new() }
    }

    fn edited(&mut self, description: &Description) -> &mut Edited {
        let exclusive = description.kind.single_value || description.kind.name == "userPassword";
        self.attributes.entry(name_of(description)).or_insert_with(|| Edited { exclusive, ..Edited::default() })
    }

    pub(crate) fn clear(&mut self, description: &Description) {
        let edited = self.edited(description);
        *edited = Edited { exclusive: edited.exclusive, cleared: true, ..Edited::default() };
    }

    pub(crate) fn add(&mut self, description: &Description, values: Vec<Bytes>, permissive: bool) -> Result<()> {
        for value in values {
            normalize(self.txn.settings(), description, &value, &mut self.form)?;
            let form = bounded(&self.form);
            if !self.edited(description).added.contains_key(&form) && self.kept_keys(description, &form)?.is_empty() {
                self.write(description, value)?;
            } else if !permissive {
                return Err(Refusal::ValueExists(description.text().into()).into());
            }
        }
        Ok(())
    }

    /// Adds the value whether or not it is there, so that it outranks any concurrent removal.
    pub(crate) fn write_again(&mut self, description: &Description, value: Bytes) -> Result<()> {
        normalize(self.txn.settings(), description, &value, &mut self.form)?;
        self.write(description, value)
    }

    /// For the value whose form is in `self.form`.
    fn write(&mut self, description: &Description, value: Bytes) -> Result<()> {
        let resolve = |key: &[u8]| self.txn.resolve_member(key);
        let link = self.txn.settings().is_link(description.text().as_bytes()).then_some(&resolve as _);
        let (form, keyed) = (bounded(&self.form), keyed(link, &self.form, value, self.csn)?);
        self.edited(description).added.insert(form, keyed);
        Ok(())
    }

    pub(crate) fn remove(&mut self, description: &Description, value: &[u8], permissive: bool) -> Result<()> {
        // A value that a merge let in, such as a class that this node does not know, must be removable too.
        self.form.clear();
        if self.txn.schema().normalize(&description.kind, value, &mut self.form).is_err() {
            normalize(self.txn.settings(), description, value, &mut self.form)?;
        }
        let form = bounded(&self.form);
        let keys = self.kept_keys(description, &form)?;
        let edited = self.edited(description);
        if edited.added.remove(&form).is_none() && keys.is_empty() && !permissive {
            return Err(Refusal::NoSuchValue(description.text().into()).into());
        }
        if !keys.is_empty() {
            edited.removed.insert(form);
            edited.removed_keys.extend(keys);
        }
        Ok(())
    }

    /// Never turns into a replace, so it voids no value that this node has not seen.
    pub(super) fn retract(&mut self, description: &Description, value: &[u8]) -> Result<()> {
        self.edited(description).exclusive = false;
        self.remove(description, value, true)
    }

    fn increment(&mut self, entry: &Entry<'_>, description: &Description, by: &[Bytes]) -> Result<()> {
        let refusal = || Error::from(Refusal::NotIncrementable(description.text().into()));
        let number = |value: &[u8]| str::from_utf8(value).ok()?.parse::<i128>().ok();
        let ([step], Some(Rule::Integer)) = (by, description.kind.equality) else { return Err(refusal()) };
        normalize(self.txn.settings(), description, step, &mut self.form)?;
        let mut values: Vec<Bytes> = self.edited(description).added.values().map(|(_, value)| value.clone()).collect();
        let mut shown = Vec::new();
        let _ =
            entry.visit_stored(|stored| stored.eq_ignore_ascii_case(description.text().as_bytes()), &mut |value| {
                shown.push(Bytes::from(value));
                std::ops::ControlFlow::Continue(())
            })?;
        for value in shown {
            normalize(self.txn.settings(), description, &value, &mut self.form)?;
            if !self.kept_keys(description, &bounded(&self.form))?.is_empty() {
                values.push(value);
            }
        }
        if values.is_empty() {
            return Err(Refusal::NoSuchAttribute(description.text().into()).into());
        }
        let sum = |value: &Bytes| Some(number(value)?.checked_add(number(step)?)?.to_string().as_str().into());
        let sums = values.iter().map(sum).collect::<Option<_>>().ok_or_else(refusal)?;
        self.clear(description);
        self.add(description, sums, false)
    }

    pub(crate) fn has_values(&mut self, description: &Description) -> Result<bool> {
        Ok(!self.edited(description).added.is_empty() || self.keeps_any(&name_of(description))?)
    }

    pub(crate) fn rdn_values(&self) -> &'t [RdnValue] {
        self.stored.record.head.rdn.as_ref().map_or(&[], |rdn| &rdn.value.values)
    }

    fn keeps(&self, value: &RdnValue) -> bool {
        let (Some(edited), KeyKind::Plain(form)) = (self.attributes.get(&value.name), value.key.kind()) else {
            return true;
        };
        edited.added.contains_key(form) || !edited.cleared && !edited.removed.contains(form)
    }

    /// The stored values that are shown as the value whose form is in `self.form`, unless this edit has removed them.
    fn kept_keys(&self, description: &Description, form: &Bytes) -> Result<Vec<ValueKey>> {
        let name = name_of(description);
        if self.attributes.get(&name).is_some_and(|edited| edited.cleared || edited.removed.contains(form)) {
            return Ok(Vec::new());
        }
        let (plain, large) = (ValueKey::plain(&self.form), self.stored.is_large(&name));
        let fact = match large {
            true => self.txn.value_row(self.id, &name, &plain)?.map(|(_, fact)| fact),
            false => {
                self.stored.record.attributes.get(&name).and_then(|attribute| attribute.values.get(&plain)).cloned()
            }
        };
        let in_rdn = self.rdn_values().iter().any(|value| value.name == name && value.key == plain);
        let mut keys = Vec::from_iter((in_rdn || fact.is_some_and(|fact| fact.value.is_some())).then_some(plain));
        if large && description.kind.is_dn() {
            let mut rows = Vec::new();
            self.txn.literal_rows(self.id, &name, form, &mut rows)?;
            let literals = replication::Attribute { cleared: None, values: rows.into() };
            let unbound = |key: &&ValueKey| matches!(key.kind(), KeyKind::Literal(_)) && literals.target(key).is_none();
            keys.extend(literals.values.present().map(|(key, _)| key).filter(unbound).cloned());
            if let Some(target) = self.txn.resolve_member(&self.form)? {
                keys.extend(self.txn.keys_following(self.id, &name, target)?);
            }
        }
        Ok(keys)
    }

    /// Whether any value that the entry shows is left.
    fn keeps_any(&self, name: &Name) -> Result<bool> {
        let Some(edited) = self.attributes.get(name).filter(|edited| !edited.cleared) else { return Ok(false) };
        let shown = match self.stored.large.iter().find(|large| large.name == *name) {
            Some(large) => self.txn.count_shown(self.id, large, edited.removed.len() + 1)?,
            None => {
                let attribute = self.stored.record.attributes.get(name).cloned().unwrap_or_default();
                attribute.values.present().count()
                    + crate::record::row::from_rdn(&self.stored.record.head, name, &attribute).count()
            }
        };
        Ok(shown > edited.removed.len())
    }

    /// One fact per key.
    pub(crate) fn finish(self) -> Result<BTreeMap<Name, replication::Attribute>> {
        let mut facts = BTreeMap::new();
        for (name, edited) in &self.attributes {
            let changes = !edited.added.is_empty() || !edited.removed.is_empty();
            let replaces = edited.cleared || changes && edited.exclusive && !self.keeps_any(name)?;
            let removed = edited.removed_keys.iter().filter(|_| !replaces).map(|key| (key, None));
            let added = edited.added.values().map(|(key, value)| (key, Some(value.clone())));
            // Between two facts with one key and CSN the greater stands, and that is the one that adds.
            let values =
                removed.chain(added).map(|(key, value)| (key.clone(), Fact { csn: self.csn, value })).collect();
            if replaces || changes {
                facts.insert(name.clone(), replication::Attribute { cleared: replaces.then_some(self.csn), values });
            }
        }
        Ok(facts)
    }
}

fn name_of(description: &Description) -> Name {
    Name::new(description.text().as_bytes())
}
