//! slapd's own decision, as a condition: the first rule that fits, its first clause that fits, and what that says.

use std::cell::OnceCell;

use super::classes::Fit;
use super::facts::{self, About, Fact, Facts};
use super::logic::{ALWAYS, Condition, NEVER};
use super::parse::{AUTH, Acl, Clause, Control, READING};
use super::terms::{Side, Terms};

/// The rules of a database, as they are tested on an entry or on its parent.
pub struct Privileges<'a> {
    facts: &'a Facts,
    rules: Vec<Rule<'a>>,
    possible_entries: OnceCell<Condition>,
}

struct Rule<'a> {
    what: Condition,
    /// Whether it covers an attribute that it fits only partly.
    doubt: Condition,
    clauses: Vec<(Condition, &'a Clause)>,
}

impl<'a> Privileges<'a> {
    pub fn new(terms: &Terms<'a>, acls: &'a [Acl], side: Side) -> Self {
        let facts = terms.facts;
        let rule = |acl: &'a Acl| {
            let origin = &acl.origin;
            let clause = |clause: &'a Clause| {
                let mut who = facts.all(clause.who.iter().map(|term| terms.who(term, side, origin)));
                if clause.is_for_own_dn {
                    // With `dnattr`, it also fits a client that is not listed yet.
                    let others = clause.who.iter().filter(|term| term.key != "dnattr");
                    let others = facts.all(others.map(|term| terms.who(term, side, origin)));
                    let value = facts.unknown(About::Client, origin, format_args!("the value in `{}`", clause.text));
                    who = facts.all([others, value, facts.of(Fact::Bound, origin)]);
                }
                (who, clause)
            };
            Rule {
                what: facts.all(acl.what.iter().map(|term| terms.what(term, side, origin))),
                doubt: facts.unknown(About::Entry, origin, format_args!("`attrs={}`", acl.attributes.join(","))),
                clauses: acl.clauses.iter().map(clause).collect(),
            }
        };
        Self { facts, rules: acls.iter().map(rule).collect(), possible_entries: OnceCell::new() }
    }

    /// Where slapd gives all of `wanted` on what the rules fit in this way. It is false outside `possible`.
    pub fn granted(&self, fits: &[Fit], wanted: u8, possible: Condition) -> Condition {
        let each = (0..8).map(|at| 1 << at).filter(|privilege| wanted & privilege != 0);
        // Ruling out impossible entries at each step keeps the steps small. The rest can wait for the end.
        let entries = *self.possible_entries.get_or_init(|| self.facts.somehow(possible, &facts::is_about_client));
        self.facts.and(self.facts.all(each.map(|privilege| self.granted_one(fits, privilege, entries))), possible)
    }

    /// Works from the last rule to the first. Each pair is the outcome without and with the privilege held so far.
    fn granted_one(&self, fits: &[Fit], privilege: u8, possible: Condition) -> Condition {
        let facts = self.facts;
        if self.rules.is_empty() {
            return if privilege & (AUTH | READING) != 0 { possible } else { NEVER };
        }
        let mut later_rules = [NEVER; 2];
        for (rule, fit) in self.rules.iter().zip(fits).rev().filter(|(_, fit)| **fit != Fit::No) {
            let mut later_clauses = [NEVER; 2];
            for (who, clause) in rule.clauses.iter().rev() {
                later_clauses = [false, true].map(|held| {
                    let holds = usize::from(clause.sets & privilege != 0 || held && clause.clears & privilege == 0);
                    let outcome = match clause.control {
                        Control::Stop => [NEVER, ALWAYS][holds],
                        Control::Continue => later_clauses[holds],
                        Control::Break => later_rules[holds],
                    };
                    facts.choose(*who, outcome, later_clauses[usize::from(held)])
                });
            }
            let what = if *fit == Fit::Partly { facts.and(rule.what, rule.doubt) } else { rule.what };
            later_rules =
                [0, 1].map(|held| facts.and(possible, facts.choose(what, later_clauses[held], later_rules[held])));
        }
        later_rules[0]
    }
}
