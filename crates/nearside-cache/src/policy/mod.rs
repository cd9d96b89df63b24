//! Which of a shard's entries to evict.
//!
//! A new key waits in a FIFO, on *probation*. A hit there earns it a place in the *main* list,
//! a CLOCK; otherwise it is evicted and leaves a stamped ghost. So a scan displaces nothing.
//!
//! A key that returns to its ghost skips probation only if it came back sooner than the entry at
//! the clock's hand has been left alone (the test that LIRS makes). In a loop larger than the
//! cache no ghost passes, so the main list keeps its part of the loop.
//!
//! Probation's share adapts. It grows when a slightly longer probation would have turned a miss
//! into a hit, and shrinks when a slightly larger main list would have.
//!
//! Everything is counted in entries, and time in admissions; weights decide only how many
//! victims the caller asks for. Each step of the hand spends a hit or a credit that a hit
//! earned, so eviction is amortised O(1).

mod dial;
mod ghosts;
mod queue;
mod slot;

use nearside_rcu::Guard;

use self::dial::Dial;
use self::ghosts::{Ghost, Ghosts};
use self::queue::Queue;
use self::slot::{Address, Note, Slot};
use crate::entry::Entry;

const PROBATION: u32 = 0;
const MAIN: u32 = 1;
const PINNED: u32 = 2;

/// Shares are fractions of this.
const WHOLE: u64 = 1 << 32;
const FIRST_SHARE: u64 = WHOLE / 50;
const LEAST_SHARE: u64 = WHOLE / 100;
const GREATEST_SHARE: u64 = WHOLE / 4 * 3;
/// A ghost was a near miss if a list longer by one part in this many of the shard had kept it.
const NEAR: usize = 10;
/// How many entries ahead of the hand are being fetched.
const LOOKAHEAD: usize = 4;

#[repr(C)]
pub(crate) struct Policy<K, V> {
    admissions: u32,
    main_evictions: u32,
    /// Probation's share of the entries.
    share: u64,
    ghosts: Ghosts,
    probation: Queue<K, V, PROBATION>,
    main: Dial<K, V, MAIN>,
    pinned: Dial<K, V, PINNED>,
}

impl<K, V> Policy<K, V> {
    /// The most memory that the policy takes for each entry.
    pub(crate) const BYTES_PER_ENTRY: usize =
        Slot::<K, V>::BYTES_PER_ENTRY + Ghosts::BYTES_PER_ENTRY;

