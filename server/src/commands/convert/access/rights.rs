//! Each of dirmesh's rights in terms of all the privileges that slapd asks for the same operations.

use std::collections::BTreeSet;

use super::super::notes::Origin;
use super::super::original::Original;
use super::classes::{self, Class, Subject};
use super::facts::{Fact, Facts};
use super::guards::Guards;
use super::logic::{Condition, NEVER};
use super::parse::{ADD, AUTH, Acl, DELETE, READ, READING, SEARCH, WRITING};
use super::privileges::Privileges;
use super::tables;
use crate::access::{PASSWORD, Right};

/// The attributes that entries are usually named by.
const NAMING: [&str; 6] = ["uid", "cn", "ou", "o", "dc", "mail"];

pub struct Rights<'a> {
    pub original: &'a Original<'a>,
    pub facts: &'a Facts,
    pub acls: &'a [Acl],
    pub own: Privileges<'a>,
    pub parent: Privileges<'a>,
    pub guards: Guards,
    pub classes: &'a [Class],
    pub possible: Condition,
}

impl Rights<'_> {
    /// Where the right is certain, for each class of attributes. Where `keeps_password` holds, the password is not
    /// written. What concerns no one rule is listed at `head`.
    pub fn wanted(&self, right: Right, keeps_password: Condition, head: &Origin) -> Vec<Condition> {
        let (facts, classes) = (self.facts, self.classes.iter());
        let on_class = |class: &Class, privileges| self.own.granted(&class.treatment.fits, privileges, self.possible);
        let on_entry = self.on_entry(right);
        let each: Vec<_> = match right {
            Right::Read => {
                let each: Vec<_> = classes.map(|class| on_class(class, READING)).collect();
                let any = facts.and(facts.any(each.iter().copied()), self.guards.passes(right));
                if any != on_entry {
                    let text =
                        "some clients may read an `entry` but none of its attributes, or the reverse; they get neither";
                    self.original.notes.lost(head, text);
                }
                each.into_iter().map(|reads| self.certain(facts.and(on_entry, reads), right)).collect()
            }
            Right::Write => {
                let write = |class: &Class| {
                    let barred = if class.treatment.is_password { keeps_password } else { NEVER };
                    self.certain(facts.but(facts.and(on_entry, on_class(class, WRITING)), barred), right)
                };
                classes.map(|class| if class.treatment.is_writable { write(class) } else { NEVER }).collect()
            }
            Right::Delete | Right::Bind => return vec![self.certain(on_entry, right)],
            Right::Add => {
                let mut adds = self.certain(on_entry, right);
                if let Some(check) = self.original.last("addcontentacl").filter(|check| check.is_on()) {
                    let writable = self.classes.iter().filter(|class| class.treatment.is_writable);
                    let whole =
                        self.certain(facts.all(writable.map(|class| on_class(class, ADD)).chain([adds])), right);
                    if std::mem::replace(&mut adds, whole) != whole {
                        let text = "entries are added only by those who may add every attribute";
                        self.original.notes.lost(&check.origin, text);
                    }
                }
                return classes.map(|class| if class.treatment.is_writable { adds } else { NEVER }).collect();
            }
            // slapd tests the new RDN's attribute on the old entry, and dirmesh on the new one. So an attribute counts
            // only if the client may write it wherever it may rename.
            Right::Rename => {
                let renames = self.certain(on_entry, right);
                let rename = |class: &Class| {
                    let writes = facts.whatever(on_class(class, WRITING), &facts.those(Fact::is_unknown));
                    let kept = facts
                        .but(renames, facts.somehow(facts.but(renames, writes), &facts.those(Fact::varies_by_entry)));
                    if let Some(kind) = class.attributes.iter().find(|kind| NAMING.contains(&kind.name.as_str()))
                        && kept != facts.and(renames, on_class(class, WRITING))
                    {
                        let name = &kind.name;
                        let text = format_args!(
                            "renaming by {name} is kept only for those who may write it wherever they may rename"
                        );
                        self.original.notes.lost(head, text);
                    }
                    kept
                };
                let names = |class: &Class| {
                    class.treatment.is_writable && !class.treatment.is_guarded && !class.treatment.is_password
                };
                return classes.map(|class| if names(class) { rename(class) } else { NEVER }).collect();
            }
        };
        self.guard_secrets(each, head)
    }

    /// The entries and connections for which slapd may refuse the right password. Its client is still anonymous.
    pub fn refused_binds(&self, bound: Condition) -> Condition {
        let (facts, schema) = (self.facts, self.original.schema);
        let binders = facts.but(self.possible, bound);
        let accepted = match schema.attribute(PASSWORD.as_bytes()).filter(|_| self.guards.no_passwords.is_none()) {
            Some(kind) => {
                self.own.granted(&classes::fits(schema, self.acls, Subject::Attribute(kind)), AUTH, self.possible)
            }
            None => NEVER,
        };
        let refused = facts.but(binders, self.certain(facts.and(accepted, binders), Right::Bind));
        facts.somehow(refused, &facts.those(|fact| *fact == Fact::Bound || fact.names_clients()))
    }

    fn on_entry(&self, right: Right) -> Condition {
        let pseudo = |privileges: &Privileges<'_>, name, wanted| {
            privileges.granted(
                &classes::fits(self.original.schema, self.acls, Subject::Pseudo(name)),
                wanted,
                self.possible,
            )
        };
        let with_parent =
            |wanted| self.facts.and(pseudo(&self.own, "entry", wanted), pseudo(&self.parent, "children", wanted));
        let privileges = match right {
            Right::Read => pseudo(&self.own, "entry", READ | SEARCH),
            Right::Write | Right::Bind => self.possible,
            Right::Add => with_parent(ADD),
            Right::Delete => with_parent(DELETE),
            Right::Rename => with_parent(WRITING),
        };
        self.facts.and(privileges, self.guards.passes(right))
    }

    /// Keeps what holds whatever the unknown facts, and lists those on which more would depend.
    fn certain(&self, condition: Condition, right: Right) -> Condition {
        let facts = self.facts;
        let is_unknown = facts.those(Fact::is_unknown);
        for variable in facts.variables(condition).into_iter().filter(|&variable| is_unknown(variable)) {
            if let (Fact::Unknown(what), origin) = facts.fact(variable) {
                self.original.notes.refused(&origin, what, tables::name(right));
            }
        }
        facts.whatever(condition, &is_unknown)
    }

    /// A rule for all attributes is seldom meant to hand out Kerberos keys or Samba hashes.
    fn guard_secrets(&self, mut each: Vec<Condition>, head: &Origin) -> Vec<Condition> {
        let password = self.classes.iter().zip(&each).find(|(class, _)| class.treatment.is_password);
        let (password, mut narrowed) = (password.map_or(NEVER, |(_, &password)| password), BTreeSet::new());
        for (class, wanted) in self.classes.iter().zip(&mut each).filter(|(class, _)| class.treatment.is_guarded) {
            if std::mem::replace(wanted, self.facts.and(*wanted, password)) != *wanted {
                narrowed.extend(class.attributes.iter().map(|kind| kind.name.as_str()));
            }
        }
        for name in narrowed {
            let text = format_args!("no rule names the secret {name}, so it is open only where userPassword is");
            self.original.notes.lost(head, text);
        }
        each
    }
}
