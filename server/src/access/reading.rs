//! What an actor sees. Whoever reads an entry for a client does so through its [`View`].

use schema::Dn;
use storage::{Entry, Error, Readable, Refusal, Result, Screen, Snapshot};

use super::actor::Actor;
use super::rule::{Place, Right, RuleSet};
use super::sight::bit;
use super::target::Target;
use super::{Denied, Identity};

/// The attributes of one entry that an actor may read.
#[derive(Clone, Copy)]
pub struct View<'a> {
    actor: &'a Actor,
    reaching: RuleSet,
    all_plain: bool,
    /// The verdict on the attributes that no rule lists.
    rest: bool,
}

impl Actor {
    /// Asked before the entry is looked up, so that a refusal does not tell whether it exists.
    pub fn may_read(&self) -> std::result::Result<(), Denied> {
        match **self {
            _ if self.sight.reads_anything => Ok(()),
            Identity::Anonymous => Err(Denied::AnonymousRead),
            _ => Err(Denied::Read),
        }
    }

    pub fn is_screened(&self) -> bool {
        self.sight.is_screened
    }

    #[inline]
    pub fn view(&self, entry: &Entry<'_>) -> Result<View<'_>> {
        let (sight, mut reaching) = (&self.sight, self.sight.certain);
        if !sight.tested.is_empty() {
            let target = Target::stored(entry);
            for &at in &sight.tested {
                if self.miss(at, &target)?.is_none() {
                    reaching = reaching.with(at);
                }
            }
        }
        let all_plain = sight.is_admin || reaching.meets(sight.allowing_all) && !reaching.meets(sight.denying);
        let rest = reaching.meets(sight.allowing_rest) && !reaching.meets(sight.denying_rest);
        Ok(View { actor: self, reaching, all_plain, rest })
    }

    /// The entry at `dn`, unless it is hidden.
    pub fn lookup<'s>(&self, snapshot: &'s Snapshot<'_>, dn: &Dn) -> Result<Option<Entry<'s>>> {
        match snapshot.lookup(dn)? {
            Some(entry) if self.view(&entry)?.shows_entry() => Ok(Some(entry)),
            _ => Ok(None),
        }
    }

    pub fn find<'s>(&self, snapshot: &'s Snapshot<'_>, dn: &Dn) -> Result<Entry<'s>> {
        self.lookup(snapshot, dn)?.ok_or_else(|| self.missing(snapshot, dn))
    }

    /// The one answer for an entry that is hidden and for one that is not there.
    pub(super) fn missing(&self, snapshot: &Snapshot<'_>, dn: &Dn) -> Error {
        let mut above = dn.up_to(&self.rules.suffix).skip(1);
        match above.find_map(|dn| self.lookup(snapshot, &dn).transpose()).transpose() {
            Ok(nearest) => {
                let matched = nearest.map(|entry| String::from_utf8_lossy(&entry.dn()).into_owned());
                Refusal::NoSuchObject { matched: matched.unwrap_or_default() }.into()
            }
            Err(error) => error,
        }
    }

    /// A search may start at a hidden entry on the way to what the client may read, since clients are given the suffix
    /// as their base.
    pub fn check_base(&self, snapshot: &Snapshot<'_>, base: &Dn) -> Result<()> {
        if !self.is_screened() || *base == self.rules.suffix {
            return Ok(());
        }
        let mut live = self.rules.list.iter().zip(&self.standings).filter(|(_, standing)| standing.is_ok());
        let leads_on = self.user().is_some_and(|own| own.is_within(base)) || live.any(|(rule, _)| {
            let is_below =
                matches!(&rule.place, Place::Subtree(dn) | Place::Entry(dn) | Place::Parent(dn) if dn.is_within(base));
            is_below && !rule.denies && rule.rights.contains(&Right::Read)
        });
        if leads_on && snapshot.lookup(base)?.is_some() { Ok(()) } else { self.find(snapshot, base).map(drop) }
    }

    /// Whether the client can tell that the entry is of this class, and read where its `pointer` leads.
    pub fn sees_as(&self, entry: &Entry<'_>, class: &str, pointer: &str) -> Result<bool> {
        let shows = |view: View<'_>| view.allows(b"objectClass") && view.allows(pointer.as_bytes());
        Ok(entry.has_class(class) && shows(self.view(entry)?))
    }
}

impl View<'_> {
    #[inline]
    pub fn shows_entry(&self) -> bool {
        let sight = &self.actor.sight;
        self.all_plain || self.reaching.meets(sight.allowing) && !self.reaching.meets(sight.denying_all)
    }
}

impl Readable for View<'_> {
    #[inline]
    fn allows(&self, description: &[u8]) -> bool {
        let sight = &self.actor.sight;
        let is_plainly_allowed = || self.all_plain || self.rest && sight.listed & bit(description) == 0;
        sight.is_admin
            || is_plainly_allowed() && !self.actor.rules.schema.is_secret(description)
            || self.actor.rules.permit(self.reaching, Right::Read, Some(description))
    }

    /// A row from before the schema made one of its attributes a secret still has it among the plain ones.
    fn allows_all_plain(&self) -> bool {
        self.all_plain && (self.actor.sight.is_admin || !self.actor.rules.schema.has_secrets_of_its_own())
    }

    fn screen(&self) -> Option<&dyn Screen> {
        if self.actor.is_screened() { Some(self.actor) } else { None }
    }
}

impl Screen for Actor {
    fn client(&self) -> &str {
        self.dn()
    }

    fn shows(&self, entry: &Entry<'_>, attribute: Option<&[u8]>) -> Result<bool> {
        let view = self.view(entry)?;
        Ok(attribute.map_or_else(|| view.shows_entry(), |attribute| view.allows(attribute)))
    }
}
