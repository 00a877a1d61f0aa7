//! Checks an entry's attributes against its classes.
//!
//! A merged entry may break the schema, and a write to it is judged by whether it adds a violation. So all
//! violations are reported, and none depends on the order of the entry's values.

use smallvec::SmallVec;

use crate::attribute::{has_range, split_options};
use crate::class::Bits;
use crate::names::excerpt;
use crate::{ClassKind, ObjectClass, Schema};

#[derive(Clone, Debug, Eq, Hash, PartialEq, thiserror::Error)]
pub enum Violation {
    #[error("the entry has no `objectClass`; add a structural class such as `inetOrgPerson`")]
    NoObjectClass,
    #[error("object class `{0}` is unknown; check its spelling, or add its schema to `schema.files`")]
    UnknownClass(String),
    #[error("the entry has no structural object class; add one, such as `inetOrgPerson` or `device`")]
    NoStructuralClass,
    #[error("`{0}` and `{1}` are unrelated structural classes; keep only one of them")]
    TwoStructuralClasses(String, String),
    #[error("object class `{0}` is abstract; remove it, or add a class that inherits from it")]
    AbstractClass(String),
    #[error("object class `{class}` requires attribute `{attribute}`; give it a value")]
    Missing { class: String, attribute: String },
    #[error("no class of the entry allows attribute `{0}`; remove it, or add a class that allows it")]
    NotAllowed(String),
    #[error("attribute `{0}` is unknown; check its spelling, or add its schema to `schema.files`")]
    UnknownAttribute(String),
    #[error("attribute `{0}` takes a single value; keep only one")]
    SingleValue(String),
}

impl Schema {
    /// `attributes` are stored descriptions with their numbers of values, `objectClass` among them.
    pub fn check_entry<'a>(
        &self,
        classes: impl Iterator<Item = &'a [u8]>,
        attributes: impl Iterator<Item = (&'a [u8], usize)>,
    ) -> Vec<Violation> {
        let mut violations = Vec::new();
        let mut known = SmallVec::<[&ObjectClass; 8]>::new();
        for name in classes {
            match self.class(name) {
                Some(class) => known.push(class),
                None => violations.push(Violation::UnknownClass(excerpt(name))),
            }
        }
        let classless = known.is_empty() && violations.is_empty();
        violations.extend(if classless { Some(Violation::NoObjectClass) } else { check_structure(&known) });
        violations.extend(unfounded(&known).map(|class| Violation::AbstractClass(class.name.clone())));

        let mut present = Bits::new(self.attributes.len());
        for (description, count) in attributes.filter(|&(_, count)| count > 0) {
            let plain = self.attribute(description);
            let Some(kind) = plain.or_else(|| {
                let (name, options) = split_options(description);
                self.attribute(name).filter(|_| !has_range(options))
            }) else {
                violations.push(Violation::UnknownAttribute(excerpt(description)));
                continue;
            };
            present.insert(kind.position);
            if kind.single_value && count > 1 {
                violations.push(Violation::SingleValue(excerpt(description)));
            }
            if !classless && !kind.operational && !known.iter().any(|class| class.allowed.contains(kind.position)) {
                violations.push(Violation::NotAllowed(excerpt(description)));
            }
        }
        for class in known.iter().filter(|class| !class.required.is_subset(&present)) {
            self.report_missing(class, &present, &mut violations);
        }
        violations
    }

    /// The most derived structural class. Between unrelated ones, the choice is the same on every node.
    pub fn structural_class<'a>(&self, classes: impl Iterator<Item = &'a [u8]>) -> Option<&ObjectClass> {
        most_derived(classes.filter_map(|name| self.class(name)))
    }

    /// Blames the class that states the requirement, so that listing its subclass or not makes no difference.
    fn report_missing(&self, class: &ObjectClass, present: &Bits, violations: &mut Vec<Violation>) {
        for class in class.lineage.iter().map(|&at| &self.classes[at]) {
            for &at in class.must.iter().filter(|&&at| !present.contains(at)) {
                let missing =
                    Violation::Missing { class: class.name.clone(), attribute: self.attributes[at].name.clone() };
                if !violations.contains(&missing) {
                    violations.push(missing);
                }
            }
        }
    }
}

