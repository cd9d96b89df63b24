//! A cache line of four keys, each beside its value.
//!
//! Only the value's word says whether the key is present. With wide atomics any key can take a slot
//! that has been freed. Without them only the same key can, and the others get it back when the
//! shard is rebuilt.

use std::alloc::Layout;
use std::array;
use std::hint::select_unpredictable;
use std::ptr::NonNull;

use nearside_numa::raw::{self, Home};
use nearside_sync::atomic::{AtomicU64, Ordering, fence};
use nearside_sync::one_step;

use super::pair::{Pair, is_wide};
use super::value::Stored;
use crate::error::TryReserveError;
use crate::shards::{Bucket, Claims, Goal, Shard, State, slots_in};

const SLOTS: usize = if cfg!(loom) { 2 } else { 4 };

#[repr(C, align(64))]
pub(super) struct Words {
    pub(super) pairs: [Pair; SLOTS],
}

impl Words {
    /// The first slot that has `key`, or else the last.
    #[inline(always)]
    pub(super) fn candidate(&self, key: u64) -> &Pair {
        // Which slot it is cannot be predicted, and a wrong guess costs more than all the looks.
        let choose = |later, pair| select_unpredictable(Pair::key(pair) == key, pair, later);
        one_step(|| self.pairs[..SLOTS - 1].iter().rfold(self.last(), choose))
    }

    #[inline(always)]
    pub(super) fn last(&self) -> &Pair {
        &self.pairs[SLOTS - 1]
    }

    /// One bit for each slot for which `test` holds.
    #[inline(always)]
    fn slots_where(&self, test: impl Fn(&Pair) -> bool) -> u32 {
        (self.pairs.iter().rev()).fold(0, |bits, pair| 2 * bits + u32::from(test(pair)))
    }

    #[inline(always)]
    pub(super) fn live(&self) -> u32 {
        one_step(|| self.slots_where(|pair| Stored(pair.value()).is_live()))
    }

    /// One attempt to claim a slot whose value was `seen`.
    #[inline(always)]
    fn try_claim(pair: &Pair, seen: [u64; 2], key: u64, claim: Stored) -> bool {
        if is_wide() {
            return pair.exchange_both(seen, [key, claim.0]);
        }
        if Stored(seen[1]) == Stored::FREED {
            return pair.exchange_value(seen[1], claim.0);
        }
        pair.exchange_value(seen[1], Stored::AWAITS_KEY.0) && {
            pair.set_key(key);
            pair.exchange_value(Stored::AWAITS_KEY.0, claim.0)
        }
    }
}

/// One freezer's cells, one for each slot of the shard. They follow this header.
#[repr(C, align(8))]
struct Parking {
    next: *mut Parking,
    layout: Layout,
}

impl Parking {
    /// Allocates cells that are freed with the shard, and returns the first.
    fn attach(shard: Shard<'_, Words>, home: Home) -> Result<NonNull<AtomicU64>, TryReserveError> {
        let cells = Layout::array::<AtomicU64>(shard.buckets().len() * SLOTS);
        let layout = cells.and_then(|cells| Layout::new::<Self>().extend(cells));
        let (layout, offset) = layout.expect("it is smaller than the shard");
        let parking =
            raw::alloc(layout, home).ok_or(TryReserveError::out_of_memory(layout.size()))?;
        // The list is read only when the shard is freed, after our hazard on it has gone.
        let next = (shard.header().attachment).swap(parking.as_ptr().cast(), Ordering::Relaxed);
        // SAFETY: the layout has room for the header, and the cells begin at `offset`.
        unsafe {
            let next = next.cast();
            parking.cast().write(Self { next, layout });
            Ok(parking.add(offset).cast())
        }
    }
}

impl Bucket for Words {
    type Item = (u64, Stored);

    const SLOTS: usize = SLOTS;
    const COUNTS_APART: bool = true;

    #[inline]
    fn empty() -> Self {
        Self {
            pairs: array::from_fn(|_| Pair::new(0, Stored::UNUSED.0)),
        }
    }

    fn items(&self) -> impl Iterator<Item = (u64, Stored)> {
        slots_in(self.live()).filter_map(|slot| {
            let [key, word] = self.pairs[slot].load();
            // SAFETY: the bucket is borrowed from its shard.
            (Stored(word).is_live()).then(|| (key, unsafe { Stored(word).thawed() }))
        })
    }

    fn taken(&self) -> usize {
        let slots = match is_wide() {
            true => self.live(),
            false => self.slots_where(|pair| Stored(pair.value()) != Stored::UNUSED),
        };
        slots.count_ones() as usize
    }

