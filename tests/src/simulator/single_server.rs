//! One LDAP server with referential integrity, which knows nothing of facts. Each write must look like this to the
//! client that made it, whatever twins, cycles and tombstones lie underneath.

use replication::Uuid;
use storage::Operation;

use super::Attr;
use super::client::{Request, parent};
use super::listing::{Listing, Shown, complete};
use super::node::SUFFIX;

const CN: usize = Attr::Cn as usize;

pub(super) enum Verdict {
    Becomes(Listing),
    Refused,
    /// Not an LDAP operation.
    Unknown,
}

/// The schema is not modelled, so the real server may refuse more.
pub(super) fn judge(mut listing: Listing, request: &Request, uuid: Uuid) -> Verdict {
    let done = match request {
        Request::Add { dn, values } => add(&mut listing, dn, values, uuid),
        Request::Delete { dn, subtree } => delete(&mut listing, dn, *subtree),
        Request::Rename { dn, to, keep_old } => rename(&mut listing, dn, to, *keep_old),
        Request::Modify { dn, steps } => modify(&mut listing, dn, steps),
        _ => return Verdict::Unknown,
    };
    if done.is_none() {
        return Verdict::Refused;
    }
    // Glue goes with its last child.
    let entries: Vec<String> = listing.iter().filter(|(_, shown)| shown.uuid.is_some()).map(|e| e.0.clone()).collect();
    listing.retain(|dn, _| entries.iter().any(|entry| entry.ends_with(dn)));
    complete(&mut listing);
    Verdict::Becomes(listing)
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn holds(listing: &Listing, dn: &str) -> bool {
    listing.get(dn).is_some_and(|shown| shown.uuid.is_some())
}

fn rdn_value(dn: &str) -> Option<String> {
    Some(dn.strip_prefix("cn=")?[..1].into())
}

fn add(listing: &mut Listing, dn: &str, given: &[(&str, Vec<String>)], uuid: Uuid) -> Option<()> {
    require(!holds(listing, dn) && (dn == SUFFIX || listing.contains_key(parent(dn))))?;
    let mut shown = Shown { uuid: Some(uuid), ..Shown::default() };
    for (attr, values) in Attr::ALL.iter().zip(&mut shown.values) {
        given.iter().filter(|(name, _)| *name == attr.name()).try_for_each(|(_, new)| add_values(values, new))?;
    }
    shown.values[CN].extend(rdn_value(dn));
    listing.insert(dn.into(), shown);
    Some(())
}

fn add_values(values: &mut Vec<String>, new: &[String]) -> Option<()> {
    new.iter().try_for_each(|value| require(!values.contains(value)).map(|()| values.push(value.clone())))
}

fn delete(listing: &mut Listing, dn: &str, subtree: bool) -> Option<()> {
    require(listing.contains_key(dn) && (subtree || !listing.keys().any(|other| parent(other) == dn)))?;
    relocate(listing, dn, None);
    Some(())
}

fn rename(listing: &mut Listing, dn: &str, to: &str, keep_old: bool) -> Option<()> {
    require(listing.contains_key(parent(to)) && !parent(to).ends_with(dn) && (to == dn || !listing.contains_key(to)))?;
    let shown = listing.get_mut(dn)?;
    if shown.uuid.is_some() {
        shown.values[CN].retain(|value| keep_old || Some(value) != rdn_value(dn).as_ref());
        shown.values[CN].extend(rdn_value(to));
    }
    relocate(listing, dn, Some(to));
    Some(())
}

/// Moves a subtree, or drops it, along with the memberships of its entries.
fn relocate(listing: &mut Listing, top: &str, to: Option<&str>) {
    let before = std::mem::take(listing);
    let moved = |dn: &str| dn.strip_suffix(top).map_or(Some(dn.to_owned()), |rest| to.map(|to| format!("{rest}{to}")));
    for (dn, shown) in &before {
        let mut shown = shown.clone();
        let members = &mut shown.values[Attr::Member as usize];
        *members = members.drain(..).filter_map(|dn| if holds(&before, &dn) { moved(&dn) } else { Some(dn) }).collect();
        listing.extend(moved(dn).map(|dn| (dn, shown)));
    }
}

fn modify(listing: &mut Listing, dn: &str, steps: &[(Operation, Attr, Vec<String>)]) -> Option<()> {
    let shown = listing.get_mut(dn).filter(|shown| shown.uuid.is_some())?;
    for (operation, attr, given) in steps {
        let values = &mut shown.values[*attr as usize];
        match operation {
            Operation::Add => add_values(values, given)?,
            Operation::Delete => {
                require(!values.is_empty() && given.iter().all(|value| values.contains(value)))?;
                values.retain(|value| !given.is_empty() && !given.contains(value));
            }
            Operation::Replace => values.clone_from(given),
            Operation::Increment => {
                require(!values.is_empty())?;
                for value in values {
                    *value = (value.parse::<u32>().ok()? + 1).to_string();
                }
            }
        }
    }
    require(rdn_value(dn).is_none_or(|value| shown.values[CN].contains(&value)))
}