    pub(crate) fn new() -> Self {
        Self {
            admissions: 0,
            main_evictions: 0,
            share: FIRST_SHARE,
            ghosts: Ghosts::default(),
            probation: Queue::new(),
            main: Dial::new(),
            pinned: Dial::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn is_pinned(entry: &Entry<K, V>) -> bool {
        slot::tag_of(entry) == PINNED
    }

    /// How many entries could be evicted.
    #[inline(always)]
    pub(crate) fn evictable(&self) -> usize {
        self.probation.len() + self.main.len()
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.evictable() + self.pinned.len()
    }

    /// Whether the lists could not number another entry.
    #[inline(always)]
    pub(crate) fn is_exhausted(&self) -> bool {
        self.len() >= slot::LONGEST
    }

    pub(crate) fn iter<'g>(&self, guard: &'g Guard) -> impl Iterator<Item = &'g Entry<K, V>>
    where
        K: 'g,
        V: 'g,
    {
        let slots = self
            .probation
            .slots()
            .chain(self.main.slots())
            .chain(self.pinned.slots());
        slots.filter_map(|slot| slot.entry(guard))
    }

    #[inline(always)]
    fn probation_target(&self) -> usize {
        (self.evictable() as u64 * self.share / WHOLE) as usize
    }

    /// The first entry on probation, if that is where the next victim should come from.
    #[inline(always)]
    fn overdue(&self) -> Option<&Slot<K, V>> {
        self.probation
            .first()
            .filter(|_| self.probation.len() >= self.probation_target())
    }

    /// Starts to fetch what admitting `hash` and evicting will touch.
    #[inline(always)]
    pub(crate) fn prefetch(&self, hash: u64) {
        self.ghosts.prefetch(Address::of(hash));
        if let Some(victim) = self.overdue().or_else(|| self.main.current()) {
            self.ghosts.prefetch(victim.prefetch());
        }
    }

    /// Learns from the ghost of a new entry, and says whether the entry skips probation.
    fn has_proved_itself(&mut self, ghost: Ghost) -> bool {
        let entries = self.evictable().max(1);
        let is_near = |distance: u32| distance as usize * NEAR < entries;
        let one_entry = || u64::from(u32::MAX / entries as u32);
        let age_of = |slot: &Slot<K, V>| slot.note.age(self.admissions);
        match ghost {
            Ghost::Probation { age } => {
                let proved = self.main.current().is_none_or(|next| age < age_of(next));
                let probation = self.probation.first().map_or(0, age_of);
                if proved && is_near(age.saturating_sub(probation)) {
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
    #[inline(always)]
    pub(crate) unsafe fn admit(&mut self, entry: &Entry<K, V>, pinned: bool) {
        self.admissions = self.admissions.wrapping_add(1);
        let now = self.admissions;
        // SAFETY: the caller's promise.
        let slot = |credit| unsafe { Slot::new(entry, Note::new(now, credit)) };
        let ghost = self.ghosts.take(entry.hash, now, self.main_evictions);
        if pinned {
            self.pinned.add(slot(0));
        } else if ghost.is_some_and(|ghost| self.has_proved_itself(ghost)) {
            self.main.add(slot(1));
        } else {
            self.probation.push(slot(0));
        }
    }

    /// Gives `new` the standing of `old`.
    ///
    /// # Safety
    /// As for `admit`, of `new`.
    pub(crate) unsafe fn replace(&mut self, old: &Entry<K, V>, new: &Entry<K, V>) {
        let slot = match slot::tag_of(old) {
            PROBATION => self.probation.slot_of(old),
            MAIN => self.main.slot_of(old),
            _ => self.pinned.slot_of(old),
        };
        // SAFETY: the caller's promise.
        *slot = unsafe { Slot::new(new, slot.note) };
        slot.set_place(old.place());
    }

    /// Passes probation's surplus on to the main list, for use while there is room for all.
    pub(crate) fn warm_up(&mut self) {
        if self.probation.len() > self.probation_target().max(1)
            && let Some(slot) = self.probation.pop()
        {
            self.main.add(slot);
        }
    }

    /// Advances to the next entry that should go, and leaves it listed. `was_hit` says whether
    /// an entry has had a hit since it was last asked.
    #[inline(always)]
    pub(crate) fn victim<'g>(
        &mut self,
        guard: &'g Guard,
        was_hit: impl Fn(&Entry<K, V>) -> bool,
    ) -> Option<&'g Entry<K, V>> {
        while let Some(slot) = self.overdue() {
            let entry = slot.entry(guard)?;
            if !was_hit(entry) {
                return Some(entry);
            }
            self.promote();
        }
        self.turn_hand(guard, was_hit)
    }

    fn promote(&mut self) {
        if let Some(mut slot) = self.probation.pop() {
            slot.note = Note::new(self.admissions, 0);
            self.main.add(slot);
        }
    }

    fn turn_hand<'g>(
        &mut self,
        guard: &'g Guard,
        was_hit: impl Fn(&Entry<K, V>) -> bool,
    ) -> Option<&'g Entry<K, V>> {
        for steps in 1..LOOKAHEAD {
            self.main.ahead(steps).map(Slot::prefetch);
        }
        // Without new hits no entry is passed more often than this. With them, one must go anyway.
        for _ in 0..self.main.len() * (Note::MOST_CREDIT as usize + 1) {
            self.main.ahead(LOOKAHEAD).map(Slot::prefetch);
            let slot = self.main.current_mut();
            if was_hit(slot.entry(guard)?) {
                slot.note = Note::new(self.admissions, slot.note.credit() + 1);
            } else if let Some(note) = slot.note.spend_credit() {
                slot.note = note;
            } else {
                break;
            }
            self.main.advance();
        }
        self.main.current()?.entry(guard)
    }

    /// Removes the entry that `victim` has just returned, and keeps its ghost.
    #[inline(always)]
    pub(crate) fn evict(&mut self, entry: &Entry<K, V>) {
        let entries = self.evictable();
        let from_main = slot::tag_of(entry) == MAIN;
        let stamp = if from_main {
            self.main.remove(entry);
            self.main_evictions = self.main_evictions.wrapping_add(1);
            self.main_evictions
        } else {
            let slot = self.probation.pop().filter(|slot| slot.holds(entry));
            let age = slot.expect("the victim is first").note.age(self.admissions);
            self.admissions.wrapping_sub(age)
        };
        self.ghosts.shrink_to(entries);
        self.ghosts.add(entry.hash, from_main, stamp, entries);
    }

    /// Removes an entry that goes for some other reason than lack of room.
    pub(crate) fn remove(&mut self, entry: &Entry<K, V>) {
        match slot::tag_of(entry) {
            PROBATION => self.probation.remove(entry),
            MAIN => self.main.remove(entry),
            _ => self.pinned.remove(entry),
        }
        self.ghosts.shrink_to(self.evictable());
    }
}
