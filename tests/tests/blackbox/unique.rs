//! Unique attributes.

use dirmesh_tests::code::{CONSTRAINT_VIOLATION, SUCCESS};
use dirmesh_tests::entry::{base, person, person_dn, person_under};
use dirmesh_tests::{Cluster, GROUPS, Node, Proxy, Topology, wait_until};
use serde_json::Value;

fn make_unique(node: &mut Node) {
    node.configure(|settings| settings.first_lines.push("unique_attributes = ['uid', 'employeeNumber']".into()));
}

fn conflicts(node: &Node) -> Vec<Value> {
    serde_json::from_str(&node.run("conflicts", &["--json"]).success()).unwrap()
}

#[test]
fn no_add_modify_rename_or_undelete_takes_a_value_that_is_in_use() {
    let (mut node, ada, bob) = (Node::stopped(), person_dn("ada"), person_dn("bob"));
    make_unique(&mut node);
    node.start();
    let mut admin = node.admin();
    admin.add_all(&[base(), vec![person("ada").with("employeeNumber", "a1"), person("bob")]].concat());
    assert_eq!(admin.add(&person_under("ADA", GROUPS)), CONSTRAINT_VIOLATION);
    assert_eq!(admin.replace(&bob, "employeeNumber", "A1"), CONSTRAINT_VIOLATION);
    assert_eq!(admin.rename(&bob, "uid=ada", Some(GROUPS)), CONSTRAINT_VIOLATION);
    assert_eq!(admin.replace(&ada, "employeeNumber", "A1"), SUCCESS);

    assert_eq!(admin.delete(&ada), SUCCESS);
    assert_eq!(admin.replace(&bob, "employeeNumber", "a1"), SUCCESS);
    assert!(format!("{:?}", node.run("undelete", &[&ada])).contains("must be unique"));
    assert!(!admin.has(&ada));
    assert_eq!(admin.replace(&bob, "employeeNumber", "b2"), SUCCESS);
    node.run("undelete", &[&ada]).success();
}

#[test]
fn a_duplicate_from_a_partition_is_listed_until_one_value_changes() {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    (1..=2).for_each(|id| make_unique(&mut cluster[id]));
    cluster.start_all();
    cluster.at(1).add_all(&base());
    cluster.settle();
    cluster.isolate(2, Proxy::cut);
    cluster[1].admin().add_all(&[person("ada").with("employeeNumber", "7")]);
    cluster[2].admin().add_all(&[person("bob").with("employeeNumber", "7")]);
    cluster.heal();
    wait_until("the digests agree", || cluster[1].status().digest == cluster[2].status().digest);
    let (listed, bob) = (conflicts(&cluster[1]), person_dn("bob"));
    assert_eq!((listed.len(), &listed[0]["kind"], &listed[0]["dn"]), (1, &"duplicate".into(), &bob.as_str().into()));
    assert!(listed[0]["happened"].as_str().unwrap().ends_with("have \"7\"."));
    assert_eq!(listed, conflicts(&cluster[2]));

    assert_eq!(cluster[1].admin().replace(&bob, "employeeNumber", "7"), SUCCESS);
    assert_eq!(cluster[1].admin().replace(&bob, "employeeNumber", "8"), SUCCESS);
    assert!(conflicts(&cluster[1]).is_empty());
}
