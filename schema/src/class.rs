//! Object classes (RFC 4512 2.4), with inheritance worked out ahead of use.

use smallvec::SmallVec;

#[derive(Debug)]
pub struct ObjectClass {
    /// The first name, as the schema spells it.
    pub name: String,
    pub aliases: Vec<String>,
    pub oid: String,
    pub kind: ClassKind,
    /// The normalized names of this class, then of all its subclasses.
    pub family: Vec<String>,
    pub(crate) remark: Option<String>,
    pub(crate) position: usize,
    /// As defined, without inheritance: positions in the schema's lists.
    pub(crate) superclasses: Vec<usize>,
    pub(crate) must: Vec<usize>,
    pub(crate) may: Vec<usize>,
    /// This class and everything above it.
    pub(crate) lineage: Vec<usize>,
    /// With inheritance.
    pub(crate) required: Bits,
    pub(crate) allowed: Bits,
    pub(crate) attribute_names: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum ClassKind {
    Abstract,
    #[default]
    Structural,
    Auxiliary,
}

impl ObjectClass {
    /// The attributes that it requires or allows, inherited ones too (RFC 4529).
    pub fn attribute_names(&self) -> impl Iterator<Item = &str> {
        self.attribute_names.iter().map(String::as_str)
    }

    /// The form to which `objectClass` values that name this class normalize.
    pub fn normalized(&self) -> &str {
        &self.family[0]
    }
}

/// A set of attribute positions. All sets of one schema have the same size.
#[derive(Clone, Debug)]
pub(crate) struct Bits(SmallVec<[u64; 8]>);

impl Bits {
    pub(crate) fn new(size: usize) -> Self {
        Self(SmallVec::from_elem(0, size.div_ceil(64)))
    }

    pub(crate) fn insert(&mut self, position: usize) {
        self.0[position / 64] |= 1 << (position % 64);
    }

    pub(crate) fn contains(&self, position: usize) -> bool {
        self.0[position / 64] & 1 << (position % 64) != 0
    }

    pub(crate) fn is_subset(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(ours, theirs)| ours & !theirs == 0)
    }
}
