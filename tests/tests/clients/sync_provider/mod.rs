//! RFC 4533 clients of dirmesh.
