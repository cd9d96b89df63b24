//! One key with its answer, as the table stores it.
//!
//! # Invariants
//! - E1: `value` is initialised exactly when `life` says that the key was found.
//! - E2: only `usage` and `place` change once the entry is published. Hits write `usage`;
//!   `place` belongs to whoever holds the lock of the entry's shard.

use std::mem::MaybeUninit;

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::{AtomicU32, AtomicU64};

/// Nanoseconds on the cache's clock.
pub(crate) type Time = u64;

/// The deadline of an entry that does not expire.
pub(crate) const NEVER: Time = u64::MAX >> 1;

/// Which of the two budgets an entry is charged to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Found = 0,
    Absent = 1,
}

impl Kind {
    pub(crate) const BOTH: [Self; 2] = [Self::Found, Self::Absent];

    pub(crate) fn of<V>(answer: &Option<V>) -> Self {
        match answer {
            Some(_) => Self::Found,
            None => Self::Absent,
        }
    }
}

/// A charge against a budget in four bytes: exact below 2 GiB, whole mebibytes above.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Weight(u32);

impl Weight {
    const COARSE: u32 = 1 << 31;
    const MIB: u64 = 1 << 20;

    /// Rounds `amount` up. What cannot be expressed becomes more than any budget.
    #[inline]
    pub(crate) fn at_least(amount: u64) -> Self {
        let coarse = u64::from(Self::COARSE);
        if amount < coarse {
            Self(amount as u32)
        } else {
            Self(Self::COARSE | amount.div_ceil(Self::MIB).min(coarse - 1) as u32)
        }
    }

    #[inline]
    pub(crate) fn get(self) -> u64 {
        match self.0 {
            exact @ ..Self::COARSE => exact.into(),
            u32::MAX => u64::MAX >> 1,
            coarse => u64::from(coarse - Self::COARSE) * Self::MIB,
        }
    }
}

/// What the settings decide about an entry before it is stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) weight: Weight,
    pub(crate) pinned: bool,
    /// The end of its time to live. Anything but `NEVER` makes hits consult the clock.
    pub(crate) expires: Time,
    /// When it was stored, if it has a time to idle. Otherwise zero.
    pub(crate) used: Time,
}

const REFERENCED: u64 = 1;

/// What a hit reads comes last and together, so that it seldom spans two cache lines.
#[repr(C)]
pub(crate) struct Entry<K, V> {
    pub(crate) hash: u64,
    place: AtomicU32,
    weight: Weight,
    /// The time of last use, above a bit that hits set and the policy clears. Both are hints
    /// that order nothing, so the models leave them out.
    usage: AtomicU64,
    /// `NEVER - expires`, above the `Kind`: zero for the commonest entry.
    life: u64,
    pub(crate) key: K,
    value: MaybeUninit<V>,
}

impl<K, V> Entry<K, V> {
    /// The bytes before the key: all that eviction needs.
    pub(crate) const HEADER: usize = std::mem::offset_of!(Self, key);

    #[inline]
    pub(crate) fn new(hash: u64, key: K, answer: Option<V>, terms: Terms) -> Self {
        Self {
            hash,
            place: AtomicU32::new(0),
            weight: terms.weight,
            usage: AtomicU64::new(terms.used << 1),
            life: (NEVER - terms.expires) << 1 | Kind::of(&answer) as u64,
            key,
            value: answer.map_or(MaybeUninit::uninit(), MaybeUninit::new),
        }
    }

    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        match self.life & 1 {
            0 => Kind::Found,
            _ => Kind::Absent,
        }
    }

    #[inline(always)]
    pub(crate) fn kind_if_untimed(&self) -> Option<Kind> {
        match self.life {
            0 => Some(Kind::Found),
            1 => Some(Kind::Absent),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn value(&self) -> Option<&V> {
        // SAFETY: just checked.
        (self.kind() == Kind::Found).then(|| unsafe { self.value_unchecked() })
    }

    /// # Safety
    /// The entry's kind is `Found`.
    #[inline(always)]
    pub(crate) unsafe fn value_unchecked(&self) -> &V {
        // SAFETY: E1.
        unsafe { self.value.assume_init_ref() }
    }

    #[inline]
    pub(crate) fn weight(&self) -> u64 {
        self.weight.get()
    }

    #[inline]
    pub(crate) fn is_timed(&self) -> bool {
        self.life > 1
    }

    pub(crate) fn expires(&self) -> Time {
        NEVER - (self.life >> 1)
    }

    pub(crate) fn last_used(&self) -> Time {
        self.usage.load(Relaxed) >> 1
    }

    /// Records a hit on an entry that has no time to idle. A warm entry is not written.
    #[inline]
    pub(crate) fn reference(&self) {
        if self.usage.load(Relaxed) == 0 {
            self.usage.store(REFERENCED, Relaxed);
        }
    }

    /// Records a hit at `now`, unless one less than `grain` before is on record.
    pub(crate) fn reference_at(&self, now: Time, grain: Time) {
        let usage = self.usage.load(Relaxed);
        let last = usage >> 1;
        if usage & REFERENCED == 0 || now > last + grain {
            self.usage.store(now.max(last) << 1 | REFERENCED, Relaxed);
        }
    }

    /// Whether there has been a hit since the last call.
    #[inline]
    pub(crate) fn take_reference(&self) -> bool {
        let usage = self.usage.load(Relaxed);
        if usage == REFERENCED {
            self.usage.store(0, Relaxed);
        } else if usage & REFERENCED != 0 {
            // A plain store could undo the time that a concurrent hit writes.
            self.usage.fetch_and(!REFERENCED, Relaxed);
        }
        usage & REFERENCED != 0
    }

    #[inline]
    pub(crate) fn place(&self) -> u32 {
        self.place.load(Relaxed)
    }

    #[inline]
    pub(crate) fn set_place(&self, place: u32) {
        self.place.store(place, Relaxed);
    }
}

impl<K: Clone, V: Clone> Entry<K, V> {
    /// A copy for another node, which no policy lists.
    pub(crate) fn replicate(&self) -> Self {
        let terms = Terms {
            weight: self.weight,
            pinned: false,
            expires: self.expires(),
            used: self.last_used(),
        };
        Self::new(self.hash, self.key.clone(), self.value().cloned(), terms)
    }
}

impl<K, V> Drop for Entry<K, V> {
    fn drop(&mut self) {
        if self.kind() == Kind::Found {
            // SAFETY: initialised (E1), and never used again.
            unsafe { self.value.assume_init_drop() }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn weights_round_up_only_when_huge() {
        for exact in [0, 1, (1 << 31) - 1, 1 << 31, 5 << 40] {
            assert_eq!(Weight::at_least(exact).get(), exact);
        }
        assert_eq!(Weight::at_least((1 << 31) + 1).get(), (1 << 31) + (1 << 20));
        assert!(Weight::at_least(u64::MAX).get() > crate::budget::LARGEST);
    }

    #[test]
    fn an_entry_adds_four_words() {
        assert_eq!(size_of::<Entry<u64, u64>>(), 48);
    }
}
