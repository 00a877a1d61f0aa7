//! What counts as a repair.

use replication::Cookie;
use replication::link::{Batch, Source};

use crate::mesh::*;
use crate::random::seeds;

fn repairs(node: &Node) -> u64 {
    node.store.snapshot().unwrap().totals().unwrap().repairs
}

/// Leaves `slow` with a cookie that covers Ada's first title, and with neither title. `stale` has only the first.
fn overwrite_on_the_way([origin, overwriter, stale, slow]: [&Node; 4]) {
    origin.replace(ADA, "title", &["first"]);
    stale.pull(origin);
    origin.replace(BOB, "description", &[&"fills a batch ".repeat(30)]);
    overwriter.pull(origin);
    overwriter.replace(ADA, "title", &["second"]);
    origin.pull(overwriter);
    slow.pull_some(origin, 1);
    assert_eq!(slow.values(ADA, "title"), NONE);
}

/// Moves the cookie past all that `provider` has, as a faulty link would.
fn pass_over(consumer: &Node, provider: &Node) {
    let checkpoint = provider.store.snapshot().unwrap().summary().unwrap().cookie;
    let batch = Batch::Refresh { changes: Vec::new(), checkpoint, awaited: Cookie::default() };
    consumer.write(|txn| txn.receive(batch)).unwrap();
}

#[test]
fn a_fact_fetched_ahead_of_its_overwrite_is_no_repair_even_behind_a_relay() {
    let [oslo, lima, rome, kiev, bern] = mesh();
    overwrite_on_the_way([&oslo, &lima, &rome, &kiev]);
    bern.pull(&kiev);
    for node in [&bern, &kiev] {
        node.fetch(&rome, rome.uuid(ADA));
        assert_eq!(node.values(ADA, "title"), ["first"]);
        node.assert_sound();
        node.pull(&oslo);
        assert_eq!((node.values(ADA, "title"), repairs(node)), (vec!["second".into()], 0));
    }
}

#[test]
fn a_lost_fact_counts_at_once_if_nothing_is_awaited() {
    let [oslo, lima] = mesh();
    oslo.add(EVE, &[]);
    pass_over(&lima, &oslo);
    lima.fetch(&oslo, oslo.uuid(EVE));
    assert_eq!(repairs(&lima), 1);
}

#[test]
fn a_lost_fact_counts_once_the_awaited_writes_have_left_it_standing() {
    let [oslo, lima, rome, kiev] = mesh();
    oslo.add(EVE, &[]);
    pass_over(&kiev, &oslo);
    overwrite_on_the_way([&oslo, &lima, &rome, &kiev]);
    [ADA, EVE].into_iter().for_each(|name| kiev.fetch(&rome, rome.uuid(name)));
    assert_eq!(repairs(&kiev), 0);
    kiev.pull(&oslo);
    assert_eq!(repairs(&kiev), 1);
}

#[test]
fn no_mix_of_overwrites_broken_refreshes_and_comparisons_counts_as_a_repair() {
    let mut fetched_though_covered = 0;
    for seed in seeds(0..40) {
        let (nodes, mut rng) = (mesh::<5>(), fastrand::Rng::with_seed(seed));
        for step in 0..150 {
            let [node, other] = [(); 2].map(|()| &nodes[rng.usize(..nodes.len())]);
            let name = [ADA, BOB][rng.usize(..2)];
            match rng.u8(..8) {
                // Long enough to fill a connection's first batch.
                0..2 => node.replace(name, "title", &[&format!("{step:0>200}")]),
                2..6 => drop(node.pull_some(other, rng.usize(1..3))),
                _ => {
                    let (uuid, cookie) = (node.uuid(name), node.store.snapshot().unwrap().summary().unwrap().cookie);
                    let before = node.record(uuid).csns().max();
                    node.fetch(other, uuid);
                    let after = node.record(uuid).csns().max();
                    fetched_though_covered += u32::from(after > before && after.is_some_and(|csn| cookie.covers(csn)));
                }
            }
        }
        heal(&nodes.each_ref());
        assert_eq!(nodes.each_ref().map(repairs), [0; 5], "seed {seed}");
    }
    assert!(fetched_though_covered > 0, "no comparison was ahead of a write");
}
