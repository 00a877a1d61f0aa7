//! Turns references between definitions into positions, and works out inheritance.

use std::sync::Arc;

use super::definition::{Definition, Subject};
use super::{SchemaCause, SchemaError};
use crate::class::Bits;
use crate::names::{NameTable, excerpt};
use crate::rule::Purpose;
use crate::secret::has_secret_name;
use crate::syntax::{SYNTAXES, Syntax};
use crate::{AttributeType, ObjectClass, Published, Rule, Schema, Usage, publish};

pub(super) fn resolve(definitions: Vec<Definition>) -> Result<Schema, SchemaError> {
    let of = |subject| Group::new(definitions.iter().filter(|definition| definition.subject == subject).collect());
    let (declared, attributes, classes) = (of(Subject::Syntax), of(Subject::Attribute), of(Subject::Class));

    let mut syntaxes = SYNTAXES.to_vec();
    for definition in declared.definitions.iter().filter(|new| SYNTAXES.iter().all(|known| known.0 != new.oid)) {
        let stand_in = SYNTAXES.iter().find(|known| Some(known.0) == definition.terms.syntax.as_deref());
        let remark = definition.remark.as_deref().filter(|remark| !remark.is_empty()).unwrap_or(definition.name());
        syntaxes.push((&definition.oid, remark, stand_in.map_or(Syntax::Octets, |known| known.2)));
    }

    let attribute_types = resolve_attributes(&attributes, &syntaxes)?;
    let mut schema = Schema {
        classes: resolve_classes(&classes, &attributes)?,
        has_own_secrets: attribute_types.iter().any(|kind| kind.secret && !has_secret_name(kind.name.as_bytes())),
        attributes: attribute_types.into_iter().map(Arc::new).collect(),
        attribute_names: attributes.names,
        class_names: classes.names,
        published: Published::default(),
        fingerprint: 0,
    };
    schema.published = Published::new(&schema, syntaxes.iter().map(|&(oid, name, _)| (oid, name)));
    schema.fingerprint = publish::fingerprint(&schema);
    Ok(schema)
}

/// The definitions of one subject, in their final order.
struct Group<'a> {
    definitions: Vec<&'a Definition>,
    names: NameTable,
}

impl<'a> Group<'a> {
    fn new(definitions: Vec<&'a Definition>) -> Self {
        let labels = definitions
            .iter()
            .enumerate()
            .flat_map(|(at, definition)| definition.labels().map(move |label| (label, at)));
        Self { names: NameTable::new(labels), definitions }
    }

    /// Sorted, without repeats.
    fn find_all(&self, user: &Definition, names: &[String], what: &'static str) -> Result<Vec<usize>, SchemaError> {
        let find = |name: &String| self.names.find(name.as_bytes()).ok_or_else(|| unknown(user, what, name));
        let mut found = names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        found.sort_unstable();
        found.dedup();
        Ok(found)
    }

    /// For each definition: itself, then everything above it, nearest first.
    fn lineages(&self, superiors: &[Vec<usize>]) -> Result<Vec<Vec<usize>>, SchemaError> {
        let lineage = |(start, definition): (usize, &&Definition)| {
            let mut lineage = vec![start];
            let mut visited = 0;
            while let Some(&at) = lineage.get(visited) {
                for &superior in &superiors[at] {
                    if superior == start {
                        return Err(definition.place.error(SchemaCause::Cycle(definition.name().into())));
                    }
                    if !lineage.contains(&superior) {
                        lineage.push(superior);
                    }
                }
                visited += 1;
            }
            Ok(lineage)
        };
        self.definitions.iter().enumerate().map(lineage).collect()
    }

    /// For each definition: its name, then the names of everything below it.
    fn families(&self, lineages: &[Vec<usize>]) -> Vec<Vec<String>> {
        let mut families: Vec<_> =
            self.definitions.iter().map(|definition| vec![definition.name().to_owned()]).collect();
        for (definition, lineage) in self.definitions.iter().zip(lineages) {
            lineage[1..].iter().for_each(|&above| families[above].push(definition.name().to_owned()));
        }
        families
    }
}

fn resolve_attributes(group: &Group, syntaxes: &[(&str, &str, Syntax)]) -> Result<Vec<AttributeType>, SchemaError> {
    let (mut superiors, mut own_rules, mut own_syntaxes) = (Vec::new(), Vec::new(), Vec::new());
    for definition in &group.definitions {
        superiors.push(group.find_all(definition, &definition.terms.superiors, "attribute")?);
        own_rules.push(named_rules(definition)?);
        let find = |oid: &String| {
            syntaxes.iter().find(|known| known.0 == oid).ok_or_else(|| unknown(definition, "syntax", oid))
        };
        own_syntaxes.push(definition.terms.syntax.as_ref().map(find).transpose()?);
    }
    let lineages = group.lineages(&superiors)?;
    let mut types = Vec::new();
    for (position, family) in group.families(&lineages).into_iter().enumerate() {
        let (definition, lineage) = (group.definitions[position], &lineages[position]);
        let (name, terms) = (definition.name().to_owned(), &definition.terms);
        let Some(&(syntax_oid, _, syntax)) = lineage.iter().find_map(|&at| own_syntaxes[at]) else {
            return Err(definition.place.error(SchemaCause::NoSyntax(name)));
        };
        let mut rules = [0, 1, 2].map(|slot| lineage.iter().find_map(|&at| own_rules[at][slot]));
        if rules[0].is_none() && lineage.iter().any(|&at| group.definitions[at].rules_from_syntax) {
            let equality = usual_equality(syntax);
            let sibling = |slot: usize, purpose| rules[slot].or_else(|| equality?.sibling(purpose));
            rules = [equality, sibling(1, Purpose::Ordering), sibling(2, Purpose::Substrings)];
        }
        let mut names = lineage.iter().flat_map(|&at| &group.definitions[at].names);
        types.push(AttributeType {
            name,
            aliases: definition.names.iter().skip(1).cloned().collect(),
            oid: definition.oid.clone(),
            syntax_oid: syntax_oid.to_owned(),
            equality: rules[0],
            ordering: rules[1],
            substrings: rules[2],
            single_value: terms.single_value,
            operational: terms.usage != Usage::UserApplications,
            no_user_modification: terms.no_user_modification,
            secret: names.any(|name| has_secret_name(name.as_bytes())),
            usage: terms.usage,
            family,
            supertype: lineage.get(1).map(|&at| group.definitions[at].name().to_owned()),
            remark: definition.remark.clone(),
            collective: terms.collective,
            syntax,
            position,
        });
    }
    Ok(types)
}

