//! What clients see of stores that exchange facts. Writes at different nodes are concurrent until the mesh heals.

#![allow(clippy::unwrap_used)]

mod bin;
mod facts;
mod indexes;
mod memberships;
mod mesh;
mod model;
mod names;
mod outcomes;
mod random;
mod repairs;
mod resolving;
mod sizes;
