//! The second pass: each entry becomes a record, which depends on the file alone.

use replication::link::Change;
use replication::{Author, Cookie, Fact, Head, Life, Name, Parent, Record, ValueKey, Values};
use schema::{Dn, Violation, ldif};

use super::fault::Fault;
use super::fill::Built;
use super::identity::{Identity, values_of};
use super::survey::Survey;
use super::{Import, Report};
use crate::bulk::error::Result;
use crate::write::{first_facts, rdn_fact};
use crate::{Error, Refusal};

pub(super) struct Builder<'a> {
    pub(super) import: &'a Import<'a>,
    pub(super) survey: &'a Survey<'a>,
}

impl Builder<'_> {
    /// The records must not be stored if the report has a fault.
    pub(super) fn build_all(
        &self,
        entries: &[ldif::Entry],
        mut take: impl FnMut(Built) -> Result<()>,
    ) -> Result<Report> {
        let mut report = Report::default();
        entries.iter().filter_map(|entry| self.build(entry, &mut report)).try_for_each(&mut take)?;
        Ok(report)
    }

    fn build(&self, entry: &ldif::Entry, report: &mut Report) -> Option<Built> {
        let (settings, stamp) = (self.import.settings, self.survey.stamp);
        // The survey has reported an entry that has no identity.
        let identity = Identity::of(settings, entry).ok()?;
        let rdn =
            rdn_fact(settings, &identity.dn).map_err(|error| report.faults.push(Fault::at(entry.line, error))).ok()?;
        let earlier_faults = report.faults.len();
        let sorted = self.sort(entry, &identity, report);

        let file_unix_seconds = (stamp.unix_micros() / 1_000_000).cast_signed();
        let created = sorted.created_unix_seconds.or(sorted.modified_unix_seconds).unwrap_or(file_unix_seconds);
        let modified_unix_seconds = sorted.modified_unix_seconds.unwrap_or(created);
        let modifier = sorted.modifier.filter(|modifier| *modifier != sorted.creator);
        let mut record = Record::default();
        if !identity.is_glue {
            let resolve = |key: &[u8]| Ok(self.survey.find(key).filter(|to| !to.is_glue()).map(|to| to.uuid));
            let facts = first_facts(settings, sorted.attributes, &rdn, stamp, &resolve);
            record.attributes = facts.map_err(|error| report.faults.extend(self.locate(entry, error))).ok()?;
            sorted.unreadable.iter().for_each(|value| self.add_as_written(&mut record, value));
            // A line that was left out would make the entry seem to lack it.
            if !sorted.is_marked && report.faults.len() == earlier_faults {
                report.faults.extend(self.violations(&record).into_iter().map(|found| self.blame(entry, found)));
            }
        }
        let deleted = || Life::Deleted { seen: Cookie::default(), by: Author::default() };
        record.head = Head {
            created: Fact::some(stamp, Author { dn: sorted.creator, unix_seconds: created }),
            touched: modifier.and_then(|dn| Fact::some(stamp, Author { dn, unix_seconds: modified_unix_seconds })),
            rdn: Fact::some(stamp, rdn),
            parent: Fact::some(stamp, self.parent(&identity.dn)?),
            life: identity.is_glue.then(|| Fact { csn: stamp, value: deleted() }),
            ..Head::default()
        };
        Some((Change { uuid: identity.uuid, record, modified_unix_seconds }, sorted.is_marked))
    }

    /// The survey has reported one that is missing.
    fn parent(&self, dn: &Dn) -> Option<Parent> {
        match dn.depth().saturating_sub(self.import.settings.suffix.depth()) {
            0 => Some(Parent::None),
            1 => Some(Parent::Suffix),
            _ => self.survey.find(dn.ancestor_key(1)).map(|parent| Parent::Entry(parent.uuid)),
        }
    }

    /// The schema cannot read it, so its bytes are its key.
    fn add_as_written(&self, record: &mut Record, value: &ldif::Value<'_>) {
        let fact = Fact { csn: self.survey.stamp, value: Some(value.bytes.into()) };
        let values = Values::from(vec![(ValueKey::plain(value.bytes), fact)]);
        let known = self.import.settings.schema.description(value.description);
        let name = Name::new(known.as_ref().map_or(value.description, |known| known.text().as_bytes()));
        let attributes = [(name, replication::Attribute { cleared: None, values })].into();
        // A merge keeps an import's facts only beside their creation.
        let head = Head { created: Fact::some(self.survey.stamp, Author::default()), ..Head::default() };
        record.merge(Record { head, attributes });
    }

    /// Checked here and not by the store, which has not seen the members that come later in the file.
    fn violations(&self, record: &Record) -> Vec<Violation> {
        let classes = record.attributes.get(&Name::new(b"objectClass"));
        self.import.settings.schema.check_entry(
            classes.into_iter().flat_map(|classes| classes.values.present()).map(|(_, class)| &**class),
            record.attributes.iter().map(|(name, attribute)| (&**name, attribute.values.len())),
        )
    }

    fn blame(&self, entry: &ldif::Entry, violation: Violation) -> Fault {
        let line = match &violation {
            Violation::NotAllowed(name) | Violation::SingleValue(name) => self.last_line_of(entry, name),
            _ => entry.line,
        };
        Fault::at(line, violation)
    }

    fn locate(&self, entry: &ldif::Entry, error: Error) -> Vec<Fault> {
        let faults = self.bad_values(entry);
        let line = match &error {
            _ if !faults.is_empty() => return faults,
            Error::Refused(refusal) if let Refusal::ValueExists(name) = &**refusal => self.last_line_of(entry, name),
            _ => entry.line,
        };
        vec![Fault::at(line, error)]
    }

    fn last_line_of(&self, entry: &ldif::Entry, name: &str) -> u64 {
        values_of(self.import.settings, entry, name).last().map_or(entry.line, |value| value.line)
    }
}
