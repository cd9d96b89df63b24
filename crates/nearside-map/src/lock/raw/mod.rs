//! The core of `LockMap`, which holds all of its `unsafe` code and offers only safe calls.
//!
//! An entry lies in a *cell* of its shard's table, with a reader-writer lock of its own. A lookup
//! protects the table with a hazard pointer (Michael, 2004), compares the stored hash, takes the
//! lock, and only then compares the key. So a removal can move the key and the value out at once,
//! and a lookup that comes late finds only a lock that turns it away.
//!
//! A resize moves the entries that nobody holds. One that is held becomes a *stray*: it stays in the
//! old table, which is kept for it, and the new table gets a cell that forwards to it. So a guard
//! delays no resize, and needs no hazard to keep its entry in place.
//!
//! | Module | Has |
//! |---|---|
//! | `state`, `holder`, `header` | The bits of a lock, how it knows a thread, and where it lives |
//! | `slots`, `threshold` | How readers leave a lock unwritten, and when |
//! | `waiter`, `rwlock` | Waiting, and the lock |
//! | `cell`, `table` | An entry's memory, and one shard's array of them |
//! | `shard`, `index` | Adding, removing and moving entries, and finding them by hash |
//! | `guard`, `occupant` | What each kind of lock lends of an entry, and taking one out |
//! | `map`, `walk`, `frozen` | Lookups by key, iteration, and a map that needs no locks |

mod cell;
mod frozen;
mod guard;
mod header;
mod holder;
mod index;
mod map;
mod occupant;
mod rwlock;
mod shard;
mod slots;
mod state;
mod table;
mod threshold;
mod waiter;
mod walk;

pub(super) use frozen::Frozen;
pub(super) use guard::{Guard, ReadGuard, ReadPart, WriteGuard, WritePart};
pub(super) use index::default_shards;
pub(super) use map::{Claim, Drain, RawMap};
pub(super) use occupant::{Occupant, Vacancy};
pub(super) use waiter::Patience;
pub(super) use walk::{Part, Walk};
