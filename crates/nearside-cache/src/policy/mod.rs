//! Which of a shard's entries to evict.
//!
//! A new key waits in a FIFO, on *probation*. A hit there earns it a place in the *main* queue,
//! a CLOCK; otherwise it is evicted and leaves a stamped ghost. So a scan displaces nothing.
//!
//! A key that returns to its ghost skips probation only if it came back sooner than the entry at
//! the clock's hand has been left alone (the test that LIRS makes). In a loop larger than the
//! cache no ghost passes, so the main queue keeps its part of the loop.
//!
//! Probation's share adapts. It grows when a slightly longer probation would have turned a miss
//! into a hit, and shrinks when a slightly larger main queue would have.
//!
//! Everything is counted in entries, and time in admissions; weights decide only how many
//! victims the caller asks for. Each step of the hand spends a hit or a credit that a hit
//! earned, so eviction is amortised O(1).

mod ghosts;
mod queue;

use nearside_rcu::Guard;

use self::ghosts::{Ghost, Ghosts};
use self::queue::{Note, Queue};
use crate::entry::Entry;

const PROBATION: usize = 0;
const MAIN: usize = 1;
const PINNED: usize = 2;

/// Shares are fractions of this.
const WHOLE: u64 = 1 << 32;
const FIRST_SHARE: u64 = WHOLE / 50;
const LEAST_SHARE: u64 = WHOLE / 100;
const GREATEST_SHARE: u64 = WHOLE / 4 * 3;
const MOST_CREDIT: u8 = 3;
/// A ghost was a near miss if a queue longer by one part in this many of the shard had kept it.
const NEAR: usize = 10;

pub(crate) struct Policy<K, V> {
    admissions: u32,
    main_evictions: u32,
    /// Probation's share of the entries.
    share: u64,
    queues: [Queue<K, V>; 3],
    ghosts: Ghosts,
}

impl<K, V> Policy<K, V> {
    /// The most memory that the policy takes for each entry.
    pub(crate) const BYTES_PER_ENTRY: usize =
        Queue::<K, V>::BYTES_PER_ENTRY + Ghosts::BYTES_PER_ENTRY;

    pub(crate) fn new() -> Self {
        Self {
            admissions: 0,
            main_evictions: 0,
            share: FIRST_SHARE,
            queues: [PROBATION, MAIN, PINNED].map(|tag| Queue::new(tag as u32)),
            ghosts: Ghosts::default(),
        }
    }

    #[inline]
    pub(crate) fn is_pinned(entry: &Entry<K, V>) -> bool {
        queue::tag_of(entry) as usize == PINNED
    }

    /// How many entries could be evicted.
    #[inline]
    pub(crate) fn evictable(&self) -> usize {
        self.queues[PROBATION].len() + self.queues[MAIN].len()
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.evictable() + self.queues[PINNED].len()
    }

    /// Whether the queues could not number another entry.
    #[inline]
    pub(crate) fn is_exhausted(&self) -> bool {
        self.len() >= queue::LONGEST
    }

