//! Writes: finding a key's slot, and one attempt to change it.
//!
//! A write takes effect at the exchange on its slot. An attempt fails only because another
//! thread's exchange succeeded.

use std::fmt;
use std::ptr::NonNull;

use nearside_rcu::{Guard, raw};

use super::bucket::{Held, Pointers, Slot, Tag, Tags};
use super::{Fresh, RawTable, by_pointer};
use crate::count::Count;
use crate::hint::prefetch_to_write;
use crate::shards::{Goal, Shard};

/// Where a key is or would go, as of one moment.
#[derive(Debug)]
pub enum Spot<'g, T> {
    /// The key is present.
    Occupied(Occupied<'g, T>),
    /// The key is absent.
    Vacant(Vacant<'g, T>),
}

/// The slot of a key that is present.
pub struct Occupied<'g, T> {
    slot: &'g Slot<T>,
    /// Holds `entry`, and is not frozen.
    seen: Held<T>,
    entry: NonNull<T>,
    count: &'g Count,
    guard: &'g Guard,
}

/// The slot for a key that is absent.
pub struct Vacant<'g, T> {
    opening: Opening<'g, T>,
    count: &'g Count,
    guard: &'g Guard,
}

enum Opening<'g, T> {
    /// A free slot that has the key's tag.
    Free(&'g Slot<T>, Held<T>),
    /// The next slot of a bucket whose tags were neither full nor sealed.
    Unclaimed {
        shard: Shard<'g, Pointers<T>>,
        bucket: &'g Pointers<T>,
        seen: Tags,
        tag: Tag,
    },
}

impl<T: Send + Sync + 'static> RawTable<T> {
    /// Finds the spot for the key that has this hash and for which `eq` holds. `rehash` is for
    /// rebuilding the shard, if that must come first.
    #[inline(always)]
    pub fn locate<'g>(
        &'g self,
        hash: u64,
        mut eq: impl FnMut(&T) -> bool,
        rehash: &impl Fn(&T) -> u64,
        guard: &'g Guard,
    ) -> Spot<'g, T> {
        let (shard, tag, count) = (
            self.shards.for_write(hash, guard),
            Tag::of(hash),
            &self.shards.count,
        );
        // As in `find`, the first bucket nearly always settles it.
        let bucket = shard.home(hash);
        prefetch_to_write(bucket);
        let tags = bucket.tags();
        if let Some(slot) = bucket.matching(tags, tag).next() {
            let seen = slot.load();
            // SAFETY: the guard keeps what it finds in a shard (D2, T3).
            let is_ours = |entry: &NonNull<T>| !seen.is_frozen() && eq(unsafe { entry.as_ref() });
            if let Some(entry) = seen.entry().filter(is_ours) {
                return Spot::Occupied(Occupied {
                    slot,
                    seen,
                    entry,
                    count,
                    guard,
                });
            }
        } else if !tags.is_full() && !tags.is_sealed() {
            let opening = Opening::Unclaimed {
                shard,
                bucket,
                seen: tags,
                tag,
            };
            return Spot::Vacant(Vacant {
                opening,
                count,
                guard,
            });
        }
        self.locate_slowly(hash, eq, rehash, guard)
    }

    #[inline(never)]
    fn locate_slowly<'g>(
        &'g self,
        hash: u64,
        mut eq: impl FnMut(&T) -> bool,
        rehash: &impl Fn(&T) -> u64,
        guard: &'g Guard,
    ) -> Spot<'g, T> {
        loop {
            let shard = self.shards.for_write(hash, guard);
            match self.locate_in(shard, hash, &mut eq, guard) {
                Ok(spot) => return spot,
                Err(goal) => self.shards.rebuild(shard, goal, &by_pointer(rehash), guard),
            }
        }
    }

    /// Fails if the shard must be rebuilt first.
    #[inline(always)]
    fn locate_in<'g>(
        &'g self,
        shard: Shard<'g, Pointers<T>>,
        hash: u64,
        eq: &mut impl FnMut(&T) -> bool,
        guard: &'g Guard,
    ) -> Result<Spot<'g, T>, Goal> {
        let (tag, count) = (Tag::of(hash), &self.shards.count);
        let vacant = |opening| {
            Ok(Spot::Vacant(Vacant {
                opening,
                count,
                guard,
            }))
        };
        for (step, bucket) in shard.probe(hash).enumerate() {
            let tags = bucket.tags();
            for slot in bucket.matching(tags, tag) {
                loop {
                    let seen = slot.load();
                    match seen.entry() {
                        _ if seen.is_frozen() => return Err(Goal::Help),
                        // SAFETY: the guard keeps what it finds in a shard (D2, T3).
                        Some(entry) if eq(unsafe { entry.as_ref() }) => {
                            return Ok(Spot::Occupied(Occupied {
                                slot,
                                seen,
                                entry,
                                count,
                                guard,
                            }));
                        }
                        _ if seen.is_passed() => break,
                        None => return vacant(Opening::Free(slot, seen)),
                        // Going on without the mark would break T2.
                        Some(_) if slot.exchange(seen, seen.passed()) => break,
                        Some(_) => {}
                    }
                }
            }
            if tags.is_full() {
                continue;
            }
            return if tags.is_sealed() {
                Err(Goal::Help)
            } else if step > 0 && shard.is_crowded() {
                Err(Goal::Grow)
            } else {
                vacant(Opening::Unclaimed {
                    shard,
                    bucket,
                    seen: tags,
                    tag,
                })
            };
        }
        Err(Goal::Grow)
    }
}