fn check_structure(classes: &[&ObjectClass]) -> Option<Violation> {
    let Some(chosen) = most_derived(classes.iter().copied()) else { return Some(Violation::NoStructuralClass) };
    let other = most_derived(classes.iter().copied().filter(|class| !chosen.lineage.contains(&class.position)))?;
    let (a, b) = (&chosen.name, &other.name);
    Some(Violation::TwoStructuralClasses(a.min(b).clone(), a.max(b).clone()))
}

/// The abstract classes that no structural or auxiliary one inherits from (RFC 4512 2.4.1).
fn unfounded<'a>(classes: &[&'a ObjectClass]) -> impl Iterator<Item = &'a ObjectClass> {
    let is_abstract = |class: &ObjectClass| class.kind == ClassKind::Abstract;
    classes.iter().copied().filter(move |class| {
        is_abstract(class)
            && class.name != "top"
            && !classes.iter().any(|heir| !is_abstract(heir) && heir.lineage.contains(&class.position))
    })
}

fn most_derived<'a>(classes: impl Iterator<Item = &'a ObjectClass>) -> Option<&'a ObjectClass> {
    classes
        .filter(|class| class.kind == ClassKind::Structural)
        .max_by_key(|class| (class.lineage.len(), class.position))
}

#[cfg(test)]
mod tests {
    use super::Violation::{self, *};
    use crate::testing::SCHEMA;

    /// A name that ends in `*` has two values.
    fn check(classes: &str, attributes: &str) -> Vec<Violation> {
        let attributes = attributes.split(' ').chain(["objectClass"]);
        let counted =
            attributes.map(|name| (name.trim_end_matches('*').as_bytes(), 1 + usize::from(name.ends_with('*'))));
        SCHEMA.check_entry(classes.split_whitespace().map(str::as_bytes), counted)
    }

    #[test]
    fn superclasses_are_implied_and_operational_attributes_allowed() {
        assert_eq!(check("inetOrgPerson", "cn* sn title displayName displayName;lang-ja entryUUID"), []);
        assert_eq!(check("device extensibleObject", "cn mail"), []);
        assert_eq!(check("organization pilotOrganization organizationalUnit", "o ou"), []);
        let classes = ["person", "posixAccount", "INETORGPERSON", "top"].map(str::as_bytes);
        assert_eq!(SCHEMA.structural_class(classes.into_iter()).unwrap().name, "inetOrgPerson");
    }

    #[test]
    fn each_fault_has_its_violation() {
        assert_eq!(check("", "cn"), [NoObjectClass]);
        assert_eq!(check("device odd", "cn"), [UnknownClass("odd".into())]);
        assert_eq!(check("top dcObject", "dc"), [NoStructuralClass]);
        assert_eq!(check("device", "cn mail"), [NotAllowed("mail".into())]);
        assert_eq!(check("device", "cn badge"), [UnknownAttribute("badge".into())]);
        assert_eq!(check("device", "cn cn;lang-en-"), [UnknownAttribute("cn;lang-en-".into())]);
        assert_eq!(check("posixGroup", "cn gidNumber*"), [SingleValue("gidNumber".into())]);
    }

    #[test]
    fn an_abstract_class_needs_an_heir() {
        let text = "objectclass ( 1.2.1 NAME 'vague' ABSTRACT )\nobjectclass ( 1.2.2 NAME 'heir' SUP vague AUXILIARY )";
        let mut builder = crate::SchemaBuilder::new(false);
        builder.add_file("site", text.as_bytes()).unwrap();
        let schema = builder.build().unwrap();
        let attributes = ["objectClass", "cn"].map(|name| (name.as_bytes(), 1));
        let check = |classes: &str| schema.check_entry(classes.split(' ').map(str::as_bytes), attributes.into_iter());
        assert_eq!(check("top device vague"), [AbstractClass("vague".into())]);
        assert_eq!(check("top device vague heir"), []);
    }

    #[test]
    fn violations_do_not_depend_on_how_classes_are_listed() {
        for classes in ["inetOrgPerson", "person inetOrgPerson"] {
            assert_eq!(check(classes, "cn"), [Missing { class: "person".into(), attribute: "sn".into() }]);
        }
        for classes in ["person device", "device person"] {
            assert_eq!(check(classes, "cn sn"), [TwoStructuralClasses("device".into(), "person".into())]);
        }
    }
}
