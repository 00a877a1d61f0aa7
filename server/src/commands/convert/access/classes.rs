//! Sorts the schema's attributes into classes that every rule treats alike.

use std::sync::Arc;

use schema::{AttributeType, Schema};

use super::super::original::Original;
use super::parse::Acl;
use crate::access::PASSWORD;

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Fit {
    No,
    /// Such as for an attribute with options, or a class that is not known.
    Partly,
    Yes,
}

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Attribute(&'a AttributeType),
    /// A user attribute that is added to the schema later.
    Unlisted,
    /// `entry` or `children`.
    Pseudo(&'static str),
}

#[derive(Eq, PartialEq)]
pub struct Treatment {
    /// For each rule.
    pub fits: Vec<Fit>,
    /// A hash or key that no rule names, and that goes only where `userPassword` does.
    pub is_guarded: bool,
    pub is_writable: bool,
    pub is_password: bool,
}

pub struct Class {
    pub treatment: Treatment,
    pub attributes: Vec<Arc<AttributeType>>,
}

/// The first class is that of [`Subject::Unlisted`].
pub fn sort(original: &Original<'_>, acls: &[Acl]) -> Vec<Class> {
    let schema = original.schema;
    let treatment = Treatment {
        fits: fits(schema, acls, Subject::Unlisted),
        is_guarded: false,
        is_writable: true,
        is_password: false,
    };
    let mut classes = vec![Class { treatment, attributes: Vec::new() }];
    let listed = acls.iter().flat_map(|acl| &acl.attributes);
    let named: Vec<_> = listed.filter_map(|name| schema.attribute(name.as_bytes())).map(|kind| &kind.name).collect();
    let has_policy = original.overlay("ppolicy").is_some();
    for kind in schema.attributes() {
        let is_named = named.contains(&&kind.name);
        // What the server keeps of old and locked passwords is granted only by name.
        if kind.secret && kind.operational && !is_named {
            continue;
        }
        let unlocks = has_policy && ["pwdAccountLockedTime", "pwdReset"].contains(&kind.name.as_str());
        let treatment = Treatment {
            fits: fits(schema, acls, Subject::Attribute(kind)),
            is_guarded: kind.secret && !is_named && kind.name != PASSWORD,
            is_password: kind.name == PASSWORD,
            is_writable: !kind.operational || (is_named || unlocks) && !kind.no_user_modification,
        };
        match classes.iter_mut().find(|class| class.treatment == treatment) {
            Some(class) => class.attributes.push(kind.clone()),
            None => classes.push(Class { treatment, attributes: vec![kind.clone()] }),
        }
    }
    classes
}

pub fn fits(schema: &Schema, acls: &[Acl], subject: Subject<'_>) -> Vec<Fit> {
    let best = |acl: &Acl| acl.attributes.iter().map(|item| fit(schema, item, subject)).max().unwrap_or(Fit::Yes);
    acls.iter().map(best).collect()
}

/// Whether an item of `attrs=` names neither an attribute nor a class of the schema.
pub fn is_undefined(schema: &Schema, item: &str) -> bool {
    let name = item.trim_start_matches(['@', '+', '!', '-']).split(';').next().unwrap_or_default();
    !["", "*", "entry", "children"].contains(&&*name.to_ascii_lowercase())
        && schema.attribute(name.as_bytes()).is_none()
        && schema.class(name.as_bytes()).is_none()
}

fn fit(schema: &Schema, item: &str, subject: Subject<'_>) -> Fit {
    let certain = |fits| if fits { Fit::Yes } else { Fit::No };
    let is_under = |name: &str| match (schema.attribute(name.as_bytes()), subject) {
        (Some(top), Subject::Attribute(kind)) => top.family.contains(&kind.name),
        (_, Subject::Pseudo(pseudo)) => name.eq_ignore_ascii_case(pseudo),
        _ => false,
    };
    let in_class = |name: &str, is_wanted: bool| match schema.class(name.as_bytes()) {
        Some(class) => {
            certain((class.name == "extensibleObject" || class.attribute_names().any(is_under)) == is_wanted)
        }
        None if matches!(subject, Subject::Pseudo(_)) => certain(!is_wanted),
        None => Fit::Partly,
    };
    let is_operational = match subject {
        Subject::Attribute(kind) => kind.operational,
        Subject::Unlisted => false,
        Subject::Pseudo(_) => true,
    };
    match (item.split_at_checked(1).unwrap_or_default(), item.split_once(';')) {
        (("*", ""), _) => certain(!is_operational),
        (("+", ""), _) => certain(is_operational),
        (("@" | "+", class), _) => in_class(class, true),
        (("!", class), _) => in_class(class, false),
        (("-", name), _) | (_, Some((name, _))) => certain(is_under(name)).min(Fit::Partly),
        _ if schema.attribute(item.as_bytes()).is_none() && schema.class(item.as_bytes()).is_some() => {
            in_class(item, true)
        }
        _ => certain(is_under(item)),
    }
}
