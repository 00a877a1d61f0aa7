//! Conditions over yes-or-no facts, as reduced ordered binary decision diagrams: equal conditions are equal values.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

/// A diagram can grow exponentially, so the work is bounded.
const MAX_STEPS: usize = 3_000_000;

/// Its number is also its place in the order of tests.
pub type Variable = u32;
/// Facts that all have the given truth.
pub type Case = Vec<(Variable, bool)>;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Condition(u32);

pub const NEVER: Condition = Condition(0);
pub const ALWAYS: Condition = Condition(1);

/// A test, and what holds if it fails and if it passes.
type Node = (Variable, Condition, Condition);

pub struct Logic {
    nodes: RefCell<Vec<Node>>,
    known: RefCell<HashMap<Node, Condition>>,
    choices: RefCell<HashMap<[Condition; 3], Condition>>,
}

impl Logic {
    pub fn new() -> Self {
        let ends = [NEVER, ALWAYS].map(|end| (Variable::MAX, end, end));
        Self { nodes: RefCell::new(ends.into()), known: RefCell::default(), choices: RefCell::default() }
    }

    /// Once it is, no result means anything.
    pub fn is_spent(&self) -> bool {
        self.choices.borrow().len() > MAX_STEPS
    }

    pub fn variable(&self, variable: Variable) -> Condition {
        self.node((variable, NEVER, ALWAYS))
    }

    pub fn not(&self, condition: Condition) -> Condition {
        self.choose(condition, NEVER, ALWAYS)
    }

    pub fn and(&self, one: Condition, other: Condition) -> Condition {
        self.choose(one, other, NEVER)
    }

    pub fn or(&self, one: Condition, other: Condition) -> Condition {
        self.choose(one, ALWAYS, other)
    }

    pub fn but(&self, one: Condition, unless: Condition) -> Condition {
        self.choose(unless, NEVER, one)
    }

    pub fn all(&self, conditions: impl IntoIterator<Item = Condition>) -> Condition {
        conditions.into_iter().fold(ALWAYS, |all, next| self.and(next, all))
    }

    pub fn any(&self, conditions: impl IntoIterator<Item = Condition>) -> Condition {
        conditions.into_iter().fold(NEVER, |any, next| self.or(next, any))
    }

    pub fn choose(&self, test: Condition, then: Condition, otherwise: Condition) -> Condition {
        match test {
            ALWAYS => return then,
            NEVER => return otherwise,
            _ if then == otherwise || self.is_spent() => return otherwise,
            _ if (then, otherwise) == (ALWAYS, NEVER) => return test,
            _ => {}
        }
        let key = [test, then, otherwise];
        if let Some(&known) = self.choices.borrow().get(&key) {
            return known;
        }
        let nodes = key.map(|condition| self.parts(condition));
        let first = nodes[0].0.min(nodes[1].0).min(nodes[2].0);
        let [low, high] = [false, true].map(|truth| {
            let [test, then, otherwise] = [0, 1, 2].map(|at| match nodes[at] {
                (variable, _, _) if variable != first => key[at],
                (_, low, high) => [low, high][usize::from(truth)],
            });
            self.choose(test, then, otherwise)
        });
        let chosen = self.node((first, low, high));
        self.choices.borrow_mut().insert(key, chosen);
        chosen
    }

    /// Where the condition holds whatever the truth of the `open` variables.
    pub fn whatever(&self, condition: Condition, open: &dyn Fn(Variable) -> bool) -> Condition {
        self.eliminate(condition, open, &mut HashMap::new())
    }

    /// Where it holds for some truth of them.
    pub fn somehow(&self, condition: Condition, open: &dyn Fn(Variable) -> bool) -> Condition {
        self.not(self.whatever(self.not(condition), open))
    }

    fn eliminate(
        &self,
        condition: Condition,
        open: &dyn Fn(Variable) -> bool,
        done: &mut HashMap<Condition, Condition>,
    ) -> Condition {
        let (variable, low, high) = self.parts(condition);
        if low == high {
            return condition;
        }
        if let Some(&known) = done.get(&condition) {
            return known;
        }
        let (low, high) = (self.eliminate(low, open, done), self.eliminate(high, open, done));
        let result = if open(variable) { self.and(low, high) } else { self.node((variable, low, high)) };
        done.insert(condition, result);
        result
    }

    pub fn of_case(&self, case: &[(Variable, bool)]) -> Condition {
        let literal = |&(variable, truth): &(Variable, bool)| match truth {
            true => self.variable(variable),
            false => self.node((variable, ALWAYS, NEVER)),
        };
        self.all(case.iter().rev().map(literal))
    }

    /// A case in which the condition holds, with as few true facts as come easily.
    pub fn example(&self, mut condition: Condition) -> Option<Case> {
        let mut case = Vec::new();
        while condition != ALWAYS && condition != NEVER {
            let (variable, low, high) = self.parts(condition);
            case.push((variable, low == NEVER));
            condition = if low == NEVER { high } else { low };
        }
        (condition == ALWAYS && !self.is_spent()).then_some(case)
    }

    /// Whether the condition can hold in this case, which is in the order of its variables.
    pub fn can_hold(&self, condition: Condition, case: &[(Variable, bool)]) -> bool {
        self.reach(condition, case).contains(&ALWAYS)
    }

    /// The variables that the condition depends on.
    pub fn variables(&self, condition: Condition) -> HashSet<Variable> {
        self.reach(condition, &[]).into_iter().map(|node| self.parts(node).0).collect()
    }

    fn reach(&self, condition: Condition, case: &[(Variable, bool)]) -> HashSet<Condition> {
        let (mut seen, mut pending) = (HashSet::new(), vec![condition]);
        while let Some(condition) = pending.pop() {
            if seen.insert(condition) {
                let (variable, low, high) = self.parts(condition);
                match case.binary_search_by_key(&variable, |&(variable, _)| variable) {
                    Ok(at) => pending.push(if case[at].1 { high } else { low }),
                    Err(_) => pending.extend([low, high]),
                }
            }
        }
        seen
    }

    fn parts(&self, condition: Condition) -> Node {
        self.nodes.borrow()[condition.0 as usize]
    }

    fn node(&self, node: Node) -> Condition {
        if node.1 == node.2 {
            return node.1;
        }
        *self.known.borrow_mut().entry(node).or_insert_with(|| {
            let mut nodes = self.nodes.borrow_mut();
            nodes.push(node);
            Condition(nodes.len() as u32 - 1)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_holds_on_both_sides_of_an_open_fact_remains() {
        let logic = Logic::new();
        let [open, user, own] = [0, 1, 2].map(|variable| logic.variable(variable));
        let granted = logic.choose(open, logic.or(user, own), user);
        assert_eq!(logic.whatever(granted, &|variable| variable == 0), user);
        assert_eq!(logic.somehow(granted, &|variable| variable == 0), logic.or(own, user));
        assert!(logic.can_hold(granted, &[(1, false)]) && !logic.can_hold(granted, &[(0, false), (1, false)]));
    }
}
