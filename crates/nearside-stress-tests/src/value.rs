//! A value that notices being dropped twice, used after its drop, or never dropped.

use std::hash::{Hash, Hasher};
use std::process::abort;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;

/// One stripe of the accounts. All of it is relaxed, so that it orders nothing for the code under
/// test, and hides nothing from ThreadSanitizer.
struct Ledger {
    made: AtomicU64,
    dropped: AtomicU64,
    /// The marks of the values that were made, less those of the values that were dropped.
    balance: AtomicU64,
}

const STRIPES: usize = 64;

static LEDGERS: [CachePadded<Ledger>; STRIPES] = [const {
    CachePadded::new(Ledger {
        made: AtomicU64::new(0),
        dropped: AtomicU64::new(0),
        balance: AtomicU64::new(0),
    })
}; STRIPES];

fn stripe() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static STRIPE: usize = NEXT.fetch_add(1, Relaxed) % STRIPES);
    STRIPE.with(|stripe| *stripe)
}

/// Scatters the bits of a serial number, one to one.
fn mark(serial: u64) -> u64 {
    let fold = |x: u64| (x ^ x >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    fold(fold(fold(serial)))
}

/// A number with an identity, which even a clone does not share.
#[derive(Debug)]
pub struct Value {
    number: u64,
    serial: u64,
    /// Ties the two together until the drop. It is atomic so that the last store is not elided.
    seal: AtomicU64,
}

impl Value {
    /// Makes a value, and enters it in the accounts.
    pub fn new(number: u64) -> Self {
        let stripe = stripe();
        let ledger = &LEDGERS[stripe];
        let serial = (ledger.made.fetch_add(1, Relaxed) + 1) * STRIPES as u64 + stripe as u64;
        ledger.balance.fetch_add(mark(serial), Relaxed);
        Self {
            number,
            serial,
            seal: AtomicU64::new(mark(serial) ^ number),
        }
    }

    /// The number. Aborts if the value has been dropped, since a panic in a deferred destructor
    /// would be caught.
    pub fn get(&self) -> u64 {
        if self.seal.load(Relaxed) != mark(self.serial) ^ self.number {
            eprintln!("{self:?} was used or dropped after its drop");
            abort();
        }
        self.number
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        self.seal.store(!mark(self.serial) ^ self.get(), Relaxed);
        let ledger = &LEDGERS[stripe()];
        ledger.dropped.fetch_add(1, Relaxed);
        ledger.balance.fetch_sub(mark(self.serial), Relaxed);
    }
}

impl Clone for Value {
    fn clone(&self) -> Self {
        Self::new(self.get())
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.get().hash(state);
    }
}

/// The accounts of all [`Value`]s in the process. They are exact while no thread uses one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Census {
    /// How many have been made.
    pub made: u64,
    /// How many drops there have been.
    pub dropped: u64,
    balance: u64,
}

impl Census {
    /// Takes a census.
    pub fn now() -> Self {
        let sum = |field: fn(&Ledger) -> &AtomicU64| {
            let values = LEDGERS.iter().map(|ledger| field(ledger).load(Relaxed));
            values.fold(0, u64::wrapping_add)
        };
        Self {
            made: sum(|ledger| &ledger.made),
            dropped: sum(|ledger| &ledger.dropped),
            balance: sum(|ledger| &ledger.balance),
        }
    }

    /// What has happened since this one was taken.
    pub fn elapsed(self) -> Self {
        let now = Self::now();
        Self {
            made: now.made - self.made,
            dropped: now.dropped - self.dropped,
            balance: now.balance.wrapping_sub(self.balance),
        }
    }

    /// Whether each value was dropped exactly once. A leak and a second drop of another value
    /// cancel out in the counts, but not in the sum of the marks.
    pub fn is_settled(self) -> bool {
        self.made == self.dropped && self.balance == 0
    }
}
