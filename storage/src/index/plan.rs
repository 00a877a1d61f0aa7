//! Finds a set of records that includes every match of a filter, starting from its most selective term.

use std::rc::Rc;

use replication::{Bytes, Name, Uuid, bounded, ordered_part};
use roaring::RoaringBitmap;
use schema::{AttributeType, Filter, Item, Pattern, Rule, Test};

use super::catalog::Indexed;
use super::terms::{GRAM_BYTES, MIN_GRAM_BYTES, gram_term, segment};
use crate::layer::{Set, Table};
use crate::{Derived, IndexKind, Result, Snapshot};

/// Testing this many entries is cheaper than another look at an index.
const FEW: u64 = 4;
/// A range of up to this many terms is read at once, and so has an exact size.
const SHORT_RANGE: usize = 64;
/// Testing an entry costs about as much as reading this many terms of a range, or ids of a set.
const TERMS_PER_TEST: u64 = 8;
const IDS_PER_TEST: u64 = 256;

enum Plan<'r> {
    Set(Set<'r>),
    Known(Rc<RoaringBitmap>),
    /// A long range of terms, whose size is not known.
    Range(Range),
    /// With its size, which would otherwise be worked out again at each level of nesting.
    Union(Vec<Plan<'r>>, Option<u64>),
    Intersection(Vec<Plan<'r>>, Option<u64>),
}

struct Range {
    prefix: Bytes,
    from: Bytes,
    /// The last term, as far as terms are in order.
    through: Option<Bytes>,
}

impl Snapshot<'_> {
    /// `None` if no index narrows the filter down.
    pub(crate) fn candidates(&self, filter: &Filter) -> Result<Option<RoaringBitmap>> {
        let (Some(plan), mut ids) = (self.plan(filter)?, RoaringBitmap::new()) else { return Ok(None) };
        Ok(self.add_plan(&plan, &mut ids, u64::MAX)?.then_some(ids))
    }

    /// False only if no entry has this class or a subclass of it. It reads no entry.
    pub fn may_have_class(&self, name: &str) -> Result<bool> {
        let index = self.catalog.indexed(b"objectClass").and_then(|indexed| indexed.whole(IndexKind::Equality));
        let Some(number) = index else { return Ok(true) };
        for class in self.schema().class(name.as_bytes()).iter().flat_map(|class| &class.family) {
            if self.is_occupied(Table::Index, Bytes::concat(&[&number, &bounded(class.as_bytes())]))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn plan(&self, filter: &Filter) -> Result<Option<Plan<'_>>> {
        match filter {
            Filter::Undefined => Ok(Some(Plan::union(Vec::new()))),
            Filter::Not(_) => Ok(None),
            Filter::Item(item) => self.plan_item(item),
            Filter::Or(parts) => {
                Ok(parts.iter().map(|part| self.plan(part)).collect::<Result<Option<_>>>()?.map(Plan::union))
            }
            Filter::And(parts) => {
                // Equality is the most likely to settle it, and a class the least.
                let turn = |part: &Filter| match part {
                    Filter::Item(Item { test: Test::Equal { .. }, .. }) => 0,
                    Filter::Item(Item { test: Test::Class { .. } | Test::Present, .. }) => 2,
                    _ => 1,
                };
                Plan::intersection(
                    (0..3)
                        .flat_map(|now| parts.iter().filter(move |part| turn(part) == now))
                        .map(|part| self.plan(part)),
                )
            }
        }
    }

    fn plan_item(&self, item: &Item) -> Result<Option<Plan<'_>>> {
        let Some(kind) = item.attribute.as_ref().map(|attribute| &attribute.kind).filter(|_| !item.dn_attributes)
        else {
            return Ok(None);
        };
        let known = |ids: RoaringBitmap| Ok(Some(Plan::Known(Rc::new(ids))));
        match (Derived::of(kind), &item.test) {
            (Some(Derived::EntryUuid), Test::Equal { value, rule }) if is_own(kind, *rule) => {
                known(Uuid::from_slice(value).map_or(Ok(None), |uuid| self.id_of(uuid))?.into_iter().collect())
            }
            (Some(Derived::EntryDn), Test::Equal { value, rule }) if is_own(kind, *rule) => {
                known(self.descend(value)?.unwrap_or_default().into_iter().collect())
            }
            (Some(Derived::MemberOf), Test::Equal { value, rule }) if is_own(kind, *rule) => {
                Ok(Some(Plan::Known(self.members_of(value, None)?)))
            }
            (_, Test::OneOf { items, .. }) => {
                Ok(items.iter().map(|item| self.plan_item(item)).collect::<Result<Option<_>>>()?.map(Plan::union))
            }
            (_, Test::InChain { value }) => Ok(Some(Plan::Known(self.in_chain(kind, value, None)?))),
            (None, test)
            | (
                Some(Derived::CreateTimestamp | Derived::ModifyTimestamp),
                test @ (Test::Equal { .. } | Test::AtLeast { .. } | Test::AtMost { .. }),
            ) => {
                let plans = kind.family.iter().map(|name| self.plan_type(name.as_bytes(), test));
                Ok(plans.collect::<Result<Option<_>>>()?.map(Plan::union))
            }
            _ => Ok(None),
        }
    }

    /// For one attribute type, without its subtypes.
    fn plan_type(&self, name: &[u8], test: &Test) -> Result<Option<Plan<'_>>> {
        let Some(indexed) = self.catalog.indexed(name) else { return Ok(None) };
        let set = |number: [u8; 2], form: &[u8]| {
            self.rows.set(Table::Index, &Bytes::concat(&[&number, &bounded(form)])).map(Plan::Set)
        };
        let equality =
            indexed.whole(IndexKind::Equality).filter(|_| test.rule().is_some_and(|rule| is_own(&indexed.kind, rule)));
        let range = |number: [u8; 2], from: &[u8], through: Option<&[u8]>| {
            let term = |form| Bytes::concat(&[&number, ordered_part(form)]);
            self.plan_range(Range { prefix: number[..].into(), from: term(from), through: through.map(term) })
        };
        Ok(Some(match (test, equality) {
            (Test::Equal { value, .. }, Some(number)) if indexed.kind.is_dn() => {
                Plan::union(vec![set(number, value)?, Plan::Known(self.groups_showing(&Name::new(name), value)?)])
            }
            // Memberships are in none of these indexes.
            _ if indexed.kind.is_dn() => return Ok(None),
            (Test::Equal { value, .. }, Some(number)) => set(number, value)?,
            (Test::Class { family }, Some(number)) => {
                Plan::union(family.iter().map(|class| set(number, class.as_bytes())).collect::<Result<_>>()?)
            }
            (Test::AtLeast { value, .. }, Some(number)) => range(number, value, None)?,
            (Test::AtMost { value, .. } | Test::Less { value, .. }, Some(number)) => range(number, &[], Some(value))?,
            (Test::Substrings { rule, pattern }, _) => {
                let start = equality.filter(|_| !pattern.prefix().is_empty()).map(|number| {
                    let prefix = Bytes::concat(&[&number, ordered_part(pattern.prefix())]);
                    self.plan_range(Range { from: prefix.clone(), prefix, through: None })
                });
                let start = start.transpose()?;
                if start.as_ref().is_some_and(|start| start.size().is_some()) && pattern.fragments().count() == 1 {
                    return Ok(start);
                }
                return Plan::intersection(
                    [Ok(start)].into_iter().chain(std::iter::once_with(|| self.plan_grams(indexed, *rule, pattern))),
                );
            }
            (Test::Present, _) => return indexed.whole(IndexKind::Presence).map(|number| set(number, &[])).transpose(),
            _ => return Ok(None),
        }))
    }

    fn plan_grams(&self, indexed: &Indexed, rule: Rule, pattern: &Pattern) -> Result<Option<Plan<'_>>> {
        let usable = indexed.kind.substrings.is_some_and(|own| own.same_form(rule));
        let Some(number) = indexed.whole(IndexKind::Substring).filter(|_| usable) else { return Ok(None) };
        let longest = pattern.fragments().map(<[u8]>::len).max().unwrap_or(0).min(GRAM_BYTES);
        // Grams that cover each fragment say nearly as much as all of them, and eight say enough.
        let covering = |fragment: &'_ [u8]| -> Vec<Bytes> {
            let starts = (0..fragment.len()).step_by(longest).map(|at| at.min(fragment.len() - longest));
            starts.map(|at| fragment[at..][..longest].into()).collect()
        };
        let grams: Vec<Bytes> = pattern
            .fragments()
            .filter(|fragment| fragment.len() >= longest.max(MIN_GRAM_BYTES))
            .flat_map(covering)
            .take(8)
            .collect();
        let segments = (0..=segment(self.totals()?.next_id())).map(|segment| {
            Plan::intersection(grams.iter().map(|gram| {
                let term = gram_term(number, segment, gram);
                match gram.len() {
                    GRAM_BYTES => self.rows.set(Table::Index, &term).map(Plan::Set).map(Some),
                    _ => self.plan_range(Range { from: term.clone(), prefix: term, through: None }).map(Some),
                }
            }))
        });
        Ok(segments.collect::<Result<Option<_>>>()?.map(Plan::union))
    }

    fn plan_range(&self, range: Range) -> Result<Plan<'_>> {
        let sets =
            self.range_sets(&range)?.take(SHORT_RANGE + 1).map(|set| set.map(Plan::Set)).collect::<Result<Vec<_>>>()?;
        Ok(if sets.len() > SHORT_RANGE { Plan::Range(range) } else { Plan::union(sets) })
    }

    fn range_sets(&self, range: &Range) -> Result<impl Iterator<Item = Result<Set<'_>>> + use<'_>> {
        let through = range.through.clone();
        let within = move |term: &[u8]| {
            through.as_deref().is_none_or(|last| term[..2 + ordered_part(&term[2..]).len()] <= *last)
        };
        let sets = self.rows.sets(Table::Index, &range.prefix, &range.from)?;
        Ok(sets.take_while(move |set| set.as_ref().map_or(true, |(term, _)| within(term))).map(|set| Ok(set?.1)))
    }

    /// Adds the plan's records to `ids`. Gives up, and returns false, rather than read more than `max_terms` of a range.
    fn add_plan(&self, plan: &Plan<'_>, ids: &mut RoaringBitmap, max_terms: u64) -> Result<bool> {
        match plan {
            Plan::Set(set) => set.add_to(ids)?,
            Plan::Known(known) => *ids |= &**known,
            Plan::Range(range) => {
                // Terms come in no order of id, and a bitmap is much quicker to build from ids in order.
                let mut loose = Vec::new();
                for (count, set) in (0..).zip(self.range_sets(range)?) {
                    match set? {
                        _ if count >= max_terms => return Ok(false),
                        set if set.estimate() <= IDS_PER_TEST => loose.extend(set.load_few()?),
                        set => set.add_to(ids)?,
                    }
                }
                loose.sort_unstable();
                *ids |= RoaringBitmap::from_iter(loose);
            }
            Plan::Union(parts, _) => {
                for part in parts {
                    if !self.add_plan(part, ids, max_terms)? {
                        return Ok(false);
                    }
                }
            }
            Plan::Intersection(parts, _) => {
                let mut best: Option<RoaringBitmap> = None;
                for part in parts {
                    let tests = best.as_ref().map(RoaringBitmap::len);
                    if tests
                        .is_some_and(|tests| tests <= 1 || part.size().is_some_and(|size| size > tests * IDS_PER_TEST))
                    {
                        continue;
                    }
                    let mut next = RoaringBitmap::new();
                    if self.add_plan(part, &mut next, tests.map_or(max_terms, |tests| tests * TERMS_PER_TEST))? {
                        best = Some(match best {
                            Some(best) => best & next,
                            None => next,
                        });
                    }
                }
                let Some(best) = best else { return Ok(false) };
                *ids |= best;
            }
        }
        Ok(true)
    }
}

