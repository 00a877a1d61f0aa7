//! A multi-master LDAP server that loses no acknowledged write.
