//! Finds rules, of the kind that dirmesh has, that give one right where it is wanted and nowhere else.
//!
//! A rule cannot say "outside this subtree", nor "this client and also that". An allowing rule that would have to is
//! widened, and denying rules take back the excess. A denying rule that would have to is widened too, which can only
//! refuse more.

use std::collections::BTreeSet;

use super::super::notes::Origin;
use super::facts::{Fact, Facts};
use super::logic::{Case, Condition, NEVER};

pub struct Rule {
    pub denies: bool,
    pub case: Case,
    /// Places in the list of classes.
    pub classes: BTreeSet<usize>,
}

pub struct Cover<'a> {
    facts: &'a Facts,
    possible: Condition,
    pub rules: Vec<Rule>,
    /// The rules of the original for whose sake more is refused than was wanted.
    pub narrowed: BTreeSet<Origin>,
}

impl<'a> Cover<'a> {
    /// `wanted` has a condition for each class of attributes, with no unknown facts.
    pub fn new(facts: &'a Facts, possible: Condition, wanted: &[Condition]) -> Self {
        let mut cover = Self { facts, possible, rules: Vec::new(), narrowed: BTreeSet::new() };
        let classes = || 0..wanted.len();
        let forbidden: Vec<_> = wanted.iter().map(|&wanted| facts.but(possible, wanted)).collect();
        let (mut served, mut allowed) = (vec![NEVER; wanted.len()], vec![NEVER; wanted.len()]);
        for class in classes() {
            for case in cover.cases(facts.but(wanted[class], served[class]), forbidden[class]) {
                let widened = cover.widen(&case).0;
                let fits = |&other: &usize| other == class || other > class && !facts.can_hold(forbidden[other], &case);
                let sharing: BTreeSet<_> = classes().filter(fits).collect();
                for &other in &sharing {
                    served[other] = facts.choose(facts.of_case(&case), possible, served[other]);
                    allowed[other] = facts.choose(facts.of_case(&widened), possible, allowed[other]);
                }
                cover.add(false, widened, sharing);
            }
        }
        // An entry shows if any rule allows some of it, unless one denies all of it.
        let any_wanted = facts.any(wanted.iter().copied());
        let excess = facts.but(facts.any(allowed.iter().copied()), any_wanted);
        for case in cover.cases(excess, any_wanted) {
            cover.deny(&case, classes().collect(), wanted, &mut allowed);
        }
        for class in classes() {
            for case in cover.cases(facts.but(allowed[class], wanted[class]), wanted[class]) {
                let sharing =
                    classes().filter(|&other| other == class || class == 0 && !facts.can_hold(wanted[other], &case));
                cover.deny(&case, sharing.collect(), wanted, &mut allowed);
            }
        }
        cover
    }

    /// For a right that holds unless it is denied. Each case is kept whole.
    pub fn denials(facts: &'a Facts, possible: Condition, refused: Condition) -> Vec<Case> {
        let cover = Self { facts, possible, rules: Vec::new(), narrowed: BTreeSet::new() };
        cover.cases(refused, facts.but(possible, refused))
    }

    fn deny(&mut self, case: &Case, classes: BTreeSet<usize>, wanted: &[Condition], allowed: &mut [Condition]) {
        let (facts, (widened, dropped)) = (self.facts, self.widen(case));
        for &class in &classes {
            allowed[class] = facts.but(allowed[class], facts.of_case(&widened));
            if facts.can_hold(wanted[class], &widened) {
                self.narrowed.extend(dropped.iter().map(|&(variable, _)| facts.fact(variable).1));
            }
        }
        self.add(true, widened, classes);
    }

    fn add(&mut self, denies: bool, case: Case, classes: BTreeSet<usize>) {
        match self.rules.iter_mut().find(|rule| rule.denies == denies && rule.case == case) {
            Some(rule) => rule.classes.extend(classes),
            None => self.rules.push(Rule { denies, case, classes }),
        }
    }

    /// Few and wide cases that take in all of `needed` and none of `forbidden`.
    fn cases(&self, needed: Condition, forbidden: Condition) -> Vec<Case> {
        let (facts, mut cases) = (self.facts, Vec::new());
        let needed = facts.and(needed, self.possible);
        let mut left = needed;
        while let Some(mut case) = facts.example(left) {
            let mut order = case.clone();
            order.sort_by_cached_key(|&(variable, truth)| match facts.fact(variable).0 {
                Fact::Bound => 3,
                _ if truth => 2,
                Fact::Subtree(_) | Fact::Parent(_) => 0,
                _ => 1,
            });
            for literal in order {
                let wider: Case = case.iter().copied().filter(|kept| *kept != literal).collect();
                if !facts.can_hold(forbidden, &wider) {
                    case = wider;
                }
            }
            left = facts.but(left, facts.of_case(&case));
            cases.push(case);
        }
        for at in (0..cases.len()).rev() {
            let case = cases.remove(at);
            let own = facts.and(needed, facts.of_case(&case));
            let overlapping = cases.iter().filter(|other| facts.can_hold(own, other));
            if overlapping.fold(own, |own, other| facts.but(own, facts.of_case(other))) != NEVER {
                cases.insert(at, case);
            }
        }
        cases
    }

    /// What a rule can say of the case, and what it cannot.
    fn widen(&self, case: &Case) -> (Case, Case) {
        let named = case.iter().filter(|&&(variable, truth)| truth && self.facts.fact(variable).0.names_clients());
        let who = named.min_by_key(|(variable, _)| !matches!(self.facts.fact(*variable).0, Fact::Client(_)));
        case.iter().partition(|&literal| match (self.facts.fact(literal.0).0, literal.1) {
            (Fact::Subtree(_) | Fact::Parent(_), false) => false,
            (fact, true) if fact.names_clients() => Some(literal) == who,
            _ => true,
        })
    }
}
