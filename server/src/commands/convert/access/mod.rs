//! Turns slapd's ordered access rules into dirmesh's unordered ones, granting nothing that slapd would refuse.
//!
//! slapd's decision is written as one condition over facts of the entry and the client (`privileges`). What dirmesh
//! cannot test is an unknown fact, and a right is kept only where it holds whatever the unknown facts are. So a rule
//! that cannot be expressed neither grants nor lets a later one grant. `cover` then finds rules for what is kept.

mod classes;
mod cover;
mod facts;
mod guards;
mod logic;
mod parse;
mod pattern;
mod privileges;
mod rights;
mod tables;
mod terms;

use self::cover::Cover;
use self::facts::{Fact, Facts};
use self::guards::{Guards, RIGHTS};
use self::logic::NEVER;
pub use self::parse::Term;
use self::parse::{Acl, MANAGE, READING, WRITING};
pub use self::pattern::literal;
use self::privileges::Privileges;
use self::rights::Rights;
use self::tables::Table;
pub use self::terms::group;
use self::terms::{Side, Terms};
use super::notes::Result;
use super::original::Original;
use super::slapd;

/// As many as a node takes.
const MAX_TABLES: usize = 128;

pub struct Access {
    /// Never empty, since a node with no rules has defaults of its own.
    pub tables: toml_edit::ArrayOfTables,
    pub binds_need_tls: bool,
}

/// What else in the config bears on the rules.
#[derive(Clone, Copy)]
pub struct Context {
    /// slapd takes TLS only from clients with a valid certificate, and the node from others too.
    pub lacks_certificate_check: bool,
    pub users_change_passwords: bool,
}

pub fn convert(original: &Original<'_>, context: Context) -> Result<Access> {
    let directives = original.database.all("access").chain(slapd::named(&original.slapd.global, "access"));
    let acls: Vec<_> = directives.map(Acl::parse).collect::<Result<_>>()?;
    acls.iter().for_each(|acl| list_partial_grants(original, acl));
    let head = acls.first().map_or(&original.database.head.origin, |acl| &acl.origin);

    let facts = Facts::new();
    let terms = Terms::new(original, &facts, original.root_dn()?, context.lacks_certificate_check);
    let [own, parent] = [Side::Entry, Side::Parent].map(|side| Privileges::new(&terms, &acls, side));
    let guards = Guards::new(&terms);
    let [bound, is_own] = [Fact::Bound, Fact::Own].map(|fact| facts.of(fact, head));
    let (possible, classes) = (facts.possible(), classes::sort(original, &acls));
    let rights = Rights { original, facts: &facts, acls: &acls, own, parent, guards, classes: &classes, possible };

    let mut tables = Vec::new();
    for right in RIGHTS {
        let wanted = rights.wanted(right, if context.users_change_passwords { NEVER } else { is_own }, head);
        let cover = Cover::new(&facts, possible, &wanted);
        for origin in &cover.narrowed {
            let name = tables::name(right);
            original
                .notes
                .lost(origin, format_args!("some of `{name}`: dirmesh cannot make this exception to a refusal"));
        }
        tables.extend(cover.rules.iter().flat_map(|rule| Table::of(rule, right, &facts, &classes, original.schema)));
    }
    let refusals = Cover::denials(&facts, possible, rights.refused_binds(bound));
    if refusals.iter().any(Vec::is_empty) {
        let origin = rights.guards.no_passwords.as_ref().unwrap_or(head);
        original.notes.lost(origin, "only the admin can bind with a password; see the table that denies `bind`");
    }
    tables.extend(refusals.iter().filter_map(|case| Table::refusing_passwords(case, &facts)));
    if let Some(origin) = &rights.guards.no_passwords {
        original.notes.unenforced(origin, "the admin can still bind with a password, over TLS");
    }
    let binds_need_tls = rights.guards.binds_need_tls || rights.guards.no_passwords.is_some();
    if facts.is_spent() {
        return Err(
            head.fault("the access rules are too intricate to convert; join or remove some, in a copy of the config")
        );
    }

    let mut tables = tables::join(tables);
    tables.sort_by_key(|table| table.denies);
    while tables.len() > MAX_TABLES {
        let full = format!("a node takes {MAX_TABLES} access tables");
        let last = tables.iter().rposition(|table| !table.denies);
        let last = last
            .ok_or_else(|| head.fault(format_args!("{full}; join some rules by a group, in a copy of the config")))?;
        let dropped = tables.remove(last).to_toml().into_inline_table();
        original.notes.lost(head, format_args!("{full}, so there is no room for {dropped}"));
    }
    if tables.is_empty() {
        tables.push(Table::refusing("anyone".into()));
    }
    Ok(Access { tables: tables.iter().map(Table::to_toml).collect(), binds_need_tls })
}

fn list_partial_grants(original: &Original<'_>, acl: &Acl) {
    let lost = |what: &str, why: &str| original.notes.lost(&acl.origin, format_args!("`{what}`: {why}"));
    for name in acl.attributes.iter().filter(|name| classes::is_undefined(original.schema, name)) {
        lost(name, "the schema does not define it; if you add it later, write a rule for it too");
    }
    for clause in &acl.clauses {
        let is_partial = |all: u8| [clause.sets, clause.clears].iter().any(|some| ![0, all].contains(&(some & all)));
        let is_open =
            clause.who.iter().all(|term| !["users", "self", "dn", "dnattr", "group", "set"].contains(&&*term.key));
        for (applies, why) in [
            (is_partial(READING), "read, search and compare are granted only where a client has all three"),
            (is_partial(WRITING), "changing values is granted only where a client may both add and delete them"),
            (clause.sets & MANAGE != 0, "only the admin may relax the schema, so `manage` counts as `write`"),
            (clause.sets & WRITING != 0 && is_open, "anonymous clients never write"),
        ] {
            if applies {
                lost(&clause.text, why);
            }
        }
    }
}
