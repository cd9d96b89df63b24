//! Inserting an absent key, into any slot that is free.
//!
//! Two inserts of one key may pick different slots, so an item goes in by three steps (compare
//! Purcell and Harris, "Non-blocking hashtables with open addressing", 2005):
//!
//! 1. *Claim* a free slot under the key's *name*: its tag, or the key itself.
//! 2. Scan the key's probe. If the key is live there, give up. Withdraw each other claim of that
//!    name that lies above ours. If one lies below, withdraw ours and start again with that one.
//! 3. *Commit*: exchange the claim for the item.
//!
//! Of two such inserts, the later to begin its scan sees the claim or the item of the other. So
//! they commit in one slot, where only one can succeed, or one of them finds its claim withdrawn.
//!
//! # Invariants
//! - Unique claims: no slot holds the same claim twice, because each has a nonce. So a commit that
//!   succeeds shows that the claim stood throughout the scan.
//!
//! Progress: lock-free. A claim belongs to nobody, so a thread that stops holds up no other; and
//! the lowest claim of a name goes only when some write succeeds. Models: `map_writes`, `map_words`.

use std::cell::Cell;
use std::mem;

use nearside_sync::atomic::Ordering;
use nearside_sync::unmodelled::AtomicU64;

use super::shard::{Bucket, Goal, Shard, slots_in};

/// What a slot means to an insert.
pub(crate) enum State<W> {
    /// It is free, or has another name.
    Other,
    Claimed(W),
    Live(W),
    Frozen,
}

/// A bucket's part in the protocol.
pub(crate) trait Claims: Bucket {
    type Name: Copy;
    /// The contents of a slot.
    type Word: Copy;

    /// Claims a free slot, if there is one. Only the low 53 bits of `nonce` are used.
    fn claim(&self, name: Self::Name, nonce: u64) -> Result<Option<(usize, Self::Word)>, Goal>;

    /// Orders a claim and its overflow counts before the scan, against every other insert that has
    /// this bucket as its first. `has_just_claimed` tells that the last write was `claim`, here.
    fn order_scan(&self, has_just_claimed: bool);

    /// One bit for each slot that may have `name`.
    fn named(&self, name: Self::Name) -> u32;

    fn state(&self, slot: usize, name: Self::Name) -> State<Self::Word>;

    /// Frees a slot if it still holds `claim`.
    fn withdraw(&self, slot: usize, name: Self::Name, claim: Self::Word) -> bool;
}

/// A number that no other claim has had.
#[inline]
fn nonce() -> u64 {
    const BLOCK: u64 = 1 << 12;
    static NEXT_BLOCK: AtomicU64 = AtomicU64::new(0);
    nearside_sync::thread_local! {
        static NEXT: Cell<u64> = const { Cell::new(0) };
    }
    let new_block = || NEXT_BLOCK.fetch_add(BLOCK, Ordering::Relaxed);
    let take = |next: &Cell<u64>| {
        let nonce = match next.get() {
            used_up if used_up % BLOCK == 0 => new_block(),
            nonce => nonce,
        };
        next.set(nonce + 1);
        nonce
    };
    NEXT.try_with(take).unwrap_or_else(|_| new_block())
}

/// A claim that an insert means to commit, and has put in the overflow counts of its probe.
/// Dropping it undoes both.
struct Claim<'g, B: Claims> {
    shard: Shard<'g, B>,
    hash: u64,
    name: B::Name,
    /// The indices of the bucket and of the slot.
    at: (usize, usize),
    word: B::Word,
}

impl<'g, B: Claims> Claim<'g, B> {
    #[inline(always)]
    fn new(
        shard: Shard<'g, B>,
        hash: u64,
        name: B::Name,
        at: (usize, usize),
        word: B::Word,
    ) -> Self {
        shard.count_in(hash, shard.steps_to(hash, at.0));
        Self {
            shard,
            hash,
            name,
            at,
            word,
        }
    }
}

