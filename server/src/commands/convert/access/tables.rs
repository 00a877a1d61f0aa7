//! Rules as `[[access]]` tables, joined where they differ in one key only.

use std::collections::BTreeSet;

use ipnet::IpNet;
use schema::{AttributeType, Dn, Schema, escape_filter_value};
use toml_edit::{Array, value};

use super::classes::Class;
use super::cover::Rule;
use super::facts::{Fact, Facts};
use super::guards::RIGHTS;
use super::logic::Case;
use crate::access::{PASSWORD, Right};

#[derive(Clone, Default, Eq, PartialEq)]
pub struct Table {
    pub denies: bool,
    rights: Vec<Right>,
    who: Vec<String>,
    unless: Vec<String>,
    from: Vec<IpNet>,
    tls: Option<bool>,
    place: Option<(&'static str, String)>,
    filters: Vec<String>,
    /// Empty for all.
    attributes: Vec<String>,
    except: Vec<String>,
}

impl Table {
    pub fn refusing(who: String) -> Self {
        Self { denies: true, rights: RIGHTS.into(), who: vec![who], ..Self::default() }
    }

    pub fn of(rule: &Rule, right: Right, facts: &Facts, classes: &[Class], schema: &Schema) -> Vec<Self> {
        let Some(table) = Self::of_case(&rule.case, rule.denies, right, facts) else { return Vec::new() };
        if right == Right::Delete {
            return vec![table];
        }
        let lists = lists(rule, right, classes, schema).into_iter();
        lists.map(|(attributes, except)| Self { attributes, except, ..table.clone() }).collect()
    }

    /// Certificates still bind, as slapd asks for no privilege to map one.
    pub fn refusing_passwords(case: &Case, facts: &Facts) -> Option<Self> {
        Some(Self { attributes: vec![PASSWORD.into()], ..Self::of_case(case, true, Right::Bind, facts)? })
    }

    /// `None` if no address fits.
    fn of_case(case: &Case, denies: bool, right: Right, facts: &Facts) -> Option<Self> {
        let mut table = Self { denies, rights: vec![right], who: vec!["anyone".into()], ..Self::default() };
        let mut places = Vec::new();
        let mut outside = Vec::new();
        for &(variable, truth) in case {
            let fact = facts.fact(variable).0;
            match (subject(&fact), fact, truth) {
                (Some(who), _, true) => table.who = vec![who],
                (Some(who), _, false) => table.unless.push(who),
                (_, Fact::Bound, true) if table.who != ["anyone"] => {}
                (_, Fact::Bound, _) => table.who = vec![if truth { "users" } else { "anonymous" }.into()],
                (_, place, true) if place.place().is_some() => places.push(place),
                // In a bind, the entry is the client.
                (_, Fact::Subtree(dn), false) if right == Right::Bind => {
                    table.unless.extend(subject(&Fact::ClientUnder(dn)));
                }
                (_, Fact::Parent(dn), false) if right == Right::Bind => {
                    table.unless.extend(subject(&Fact::ClientParent(dn)));
                }
                (_, Fact::Entry(dn), false) => {
                    table.filters.push(format!("(!(entryDN={}))", escape_filter_value(dn.text().as_bytes())));
                }
                (_, Fact::Filter(text), _) => table.filters.push(if truth { text } else { format!("(!{text})") }),
                (_, Fact::Tls, _) => table.tls = Some(truth),
                (_, Fact::Network(network), true) => table.from = vec![network],
                (_, Fact::Network(network), false) => outside.push(network),
                _ => unreachable!("a cover has no unknown fact, and no subtree that the entry is outside of"),
            }
        }
        table.place = overlap(&places);
        if !outside.is_empty() {
            let everywhere = ["0.0.0.0/0", "::/0"].iter().filter_map(|network| network.parse().ok()).collect();
            let from = if table.from.is_empty() { everywhere } else { table.from };
            table.from = from.into_iter().flat_map(|network| without(network, &outside)).collect();
            if table.from.is_empty() {
                return None;
            }
        }
        Some(table)
    }

