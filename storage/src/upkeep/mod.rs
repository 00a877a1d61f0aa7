//! What an admin does to the records: conflicts, the recycle bin, and checking the store.