impl<B: Claims> Drop for Claim<'_, B> {
    fn drop(&mut self) {
        let (shard, (index, slot)) = (self.shard, self.at);
        shard.buckets()[index].withdraw(slot, self.name, self.word);
        shard.count_out(self.hash, shard.steps_to(self.hash, index));
    }
}

impl<'g, B: Claims> Shard<'g, B> {
    /// Makes one attempt to insert a key that was found absent, and returns false if another write
    /// came first. An error says that the shard must be rebuilt.
    ///
    /// `may_be_ours` is asked about live slots of the same name. `commit` exchanges a claim for the
    /// item. Each gets a bucket, a slot and what the slot was seen to hold.
    #[inline(always)]
    pub(crate) fn insert(
        self,
        hash: u64,
        name: B::Name,
        may_be_ours: impl FnMut(&'g B, usize, B::Word) -> bool,
        commit: impl FnOnce(&'g B, usize, B::Word) -> bool,
    ) -> Result<bool, Goal> {
        let (home, index) = (self.home(hash), self.home_index(hash));
        let Some((slot, word)) = home.claim(name, nonce())? else {
            return self.claim_further(hash, name)?.settle(may_be_ours, commit);
        };
        home.order_scan(true);
        let is_alone = home.named(name) & !(1 << slot) == 0 && B::overflow(self, index) == 0;
        if is_alone {
            // If it fails, the claim has gone.
            return Ok(commit(home, slot, word));
        }
        Claim::new(self, hash, name, (index, slot), word).settle(may_be_ours, commit)
    }

    #[inline(never)]
    fn claim_further(self, hash: u64, name: B::Name) -> Result<Claim<'g, B>, Goal> {
        if self.is_crowded() {
            return Err(Goal::Grow);
        }
        for index in (1..self.buckets().len()).map(|steps| self.index(hash, steps)) {
            if let Some((slot, word)) = self.buckets()[index].claim(name, nonce())? {
                return Ok(Claim::new(self, hash, name, (index, slot), word));
            }
        }
        Err(Goal::Grow)
    }
}

impl<'g, B: Claims> Claim<'g, B> {
    /// Whether an item in the bucket at `index` can be in the same counts as the claim. If not, it
    /// has another hash, and a lookup of ours would not reach it, however equal its key claims to be.
    fn is_counted(&self, index: usize) -> bool {
        let (shard, hash) = (self.shard, self.hash);
        let shared = shard
            .steps_to(hash, index)
            .min(shard.steps_to(hash, self.at.0));
        (0..shared).all(|steps| B::overflow(shard, shard.index(hash, steps)) > 1)
    }

    /// Scans and commits.
    #[inline(never)]
    fn settle(
        mut self,
        mut may_be_ours: impl FnMut(&'g B, usize, B::Word) -> bool,
        commit: impl FnOnce(&'g B, usize, B::Word) -> bool,
    ) -> Result<bool, Goal> {
        let (shard, hash, name) = (self.shard, self.hash, self.name);
        'scan: loop {
            shard.home(hash).order_scan(false);
            for (index, bucket) in shard.probe(hash) {
                for slot in slots_in(bucket.named(name)) {
                    while (index, slot) != self.at {
                        match bucket.state(slot, name) {
                            State::Frozen => return Err(Goal::Help),
                            State::Live(word)
                                if self.is_counted(index) && may_be_ours(bucket, slot, word) =>
                            {
                                return Ok(false);
                            }
                            State::Live(_) | State::Other => break,
                            State::Claimed(word) if (index, slot) < self.at => {
                                self = Self::new(shard, hash, name, (index, slot), word);
                                continue 'scan;
                            }
                            State::Claimed(word) if bucket.withdraw(slot, name, word) => break,
                            State::Claimed(_) => {}
                        }
                    }
                }
            }
            let is_in = commit(&shard.buckets()[self.at.0], self.at.1, self.word);
            if is_in {
                // The counts are the item's now.
                mem::forget(self);
            }
            return Ok(is_in);
        }
    }
}
