//! Makes literals follow the entry that they name.

use replication::{Attribute, Bytes, Csn, Fact, KeyKind, Name, Record, bounded, ordered_part};
use schema::Dn;

use crate::keys::{self, Id};
use crate::layer::Table;
use crate::{Result, Transaction};

impl Transaction<'_> {
    /// Binds the literals that name the live entry at `dn` or, with `below`, any at or below it. A binding adds and
    /// removes no value, so it cannot undo a concurrent removal.
    pub(crate) fn bind_literals(&self, dn: &Dn, below: bool, csn: Csn) -> Result<()> {
        for name in &self.settings().link_attributes {
            let mut found: Vec<(Bytes, Id)> = Vec::new();
            if below {
                let form_at = keys::literal(name, &[]).len();
                for set in self.rows.sets(Table::Links, &keys::literal(name, ordered_part(dn.key())), &[])? {
                    let (key, groups) = set?;
                    found.extend(groups.load_few()?.into_iter().map(|group| (key[form_at..].into(), group)));
                }
            } else {
                let form = bounded(dn.key());
                let groups = self.rows.set(Table::Links, &keys::literal(name, &form))?.load_few()?;
                found.extend(groups.into_iter().map(|group| (form.clone(), group)));
            }
            found.iter().try_for_each(|(form, group)| self.bind_in_group(*group, name, form, dn, csn))?;
        }
        Ok(())
    }

    fn bind_in_group(&self, group: Id, name: &Name, form: &[u8], top: &Dn, csn: Csn) -> Result<()> {
        let mut rows = Vec::new();
        self.literal_rows(group, name, form, &mut rows)?;
        let (literals, mut bindings) = (Attribute { cleared: None, values: rows.into() }, Vec::new());
        for (key, text) in literals.values.present() {
            if let (KeyKind::Literal(_), None) = (key.kind(), literals.target(key))
                && let Some(dn) =
                    self.schema().parse_dn(text).ok().filter(|dn| dn.is_within(top) && *bounded(dn.key()) == *form)
                && let Some(target) = self.resolve_member(dn.key())?
            {
                bindings.push((key.binding(), Fact { csn, value: Some(target.as_bytes()[..].into()) }));
            }
        }
        if !bindings.is_empty() {
            let attributes = [(name.clone(), Attribute { cleared: None, values: bindings.into() })].into();
            self.apply(self.head(group)?.0, Record { attributes, ..Record::default() }, None)?;
        }
        Ok(())
    }
}
