//! The one rule by which facts combine.

use std::collections::btree_map::Entry;

use super::{Fact, Record};

impl Record {
    /// Takes in `other`'s facts, and drops those that are overwritten or void.
    ///
    /// `self` may leave out value facts of a large attribute, provided that `other` neither names nor voids them.
    pub fn merge(&mut self, mut other: Self) {
        // A client's creation beats an import's, and then the oldest stands. This comes first, so that the facts of an
        // import that lost cannot overwrite those of the one that won.
        let creations = [self.head.created.clone(), other.head.created.take()];
        let created =
            creations.into_iter().flatten().min_by(|a, b| (a.csn.is_import(), a).cmp(&(b.csn.is_import(), b)));
        let baseline = created.as_ref().map(|fact| fact.csn);
        for side in [&mut *self, &mut other] {
            side.retain(|csn| !csn.is_import() || Some(csn) == baseline);
        }

        let (head, theirs) = (&mut self.head, other.head);
        head.created = created;
        raise(&mut head.touched, theirs.touched);
        raise(&mut head.rdn, theirs.rdn);
        raise(&mut head.parent, theirs.parent);
        raise(&mut head.claim, theirs.claim);
        raise(&mut head.life, theirs.life);
        raise(&mut head.settled, theirs.settled);
        // By what it voids, not by when it was written: a void fact must stay void.
        let purges = [head.purged.take(), theirs.purged];
        head.purged = purges.into_iter().flatten().max_by_key(|fact| (fact.value, fact.csn));

        for (name, theirs) in other.attributes {
            match self.attributes.entry(name) {
                Entry::Vacant(slot) => drop(slot.insert(theirs)),
                Entry::Occupied(slot) => {
                    let attribute = slot.into_mut();
                    attribute.cleared = attribute.cleared.max(theirs.cleared);
                    attribute.values.merge(theirs.values);
                }
            }
        }
        let purged = self.head.purged.as_ref().map(|fact| fact.value);
        self.attributes.retain(|_, attribute| {
            let oldest = attribute.cleared.max(purged);
            oldest.is_none() || attribute.retain(|csn| Some(csn) >= oldest)
        });
    }
}

fn raise<T: Ord>(ours: &mut Option<Fact<T>>, theirs: Option<Fact<T>>) {
    if theirs > *ours {
        *ours = theirs;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use proptest::{collection, option};

    use crate::*;

    fn merged(records: &[&Record]) -> Record {
        let mut sum = Record::default();
        records.iter().for_each(|&record| sum.merge(record.clone()));
        sum
    }

    /// Few distinct stamps, so that ties are common.
    fn written() -> BoxedStrategy<Csn> {
        (0..4u64, 1..3u16).prop_map(|(time, server)| Csn::new(time, 0, ServerId(server))).boxed()
    }

    fn fact<S: Strategy>(csn: &BoxedStrategy<Csn>, value: S) -> impl Strategy<Value = Option<Fact<S::Value>>> + use<S> {
        option::of((csn.clone(), value).prop_map(|(csn, value)| Fact { csn, value }))
    }

    fn text() -> impl Strategy<Value = Bytes> {
        (0..3u8).prop_map(|byte| Bytes::from(&[b'a' + byte][..]))
    }

    fn author() -> impl Strategy<Value = Author> {
        text().prop_map(|dn| Author { dn, unix_seconds: 0 })
    }

    fn attribute(csn: &BoxedStrategy<Csn>) -> impl Strategy<Value = Attribute> + use<> {
        let literal = || text().prop_map(|form| ValueKey::literal(&form, Csn::ZERO));
        let key = prop_oneof![
            text().prop_map(|form| ValueKey::plain(&form)),
            (0..2u128).prop_map(|target| ValueKey::link(Uuid::from_u128(target))),
            literal(),
            literal().prop_map(|key| key.binding()),
        ];
        let values = collection::vec((key, csn.clone(), option::of(text())), 0..5);
        (option::weighted(0.3, csn.clone()), values).prop_map(|(cleared, values)| Attribute {
            cleared,
            values: values.into_iter().map(|(key, csn, value)| (key, Fact { csn, value })).collect(),
        })
    }

    fn facts(csn: BoxedStrategy<Csn>) -> impl Strategy<Value = Record> {
        let rdn = text().prop_map(|text| Rdn { key: text.clone(), text, values: vec![] });
        let parent = prop_oneof![Just(Parent::Suffix), Just(Parent::Entry(Uuid::max()))];
        let deleted = author().prop_map(|by| Life::Deleted { seen: Cookie::default(), by });
        let head = (
            (fact(&written(), author()), fact(&csn, author()), fact(&csn, rdn), fact(&csn, parent)),
            (fact(&csn, Just(())), fact(&csn, prop_oneof![Just(Life::Undeleted), deleted])),
            (fact(&written(), written()), fact(&csn, written().prop_map(|csn| Cookie::from(vec![csn])))),
        );
        let attributes = collection::btree_map(text().prop_map(|name| Name::new(&name)), attribute(&csn), 0..3);
        (head, attributes).prop_map(
            |(((created, touched, rdn, parent), (claim, life), (purged, settled)), attributes)| Record {
                head: Head { created, touched, rdn, parent, claim, life, purged, settled },
                attributes,
            },
        )
    }

    /// Writes alone, or writes on top of an import, whose facts always travel with their creation.
    fn record() -> impl Strategy<Value = Record> {
        let imported = (0..3u64).prop_flat_map(|hash| {
            let stamp = Csn::import(7, hash);
            facts(prop_oneof![Just(stamp), written()].boxed()).prop_map(move |mut record| {
                record.head.created = Fact::some(stamp, Author::default());
                record
            })
        });
        prop_oneof![facts(written()), imported].prop_map(|record| merged(&[&record]))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn merge_is_commutative(a in record(), b in record()) {
            prop_assert_eq!(merged(&[&a, &b]), merged(&[&b, &a]));
        }

        #[test]
        fn merge_is_associative(a in record(), b in record(), c in record()) {
            prop_assert_eq!(merged(&[&merged(&[&a, &b]), &c]), merged(&[&a, &merged(&[&b, &c])]));
        }

        #[test]
        fn merge_is_idempotent(a in record(), b in record()) {
            prop_assert_eq!(merged(&[&a, &a]), a.clone());
            prop_assert_eq!(merged(&[&a, &b, &a, &b]), merged(&[&a, &b]));
        }

        #[test]
        fn digests_differ_just_when_records_do(a in record(), b in record()) {
            let sum = merged(&[&a, &b]);
            prop_assert_eq!(Digest::of(Uuid::max(), &a) == Digest::of(Uuid::max(), &sum), a == sum);
        }
    }
}
