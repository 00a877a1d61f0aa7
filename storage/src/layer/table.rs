//! The tables. `keys` says what each holds.

/// A table holds either plain values or, where it says so, sets of entry ids.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) enum Table {
    Meta,
    Records,
    Uuids,
    Values,
    ValueChanges,
    Changes,
    Buckets,
    Nodes,
    ChildCounts,
    BoundLiterals,
    Bin,
    Stream,
    /// Sets.
    Tree,
    /// Sets.
    Links,
    /// Sets.
    Index,
    /// Sets.
    Marked,
}

impl Table {
    pub(crate) const ALL: [Self; 16] = {
        use Table::*;
        [
            Meta,
            Records,
            Uuids,
            Values,
            ValueChanges,
            Changes,
            Buckets,
            Nodes,
            ChildCounts,
            BoundLiterals,
            Bin,
            Stream,
            Tree,
            Links,
            Index,
            Marked,
        ]
    };

    pub(crate) fn holds_sets(self) -> bool {
        self >= Self::Tree
    }
}
