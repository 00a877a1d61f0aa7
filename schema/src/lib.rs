//! Names, attribute types, matching rules, filters and LDIF.
