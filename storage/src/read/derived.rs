//! The operational attributes that are worked out when they are read.

use std::borrow::Cow;
use std::ops::ControlFlow;

use replication::{Author, Csn, Fact};
use schema::{AttributeType, format_time};

use super::{Entry, join};
use crate::Result;
use crate::tree::{Group, SUFFIX, TOP};

pub const SUBSCHEMA_DN: &str = "cn=Subschema";

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Derived {
    StructuralObjectClass,
    EntryUuid,
    CreatorsName,
    CreateTimestamp,
    EntryCsn,
    ModifiersName,
    ModifyTimestamp,
    ContextCsn,
    MemberOf,
    EntryDn,
    SubschemaSubentry,
    HasSubordinates,
}

const NAMES: [(Derived, &str); 12] = [
    (Derived::StructuralObjectClass, "structuralObjectClass"),
    (Derived::EntryUuid, "entryUUID"),
    (Derived::CreatorsName, "creatorsName"),
    (Derived::CreateTimestamp, "createTimestamp"),
    (Derived::EntryCsn, "entryCSN"),
    (Derived::ModifiersName, "modifiersName"),
    (Derived::ModifyTimestamp, "modifyTimestamp"),
    (Derived::ContextCsn, "contextCSN"),
    (Derived::MemberOf, "memberOf"),
    (Derived::EntryDn, "entryDN"),
    (Derived::SubschemaSubentry, "subschemaSubentry"),
    (Derived::HasSubordinates, "hasSubordinates"),
];

impl Derived {
    pub fn all() -> impl Iterator<Item = Self> {
        NAMES.into_iter().map(|(derived, _)| derived)
    }

    #[inline]
    pub fn of(kind: &AttributeType) -> Option<Self> {
        kind.operational.then(|| NAMES.iter().find(|(_, name)| *name == kind.name).map(|&(derived, _)| derived))?
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }
}

impl Entry<'_> {
    /// The records whose children show below this entry.
    pub(super) fn group(&self) -> Result<Group> {
        if self.node.above == TOP { Ok([SUFFIX][..].into()) } else { self.snapshot.group_of(self.id) }
    }

    /// Shows `visit` each value, until it breaks.
    pub fn visit_derived(
        &self,
        derived: Derived,
        visit: &mut impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let snapshot = self.snapshot;
        let time = |unix_seconds| Cow::from(format_time(unix_seconds).into_bytes());
        let csn = |csn: Csn| Cow::from(csn.to_text().into_bytes());
        let value = match derived {
            Derived::EntryUuid => return Ok(visit(self.uuid().hyphenated().encode_lower(&mut [0; 36]).as_bytes())),
            Derived::SubschemaSubentry => return Ok(visit(SUBSCHEMA_DN.as_bytes())),
            Derived::EntryDn => Some(self.dn().into()),
            Derived::StructuralObjectClass => {
                snapshot.schema().structural_class(self.classes()).map(|class| class.name.as_bytes().into())
            }
            Derived::HasSubordinates => {
                return Ok(visit(if snapshot.has_children(&self.group()?)? { b"TRUE" } else { b"FALSE" }));
            }
            Derived::ContextCsn if self.node.above == TOP => {
                return Ok(snapshot.totals()?.summary.cookie.iter().try_for_each(|value| visit(&csn(value))));
            }
            Derived::ContextCsn => None,
            _ if self.is_glue() => None,
            Derived::MemberOf => {
                let mut dn = Vec::new();
                return snapshot.visit_dns(&snapshot.groups_of(self, None)?, &mut snapshot.nodes(), |parts| {
                    visit(join(&mut dn, parts))
                });
            }
            Derived::ModifyTimestamp => Some(time(self.row.modified_unix_seconds())),
            Derived::CreateTimestamp => self.head()?.created.as_ref().map(|fact| time(fact.value.unix_seconds)),
            Derived::CreatorsName => name_of(self.head()?.created.as_ref()),
            Derived::ModifiersName => name_of(self.head()?.touched.as_ref().or(self.head()?.created.as_ref())),
            // Each client write to the attributes leaves a `touched` fact, so the head has the highest CSN.
            Derived::EntryCsn => self.head()?.csns().max().map(csn),
        };
        Ok(value.map_or(ControlFlow::Continue(()), |value| visit(&value)))
    }
}

fn name_of(author: Option<&Fact<Author>>) -> Option<Cow<'_, [u8]>> {
    author.map(|fact| Cow::from(&*fact.value.dn)).filter(|dn| !dn.is_empty())
}
