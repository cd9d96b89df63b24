//! Transaction snapshots and a commit log.
