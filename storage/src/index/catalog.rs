//! The list of indexes, and the background work that builds new ones and erases retired ones.

use std::sync::Arc;

use schema::AttributeType;
use serde::{Deserialize, Serialize};

use crate::keys::{self, Id};
use crate::layer::{Reader, Table};
use crate::record::row::Row;
use crate::{Error, IndexKind, Result, Settings, Transaction};

const KEY: &[u8] = b"indexes";
/// Rows per step of background work, few enough that clients' writes hardly wait.
const STEP_ROWS: usize = 256;

/// The settings, with the indexes that the store has for them.
pub(crate) struct Catalog {
    pub(crate) settings: Settings,
    indexed: Vec<Indexed>,
    pub(crate) has_work: bool,
}

/// The indexes of one attribute type.
pub(crate) struct Indexed {
    pub(crate) kind: Arc<AttributeType>,
    slots: [Option<Slot>; 3],
}

#[derive(Clone, Copy)]
struct Slot {
    number: u16,
    whole: bool,
}

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
struct Registry {
    indexes: Vec<Registered>,
    /// Numbers whose terms have yet to be erased.
    retired: Vec<u16>,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
struct Registered {
    /// Starts each of its keys.
    number: u16,
    attribute: String,
    kind: IndexKind,
    /// The matching rule that made its terms.
    rule: String,
    /// While it is being built, the next record to add. Writes keep it up all the while.
    unbuilt_from: Option<Id>,
}

impl Registry {
    fn read(rows: &Reader<'_>) -> Result<Self> {
        rows.get(Table::Meta, KEY)?.map_or(Ok(Self::default()), |bytes| crate::decode(&bytes, "the list of indexes"))
    }
}

impl Registered {
    fn serves(&self, attribute: &AttributeType, kind: IndexKind) -> bool {
        self.kind == kind
            && self.attribute.eq_ignore_ascii_case(&attribute.name)
            && self.rule == rule_name(attribute, kind)
    }
}

fn rule_name(attribute: &AttributeType, kind: IndexKind) -> &'static str {
    let rule = if kind == IndexKind::Substring { attribute.substrings } else { attribute.equality };
    rule.map_or("", |rule| rule.name())
}

impl Catalog {
    pub(crate) fn read(rows: &Reader<'_>, settings: Settings) -> Result<Self> {
        let (registry, mut indexed) = (Registry::read(rows)?, Vec::<Indexed>::new());
        for index in &registry.indexes {
            let kind = settings.schema.attribute(index.attribute.as_bytes());
            let Some(kind) = kind.filter(|kind| index.serves(kind, index.kind)) else { continue };
            let at = indexed.iter().position(|other| other.kind.name == kind.name).unwrap_or_else(|| {
                indexed.push(Indexed { kind: kind.clone(), slots: [None; 3] });
                indexed.len() - 1
            });
            indexed[at].slots[index.kind as usize] =
                Some(Slot { number: index.number, whole: index.unbuilt_from.is_none() });
        }
        let has_work =
            !registry.retired.is_empty() || registry.indexes.iter().any(|index| index.unbuilt_from.is_some());
        Ok(Self { settings, indexed, has_work })
    }

    pub(crate) fn indexed(&self, attribute: &[u8]) -> Option<&Indexed> {
        self.indexed.iter().find(|indexed| indexed.kind.name.as_bytes().eq_ignore_ascii_case(attribute))
    }

    /// The starts of the keys of all indexes that searches may use.
    pub(crate) fn whole_numbers(&self) -> Vec<[u8; 2]> {
        let slots = self.indexed.iter().flat_map(|indexed| indexed.slots).flatten();
        slots.filter(|slot| slot.whole).map(|slot| slot.number.to_be_bytes()).collect()
    }

    pub(crate) fn all_indexed(&self) -> &[Indexed] {
        &self.indexed
    }
}