    #[inline(always)]
    fn overflow(shard: Shard<'_, Self>, index: usize) -> u8 {
        // ORDERING: Acquire pairs with the Release in `change_overflow`: a lookup that misses
        // because the count has gone comes after the removal.
        shard.count_apart(index).load(Ordering::Acquire)
    }

    fn change_overflow(shard: Shard<'_, Self>, index: usize, change: impl Fn(u8) -> Option<u8>) {
        // ORDERING: Release pairs with the Acquire in `overflow`.
        _ = (shard.count_apart(index)).fetch_update(Ordering::Release, Ordering::Relaxed, change);
    }

    fn freeze(
        shard: Shard<'_, Self>,
        home: Home,
        items: &mut Vec<(u64, Stored)>,
    ) -> Result<bool, TryReserveError> {
        let (mut cell, mut has_freed) = (Parking::attach(shard, home)?, false);
        for (_, bucket) in shard.buckets_to_write() {
            for pair in &bucket.pairs {
                let last = loop {
                    let seen = Stored(pair.value());
                    // SAFETY: each slot gets the next of our cells, which a failed exchange has not
                    // published.
                    let frozen = unsafe { seen.frozen(cell) };
                    if seen == frozen {
                        has_freed |= seen.is_freed();
                        // SAFETY: the caller keeps the shard.
                        let thawed = seen.is_live().then(|| unsafe { seen.thawed() });
                        break thawed.unwrap_or(seen);
                    } else if pair.exchange_value(seen.0, frozen.0) {
                        has_freed |= seen.is_freed();
                        break seen;
                    }
                };
                // Which slots are live cannot be predicted, so this has no branch.
                items.push((pair.key(), last));
                items.truncate(items.len() - usize::from(!last.is_live()));
                // SAFETY: there is a cell for each slot.
                cell = unsafe { cell.add(1) };
            }
        }
        Ok(has_freed && !is_wide())
    }

    #[inline]
    fn referent(_: (u64, Stored)) -> Option<NonNull<()>> {
        None
    }

    #[inline]
    fn place(&self, slot: usize, _hash: u64, (key, stored): (u64, Stored)) {
        self.pairs[slot].initialise(key, stored.0);
    }

    unsafe fn free_attachment(attachment: *mut ()) {
        let mut next = attachment.cast::<Parking>();
        while let Some(parking) = NonNull::new(next) {
            // SAFETY: `attach` made it, and nobody can use the shard any more.
            unsafe {
                let header = parking.read();
                raw::free(parking.cast(), header.layout);
                next = header.next;
            }
        }
    }
}

impl Claims for Words {
    type Name = u64;
    type Word = Stored;

    #[inline(always)]
    fn claim(&self, key: u64, nonce: u64) -> Result<Option<(usize, Stored)>, Goal> {
        let (claim, mut vacant) = (Stored::claim(nonce), self.live() ^ ((1 << SLOTS) - 1));
        while vacant != 0 {
            // A key that comes back takes its old slot, or lookups would stop at that one first.
            let known = vacant & one_step(|| self.named(key));
            let slot = if known != 0 { known } else { vacant }.trailing_zeros() as usize;
            let seen = self.pairs[slot].load();
            let word = Stored(seen[1]);
            let is_ours_to_take = is_wide() || seen[0] == key;
            if (word == Stored::UNUSED) | (word == Stored::FREED) & is_ours_to_take {
                if Self::try_claim(&self.pairs[slot], seen, key, claim) {
                    return Ok(Some((slot, claim)));
                }
            } else if word.is_frozen() {
                return Err(Goal::Help);
            } else {
                vacant &= !(1 << slot);
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn order_scan(&self, has_just_claimed: bool) {
        if !(has_just_claimed && is_wide()) {
            // ORDERING: SeqCst pairs with this fence, or the wide exchange, of another insert of
            // the key: one of the two scans sees the other's claim and counts.
            fence(Ordering::SeqCst);
        }
    }

    #[inline(always)]
    fn named(&self, key: u64) -> u32 {
        self.slots_where(|pair| pair.key() == key)
    }

    fn state(&self, slot: usize, key: u64) -> State<Stored> {
        let [found, word] = self.pairs[slot].load();
        match Stored(word) {
            word if word.is_frozen() => State::Frozen,
            word if found == key && word.is_live() => State::Live(word),
            word if found == key && word.is_claim() => State::Claimed(word),
            _ => State::Other,
        }
    }

    fn withdraw(&self, slot: usize, _: u64, claim: Stored) -> bool {
        self.pairs[slot].exchange_value(claim.0, Stored::FREED.0)
    }
}
