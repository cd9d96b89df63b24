//! Models of the buffer pool. Page bytes, and the store's pages, are guarded by loom's cells, so
//! any access that is not ordered with a conflicting one fails the model.

#![cfg(loom)]

mod disk;
mod latches;
mod pages;
mod pools;
mod ranges;
mod shards;
mod words;
