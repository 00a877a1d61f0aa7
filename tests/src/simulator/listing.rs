//! The directory as a client reads it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use replication::Uuid;
use schema::Filter;
use storage::{Entry, Error, Everything, Scope, Selection, Snapshot, ber};

use super::Attr;
use super::node::{SCHEMA, SUFFIX, dn};

/// By DN.
pub(super) type Listing = BTreeMap<String, Shown>;

#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(super) struct Shown {
    /// Glue has none of its own.
    pub(super) uuid: Option<Uuid>,
    /// For each [`Attr`], sorted. Not sets, so that a value shown twice is noticed.
    pub(super) values: [Vec<String>; Attr::ALL.len()],
    pub(super) member_of: Vec<String>,
}

/// An entry's DN, and a line for each of its values.
pub(super) type Lines = (Vec<u8>, Vec<Vec<u8>>);

static EVERY_ENTRY: LazyLock<Filter> =
    LazyLock::new(|| Filter::parse(&SCHEMA, "(objectClass=*)").expect("the filter is well formed"));

/// All but `modifyTimestamp`, which is local, and `contextCSN`, which is compared as the cookie.
static SELECTION: LazyLock<Selection> = LazyLock::new(|| {
    let names = "* memberOf entryUUID entryCSN createTimestamp creatorsName modifiersName hasSubordinates";
    Selection::new(&SCHEMA, names.split(' ').map(str::as_bytes).collect::<Vec<_>>().into_iter(), false)
});

fn each_entry<T>(
    snapshot: &Snapshot<'_>,
    mut read: impl FnMut(&Entry<'_>) -> storage::Result<T>,
) -> storage::Result<Vec<T>> {
    let mut search = match snapshot.search(&dn(SUFFIX), Scope::Subtree, &EVERY_ENTRY) {
        Err(Error::Refused(_)) => return Ok(Vec::new()),
        search => search?,
    };
    let (mut walk, mut found) = (snapshot.walk(&mut search), Vec::new());
    while let Some(entry) = walk.next_entry()? {
        found.push(read(&entry)?);
    }
    Ok(found)
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// The DNs, sorted, which puts the suffix last.
pub(super) fn names(snapshot: &Snapshot<'_>) -> storage::Result<Vec<String>> {
    let mut names = each_entry(snapshot, |entry| Ok(text(&entry.dn())))?;
    names.sort_unstable();
    Ok(names)
}

/// Every DN and value that a search returns, in an order that is the same on all nodes.
pub(super) fn lines(snapshot: &Snapshot<'_>) -> storage::Result<Vec<Lines>> {
    let mut entries = each_entry(snapshot, |entry| {
        let (mut bytes, mut lines) = (Vec::new(), Vec::new());
        entry.write_attributes(&SELECTION, &Everything, &mut bytes)?;
        for attribute in ber::attributes(&bytes) {
            lines.extend(attribute.values().map(|value| [attribute.description, b": ", value].concat()));
        }
        lines.sort_unstable();
        Ok((entry.dn(), lines))
    })?;
    entries.sort_unstable();
    Ok(entries)
}

pub(super) fn listing(snapshot: &Snapshot<'_>) -> storage::Result<Listing> {
    let entries = each_entry(snapshot, |entry| {
        let (mut shown, mut bytes) = (Shown::default(), Vec::new());
        if !entry.is_glue() {
            shown.uuid = Some(entry.uuid());
            entry.write_attributes(&SELECTION, &Everything, &mut bytes)?;
        }
        for attribute in ber::attributes(&bytes) {
            let values = match Attr::ALL.iter().position(|attr| attr.name().as_bytes() == attribute.description) {
                Some(at) => &mut shown.values[at],
                None if attribute.description == b"memberOf" => &mut shown.member_of,
                None => continue,
            };
            values.extend(attribute.values().map(text));
            values.sort_unstable();
        }
        Ok((text(&entry.dn()), shown))
    })?;
    let mut listing = Listing::new();
    for (dn, shown) in entries {
        // No model has such a key, so a DN that is returned twice shows up as a difference.
        listing.insert(if listing.contains_key(&dn) { format!("{dn} (again)") } else { dn }, shown);
    }
    Ok(listing)
}

/// Finishes a model's listing: values become sets, and `memberOf` follows from the groups.
pub(super) fn complete(listing: &mut Listing) {
    let mut memberships = Vec::new();
    for (group, shown) in listing.iter_mut() {
        for values in &mut shown.values {
            values.sort_unstable();
            values.dedup();
        }
        shown.member_of.clear();
        memberships.extend(shown.values[Attr::Member as usize].iter().map(|member| (member.clone(), group.clone())));
    }
    for (member, group) in memberships {
        if let Some(shown) = listing.get_mut(&member).filter(|shown| shown.uuid.is_some()) {
            shown.member_of.push(group);
        }
    }
}

/// The first DN at which they differ, in words.
pub(super) fn difference(shown: &Listing, expected: &Listing) -> Option<String> {
    let describe = |entry: Option<&Shown>| match entry {
        None => "nothing".into(),
        Some(Shown { uuid: None, .. }) => "glue".into(),
        Some(Shown { uuid: Some(uuid), values, member_of }) => {
            let all = Attr::ALL.map(Attr::name).into_iter().zip(values).chain([("memberOf", member_of)]);
            let parts = all.filter(|(_, values)| !values.is_empty()).map(|(name, values)| format!(" {name}{values:?}"));
            format!("{uuid}{}", parts.collect::<String>())
        }
    };
    let dn = shown.keys().chain(expected.keys()).find(|dn| shown.get(*dn) != expected.get(*dn))?;
    Some(format!("{dn} shows {}, but should show {}", describe(shown.get(dn)), describe(expected.get(dn))))
}
