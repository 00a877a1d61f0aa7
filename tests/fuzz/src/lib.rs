//! Code that the targets take by path, since the rest of its crates would triple the build and add no parser.

#[path = "../../src/ber.rs"]
pub mod ber;
#[path = "../../../server/src/protocol/mod.rs"]
pub mod protocol;
