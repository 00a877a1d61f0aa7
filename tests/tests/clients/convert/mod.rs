//! `dirmesh convert`, judged by what slapd answers.
