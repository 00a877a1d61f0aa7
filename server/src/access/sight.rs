//! The rules about reading, prepared once for each actor.

use super::rule::{Right, RuleSet, Rules};
use super::standing::{Miss, Standing};

/// An actor's rules about reading, sorted so that the usual entry costs a few operations on bits.
pub(super) struct Sight {
    pub is_admin: bool,
    /// Those that apply to every entry, and those that must be tested on each.
    pub certain: RuleSet,
    pub tested: Vec<usize>,
    pub allowing: RuleSet,
    pub allowing_all: RuleSet,
    pub denying: RuleSet,
    pub denying_all: RuleSet,
    pub allowing_rest: RuleSet,
    pub denying_rest: RuleSet,
    /// The [`bit`]s of the names that the rules list. All other attributes but secrets share one verdict.
    pub listed: u64,
    /// Whether anything but secrets may be hidden.
    pub is_screened: bool,
    pub reads_anything: bool,
}

impl Sight {
    pub fn new(rules: &Rules, standings: &[Result<Standing, Miss>], is_admin: bool) -> Self {
        let allowing_all = rules.select(|rule| !rule.denies && rule.attributes.is_all());
        let (mut certain, mut live, mut tested) = (RuleSet::default(), RuleSet::default(), Vec::new());
        for (at, (rule, standing)) in rules.list.iter().zip(standings).enumerate() {
            let (Ok(standing), true) = (standing, rule.rights.contains(&Right::Read) && !is_admin) else { continue };
            live = live.with(at);
            if standing.is_certain(rule) {
                certain = certain.with(at);
            } else {
                tested.push(at);
            }
        }
        let reads_all = certain.meets(allowing_all);
        tested.retain(|&at| {
            !reads_all || rules.list[at].denies || rules.list[at].attributes.names_a_secret(&rules.schema)
        });
        let live_rules = rules.list.iter().enumerate().filter(|&(at, _)| live.has(at));
        let listed = live_rules.flat_map(|(_, rule)| rule.attributes.named.iter().chain(&rule.attributes.except));
        let (allowing, denying) = (rules.select(|rule| !rule.denies), rules.select(|rule| rule.denies));
        Self {
            is_admin,
            certain,
            tested,
            allowing,
            allowing_all,
            denying,
            denying_all: rules.select(|rule| rule.denies && rule.attributes.is_all()),
            allowing_rest: rules.select(|rule| !rule.denies && rule.attributes.wildcard),
            denying_rest: rules.select(|rule| rule.denies && rule.attributes.wildcard),
            listed: listed.fold(0, |bits, name| bits | bit(name.as_bytes())),
            is_screened: !is_admin && (!reads_all || live.meets(denying)),
            reads_anything: is_admin || live.meets(allowing),
        }
    }
}

/// One of 64 bits, the same for every spelling of a name and with any options.
#[inline]
pub(super) fn bit(description: &[u8]) -> u64 {
    let length = description.iter().position(|&byte| byte == b';').unwrap_or(description.len());
    1 << ((usize::from(description.first().map_or(0, u8::to_ascii_lowercase)) + 7 * length) % 64)
}
