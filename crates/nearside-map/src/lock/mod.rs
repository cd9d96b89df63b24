//! A map with a lock in each entry.
