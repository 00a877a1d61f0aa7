//! Backup and restore.

use super::*;

const FORCE: Restore = Restore { force: true, new_cluster: false };

fn backup_of(node: &Node) -> Vec<u8> {
    let mut out = Vec::new();
    backup(&node.store, &mut out, &|_| {}).unwrap();
    out
}

fn restore(how: Restore, backup: &[u8], folder: &TempDir) -> Result<u64, BulkError> {
    how.run(&mut Cursor::new(backup), folder.path(), &settings(1), &|_| {})
}

#[test]
fn a_restored_store_is_the_one_that_was_backed_up() {
    let node = Node::importing(1, &[BASE, &account("ada", ""), &staff(&[ADA])].concat());
    node.replace(ADA, "description", "still in the overlay");
    let folder = TempDir::new().unwrap();
    assert_eq!(restore(Restore::default(), &backup_of(&node), &folder).unwrap(), 4);
    let copy = Node::open(1, folder);
    assert_eq!((copy.summary(), copy.export()), (node.summary(), node.export()));
}

#[test]
fn the_log_of_the_replaced_store_is_not_replayed() {
    let node = Node::importing(1, BASE);
    let (backup, before) = (backup_of(&node), node.export());
    node.add_ada(Uuid::new_v4());
    let folder = node.crash();
    restore(FORCE, &backup, &folder).unwrap();
    assert_eq!(Node::open(1, folder).export(), before);
}

#[test]
fn no_cut_and_no_flipped_bit_gets_a_different_store_past_the_check() {
    let node = Node::importing(1, BASE);
    let (whole, folder) = (backup_of(&node), TempDir::new().unwrap());
    for length in 0..whole.len() {
        restore(FORCE, &whole[..length], &folder).unwrap_err();
    }
    restore(FORCE, &[&whole[..], b"more"].concat(), &folder).unwrap_err();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    for at in 0..whole.len() {
        let (mut flipped, folder) = (whole.clone(), TempDir::new().unwrap());
        flipped[at] ^= 4;
        // A few bits of a frame do not affect its content.
        if restore(FORCE, &flipped, &folder).is_ok() {
            assert_eq!(backup_of(&Node::open(1, folder)), whole);
        }
    }
}

#[test]
fn a_backup_of_another_suffix_is_refused() {
    let (backup, folder) = (backup_of(&Node::importing(1, BASE)), TempDir::new().unwrap());
    let other = Settings { suffix: dn("dc=y"), ..settings(1) };
    let outcome = FORCE.run(&mut Cursor::new(backup), folder.path(), &other, &|_| {});
    assert!(matches!(outcome, Err(BulkError::BackupSuffix { .. })));
}

#[test]
fn force_replaces_a_store_that_cannot_be_opened() {
    let (backup, folder) = (backup_of(&Node::importing(1, BASE)), TempDir::new().unwrap());
    std::fs::write(folder.path().join(crate::layer::DATA_FILE), [7; 10_000]).unwrap();
    restore(Restore::default(), &backup, &folder).unwrap_err();
    assert_eq!(restore(FORCE, &backup, &folder).unwrap(), 2);
}

#[test]
fn a_new_cluster_awaits_no_write_of_the_old_one() {
    let (node, folder) = (Node::importing(1, BASE), TempDir::new().unwrap());
    let awaited = vec![replication::Csn::new(9, 0, ServerId(2))].into();
    node.write(|txn| {
        txn.receive(Batch::Refresh { changes: vec![], checkpoint: Default::default(), awaited }).map(drop)
    });
    assert!(!node.summary().awaited.is_empty());
    restore(Restore { new_cluster: true, ..FORCE }, &backup_of(&node), &folder).unwrap();
    assert!(Node::open(1, folder).summary().awaited.is_empty());
}