impl<'r> Plan<'r> {
    fn union(mut parts: Vec<Self>) -> Self {
        let size = parts.iter().map(Self::size).sum();
        if parts.len() == 1 { parts.remove(0) } else { Self::Union(parts, size) }
    }

    /// Stops planning at the first part that leaves only a few records.
    fn intersection(parts: impl Iterator<Item = Result<Option<Self>>>) -> Result<Option<Self>> {
        let mut plans = Vec::new();
        for plan in parts.filter_map(Result::transpose) {
            match plan? {
                plan if plan.size().is_some_and(|size| size <= FEW) => return Ok(Some(plan)),
                plan => plans.push(plan),
            }
        }
        plans.sort_by_key(|plan| plan.size().unwrap_or(u64::MAX));
        let size = plans.first().and_then(Self::size);
        Ok(if plans.len() <= 1 { plans.pop() } else { Some(Self::Intersection(plans, size)) })
    }

    /// No less than the number of its records, if that is known.
    fn size(&self) -> Option<u64> {
        match self {
            Self::Set(set) => Some(set.estimate()),
            Self::Known(ids) => Some(ids.len()),
            Self::Range(_) => None,
            Self::Union(_, size) | Self::Intersection(_, size) => *size,
        }
    }
}

/// Whether the rule normalizes values as the attribute's keys and terms are normalized.
pub(crate) fn is_own(kind: &AttributeType, rule: Rule) -> bool {
    kind.equality.is_some_and(|own| own.same_form(rule))
}
