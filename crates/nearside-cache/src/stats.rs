//! The figures that a cache reports.

/// What a cache has done since it was built, and what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Lookups that found a value.
    pub hits: u64,
    /// Lookups that found a negative entry.
    pub negative_hits: u64,
    /// Lookups that found neither, or that rejected what they found.
    pub misses: u64,
    /// Loaders that were started.
    pub loads: u64,
    /// Those of them that were to refresh an entry.
    pub refreshes: u64,
    /// Loaders that returned an error, panicked or were cancelled.
    pub failed_loads: u64,
    /// Loaded answers that were not stored because the key was written, invalidated or withheld
    /// meanwhile.
    pub superseded_loads: u64,
    /// Answers, inserted or loaded, that were refused as [`Admission::TooLarge`].
    ///
    /// [`Admission::TooLarge`]: crate::Admission::TooLarge
    pub refused_too_large: u64,
    /// Insertions that were refused as [`Admission::Withheld`].
    ///
    /// [`Admission::Withheld`]: crate::Admission::Withheld
    pub refused_withheld: u64,
    /// Values that were evicted for lack of room.
    pub evictions: u64,
    /// Negative entries that were evicted for lack of room.
    pub negative_evictions: u64,
    /// Entries of both kinds that were removed after they had expired.
    pub expirations: u64,
    /// Values held now, counting those that have expired but are not yet removed.
    pub entries: u64,
    /// Negative entries held now, counted in the same way.
    pub negative_entries: u64,
    /// How much of the budget the values take, in its unit.
    pub used: u64,
    /// How much of the negative budget the negative entries take, in its unit.
    pub negative_used: u64,
}

impl Stats {
    /// The share of lookups that the cache answered, negative hits included. It is 0 before the
    /// first lookup.
    pub fn hit_ratio(&self) -> f64 {
        let answered = self.hits + self.negative_hits;
        answered as f64 / (answered + self.misses).max(1) as f64
    }
}
