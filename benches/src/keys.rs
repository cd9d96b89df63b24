//! Seeded streams of keys, generated before the timing starts.
//!
//! Every key lies in `0..universe`. A stream repeats, so it touches at most as many keys as it
//! is long: make it at least as long as the universe.
//!
//! ```
//! use nearside_bench::keys::Keys;
//!
//! let keys = Keys::zipf(1_000, 0.99, 1 << 16, 7);
//! let mut second_thread = keys.cursor(1);
//! assert!(second_thread.next_key() < 1_000);
//! ```

use fastrand::Rng;

/// A stream of keys.
#[derive(Clone, Debug)]
pub struct Keys(Vec<u64>);

impl Keys {
    /// `len` keys, each of `0..universe` being equally likely.
    pub fn uniform(universe: u64, len: usize, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        (0..len).map(|_| rng.u64(..universe)).collect()
    }

    /// `len` keys, the one of rank `r` being likely in proportion to `r^-exponent`.
    ///
    /// Ranks are shuffled over `0..universe`, so that hot keys are not neighbours in a structure
    /// filled in key order. The shuffle is the same for every seed.
    pub fn zipf(universe: u64, exponent: f64, len: usize, seed: u64) -> Self {
        let mut total = 0.0;
        let cumulative: Vec<f64> = (1..=universe)
            .map(|rank| {
                total += (rank as f64).powf(-exponent);
                total
            })
            .collect();
        let by_rank = Self::shuffled(universe, 0).0;
        let mut rng = Rng::with_seed(seed);
        let mut draw = || {
            let point = rng.f64() * total;
            by_rank[cumulative.partition_point(|&sum| sum < point)]
        };
        (0..len).map(|_| draw()).collect()
    }

    /// Each key of `0..universe` once, in random order.
    pub fn shuffled(universe: u64, seed: u64) -> Self {
        let mut keys: Self = (0..universe).collect();
        Rng::with_seed(seed).shuffle(&mut keys.0);
        keys
    }

    /// The whole stream.
    pub fn as_slice(&self) -> &[u64] {
        &self.0
    }

    /// An endless reader of the stream. Different threads start far apart.
    pub fn cursor(&self, thread: usize) -> Cursor<'_> {
        // Multiples of the golden ratio stay evenly spread however many there are.
        let share = (thread as f64 * 0.618_033_988_749_895).fract();
        Cursor {
            keys: &self.0,
            next: (share * self.0.len() as f64) as usize,
        }
    }
}

impl FromIterator<u64> for Keys {
    /// Panics if there are no keys.
    fn from_iter<I: IntoIterator<Item = u64>>(keys: I) -> Self {
        let keys = Vec::from_iter(keys);
        assert!(!keys.is_empty(), "a stream needs at least one key");
        Self(keys)
    }
}

/// One thread's place in a stream of [`Keys`].
#[derive(Clone, Debug)]
pub struct Cursor<'a> {
    keys: &'a [u64],
    next: usize,
}

impl<'a> Cursor<'a> {
    /// The next key.
    #[inline]
    pub fn next_key(&mut self) -> u64 {
        self.next_batch(1)[0]
    }

    /// The next keys: at least one and at most `limit`.
    ///
    /// A loop over a batch keeps its position in a register, which matters when an operation
    /// takes a nanosecond or two.
    #[inline]
    pub fn next_batch(&mut self, limit: usize) -> &'a [u64] {
        if self.next >= self.keys.len() {
            self.next = 0;
        }
        let rest = &self.keys[self.next..];
        let batch = &rest[..limit.clamp(1, rest.len())];
        self.next += batch.len();
        batch
    }
}