    pub fn to_toml(&self) -> toml_edit::Table {
        let mut table = toml_edit::Table::new();
        let list = |table: &mut toml_edit::Table, key, items: &[String]| {
            if !items.is_empty() {
                table.insert(key, value(Array::from_iter(items)));
            }
        };
        list(&mut table, "who", &self.who);
        list(&mut table, "unless", &self.unless);
        list(&mut table, "from", &self.from.iter().map(IpNet::to_string).collect::<Vec<_>>());
        table.extend(self.tls.map(|tls| ("tls", tls)));
        table.extend(self.place.clone());
        match &self.filters[..] {
            [] => {}
            [filter] => table["filter"] = value(filter),
            filters => table["filter"] = value(format!("(&{})", filters.concat())),
        }
        list(&mut table, "attributes", &self.attributes);
        list(&mut table, "except", &self.except);
        let rights: Vec<_> = self.rights.iter().map(|&right| name(right)).collect();
        list(&mut table, if self.denies { "deny" } else { "allow" }, &rights);
        table
    }
}

/// The key and the DN for the entries that lie in all of these places, which must have some in common.
fn overlap(places: &[Fact]) -> Option<(&'static str, String)> {
    let deepest = places.iter().max_by_key(|it| (it.place().map(Dn::depth), !matches!(it, Fact::Subtree(_))))?;
    let key = match deepest {
        Fact::Parent(_) => "parent",
        Fact::Subtree(_) if !places.iter().any(|place| matches!(place, Fact::Parent(_))) => "subtree",
        _ => "entry",
    };
    Some((key, deepest.place()?.text().into()))
}

pub fn name(right: Right) -> String {
    format!("{right:?}").to_ascii_lowercase()
}

fn subject(fact: &Fact) -> Option<String> {
    Some(match fact {
        Fact::Own => "self".into(),
        Fact::Client(dn) => format!("dn:{}", dn.text()),
        Fact::ClientUnder(dn) => format!("subtree:{}", dn.text()),
        Fact::ClientParent(dn) => format!("parent:{}", dn.text()),
        Fact::Group(group) => group.clone(),
        Fact::NamedIn(attribute) => format!("attribute:{attribute}"),
        _ => return None,
    })
}

/// Joins first the rights of like tables, and then their clients.
pub fn join(mut tables: Vec<Table>) -> Vec<Table> {
    // Secrets that are named beside the star mean nothing to a delete, which can so share the table of an add.
    let adds: Vec<_> = tables.iter().filter(|it| it.rights == [Right::Add] && it.except.is_empty()).cloned().collect();
    for add in adds.into_iter().filter(|add| add.attributes.first().is_some_and(|first| first == "*")) {
        let delete = Table { rights: vec![Right::Delete], attributes: Vec::new(), ..add.clone() };
        tables
            .iter_mut()
            .filter(|table| **table == delete)
            .for_each(|table| table.attributes.clone_from(&add.attributes));
    }
    join_by(join_by(tables, |table| &mut table.rights), |table| &mut table.who)
}

fn join_by<T: PartialEq>(tables: Vec<Table>, list: fn(&mut Table) -> &mut Vec<T>) -> Vec<Table> {
    let mut joined: Vec<(Table, Vec<T>)> = Vec::new();
    for mut table in tables {
        let mut items = std::mem::take(list(&mut table));
        match joined.iter_mut().find(|(other, _)| *other == table) {
            Some((_, all)) => {
                items.retain(|item| !all.contains(item));
                all.extend(items);
            }
            None => joined.push((table, items)),
        }
    }
    let filled = |(mut table, items)| {
        *list(&mut table) = items;
        table
    };
    joined.into_iter().map(filled).collect()
}

/// Pairs of `attributes` and `except` that together cover just the rule's classes. A name stands for its subtypes
/// too, so one that is wanted below one that is not needs a table of its own.
fn lists(rule: &Rule, right: Right, classes: &[Class], schema: &Schema) -> Vec<(Vec<String>, Vec<String>)> {
    let members = rule.classes.iter().flat_map(|&class| &classes[class].attributes);
    let wanted: BTreeSet<&String> = members.map(|kind| &kind.name).collect();
    let is_starred = |kind: &AttributeType| rule.denies || !kind.secret && (right == Right::Read || !kind.operational);
    // Those in no class are never allowed, so there is no need to keep them out of a denial.
    let is_sorted = |kind: &AttributeType| classes.iter().flat_map(|it| &it.attributes).any(|it| it.name == kind.name);
    let mut left: Vec<_> = schema.attributes().filter(|kind| wanted.contains(&kind.name)).collect();
    let (mut has_star, mut lists) = (rule.classes.contains(&0), Vec::new());
    while has_star || !left.is_empty() {
        let named: Vec<_> = left.iter().filter(|kind| !has_star || !is_starred(kind)).collect();
        let is_reached = |kind: &AttributeType| {
            has_star && is_starred(kind) || named.iter().any(|top| top.family.contains(&kind.name))
        };
        let unwanted = schema.attributes().filter(|kind| !wanted.contains(&kind.name) && is_reached(kind));
        let except: Vec<_> = unwanted.filter(|kind| !rule.denies || is_sorted(kind)).collect();
        let star = Some("*".to_owned()).filter(|_| has_star && !named.is_empty());
        let attributes = star.into_iter().chain(named.iter().map(|kind| kind.name.clone())).collect();
        lists.push((attributes, except.iter().map(|kind| kind.name.clone()).collect()));
        left.retain(|kind| except.iter().any(|top| top.family.contains(&kind.name)));
        has_star = false;
    }
    lists
}

fn without(network: IpNet, holes: &[IpNet]) -> Vec<IpNet> {
    if holes.iter().any(|hole| hole.contains(&network)) {
        Vec::new()
    } else if holes.iter().any(|hole| network.contains(hole)) {
        network.subnets(network.prefix_len() + 1).into_iter().flatten().flat_map(|half| without(half, holes)).collect()
    } else {
        vec![network]
    }
}
