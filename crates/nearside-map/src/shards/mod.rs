//! What both kinds of map stand on: a directory of small hash tables, the shards.
//!
//! The top bits of a hash select a directory entry, and a shard of depth `d` serves all hashes
//! that share their top `d` bits (extendible hashing). A shard is never resized in place. It is
//! *frozen*, slot by slot, so that no write to it can succeed; then one or two successors are
//! built in private and published with one exchange. Whoever meets a frozen shard can do all of
//! that again by itself, so nobody waits, and readers need never look beyond one shard.
//!
//! # Invariants
//! - D1: a shard that a guard found in the directory stays allocated until that guard closes.
//! - D2: a successor takes no write until its predecessor has left every directory entry. So
//!   whatever a reader finds in a shard was in the map at some time during its guard, even if
//!   the shard is frozen.
//! - D3: shards split but never merge, so the start of one is the start of a shard for ever.
//!
//! Progress: finding a shard is wait-free, and everything else lock-free.
//! Models: `map_resize`, `map_words`.

mod capacity;
mod directory;
mod install;
mod rebuild;
mod shard;

use std::iter;
use std::ptr;

use nearside_numa::Homes;
use nearside_rcu::Guard;
use nearside_sync::atomic::{AtomicPtr, Ordering};
use nearside_sync::unmodelled::AtomicU8;

use crate::count::Count;
use directory::Directory;
pub(crate) use rebuild::Goal;
pub(crate) use shard::{Bucket, Shard};

pub(crate) struct Shards<B> {
    /// The current `Directory`, or null until the first write.
    root: AtomicPtr<AtomicPtr<B>>,
    pub(crate) homes: Homes,
    pub(crate) count: Count,
    /// The size that was last reserved, as a hint that spares `reserve` a walk.
    reserved: AtomicU8,
}

/// A place in a walk over the shards: the lowest hash not visited yet. It stays good from one
/// guard to the next (D3).
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor(Option<u64>);

impl Cursor {
    pub(crate) const START: Self = Self(Some(0));

    fn pass<B: Bucket>(&mut self, shard: Shard<'_, B>) {
        self.0 = shard.last_hash().checked_add(1);
    }
}

impl<B: Bucket> Shards<B> {
    pub(crate) fn new(homes: Homes) -> Self {
        let root = AtomicPtr::new(ptr::null_mut());
        Self {
            root,
            homes,
            count: Count::new(),
            reserved: AtomicU8::new(0),
        }
    }

    #[inline(always)]
    fn directory<'g>(&'g self, _guard: &'g Guard) -> Option<Directory<'g, B>> {
        // ORDERING: Acquire pairs with the exchange in `publish_directory`.
        // SAFETY: a directory is retired only after it is replaced here, so the guard keeps it.
        unsafe { Directory::from_root(self.root.load(Ordering::Acquire)) }
    }

    /// Whether there are shards. A removal need not make the first.
    #[inline(always)]
    pub(crate) fn is_allocated(&self) -> bool {
        !self.root.load(Ordering::Relaxed).is_null()
    }

    /// The shard in which to look for `hash`.
    #[inline(always)]
    pub(crate) fn for_read<'g>(&'g self, hash: u64, guard: &'g Guard) -> Option<Shard<'g, B>> {
        Some(self.directory(guard)?.link(hash).shard())
    }

    /// The shard in which to write `hash`. It may turn out to be frozen.
    #[inline(always)]
    pub(crate) fn for_write<'g>(&'g self, hash: u64, guard: &'g Guard) -> Shard<'g, B> {
        loop {
            match self.directory(guard).map(|directory| directory.link(hash)) {
                Some(link) if !link.is_pending() => return link.shard(),
                Some(link) => self.finish_installing(hash, link.shard(), guard),
                None => self.create_smallest(guard),
            }
        }
    }

    /// The next shard of a walk, which meets each hash once however the shards change.
    pub(crate) fn next<'g>(
        &'g self,
        cursor: &mut Cursor,
        guard: &'g Guard,
    ) -> Option<Shard<'g, B>> {
        let hash = cursor.0.take()?;
        let mut shard = self.for_read(hash, guard)?;
        if shard.header().first_hash != hash {
            // The walk has been through the lower half of a split that is still being installed,
            // and this entry has yet to get the upper.
            let lower = shard
                .successor()
                .expect("it is set before any entry changes");
            shard = lower
                .upper_half()
                .expect("only a split starts a shard here");
        }
        cursor.pass(shard);
        Some(shard)
    }

    pub(crate) fn all<'g>(&'g self, guard: &'g Guard) -> impl Iterator<Item = Shard<'g, B>> {
        let mut cursor = Cursor::START;
        iter::from_fn(move || self.next(&mut cursor, guard))
    }

    /// Hands every item to `take` and frees the shards. Each kind of map calls this when it is
    /// dropped. If `take` panics, the rest is leaked.
    pub(crate) fn drain(&mut self, mut take: impl FnMut(B::Item)) {
        // SAFETY: nobody else can reach it while we are borrowed.
        let root = unsafe {
            Directory::<B>::from_root(self.root.swap(ptr::null_mut(), Ordering::Relaxed))
        };
        let Some(directory) = root else { return };
        for shard in directory.shards() {
            shard
                .buckets()
                .iter()
                .flat_map(B::items)
                .for_each(&mut take);
            // SAFETY: it was ours alone, and the walk has moved past it.
            unsafe { shard.free() };
        }
        let was_large = directory.depth() > directory::SHALLOWEST;
        // SAFETY: as for the shards.
        unsafe { directory.free() };
        if was_large {
            nearside_numa::raw::trim();
        }
    }

    /// The memory of the directory, the shards and the count.
    pub(crate) fn bytes(&self, guard: &Guard) -> usize {
        let directory = self.directory(guard).map_or(0, Directory::bytes);
        directory + self.all(guard).map(Shard::bytes).sum::<usize>() + self.count.bytes()
    }
}
