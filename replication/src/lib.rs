//! Facts, their merge, and the links that carry them, with no I/O.