    pub(crate) fn iter<'g>(&self, guard: &'g Guard) -> impl Iterator<Item = &'g Entry<K, V>>
    where
        K: 'g,
        V: 'g,
    {
        self.queues.iter().flat_map(|queue| queue.iter(guard))
    }

    #[inline]
    fn probation_target(&self) -> usize {
        ((self.evictable() as u64 * self.share / WHOLE) as usize).max(1)
    }

    /// How long ago the first entry of `queue` was stamped.
    #[inline]
    fn wait_in(&self, queue: usize) -> Option<u32> {
        let first = self.queues[queue].first_note()?;
        Some(self.admissions.wrapping_sub(first.stamp))
    }

    #[inline]
    fn note(&self, credit: u8) -> Note {
        let stamp = self.admissions;
        Note { stamp, credit }
    }

    /// Learns from the ghost of a new entry, if it has one, and says whether it skips probation.
    #[inline]
    fn has_proved_itself(&mut self, hash: u64) -> bool {
        let Some(ghost) = self.ghosts.take(hash, self.admissions, self.main_evictions) else {
            return false;
        };
        let entries = self.evictable().max(1);
        let is_near = |distance: u32| distance as usize * NEAR < entries;
        let one_entry = || WHOLE / entries as u64;
        match ghost {
            Ghost::Probation { age } => {
                let proved = self.wait_in(MAIN).is_none_or(|idle| age < idle);
                if proved && is_near(age.saturating_sub(self.wait_in(PROBATION).unwrap_or(0))) {
                    self.share = (self.share + one_entry()).min(GREATEST_SHARE);
                }
                proved
            }
            Ghost::Main { depth } => {
                if is_near(depth) {
                    self.share = self.share.saturating_sub(one_entry()).max(LEAST_SHARE);
                }
                false
            }
        }
    }

    /// Takes in a new entry.
    ///
    /// # Safety
    /// `entry` is freed only by retiring it, or once the policy is no longer used. Whoever retires
    /// it passes it to `remove` or `evict`, or to `replace` as `old`, before any other call.
    #[inline]
    pub(crate) unsafe fn admit(&mut self, entry: &Entry<K, V>, pinned: bool) {
        self.admissions = self.admissions.wrapping_add(1);
        let (queue, credit) = if pinned {
            (PINNED, 0)
        } else if self.has_proved_itself(entry.hash) {
            (MAIN, 1)
        } else {
            (PROBATION, 0)
        };
        let note = self.note(credit);
        // SAFETY: the caller's promise is the queue's.
        unsafe { self.queues[queue].push(entry, note) }
    }

    /// Gives `new` the standing of `old`.
    ///
    /// # Safety
    /// As for `admit`, of `new`.
    #[inline]
    pub(crate) unsafe fn replace(&mut self, old: &Entry<K, V>, new: &Entry<K, V>) {
        // SAFETY: the caller's promise is the queue's.
        unsafe { self.queues[queue::tag_of(old) as usize].replace(old, new) }
    }

    #[inline]
    fn move_to_main(&mut self, from: usize, entry: &Entry<K, V>, note: Note) {
        self.queues[from].remove(entry);
        // SAFETY: the promise made for `entry` covers all of the policy's queues.
        unsafe { self.queues[MAIN].push(entry, note) }
    }

    /// Passes probation's surplus on to the main queue, for use while there is room for all.
    #[inline]
    pub(crate) fn warm_up(&mut self, guard: &Guard) {
        if self.queues[PROBATION].len() > self.probation_target()
            && let Some((entry, note)) = self.queues[PROBATION].get(0, guard)
        {
            self.move_to_main(PROBATION, entry, note);
        }
    }

    /// Advances to the next entry that should go, and leaves it queued. `was_hit` says whether
    /// an entry has had a hit since it was last asked.
    #[inline]
    pub(crate) fn victim<'g>(
        &mut self,
        guard: &'g Guard,
        was_hit: impl Fn(&Entry<K, V>) -> bool,
    ) -> Option<&'g Entry<K, V>> {
        let target = self.probation_target();
        // Without new hits no entry is passed more often than this. With them, one must go anyway.
        let mut patience = self.evictable() * (usize::from(MOST_CREDIT) + 2);
        loop {
            let full = self.queues[PROBATION].len() >= target;
            let from = if full { PROBATION } else { MAIN };
            let (entry, note) = self.queues[from].get(0, guard)?;
            let note = if patience == 0 {
                return Some(entry);
            } else if was_hit(entry) {
                self.note((note.credit + u8::from(from == MAIN)).min(MOST_CREDIT))
            } else if let Some(credit) = note.credit.checked_sub(1) {
                Note { credit, ..note }
            } else {
                return Some(entry);
            };
            self.move_to_main(from, entry, note);
            patience -= 1;
        }
    }

    /// Removes a victim and keeps its ghost.
    #[inline]
    pub(crate) fn evict(&mut self, entry: &Entry<K, V>) {
        let entries = self.evictable();
        let from = queue::tag_of(entry) as usize;
        let mut stamp = self.queues[from].remove(entry).stamp;
        if from == MAIN {
            self.main_evictions = self.main_evictions.wrapping_add(1);
            stamp = self.main_evictions;
        }
        self.ghosts.shrink_to(entries);
        self.ghosts.add(entry.hash, from == MAIN, stamp, entries);
    }

    /// Removes an entry that goes for some other reason than lack of room.
    #[inline]
    pub(crate) fn remove(&mut self, entry: &Entry<K, V>) {
        self.queues[queue::tag_of(entry) as usize].remove(entry);
        self.ghosts.shrink_to(self.evictable());
    }
}
