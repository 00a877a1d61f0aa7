//! The results in which dirmesh departs from slapd on purpose. docs/clients.md gives the reason for each.

use dirmesh_tests::Entry;
use dirmesh_tests::code::Outcome;
use dirmesh_tests::request::Change;

use super::operation::Operation;

/// What slapd finds wrong with a request before it looks at the directory.
const MALFORMED: [u32; 4] = [17, 19, 20, 21];
const REFUSED_CHANGE: [u32; 9] = [16, 17, 19, 20, 21, 64, 65, 67, 69];

/// `directory` is as it was before the operation. No difference in success is ever known.
pub fn explains(operation: &Operation, directory: &[Entry], dirmesh: &Outcome, slapd: &Outcome) -> bool {
    let exists = |dn: &str| directory.iter().any(|entry| entry.dn.eq_ignore_ascii_case(dn));
    let (ours, theirs) = (dirmesh.code.0, slapd.code.0);
    match (operation, ours, theirs) {
        // RFC 4511 section 4.6.
        (Operation::Modify { .. }, 67, 64) => true,
        // RFC 4511 section 4.9.
        (Operation::Rename { parent: Some(parent), .. }, 32, 32) => {
            slapd.matched_dn.is_empty() && parent.split_once(',').unwrap().1.eq_ignore_ascii_case(&dirmesh.matched_dn)
        }

        // The rest have two faults, and either may be reported.
        (Operation::Add(entry), 32 | 68, 17 | 19 | 20 | 21 | 64 | 65) => {
            if ours == 68 {
                exists(&entry.dn)
            } else {
                !exists(entry.dn.split_once(',').unwrap().1)
            }
        }
        (Operation::Add(entry), 20, 17 | 21) => entry.has("cn") && entry.has("commonName"),
        // The new DN is that of an ancestor.
        (Operation::Rename { dn, rdn, parent: Some(parent), .. }, 68, 53) => {
            dn.to_lowercase().ends_with(&format!(",{rdn},{parent}").to_lowercase())
        }
        (Operation::Modify { dn, .. }, 32, _) => !exists(dn) && MALFORMED.contains(&theirs),
        (Operation::Modify { changes, .. }, _, _) => match &changes[..] {
            [(Change::Delete, _, values)] if values.len() < 2 => (ours, theirs) == (16, 21),
            [(_, "objectClass", _)] => (ours, theirs) == (65, 69),
            [(_, _, values)] if values.len() < 2 => false,
            _ => REFUSED_CHANGE.contains(&ours) && REFUSED_CHANGE.contains(&theirs),
        },
        _ => false,
    }
}
