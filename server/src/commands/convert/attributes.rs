//! Indexes, and the overlays that look after attributes: memberof, refint and unique.

use std::collections::BTreeSet;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use schema::AttributeType;

use super::draft::Draft;
use super::original::Original;
use super::slapd::Directive;

const MEMBER_ATTRIBUTES: [&str; 2] = ["member", "uniqueMember"];
/// These follow their entry with no setting.
const LINKS: [&str; 3] = ["member", "uniqueMember", "owner"];
const CARRIED: [&str; 4] = ["memberof", "refint", "unique", "ppolicy"];
const BUILT_IN: [&str; 3] = ["syncprov", "sssvlv", "glue"];

pub fn convert(original: &Original<'_>, draft: &mut Draft) {
    indexes(original, draft);
    member_of(original);
    let mut links = BTreeSet::new();
    for directive in original.all("refintattribute") {
        for kind in directive.words.iter().filter_map(|name| known(original, directive, name)) {
            if kind.is_dn() && !kind.operational {
                links.extend(Some(kind.name.clone()).filter(|name| !LINKS.contains(&name.as_str())));
            } else if kind.name != "memberOf" {
                original.notes.lost(&directive.origin, format_args!("{} is not a user attribute with DNs", kind.name));
            }
        }
    }
    draft.set_list("", "unique_attributes", unique(original, &links));
    draft.set_list("", "link_attributes", links);
    for overlay in original.all("overlay").filter(|overlay| !CARRIED.iter().any(|name| overlay.is(name))) {
        let (origin, name) = (&overlay.origin, overlay.value().to_ascii_lowercase());
        match name.as_str() {
            _ if BUILT_IN.contains(&&*name) => original.notes.unneeded(origin, format_args!("the {name} overlay")),
            "otp" | "constraint" | "remoteauth" => {
                original.notes.unenforced(origin, format_args!("the {name} overlay"))
            }
            "accesslog" | "auditlog" => {
                original.notes.lost(origin, format_args!("the {name} overlay; see `audit_log`"))
            }
            "dynlist" => original.notes.lost(origin, "the dynlist overlay; memberOf is built in, for static groups"),
            _ => original.notes.lost(origin, format_args!("the {name} overlay")),
        }
    }
}

fn known<'a>(original: &Original<'a>, directive: &Directive, name: &str) -> Option<&'a Arc<AttributeType>> {
    let kind = original.schema.attribute(name.split(';').next().unwrap_or_default().as_bytes());
    if kind.is_none() {
        original.notes.lost(&directive.origin, format_args!("the schema does not define `{name}`"));
    }
    kind
}

fn indexes(original: &Original<'_>, draft: &mut Draft) {
    let (mut lists, mut default) = (["equality", "substring", "presence"].map(|key| (key, BTreeSet::new())), "");
    for directive in original.database.all("index") {
        let kinds = directive.words.get(1).map_or(default, String::as_str);
        for name in directive.value().split(',').filter(|name| !name.is_empty()) {
            if name.eq_ignore_ascii_case("default") {
                default = kinds;
                continue;
            }
            let Some(attribute) = known(original, directive, name) else { continue };
            for kind in kinds.to_ascii_lowercase().split(',') {
                let (_, list) = match kind {
                    "eq" if attribute.equality.is_some() => &mut lists[0],
                    _ if kind.starts_with("sub") && attribute.substrings.is_some() => &mut lists[1],
                    "pres" => &mut lists[2],
                    "" => continue,
                    _ => {
                        original.notes.lost(&directive.origin, format_args!("the `{kind}` index of {name}"));
                        continue;
                    }
                };
                list.insert(attribute.name.clone());
            }
        }
    }
    lists.into_iter().for_each(|(key, names)| draft.set_list("indexes", key, names));
}

/// dirmesh always derives memberOf, from member and uniqueMember in entries of any class.
fn member_of(original: &Original<'_>) {
    let names = |directive: &Directive, usual: &[&str]| {
        original.schema.attribute(directive.value().as_bytes()).is_some_and(|kind| usual.contains(&kind.name.as_str()))
    };
    let members = original.all("memberofmemberad").filter(|it| !names(it, &MEMBER_ATTRIBUTES));
    for directive in members.chain(original.all("memberofmemberofad").filter(|it| !names(it, &["memberOf"]))) {
        let text = format_args!("`{}`: only memberOf is derived, from member and uniqueMember", directive.value());
        original.notes.lost(&directive.origin, text);
    }
    for directive in original.all("memberofgroupoc") {
        original.notes.unneeded(&directive.origin, "memberOf lists groups of every class");
    }
    for directive in original.all("memberofdangling").filter(|it| !it.is("ignore")) {
        original.notes.unenforced(&directive.origin, "dirmesh takes a member that names no entry");
    }
}

/// dirmesh compares each attribute with itself, over the whole suffix. That is at least as strict as a narrower scope.
fn unique(original: &Original<'_>, links: &BTreeSet<String>) -> BTreeSet<String> {
    let (notes, mut unique) = (original.notes, BTreeSet::new());
    let mut add = |directive: &Directive, name: &str| {
        let Some(kind) = known(original, directive, name) else { return };
        let is_link = LINKS.contains(&kind.name.as_str()) || links.contains(&kind.name);
        if kind.equality.is_none() || kind.operational || is_link || kind.secret {
            notes.unenforced(&directive.origin, format_args!("dirmesh cannot keep {name} unique"));
        } else {
            unique.insert(kind.name.clone());
        }
    };
    let widened = |directive: &Directive| {
        let text = "its scope: values must now be unique in the whole suffix; remove any that are not meant to be \
                    from `unique_attributes`";
        notes.lost(&directive.origin, text);
    };
    let is_suffix = |base: &str| base.is_empty() || original.parse_dn(base).is_some_and(|dn| dn == original.suffix);
    for directive in original.all("uniqueattribute") {
        directive.words.iter().for_each(|name| add(directive, name));
    }
    original.all("uniquebase").filter(|base| !is_suffix(base.value())).for_each(widened);
    for directive in original.all("uniqueuri") {
        let text = directive.words.join(" ");
        let mut parts = text.split("ldap://");
        let ignores = parts.next().is_some_and(|words| words.to_ascii_lowercase().contains("ignore"));
        for uri in parts {
            let fields = uri.trim().trim_start_matches('/').split('?');
            let fields: Vec<_> = fields.map(|field| percent_decode_str(field).decode_utf8_lossy()).collect();
            let field = |at: usize| fields.get(at).map_or("", |field| &**field);
            if ignores || field(1).is_empty() {
                notes.unenforced(&directive.origin, "list the attributes to keep unique in `unique_attributes`");
                continue;
            }
            field(1).split(',').for_each(|name| add(directive, name));
            if !is_suffix(field(0)) || !field(2).starts_with("sub") || !field(3).is_empty() {
                widened(directive);
            }
        }
    }
    let is_configured = original.all("uniqueuri").chain(original.all("uniqueattribute")).next().is_some();
    if let Some(overlay) = original.overlay("unique").filter(|_| !is_configured) {
        notes.unenforced(&overlay.origin, "list the attributes to keep unique in `unique_attributes`");
    }
    unique
}