fn named_rules(definition: &Definition) -> Result<[Option<Rule>; 3], SchemaError> {
    const SLOTS: [(&str, Rule); 3] = [
        ("EQUALITY", Rule::CaseIgnore),
        ("ORDERING", Rule::CaseIgnoreOrdering),
        ("SUBSTR", Rule::CaseIgnoreSubstrings),
    ];
    let mut rules = [None; 3];
    for ((rule, name), (keyword, example)) in rules.iter_mut().zip(&definition.terms.rules).zip(SLOTS) {
        let Some(name) = name else { continue };
        let bad = || SchemaCause::BadRule { name: excerpt(name.as_bytes()), keyword, example: example.name() };
        let found = Rule::named(name.as_bytes()).filter(|rule| rule.purpose() == example.purpose());
        *rule = Some(found.ok_or_else(|| definition.place.error(bad()))?);
    }
    Ok(rules)
}

fn usual_equality(syntax: Syntax) -> Option<Rule> {
    Some(match syntax {
        Syntax::Directory | Syntax::Printable | Syntax::Country | Syntax::Ia5 | Syntax::UtcTime => Rule::CaseIgnore,
        Syntax::BitString => Rule::BitString,
        Syntax::Boolean => Rule::Boolean,
        Syntax::Csn => Rule::Csn,
        Syntax::Dn => Rule::DistinguishedName,
        Syntax::Integer => Rule::Integer,
        Syntax::NameAndUid => Rule::UniqueMember,
        Syntax::Numeric => Rule::NumericString,
        Syntax::Oid => Rule::ObjectIdentifier,
        Syntax::Telephone => Rule::TelephoneNumber,
        Syntax::Time => Rule::GeneralizedTime,
        Syntax::Uuid => Rule::Uuid,
        Syntax::DeliveryMethod
        | Syntax::Der
        | Syntax::Octets
        | Syntax::Postal
        | Syntax::Printables
        | Syntax::Structured => return None,
    })
}

fn resolve_classes(group: &Group, attributes: &Group) -> Result<Vec<ObjectClass>, SchemaError> {
    let top = group.names.find(b"top");
    let (mut superiors, mut musts, mut mays) = (Vec::new(), Vec::new(), Vec::new());
    for (position, definition) in group.definitions.iter().enumerate() {
        let mut above = group.find_all(definition, &definition.terms.superiors, "object class")?;
        if above.is_empty() {
            above.extend(top.filter(|&top| top != position));
        }
        superiors.push(above);
        musts.push(attributes.find_all(definition, &definition.terms.must, "attribute")?);
        mays.push(attributes.find_all(definition, &definition.terms.may, "attribute")?);
    }
    let lineages = group.lineages(&superiors)?;
    let count = attributes.definitions.len();
    let extensible = group.names.find(b"extensibleObject");
    let mut classes = Vec::new();
    for (position, family) in group.families(&lineages).into_iter().enumerate() {
        let (definition, lineage) = (group.definitions[position], &lineages[position]);
        let (mut required, mut allowed) = (Bits::new(count), Bits::new(count));
        lineage.iter().flat_map(|&at| &musts[at]).for_each(|&at| required.insert(at));
        lineage.iter().flat_map(|&at| musts[at].iter().chain(&mays[at])).for_each(|&at| allowed.insert(at));
        // RFC 4512 4.3, and RFC 4529 for `@extensibleObject`.
        if extensible.is_some_and(|extensible| lineage.contains(&extensible)) {
            let is_user = |&at: &usize| attributes.definitions[at].terms.usage == Usage::UserApplications;
            (0..count).filter(is_user).for_each(|at| allowed.insert(at));
        }
        let listed = (0..count).filter(|&at| allowed.contains(at));
        classes.push(ObjectClass {
            name: definition.name().to_owned(),
            aliases: definition.names.iter().skip(1).cloned().collect(),
            oid: definition.oid.clone(),
            kind: definition.terms.kind,
            family: family.iter().map(|name| name.to_ascii_lowercase()).collect(),
            remark: definition.remark.clone(),
            position,
            superclasses: superiors[position].clone(),
            must: musts[position].clone(),
            may: mays[position].clone(),
            lineage: lineage.clone(),
            attribute_names: listed.map(|at| attributes.definitions[at].name().to_owned()).collect(),
            required,
            allowed,
        });
    }
    Ok(classes)
}

fn unknown(user: &Definition, what: &'static str, name: &str) -> SchemaError {
    user.place.error(SchemaCause::Unknown { what, name: excerpt(name.as_bytes()) })
}
