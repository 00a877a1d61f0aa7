//! An index changes how fast a search is, and never what it finds.

use dirmesh_storage::{IndexKind, Scope, Settings};

use crate::mesh::*;
use crate::random::{History, seeds};

const ATTRIBUTES: [&str; 6] = ["cn", "sn", "uid", "ou", "description", "displayName"];

fn with_every_index() -> Settings {
    let mut settings = settings(1);
    for name in ATTRIBUTES {
        let kinds = [IndexKind::Equality, IndexKind::Substring, IndexKind::Presence];
        settings.indexes.extend(kinds.map(|kind| (SCHEMA.attribute(name.as_bytes()).unwrap().clone(), kind)));
    }
    settings
}

fn filter(history: &mut History, shown: &[String], depth: u8) -> String {
    let attribute = if history.rng.u8(..8) == 0 { "name" } else { history.pick(&ATTRIBUTES) };
    let word = if history.rng.bool() { history.word() } else { history.pick(&["ada", "a", "staff", "someone"]) };
    let (start, end) = word.split_at(history.rng.usize(..word.len()));
    let (name, seconds) = (full(&history.pick(shown)), history.rng.u8(..60));
    match history.rng.u8(..if depth == 0 { 11 } else { 18 }) {
        0..=1 => format!("({attribute}={word})"),
        2 => format!("({attribute}=*)"),
        3 => format!("({attribute}={start}*{end})"),
        4 => format!("({attribute}=*{end}*)"),
        5 => format!("({attribute}={start}*)"),
        6 => format!("(objectClass={})", history.pick(&["person", "top", "glue", "groupOfNames", "*"])),
        7 => format!("({}={name})", history.pick(&["member", "memberOf", "entryDN"])),
        8 => format!("({}=*)", history.pick(&["member", "memberOf"])),
        9 => format!("(modifyTimestamp>=202701150801{seconds:02}Z)"),
        10 => format!("(createTimestamp<=202701150800{seconds:02}Z)"),
        11 => format!("(!{})", filter(history, shown, depth - 1)),
        choice => {
            let [left, right] = [(); 2].map(|()| filter(history, shown, depth - 1));
            format!("({}{left}{right})", if choice < 15 { '&' } else { '|' })
        }
    }
}

fn assert_searches_equal_scans(node: &Node, history: &mut History, count: usize) {
    let shown = node.search("(&)");
    for _ in 0..count {
        let (filter, base) = (filter(history, &shown, 2), history.pick(&shown));
        let mut expected = node.scan(&filter);
        assert_eq!(node.search(&filter), expected, "{filter}");
        expected.retain(|name| dn(name).parent() == Some(dn(&base)));
        assert_eq!(node.search_in(&base, Scope::One, &filter), expected, "{filter} under {base}");
    }
}

#[test]
fn indexed_searches_find_what_scans_do() {
    for seed in seeds(0..20) {
        let (nodes, mut history) = (mesh::<2>(), History::new(seed));
        nodes[0].store.reconfigure(with_every_index()).unwrap();
        while nodes[0].store.build_indexes().unwrap() {}
        for _ in 0..100 {
            history.step(&nodes);
        }
        nodes.iter().for_each(|node| assert_searches_equal_scans(node, &mut history, 60));
    }
}

#[test]
fn searches_stay_right_while_indexes_are_built_and_erased_among_writes() {
    let (nodes, mut history) = (mesh::<1>(), History::new(1));
    let node = &nodes[0];
    for number in 0..600 {
        node.add(&format!("uid=u{number}"), &[&format!("description: {}", history.word())]);
    }
    for settings in [with_every_index(), Settings { indexes: Vec::new(), ..settings(1) }] {
        node.store.reconfigure(settings).unwrap();
        let mut building = true;
        for round in 0.. {
            if round < 4 || !building {
                for _ in 0..10 {
                    history.step(&nodes);
                }
                assert_searches_equal_scans(node, &mut history, 4);
                node.assert_sound();
            }
            if !building {
                break;
            }
            building = node.store.build_indexes().unwrap();
        }
    }
}
