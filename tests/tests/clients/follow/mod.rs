//! Following an OpenLDAP provider.
