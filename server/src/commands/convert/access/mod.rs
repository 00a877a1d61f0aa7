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

use self::classes::Subject;
use self::cover::Cover;
use self::facts::{Fact, Facts};
use self::guards::{Guards, RIGHTS};
use self::logic::{Condition, NEVER};
pub use self::parse::Term;
use self::parse::{AUTH, Acl, MANAGE, READING, WRITING};
pub use self::pattern::literal;
use self::privileges::Privileges;
use self::rights::Rights;
use self::tables::Table;
pub use self::terms::group;
use self::terms::{Side, Terms};
use super::notes::Result;
use super::original::Original;
use super::slapd;
use crate::access::PASSWORD;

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
    /// Some clients bind with a certificate, and need no password.
    pub maps_certificates: bool,
    pub users_change_passwords: bool,
}

pub fn convert(original: &Original<'_>, context: Context) -> Result<Access> {
    let directives = original.database.all("access").chain(slapd::named(&original.slapd.global, "access"));
    let acls: Vec<_> = directives.map(Acl::parse).collect::<Result<_>>()?;
    acls.iter().for_each(|acl| list_partial_grants(original, acl));
    let head = acls.first().map_or(&original.database.head.origin, |acl| &acl.origin);

    let facts = Facts::new();
    let terms = Terms::new(original, &facts, &acls, original.root_dn()?);
    let [own, parent] = [Side::Entry, Side::Parent].map(|side| Privileges::new(&terms, &acls, side));
    let guards = Guards::new(&terms);
    let [bound, tls, is_own] = [Fact::Bound, Fact::Tls, Fact::Own].map(|fact| facts.of(fact, head));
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
    let binds_need_tls = binds(&rights, [bound, tls], context, &mut tables);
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

/// dirmesh lets every entry with a password bind. Where slapd does not, the client at least gets no rights, as far
/// as a rule can tell. Gives whether passwords need TLS.
fn binds(rights: &Rights<'_>, [bound, tls]: [Condition; 2], context: Context, tables: &mut Vec<Table>) -> bool {
    let Rights { original, facts, acls, guards, possible, .. } = rights;
    let Some(password) = original.schema.attribute(PASSWORD.as_bytes()) else { return true };
    let fits = classes::fits(original.schema, acls, Subject::Attribute(password));
    let binders = facts.but(*possible, bound);
    let refused = match guards.no_passwords {
        Some(_) => binders,
        None => facts.but(binders, rights.own.granted(&fits, AUTH, *possible)),
    };
    let over_tls = facts.and(refused, tls);
    let refused_anyway = facts.somehow(over_tls, &facts.those(|fact| *fact == Fact::Tls));
    let first = acls.iter().find(|acl| acl.attributes.iter().any(|name| name.eq_ignore_ascii_case(PASSWORD)));
    let origin = guards.no_passwords.as_ref().or(first.or(acls.last()).map(|acl| &acl.origin));
    if let Some(origin) = origin.filter(|_| over_tls != NEVER) {
        let cause = "slapd refuses some binds with the right password, and dirmesh lets every entry with one bind";
        let mend = "remove the passwords of those entries, or lock them with pwdAccountLockedTime: 000001010000Z";
        original.notes.unenforced(origin, format_args!("{cause}; {mend}"));
    }
    let accepted = facts.but(binders, refused);
    if !context.maps_certificates && accepted == NEVER {
        tables.push(Table::refusing("users".into()));
    } else if !context.maps_certificates {
        let barred = facts
            .places()
            .into_iter()
            .filter(|place| facts.and(accepted, facts.of(place.clone(), &original.database.head.origin)) == NEVER);
        let clients = barred.filter_map(|place| match place {
            Fact::Subtree(dn) => tables::subject(&Fact::ClientUnder(dn)),
            Fact::Entry(dn) => tables::subject(&Fact::Client(dn)),
            _ => None,
        });
        tables.extend(clients.map(Table::refusing));
    }
    let needs_tls = facts.but(refused, refused_anyway) != NEVER;
    if let Some(origin) = origin.filter(|_| needs_tls && facts.but(accepted, tls) != NEVER) {
        original
            .notes
            .lost(origin, "slapd takes only some passwords without TLS, so dirmesh takes none; see `plaintext_binds`");
    }
    needs_tls || guards.binds_need_tls || guards.no_passwords.is_some()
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
