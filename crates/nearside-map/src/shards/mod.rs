//! What the lock-free maps stand on: a directory of small hash tables, the shards.
//!
//! The top bits of a hash select a directory entry, and a shard of depth `d` serves all hashes
//! that share their top `d` bits (extendible hashing: Fagin et al., 1979). A shard is never resized
//! in place. It is *frozen*, slot by slot, so that no write to it can succeed; then one or two
//! successors are built in private and published with one compare-and-swap. Whoever meets a frozen
//! shard can do all of that again by itself, so nobody waits, and a reader needs only one shard.
//!
//! The bits of a hash from 31 down choose the bucket, and its low byte is the tag. So keys that share a
//! shard still differ in the rest.
//!
//! | File | Job |
//! |---|---|
//! | `shard` | One shard's memory, its probe sequence and its overflow counts |
//! | `claim` | Inserting into a shard, so that slots are reused and no key gets two |
//! | `directory` | The array of links |
//! | `root` | Finding and protecting a shard |
//! | `install`, `rebuild` | Replacing a shard |
//! | `merge` | Replacing all shards by fewer |
//! | `capacity` | Reserving and shrinking |
//!
//! # Invariants
//! - Unlinked first: a shard is retired only once the current directory has no link to it.
//! - No early write: a successor takes no write until its predecessor has left every entry of the
//!   current directory. So while any entry leads to a shard, frozen or not, all that is live in it
//!   is in the map, and none of that is retired.
//!
//! Progress: an attempt to find a shard is wait-free, and everything else lock-free.
//! Models: `map_resize`, `map_words`.

mod capacity;
mod claim;
mod directory;
mod install;
mod merge;
mod rebuild;
mod root;
mod shard;

pub(crate) use claim::{Claims, State};
pub(crate) use root::{Changed, Cursor, Shards, ViewedShards};
pub(crate) use shard::{Bucket, Goal, Shard, slots_in};
