//! A decision in words, from the same tests that make it.

use schema::Dn;
use storage::{Result, Snapshot};

use super::actor::Actor;
use super::rule::{Right, Rule};
use super::standing::Miss;
use super::target::{Content, Target};

impl Actor {
    /// The verdict, and then a line for each rule about this right.
    pub fn explain(&self, snapshot: &Snapshot<'_>, right: Right, dn: &Dn, attribute: Option<&str>) -> Result<String> {
        if self.is_admin() {
            return Ok("Allowed: the admin may do anything.".into());
        }
        let entry = snapshot.lookup(dn)?;
        let target = Target::at(dn, entry.as_ref().map_or(Content::Unknown, Content::Stored));
        let (reaching, attribute) = (self.reaching(right, &target)?, attribute.map(str::as_bytes));
        let (mut lines, mut is_denied) = (Vec::new(), false);
        for (at, rule) in self.rules.list.iter().enumerate().filter(|(_, rule)| rule.rights.contains(&right)) {
            let decides = reaching.has(at) && self.rules.decides(rule, right, attribute);
            is_denied |= decides && rule.denies;
            let part = match self.miss(at, &target)? {
                Some(miss) => format!("does not apply: {}", miss.reason()),
                None if decides => if rule.denies { "denies it" } else { "allows it" }.into(),
                None if attribute.is_none() => "denies only some attributes".into(),
                None if rule.attributes.is_all() => "does not apply: this attribute is granted only by name".into(),
                None => "does not apply: it is about other attributes".into(),
            };
            lines.push(format!("  {} {part}", rule.name(right)));
        }
        if entry.is_none() {
            lines.push("No entry has this DN, so the verdict is for the most favourable content.".into());
        }
        let verdict = match self.rules.permit(reaching, right, attribute) {
            true if right == Right::Bind => "Allowed: no rule denies it.",
            true => "Allowed: a rule allows it, and none denies it.",
            false if is_denied => "Denied: a rule denies it, which outweighs any that allows it.",
            false => "Denied: no rule allows it.",
        };
        lines.insert(0, verdict.into());
        Ok(lines.join("\n"))
    }
}

impl Rule {
    fn name(&self, right: Right) -> String {
        match self.line {
            Some(line) => format!("the rule at line {line}"),
            None if right == Right::Read => "the default, that users read all but secrets,".into(),
            None => "the default, that users change their own password,".into(),
        }
    }
}

impl Miss {
    fn reason(self) -> &'static str {
        match self {
            Self::Who => "the client is not in `who`",
            Self::Unless => "the client is in `unless`",
            Self::Network => "the client's address is not in `from` (see --from)",
            Self::Tls => "the connection does not fit `tls` (see --tls)",
            Self::Place => "the entry is outside its `subtree`, `parent` or `entry`",
            Self::Filter => "the entry does not match its `filter`",
        }
    }
}
