//! Fixed seeds.

use std::ops::Range;

use dirmesh_tests::simulator::{Figures, Story, Topology, report, shrink};

fn assert_passes(story: &Story) -> Figures {
    story.play().unwrap_or_else(|_| panic!("seed {} fails. Shrunk: {}", story.seed, report(&shrink(story))))
}

fn assert_all_pass(seeds: Range<u64>) {
    let mut sum = Figures::default();
    seeds.for_each(|seed| sum += assert_passes(&Story::from_seed(seed)));
    let reached = [sum.conflicts, sum.repairs, sum.replayed, sum.lost_disks];
    assert!(sum.writes > sum.refusals && !reached.contains(&0), "the stories have become too tame: {sum:?}");
}

#[test]
fn the_first_1500_seeds_keep_every_promise() {
    assert_all_pass(0..1_500);
}

#[test]
fn the_next_1500_seeds_keep_every_promise() {
    assert_all_pass(1_500..3_000);
}

#[test]
fn large_clusters_keep_every_promise() {
    let sizes = [(100, Topology::Chain), (100, Topology::Ring), (100, Topology::Star), (24, Topology::Mesh)];
    for (seed, (nodes, topology)) in (0..).zip(sizes) {
        assert_passes(&Story { nodes, topology, thorough: false, ..Story::from_seed(seed) });
    }
}

#[test]
fn a_seed_plays_the_same_way_every_time() {
    for seed in 0..30 {
        assert_eq!(Story::from_seed(seed).play(), Story::from_seed(seed).play());
    }
}
