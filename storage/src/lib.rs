//! The durable directory: records, the tree, indexes and searches.
