//! A bad config or LDIF file is refused with its line and its cause, and changes nothing.

use std::fs;

use dirmesh_tests::Node;
use dirmesh_tests::entry::{base, ldif, people, person};

/// `text` is the file, and the fault is on its first line that starts with one of `culprits`.
#[track_caller]
fn assert_names_line(error: &str, text: &str, culprits: &[&str]) {
    let line_of = |culprit| text.lines().position(|line| line.starts_with(culprit)).expect("the culprit") + 1;
    let numbers: Vec<usize> = culprits.iter().copied().map(line_of).collect();
    let after_markers = ["line ", ".toml:", ".ldif:"].into_iter().flat_map(|marker| error.split(marker).skip(1));
    let mut named = after_markers.filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
    assert!(named.any(|number| numbers.contains(&number)), "expected one of the lines {numbers:?} in: {error}");
}

/// Puts `bad` in place of the config's line that starts with `key`.
#[track_caller]
fn assert_config_is_refused(key: &str, bad: &str, cause: &str) {
    let node = Node::stopped();
    let good = fs::read_to_string(node.config()).unwrap();
    let text = good.replacen(good.lines().find(|line| line.starts_with(key)).unwrap(), bad, 1);
    fs::write(node.config(), &text).unwrap();

    for output in [node.run("serve", &[]), node.import_text(&ldif(&base()))] {
        let error = output.failure();
        assert_names_line(&error, &text, &[bad]);
        assert!(error.contains(cause), "expected {cause:?} in: {error}");
    }
    assert!(!node.data_dir().exists());
}

#[test]
fn a_config_that_is_not_toml_is_refused() {
    assert_config_is_refused("suffix", "suffix = \"dc=example,dc=com", "dirmesh.toml");
}

#[test]
fn a_misspelt_key_is_refused() {
    assert_config_is_refused("data_dir", "data_dri = \"data\"", "data_dri");
}

#[test]
fn a_server_id_out_of_range_is_refused() {
    assert_config_is_refused("server_id", "server_id = 4096", "4095");
}

#[test]
fn a_suffix_that_is_no_dn_is_refused() {
    assert_config_is_refused("suffix", "suffix = \"example.com\"", "example.com");
}

#[test]
fn a_missing_key_file_is_named() {
    let node = Node::stopped();
    fs::remove_file(node.folder().join("node.key")).unwrap();
    let error = node.run("serve", &[]).failure();
    assert!(error.contains("node.key"), "{error}");
}

/// `record` follows good entries. The error may name the line of its DN, or that of `culprit`.
#[track_caller]
fn assert_ldif_is_refused(record: &str, culprits: &[&str], cause: &str) {
    let mut node = Node::stopped();
    let text = ldif(&[base(), people("good", 30)].concat()) + record;

    let error = node.import_text(&text).failure();
    assert_names_line(&error, &text, culprits);
    assert!(error.to_lowercase().contains(cause), "expected {cause:?} in: {error}");

    // An import needs an empty store, so this shows twice over that nothing was kept.
    node.import(&base());
    node.start();
    assert_eq!(node.admin().find("(objectClass=*)").dns().len(), base().len());
}

#[test]
fn an_ldif_line_with_no_colon_is_refused() {
    let record = ldif(&[person("ada")]).replace("sn: ada", "nonsense");
    assert_ldif_is_refused(&record, &["nonsense"], ":");
}

#[test]
fn bad_base64_is_refused() {
    let record = ldif(&[person("ada")]).replace("sn: ada", "sn:: !!!");
    assert_ldif_is_refused(&record, &["sn:: !!!"], "base64");
}

#[test]
fn an_unknown_attribute_in_ldif_is_refused() {
    let record = ldif(&[person("ada").with("shoeSize", "38")]);
    assert_ldif_is_refused(&record, &["dn: uid=ada", "shoeSize"], "shoesize");
}

#[test]
fn an_entry_that_lacks_a_required_attribute_is_refused() {
    assert_ldif_is_refused(&ldif(&[person("ada").without("sn")]), &["dn: uid=ada"], "sn");
}

#[test]
fn an_entry_with_no_parent_is_refused() {
    let record = ldif(&[person("ada")]).replace("ou=people", "ou=nowhere");
    assert_ldif_is_refused(&record, &["dn: uid=ada"], "ou=nowhere");
}

#[test]
fn an_import_into_a_store_with_data_points_to_ldapadd() {
    let node = Node::stopped();
    node.import(&base());
    let before = node.run("export", &[]).success();

    let error = node.import_text(&ldif(&[base(), people("more", 3)].concat())).failure();
    assert!(error.contains("ldapadd"), "{error}");
    assert_eq!(node.run("export", &[]).success(), before);
}