/// Puts `fresh` in a slot that still holds `seen`.
#[inline(always)]
fn publish<T>(slot: &Slot<T>, seen: Held<T>, fresh: Fresh<T>) -> Result<&T, Fresh<T>> {
    let entry = fresh.into_raw();
    if slot.exchange(seen, seen.holding(entry.as_ptr())) {
        // SAFETY: the guard that keeps the slot was open before anyone could retire the entry.
        Ok(unsafe { entry.as_ref() })
    } else {
        // SAFETY: it is still ours.
        Err(unsafe { Fresh::from_raw(entry) })
    }
}

impl<'g, T: Send + Sync + 'static> Occupied<'g, T> {
    /// The entry.
    #[inline(always)]
    pub fn get(&self) -> &'g T {
        // SAFETY: the guard keeps what it finds in a shard (D2, T3).
        unsafe { self.entry.as_ref() }
    }

    /// Replaces the entry by one with the same key, and returns the new one. `bytes` is what
    /// dropping the old one will free.
    ///
    /// # Errors
    /// Gives `fresh` back if the slot has changed.
    #[inline(always)]
    pub fn replace(self, fresh: Fresh<T>, bytes: usize) -> Result<&'g T, Fresh<T>> {
        let new = publish(self.slot, self.seen, fresh)?;
        // SAFETY: our exchange took it out.
        unsafe { self.retire(bytes) };
        Ok(new)
    }

    /// Removes the entry, unless the slot has changed. `bytes` is what dropping it will free.
    #[inline(always)]
    #[must_use = "it fails if the slot has changed"]
    pub fn remove(self, bytes: usize) -> bool {
        let removed = self.slot.exchange(self.seen, self.seen.emptied());
        if removed {
            self.count.add(-1, self.guard);
            // SAFETY: our exchange took it out.
            unsafe { self.retire(bytes) };
        }
        removed
    }

    /// # Safety
    /// The caller took the entry out of its slot.
    #[inline(always)]
    unsafe fn retire(self, bytes: usize) {
        unsafe fn drop_entry<T>(entry: *mut ()) {
            // SAFETY: it was retired below, and nobody can reach it any more.
            drop(unsafe { Fresh::from_raw(NonNull::new_unchecked(entry.cast::<T>())) });
        }
        // SAFETY: the slot was not frozen, so no successor has the entry, and no predecessor is
        // reachable (D2). `T` is `Send + 'static`.
        unsafe {
            raw::retire(
                self.guard,
                self.entry.as_ptr().cast(),
                drop_entry::<T>,
                bytes,
            )
        };
    }
}

impl<'g, T: Send + Sync + 'static> Vacant<'g, T> {
    /// Inserts an entry with the key that was located, and returns it.
    ///
    /// # Errors
    /// Gives `fresh` back if another write came first.
    #[inline(always)]
    pub fn insert(self, fresh: Fresh<T>) -> Result<&'g T, Fresh<T>> {
        let (slot, seen) = match self.opening {
            Opening::Free(slot, seen) => (slot, seen),
            Opening::Unclaimed {
                shard,
                bucket,
                seen,
                tag,
            } => {
                let Some(tags) = bucket.claim(seen, tag) else {
                    return Err(fresh);
                };
                if tags.is_full() {
                    shard.note_full_bucket();
                }
                // From here on it is a free slot like any other, and others may beat us to it.
                (&bucket.slots[seen.claimed()], Held::UNUSED)
            }
        };
        let entry = publish(slot, seen, fresh)?;
        self.count.add(1, self.guard);
        Ok(entry)
    }
}

impl<T> fmt::Debug for Occupied<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Occupied").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Vacant<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vacant").finish_non_exhaustive()
    }
}