impl Indexed {
    /// The start of the keys of an index that writes must keep up.
    pub(crate) fn kept(&self, kind: IndexKind) -> Option<[u8; 2]> {
        self.slots[kind as usize].map(|slot| slot.number.to_be_bytes())
    }

    /// The same for one that searches may use.
    pub(crate) fn whole(&self, kind: IndexKind) -> Option<[u8; 2]> {
        self.slots[kind as usize].filter(|slot| slot.whole).map(|slot| slot.number.to_be_bytes())
    }

    /// Whether different values can have the same term.
    pub(crate) fn has_shared_terms(&self) -> bool {
        self.kept(IndexKind::Substring).is_some() || self.kept(IndexKind::Presence).is_some()
    }
}

impl Transaction<'_> {
    /// Makes the list of indexes that of `settings`.
    pub(crate) fn register_indexes(&self, settings: &Settings) -> Result<()> {
        let old = Registry::read(&self.rows)?;
        let (kept, dropped): (Vec<_>, Vec<_>) = old
            .indexes
            .iter()
            .cloned()
            .partition(|index| settings.indexes.iter().any(|(attribute, kind)| index.serves(attribute, *kind)));
        let retired = old.retired.iter().copied().chain(dropped.iter().map(|index| index.number)).collect();
        let mut new = Registry { indexes: kept, retired };
        let unbuilt_from = (self.totals.borrow().ids_used > 0).then_some(0);
        for &(ref attribute, kind) in &settings.indexes {
            if !new.indexes.iter().any(|index| index.serves(attribute, kind)) {
                let taken = |number: &u16| {
                    new.retired.contains(number) || new.indexes.iter().any(|index| index.number == *number)
                };
                let number =
                    (0..u16::MAX).find(|number| !taken(number)).ok_or(Error::Damaged("the list of indexes"))?;
                let (attribute, rule) = (attribute.name.clone(), rule_name(attribute, kind).into());
                new.indexes.push(Registered { number, attribute, kind, rule, unbuilt_from });
            }
        }
        if new != old {
            self.out.put(Table::Meta, KEY, &crate::encode(&new));
        }
        Ok(())
    }

    /// One step of the background work.
    pub(crate) fn build_indexes(&self) -> Result<()> {
        let mut registry = Registry::read(&self.rows)?;
        if let Some(from) = registry.indexes.iter().filter_map(|index| index.unbuilt_from).min() {
            let mut building: Vec<_> =
                registry.indexes.iter_mut().filter(|index| index.unbuilt_from.is_some()).collect();
            let numbers: Vec<_> = building.iter().map(|index| index.number.to_be_bytes()).collect();
            let mut rows = self.rows.rows(Table::Records, &[], &from.to_be_bytes())?;
            for row in rows.by_ref().take(STEP_ROWS) {
                let (id, row) = row.and_then(|(key, row)| Ok((keys::id_at(&key, 0)?, Row::new(row)?)))?;
                self.catalog.visit_terms(id, &self.load_whole(id, &row)?, |term| {
                    if numbers.iter().any(|number| term.starts_with(number)) {
                        self.out.mark(Table::Index, term, id, true);
                    }
                });
            }
            let next = rows.next().transpose()?.map(|(key, _)| keys::id_at(&key, 0)).transpose()?;
            building.iter_mut().for_each(|index| index.unbuilt_from = next);
        } else if let Some(number) = registry.retired.last() {
            let mut erased = 0;
            for set in self.rows.sets(Table::Index, &number.to_be_bytes(), &[])? {
                let (term, set) = set?;
                if erased < 16 * STEP_ROWS && !set.load()?.is_empty() {
                    self.out.delete(Table::Index, &term);
                    erased += 1;
                } else if erased >= 16 * STEP_ROWS {
                    break;
                }
            }
            if erased == 0 {
                registry.retired.pop();
            }
        }
        self.out.put(Table::Meta, KEY, &crate::encode(&registry));
        Ok(())
    }
}
